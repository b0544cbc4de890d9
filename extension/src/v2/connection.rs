//! Tells the connections of a database apart, which this API has no call for.

use std::sync::Arc;

use lance_group::Result;
use lance_group::options::Value;
use lance_group_functions::{Session, Settings};
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::DUCKDB_V2_SETTING_SCOPE::*;

use super::client::Client;
use super::handle::{call, get, own, view};
use super::value;
use crate::statement::{Connection, Connections};

/// The setting in which each connection carries its name.
const SETTING: &str = "lance_group_connection";

/// Adds the setting.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(extension: ffi::duckdb_v2_extension_handle, client: &Client) -> Result<()> {
    let doc = "The name by which the extension knows this connection. The extension sets it.";
    unsafe {
        let owner = own!(duckdb_v2_custom_option_create(client.factory()?))?;
        let (option, empty) = (owner.raw(), value::varchar(client.factory()?, "")?);
        call!(duckdb_v2_custom_option_set_name(option, &view(SETTING)))?;
        call!(duckdb_v2_custom_option_set_description(option, &view(doc)))?;
        call!(duckdb_v2_custom_option_set_default_value(option, empty.raw()))?;
        let (session, global) = (DUCKDB_V2_SETTING_SCOPE_SESSION, DUCKDB_V2_SETTING_SCOPE_GLOBAL);
        call!(duckdb_v2_custom_option_set_default_scope(option, session))?;
        call!(duckdb_v2_custom_option_set_supports_scope(option, global, false))?;
        call!(duckdb_v2_extension_register_custom_option(extension, option))
    }
}

/// The connection of `client` among `all`, as it binds a statement.
pub fn binding(client: &Client, all: &Connections) -> Result<Arc<Connection>> {
    if let Value::Text(name) = client.get(SETTING)?
        && !name.is_empty()
    {
        return Ok(all.binding(name, Session::default));
    }
    let (name, scope) = (uuid::Uuid::new_v4().to_string(), DUCKDB_V2_SETTING_SCOPE_SESSION);
    // SAFETY: the client is live.
    let named = unsafe {
        let config = get!(duckdb_v2_context_get_config(client.raw()))?;
        call!(duckdb_v2_config_set_option_text(config, &view(SETTING), &view(&name), scope))
    };
    if named.is_ok() {
        return Ok(all.binding(name, Session::default));
    }
    // The configuration is locked. An address tells open connections apart, which is enough for
    // their statements. A later connection may get the same one, so nothing may be kept under it.
    // SAFETY: in the one release that loads this build, the handle points at a vtable pointer and
    // then at the address of the connection's state. That address is never followed.
    let address = unsafe { client.raw().cast::<usize>().add(1).read() };
    Ok(all.binding(address.to_string(), || {
        Session::refusing(
            "cannot keep state between statements while lock_configuration is on",
            "put lance_group_connection in allowed_configs before locking",
        )
    }))
}
