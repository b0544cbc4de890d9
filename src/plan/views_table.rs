//! A group's views as a table, with the freshness of their stored copies.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;

use super::stored::Freshness;
use crate::base::location::redact;
use crate::catalog::listing::{Columns, json_text};
use crate::store::storage::concurrently;
use crate::{LanceGroup, Result, View};

impl LanceGroup {
    /// The schema of [`Self::views_table`].
    pub fn views_schema() -> SchemaRef {
        view_columns(&[]).schema()
    }

    /// One row per view. It opens each stored copy that would be read, to tell whether it can be.
    pub async fn views_table(&self) -> Result<RecordBatch> {
        let mut rows = Vec::new();
        for view in self.views() {
            rows.push(async move { Ok((view, self.freshness(view).await)) }.boxed());
        }
        view_columns(&concurrently(rows).await?).batch()
    }
}

fn view_columns<'a>(rows: &'a [(&'a View, Freshness)]) -> Columns<'a, (&'a View, Freshness)> {
    Columns::of(rows)
        .text("name", |(row, _)| Some(&row.name))
        .text("type", |(row, _)| Some(&row.kind))
        .text("base", |(row, _)| Some(&row.base))
        .texts("include", |(row, _)| Some(&row.include))
        .text("relationship", |(row, _)| row.sole_relationship())
        .texts("relationships", |(row, _)| Some(&row.relationships))
        .text("materialized_uri", |(row, _)| row.materialized_uri.as_deref().map(redact))
        .unsigned("materialized_version", |(row, _)| row.materialized_version)
        .text("options", |(row, _)| json_text(row.stored_options()))
        .text("description", |(row, _)| row.description.as_ref())
        .text("freshness", |(_, freshness)| match freshness {
            Freshness::NoCopy => None,
            Freshness::Fresh(_) => Some("fresh"),
            Freshness::Stale(_) => Some("stale"),
        })
        .text("stale_reason", |(_, freshness)| match freshness {
            Freshness::Stale(reason) => Some(reason),
            _ => None,
        })
}
