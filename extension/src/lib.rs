//! The Lance Group extension for DuckDB: arguments in, Arrow out.
//!
//! - [`functions`] declares each SQL function once, in the terms of [`declare`].
//! - [`embed`] lets the Python module call them without DuckDB.
//! - [`columns`] recasts Arrow data in the types that DuckDB has.
//! - [`names`] turns a dotted table name into a call.
//! - [`runtime`] runs asynchronous work for DuckDB's threads.
//! - [`v1`] speaks DuckDB's stable C API, and [`v2`] the newer one. The footer of the extension
//!   file decides which of the two DuckDB enters. They and [`arrow_c`] hold all `unsafe` code.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod arrow_c;
mod columns;
mod copy;
mod database;
mod declare;
pub mod embed;
mod functions;
mod import;
mod names;
mod runtime;
#[allow(unsafe_code)]
mod v1;
#[allow(unsafe_code)]
mod v2;

/// Decoding allocates large buffers on one thread and frees them on another, which the system
/// allocator answers with page faults. The host's own allocations are not affected.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
