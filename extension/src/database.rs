//! A private in-memory DuckDB database, whichever version of the C API reaches it.
//!
//! A connection to the user's database would keep that open, and its file locked, for good.

use std::sync::OnceLock;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lance_group::options::Value;
use lance_group::{Error, Resources, Result};

/// A private database never fetches or loads an extension by itself.
pub const FIXED_SETTINGS: [(&str, &str); 2] =
    [("autoinstall_known_extensions", "false"), ("autoload_known_extensions", "false")];

/// Room for the buffers of DuckDB's CSV and JSON readers, and for a Parquet row group.
const READER_BYTES_PER_THREAD: u64 = 512 << 20;

/// Opens a new database with settings such as `("threads", "4")`.
type Open = fn(&[(&str, &str)]) -> Result<Box<dyn Database>>;

type Fetch = dyn FnMut() -> Result<Option<RecordBatch>> + Send;

static OPEN: OnceLock<Open> = OnceLock::new();

/// An in-memory database. It closes once it, its connections and their results are dropped.
pub trait Database: Send + Sync {
    /// A new connection, which keeps the database open.
    fn connect(&self) -> Result<Box<dyn Connection>>;
}

/// A connection to a [`Database`].
pub trait Connection: Send + Sync {
    /// Starts one statement, with the texts `parameters` bound to `$1`, `$2` and so on.
    ///
    /// This call and the iterator block. The stream must be dropped before the next statement.
    fn query(&self, sql: &str, parameters: &[Value]) -> Result<Batches>;
}

/// Says how databases are opened. The entry point that DuckDB calls does this.
pub fn provide(open: Open) {
    OPEN.get_or_init(|| open);
}

/// Opens a database for reading files, with the host's threads and a bounded share of memory.
pub fn for_reading_files(resources: &Resources) -> Result<Box<dyn Database>> {
    let open = OPEN.get().ok_or_else(|| Error::Internal("the extension is not loaded".into()))?;
    let threads = resources.threads as u64;
    let memory = (threads * READER_BYTES_PER_THREAD).min(resources.memory_limit);
    let (threads, memory) =
        (threads.to_string(), format!("{}B", memory.max(READER_BYTES_PER_THREAD)));
    // Without a temporary directory, nothing is spilled into the user's working directory.
    let own = [("threads", threads.as_str()), ("memory_limit", &memory), ("temp_directory", "")];
    open(&[&FIXED_SETTINGS[..], &own].concat())
}

/// An error that DuckDB reported, with its message unchanged.
pub fn duckdb_error(message: String) -> Error {
    Error::Io(std::io::Error::other(message))
}

/// The rows of a statement, in batches of at most 2,048. Dropping it ends the statement.
pub struct Batches {
    schema: SchemaRef,
    fetch: Option<Box<Fetch>>,
}

impl Batches {
    /// The batches that `fetch` gives. It is dropped after its first error, or the end.
    pub fn new(
        schema: SchemaRef,
        fetch: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, fetch: Some(Box::new(fetch)) }
    }

    /// The columns of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.fetch.as_mut()?().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.fetch = None;
        }
        next
    }
}
