//! One member or view of many groups, read as one table.
//!
//! [`find`] turns names and glob patterns into groups. Each group is planned by itself, [`unite`]
//! finds the columns that hold them all, and [`conform`] fits each batch to those columns.

mod conform;
mod execution;
mod find;
mod listing;
mod plan;
mod unite;

use futures::{FutureExt, Stream, StreamExt, stream};

pub use execution::{UnionCursor, UnionExecution};
pub use plan::UnionPlan;

use crate::location::{Location, redact};
use crate::{Context, Error, Result};

/// How many groups or folders are being opened at a time.
const CONCURRENCY: usize = 16;

/// Several groups, found but not yet opened.
///
/// ```no_run
/// # use lance_group::{At, Context, Groups};
/// # async fn example() -> lance_group::Result<()> {
/// let runs = Groups::find(&["runs/*"], &Context::default()).await?;
/// let imu = runs.plan(At::Latest, |run| run.scan("imu")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Groups {
    folders: Vec<Location>,
    context: Context,
}

impl Groups {
    /// The groups called `names`, in that order. A glob pattern stands for the groups that it
    /// matches, in the order of their paths, and must match one at least.
    pub async fn find(names: &[impl AsRef<str> + Sync], context: &Context) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("the list of groups", "is empty", "name one at least"));
        }
        let mut folders = Vec::new();
        for name in names {
            let name = name.as_ref();
            if !Self::is_pattern(name, context).await? {
                folders.push(Location::of_group(name)?);
                continue;
            }
            let matched = find::matching(name, context).await?;
            if matched.is_empty() {
                let pattern = format!("the pattern '{}'", redact(name));
                let remedy = "it must match folders that hold _group.lance, as 'runs/*' does";
                return Err(Error::invalid(pattern, "matches no group", remedy));
            }
            folders.extend(matched);
        }
        Ok(Self { folders, context: context.clone() })
    }

    /// The groups at any depth in `folder`, or those that it matches if it is a pattern.
    pub async fn under(folder: &str, context: &Context) -> Result<Self> {
        let folders = if Self::is_pattern(folder, context).await? {
            find::matching(folder, context).await?
        } else {
            find::under(Location::of_group(folder)?, context).await?
        };
        Ok(Self { folders, context: context.clone() })
    }

    /// Whether `name` has wildcards, and is not a group's own name in spite of them.
    pub async fn is_pattern(name: &str, context: &Context) -> Result<bool> {
        if find::first_wildcard(name).is_none() {
            return Ok(false);
        }
        let literal = Location::of_group(name)?;
        let is_allowed = context.access.check_location(&literal).is_ok();
        Ok(!(is_allowed && find::is_group(&literal, context).await?))
    }
}

/// The results of `tasks`, in order. A few run at a time, on all of the runtime's threads, and
/// dropping the stream stops them.
fn in_parallel<T: Send + 'static>(
    tasks: impl Iterator<Item = futures::future::BoxFuture<'static, T>> + Send + 'static,
) -> impl Stream<Item = T> + Send + Unpin {
    let started = tasks.map(|task| {
        let (work, result) = task.remote_handle();
        tokio::spawn(work);
        result
    });
    stream::iter(started).buffered(CONCURRENCY).boxed()
}
