//! Streams right rows into the slots of a chunk's windows.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::Windows;
use super::fold::{Accumulator, Fold, Reduction, merge_all};
use super::places::Places;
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

impl Ends {
    /// Rows in time order take the same two branches nearly every time.
    #[inline]
    fn add(&mut self, time: i128, position: u64) {
        let [first, last] = &mut self.0;
        if time > first.0 && time > last.0 {
            *last = (time, position);
        } else {
            self.merge(&Self([(time, position); 2]));
        }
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
    places: Places,
    accumulators: Vec<(usize, Box<dyn Accumulator>)>,
    /// For each place, if they are wanted.
    ends: Option<Vec<Ends>>,
    /// For each slot, whether its rows are kept; empty if none are.
    keeps: Vec<bool>,
    /// The rows that are kept, one list for each time it was fed.
    rows: Vec<Vec<Kept>>,
}

/// A row's slot, time and position.
type Kept = (u32, i128, u64);

impl Scan {
    /// A scan that has seen no row of the right side of `axis`.
    pub fn new(windows: &Arc<Windows>, axis: &Axis, wanted: &Wanted) -> Result<Self> {
        let places = windows.slots() + 1;
        let accumulator = |(reduction, column, input): &(Reduction, usize, DataType)| {
            Ok((*column, reduction.accumulator("a column", input, places)?))
        };
        Ok(Self {
            windows: windows.clone(),
            axis: axis.clone(),
            places: Places::new(windows),
            accumulators: wanted.reductions.iter().map(accumulator).collect::<Result<_>>()?,
            ends: wanted.ends.then(|| Vec::with_capacity(places)),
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
        let places = self.places.of_rows(&self.windows, &ids, &ticks.values);
        self.grow();
        if self.ends.is_none() && self.keeps.is_empty() {
            return Ok(places);
        }
        let (mut start, mut kept) = (0, Vec::new());
        for RowRange { rows, .. } in ranges {
            let own = start..start + (rows.end - rows.start) as usize;
            start = own.end;
            let rows = places[own.clone()].iter().zip(&ticks.values[own]).zip(rows.start..);
            if let Some(ends) = &mut self.ends {
                rows.clone()
                    .for_each(|((&at, &time), row)| ends[at as usize].add(time.into(), row));
            }
            if !self.keeps.is_empty() {
                let slots = &self.places.slots;
                let rows = rows.map(|((&at, &time), row)| (slots[at as usize], time.into(), row));
                kept.extend(rows.filter(|(slot, ..)| self.keeps[*slot as usize]));
            }
        }
        kept.shrink_to_fit();
        self.rows.extend(Some(kept).filter(|kept| !kept.is_empty()));
        Ok(places)
    }

    /// Makes room for the places that have been given out.
    fn grow(&mut self) {
        let places = self.places.slots.len();
        self.accumulators.iter_mut().for_each(|(_, slots)| slots.grow(places));
        self.ends.iter_mut().for_each(|ends| ends.resize(places, Ends::default()));
    }

    /// This scan, with what another over the same windows has seen.
    pub fn absorb(mut self, mut other: Self) -> Self {
        let places: Vec<_> = other.places.slots.iter().map(|&it| self.places.of_slot(it)).collect();
        self.grow();
        for ((_, ours), (_, theirs)) in self.accumulators.iter_mut().zip(other.accumulators) {
            ours.absorb(theirs.as_ref(), &places);
        }
        if let Some((ours, theirs)) = self.ends.as_mut().zip(other.ends) {
            merge_all(ours, &theirs, &places);
        }
        self.rows.append(&mut other.rows);
        self
    }

    /// What was wanted, for each left row.
    pub fn finish(mut self) -> Result<Findings> {
        let mut found = self.picked();
        for (_, slots) in self.accumulators {
            found.reduced.push(slots.finish(Some((&self.windows, &self.places)))?);
        }
        Ok(found)
    }

    /// The rows that were wanted, without the reductions.
    fn picked(&mut self) -> Findings {
        let mut found = Findings::default();
        if let Some(ends) = self.ends.take() {
            let positions = |Ends([(_, first), (_, last)])| match first {
                NO_ROW => (NO_ROW, NO_ROW),
                _ => (first, last),
            };
            let ends = self.windows.slide(self.places.by_slot(ends));
            (found.first, found.last) = ends.into_iter().map(positions).unzip();
        }
        if !self.keeps.is_empty() {
            found.covered = Covered::new(&self.windows, std::mem::take(&mut self.rows));
        }
        found
    }

    /// Like [`Self::finish`], where the last row before each window belongs to it. For each left row,
    /// `prevailing` is that row's position or [`NO_ROW`], and `columns` have its values or NULL.
    pub fn finish_with(mut self, prevailing: &[u64], columns: &[ArrayRef]) -> Result<Findings> {
        let mut found = self.picked();
        for (column, slots) in self.accumulators {
            found.reduced.push(slots.finish_with((&self.windows, &self.places), &columns[column])?);
        }
        for ((first, last), &row) in found.first.iter_mut().zip(&mut found.last).zip(prevailing) {
            if row != NO_ROW {
                (*first, *last) = (row, if *last == NO_ROW { row } else { *last });
            }
        }
        if !found.covered.windows.is_empty() {
            found.covered = found.covered.with(&self.windows, prevailing);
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

    fn new(all: &Windows, mut rows: Vec<Vec<Kept>>) -> Self {
        // Back in the order in which they are stored, ordered rows need no sorting.
        rows.sort_unstable_by_key(|rows| rows[0].2);
        let mut starts = vec![0; all.slots() + 1];
        rows.iter().flatten().for_each(|(slot, ..)| starts[*slot as usize + 1] += 1);
        (1..starts.len()).for_each(|slot| starts[slot] += starts[slot - 1]);
        let mut windows = vec![0..0; all.left_rows];
        for (span, row) in &all.spans {
            windows[*row as usize] = starts[span.start as usize]..starts[span.end as usize];
        }
        let keys = all.groups.iter().map(|slots| starts[slots.start]..starts[slots.end]).collect();

        let count = starts[all.slots()];
        let (mut times, mut positions) = (vec![0; count], vec![0; count]);
        for (slot, time, position) in rows.into_iter().flatten() {
            let at = &mut starts[slot as usize];
            (times[*at], positions[*at]) = (time, position);
            *at += 1;
        }
        let (mut start, mut sorted) = (0, Vec::new());
        for end in starts {
            let (times, positions) = (&mut times[start..end], &mut positions[start..end]);
            if !zip(&*times, &*positions).is_sorted() {
                sorted.extend(zip(&*times, &*positions).map(|(&time, &at)| (time, at)));
                sorted.sort_unstable();
                zip(zip(times, positions), sorted.drain(..))
                    .for_each(|(to, it)| (*to.0, *to.1) = it);
            }
            start = end;
        }
        Self { times, positions, windows, keys }
    }
}
