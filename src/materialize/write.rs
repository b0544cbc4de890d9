//! Streams a plan's rows into data files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{InsertBuilder, WriteDestination, WriteParams};
use tokio::task::JoinSet;

use super::types::{relabelled, stored_schema};
use crate::location::Location;
use crate::storage::{Storage, check_written, guarded};
use crate::{Plan, Resources, Result, WriteMode};

/// Rows to be written.
pub(crate) struct Source {
    /// The types that they are stored in.
    pub(super) schema: SchemaRef,
    pub(super) batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Source {
    pub async fn of(plan: &Plan, projection: &[usize], resources: Resources) -> Result<Self> {
        Ok(Self {
            schema: Arc::new(stored_schema(plan).project(projection)?),
            batches: plan.execute(projection, resources).await?.cursor().into_stream(),
        })
    }
}

/// Writes the data files, and gives the transaction that would add them to `latest` or replace it.
pub(crate) async fn stage(
    Source { schema, mut batches }: Source,
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    mode: WriteMode,
) -> Result<Transaction> {
    let mode = match (mode, &latest) {
        (_, None) => lance::dataset::WriteMode::Create,
        (WriteMode::Append, _) => lance::dataset::WriteMode::Append,
        _ => lance::dataset::WriteMode::Overwrite,
    };
    let params = WriteParams { mode, ..storage.write_params(location)? };

    // The next rows are joined while these are encoded. Dropping the set stops that.
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let (mut producer, stored) = (JoinSet::new(), schema.clone());
    let written = storage.context.written.clone();
    producer.spawn(async move {
        while let Some(batch) = batches.try_next().await? {
            if sender.send(relabelled(&batch, &stored)?).await.is_err() {
                break;
            }
            written.add(batch.num_rows());
        }
        Result::<_>::Ok(())
    });
    let batches = futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|batch| batch.map(Ok::<_, DataFusionError>))
    });
    let rows: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(schema, batches));

    let uri = location.to_string();
    let destination = latest.map_or(WriteDestination::Uri(&uri), WriteDestination::Dataset);
    let insert = InsertBuilder::new(destination).with_params(&params);
    let transaction = guarded(insert.execute_uncommitted_stream(rows).boxed()).await?;
    // To Lance, a query that failed looks like one that ended.
    while let Some(outcome) = producer.join_next().await {
        outcome??;
    }
    if let Operation::Append { fragments } | Operation::Overwrite { fragments, .. } =
        &transaction.operation
    {
        let (store, root) = storage.store(location).await?;
        check_written(&store, &root.join("data"), fragments).await?;
    }
    Ok(transaction)
}
