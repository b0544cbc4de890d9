//! Ownership of the objects and strings that cross the C API.

use std::ffi::{CStr, CString, c_char, c_void};

use lance_group::Result;
use libduckdb_sys as ffi;

use crate::duckdb_error;
use crate::runtime::contain;

/// An object of DuckDB's that is destroyed on drop. It may be null.
pub struct Owned<T> {
    raw: *mut T,
    destroy: unsafe fn(*mut *mut T),
}

// SAFETY: DuckDB's objects are not tied to the thread that made them.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: sharing gives out only the raw pointer, and each use of that is `unsafe` in itself.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `raw` is null or a live object that nothing else owns, and `destroy` is its destructor.
    pub unsafe fn new(raw: *mut T, destroy: unsafe fn(*mut *mut T)) -> Self {
        Self { raw, destroy }
    }

    /// A null handle, to be filled through [`Self::out`] with an object that `destroy` destroys.
    pub fn empty(destroy: unsafe fn(*mut *mut T)) -> Self {
        Self { raw: std::ptr::null_mut(), destroy }
    }

    pub fn raw(&self) -> *mut T {
        self.raw
    }

    /// The place where a constructor writes its result.
    pub fn out(&mut self) -> *mut *mut T {
        &raw mut self.raw
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the constructors' contract.
            unsafe { (self.destroy)(&raw mut self.raw) }
        }
    }
}

pub type LogicalType = Owned<ffi::_duckdb_logical_type>;

/// A type that has no parameters.
pub fn simple_type(id: ffi::duckdb_type) -> LogicalType {
    // SAFETY: any id is accepted, and the caller owns the result.
    unsafe { Owned::new(ffi::duckdb_create_logical_type(id), ffi::duckdb_destroy_logical_type) }
}

/// `text` for C, with any NUL spelled out so that nothing after it is lost.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// Copies a string that DuckDB keeps.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe fn borrowed_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Copies and frees a string that DuckDB gave away.
///
/// # Safety
/// `text` is null or a C string to be freed with `duckdb_free`.
pub unsafe fn owned_text(text: *mut c_char) -> String {
    unsafe {
        let copy = borrowed_text(text);
        ffi::duckdb_free(text.cast());
        copy
    }
}

/// Consumes the outcome of a call.
///
/// # Safety
/// `outcome` is null or error data that the caller owns.
pub unsafe fn check(outcome: ffi::duckdb_error_data) -> Result<()> {
    unsafe {
        let outcome = Owned::new(outcome, ffi::duckdb_destroy_error_data);
        if outcome.raw().is_null() || !ffi::duckdb_error_data_has_error(outcome.raw()) {
            return Ok(());
        }
        Err(duckdb_error(borrowed_text(ffi::duckdb_error_data_message(outcome.raw()))))
    }
}

/// Gives `state` to DuckDB: the pointer, and the callback that drops it on any thread.
pub fn give<T: Send>(state: T) -> (*mut c_void, ffi::duckdb_delete_callback_t) {
    unsafe extern "C" fn release<T>(state: *mut c_void) {
        // A destructor has nobody to report to.
        let _ = contain(|| {
            // SAFETY: DuckDB calls this once, with the pointer made below.
            drop(unsafe { Box::from_raw(state.cast::<T>()) });
            Ok(())
        });
    }
    (Box::into_raw(Box::new(state)).cast(), Some(release::<T>))
}
