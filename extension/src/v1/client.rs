//! The connection that a call came from.

use lance_group::Result;
use lance_group::options::Value;
use libduckdb_sys as ffi;

use super::handle::{Owned, c_string, check};
use super::{interrupt, value};
use crate::declare::Settings;

/// A borrowed view of the caller's connection, which does not keep it open.
pub struct Client(Owned<ffi::_duckdb_client_context>);

impl Client {
    /// # Safety
    /// `info` is that of a running bind. The result is used only inside that bind and inside the
    /// callbacks that execute what it bound, during which DuckDB keeps the connection alive.
    pub unsafe fn of(info: ffi::duckdb_bind_info) -> Self {
        let mut context = Owned::empty(ffi::duckdb_destroy_client_context);
        unsafe { ffi::duckdb_table_function_get_client_context(info, context.out()) };
        Self(context)
    }

    /// # Safety
    /// `info` is that of a scalar function's running bind, and the result does not outlive it.
    pub unsafe fn of_scalar(info: ffi::duckdb_bind_info) -> Self {
        let mut context = Owned::empty(ffi::duckdb_destroy_client_context);
        unsafe { ffi::duckdb_scalar_function_get_client_context(info, context.out()) };
        Self(context)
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

    fn open_error(&self, path: &str) -> Option<String> {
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
                return None;
            }
            check(ffi::duckdb_file_system_error_data(files.raw()))
                .err()
                .map(|error| error.to_string())
        }
    }
}
