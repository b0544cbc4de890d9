//! Has Lance write the data files of a version that is not committed yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::transaction::Operation;
use lance::dataset::{InsertBuilder, WriteMode, WriteParams};
use lance_core::datatypes::Schema;
use lance_file::version::LanceFileVersion;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use object_store::path::Path;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;

use super::source::{Batches, Source};
use crate::base::location::Location;
use crate::store::durable;
use crate::store::storage::{Storage, check_written, destination, guarded};
use crate::store::unlisted::Unlisted;
use crate::{Error, Result, Tally};

/// The next rows are made while earlier ones are encoded.
const BATCHES_AHEAD: usize = 2;

/// What the files are written for.
pub(crate) enum Onto {
    /// To follow the rows of this version, with its columns and its file format.
    Append(Arc<Dataset>),
    /// To be the only rows of the version after `latest`, or of a new dataset. Without a `format`
    /// they have that of `latest`, or else Lance's default.
    Overwrite { latest: Option<Arc<Dataset>>, format: Option<LanceFileVersion> },
}

/// Data files that no version lists yet.
pub(crate) struct Staged {
    /// The columns, with the field ids that the files have.
    pub schema: Schema,
    /// In the order of their rows. Each has the id 0, which Lance replaces when it commits them.
    pub fragments: Vec<Fragment>,
    pub store: Arc<ObjectStore>,
    /// The dataset's folder of data files.
    pub folder: Path,
    /// The data files, and the blob files beside them.
    pub files: Vec<Path>,
    appends: bool,
}

impl Staged {
    /// The operation that commits the files as they were meant.
    pub fn operation(&self) -> Operation {
        let fragments = self.fragments.clone();
        if self.appends {
            return Operation::Append { fragments };
        }
        let schema = self.schema.clone();
        Operation::Overwrite { fragments, schema, config_upsert_values: None, initial_bases: None }
    }
}

/// Writes the rows of `source` as data files of the dataset at `location`, syncs them, and counts
/// the rows in the context's tally.
///
/// If the source fails, its own error is returned. Then, and if this future is dropped before the
/// last row, Lance removes the files again.
pub(crate) async fn stage(
    source: Source,
    storage: &Storage,
    location: &Location,
    onto: Onto,
) -> Result<Staged> {
    stage_in_files(source, storage, location, onto, WriteParams::default().max_rows_per_file).await
}

/// Like [`stage`], with at most `max_rows_per_file` rows in each fragment.
pub(crate) async fn stage_in_files(
    source: Source,
    storage: &Storage,
    location: &Location,
    onto: Onto,
    max_rows_per_file: usize,
) -> Result<Staged> {
    let (mode, dataset, format) = match onto {
        Onto::Append(base) => (WriteMode::Append, Some(base), None),
        Onto::Overwrite { latest, format } => (WriteMode::Overwrite, latest, format),
    };
    let (store, root) = storage.store(location).await?;
    let folder = dataset.as_ref().map_or_else(|| root.join("data"), |it| it.data_dir());
    let appends = matches!(mode, WriteMode::Append);
    let writer = Arc::new(Writer {
        uri: location.to_string(),
        dataset,
        params: WriteParams {
            mode,
            max_rows_per_file,
            data_storage_version: format,
            ..storage.write_params(location)?
        },
        schema: source.schema,
    });

    // The writers outlive this future, so that they can clean up.
    let (senders, receivers): (Vec<_>, Vec<_>) =
        source.parts.iter().map(|_| channel(BATCHES_AHEAD)).unzip();
    let start = |rows| tokio::spawn(writer.clone().write(rows).boxed());
    let writers: Vec<_> = receivers.into_iter().map(start).collect();
    let mut failure = feed(source.parts, senders, storage.context.written.clone()).await.err();
    let (mut schema, mut fragments) = (None, Vec::new());
    for outcome in join_all(writers).await {
        match outcome.map_err(Error::from).and_then(|written| written) {
            Ok((columns, part)) => {
                schema.get_or_insert(columns);
                fragments.extend(part);
            }
            // One failure stops all the others, which have nothing to add to it.
            Err(error) if matches!(failure, None | Some(Error::Cancelled)) => failure = Some(error),
            Err(_) => {}
        }
    }
    let unlisted = Unlisted::default();
    for file in fragments.iter().flat_map(|fragment| &fragment.files) {
        unlisted.add(&store, [folder.clone().join(&*file.path)]);
        if schema.as_ref().is_some_and(has_blobs) {
            unlisted.add(&store, blob_files(&store, &folder, &file.path).await?);
        }
    }
    failure.map_or(Ok(()), Err)?;

    let schema = schema.ok_or_else(|| Error::Internal("a write has no parts".into()))?;
    let files = unlisted.paths();
    check_written(&store, &folder, &fragments).await?;
    durable::sync(&storage.context, &store, &files).await?;
    unlisted.keep();
    fragments.iter_mut().for_each(|fragment| fragment.id = 0);
    Ok(Staged { schema, fragments, store, folder, files, appends })
}

/// Whether Lance may keep values of these columns in blob files.
pub(crate) fn has_blobs(schema: &Schema) -> bool {
    schema.fields_pre_order().any(|field| field.is_blob())
}

/// Where the large blobs of the data file `name` in `folder` lie.
pub(crate) fn blob_folder(folder: &Path, name: &str) -> Path {
    folder.clone().join(name.trim_end_matches(".lance"))
}

/// The files in [`blob_folder`].
pub(crate) async fn blob_files(
    store: &ObjectStore,
    folder: &Path,
    name: &str,
) -> Result<Vec<Path>> {
    let listed = store.list(Some(blob_folder(folder, name)));
    Ok(listed.map_ok(|file| file.location).try_collect().await?)
}

/// Sends each part to its writer. Only when all parts are whole does each get `None`, its end.
async fn feed(
    parts: Vec<Batches>,
    writers: Vec<Sender<Option<RecordBatch>>>,
    written: Tally,
) -> Result<()> {
    // Dropping the set stops all of them.
    let mut tasks = JoinSet::new();
    for (mut part, writer) in parts.into_iter().zip(writers.clone()) {
        let written = written.clone();
        tasks.spawn(async move {
            while let Some(batch) = part.try_next().await? {
                written.add(batch.num_rows());
                writer.send(Some(batch)).await.map_err(|_| Error::Cancelled)?;
            }
            Result::<_>::Ok(())
        });
    }
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    for writer in writers {
        writer.send(None).await.map_err(|_| Error::Cancelled)?;
    }
    Ok(())
}

struct Writer {
    uri: String,
    dataset: Option<Arc<Dataset>>,
    params: WriteParams,
    schema: SchemaRef,
}

impl Writer {
    /// Writes one part. Rows that stop without their end give [`Error::Cancelled`].
    async fn write(
        self: Arc<Self>,
        mut rows: Receiver<Option<RecordBatch>>,
    ) -> Result<(Schema, Vec<Fragment>)> {
        let is_cut_short = Arc::new(AtomicBool::new(false));
        let flag = is_cut_short.clone();
        let rows = futures::stream::poll_fn(move |context| {
            rows.poll_recv(context).map(|received| match received {
                Some(batch) => batch.map(Ok),
                None => (!flag.swap(true, Ordering::Relaxed))
                    .then(|| Err(DataFusionError::Execution("the rows stopped".into()))),
            })
        });
        let rows: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.fuse()));
        let insert = InsertBuilder::new(destination(&self.uri, self.dataset.clone()));
        let insert = insert.with_params(&self.params);
        let written = guarded(insert.execute_uncommitted_stream(rows).boxed()).await;
        if is_cut_short.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        match (written?.operation, &self.dataset) {
            (Operation::Append { fragments }, Some(base)) => Ok((base.schema().clone(), fragments)),
            (Operation::Overwrite { schema, fragments, .. }, _) => Ok((schema, fragments)),
            (other, _) => Err(Error::Internal(format!("a write became a {}", other.name()))),
        }
    }
}
