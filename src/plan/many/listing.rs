//! Groups as a table, one row each.

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt};

use super::{Groups, in_parallel};
use crate::catalog::listing::Columns;
use crate::catalog::namespace::Place;
use crate::{At, Context, Result, Snapshots};

#[derive(Default)]
struct Row {
    name: String,
    uri: String,
    version: Option<u64>,
    /// The names of the members, relationships and views.
    entries: Option<[Vec<String>; 3]>,
    problem: Option<String>,
}

impl Groups {
    /// One row per group, at its latest version. A group that cannot be opened is listed too,
    /// with the reason in `problem`.
    pub async fn table(&self) -> Result<RecordBatch> {
        let (context, snapshots) = (self.context.clone(), self.snapshots());
        let rows = self
            .places
            .clone()
            .into_iter()
            .map(move |it| row(it, snapshots.clone(), context.clone()).boxed());
        let rows: Vec<Row> = in_parallel(rows).collect().await;
        Columns::of(&rows)
            .text("name", |row| Some(&row.name))
            .text("uri", |row| Some(&row.uri))
            .unsigned("version", |row| row.version)
            .texts("members", |row| Some(&row.entries.as_ref()?[0]))
            .texts("relationships", |row| Some(&row.entries.as_ref()?[1]))
            .texts("views", |row| Some(&row.entries.as_ref()?[2]))
            .text("problem", |row| row.problem.as_ref())
            .batch()
    }
}

async fn row(place: Place, snapshots: Snapshots, context: Context) -> Row {
    let (uri, name) = (place.folder.to_string(), place.default_name());
    let is_named = place.name.is_some();
    match snapshots.open_in(place, At::Latest, &context).await {
        Ok(group) => Row {
            name: if is_named { name } else { group.name().to_string() },
            uri,
            version: Some(group.version()),
            entries: Some([
                group.members().map(|member| member.name.clone()).collect(),
                group.relationships().map(|relationship| relationship.name.clone()).collect(),
                group.views().map(|view| view.name.clone()).collect(),
            ]),
            problem: None,
        },
        Err(error) => Row { name, uri, problem: Some(error.to_string()), ..Row::default() },
    }
}
