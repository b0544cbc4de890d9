//! Windows over the right rows that each probe knows.
//!
//! Neighbouring windows no longer share all the rows of their common times, so the slots are the
//! nodes of a binary tree over the probes. A right row is folded into the few nodes that together
//! are exactly the probes which have it. A window is then the fold of the path from root to leaf.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, UInt32Array};
use arrow::compute::{filter, take};
use arrow::datatypes::Decimal128Type;

use super::fold::{Accumulator, Fold, merge_all};
use super::{Covered, Findings, Frame, Wanted};
use crate::asof::{Events, RowRange};
use crate::known::{KnownProbes, Row};
use crate::offsets::lists;
use crate::{NO_ROW, Result};

/// The windows of a chunk of probes with cutoffs.
pub struct KnownWindows {
    probes: Arc<KnownProbes>,
    /// The times of each probe's window.
    bounds: Vec<Range<i128>>,
    /// The least and the greatest cutoff under each node. Node `i` is the parent of `2i` and
    /// `2i + 1`, and the second half are the probes.
    cutoffs: Vec<(i128, i128)>,
}

impl KnownWindows {
    /// Lays `frame` around each of `probes`.
    pub fn new(probes: &Arc<KnownProbes>, frame: Frame) -> Self {
        let bounds = (0..probes.len()).map(|probe| frame.around(probes.time(probe))).collect();
        let mut cutoffs = vec![(0, 0); probes.len()];
        cutoffs.extend(probes.cutoffs.iter().map(|&cutoff| (cutoff, cutoff)));
        for node in (1..probes.len()).rev() {
            let (a, b) = (cutoffs[2 * node], cutoffs[2 * node + 1]);
            cutoffs[node] = (a.0.min(b.0), a.1.max(b.1));
        }
        Self { probes: probes.clone(), bounds, cutoffs }
    }

    /// How many slots there are. The first is no node of the tree.
    fn slots(&self) -> usize {
        self.cutoffs.len().max(1)
    }

    /// Adds the nodes whose probes have `row` to `nodes`.
    fn place(&self, row: &Row, nodes: &mut Vec<u32>) {
        let group = self.probes.group(row.key);
        let (first, bounds) = (self.bounds.len() + group.start, &self.bounds[group]);
        let mut from = first + bounds.partition_point(|window| window.end <= row.time);
        let mut to = first + bounds.partition_point(|window| window.start <= row.time);
        while from < to {
            if from % 2 == 1 {
                self.descend(from, row.known, nodes);
            }
            if to % 2 == 1 {
                self.descend(to - 1, row.known, nodes);
            }
            (from, to) = (from.div_ceil(2), to / 2);
        }
    }

    fn descend(&self, node: usize, known: i128, nodes: &mut Vec<u32>) {
        let (least, greatest) = self.cutoffs[node];
        if known <= least {
            nodes.push(node as u32);
        } else if known <= greatest {
            self.descend(2 * node, known, nodes);
            self.descend(2 * node + 1, known, nodes);
        }
    }

    /// The fold of each left row's window.
    pub(super) fn fold<F: Fold>(&self, mut slots: Vec<F>) -> Vec<F> {
        for node in 2..self.cutoffs.len() {
            let (above, rest) = slots.split_at_mut(node);
            rest[0].merge(&above[node / 2]);
        }
        let mut windows = vec![F::default(); self.probes.left_rows()];
        for (probe, leaf) in slots.drain(self.bounds.len()..self.cutoffs.len()).enumerate() {
            windows[self.probes.left_row(probe)] = leaf;
        }
        windows
    }

    /// `rows` in order, each window's range of them, and which of that range it knows.
    fn cover(&self, mut rows: Vec<Row>) -> (Covered, Visibility) {
        rows.sort_unstable();
        let mut windows = vec![0..0; self.probes.left_rows()];
        let mut cutoffs = vec![0; windows.len()];
        for (key, group) in self.probes.groups() {
            let place = |time: i128| rows.partition_point(|row| (row.key, row.time) < (key, time));
            for probe in group {
                let (at, window) = (self.probes.left_row(probe), &self.bounds[probe]);
                windows[at] = place(window.start)..place(window.end);
                cutoffs[at] = self.probes.cutoffs[probe];
            }
        }
        let known = Arc::new(Decimal128Array::from_iter_values(rows.iter().map(|row| row.known)));
        let positions = rows.iter().map(|row| row.position).collect();
        let cutoffs = Arc::new(Decimal128Array::from(cutoffs));
        (Covered { positions, windows, ..Covered::default() }, Visibility { known, cutoffs })
    }
}

/// Which of the [`Covered`] rows in its window each left row knows. Windows share their rows, so
/// the others are only dropped from the lists of a few left rows at a time.
pub struct Visibility {
    /// A value for each covered row.
    pub known: ArrayRef,
    /// A value for each left row.
    pub cutoffs: ArrayRef,
}

impl Visibility {
    /// Lists of `values` without those that are unknown, given the same lists of [`Self::known`]
    /// and the same left rows of [`Self::cutoffs`].
    pub fn apply(values: &dyn Array, known: &dyn Array, cutoffs: &dyn Array) -> Result<ArrayRef> {
        let (values, known) = (values.as_list::<i32>(), known.as_list::<i32>());
        let times = known.values().as_primitive::<Decimal128Type>().values();
        let cutoffs = cutoffs.as_primitive::<Decimal128Type>().values();
        let (mut kept, mut lengths) = (vec![false; values.values().len()], Vec::new());
        for (row, cutoff) in cutoffs.iter().enumerate() {
            let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
            let kept = &mut kept[items(values.value_offsets())];
            for (is_kept, time) in kept.iter_mut().zip(&times[items(known.value_offsets())]) {
                *is_kept = time <= cutoff;
            }
            lengths.push(kept.iter().filter(|is_kept| **is_kept).count());
        }
        lists(filter(values.values(), &BooleanArray::from(kept))?, &lengths)
    }
}

/// The first and the last of some rows.
#[derive(Clone, Default)]
struct Ends(Option<(Row, Row)>);

impl Fold for Ends {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 = match (self.0, other.0) {
            (Some(ours), Some(theirs)) => Some((ours.0.min(theirs.0), ours.1.max(theirs.1))),
            (ours, theirs) => ours.or(theirs),
        };
    }
}

/// One pass of right rows over a chunk's windows. Several may share the rows between threads.
pub struct KnownScan {
    windows: Arc<KnownWindows>,
    accumulators: Vec<(usize, Box<dyn Accumulator>)>,
    ends: Vec<Ends>,
    /// The rows that any window has, if they are wanted.
    rows: Option<Vec<Row>>,
}

impl KnownScan {
    /// A scan that has seen no right row.
    pub fn new(windows: &Arc<KnownWindows>, wanted: &Wanted) -> Result<Self> {
        let mut accumulators = Vec::new();
        for (reduction, column, input) in &wanted.reductions {
            let mut slots = reduction.accumulator("a column", input, windows.slots())?;
            slots.grow(windows.slots());
            accumulators.push((*column, slots));
        }
        let ends = vec![Ends::default(); if wanted.ends { windows.slots() } else { 0 }];
        Ok(Self { windows: windows.clone(), accumulators, ends, rows: wanted.rows.then(Vec::new) })
    }

    /// Takes in the rows of `ranges`, one after the other, with the `columns` to be reduced and then
    /// those of their ranking. Their keys may be left out if no range needs them.
    pub fn feed(
        &mut self,
        ranges: &[RowRange],
        right: &Events,
        columns: &[ArrayRef],
    ) -> Result<()> {
        let Self { windows, accumulators, ends, rows } = self;
        // A row goes into several slots. No more copies are made at once than there are rows.
        let batch = right.times.len().max(1);
        let mut reduce = |copies: &mut Vec<u32>, nodes: &mut Vec<u32>| {
            for (copies, nodes) in copies.chunks(batch).zip(nodes.chunks(batch)) {
                let copies = UInt32Array::from(copies.to_vec());
                for (column, slots) in accumulators.iter_mut() {
                    slots.feed(nodes, &take(&columns[*column], &copies, None)?)?;
                }
            }
            copies.clear();
            nodes.clear();
            Ok(())
        };
        let (mut copies, mut nodes) = (Vec::new(), Vec::new());
        windows.probes.each_row((ranges, right, columns), None, |at, row| {
            windows.place(&row, &mut nodes);
            let own = &nodes[copies.len()..];
            if !ends.is_empty() {
                own.iter().for_each(|&node| ends[node as usize].merge(&Ends(Some((row, row)))));
            }
            if let Some(rows) = rows.as_mut().filter(|_| !own.is_empty()) {
                rows.push(row);
            }
            copies.resize(nodes.len(), at as u32);
            if nodes.len() < batch { Ok(()) } else { reduce(&mut copies, &mut nodes) }
        })?;
        reduce(&mut copies, &mut nodes)
    }

    /// This scan, with what another over the same windows has seen.
    pub fn absorb(mut self, other: Self) -> Self {
        let places = Vec::from_iter(0..self.windows.slots() as u32);
        for ((_, ours), (_, theirs)) in self.accumulators.iter_mut().zip(&other.accumulators) {
            ours.absorb(theirs.as_ref(), &places);
        }
        merge_all(&mut self.ends, &other.ends, &places);
        self.rows.iter_mut().zip(other.rows).for_each(|(ours, theirs)| ours.extend(theirs));
        self
    }

    /// What was wanted, for each left row, and which of the covered rows each knows.
    pub fn finish(self) -> Result<(Findings, Option<Visibility>)> {
        let windows = &*self.windows;
        let reduced = self.accumulators.into_iter().map(|(_, slots)| slots.finish_known(windows));
        let mut found =
            Findings { reduced: reduced.collect::<Result<_>>()?, ..Findings::default() };
        if !self.ends.is_empty() {
            let positions =
                |Ends(ends)| ends.map_or((NO_ROW, NO_ROW), |(a, b)| (a.position, b.position));
            (found.first, found.last) = windows.fold(self.ends).into_iter().map(positions).unzip();
        }
        let (covered, visibility) = self.rows.map(|rows| windows.cover(rows)).unzip();
        Ok((Findings { covered: covered.unwrap_or_default(), ..found }, visibility))
    }
}
