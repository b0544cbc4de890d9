//! Sorts a member's rows, stably and within a limit on memory. DataFusion spills what does not fit.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::keys::{KeyEncoder, READ_ROWS};
use crate::store::read::{Input, Reader, pieces};
use crate::store::write::Source;
use crate::{Error, Result};

/// The sorter gets a share of the limit, since it copies a run to sort it and Lance buffers too.
const MEMORY_SHARE: u64 = 3;
/// Below this a few batches do not fit. Above it a run's text could overflow its offsets.
const MEMORY_RANGE: (u64, u64) = (96 << 20, 2 << 30);
const BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_ROWS: usize = 8192;

/// Whether the rows of `member` are in the order of `keys` already.
pub(super) async fn is_sorted(member: &Reader, keys: &[Input]) -> Result<bool> {
    let encoder = KeyEncoder::new(keys.iter().map(|key| &key.data_type))?;
    for rows in pieces(0..member.rows(), READ_ROWS) {
        let with_previous = rows.start.saturating_sub(1)..rows.end;
        if !encoder.encode(&member.read_inputs(keys, &[with_previous]).await?)?.iter().is_sorted() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `source`, which has all rows of `member`, in the order of `keys` and then of their positions.
pub(super) async fn sorted(
    source: Source,
    member: Arc<Reader>,
    keys: Vec<Input>,
    memory_limit: u64,
) -> Result<Source> {
    let Source { schema, parts } = source;
    let width = schema.fields().len();
    let types = keys.iter().map(|key| key.data_type.clone()).chain([DataType::UInt64]);
    let extra =
        types.enumerate().map(|(at, it)| Arc::new(Field::new(format!("_key{at}"), it, true)));
    let wide =
        Arc::new(Schema::new(schema.fields().iter().cloned().chain(extra).collect::<Vec<_>>()));

    let mut batches =
        with_keys(futures::stream::iter(parts).flatten().boxed(), member, keys, &wide);
    let first = batches.try_next().await?;
    let row_bytes =
        first.as_ref().map_or(1, |it| it.get_array_memory_size() / it.num_rows().max(1));
    let batches = futures::stream::iter(first.map(Ok)).chain(batches);
    let batches = batches.map_err(|error| DataFusionError::External(error.into()));
    let batches = Box::pin(RecordBatchStreamAdapter::new(wide.clone(), batches));

    let memory = (memory_limit / MEMORY_SHARE).clamp(MEMORY_RANGE.0, MEMORY_RANGE.1) as usize;
    let config = SessionConfig::new()
        .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS))
        .with_sort_spill_reservation_bytes(memory / 4)
        .with_sort_in_place_threshold_bytes(memory);
    let rows = Arc::new(Once { schema: wide, batches: Mutex::new(Some(batches)) });
    let sorted = sort(rows, width, config, memory).map_err(our_error)?;
    let (narrow, columns) = (schema.clone(), 0..width);
    let without_keys = move |batch: Result<RecordBatch, DataFusionError>| {
        let columns = batch.map_err(our_error)?.columns()[columns.clone()].to_vec();
        Ok(RecordBatch::try_new(narrow.clone(), columns)?)
    };
    Ok(Source { schema, parts: vec![sorted.map(without_keys).boxed()] })
}

/// Adds to each batch its keys and positions.
fn with_keys(
    batches: BoxStream<'static, Result<RecordBatch>>,
    member: Arc<Reader>,
    keys: Vec<Input>,
    schema: &SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let (shared, mut next) = (Arc::new((member, keys, schema.clone())), 0);
    let widen = move |batch: RecordBatch| {
        let (shared, rows) = (shared.clone(), next..next + batch.num_rows() as u64);
        next = rows.end;
        async move {
            let (member, keys, schema) = &*shared;
            let mut columns = batch.columns().to_vec();
            let values = member.read_inputs(keys, std::slice::from_ref(&rows)).await?;
            for (values, key) in values.iter().zip(keys) {
                columns.push(cast(values, &key.data_type)?);
            }
            columns.push(Arc::new(UInt64Array::from_iter_values(rows)) as ArrayRef);
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        }
    };
    batches.and_then(widen).boxed()
}

/// Sorts by the columns from `first_key` on.
fn sort(
    rows: Arc<Once>,
    first_key: usize,
    config: SessionConfig,
    memory: usize,
) -> Result<SendableRecordBatchStream, DataFusionError> {
    let schema = rows.schema.clone();
    let key = |at: usize| {
        let column = Arc::new(Column::new(schema.field(at).name(), at));
        PhysicalSortExpr::new(column, SortOptions::default())
    };
    let order = LexOrdering::new((first_key..schema.fields().len()).map(key));
    let order = order.ok_or_else(|| DataFusionError::Internal("a sort has no key".into()))?;
    let input = StreamingTableExec::try_new(schema.clone(), vec![rows], None, [], false, None)?;
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0);
    let runtime = runtime.with_max_temp_directory_size(u64::MAX).build_arc()?;
    let context = TaskContext::default().with_session_config(config).with_runtime(runtime);
    SortExec::new(order, Arc::new(input)).execute(0, Arc::new(context))
}

fn our_error(error: DataFusionError) -> Error {
    match error {
        DataFusionError::External(cause) if cause.is::<Error>() => {
            cause.downcast().map_or_else(|it| Error::Internal(it.to_string()), |ours| *ours)
        }
        other => Error::invalid(
            "the sort",
            format!("failed ({other})"),
            "raise memory_limit, or make room in the temporary folder",
        ),
    }
}

/// Rows that can be read once.
struct Once {
    schema: SchemaRef,
    batches: Mutex<Option<SendableRecordBatchStream>>,
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.batches.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_else(|| {
            let error = DataFusionError::Internal("the rows were read twice".into());
            let failure = futures::stream::iter([Err(error)]);
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), failure))
        })
    }
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the rows to sort")
    }
}
