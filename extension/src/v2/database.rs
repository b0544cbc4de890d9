//! A private in-memory database, through this version of the API.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys::v2 as ffi;

use super::handle::{Owned, call, get, own, view};
use super::value;
use crate::arrow_c::imported;
use crate::database::{self, Batches};

/// As many rows as a chunk has.
const BATCH_ROWS: u64 = 2048;

/// Fields are dropped in order, and an instance needs its environment.
struct Instance {
    instance: Owned<ffi::_duckdb_v2_instance>,
    _environment: Owned<ffi::_duckdb_v2_environment>,
}

struct Connection {
    connection: Owned<ffi::_duckdb_v2_connection>,
    _instance: Arc<Instance>,
}

/// Opens a new database with `settings`.
pub fn open(settings: &[(&str, &str)]) -> Result<Box<dyn database::Database>> {
    let (names, values): (Vec<_>, Vec<_>) =
        settings.iter().map(|(name, value)| (view(name), view(value))).unzip();
    // SAFETY: the strings outlive the calls.
    unsafe {
        let environment = own!(duckdb_v2_environment_create())?;
        let (raw, count) = (environment.raw(), settings.len() as u64);
        let instance = own!(duckdb_v2_instance_create_with_options(
            raw,
            names.as_ptr(),
            values.as_ptr(),
            count
        ))?;
        call!(duckdb_v2_instance_attach(
            instance.raw(),
            null(),
            &view(":memory:"),
            null_mut(),
            true
        ))?;
        Ok(Box::new(Arc::new(Instance { instance, _environment: environment })))
    }
}

impl database::Database for Arc<Instance> {
    fn connect(&self) -> Result<Box<dyn database::Connection>> {
        // SAFETY: the instance is open.
        let connection = unsafe { own!(duckdb_v2_connection_create(self.instance.raw()))? };
        Ok(Box::new(Arc::new(Connection { connection, _instance: self.clone() })))
    }
}

impl database::Connection for Arc<Connection> {
    fn query(&self, sql: &str, parameters: &[Value]) -> Result<Batches> {
        let sql = CString::new(sql)
            .map_err(|_| Error::invalid("a name", "contains a NUL character", "remove it"))?;
        let (raw, mut schema) = (self.connection.raw(), FFI_ArrowSchema::empty());
        // SAFETY: the connection is open, and everything that is passed outlives the calls.
        let result = unsafe {
            let factory = get!(duckdb_v2_connection_get_factory(raw))?;
            let values =
                parameters.iter().map(|text| value::varchar(factory, &text.text("a parameter")?));
            let owners = values.collect::<Result<Vec<_>>>()?;
            let values: Vec<_> = owners.iter().map(Owned::raw).collect();
            let statements = own!(duckdb_v2_parse_sql(raw, sql.as_ptr(), false))?;
            let statement = own!(duckdb_v2_statement_iterator_next(statements.raw()))?;
            let (statement, count) = (statement.raw(), values.len() as u64);
            let result = own!(duckdb_v2_statement_execute_arrow(
                raw,
                statement,
                null(),
                values.as_ptr(),
                count,
                BATCH_ROWS
            ))?;
            call!(duckdb_v2_arrow_result_get_schema(result.raw(), (&raw mut schema).cast()))?;
            result
        };
        let schema = Arc::new(Schema::try_from(&schema)?);
        let (columns, open) = (schema.clone(), (result, self.clone()));
        Ok(Batches::new(schema, move || {
            let (result, _connection) = &open;
            let mut rows = FFI_ArrowArray::empty();
            // SAFETY: the result is live, and DuckDB exports each array in the schema it gave.
            unsafe {
                call!(duckdb_v2_arrow_result_fetch_array(result.raw(), (&raw mut rows).cast()))?;
                imported(rows, &columns)
            }
        }))
    }
}
