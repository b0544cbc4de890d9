//! `FROM 'robot_logs.run_001.camera'`
//!
//! This API shows a replacement scan no connection, and so no settings. The scan therefore turns
//! a dotted name into `query(...)` of a scalar function, whose bind does see them. That gives the
//! SQL of the call which the name stands for. For a name that is not ours it gives the name
//! again, which the scan then lets pass, so that DuckDB goes on as it would without us.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};

use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys as ffi;

use super::client::Client;
use super::handle::{Owned, borrowed_text, c_string, check, give, simple_type};
use super::table_function::report;
use super::{Connection, value};
use crate::{names, settings, sql};

const RESOLVE: &str = "lance_group_internal_resolve";

/// How far the name that this thread is binding has come.
#[derive(PartialEq)]
enum Stage {
    Asked(String),
    NotOurs(String),
}

thread_local! {
    static STAGE: RefCell<Option<Stage>> = const { RefCell::new(None) };
}

/// Makes quoted dotted names work in `database`.
///
/// # Safety
/// `database` is open, and `connection` leads to it.
pub unsafe fn register(database: ffi::duckdb_database, connection: &Connection) -> Result<()> {
    let text = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR);
    unsafe {
        let owner =
            Owned::new(ffi::duckdb_create_scalar_function(), ffi::duckdb_destroy_scalar_function);
        let raw = owner.raw();
        ffi::duckdb_scalar_function_set_name(raw, c_string(RESOLVE).as_ptr());
        ffi::duckdb_scalar_function_add_parameter(raw, text.raw());
        ffi::duckdb_scalar_function_set_return_type(raw, text.raw());
        ffi::duckdb_scalar_function_set_bind(raw, Some(bind));
        ffi::duckdb_scalar_function_set_function(raw, Some(produce));
        if ffi::duckdb_register_scalar_function(connection.raw(), raw) != ffi::DuckDBSuccess {
            return Err(Error::Internal(format!("DuckDB refused to register {RESOLVE}")));
        }
        ffi::duckdb_add_replacement_scan(database, Some(scan), std::ptr::null_mut(), None);
    }
    Ok(())
}

unsafe extern "C" fn scan(
    info: ffi::duckdb_replacement_scan_info,
    name: *const c_char,
    _: *mut c_void,
) {
    // SAFETY: DuckDB passes a live scan and a C string, and copies what it is given.
    unsafe {
        report(info, ffi::duckdb_replacement_scan_set_error, || {
            let name = borrowed_text(name);
            let is_path = name.contains(['/', '\\', ':', '*']) || name.ends_with(".lance");
            if STAGE.take() == Some(Stage::NotOurs(name.clone())) || is_path || !name.contains('.')
            {
                return Ok(());
            }
            let sql = format!("FROM query({RESOLVE}({}))", sql::text(&name));
            ffi::duckdb_replacement_scan_add_parameter(info, value::make(&Value::Text(sql))?.raw());
            ffi::duckdb_replacement_scan_set_function_name(info, c"query".as_ptr());
            STAGE.set(Some(Stage::Asked(name)));
            Ok(())
        });
    }
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    // SAFETY: DuckDB passes a live bind of a function with one argument.
    unsafe {
        report(info, ffi::duckdb_scalar_function_bind_set_error, || {
            let client = Client::of(info, ffi::duckdb_scalar_function_get_client_context);
            let argument = ffi::duckdb_scalar_function_bind_get_argument(info, 0);
            let argument = Owned::new(argument, ffi::duckdb_destroy_expression);
            if !ffi::duckdb_expression_is_foldable(argument.raw()) {
                return Err(Error::invalid(
                    RESOLVE,
                    "is internal",
                    "put the name in a FROM clause",
                ));
            }
            let mut name = std::ptr::null_mut();
            check(ffi::duckdb_expression_fold(client.raw(), argument.raw(), &raw mut name))?;
            let (state, release) = give(resolve(value::take(name)?.text("name")?, &client)?);
            ffi::duckdb_scalar_function_set_bind_data(info, state, release);
            ffi::duckdb_scalar_function_set_bind_data_copy(info, Some(copy));
            Ok(())
        });
    }
}

/// The query that `name` stands for.
fn resolve(name: String, client: &Client) -> Result<String> {
    let (parts, host) = ([name.clone()], settings::host(client)?);
    if let Some((function, arguments)) =
        names::replacement(&parts, &host, &|| client.is_interrupted())?
    {
        let arguments: Vec<_> = arguments.iter().map(|text| sql::text(text)).collect();
        return Ok(format!("FROM {}({})", function.name, arguments.join(", ")));
    }
    let sql = format!("FROM {}", sql::name(&name));
    STAGE.with_borrow_mut(|stage| {
        if *stage == Some(Stage::Asked(name.clone())) {
            *stage = Some(Stage::NotOurs(name));
        }
    });
    Ok(sql)
}

unsafe extern "C" fn copy(sql: *mut c_void) -> *mut c_void {
    // SAFETY: this is the bind data that `bind` made.
    give(unsafe { &*sql.cast::<String>() }.clone()).0
}

unsafe extern "C" fn produce(
    info: ffi::duckdb_function_info,
    input: ffi::duckdb_data_chunk,
    output: ffi::duckdb_vector,
) {
    // SAFETY: the bind data is that of `bind`, and the output is text with the input's length.
    unsafe {
        let sql = &*ffi::duckdb_scalar_function_get_bind_data(info).cast::<String>();
        for row in 0..ffi::duckdb_data_chunk_get_size(input) {
            let (text, length) = (sql.as_ptr().cast(), sql.len() as u64);
            ffi::duckdb_vector_assign_string_element_len(output, row, text, length);
        }
    }
}
