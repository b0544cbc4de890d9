//! Streams a plan's rows into Lance, in the types that its members store them in.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, StructArray, make_array, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{CommitBuilder, InsertBuilder, WriteDestination, WriteParams};
use lance_arrow::BLOB_META_KEY;
use lance_core::datatypes::Field as LanceField;
use tokio::task::JoinSet;

use crate::location::{Location, MANIFEST_TABLE};
use crate::storage::{Storage, check_written, guarded};
use crate::{Error, Plan, Resources, Result, ResultExt, WriteMode};

impl Plan {
    /// Writes all rows, in order, as a version of the Lance dataset at `uri`, and returns that.
    ///
    /// Columns have their members' types: blobs are blobs again, and JSON is Lance's. A relative
    /// `uri` starts at the working directory. The group's storage options apply, but the group
    /// records nothing; [`Edit::materialize`](crate::Edit::materialize) does.
    pub async fn write_lance(
        &self,
        uri: &str,
        mode: WriteMode,
        resources: Resources,
    ) -> Result<Dataset> {
        let location = Location::parse(uri)?;
        if location.name() == MANIFEST_TABLE {
            let object = format!("'{location}'");
            return Err(Error::invalid(
                object,
                "is the place of a group's manifest",
                "choose another",
            ));
        }
        let storage = self.group().storage().uncached();
        let latest = storage.open(&location, None, None).await?.map(Arc::new);
        if latest.is_some() && mode == WriteMode::Create {
            return Err(Error::AlreadyExists {
                object: format!("a dataset at '{location}'"),
                remedy: "use the mode 'append' or 'overwrite', or another place".into(),
            });
        }
        let written = async {
            let transaction =
                stage(self, &storage, &location, latest.clone(), mode, resources).await?;
            let uri = location.to_string();
            let commit = match latest {
                Some(latest) => CommitBuilder::new(latest),
                // With retries, Lance would overwrite a dataset that was created meanwhile.
                None => CommitBuilder::new(uri.as_str()).with_max_retries(0),
            };
            let params = storage.write_params(&location)?.store_params.unwrap_or_default();
            let commit = commit.with_skip_auto_cleanup(true).with_store_params(params);
            guarded(commit.execute(transaction).boxed()).await
        };
        written.boxed().await.context(|| format!("writing '{location}'"))
    }
}

/// Writes the data files, and gives the transaction that would add them to `latest` or replace it.
pub(crate) async fn stage(
    plan: &Plan,
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    mode: WriteMode,
    resources: Resources,
) -> Result<Transaction> {
    let mode = match (mode, &latest) {
        (_, None) => lance::dataset::WriteMode::Create,
        (WriteMode::Append, _) => lance::dataset::WriteMode::Append,
        _ => lance::dataset::WriteMode::Overwrite,
    };
    let params = WriteParams { mode, ..storage.write_params(location)? };
    let schema = stored_schema(plan);
    let all: Vec<usize> = (0..schema.fields().len()).collect();
    let mut cursor = plan.execute(&all, resources).await?.cursor();

    // The next rows are joined while these are encoded. Dropping the set stops that.
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let (mut producer, stored) = (JoinSet::new(), schema.clone());
    producer.spawn(async move {
        while let Some(batch) = cursor.next().await? {
            if sender.send(relabelled(&batch, &stored)?).await.is_err() {
                break;
            }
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

/// The plan's columns, with those marked as blobs that are blobs in their members.
///
/// Dictionary indices stay as wide as they are handed out. Lance joins the dictionaries of
/// neighbouring batches, and writes a file that it cannot read if narrow indices overflow there.
fn stored_schema(plan: &Plan) -> SchemaRef {
    let schema = plan.schema();
    let fields = schema.fields().iter().zip(plan.sources()).map(|(field, source)| match source {
        Some(column) if column.has_blobs => {
            with_blobs(field, column.field.data_type(), column.stored())
        }
        _ => field.clone(),
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// `field` holds values of type `source`, or lists of them, which a member has as `stored`.
fn with_blobs(field: &FieldRef, source: &DataType, stored: &LanceField) -> FieldRef {
    let is_source = field.data_type() == source;
    if is_source && stored.is_blob_v2() {
        return Arc::new(Field::from(stored).with_name(field.name()).with_nullable(true));
    }
    if is_source && stored.is_blob() {
        let mark = [(BLOB_META_KEY.to_string(), "true".to_string())];
        return Arc::new(field.as_ref().clone().with_metadata(mark.into()));
    }
    let child = |at: usize, child: &FieldRef| match stored.children.get(at) {
        _ if !is_source => with_blobs(child, source, stored),
        Some(stored) => with_blobs(child, child.data_type(), stored),
        None => child.clone(),
    };
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(|(at, it)| child(at, it)).collect())
        }
        DataType::List(item) => DataType::List(child(0, item)),
        DataType::LargeList(item) => DataType::LargeList(child(0, item)),
        DataType::Map(entries, sorted) => DataType::Map(child(0, entries), *sorted),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// `batch` under `schema`, which differs from its own in how blobs are marked.
fn relabelled(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    fn relabel(data: ArrayData, to: &DataType) -> Result<ArrayData> {
        let fields: Vec<&FieldRef> = match to {
            _ if data.data_type() == to => return Ok(data),
            DataType::Struct(fields) if *data.data_type() == DataType::LargeBinary => {
                // A v2 blob has its bytes in the first field. The others are for external blobs.
                let bytes = make_array(data);
                let others =
                    fields[1..].iter().map(|it| new_null_array(it.data_type(), bytes.len()));
                let columns = std::iter::once(bytes.clone()).chain(others).collect();
                return Ok(
                    StructArray::try_new(fields.clone(), columns, bytes.nulls().cloned())?.into()
                );
            }
            DataType::Struct(fields) => fields.iter().collect(),
            DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => vec![item],
            _ => Vec::new(),
        };
        let children = data.child_data().iter().zip(fields);
        let children = children.map(|(child, field)| relabel(child.clone(), field.data_type()));
        let children = children.collect::<Result<_>>()?;
        Ok(data.into_builder().data_type(to.clone()).child_data(children).build()?)
    }
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(it, field)| relabel(it.to_data(), field.data_type()).map(make_array));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}
