//! A Lance Group's members and views as DataFusion tables.
//!
//! [`register`] makes one version of a group a schema, and [`GroupTable`] makes any plan a table.
//! `examples/sql.rs` shows the use.

#![forbid(unsafe_code)]

mod conditions;
mod exec;
mod schema;
mod table;

pub use datafusion;
pub use schema::{GroupSchema, register};
pub use table::GroupTable;

use datafusion::error::DataFusionError;

/// The error can be had back by downcasting.
fn external(error: lance_group::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
