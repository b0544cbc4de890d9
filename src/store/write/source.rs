//! Rows on their way to a dataset.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use futures::StreamExt;
use futures::stream::BoxStream;

use super::blobs::{relabelled, with_blobs};
use crate::Result;
use crate::store::read::Column;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Rows to be written.
pub(crate) struct Source {
    /// The types that they are stored in.
    pub schema: SchemaRef,
    /// Consecutive shares of them, at least one, which are written at the same time.
    pub parts: Vec<Batches>,
}

impl Source {
    /// The rows of a reader, which may block.
    pub fn of_reader(reader: Box<dyn RecordBatchReader + Send>) -> Self {
        let schema = reader.schema();
        let batches = futures::stream::try_unfold(reader, |mut reader| async move {
            let read = move || reader.next().transpose().map(|batch| batch.map(|it| (it, reader)));
            Result::<_>::Ok(tokio::task::spawn_blocking(read).await??)
        });
        Self { schema, parts: vec![batches.boxed()] }
    }

    /// These rows, with blobs in the columns that hold the blobs of their `origins`.
    ///
    /// Dictionary indices stay as wide as they are handed out. Lance joins the dictionaries of
    /// neighbouring batches, and writes a file that it cannot read if narrow indices overflow there.
    pub fn stored_like(self, origins: &[Option<&Column>]) -> Self {
        let stored = |(field, origin): (&FieldRef, &Option<&Column>)| match origin {
            Some(column) if column.has_blobs => {
                with_blobs(field, column.field.data_type(), column.stored())
            }
            _ => field.clone(),
        };
        let fields: Vec<_> = self.schema.fields().iter().zip(origins).map(stored).collect();
        let schema = Arc::new(Schema::new(fields));
        let relabel = |part: Batches| {
            let schema = schema.clone();
            part.map(move |batch| relabelled(&batch?, &schema)).boxed()
        };
        let parts = self.parts.into_iter().map(relabel).collect();
        Self { schema, parts }
    }
}
