//! The manifest: a group's entries, and the Lance table that stores them.
//!
//! The rows that were read stay at hand as Arrow data. A commit copies those it did not edit, and
//! the unknown columns of those it did, so whatever another tool stored survives.

mod checksum;
mod conform;
mod decode;
mod encode;
mod swap;
mod table;
pub(crate) mod versions;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;

pub(crate) use swap::{BUSY_RETRIES, MESSAGE_PROPERTY, wait_while_busy};
pub(crate) use table::Table;

use crate::model::entry::{Entry, Header};
use crate::{Error, Member, Result};

/// The newest format that this release reads, and the one it writes.
const FORMAT: u64 = 1;
const FORMAT_KEY: &str = "lance_group.format";

/// JSON: the options that have no column of their own.
const OPTIONS_COLUMN: &str = "lance_group_options";
/// JSON: what was recorded about an entry, as opposed to chosen.
const STATE_COLUMN: &str = "lance_group_state";

#[derive(Clone, Default)]
pub(crate) struct Manifest {
    /// A removed row leaves a `None`, so that the positions below stay valid.
    rows: Vec<Option<Row>>,
    /// Members, relationships and views share one space of names.
    by_name: HashMap<String, usize>,
    header: Option<usize>,
    stored: Option<Stored>,
}

#[derive(Clone)]
struct Row {
    entry: Arc<Entry>,
    /// The position in the stored batch.
    source: Option<u32>,
    edited: bool,
    /// `None` in an edited row stands for the time of the commit.
    created_at: Option<i64>,
    updated_at: Option<i64>,
}

#[derive(Clone)]
struct Stored {
    /// The table's rows, with the known columns in our types.
    batch: RecordBatch,
    /// The columns that the table really has.
    columns: Vec<String>,
}

impl Manifest {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.rows.iter().flatten().map(|row| &*row.entry)
    }

    /// Just the entries, which take far less memory and are all that a query needs.
    pub fn for_queries(&self) -> Self {
        let mut light = Self::default();
        for row in self.rows.iter().flatten() {
            light.put((*row.entry).clone());
        }
        light
    }

    /// The member, relationship or view called `name`.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.at(*self.by_name.get(name)?)
    }

    /// The member called `name`. Unlike a group's own lookup, a miss costs nothing.
    pub fn member(&self, name: &str) -> Option<&Member> {
        match self.get(name)? {
            Entry::Member(member) => Some(member),
            _ => None,
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match self.at(self.header?)? {
            Entry::Group(header) => Some(header),
            _ => None,
        }
    }

    /// Adds `entry`, or replaces the one with its name.
    pub fn put(&mut self, entry: Entry) {
        let end = self.rows.len();
        let position = match &entry {
            Entry::Group(_) => *self.header.get_or_insert(end),
            Entry::Unknown { .. } => end,
            known => *self.by_name.entry(known.name().to_string()).or_insert(end),
        };
        if position == end {
            self.rows.push(None);
        }
        match &mut self.rows[position] {
            Some(row) if *row.entry == entry => {}
            Some(row) if row.entry.entry_type() == entry.entry_type() => {
                if row.entry.definition() != entry.definition() {
                    row.updated_at = None;
                }
                (row.entry, row.edited) = (Arc::new(entry), true);
            }
            slot => {
                let entry = Arc::new(entry);
                let (source, created_at, updated_at) = (None, None, None);
                *slot = Some(Row { entry, source, edited: true, created_at, updated_at });
            }
        }
    }

    /// Removes the entry called `name`, if there is one. Unknown types come last.
    pub fn remove(&mut self, name: &str) -> bool {
        let is_it =
            |row: &Row| matches!(&*row.entry, Entry::Unknown { name: it, .. } if it == name);
        let unknown = || self.rows.iter().position(|row| row.as_ref().is_some_and(is_it));
        let position = self.by_name.remove(name).or_else(unknown);
        position.is_some_and(|at| self.rows[at].take().is_some())
    }

    /// The error for there being no `entry_type` called `name`. "entry" stands for any type.
    pub fn missing(&self, entry_type: &'static str, name: &str, scope: &str) -> Error {
        let existing = self.entries().filter(|entry| match entry {
            Entry::Group(_) => false,
            entry => entry_type == "entry" || entry.entry_type() == entry_type,
        });
        Error::not_found(entry_type, name, scope, existing.map(Entry::name))
    }

    pub fn check_size(&self) -> Result<()> {
        crate::model::entry::check_count(
            self.entries().count() - usize::from(self.header.is_some()),
        )
    }

    fn at(&self, position: usize) -> Option<&Entry> {
        self.rows[position].as_ref().map(|row| &*row.entry)
    }
}

fn not_a_manifest(problem: impl std::fmt::Display) -> Error {
    Error::invalid(
        "the table",
        format!("is not a Lance Group manifest: {problem}"),
        "check the path, or move that table away and create the group",
    )
}
