//! Options, parsed in one place for SQL, YAML, Rust and the manifest.
//!
//! A front end turns what the user typed into a [`Value`] and calls `set` with the option's name.

mod join;
mod pairs;
mod value;

pub use join::{JoinOptions, Output};
pub use value::Value;
