//! Registers the extension's settings.

use lance_group::options::Value;
use lance_group::{Error, Result};
use lance_group_functions::Setting;
use libduckdb_sys as ffi;

use super::handle::{Owned, c_string};
use super::{Connection, value};

/// Makes `setting` known to the database of `connection`.
pub fn register(connection: &Connection, setting: &Setting) -> Result<()> {
    // The default gives the setting its type.
    let empty = value::make(&Value::Text(String::new()))?;
    // SAFETY: DuckDB copies the texts and the value.
    let state = unsafe {
        let option =
            Owned::new(ffi::duckdb_create_config_option(), ffi::duckdb_destroy_config_option);
        ffi::duckdb_config_option_set_name(option.raw(), c_string(setting.name).as_ptr());
        ffi::duckdb_config_option_set_description(option.raw(), c_string(setting.doc).as_ptr());
        ffi::duckdb_config_option_set_default_value(option.raw(), empty.raw());
        ffi::duckdb_register_config_option(connection.raw(), option.raw())
    };
    if state != ffi::DuckDBSuccess {
        return Err(Error::Internal(format!("DuckDB refused to register {}", setting.name)));
    }
    Ok(())
}
