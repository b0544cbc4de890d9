//! Relations, their operators and the scheduler that runs them. Nothing here knows of groups.
//!
//! A query is a tree of [`Relation`]s. Each numbers its rows by *position*, and gives the rows at
//! any positions as a [`Chunk`](relation::Chunk), whose columns are read as late as they can be.
//! The `scheduler` cuts the root's positions into chunks and shares them between threads.

pub(crate) mod column;
pub(crate) mod delta;
pub(crate) mod execution;
pub(crate) mod explain;
pub(crate) mod expr;
pub(crate) mod filter;
pub(crate) mod input;
pub(crate) mod join;
pub(crate) mod leaf;
mod narrow;
pub(crate) mod positions;
pub(crate) mod project;
pub(crate) mod relation;
mod resample;
pub(crate) mod scheduler;
pub(crate) mod summary;
pub(crate) mod task;

pub(crate) use input::{Attribute, ColumnPath, EventInputs, Input};
pub(crate) use relation::Relation;
