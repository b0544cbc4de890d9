//! A group over time: its log, the differences between versions, tags and expiry.

mod diff;
mod expire;
pub(crate) mod tag;

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance::Dataset;

pub(crate) use diff::changes;
pub use diff::{Change, ChangeKind};
pub use expire::{Expiry, Retention};
pub use tag::GroupTag;
pub(crate) use tag::tagged_version;

use crate::base::options::Value;
use crate::catalog::listing::Columns;
use crate::catalog::manifest::{MESSAGE_PROPERTY, Manifest, Table};
use crate::store::storage::{self, concurrently, guarded};
use crate::{Error, LanceGroup, Result};

/// The transaction property that sums up a commit, so that the log need not read any rows.
const CHANGES_PROPERTY: &str = "lance_group.changes";

/// How many changes the log names for one version.
const LISTED_CHANGES: usize = 100;

impl LanceGroup {
    /// The schema of [`Self::history_table`].
    pub fn history_schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// One row for this version and for each before it, oldest first.
    pub async fn history_table(&self) -> Result<RecordBatch> {
        let mut versions = storage::versions(self.table().dataset()?).await?;
        versions.retain(|version| *version <= self.version());
        let tasks = versions.iter().map(|version| logged(self.table(), *version).boxed()).collect();
        let mut rows: Vec<_> = concurrently(tasks).await?.into_iter().flatten().collect();
        for (tag, version) in tag::all(self.table()).await? {
            if let Ok(at) = rows.binary_search_by_key(&version, |row| row.version) {
                rows[at].tags.push(tag);
            }
        }
        columns(&rows).batch()
    }
}

struct Logged {
    version: u64,
    committed_at: i64,
    message: Option<String>,
    tags: Vec<String>,
    /// `None` if another tool wrote the version and it cannot be compared.
    changes: Option<Vec<String>>,
}

fn columns(rows: &[Logged]) -> Columns<'_, Logged> {
    Columns::of(rows)
        .unsigned("version", |row| Some(row.version))
        .timestamp("committed_at", |row| Some(row.committed_at))
        .text("message", |row| row.message.as_ref())
        .texts("tags", |row| Some(&row.tags))
        .texts("changes", |row| row.changes.as_deref())
}

async fn logged(table: &Table, version: u64) -> Result<Option<Logged>> {
    let Some(table) = table.open(Some(version)).await? else { return Ok(None) };
    let mut properties = properties(table.dataset()?).await?;
    let changes = match properties.get(CHANGES_PROPERTY) {
        Some(json) => serde_json::from_str(json).ok(),
        None => compared(&table).boxed().await.ok(),
    };
    let (committed_at, message) = (committed_at(&table)?, properties.remove(MESSAGE_PROPERTY));
    Ok(Some(Logged { version, committed_at, message, tags: Vec::new(), changes }))
}

/// What a version changed, found by reading it and the one before.
async fn compared(table: &Table) -> Result<Vec<String>> {
    let before = match table.version() - 1 {
        0 => LanceGroup::assemble(table.clone(), 0, Manifest::default()),
        version => LanceGroup::read(table.at_version(version).await?).await?,
    };
    Ok(summarize(&changes(&before, &LanceGroup::read(table.clone()).await?)))
}

fn summarize(changes: &[Change]) -> Vec<String> {
    let line = |it: &Change| format!("{} {} {}", it.kind.as_str(), it.entry_type, it.name);
    let mut lines: Vec<_> = changes.iter().take(LISTED_CHANGES).map(line).collect();
    if changes.len() > LISTED_CHANGES {
        lines.push(format!("and {} more", changes.len() - LISTED_CHANGES));
    }
    lines
}

/// The transaction property that records `changes`.
pub(crate) fn changes_property(changes: &[Change]) -> (String, String) {
    (CHANGES_PROPERTY.to_string(), serde_json::Value::from(summarize(changes)).to_string())
}

/// The properties of the transaction that made this version.
pub(crate) async fn properties(dataset: &Dataset) -> Result<HashMap<String, String>> {
    let read = guarded(dataset.read_version_transaction(dataset.version_id()).boxed()).await?;
    let properties = read.transaction.and_then(|transaction| transaction.transaction_properties);
    Ok(properties.as_deref().cloned().unwrap_or_default())
}

/// In microseconds, as the log shows it, so that a time from the log finds its version.
fn committed_at(table: &Table) -> Result<i64> {
    Ok(table.dataset()?.manifest().timestamp().timestamp_micros())
}

/// The version that was the latest at `nanos`.
pub(crate) async fn version_as_of(latest: &Table, nanos: i128) -> Result<u64> {
    let versions = storage::versions(latest.dataset()?).await?;
    let (mut low, mut high, mut next) = (0, versions.len(), 0);
    while low < high {
        let middle = (low + high) / 2;
        let time = committed_at(&latest.at_version(versions[middle]).await?)?;
        if i128::from(time) * 1000 <= nanos {
            low = middle + 1;
        } else {
            (high, next) = (middle, time);
        }
    }
    let (group, at) = (format!("group '{}'", latest.folder), Value::Timestamp(nanos));
    let next = Value::Timestamp(i128::from(next) * 1000);
    match (low.checked_sub(1).map(|at| versions[at]), versions.get(low)) {
        (Some(version), later) if later.is_none_or(|later| *later == version + 1) => Ok(version),
        (Some(_), _) => Err(Error::invalid(
            group,
            format!("may have been at a version that was cleaned up, as of {at}"),
            format!("the next that is left is from {next}"),
        )),
        (None, _) => Err(Error::invalid(
            group,
            format!("has no version as of {at}"),
            format!("its first is from {next}"),
        )),
    }
}

/// A timestamp, or text that spells one, in nanoseconds. Without a zone it is in UTC.
pub(crate) fn instant(option: &str, value: &Value) -> Result<i128> {
    use arrow::compute::kernels::cast_utils::string_to_datetime;
    let parsed = match value {
        Value::Timestamp(nanos) => return Ok(*nanos),
        Value::Text(text) => string_to_datetime(&chrono::Utc, text.trim()).ok(),
        _ => None,
    };
    let time = parsed.ok_or_else(|| value.rejected(option, "expected a timestamp"))?;
    Ok(i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()))
}
