//! Ownership of the objects, strings and errors that cross the C API.
//!
//! Each call of this API returns a code, and takes a last argument in which it leaves an error.

use std::ffi::c_void;
use std::ptr::null_mut;

use lance_group::{Error, Result};
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::DUCKDB_V2_ERROR as Code;

use crate::duckdb_error;
use crate::runtime::contain;

/// Where a callback leaves its error.
pub type ErrorSlot = *mut ffi::duckdb_v2_error_info_handle;

/// Calls a function of the API with all arguments but the error's.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut error = std::ptr::null_mut();
        let code = libduckdb_sys::v2::$function($($argument,)* &raw mut error);
        $crate::v2::handle::check(code, error)
    }};
}

/// Like [`call`], for a function whose last other argument receives its result.
macro_rules! get {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut out = std::mem::MaybeUninit::uninit();
        $crate::v2::handle::call!($function($($argument,)* out.as_mut_ptr()))
            .map(|()| out.assume_init())
    }};
}

/// Like [`get`], for a result that the caller owns.
macro_rules! own {
    ($($call:tt)*) => {
        $crate::v2::handle::get!($($call)*).map(|raw| $crate::v2::handle::Owned::new(raw))
    };
}

pub(super) use {call, get, own};

/// A kind of object that can be owned.
pub trait Object {
    const DESTROY: unsafe extern "C" fn(*mut *mut Self) -> Code;
}

macro_rules! objects {
    ($($object:ident: $destroy:ident,)*) => {
        $(impl Object for ffi::$object {
            const DESTROY: unsafe extern "C" fn(*mut *mut Self) -> Code = ffi::$destroy;
        })*
    };
}

objects! {
    _duckdb_v2_arrow_exporter: duckdb_v2_arrow_exporter_destroy,
    _duckdb_v2_arrow_importer: duckdb_v2_arrow_importer_destroy,
    _duckdb_v2_arrow_result: duckdb_v2_arrow_result_destroy,
    _duckdb_v2_column_data_collection: duckdb_v2_column_data_collection_destroy,
    _duckdb_v2_column_data_collection_shared_scan_state:
        duckdb_v2_column_data_collection_shared_scan_state_destroy,
    _duckdb_v2_column_data_collection_worker_scan_state:
        duckdb_v2_column_data_collection_worker_scan_state_destroy,
    _duckdb_v2_connection: duckdb_v2_connection_destroy,
    _duckdb_v2_copy_function: duckdb_v2_copy_function_destroy,
    _duckdb_v2_custom_option: duckdb_v2_custom_option_destroy,
    _duckdb_v2_data_chunk: duckdb_v2_data_chunk_destroy,
    _duckdb_v2_environment: duckdb_v2_environment_destroy,
    _duckdb_v2_error_info: duckdb_v2_error_info_destroy,
    _duckdb_v2_file: duckdb_v2_file_destroy,
    _duckdb_v2_file_open_options: duckdb_v2_file_open_options_destroy,
    _duckdb_v2_instance: duckdb_v2_instance_destroy,
    _duckdb_v2_logical_type: duckdb_v2_logical_type_destroy,
    _duckdb_v2_pragma_function: duckdb_v2_pragma_function_destroy,
    _duckdb_v2_qname: duckdb_v2_qname_destroy,
    _duckdb_v2_replacement_scan: duckdb_v2_replacement_scan_destroy,
    _duckdb_v2_schema: duckdb_v2_schema_destroy,
    _duckdb_v2_sql_statement: duckdb_v2_sql_statement_destroy,
    _duckdb_v2_statement_iterator: duckdb_v2_statement_iterator_destroy,
    _duckdb_v2_table_function: duckdb_v2_table_function_destroy,
    _duckdb_v2_value: duckdb_v2_value_destroy,
}

/// An object of DuckDB's that is destroyed on drop. It may be null.
pub struct Owned<T: Object>(*mut T);

// SAFETY: DuckDB's objects are not tied to the thread that made them.
unsafe impl<T: Object> Send for Owned<T> {}
// SAFETY: sharing gives out only the raw pointer, and each use of that is `unsafe` in itself.
unsafe impl<T: Object> Sync for Owned<T> {}

impl<T: Object> Owned<T> {
    /// # Safety
    /// `raw` is null or a live object that nothing else owns.
    pub unsafe fn new(raw: *mut T) -> Self {
        Self(raw)
    }

    pub fn raw(&self) -> *mut T {
        self.0
    }
}

impl<T: Object> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the constructor's contract; every destructor accepts null.
        unsafe { T::DESTROY(&raw mut self.0) };
    }
}

pub type LogicalType = Owned<ffi::_duckdb_v2_logical_type>;

/// Consumes the outcome of a call.
///
/// # Safety
/// `error` is null or an error that the caller owns.
pub unsafe fn check(code: Code, error: ffi::duckdb_v2_error_info_handle) -> Result<()> {
    let error = unsafe { Owned::new(error) };
    if code == Code::DUCKDB_V2_ERROR_NONE {
        return Ok(());
    }
    if code == Code::DUCKDB_V2_ERROR_RUNTIME_INTERRUPT {
        return Err(Error::Cancelled);
    }
    let mut message = ffi::duckdb_v2_str::default();
    unsafe {
        ffi::duckdb_v2_error_info_get_text(error.raw(), &raw mut message);
        Err(duckdb_error(text(message)))
    }
}

/// `text` for C. It is borrowed.
pub fn view(text: &str) -> ffi::duckdb_v2_str {
    text.into()
}

/// Copies a string that DuckDB keeps.
///
/// # Safety
/// `text` is live, or empty.
pub unsafe fn text(text: ffi::duckdb_v2_str) -> String {
    if text.ptr.is_null() {
        return String::new();
    }
    let bytes = unsafe { std::slice::from_raw_parts(text.ptr.cast(), text.len as usize) };
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs the body of a callback that binds, and reports its error or panic in `slot`.
///
/// # Safety
/// `slot` is that of a running callback.
pub unsafe fn binding(slot: ErrorSlot, body: impl FnOnce() -> Result<()>) {
    unsafe { report(slot, Code::DUCKDB_V2_ERROR_QUERY_BINDER, contain(body)) }
}

/// Like [`binding`], for any other callback.
///
/// # Safety
/// `slot` is that of a running callback.
pub unsafe fn running(slot: ErrorSlot, body: impl FnOnce() -> Result<()>) {
    unsafe { report(slot, Code::DUCKDB_V2_ERROR_INPUT_INVALID, contain(body)) }
}

/// The code is never that of an internal error, after which DuckDB would refuse all work.
unsafe fn report(slot: ErrorSlot, code: Code, outcome: Result<()>) {
    let Err(error) = outcome else { return };
    let is_cancelled = matches!(error.root(), Error::Cancelled);
    let code = if is_cancelled { Code::DUCKDB_V2_ERROR_RUNTIME_INTERRUPT } else { code };
    let message = error.to_string().replace('\0', "\\0");
    unsafe {
        ffi::duckdb_v2_error_info_set_code(*slot, code);
        ffi::duckdb_v2_error_info_set_text(*slot, &view(&message));
    }
}

/// Gives `state` to DuckDB, which drops it on any thread.
pub fn give<T: Send>(state: T) -> ffi::duckdb_v2_opaque {
    unsafe extern "C" fn release<T>(state: *mut c_void) {
        // SAFETY: DuckDB calls this once, with the pointer made below.
        let state = unsafe { Box::from_raw(state.cast::<T>()) };
        // A destructor has nobody to report to.
        let _ = contain(|| {
            drop(state);
            Ok(())
        });
    }
    let ptr = Box::into_raw(Box::new(state)).cast();
    ffi::duckdb_v2_opaque { ptr, destroy: Some(release::<T>), equals: None }
}

/// The name and value of a parameter of a type, such as a field of a STRUCT.
///
/// # Safety
/// `of` is a live type.
pub unsafe fn type_parameter(
    of: &LogicalType,
    index: u64,
) -> Result<(String, Owned<ffi::_duckdb_v2_value>)> {
    let (mut name, mut value) = (ffi::duckdb_v2_str::default(), null_mut());
    unsafe {
        call!(duckdb_v2_logical_type_get_param(of.raw(), index, &raw mut name, &raw mut value))?;
        Ok((text(name), Owned::new(value)))
    }
}
