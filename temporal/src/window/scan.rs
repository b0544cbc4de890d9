//! Streams right rows into the slots of a chunk's windows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::Windows;
use super::fold::{Accumulator, Fold, Reduction, merge_all};
use crate::asof::{Events, RowRange};
use crate::keys::mask;
use crate::time::{Axis, Side, Tick};
use crate::{NO_ROW, Result};

/// What a scan finds out about each window.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Each with the index, among the columns that are fed, and the type of its column.
    pub reductions: Vec<(Reduction, usize, DataType)>,
    /// Its first and its last row by (time, position).
    pub ends: bool,
    /// All its rows.
    pub rows: bool,
}

/// The answers to a [`Wanted`]. What was not wanted is empty.
#[derive(Default)]
pub struct Findings {
    /// For each reduction, a value per left row.
    pub reduced: Vec<ArrayRef>,
    /// For each left row, the position of the first row in its window, or [`NO_ROW`].
    pub first: Vec<u64>,
    /// Likewise of the last.
    pub last: Vec<u64>,
    pub covered: Covered,
}

/// The rows that lie in any window, ordered by key, time and position.
#[derive(Default)]
pub struct Covered {
    pub(crate) times: Vec<i128>,
    pub positions: Vec<u64>,
    /// For each left row, where its window's rows are.
    pub windows: Vec<Range<usize>>,
    /// For each key of the probes, where its rows are.
    pub(crate) keys: Vec<Range<usize>>,
}

/// The least and the greatest (time, position).
#[derive(Clone)]
struct Ends([(i128, u64); 2]);

impl Default for Ends {
    fn default() -> Self {
        Self([(i128::MAX, NO_ROW), (i128::MIN, 0)])
    }
}

impl Fold for Ends {
    #[inline]
    fn merge(&mut self, Self([first, last]): &Self) {
        self.0 = [self.0[0].min(*first), self.0[1].max(*last)];
    }
}

/// One pass of right rows over a chunk's windows. Several may share the rows between threads.
pub struct Scan {
    windows: Arc<Windows>,
    axis: Axis,
    passed: Vec<usize>,
    accumulators: Vec<(usize, Box<dyn Accumulator>)>,
    ends: Vec<Ends>,
    /// For each slot, whether its rows are kept; empty if none are.
    keeps: Vec<bool>,
    rows: Vec<(u32, i128, u64)>,
}

impl Scan {
    /// A scan that has seen no row of the right side of `axis`.
    pub fn new(windows: &Arc<Windows>, axis: &Axis, wanted: &Wanted) -> Result<Self> {
        let accumulator = |(reduction, column, input): &(Reduction, usize, DataType)| {
            Ok((*column, reduction.accumulator("a column", input, windows.slots())?))
        };
        Ok(Self {
            windows: windows.clone(),
            axis: axis.clone(),
            passed: vec![0; windows.groups.len()],
            accumulators: wanted.reductions.iter().map(accumulator).collect::<Result<_>>()?,
            ends: vec![Ends::default(); if wanted.ends { windows.slots() } else { 0 }],
            keeps: if wanted.rows { windows.coverage() } else { Vec::new() },
            rows: Vec::new(),
        })
    }

    /// Takes in the rows of `ranges`, one after the other, with the `columns` to be reduced.
    /// Their keys may be left out if no range needs them.
    pub fn feed(
        &mut self,
        ranges: &[RowRange],
        right: &Events,
        columns: &[ArrayRef],
    ) -> Result<()> {
        let places = match self.axis.is_wide() {
            true => self.place::<i128>(ranges, right)?,
            false => self.place::<i64>(ranges, right)?,
        };
        self.accumulators.iter_mut().try_for_each(|(at, slots)| slots.feed(&places, &columns[*at]))
    }

    fn place<T: Tick>(&mut self, ranges: &[RowRange], right: &Events) -> Result<Vec<u32>> {
        let ticks = self.axis.read::<T>(Side::Right, &right.times)?;
        let mut ids = RowRange::key_ids(ranges, right, &self.windows.keys)?;
        mask(&mut ids, ticks.nulls.as_ref());
        let places = self.windows.place(&ids, &ticks.values, &mut self.passed);
        if self.ends.is_empty() && self.keeps.is_empty() {
            return Ok(places);
        }
        let positions = ranges.iter().flat_map(|range| range.rows.clone());
        for ((&place, &time), position) in places.iter().zip(&ticks.values).zip(positions) {
            if let Some(ends) = self.ends.get_mut(place as usize) {
                ends.merge(&Ends([(time.into(), position); 2]));
            }
            if self.keeps.get(place as usize) == Some(&true) {
                self.rows.push((place, time.into(), position));
            }
        }
        Ok(places)
    }

    /// This scan, with what another over the same windows has seen.
    pub fn absorb(mut self, mut other: Self) -> Self {
        for ((_, ours), (_, theirs)) in self.accumulators.iter_mut().zip(&other.accumulators) {
            ours.absorb(theirs.as_ref());
        }
        merge_all(&mut self.ends, &other.ends);
        self.rows.append(&mut other.rows);
        self
    }

    /// What was wanted, for each left row.
    pub fn finish(self) -> Result<Findings> {
        let windows = &*self.windows;
        let reduced = self.accumulators.into_iter().map(|(_, slots)| slots.finish(Some(windows)));
        let mut found =
            Findings { reduced: reduced.collect::<Result<_>>()?, ..Findings::default() };
        if !self.ends.is_empty() {
            let positions = |Ends([(_, first), (_, last)])| match first {
                NO_ROW => (NO_ROW, NO_ROW),
                _ => (first, last),
            };
            (found.first, found.last) = windows.slide(self.ends).into_iter().map(positions).unzip();
        }
        if !self.keeps.is_empty() {
            found.covered = Covered::new(windows, self.rows);
        }
        Ok(found)
    }

    /// Like [`Self::finish`], where the last row before each window belongs to it. For each left row,
    /// `prevailing` is that row's position or [`NO_ROW`], and `columns` have its values or NULL.
    pub fn finish_with(mut self, prevailing: &[u64], columns: &[ArrayRef]) -> Result<Findings> {
        let (windows, accumulators) =
            (self.windows.clone(), std::mem::take(&mut self.accumulators));
        let mut found = self.finish()?;
        for (column, slots) in accumulators {
            found.reduced.push(slots.finish_with(&windows, &columns[column])?);
        }
        for ((first, last), &row) in found.first.iter_mut().zip(&mut found.last).zip(prevailing) {
            if row != NO_ROW {
                (*first, *last) = (row, if *last == NO_ROW { row } else { *last });
            }
        }
        if !found.covered.windows.is_empty() {
            found.covered = found.covered.with(&windows, prevailing);
        }
        Ok(found)
    }
}

impl Covered {
    /// The positions and windows, with each window's `prevailing` row in front of its own. A window
    /// that overlaps an earlier one has it there already.
    fn with(mut self, all: &Windows, prevailing: &[u64]) -> Self {
        let (mut positions, mut copied) = (Vec::with_capacity(self.positions.len()), 0);
        for (_, row) in &all.spans {
            let (window, before) = (&mut self.windows[*row as usize], prevailing[*row as usize]);
            if window.start >= copied {
                copied = window.start;
                if before != NO_ROW && positions.last() != Some(&before) {
                    positions.push(before);
                }
            }
            let start = positions.len() - (copied - window.start) - usize::from(before != NO_ROW);
            positions.extend_from_slice(&self.positions[copied..window.end]);
            copied = window.end;
            *window = start..positions.len();
        }
        Self { positions, windows: self.windows, ..Self::default() }
    }

    fn new(all: &Windows, mut rows: Vec<(u32, i128, u64)>) -> Self {
        rows.sort_unstable();
        let mut starts = vec![0; all.slots() + 1];
        rows.iter().for_each(|(slot, ..)| starts[*slot as usize + 1] += 1);
        (1..starts.len()).for_each(|slot| starts[slot] += starts[slot - 1]);
        let mut windows = vec![0..0; all.left_rows];
        for (span, row) in &all.spans {
            windows[*row as usize] = starts[span.start as usize]..starts[span.end as usize];
        }
        let keys = all.groups.iter().map(|slots| starts[slots.start]..starts[slots.end]).collect();
        let (times, positions) = rows.into_iter().map(|(_, time, at)| (time, at)).unzip();
        Self { times, positions, windows, keys }
    }
}
