//! The Lance Group extension for DuckDB. It offers the functions of `lance_group_functions`.
//!
//! - [`settings`] reads what a connection allows, and [`statement`] binds and starts its calls.
//! - [`columns`] recasts Arrow data in the types that DuckDB has, and [`exported`] does the reverse.
//! - [`names`] turns a dotted table name into a call, and [`own_rows`] a table into an argument.
//! - [`copy`] writes a query's rows as a member, and [`attach`] shows a group as a database.
//! - [`v1`] speaks DuckDB's stable C API, and [`v2`] the newer one. The footer of the extension
//!   file decides which of the two DuckDB enters. They and [`arrow_c`] hold all `unsafe` code.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod arrow_c;
mod attach;
mod chunks;
mod columns;
mod copy;
mod exported;
mod names;
mod own_rows;
mod settings;
mod sql;
mod statement;
#[allow(unsafe_code)]
mod v1;
#[allow(unsafe_code)]
mod v2;

use lance_group_functions::runtime;

pub use attach::FUNCTION as ATTACH;

/// Decoding allocates large buffers on one thread and frees them on another, which the system
/// allocator answers with page faults. The host's own allocations are not affected.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An error that DuckDB reported, with its message unchanged.
fn duckdb_error(message: String) -> lance_group::Error {
    std::io::Error::other(message).into()
}
