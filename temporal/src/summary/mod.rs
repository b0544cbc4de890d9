//! A small description of where each key and time lies in a run of rows.
//!
//! Rows are cut into *zones* of equal length, each with its time range. *Spans* say where keys are:
//!
//! - A zone with few runs of equal keys has one *pure* span per run. Such rows are matched without
//!   reading their key columns.
//! - Other zones are collected into *sections*, with one span per distinct key. A section closes
//!   once it has many rows per key, which keeps a summary to about a thousandth of its data.
//! - A section whose keys hardly repeat, or that has many keys in no order at all, has one span for
//!   "any key". If each of its keys lies in one place, it has key *ranges* too.
//!
//! A [`SummaryIndex`] joins the summaries of a right side and finds the rows that a chunk of probes can
//! match. [`Summary::rows_within`] prunes a left side by a filter.

mod bounds;
mod build;
mod codec;
mod doubts;
mod extents;
mod index;
mod moved;
mod ranges;

use std::ops::Range;

pub use bounds::Bounds;
pub use build::SummaryBuilder;
pub(crate) use doubts::{Doubts, within_round};
pub use extents::{Extent, Extents};
pub use index::SummaryIndex;
pub(crate) use index::first_not;
use ranges::{KeyOrder, KeyRange};

/// Another name for [`SummaryIndex`].
pub type Atlas = SummaryIndex;

/// Describes fewer than 2^32 consecutive rows, by one time column and some key columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    rows: u32,
    zone_rows: u32,
    /// The canonical bytes of each key that a span refers to.
    keys: Vec<Box<[u8]>>,
    /// The raw times of each zone's rows, whatever their key.
    zones: Vec<Interval>,
    /// Ordered by their first rows.
    spans: Vec<Span>,
    /// Of some any-key spans, in order. Rows of such a span outside its ranges have NULL keys.
    ranges: Vec<KeyRange>,
    /// The default, unless there are ranges.
    order: KeyOrder,
}

impl Summary {
    /// How many rows it describes.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// This summary with today's keys, if the key columns that are floats hold them as raw values,
    /// as release 0.1.0 stored them.
    pub fn with_float_keys(mut self, is_float: &[bool]) -> Option<Self> {
        for key in &mut self.keys {
            *key = crate::keys::from_raw_floats(key, is_float)?.into();
        }
        Some(self)
    }

    /// The zones that hold any of `rows`, which is not empty.
    fn zones_of(&self, rows: &Range<u32>) -> Range<usize> {
        (rows.start / self.zone_rows) as usize..rows.end.div_ceil(self.zone_rows) as usize
    }

    fn rows_of(&self, zone: usize) -> Range<u32> {
        let start = zone as u32 * self.zone_rows;
        start..start.saturating_add(self.zone_rows).min(self.rows)
    }
}

/// Rows among which all of a key's rows in one zone or section lie. Rows with a NULL key have none.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    /// An index into [`Summary::keys`], or `None` for any key.
    key: Option<u32>,
    rows: Range<u32>,
    /// The raw times of the key's rows. Both ends are times that a row really has.
    times: Interval,
    /// Whether every row in `rows` has the key.
    pure: bool,
}

/// The times from `min` to `max`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Interval {
    min: i128,
    max: i128,
}

impl Interval {
    const EMPTY: Self = Self { min: i128::MAX, max: i128::MIN };
    const ALL: Self = Self { min: i128::MIN, max: i128::MAX };

    fn is_empty(self) -> bool {
        self.min > self.max
    }

    fn overlaps(self, other: Self) -> bool {
        !self.within(other).is_empty()
    }

    fn within(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    fn cover(&mut self, other: Self) {
        *self = Self { min: self.min.min(other.min), max: self.max.max(other.max) };
    }
}

/// Sorts `ranges` and joins those that touch.
fn coalesce<T: Ord + Copy>(ranges: &mut Vec<Range<T>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}
