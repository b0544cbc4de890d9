//! One member or view of many groups, read as one table.
//!
//! [`find`] turns names and glob patterns into groups. Each group is planned by itself, [`unite`]
//! finds the columns that hold them all, and [`conform`] fits its values to those columns.

mod conform;
mod listing;
mod plan;
mod union;
mod unite;

use futures::{FutureExt, Stream, StreamExt, stream};

pub(crate) use conform::conform;
pub(super) use conform::conformed;
pub(super) use plan::GroupPlan;
pub use union::{UnionCursor, UnionExecution, UnionOptions, UnionPlan};
pub(super) use unite::{Clash, united_columns};

use crate::base::location::{Location, redact};
use crate::base::parallel::spawned;
use crate::catalog::find;
use crate::catalog::namespace::{self, Catalog, Name, Place};
use crate::catalog::snapshots::Snapshots;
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
    places: Vec<Place>,
    context: Context,
    snapshots: Option<Snapshots>,
}

impl Groups {
    /// The groups called `names`, in that order. A glob pattern stands for the groups that it
    /// matches, in the order of their paths, and must match one at least.
    pub async fn find(names: &[impl AsRef<str> + Sync], context: &Context) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("the list of groups", "is empty", "name one at least"));
        }
        let mut places = Vec::new();
        for name in names {
            let name = name.as_ref();
            if !Self::is_pattern(name, context).await? {
                places.push(Place::of(name, context).await?);
                continue;
            }
            let matched = matching(name, context).await?;
            if matched.is_empty() {
                let pattern = format!("the pattern '{}'", redact(name));
                let remedy = if is_dotted(name, context) {
                    "it must match names that lance_group_list shows, as 'robot_logs.*' does"
                } else {
                    "it must match folders that hold _group.lance, as 'runs/*' does"
                };
                return Err(Error::invalid(pattern, "matches no group", remedy));
            }
            places.extend(matched);
        }
        Ok(Self::of(places, context))
    }

    /// The groups at any depth in `folder`, or those that it matches if it is a pattern. A name
    /// in the namespace stands for the groups under it.
    pub async fn under(folder: &str, context: &Context) -> Result<Self> {
        let places = if Self::is_pattern(folder, context).await? {
            matching(folder, context).await?
        } else if is_dotted(folder, context) && !is_local_folder(folder, context) {
            matching(&format!("{}.**", Name::required(folder)?), context).await?
        } else {
            let folders = find::under(Location::of_group(folder)?, context).await?;
            folders.into_iter().map(Place::from).collect()
        };
        Ok(Self::of(places, context))
    }

    /// The groups in the context's namespace, in the order of their names.
    pub async fn in_namespace(context: &Context) -> Result<Self> {
        let places = namespace::list::matching("**", context).boxed().await?;
        Ok(Self::of(places, context))
    }

    /// These groups, to be opened at the versions that `snapshots` remembers.
    pub fn with_snapshots(self, snapshots: Snapshots) -> Self {
        Self { snapshots: Some(snapshots), ..self }
    }

    fn of(places: Vec<Place>, context: &Context) -> Self {
        Self { places, context: context.clone(), snapshots: None }
    }

    /// What one plan or listing opens its groups through.
    fn snapshots(&self) -> Snapshots {
        self.snapshots.clone().unwrap_or_default()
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

/// Whether `pattern` is about names in the namespace, as opposed to paths.
fn is_dotted(pattern: &str, context: &Context) -> bool {
    Name::is_meant(pattern) && Catalog::is_set(context)
}

fn is_local_folder(path: &str, context: &Context) -> bool {
    context.access.check(path).is_ok() && std::path::Path::new(path).is_dir()
}

async fn matching(pattern: &str, context: &Context) -> Result<Vec<Place>> {
    if is_dotted(pattern, context) {
        return namespace::list::matching(pattern, context).boxed().await;
    }
    Ok(find::matching(pattern, context).await?.into_iter().map(Place::from).collect())
}

/// The results of `tasks`, in order. A few run at a time, on all of the runtime's threads, and
/// dropping the stream stops them.
fn in_parallel<T: Send + 'static>(
    tasks: impl Iterator<Item = futures::future::BoxFuture<'static, T>> + Send + 'static,
) -> impl Stream<Item = T> + Send + Unpin {
    stream::iter(tasks.map(spawned)).buffered(CONCURRENCY).boxed()
}
