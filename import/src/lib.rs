//! Reads CSV, JSON and Parquet files as a stream of Arrow batches, and changes no value.
//!
//! ```text
//! text, JSON:  chunks -> values::shape -> plan -> chunks again -> build -+
//! Parquet:     row groups -----------------------------------------------+-> conform
//! ```
//!
//! Types come from every value and not from a sample, so text is read twice. One thread cuts it
//! into chunks of whole records, and the others work on a chunk each.
//!
//! A [`Job`] reads local files. The feature `group` adds `read`, which takes globs and URLs under
//! the rules of a `lance_group::Context`, and gives rows for `Edit::write_member`.

#![forbid(unsafe_code)]

mod build;
mod chunks;
pub mod conform;
mod decode;
mod error;
mod file;
#[cfg(feature = "group")]
mod group;
pub mod json;
mod options;
mod parquet;
mod plan;
pub mod text;
mod types;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};

pub use self::error::{Error, Result};
pub use self::file::File;
#[cfg(feature = "group")]
pub use self::group::{read, read_path};
pub use self::options::{Format, ImportOptions, Types};
pub use self::types::stored_field;
pub use self::values::Place;

/// The most columns that a text or JSON file may have.
const MAX_COLUMNS: usize = 10_000;

/// Some files, and how to read them.
pub struct Job {
    pub files: Vec<File>,
    pub options: ImportOptions,
    /// The columns of a member to append to. The rows then come in exactly this schema.
    pub existing: Option<SchemaRef>,
    /// The most threads that work at once.
    pub threads: usize,
    /// How much text one thread takes at a time.
    pub chunk_bytes: usize,
    /// Asked now and then during [`Self::open`], which stops once the answer is no.
    pub is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Job {
    /// Reads `files` as a new table, on one thread.
    pub fn new(files: Vec<File>, options: ImportOptions) -> Self {
        let is_wanted = Box::new(|| true);
        Self { files, options, existing: None, threads: 1, chunk_bytes: 1 << 20, is_wanted }
    }

    /// Works out the columns, which for text and JSON takes a pass over the files.
    pub fn open(self) -> Result<Rows> {
        let format = file::format(&self.files, &self.options)?;
        self.options.check_applies(format)?;
        let job = Arc::new(self);
        match format {
            Format::Csv => text::open(job),
            Format::Json => json::open(job),
            Format::Parquet => parquet::open(job),
        }
    }

    fn check_wanted(&self) -> Result<()> {
        if (self.is_wanted)() { Ok(()) } else { Err(Error::Cancelled) }
    }
}

/// The rows of a [`Job`], in the order of the files. Pulling them blocks, and an error ends them.
pub struct Rows {
    pub schema: SchemaRef,
    /// For each column, the type that its values would get in a new table. `None` if the user chose
    /// the type, or if the values leave it open.
    pub inferred: Vec<Option<DataType>>,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = catch_unwind(AssertUnwindSafe(|| self.batches.next()));
        let next = next.unwrap_or(Some(Err(Error::Panicked)));
        if matches!(next, Some(Err(_))) {
            self.batches = Box::new(std::iter::empty());
        }
        next
    }
}
