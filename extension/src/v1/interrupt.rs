//! Finds out, during a long wait, whether the query was interrupted.
//!
//! DuckDB looks for an interrupt between our calls, and the v1 API has no call that asks. It can,
//! however, evaluate a constant expression for a connection, and a long `list_transform` fails once
//! that connection is interrupted. So one such expression is kept and evaluated as the question.
//! In a DuckDB whose `list_transform` does not look, the answer is always no, and the query stops
//! when the wait ends.

use std::sync::{Once, OnceLock};

use lance_group::Result;
use libduckdb_sys as ffi;

use super::handle::{Owned, check, simple_type};
use super::workbench;

static QUESTION: OnceLock<Owned<ffi::_duckdb_expression>> = OnceLock::new();

/// Makes [`is_pending`] work. If that fails, a wait merely cannot be cut short.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| drop(prepare_question()));
}

/// Whether the query of `context` was interrupted, or ran out of time.
///
/// # Safety
/// `context` is that of a live connection.
pub unsafe fn is_pending(context: ffi::duckdb_client_context) -> bool {
    let Some(question) = QUESTION.get() else { return false };
    let mut answer = Owned::empty(ffi::duckdb_destroy_value);
    let outcome =
        unsafe { check(ffi::duckdb_expression_fold(context, question.raw(), answer.out())) };
    outcome.is_err_and(|error| error.to_string().to_lowercase().contains("interrupt"))
}

/// The API hands out expressions only as the arguments of a scalar function that is being bound.
fn prepare_question() -> Result<()> {
    unsafe extern "C" fn keep_argument(info: ffi::duckdb_bind_info) {
        // SAFETY: the function has one argument, and the caller owns the copy that it gets.
        QUESTION.get_or_init(|| unsafe {
            let argument = ffi::duckdb_scalar_function_bind_get_argument(info, 0);
            Owned::new(argument, ffi::duckdb_destroy_expression)
        });
    }
    unsafe extern "C" fn never_run(
        _: ffi::duckdb_function_info,
        _: ffi::duckdb_data_chunk,
        _: ffi::duckdb_vector,
    ) {
    }

    let database = workbench()?;
    let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
    let integer = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTEGER);
    // SAFETY: DuckDB copies the function on registering it.
    unsafe {
        let owner =
            Owned::new(ffi::duckdb_create_scalar_function(), ffi::duckdb_destroy_scalar_function);
        let function = owner.raw();
        ffi::duckdb_scalar_function_set_name(function, c"keep".as_ptr());
        ffi::duckdb_scalar_function_add_parameter(function, any.raw());
        ffi::duckdb_scalar_function_set_return_type(function, integer.raw());
        ffi::duckdb_scalar_function_set_volatile(function);
        // Otherwise the binder replaces the argument by its value, to see whether that is NULL.
        ffi::duckdb_scalar_function_set_special_handling(function);
        ffi::duckdb_scalar_function_set_bind(function, Some(keep_argument));
        ffi::duckdb_scalar_function_set_function(function, Some(never_run));
        ffi::duckdb_register_scalar_function(database.connection.raw(), function);
    }
    // It looks after each full chunk of 2,048 items.
    database.execute("SELECT keep(list_transform(range(2049), lambda x: x)) WHERE false")
}
