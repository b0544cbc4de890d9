//! The extension's settings, and dotted names in place of tables.

use lance_group::Result;
use lance_group_functions::SETTINGS;
use libduckdb_sys::v2 as ffi;

use super::client::Client;
use super::handle::{ErrorSlot, binding, call, get, own, text, view};
use super::value;
use crate::{names, settings};

/// Adds the settings, and has DuckDB ask about each table name that it does not know.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(extension: ffi::duckdb_v2_extension_handle, client: &Client) -> Result<()> {
    let factory = client.factory()?;
    unsafe {
        let empty = value::varchar(factory, "")?;
        for setting in SETTINGS {
            let option = own!(duckdb_v2_custom_option_create(factory))?;
            call!(duckdb_v2_custom_option_set_name(option.raw(), &view(setting.name)))?;
            call!(duckdb_v2_custom_option_set_description(option.raw(), &view(setting.doc)))?;
            call!(duckdb_v2_custom_option_set_default_value(option.raw(), empty.raw()))?;
            call!(duckdb_v2_extension_register_custom_option(extension, option.raw()))?;
        }
        let scan = own!(duckdb_v2_replacement_scan_create(factory))?;
        call!(duckdb_v2_replacement_scan_set_callback(scan.raw(), Some(replace)))?;
        call!(duckdb_v2_extension_register_replacement_scan(extension, scan.raw()))
    }
}

/// A name that is left alone goes on to other extensions, and then to DuckDB's own error.
unsafe extern "C" fn replace(
    info: ffi::duckdb_v2_replacement_scan_info_handle,
    context: ffi::duckdb_v2_context_handle,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live request, and copies what it is given.
    unsafe {
        binding(slot, || {
            let name = own!(duckdb_v2_replacement_scan_get_name(info))?;
            let parts = (0..get!(duckdb_v2_qname_get_part_count(name.raw()))?)
                .map(|at| Ok(text(get!(duckdb_v2_qname_get_part(name.raw(), at))?)))
                .collect::<Result<Vec<_>>>()?;
            let client = Client::of(context);
            let found =
                names::replacement(&parts, &settings::host(&client)?, &|| client.is_interrupted())?;
            let Some((function, arguments)) = found else { return Ok(()) };
            let function = own!(duckdb_v2_qname_create(&view(function.name), 1))?;
            call!(duckdb_v2_replacement_scan_set_function_name(info, function.raw()))?;
            for argument in arguments {
                let argument = value::varchar(client.factory()?, &argument)?;
                call!(duckdb_v2_replacement_scan_add_argument(info, argument.raw()))?;
            }
            Ok(())
        });
    }
}
