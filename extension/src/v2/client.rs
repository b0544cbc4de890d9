//! The connection that a callback runs for.

use std::ptr::{null, null_mut};

use lance_group::options::Value;
use lance_group::{Error, Result};
use lance_group_functions::Settings;
use lance_group_functions::log::{self, Level};
use libduckdb_sys::v2 as ffi;

use super::handle::{ErrorSlot, LogicalType, Owned, call, get, own, view};
use super::value::{self, TypeId};
use crate::settings::{ALWAYS_THERE, Files};

/// The `type` of our lines in `duckdb_logs`.
const LOG_TYPE: &str = "lance_group";

/// A borrowed view of the caller's connection. Dropping it logs the lines that are waiting.
pub struct Client(ffi::duckdb_v2_context_handle);

impl Client {
    /// # Safety
    /// `context` is that of a running callback, and the result does not outlive that.
    pub unsafe fn of(context: ffi::duckdb_v2_context_handle) -> Self {
        Self(context)
    }

    pub fn raw(&self) -> ffi::duckdb_v2_context_handle {
        self.0
    }

    /// What makes the objects that are used with this connection.
    pub fn factory(&self) -> Result<ffi::duckdb_v2_factory_handle> {
        // SAFETY: the constructor's contract.
        unsafe { get!(duckdb_v2_context_get_factory(self.0)) }
    }

    /// A type that has no parameters.
    pub fn simple_type(&self, id: TypeId) -> Result<LogicalType> {
        // SAFETY: the factory is live.
        unsafe {
            own!(duckdb_v2_factory_create_type_from_id(self.factory()?, id, null(), null(), 0))
        }
    }

    /// Whether the running query was told to stop.
    ///
    /// The API has no call that asks, but a search for local files looks first. Where DuckDB may not
    /// search, the answer is always no, and the query stops when the wait ends.
    pub fn is_interrupted(&self) -> bool {
        unsafe extern "C" fn ignore(
            _: *const ffi::duckdb_v2_str,
            _: *mut std::ffi::c_void,
            _: ErrorSlot,
        ) {
        }
        // SAFETY: the constructor's contract.
        let searched = unsafe {
            get!(duckdb_v2_context_get_file_system(self.0)).and_then(|files| {
                call!(duckdb_v2_file_system_path_glob(
                    files,
                    &view(ALWAYS_THERE),
                    Some(ignore),
                    null_mut()
                ))
            })
        };
        matches!(searched, Err(Error::Cancelled))
    }

    /// The code with which opening `path` for reading ends.
    fn open(&self, path: &str) -> Result<ffi::DUCKDB_V2_ERROR> {
        let read = ffi::DUCKDB_V2_FILE_FLAG::DUCKDB_V2_FILE_FLAG_READ;
        let (mut file, mut error) = (null_mut(), null_mut());
        // SAFETY: the constructor's contract; the file and the error are null or ours.
        unsafe {
            let files = get!(duckdb_v2_context_get_file_system(self.0))?;
            let options = own!(duckdb_v2_file_open_options_create(files))?;
            call!(duckdb_v2_file_open_options_set_flag(options.raw(), read))?;
            let (path, options) = (view(path), options.raw());
            let code = ffi::duckdb_v2_file_system_open(
                files,
                &raw const path,
                options,
                &raw mut file,
                &raw mut error,
            );
            drop((Owned::new(file), Owned::new(error)));
            Ok(code)
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        use ffi::DUCKDB_V2_LOG_LEVEL::*;
        for line in log::take() {
            let level = match line.level {
                Level::ERROR | Level::WARN => DUCKDB_V2_LOG_LEVEL_WARNING,
                _ => DUCKDB_V2_LOG_LEVEL_INFO,
            };
            // SAFETY: the constructor's contract. A log that fails has nowhere to say so.
            _ = unsafe {
                call!(duckdb_v2_context_log(self.0, level, &view(LOG_TYPE), &view(&line.text)))
            };
        }
    }
}

impl Settings for Client {
    fn get(&self, name: &str) -> Result<Value> {
        let mut found = null_mut();
        // SAFETY: the constructor's contract; the value is ours. The last result is its scope.
        unsafe {
            let config = get!(duckdb_v2_context_get_config(self.0))?;
            match get!(duckdb_v2_config_get_option_value(config, &view(name), &raw mut found)) {
                Ok(_) => value::read(&Owned::new(found)),
                Err(error) if error.to_string().contains("unknown configuration") => {
                    Ok(Value::Null)
                }
                Err(error) => Err(error),
            }
        }
    }
}

impl Files for Client {
    fn may_open(&self, path: &str) -> bool {
        use ffi::DUCKDB_V2_ERROR::*;
        matches!(
            self.open(path),
            Ok(DUCKDB_V2_ERROR_NONE
                | DUCKDB_V2_ERROR_IO_FILE_NOT_FOUND
                | DUCKDB_V2_ERROR_IO_GENERAL)
        )
    }
}
