//! The caller's own rows, which stand in for the base of a query.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use futures::FutureExt;
use lance::Dataset;

use crate::base::location::Location;
use crate::exec::Relation;
use crate::exec::column::value_bytes;
use crate::store::read::Reader;
use crate::store::storage::Storage;
use crate::{Context, Error, Result};

/// The most bytes that are held, whatever the memory limit. Offsets into an array have 32 bits.
const MAX_BYTES: u64 = 2_000_000_000;

/// Rows that are no part of a group, for [`Query::rows`](crate::Query::rows). It is cheap to clone.
#[derive(Clone, Debug)]
pub struct OwnRows(Source);

#[derive(Clone, Debug)]
enum Source {
    Memory(RecordBatch),
    Dataset(Arc<Dataset>),
}

impl OwnRows {
    /// Reads all of `rows` into memory, where they may take a third of the context's limit.
    pub fn read(rows: impl RecordBatchReader, context: &Context) -> Result<Self> {
        let (schema, limit) = (rows.schema(), MAX_BYTES.min(context.resources.memory_limit / 3));
        let (mut batches, mut bytes) = (Vec::new(), 0);
        for batch in rows {
            let batch = batch?;
            let all = 0..batch.num_rows();
            let columns = batch.columns().iter();
            bytes += columns.map(|it| value_bytes(it, std::slice::from_ref(&all))[0]).sum::<u64>();
            if bytes > limit {
                return Err(Error::Limit {
                    object: "the argument 'rows'".into(),
                    limit: format!("{} MB in memory", limit / 1_000_000),
                    remedy: "give them as a Lance dataset, which is streamed".into(),
                });
            }
            batches.push(batch);
        }
        Ok(Self(Source::Memory(concat_batches(&schema, &batches)?)))
    }

    /// The latest version of the Lance dataset at `uri`. It is streamed.
    pub async fn open(uri: &str, context: &Context) -> Result<Self> {
        let (storage, location) = (Storage::new(context), Location::parse(uri)?);
        let dataset = storage.open(&location, None, None).boxed().await?;
        let missing =
            || Error::invalid(format!("'{location}'"), "is no Lance dataset", "check its path");
        Ok(Arc::new(dataset.ok_or_else(missing)?).into())
    }

    pub(super) async fn relation(&self, context: &Context) -> Result<Relation> {
        Ok(match &self.0 {
            Source::Memory(batch) => Relation::of_rows(batch.clone()),
            Source::Dataset(dataset) => {
                let reader = Reader::open("rows", dataset.clone(), context.access.clone());
                Relation::of_table(reader.boxed().await?, None, "the argument", "rows")
            }
        })
    }
}

impl From<RecordBatch> for OwnRows {
    fn from(batch: RecordBatch) -> Self {
        Self(Source::Memory(batch))
    }
}

impl From<Arc<Dataset>> for OwnRows {
    fn from(dataset: Arc<Dataset>) -> Self {
        Self(Source::Dataset(dataset))
    }
}
