//! The interval join: the right rows whose span of time holds a left row's time.
//!
//! ```text
//! right   [------- a -------)
//!               [-- b --)         [-- c ...
//! left       1      2      3    4       5      1 and 3 are in a; 2 is in a and b; 5 is in c
//! ```
//!
//! A span holds a run of its key's probes. Right rows stream past in any order, and those that hold
//! none are dropped at once. Where only the span that started last is wanted, so is each that is
//! nowhere the last, which keeps memory proportional to the left chunk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array};
use arrow::datatypes::DataType;

use crate::asof::{Events, RowRange};
use crate::known::{KnownProbes, ticks};
use crate::summary::{SummaryIndex, first_not};
use crate::time::{Axis, Side, TimeColumn};
use crate::window::Closed;
use crate::{NO_ROW, Result, TieBreak};

/// How many spans are collected, besides two for each probe, before any are dropped.
const SPARE_SPANS: usize = 1 << 16;

crate::keywords! {
    /// How many of the right rows that fit a left row it gets.
    #[derive(Default)]
    pub enum Matches {
        /// Of spans, the one that started last. A foreign key must be unique.
        #[default]
        One = "one",
        /// All of them, with a list for each column.
        List = "list",
    }
}

/// The type that [`ends`] gives.
pub const END_TYPE: DataType = DataType::Decimal128(38, 0);

/// The right's end column as ticks of its `axis`, with the greatest of all for an open end. Unlike
/// the column itself, its summary leaves out no row.
pub fn ends(axis: &Axis, column: &dyn Array) -> Result<ArrayRef> {
    let ends = ticks(axis, Side::Right, column)?;
    let ends = (0..ends.len()).map(|row| ends.get(row).unwrap_or(i128::MAX));
    Ok(Arc::new(Decimal128Array::from_iter_values(ends).with_data_type(END_TYPE)))
}

/// The axis of a summary of [`ends`].
pub fn end_axis() -> Result<Axis> {
    let column = TimeColumn::new("the end of a span", &END_TYPE, None)?;
    Axis::new(column.clone(), column, None)
}

/// Ordered ranges that hold every right row that starts in time for one of `probes`.
pub fn started(probes: &KnownProbes, starts: &SummaryIndex) -> Vec<RowRange> {
    let reach = |probe: usize, _: &[i128]| (i128::MIN, probes.time(probe));
    starts.within_reach(probes.keys(), |key| probes.group(key), reach)
}

/// Ordered ranges that hold every right row that has not ended before all of `probes`.
pub fn unended(probes: &KnownProbes, ends: &SummaryIndex) -> Vec<RowRange> {
    let reach = |probe: usize, _: &[i128]| (probes.cutoffs[probe], i128::MAX);
    ends.within_reach(probes.keys(), |key| probes.group(key), reach)
}

/// A right row, and the probes from `first` up to `end` that it holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    first: u32,
    start: i128,
    /// Its position; complemented where the earliest of equal starts is the one match.
    rank: u64,
    end: u32,
}

/// One pass of right rows over a chunk's probes. Several may share the rows between threads.
///
/// The probes' times are on the axis of the right's starts, and their cutoffs are the same times on
/// the axis of its ends.
pub struct Intervals {
    probes: Arc<KnownProbes>,
    closed: Closed,
    matches: Matches,
    /// What turns a position into a rank, and back.
    flip: u64,
    spans: Vec<Span>,
}

/// A list of right rows for each left row.
pub struct Lists {
    /// The right rows that are in any list.
    pub positions: Vec<u64>,
    /// Indices into `positions`.
    pub items: Vec<u32>,
    /// For each left row, where its items are. Neighbours with equal lists share them.
    pub lists: Vec<Range<usize>>,
}

impl Intervals {
    /// A pass that has seen no right row.
    pub fn new(probes: &Arc<KnownProbes>, closed: Closed, matches: Matches) -> Self {
        let is_flipped = matches == Matches::One && probes.rule().tie_break == TieBreak::Earliest;
        let flip = if is_flipped { u64::MAX } else { 0 };
        Self { probes: probes.clone(), closed, matches, flip, spans: Vec::new() }
    }

    /// Takes in the rows of `ranges`, one after the other, with their starts for times and their
    /// ends as the one of `columns`. Their keys may be left out if no range needs them.
    pub fn feed(
        &mut self,
        ranges: &[RowRange],
        right: &Events,
        columns: &[ArrayRef],
    ) -> Result<()> {
        let probes = &*self.probes;
        let takes_start = matches!(self.closed, Closed::Left | Closed::Both);
        let takes_end = matches!(self.closed, Closed::Right | Closed::Both);
        probes.each_row((ranges, right, columns), Some(i128::MAX), |_, row| {
            let (group, start, stop) = (probes.group(row.key), row.time, row.known);
            let is_before = |time: i128| time < start || (time == start && !takes_start);
            let is_within = |time: i128| time < stop || (time == stop && takes_end);
            let first = first_not(group.clone(), |probe| is_before(probes.time(probe)));
            let end = first + probes.cutoffs[first..group.end].partition_point(|&it| is_within(it));
            if first < end {
                let rank = row.position ^ self.flip;
                self.spans.push(Span { first: first as u32, start, rank, end: end as u32 });
            }
            Ok(())
        })?;
        if self.matches == Matches::One && self.spans.len() > 2 * probes.len() + SPARE_SPANS {
            let mut is_last = vec![false; self.spans.len()];
            last_started(&mut self.spans, probes.len(), |_, at, _| is_last[at] = true);
            let mut is_last = is_last.into_iter();
            self.spans.retain(|_| is_last.next() == Some(true));
        }
        Ok(())
    }

    /// This pass, with what another over the same probes has seen.
    pub fn absorb(mut self, mut other: Self) -> Self {
        self.spans.append(&mut other.spans);
        self
    }

    /// For each left row, the position of the span that started last, or [`NO_ROW`].
    pub fn one(mut self) -> Vec<u64> {
        let mut matches = vec![NO_ROW; self.probes.left_rows()];
        last_started(&mut self.spans, self.probes.len(), |probe, _, span| {
            matches[self.probes.left_row(probe)] = span.rank ^ self.flip;
        });
        matches
    }

    /// Each left row's spans in the order of (start, position), unless that takes more than
    /// `max_items`.
    pub fn all(mut self, max_items: usize) -> Option<Lists> {
        self.spans.sort_unstable();
        let (mut items, mut lists) = (Vec::new(), vec![0..0; self.probes.left_rows()]);
        // The last list, the first probe that one of its spans does not hold, and the next span.
        let (mut list, mut expiry, mut next) = (0..0, usize::MAX, 0);
        for probe in 0..self.probes.len() {
            let starting = self.spans[next..].iter().take_while(|it| it.first as usize == probe);
            let starting = next..next + starting.count();
            if !starting.is_empty() || probe >= expiry {
                let (from, end) = (items.len(), |item: u32| self.spans[item as usize].end as usize);
                for at in list {
                    let item = items[at];
                    items.extend((end(item) > probe).then_some(item));
                }
                items.extend(starting.start as u32..starting.end as u32);
                expiry = items[from..].iter().map(|&item| end(item)).min().unwrap_or(usize::MAX);
                (list, next) = (from..items.len(), starting.end);
                if items.len() > max_items {
                    return None;
                }
            }
            lists[self.probes.left_row(probe)] = list.clone();
        }
        Some(Lists { positions: self.spans.iter().map(|span| span.rank).collect(), items, lists })
    }
}

/// Sorts `spans`, and calls `visit` with each of that many `probes` that any holds, and with the
/// index of the last of those and that span.
fn last_started(spans: &mut [Span], probes: usize, mut visit: impl FnMut(usize, usize, &Span)) {
    spans.sort_unstable();
    let (mut coming, mut open) = (spans.iter().enumerate().peekable(), Vec::new());
    for probe in 0..probes {
        while let Some(span) = coming.next_if(|(_, span)| span.first as usize == probe) {
            open.push(span);
        }
        while open.last().is_some_and(|(_, span)| span.end as usize <= probe) {
            open.pop();
        }
        if let Some(&(at, span)) = open.last() {
            visit(probe, at, span);
        }
    }
}
