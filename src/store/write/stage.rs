//! Streams a plan's rows into data files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{InsertBuilder, WriteParams};
use lance_encoding::encoder::EncodingOptions;
use lance_file::version::LanceFileVersion;
use lance_file::writer::FileWriterOptions;
use lance_table::format::Fragment;
use tokio::task::JoinSet;

use super::flat::{FlatFiles, Rows};
use super::types::{hinted, relabelled, remove_hints, stored_schema};
use crate::base::location::Location;
use crate::store::storage::{Storage, check_written, destination, guarded};
use crate::{Error, Plan, Resources, Result, Tally, WriteMode};

/// Fewer base rows are not worth a data file of their own.
const FEWEST_PART_ROWS: u64 = 1 << 17;
/// Pages of this size are encoded within a core's cache. In an object store, where each page
/// costs its readers a request, they have Lance's own size.
const LOCAL_PAGE_BYTES: u64 = 512 << 10;
const BATCHES_AHEAD: usize = 2;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Rows to be written.
pub(crate) struct Source {
    /// The types that they are stored in.
    pub(super) schema: SchemaRef,
    /// Consecutive shares of them, at least one, which are written at the same time.
    pub(super) parts: Vec<Batches>,
}

impl Source {
    pub async fn of(plan: &Plan, projection: &[usize], resources: Resources) -> Result<Self> {
        let schema = Arc::new(stored_schema(plan).project(projection)?);
        let whole = plan.execute(projection, resources).await?;
        let count = resources.threads.min((plan.row_estimate() / FEWEST_PART_ROWS) as usize);
        if count < 2 || !whole.is_in_step().await? {
            return Ok(Self { schema, parts: vec![whole.cursor().into_stream()] });
        }
        let share = Resources { threads: 1, memory_limit: resources.memory_limit / count as u64 };
        let mut parts = Vec::new();
        for rows in plan.split(count) {
            parts.push(plan.within(&rows).execute(projection, share).await?.cursor().into_stream());
        }
        Ok(Self { schema, parts })
    }

    /// The file format that writes these rows fastest: 2.1 for the types that [`FlatFiles`] takes.
    /// Blobs and some nested types need 2.2.
    pub fn quickest_format(&self) -> LanceFileVersion {
        let is_plain = |field: &FieldRef| match field.data_type() {
            DataType::Boolean | DataType::Utf8 => true,
            DataType::FixedSizeList(item, _) => item.data_type().is_primitive(),
            other => other.is_primitive(),
        };
        match self.schema.fields().iter().all(is_plain) {
            true => LanceFileVersion::V2_1,
            false => LanceFileVersion::V2_2,
        }
    }
}

/// Writes the data files, and gives the transaction that would add them to `latest` or replace it.
/// Without a `format` they have that of `latest`, or else Lance's default.
pub(crate) async fn stage(
    source: Source,
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    mode: WriteMode,
    format: Option<LanceFileVersion>,
) -> Result<Transaction> {
    let mode = match (mode, &latest) {
        (_, None) => lance::dataset::WriteMode::Create,
        (WriteMode::Append, _) => lance::dataset::WriteMode::Append,
        _ => lance::dataset::WriteMode::Overwrite,
    };
    let is_append = matches!(mode, lance::dataset::WriteMode::Append);
    let is_flat = format == Some(LanceFileVersion::V2_1) && FlatFiles::suit(&source.schema);
    let schema = if is_append || is_flat { source.schema.clone() } else { hinted(&source.schema) };
    let page_bytes = match location {
        Location::Local(_) => LOCAL_PAGE_BYTES,
        _ => EncodingOptions::default().cache_bytes_per_column,
    };
    let options = FileWriterOptions {
        data_cache_bytes: Some(page_bytes * schema.fields().len() as u64),
        ..FileWriterOptions::default()
    };
    let params = WriteParams {
        mode,
        data_storage_version: format,
        file_writer_options: Some(options),
        ..storage.write_params(location)?
    };
    let (store, root) = storage.store(location).await?;
    let folder = root.join("data");
    let flat =
        is_flat.then(|| FlatFiles { store: store.clone(), folder: folder.clone(), page_bytes });
    let (uri, written) = (location.to_string(), storage.context.written.clone());
    let writer = Arc::new(Writer { uri, latest, params, schema, flat, written });

    // Dropping the set stops all of them.
    let (mut tasks, mut done) = (JoinSet::new(), Vec::new());
    for (number, part) in source.parts.into_iter().enumerate() {
        let writer = writer.clone();
        tasks.spawn(async move { Result::<_>::Ok((number, writer.write(part).boxed().await?)) });
    }
    while let Some(outcome) = tasks.join_next().await {
        done.push(outcome??);
    }
    done.sort_unstable_by_key(|(number, _)| *number);

    let mut fragments = Vec::new();
    for (_, transaction) in &mut done {
        fragments.append(fragments_of(transaction)?);
    }
    check_written(&store, &folder, &fragments).await?;
    // Lance numbers at commit the fragments whose id is 0.
    fragments.iter_mut().for_each(|fragment| fragment.id = 0);
    let (_, mut transaction) = done.swap_remove(0);
    *fragments_of(&mut transaction)? = fragments;
    if let Operation::Overwrite { schema, .. } = &mut transaction.operation {
        remove_hints(schema, &source.schema);
    }
    Ok(transaction)
}

fn fragments_of(transaction: &mut Transaction) -> Result<&mut Vec<Fragment>> {
    match &mut transaction.operation {
        Operation::Append { fragments } | Operation::Overwrite { fragments, .. } => Ok(fragments),
        other => Err(Error::Internal(format!("a write became a {}", other.name()))),
    }
}

struct Writer {
    uri: String,
    latest: Option<Arc<Dataset>>,
    params: WriteParams,
    schema: SchemaRef,
    flat: Option<FlatFiles>,
    written: Tally,
}

impl Writer {
    async fn write(&self, mut batches: Batches) -> Result<Transaction> {
        // The next rows are joined while these are encoded. Dropping the set stops that.
        let (sender, mut receiver) = tokio::sync::mpsc::channel(BATCHES_AHEAD);
        let (mut producer, schema, written) =
            (JoinSet::new(), self.schema.clone(), self.written.clone());
        producer.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                if sender.send(relabelled(&batch, &schema)?).await.is_err() {
                    break;
                }
                written.add(batch.num_rows());
            }
            Result::<_>::Ok(())
        });
        let rows = futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed();
        let transaction = match &self.flat {
            None => self.insert(rows).await?,
            Some(flat) => {
                // A write of no rows checks the columns, and gives them their ids.
                let mut transaction = self.insert(futures::stream::empty().boxed()).await?;
                let Operation::Overwrite { schema, fragments, .. } = &mut transaction.operation
                else {
                    return Err(Error::Internal("flat files cannot be appended".into()));
                };
                *fragments = flat.write(schema, rows).boxed().await?;
                transaction
            }
        };
        // To the writer, a query that failed looks like one that ended.
        while let Some(outcome) = producer.join_next().await {
            outcome??;
        }
        Ok(transaction)
    }

    /// Has Lance write the data files.
    async fn insert(&self, rows: Rows) -> Result<Transaction> {
        let rows = rows.map(Ok::<_, DataFusionError>);
        let rows: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows));
        let insert = InsertBuilder::new(destination(&self.uri, self.latest.clone()));
        let insert = insert.with_params(&self.params);
        guarded(insert.execute_uncommitted_stream(rows).boxed()).await
    }
}
