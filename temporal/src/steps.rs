//! Steps: the right rows that lie a number of rows before or after a match.
//!
//! ```text
//! right   a  b  c  d  e        the match is c, and the steps -1, 0 and 2 give b, c and e
//! ```
//!
//! A key's rows are counted in (time, position) order. The matches of a chunk are its *anchors*.
//! Right rows stream past in any order, and from time to time those that are too many rows away
//! from every anchor are dropped, so memory follows the chunk and not the right side.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::asof::{Events, Probes, RowRange, Sorted, Width};
use crate::keys::{KeyTable, NO_KEY, mask};
use crate::summary::SummaryIndex;
use crate::time::{Axis, Side, Tick};
use crate::{NO_ROW, Result};

/// How many rows are collected, besides twice those that are kept, before any are dropped.
const SPARE_ROWS: usize = 1 << 16;
/// The second witness from an anchor is usually in the next span, which then holds enough rows.
const FIRST_WITNESSES: usize = 2;

/// A right row's key, time and position, which is its order.
type Row = (u32, i128, u64);

/// The distinct matches of a chunk, and the steps that are wanted from each.
pub struct Anchors {
    axis: Axis,
    keys: KeyTable,
    /// In order.
    rows: Vec<Row>,
    /// For each left row, its match's index in `rows`.
    of_left: Vec<Option<u32>>,
    steps: Vec<i64>,
    back: usize,
    ahead: usize,
}

impl Anchors {
    /// The `matches` of `probes`, whose values in the right's time column are `times`.
    pub fn new(probes: &Probes, matches: &[u64], times: &ArrayRef, steps: &[i64]) -> Result<Self> {
        match &probes.0 {
            Width::Narrow(probes) => Self::of(probes, matches, times, steps),
            Width::Wide(probes) => Self::of(probes, matches, times, steps),
        }
    }

    fn of<T: Tick>(
        probes: &Sorted<T>,
        matches: &[u64],
        times: &ArrayRef,
        steps: &[i64],
    ) -> Result<Self> {
        let ticks = probes.axis.read::<T>(Side::Right, times)?.values;
        let mut found: Vec<(Row, usize)> = Vec::new();
        for key in 0..probes.groups.len() as u32 {
            let left = probes.group(key).map(|probe| probes.left_row(probe));
            let left = left.filter(|&row| matches[row] != NO_ROW);
            found.extend(left.map(|row| ((key, ticks[row].into(), matches[row]), row)));
        }
        found.sort_unstable();
        let (mut rows, mut of_left) = (Vec::new(), vec![None; matches.len()]);
        for (anchor, row) in found {
            if rows.last() != Some(&anchor) {
                rows.push(anchor);
            }
            of_left[row] = Some(rows.len() as u32 - 1);
        }
        let most = |sign: i64| steps.iter().fold(0, |most, step| most.max(sign * step)) as usize;
        let (axis, keys) = (probes.axis.clone(), probes.keys.clone());
        Ok(Self {
            axis,
            keys,
            rows,
            of_left,
            steps: steps.to_vec(),
            back: most(-1),
            ahead: most(1),
        })
    }

    /// The right rows to look at first. [`Neighbours::needed`] says whether they were enough.
    pub fn likely(&self, index: &SummaryIndex) -> Vec<RowRange> {
        let (back, ahead) = (self.back.min(FIRST_WITNESSES), self.ahead.min(FIRST_WITNESSES));
        let reach = |anchor: usize, seen: &[i128]| around(self.rows[anchor].1, seen, back, ahead);
        index.within_reach(&self.keys, |key| self.group(key), reach)
    }

    fn group(&self, key: u32) -> Range<usize> {
        self.rows.partition_point(|row| row.0 < key)..self.rows.partition_point(|row| row.0 <= key)
    }
}

/// The times around `time` that take in that many `witnesses` on each side, or all that there is.
fn around(time: i128, witnesses: &[i128], back: usize, ahead: usize) -> (i128, i128) {
    let earlier = witnesses[..witnesses.partition_point(|&seen| seen < time)].iter().rev();
    let later = witnesses[witnesses.partition_point(|&seen| seen <= time)..].iter();
    let min = std::iter::once(&time).chain(earlier).nth(back).map_or(i128::MIN, |min| *min);
    let max = std::iter::once(&time).chain(later).nth(ahead).map_or(i128::MAX, |max| *max);
    (min, max)
}

/// One pass of right rows over a chunk's anchors. Several may share the rows between threads.
pub struct Neighbours {
    anchors: Arc<Anchors>,
    rows: Vec<Row>,
    capacity: usize,
    /// Where each anchor is, or would be, in `rows` as they were last thinned out.
    places: Vec<usize>,
}

impl Neighbours {
    /// A pass that has seen no right row.
    pub fn new(anchors: &Arc<Anchors>) -> Self {
        Self {
            anchors: anchors.clone(),
            rows: Vec::new(),
            capacity: SPARE_ROWS,
            places: Vec::new(),
        }
    }

    /// Takes in the rows of `ranges`, one after the other. Their keys may be left out if no range
    /// needs them.
    pub fn feed(&mut self, ranges: &[RowRange], right: &Events) -> Result<()> {
        match self.anchors.axis.is_wide() {
            true => self.collect::<i128>(ranges, right)?,
            false => self.collect::<i64>(ranges, right)?,
        }
        if self.rows.len() > self.capacity {
            self.thin_out();
            self.capacity = 2 * self.rows.len().max(self.places.len()) + SPARE_ROWS;
        }
        Ok(())
    }

    fn collect<T: Tick>(&mut self, ranges: &[RowRange], right: &Events) -> Result<()> {
        let ticks = self.anchors.axis.read::<T>(Side::Right, &right.times)?;
        let mut ids = RowRange::key_ids(ranges, right, &self.anchors.keys)?;
        mask(&mut ids, ticks.nulls.as_ref());
        let positions = ranges.iter().flat_map(|range| range.rows.clone());
        let rows = ids.into_iter().zip(ticks.values.iter()).zip(positions);
        let rows = rows.map(|((key, &time), position)| (key, time.into(), position));
        self.rows.extend(rows.filter(|row: &Row| row.0 != NO_KEY));
        Ok(())
    }

    /// This pass, with what another over the same anchors has seen.
    pub fn absorb(mut self, mut other: Self) -> Self {
        self.rows.append(&mut other.rows);
        self
    }

    /// Orders the rows, and keeps those within the steps of an anchor.
    fn thin_out(&mut self) {
        self.rows.sort();
        let (mut kept, mut copied, mut at) = (Vec::new(), 0, 0);
        self.places.clear();
        for anchor in &self.anchors.rows {
            at += self.rows[at..].iter().take_while(|row| *row < anchor).count();
            let from = at.saturating_sub(self.anchors.back).max(copied);
            copied = self.rows.len().min(at + 1 + self.anchors.ahead);
            kept.extend_from_slice(&self.rows[from..copied]);
            self.places.push(kept.len() - (copied - at));
        }
        self.rows = kept;
    }

    /// The row `step` rows from an anchor, if its key has one.
    fn step(&self, anchor: usize, step: i64) -> Option<&Row> {
        let row = self.rows.get(self.places[anchor].checked_add_signed(step as isize)?);
        row.filter(|row| row.0 == self.anchors.rows[anchor].0)
    }

    /// The right rows that can be a step, to judge by those seen. A pass over them is exact.
    pub fn needed(&mut self, index: &SummaryIndex) -> Vec<RowRange> {
        self.thin_out();
        let Anchors { keys, rows, back, ahead, .. } = &*self.anchors;
        let reach = |anchor: usize, witnesses: &[i128]| {
            let (min, max) = around(rows[anchor].1, witnesses, *back, *ahead);
            let found = |step: i64| self.step(anchor, step).map(|row| row.1);
            let (first, last) = (found(-(*back as i64)), found(*ahead as i64));
            (first.map_or(min, |it| it.max(min)), last.map_or(max, |it| it.min(max)))
        };
        index.within_reach(keys, |key| self.anchors.group(key), reach)
    }

    /// For each left row, the position at each step, or [`NO_ROW`].
    pub fn finish(mut self) -> Vec<u64> {
        self.thin_out();
        let Anchors { of_left, steps, .. } = &*self.anchors;
        let mut positions = Vec::with_capacity(of_left.len() * steps.len());
        for anchor in of_left {
            let at = |step: &i64| anchor.and_then(|anchor| self.step(anchor as usize, *step));
            positions.extend(steps.iter().map(|step| at(step).map_or(NO_ROW, |row| row.2)));
        }
        positions
    }
}
