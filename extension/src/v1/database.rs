//! A private in-memory database. A connection to the user's database would keep that open, and its
//! file locked, for good.

use std::sync::Arc;

use lance_group::Result;
use libduckdb_sys as ffi;

use super::handle::{Owned, borrowed_text, c_string, owned_text};
use crate::duckdb_error;

/// An in-memory database. It closes once it and its connections are dropped.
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
    pub fn execute(&self, sql: &str) -> Result<()> {
        // SAFETY: the connection is open, an all-zero result is an empty one, and the result owns
        // its message.
        unsafe {
            let mut result = std::mem::zeroed();
            ffi::duckdb_query(self.raw(), c_string(sql).as_ptr(), &raw mut result);
            let message = borrowed_text(ffi::duckdb_result_error(&raw mut result));
            ffi::duckdb_destroy_result(&raw mut result);
            if message.is_empty() { Ok(()) } else { Err(duckdb_error(message)) }
        }
    }
}
