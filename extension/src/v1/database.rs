//! A private in-memory database. A connection to the user's database would keep that open, and its
//! file locked, for good.

use std::sync::{Mutex, PoisonError};

use lance_group::{Error, Result};
use libduckdb_sys as ffi;

use super::handle::{Owned, c_string, owned_text};
use crate::duckdb_error;

/// An in-memory database, which closes when it is dropped.
pub struct Database {
    /// For the API calls that take a raw connection, which the `duckdb` crate does not give out.
    pub connection: Connection,
    sql: Mutex<duckdb::Connection>,
    _database: Owned<ffi::_duckdb_database>,
}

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
            let connection = Connection::to(database.raw())?;
            let sql = duckdb::Connection::open_from_raw(database.raw()).map_err(reported)?;
            Ok(Self { connection, sql: Mutex::new(sql), _database: database })
        }
    }

    /// Runs `sql` to its end, and discards its rows.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.sql.lock().unwrap_or_else(PoisonError::into_inner).execute_batch(sql).map_err(reported)
    }
}

fn reported(error: duckdb::Error) -> Error {
    duckdb_error(error.to_string())
}

/// A raw connection.
pub struct Connection(Owned<ffi::_duckdb_connection>);

impl Connection {
    /// # Safety
    /// `database` is open.
    pub(super) unsafe fn to(database: ffi::duckdb_database) -> Result<Self> {
        let mut connection = Owned::empty(ffi::duckdb_disconnect);
        if unsafe { ffi::duckdb_connect(database, connection.out()) } != ffi::DuckDBSuccess {
            return Err(duckdb_error("DuckDB refused a new connection".to_string()));
        }
        Ok(Self(connection))
    }

    pub(super) fn raw(&self) -> ffi::duckdb_connection {
        self.0.raw()
    }
}
