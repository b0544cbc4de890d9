//! A member's columns, with their field ids.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lance_core::datatypes::Field;

use super::Columns;
use crate::catalog::pin::column_paths;
use crate::{LanceGroup, Result};

impl LanceGroup {
    /// The schema of [`Self::columns_table`].
    pub fn columns_schema() -> SchemaRef {
        columns(&[], false).schema()
    }

    /// One row per column of a member at its pin, and per field of a struct.
    pub async fn columns_table(&self, member: &str) -> Result<RecordBatch> {
        let dataset = self.dataset(member).await?;
        let stable = dataset.manifest().uses_non_reusable_field_ids();
        columns(&column_paths(dataset.schema()), stable).batch()
    }
}

fn columns<'a>(rows: &'a [(String, &'a Field)], stable: bool) -> Columns<'a, (String, &'a Field)> {
    Columns::of(rows)
        .text("name", |(path, _)| Some(path))
        .signed("field_id", |(_, field)| Some(field.id.into()))
        .text("type", |(_, field)| Some(field.logical_type.to_string()))
        .boolean("stable", |_| Some(stable))
}
