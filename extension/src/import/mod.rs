//! Reads CSV, JSON and Parquet files as a stream of Arrow batches.
//!
//! ```text
//! text, JSON:  first pass -> values::profile -> plan -> second pass -> loader (DuckDB) -+
//! Parquet:     DuckDB ------------------------------------------------------------------+-> conform
//! ```
//!
//! Types come from every value and not from a sample, so text is read twice. Memory holds a
//! summary of each column and a few megabytes of rows. The work blocks, so it has its own thread,
//! which stops once the stream is dropped.

pub mod conform;
mod decode;
mod files;
pub mod function;
mod json;
mod loader;
mod options;
mod parquet;
mod plan;
mod sql;
mod text;
mod values;

use std::fmt::Display;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use lance_group::{Error, Result};
use lance_group_functions::Host;
use tokio::sync::mpsc;

use self::options::Format;
pub use self::options::ImportOptions;
use crate::database::{self, Connection, Database};
use crate::runtime;

/// The most columns that a text or JSON file may have.
const MAX_COLUMNS: usize = 10_000;

/// How many batches may wait for the writer.
const QUEUED_BATCHES: usize = 4;

/// The rows of the files that `patterns` name, in order. Pulling them blocks.
///
/// With `existing`, the schema of a member to append to, the rows come in exactly that schema.
pub async fn read(
    patterns: Vec<String>,
    options: ImportOptions,
    existing: Option<SchemaRef>,
    host: Host,
) -> Result<impl RecordBatchReader + Send + 'static> {
    let (sender, mut receiver) = mpsc::channel(QUEUED_BATCHES);
    tokio::task::spawn_blocking(move || {
        // Any failure must reach the stream, or the rows so far would pass for the whole file.
        let outcome = runtime::contain(|| {
            let files = files::expand(&patterns, &host.access)?;
            let format = files::format(&files, &options)?;
            options.check_applies(format)?;
            let database = database::for_reading_files(&host.resources)?;
            let connection = database.connect()?;
            let job = Job { options, existing, database, connection, sender: sender.clone() };
            match format {
                Format::Csv => text::read(&job, &files),
                Format::Json => json::read(&job, &files),
                Format::Parquet => parquet::read(&job, &files),
            }
        });
        if let Err(error) = outcome {
            drop(sender.blocking_send(Err(error)));
        }
    });
    let schema = receiver.recv().await.ok_or(Error::Cancelled)??.schema();
    let batches = std::iter::from_fn(move || receiver.blocking_recv());
    let batches =
        batches.map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into())));
    Ok(RecordBatchIterator::new(batches, schema))
}

/// One import, as the readers see it.
struct Job {
    options: ImportOptions,
    existing: Option<SchemaRef>,
    database: Box<dyn Database>,
    connection: Box<dyn Connection>,
    sender: mpsc::Sender<Result<RecordBatch>>,
}

impl Job {
    /// Gives the schema, before any rows.
    fn announce(&self, schema: &SchemaRef) -> Result<()> {
        self.send(RecordBatch::new_empty(schema.clone()))
    }

    fn send(&self, batch: RecordBatch) -> Result<()> {
        self.sender.blocking_send(Ok(batch)).map_err(|_| Error::Cancelled)
    }

    /// Fails once nobody waits for the rows any more.
    fn check_wanted(&self) -> Result<()> {
        if self.sender.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

fn too_many_columns(object: impl Display) -> Error {
    Error::Limit {
        object: object.to_string(),
        limit: format!("{MAX_COLUMNS} columns"),
        remedy: "write one sample in each row, or gather the values in a list".to_string(),
    }
}
