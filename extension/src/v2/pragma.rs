//! Pragmas, which stand for statements that DuckDB then runs on the caller's connection.

use futures::FutureExt;
use futures::future::BoxFuture;
use lance_group::Result;
use lance_group_functions::{Call, FUNCTIONS, Function, ROWS};
use libduckdb_sys::v2 as ffi;

use super::client::Client;
use super::handle::{ErrorSlot, binding, call, get, give, own, view};
use super::table_function;
use crate::{attach, own_rows, runtime, settings};

/// The name and the parameters of a pragma, and what writes its statements.
type Pragma = (&'static Function, fn(Call) -> BoxFuture<'static, Result<String>>);

/// Makes every pragma known.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(extension: ffi::duckdb_v2_extension_handle, client: &Client) -> Result<()> {
    let mut pragmas: Vec<Pragma> =
        vec![(&attach::FUNCTION, |call| async move { attach::statements(&call).await }.boxed())];
    for function in FUNCTIONS.iter().filter(|it| it.named_parameters().any(|name| name == ROWS)) {
        pragmas.push((function, |call| std::future::ready(own_rows::statements(&call)).boxed()));
    }
    for pragma in pragmas {
        unsafe {
            let owner = own!(duckdb_v2_pragma_function_create(client.factory()?))?;
            let raw = owner.raw();
            call!(duckdb_v2_pragma_function_set_name(raw, &view(pragma.0.name)))?;
            let docs = get!(duckdb_v2_pragma_function_get_docs(raw))?;
            let signature = get!(duckdb_v2_pragma_function_get_signature(raw))?;
            table_function::describe(pragma.0, client, docs, signature)?;
            call!(duckdb_v2_pragma_function_set_user_data(raw, &mut give::<Pragma>(pragma)))?;
            call!(duckdb_v2_pragma_function_set_query_callback(raw, Some(expand)))?;
            call!(duckdb_v2_extension_register_pragma_function(extension, raw))?;
        }
    }
    Ok(())
}

unsafe extern "C" fn expand(
    info: ffi::duckdb_v2_function_bind_info_handle,
    result: ffi::duckdb_v2_pragma_function_query_info_handle,
    context: ffi::duckdb_v2_context_handle,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live call of a pragma that `register` made.
    unsafe {
        binding(slot, || {
            let (function, statements) =
                *get!(duckdb_v2_function_bind_get_user_data(info))?.cast::<Pragma>();
            let client = Client::of(context);
            let call = table_function::call(info, function, &client, settings::host(&client)?)?;
            let statements = runtime::run(statements(call), &|| client.is_interrupted())?;
            call!(duckdb_v2_pragma_function_query_set_query(result, &view(&statements)))
        });
    }
}
