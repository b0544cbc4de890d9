//! The relations that have no input: a pinned dataset, the caller's rows, and a grid of ticks.

mod grid;
mod index;
pub(super) mod memory;
mod table;

pub(crate) use grid::Grid;
pub(crate) use index::positions_of;
pub(crate) use table::{StoredColumn, Table};
