//! DuckDB's C API, version 2: the entry point, and safe wrappers of what it needs.
//!
//! This API is not stable. Its function table is that of one DuckDB release, and the footer of the
//! extension file keeps any other release from loading this entry.

mod client;
mod connection;
mod copy;
mod export;
mod handle;
mod names;
mod pragma;
mod pushdown;
mod reuse;
mod table_function;
mod value;
mod vectors;

use std::ptr::null_mut;
use std::sync::Arc;

use lance_group_functions::FUNCTIONS;
use libduckdb_sys::v2 as ffi;

use self::client::Client;
use crate::runtime;

/// The API's own version, which is not that of the release.
const API_VERSION: &str = "v2.0.0";

/// Called by DuckDB on `LOAD`.
///
/// # Safety
/// `input` is what DuckDB passes to an extension's entry point.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lance_group_init_c_api_v2(input: *mut ffi::duckdb_v2_extension_input) {
    runtime::prepare();
    unsafe {
        let input = &*input;
        // Without the function table not even an error can be set, and DuckDB reports its own.
        if ffi::duckdb_rs_extension_api_v2_init(input, API_VERSION) != Ok(true) {
            return;
        }
        handle::running(input.err, || {
            // DuckDB builds its table of keywords when it first renders a name. That and starting
            // threads take longer than a small query, so the first query is spared them.
            let name = handle::view("lance_group");
            handle::get!(duckdb_v2_identifier_render_quoted(&raw const name, null_mut(), 0))?;
            runtime::runtime()?;

            let client = Client::of(input.context);
            let connections = Arc::default();
            for function in FUNCTIONS {
                table_function::register(input.extension, &client, function, &connections)?;
            }
            names::register(input.extension, &client)?;
            pragma::register(input.extension, &client)?;
            connection::register(input.extension, &client)?;
            copy::register(input.extension, &client, &connections)
        });
    }
}
