//! The connection that a call came from.

use std::sync::Arc;

use lance_group::Result;
use lance_group::options::Value;
use lance_group_functions::{Session, Settings};
use libduckdb_sys as ffi;

use super::handle::{Owned, c_string};
use super::{interrupt, value};
use crate::settings::Files;
use crate::statement::{Connection, Connections};

/// A borrowed view of the caller's connection, which does not keep it open.
pub struct Client(Owned<ffi::_duckdb_client_context>);

impl Client {
    /// # Safety
    /// `info` is that of a running bind, and `get` is the getter for its kind of function. The
    /// result is used only inside that bind and inside the callbacks that execute what it bound,
    /// during which DuckDB keeps the connection alive.
    pub unsafe fn of(
        info: ffi::duckdb_bind_info,
        get: unsafe fn(ffi::duckdb_bind_info, *mut ffi::duckdb_client_context),
    ) -> Self {
        let mut context = Owned::empty(ffi::duckdb_destroy_client_context);
        unsafe { get(info, context.out()) };
        Self(context)
    }

    /// Like [`Self::of`], for the bind of a COPY.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn of_copy(info: ffi::duckdb_copy_function_bind_info) -> Self {
        unsafe {
            let context = ffi::duckdb_copy_function_bind_get_client_context(info);
            Self(Owned::new(context, ffi::duckdb_destroy_client_context))
        }
    }

    /// This connection among `all`, as it binds a statement.
    pub fn binding(&self, all: &Connections) -> Arc<Connection> {
        // SAFETY: the constructor's contract.
        let id = unsafe { ffi::duckdb_client_context_get_connection_id(self.0.raw()) };
        all.binding(id.to_string(), Session::default)
    }

    pub fn raw(&self) -> ffi::duckdb_client_context {
        self.0.raw()
    }

    /// Whether the running query was told to stop.
    pub fn is_interrupted(&self) -> bool {
        // SAFETY: the constructor's contract.
        unsafe { interrupt::is_pending(self.0.raw()) }
    }
}

impl Settings for Client {
    fn get(&self, name: &str) -> Result<Value> {
        let (name, scope) = (c_string(name), std::ptr::null_mut());
        // SAFETY: the constructor's contract; the scope is optional, and the value is ours.
        unsafe {
            value::take(ffi::duckdb_client_context_get_config_option(
                self.0.raw(),
                name.as_ptr(),
                scope,
            ))
        }
    }
}

impl Files for Client {
    fn may_open(&self, path: &str) -> bool {
        // SAFETY: the constructor's contract; each handle is paired with its destructor.
        unsafe {
            let files = ffi::duckdb_client_context_get_file_system(self.0.raw());
            let files = Owned::new(files, ffi::duckdb_destroy_file_system);
            let options = ffi::duckdb_create_file_open_options();
            let options = Owned::new(options, ffi::duckdb_destroy_file_open_options);
            let read = ffi::duckdb_file_flag_DUCKDB_FILE_FLAG_READ;
            ffi::duckdb_file_open_options_set_flag(options.raw(), read, true);
            let (path, mut file) = (c_string(path), Owned::empty(ffi::duckdb_destroy_file_handle));
            if ffi::duckdb_file_system_open(files.raw(), path.as_ptr(), options.raw(), file.out())
                == ffi::DuckDBSuccess
            {
                return true;
            }
            let error = ffi::duckdb_file_system_error_data(files.raw());
            let error = Owned::new(error, ffi::duckdb_destroy_error_data);
            ffi::duckdb_error_data_error_type(error.raw()) == ffi::duckdb_error_type_DUCKDB_ERROR_IO
        }
    }
}
