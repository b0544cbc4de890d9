//! A group over time: its log, the differences between versions, tags, expiry and vacuum.

mod diff;
mod expire;
mod readable;
mod tag;
mod vacuum;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;

pub(crate) use diff::changes;
pub use diff::{Change, ChangeKind};
pub use expire::{Expiry, Retention};
pub use tag::GroupTag;
pub use vacuum::{VacuumOptions, Vacuumed};

use crate::catalog::listing::Columns;
use crate::catalog::manifest::versions::{committed_at, properties, tags};
use crate::catalog::manifest::{MESSAGE_PROPERTY, Manifest, Table};
use crate::store::storage::{self, concurrently};
use crate::{LanceGroup, Member, Result};

/// The transaction property that sums up a commit for the log.
const CHANGES_PROPERTY: &str = "lance_group.changes";

/// How many changes the log names for one version.
const LISTED_CHANGES: usize = 100;

/// How many versions have their members in memory at a time.
const VERSIONS_AT_ONCE: usize = 16;

impl LanceGroup {
    /// The schema of [`Self::history_table`].
    pub fn history_schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// One row for this version and for each before it, oldest first.
    pub async fn history_table(&self) -> Result<RecordBatch> {
        let mut versions = storage::versions(self.table().dataset()?).await?;
        versions.retain(|version| *version <= self.version());
        let (mut rows, mut datasets) = (Vec::new(), readable::Datasets::default());
        for versions in versions.chunks(VERSIONS_AT_ONCE) {
            let tasks = versions.iter().map(|it| logged(self.table(), *it).boxed()).collect();
            for (mut row, members) in concurrently(tasks).await?.into_iter().flatten() {
                row.readable = match members {
                    Some(members) => datasets.have(self.storage(), self.location(), &members).await,
                    None => Some(false),
                };
                rows.push(row);
            }
        }
        for (tag, version) in tags(self.table()).await? {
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
    /// Whether its members' versions are still there. `None` if one cannot be reached.
    readable: Option<bool>,
}

fn columns(rows: &[Logged]) -> Columns<'_, Logged> {
    Columns::of(rows)
        .unsigned("version", |row| Some(row.version))
        .timestamp("committed_at", |row| Some(row.committed_at))
        .text("message", |row| row.message.as_ref())
        .texts("tags", |row| Some(&row.tags))
        .texts("changes", |row| row.changes.as_deref())
        .boolean("readable", |row| row.readable)
}

/// A version's row, and its members if its entries can be read.
async fn logged(table: &Table, version: u64) -> Result<Option<(Logged, Option<Vec<Member>>)>> {
    let Some(table) = table.open(Some(version)).await? else { return Ok(None) };
    let mut properties = properties(table.dataset()?).await?;
    let changes = match properties.get(CHANGES_PROPERTY) {
        Some(json) => serde_json::from_str(json).ok(),
        None => compared(&table).boxed().await.ok(),
    };
    let (committed_at, message) = (committed_at(&table)?, properties.remove(MESSAGE_PROPERTY));
    let members = LanceGroup::read(table).await.ok().map(|it| it.members().cloned().collect());
    let row = Logged { version, committed_at, message, tags: Vec::new(), changes, readable: None };
    Ok(Some((row, members)))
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
