//! The Python package's `v2/lance_group.duckdb_extension`.
//!
//! A file's footer tells DuckDB which C API to enter it by, and the package's library has the
//! footer of v1. This small file has that of v2 and passes the call on, so that a wheel holds Lance
//! once.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

type Entry = unsafe extern "C" fn(*mut c_void);

/// Called by DuckDB on `LOAD`. If Python has not loaded the library, DuckDB reports that the
/// extension did not start.
///
/// # Safety
/// `input` is what DuckDB passes to an extension's entry point.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lance_group_init_c_api_v2(input: *mut c_void) {
    if let Some(entry) = library_entry() {
        unsafe { entry(input) }
    }
}

/// The entry point of the file that has this one's name, in the folder above.
fn library_entry() -> Option<Entry> {
    // SAFETY: `dladdr` fills in a C string when it succeeds, and the symbol is an `Entry` or null.
    unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(library_entry as *const c_void, &raw mut own) == 0 {
            return None;
        }
        let own = Path::new(OsStr::from_bytes(CStr::from_ptr(own.dli_fname).to_bytes()));
        let path = own.parent()?.with_file_name(own.file_name()?);
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        if library.is_null() {
            return None;
        }
        let symbol = libc::dlsym(library, c"lance_group_init_c_api_v2".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Entry>>(symbol)
    }
}
