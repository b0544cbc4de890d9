//! How a function is declared, whichever host calls it.
//!
//! A [`Function`] binds a [`Call`] to a [`Table`]. Binding also happens for `EXPLAIN`, `DESCRIBE`
//! and `PREPARE`, so it changes nothing: a write is a [`Table::action`].

mod call;
mod host;
mod session;
mod setting;
mod table;
mod transactions;

use futures::future::BoxFuture;
use lance_group::{At, Edit, Result};

pub use call::{Call, ROWS};
pub use host::{Host, Settings};
pub use session::Session;
pub use setting::{SETTINGS, Setting};
pub use table::{Reader, Scan, Table};

/// The named parameters of every function that reads a group.
pub const READ: &[&str] = &with_storage_options::<{ At::NAMES.len() + 1 }>(At::NAMES);

/// The named parameter with which a call insists on one commit, and not just on its number.
pub const HELD: &[&str] = &["expect_committed_at"];

/// The named parameters of every function that commits to a group.
pub const WRITE: &[&str] = &with_storage_options::<{ Edit::NAMES.len() + 1 }>(Edit::NAMES);

const fn with_storage_options<const N: usize>(names: &[&'static str]) -> [&'static str; N] {
    let mut all = ["storage_options"; N];
    all.split_at_mut(names.len()).0.copy_from_slice(names);
    all
}

/// A table function. Each parameter takes any SQL type, and arrives as an option value.
pub struct Function {
    /// The name in SQL.
    pub name: &'static str,
    /// One sentence on what it does.
    pub doc: &'static str,
    /// The names of the positional parameters, all of which are required.
    pub positional: &'static [&'static str],
    /// The named parameters, in sets so that functions can share them.
    pub named: &'static [&'static [&'static str]],
    /// Checks the arguments and settles the result's columns. It runs on the runtime's threads.
    pub bind: fn(Call) -> BoxFuture<'static, Result<Table>>,
}

impl Function {
    /// The name of each named parameter.
    pub fn named_parameters(&self) -> impl Iterator<Item = &'static str> {
        self.named.iter().flat_map(|set| set.iter().copied())
    }
}
