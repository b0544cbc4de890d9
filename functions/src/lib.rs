//! The `lance_group_*` functions, for any host: arguments in, Arrow out.
//!
//! - [`functions`] declares each function once, in the terms of [`declare`].
//! - [`runtime`] runs their asynchronous work for the host's threads.
//! - [`log`] collects what they have to say beside their rows.
//!
//! The DuckDB extension and the Python module are the two hosts.

#![forbid(unsafe_code)]

mod declare;
mod functions;
pub mod log;
pub mod runtime;

pub use declare::{
    Call, Function, HELD, Host, READ, ROWS, Reader, SETTINGS, Scan, Session, Setting, Settings,
    Table, WRITE,
};
pub use functions::{ALL as FUNCTIONS, FOR_GROUP, FOR_MEMBER, FOR_VIEW, has_defaults};
