//! A private in-memory database, through this version of the API.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::Result;
use lance_group::options::Value;
use libduckdb_sys as ffi;

use super::handle::{Owned, borrowed_text, c_string, check, duckdb_error, owned_text};
use super::value;
use crate::arrow_c::imported;
use crate::database::{self, Batches};

/// An in-memory database. It closes once it, its connections and their results are dropped.
pub struct Database(Owned<ffi::_duckdb_database>);

impl Database {
    /// Opens a new database with `settings`, such as `("threads", "4")`.
    pub fn open(settings: &[(&str, &str)]) -> Result<Self> {
        let mut config = Owned::empty(ffi::duckdb_destroy_config);
        let mut database = Owned::empty(ffi::duckdb_close);
        // SAFETY: each handle is filled by its own constructor, and the strings outlive the calls.
        unsafe {
            ffi::duckdb_create_config(config.out());
            for (name, value) in settings {
                let (key, text) = (c_string(name), c_string(value));
                if ffi::duckdb_set_config(config.raw(), key.as_ptr(), text.as_ptr())
                    != ffi::DuckDBSuccess
                {
                    return Err(duckdb_error(format!(
                        "DuckDB refused the setting {name} = {value}"
                    )));
                }
            }
            let (path, mut error) = (std::ptr::null(), std::ptr::null_mut());
            if ffi::duckdb_open_ext(path, database.out(), config.raw(), &raw mut error)
                != ffi::DuckDBSuccess
            {
                return Err(duckdb_error(owned_text(error)));
            }
        }
        Ok(Self(database))
    }

    /// A new connection, which keeps the database open.
    pub fn connect(&self) -> Result<Connection> {
        // SAFETY: the database is open.
        unsafe { Connection::to(self.0.raw()) }
    }
}

impl database::Database for Database {
    fn connect(&self) -> Result<Box<dyn database::Connection>> {
        Ok(Box::new(Self::connect(self)?))
    }
}

/// A connection. Clones share it.
#[derive(Clone)]
pub struct Connection(Arc<Owned<ffi::_duckdb_connection>>);

impl Connection {
    /// # Safety
    /// `database` is open.
    pub(super) unsafe fn to(database: ffi::duckdb_database) -> Result<Self> {
        let mut connection = Owned::empty(ffi::duckdb_disconnect);
        if unsafe { ffi::duckdb_connect(database, connection.out()) } != ffi::DuckDBSuccess {
            return Err(duckdb_error("DuckDB refused a new connection".to_string()));
        }
        Ok(Self(Arc::new(connection)))
    }

    pub(super) fn raw(&self) -> ffi::duckdb_connection {
        self.0.raw()
    }

    /// Runs one statement to its end, and discards its rows.
    pub fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        database::Connection::query(self, sql, parameters)?.try_for_each(|batch| batch.map(drop))
    }
}

impl database::Connection for Connection {
    fn query(&self, sql: &str, parameters: &[Value]) -> Result<Batches> {
        let mut statement = Owned::empty(ffi::duckdb_destroy_prepare);
        // SAFETY: the connection is open, and DuckDB serializes the statements of a connection.
        // An all-zero result is an empty one.
        unsafe {
            if ffi::duckdb_prepare(self.raw(), c_string(sql).as_ptr(), statement.out())
                != ffi::DuckDBSuccess
            {
                return Err(duckdb_error(borrowed_text(ffi::duckdb_prepare_error(
                    statement.raw(),
                ))));
            }
            for (position, parameter) in (1..).zip(parameters) {
                let parameter = value::make(parameter)?;
                if ffi::duckdb_bind_value(statement.raw(), position, parameter.raw())
                    != ffi::DuckDBSuccess
                {
                    return Err(duckdb_error(format!("the query has no parameter ${position}")));
                }
            }
            let mut result = QueryResult(std::mem::zeroed());
            ffi::duckdb_execute_prepared_streaming(statement.raw(), &raw mut result.0);
            result.check()?;
            let options = ffi::duckdb_result_get_arrow_options(&raw mut result.0);
            let options = Owned::new(options, ffi::duckdb_destroy_arrow_options);
            let schema = result.schema(options.raw())?;
            let mut rows = Rows { result, options, schema, _connection: self.clone() };
            Ok(Batches::new(rows.schema.clone(), move || rows.fetch()))
        }
    }
}

struct QueryResult(ffi::duckdb_result);

// SAFETY: a result is not tied to the thread that made it.
unsafe impl Send for QueryResult {}

impl QueryResult {
    fn check(&mut self) -> Result<()> {
        // SAFETY: the result is live, and owns the message.
        let message = unsafe { borrowed_text(ffi::duckdb_result_error(&raw mut self.0)) };
        if message.is_empty() { Ok(()) } else { Err(duckdb_error(message)) }
    }

    /// # Safety
    /// `options` are this result's.
    unsafe fn schema(&mut self, options: ffi::duckdb_arrow_options) -> Result<SchemaRef> {
        let result = &raw mut self.0;
        let mut schema = FFI_ArrowSchema::empty();
        unsafe {
            let count = ffi::duckdb_column_count(result);
            let mut names: Vec<_> =
                (0..count).map(|at| ffi::duckdb_column_name(result, at)).collect();
            let owners: Vec<_> = (0..count)
                .map(|at| ffi::duckdb_column_logical_type(result, at))
                .map(|column| Owned::new(column, ffi::duckdb_destroy_logical_type))
                .collect();
            let mut types: Vec<_> = owners.iter().map(Owned::raw).collect();
            let (types, names, out) = (types.as_mut_ptr(), names.as_mut_ptr(), &raw mut schema);
            check(ffi::duckdb_to_arrow_schema(options, types, names, count, out.cast()))?;
        }
        Ok(Arc::new(Schema::try_from(&schema)?))
    }
}

impl Drop for QueryResult {
    fn drop(&mut self) {
        // SAFETY: the result is live or all zero.
        unsafe { ffi::duckdb_destroy_result(&raw mut self.0) }
    }
}

/// The rows of a statement.
struct Rows {
    result: QueryResult,
    options: Owned<ffi::_duckdb_arrow_options>,
    schema: SchemaRef,
    _connection: Connection,
}

impl Rows {
    fn fetch(&mut self) -> Result<Option<RecordBatch>> {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the result is live, and DuckDB exports each chunk in the schema it gave.
        unsafe {
            let chunk = ffi::duckdb_fetch_chunk(self.result.0);
            let chunk = Owned::new(chunk, ffi::duckdb_destroy_data_chunk);
            if chunk.raw().is_null() {
                return self.result.check().map(|()| None);
            }
            let out = (&raw mut array).cast();
            check(ffi::duckdb_data_chunk_to_arrow(self.options.raw(), chunk.raw(), out))?;
            imported(array, &self.schema)
        }
    }
}
