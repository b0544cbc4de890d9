//! What a commit changed, as the table that a writing function gives.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use crate::catalog::listing::Columns;
use crate::model::entry::Entry;
use crate::{Commit, Member, Result};

impl Commit {
    /// The schema of [`Self::table`].
    pub fn schema() -> SchemaRef {
        commit_columns(&[], 0).schema()
    }

    /// One row per change, or a single `unchanged` row, each with the group's version.
    pub fn table(&self) -> Result<RecordBatch> {
        // That a group came into being with its first entries goes without saying.
        let implied = |entry_type: &str, change: &str| {
            self.changes.len() > 1 && (entry_type, change) == ("group", "added")
        };
        let mut rows: Vec<_> = self
            .changes
            .iter()
            .map(|change| CommitRow {
                entry_type: &change.entry_type,
                name: &change.name,
                change: change.kind.as_str(),
                member: self
                    .group
                    .manifest()
                    .get(&change.name)
                    .filter(|entry| entry.entry_type() == change.entry_type)
                    .and_then(Entry::pin),
            })
            .filter(|row| !implied(row.entry_type, row.change))
            .collect();
        if rows.is_empty() {
            let name = self.group.name();
            rows.push(CommitRow { entry_type: "group", name, change: "unchanged", member: None });
        }
        commit_columns(&rows, self.group.version()).batch()
    }

    /// The schema of [`Self::materialized_table`].
    pub fn materialized_schema() -> SchemaRef {
        Arc::new(Schema::new(
            [&Self::schema().fields()[..], &refresh_columns(&[]).into_parts().0].concat(),
        ))
    }

    /// [`Self::table`], with how many rows of the copy of `view` were written and how many were
    /// kept from the last one, and why if none were.
    pub fn materialized_table(&self, view: &str) -> Result<RecordBatch> {
        let (table, stored) = (self.table()?, self.group.view(view)?);
        let record = stored.state.materialized.as_deref().cloned().unwrap_or_default();
        let rows = record.pin.num_rows.unwrap_or(0);
        let outcome = match self.changes.iter().any(|change| change.name == view) {
            true => (rows - record.rows_reused, record.rows_reused, record.rewrite_reason),
            false => (0, rows, None),
        };
        let outcomes = vec![outcome; table.num_rows()];
        let columns = [table.columns(), &refresh_columns(&outcomes).into_parts().1].concat();
        Ok(RecordBatch::try_new(Self::materialized_schema(), columns)?)
    }
}

struct CommitRow<'a> {
    entry_type: &'a str,
    name: &'a str,
    change: &'a str,
    /// The entry's pin.
    member: Option<Member>,
}

fn commit_columns<'a>(rows: &'a [CommitRow<'a>], version: u64) -> Columns<'a, CommitRow<'a>> {
    Columns::of(rows)
        .unsigned("group_version", |_| Some(version))
        .text("entry_type", |row| Some(row.entry_type))
        .text("name", |row| Some(row.name))
        .text("change", |row| Some(row.change))
        .unsigned("version", |row| row.member.as_ref()?.version)
        .unsigned("num_rows", |row| row.member.as_ref()?.num_rows())
}

/// The rows that were written, those that were kept, and why none were.
type Outcome = (u64, u64, Option<String>);

fn refresh_columns(rows: &[Outcome]) -> Columns<'_, Outcome> {
    Columns::of(rows)
        .unsigned("rows_written", |row| Some(row.0))
        .unsigned("rows_reused", |row| Some(row.1))
        .text("rewrite_reason", |row| row.2.as_ref())
}
