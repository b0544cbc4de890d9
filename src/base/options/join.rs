//! The options of a join, whether stored in a relationship or given with a query.

use lance_temporal::{Direction, TieBreak, Tolerance, Unit};

use super::declare::{options, value_from_display};
use super::{Closed, Matches, Offset};

lance_temporal::keywords! {
    /// What happens to a left row that has no match.
    #[derive(Default)]
    pub enum Output {
        /// It is kept, with NULL in the right's columns.
        #[default]
        LeftOuter = "left_outer",
        /// It is left out.
        Inner = "inner",
    }
}

lance_temporal::keywords! {
    /// How the right's floats are taken.
    pub enum Interpolate {
        /// From the matched row, like other columns.
        Off = "none",
        /// From the line between the rows around the left's time.
        Linear = "linear",
    }
}

/// The time column of a side that names none.
const DEFAULT_TIME_COLUMN: &str = "timestamp";

options! {
    /// The options of a join. One that is `None` was not given, and takes its default.
    JoinOptions of "a join";
    /// The left's key columns.
    by: Vec<String> = texts,
    /// The right's key columns, where their names differ from `by`.
    right_by: Vec<String> = texts,
    /// The left's time column, or a path to a nested field.
    left_time: String = text,
    /// The right's time column, or a path to a nested field.
    right_time: String = text,
    /// Where to look from the left's time.
    direction: Direction = parse,
    /// The largest distance that still matches.
    tolerance: Tolerance = parse,
    /// Whether a right row at exactly the left's time matches.
    allow_exact_match: bool = boolean,
    /// Which of several equally close rows matches.
    tie_break: TieBreak = parse,
    /// Whether left rows without a match are kept.
    output: Output = parse,
    /// The unit of both time columns, where they are plain numbers.
    time_unit: Unit = parse,
    /// The unit of the left's time column.
    left_unit: Unit = parse,
    /// The unit of the right's time column.
    right_unit: Unit = parse,
    /// What the names of the right's columns start with.
    prefix: String = text,
    /// What is added to the right's times before they are matched.
    right_offset: Offset = parse,
    /// Distances from the left's time. Each right column becomes a list of one match for each.
    offsets: Vec<Offset> = parse_each,
    /// Whether floats are interpolated at the left's time.
    interpolate: Interpolate = parse,
    /// The right's rotations: each a vector or struct of four floats, or four names with commas.
    quaternions: Vec<String> = texts,
    /// Whether no right row may be matched twice.
    one_to_one: bool = boolean,
    /// Distances in rows from the match. Each right column becomes a list of one value for each.
    steps: Vec<i64> = parse_each,
    /// A SQL condition on the right's columns. Only the rows that meet it can match.
    right_filter: String = text,
    /// The right's column that says when a row became known. Earlier left rows cannot use it.
    known_at: String = text,
    /// The left's column that `known_at` is compared with, where that is not its time.
    left_known_at: String = text,
    /// The right's column that orders rows of equal time, before their position does.
    tie_by: String = text,
    /// Whether each right column takes its own closest value that is not NULL.
    skip_nulls: bool = boolean,
    /// The right's column in which a span starts, in an interval join.
    right_start: String = text,
    /// The right's column in which a span ends. NULL leaves it open.
    right_end: String = text,
    /// Which ends of a span belong to it.
    closed: Closed = parse,
    /// Whether an interval join or a foreign key gives one right row, or lists of all.
    matches: Matches = parse,
    /// The member that holds an offset and a drift for the right's times of each key. An empty
    /// name switches a stored clock off.
    clock: String = text,
}

impl JoinOptions {
    /// These options, with those that `overrides` sets replaced.
    pub fn overridden_by(&self, overrides: &Self) -> Self {
        let mut stored = self.clone();
        if let Some(by) = &overrides.by {
            // Stored names for the right's keys still hold for the keys that stay.
            let renamed = |key: &String| {
                let position = self.left_keys().iter().position(|stored| stored == key);
                position.and_then(|at| self.right_keys().get(at)).unwrap_or(key).clone()
            };
            stored.right_by = Some(by.iter().map(renamed).collect());
        }
        if overrides.time_unit.is_some() {
            (stored.left_unit, stored.right_unit) = (None, None);
        }
        overrides.clone().or(stored)
    }

    /// What the names of the right's columns start with, in a join that is called `name`.
    pub(crate) fn prefix_for(&self, name: &str) -> String {
        self.prefix.clone().unwrap_or_else(|| format!("{name}_"))
    }

    /// The left's key columns.
    pub fn left_keys(&self) -> &[String] {
        self.by.as_deref().unwrap_or_default()
    }

    /// The right's key columns.
    pub fn right_keys(&self) -> &[String] {
        self.right_by.as_deref().unwrap_or(self.left_keys())
    }

    /// The left's time column.
    pub fn left_time_column(&self) -> &str {
        self.left_time.as_deref().unwrap_or(DEFAULT_TIME_COLUMN)
    }

    /// The right's time column: in an interval join, that of its starts.
    pub fn right_time_column(&self) -> &str {
        self.right_start.as_deref().or(self.right_time.as_deref()).unwrap_or(DEFAULT_TIME_COLUMN)
    }
}

value_from_display!(Direction, Interpolate, Matches, Offset, Output, TieBreak, Tolerance, Unit);
