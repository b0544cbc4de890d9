//! DuckDB's stable C API, version 1: the entry point, and safe wrappers of what it needs.

mod client;
mod copy;
mod database;
mod export;
mod handle;
mod interrupt;
mod replacement;
mod settings;
mod table_function;
mod value;
mod vectors;

use std::sync::{Arc, OnceLock};

use lance_group::{Error, Result};
use lance_group_functions::{FUNCTIONS, SETTINGS};
use libduckdb_sys as ffi;

use self::database::{Connection, Database};
use crate::runtime;

/// The oldest version of the API that has the Arrow conversions and a connection's settings.
const API_VERSION: &str = "v1.5.6";

/// Called by DuckDB on `LOAD`.
///
/// # Safety
/// The arguments are those that DuckDB passes to an extension's entry point.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lance_group_init_c_api(
    info: ffi::duckdb_extension_info,
    access: *const ffi::duckdb_extension_access,
) -> bool {
    runtime::prepare();
    runtime::contain(|| unsafe { load(info, access) }).unwrap_or_else(|error| {
        if let Some(set_error) = unsafe { (*access).set_error } {
            unsafe { set_error(info, handle::c_string(&error.to_string()).as_ptr()) };
        }
        false
    })
}

/// Returns false where DuckDB has refused something, and so has an error of its own to show.
unsafe fn load(
    info: ffi::duckdb_extension_info,
    access: *const ffi::duckdb_extension_access,
) -> Result<bool> {
    let (database, connection) = unsafe {
        let started = ffi::duckdb_rs_extension_api_init(info, access, API_VERSION);
        if !started.map_err(|reason| Error::Internal(reason.to_string()))? {
            return Ok(false);
        }
        let database = (*access).get_database.map(|get_database| get_database(info));
        let Some(database) = database.filter(|database| !database.is_null()) else {
            return Ok(false);
        };
        (*database, Connection::to(*database)?)
    };
    // Opening a database and binding its first expression take longer than a small query, so the
    // first query is spared them.
    workbench()?;
    interrupt::prepare();
    runtime::runtime()?;
    let connections = Arc::default();
    for function in FUNCTIONS {
        table_function::register(&connection, function, &connections)?;
    }
    copy::register(&connection, &connections)?;
    for setting in SETTINGS {
        settings::register(&connection, setting)?;
    }
    unsafe { replacement::register(database, &connection)? };
    Ok(true)
}

/// Whether the host is a DuckDB 1.x.
fn is_duckdb_1() -> bool {
    // SAFETY: the version is a static string.
    unsafe { handle::borrowed_text(ffi::duckdb_library_version()) }.starts_with("v1.")
}

/// The private database for the API calls that need a connection, but run no query of the user's.
fn workbench() -> Result<&'static Database> {
    static WORKBENCH: OnceLock<Database> = OnceLock::new();
    if let Some(database) = WORKBENCH.get() {
        return Ok(database);
    }
    let mut settings = vec![("threads", "1"), ("enable_external_access", "false")];
    // It never fetches or loads an extension by itself.
    settings.extend([
        ("autoinstall_known_extensions", "false"),
        ("autoload_known_extensions", "false"),
    ]);
    if !is_duckdb_1() {
        settings.push(("async_threads", "0"));
    }
    let database = Database::open(&settings)?;
    Ok(WORKBENCH.get_or_init(|| database))
}
