//! Steps that count only the rows which a left row knows.
//!
//! Two left rows with one match can have different steps, so each is an anchor of its own. Right
//! rows are collected, and from time to time those that are no step of any anchor are dropped.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use super::{KnownProbes, Row, Search, ticks};
use crate::asof::{Events, RowRange};
use crate::summary::{Doubts, SummaryIndex};
use crate::time::Side;
use crate::{NO_ROW, Result};

/// How many rows are collected, besides twice those that are kept, before any are dropped.
const SPARE_ROWS: usize = 1 << 16;

struct Anchor {
    matched: Row,
    cutoff: i128,
    left_row: usize,
}

/// The matches of a chunk, and the steps that are wanted from each.
pub struct KnownAnchors {
    probes: Arc<KnownProbes>,
    /// Grouped by key.
    all: Vec<Anchor>,
    /// Their indices, in the order of their cutoffs.
    by_cutoff: Vec<u32>,
    steps: Vec<i64>,
}

impl KnownAnchors {
    /// The `matches` of `probes`, with the right's `times` and the `columns` of its ranking there.
    pub fn new(
        probes: &Arc<KnownProbes>,
        matches: &[u64],
        times: &dyn Array,
        columns: &[ArrayRef],
        steps: &[i64],
    ) -> Result<Self> {
        let (times, ranks) =
            (ticks(probes.axis(), Side::Right, times)?, probes.ranking.read(columns)?);
        let anchor = |key: u32, probe: usize| {
            let at = probes.left_row(probe);
            let position = Some(matches[at]).filter(|&position| position != NO_ROW)?;
            let (time, known, tie) = (times.get(at)?, ranks.known(at)?, ranks.tie(at));
            let matched = Row { key, time, known, tie, position };
            Some(Anchor { matched, cutoff: probes.cutoffs[probe], left_row: at })
        };
        let mut all = Vec::new();
        for (key, group) in probes.groups() {
            all.extend(group.filter_map(|probe| anchor(key, probe)));
        }
        let mut by_cutoff: Vec<u32> = (0..all.len() as u32).collect();
        by_cutoff.sort_by_key(|&at| all[at as usize].cutoff);
        Ok(Self { probes: probes.clone(), all, by_cutoff, steps: steps.to_vec() })
    }

    /// Calls `visit` with the index of each anchor, and a function that gives the index in the
    /// ordered `rows` of the one that is a number of steps from it, other than zero.
    fn walk(&self, rows: &[Row], mut visit: impl FnMut(usize, &dyn Fn(i64) -> Option<usize>)) {
        let mut arrivals: Vec<usize> = (0..rows.len()).collect();
        arrivals.sort_by_key(|&at| rows[at].known);
        let (mut arrivals, mut known) = (arrivals.into_iter().peekable(), Counts::new(rows.len()));
        for &index in &self.by_cutoff {
            let Anchor { matched, cutoff, .. } = &self.all[index as usize];
            while let Some(at) = arrivals.next_if(|&at| rows[at].known <= *cutoff) {
                known.insert(at);
            }
            let place = rows.binary_search(matched);
            let before = known.before(place.unwrap_or_else(|at| at));
            visit(index as usize, &|step| {
                let skips_match = isize::from(step > 0 && place.is_err());
                let at = known.nth(before.checked_add_signed(step as isize - skips_match)?);
                rows.get(at).is_some_and(|row| row.key == matched.key).then_some(at)
            });
        }
    }
}

/// A set of indices that counts them: a Fenwick tree.
struct Counts(Vec<u32>);

impl Counts {
    fn new(length: usize) -> Self {
        Self(vec![0; length + 1])
    }

    fn insert(&mut self, index: usize) {
        let mut node = index + 1;
        while let Some(count) = self.0.get_mut(node) {
            *count += 1;
            node += node & node.wrapping_neg();
        }
    }

    /// How many are less than `index`.
    fn before(&self, mut index: usize) -> usize {
        let mut count = 0;
        while index > 0 {
            count += self.0[index] as usize;
            index &= index - 1;
        }
        count
    }

    /// The one that `rank` others are less than, or else the length.
    fn nth(&self, mut rank: usize) -> usize {
        let mut index = 0;
        for bit in (0..=self.0.len().ilog2()).rev() {
            let next = index + (1 << bit);
            if let Some(&count) = self.0.get(next).filter(|&&count| count as usize <= rank) {
                (index, rank) = (next, rank - count as usize);
            }
        }
        index
    }
}

/// One pass of right rows over a chunk's anchors.
pub struct KnownNeighbours {
    anchors: Arc<KnownAnchors>,
    rows: Vec<Row>,
    /// How many rows were left when they were last thinned out.
    kept: usize,
    /// For each anchor, the times in which its steps then had to lie. Empty before that.
    reaches: Vec<(i128, i128)>,
}

impl KnownNeighbours {
    /// A pass that has seen no right row.
    pub fn new(anchors: &Arc<KnownAnchors>) -> Self {
        Self { anchors: anchors.clone(), rows: Vec::new(), kept: 0, reaches: Vec::new() }
    }

    /// Orders the rows, and keeps those that some anchor knows within its farthest steps.
    fn thin_out(&mut self) {
        let (anchors, rows) = (&*self.anchors, &mut self.rows);
        if rows.len() == self.kept && self.reaches.len() == anchors.all.len() {
            return;
        }
        rows.sort();
        let (back, ahead) =
            anchors.steps.iter().fold((0, 0), |(min, max), &step| (step.min(min), step.max(max)));
        let mut spans = Vec::with_capacity(anchors.all.len());
        self.reaches.resize(anchors.all.len(), (0, 0));
        anchors.walk(rows, |index, step| {
            let Anchor { matched, cutoff, .. } = anchors.all[index];
            let end = |steps: i64, otherwise: i128| match steps {
                0 => matched,
                _ => step(steps).map_or(
                    Row { time: otherwise, known: otherwise, tie: otherwise, ..matched },
                    |at| rows[at],
                ),
            };
            let (first, last) = (end(back, i128::MIN), end(ahead, i128::MAX));
            self.reaches[index] = (first.time, last.time);
            let start = rows.partition_point(|row| *row < first);
            spans.push((start, cutoff, rows.partition_point(|row| *row <= last)));
        });

        spans.sort_unstable_by_key(|span| span.0);
        let (mut spans, mut open, mut at) = (spans.into_iter().peekable(), BinaryHeap::new(), 0);
        rows.retain(|row| {
            while let Some((_, cutoff, end)) = spans.next_if(|span| span.0 <= at) {
                open.push((cutoff, end));
            }
            while open.peek().is_some_and(|&(_, end)| end <= at) {
                open.pop();
            }
            at += 1;
            open.peek().is_some_and(|&(cutoff, _)| row.known <= cutoff)
        });
        self.kept = rows.len();
    }

    /// For each left row, the position at each step, or [`NO_ROW`].
    pub fn finish(mut self) -> Vec<u64> {
        self.rows.sort();
        let KnownAnchors { probes, all, steps, .. } = &*self.anchors;
        let mut positions = vec![NO_ROW; probes.left_rows() * steps.len()];
        self.anchors.walk(&self.rows, |index, find| {
            let Anchor { matched, left_row, .. } = &all[index];
            for (position, &step) in positions[left_row * steps.len()..].iter_mut().zip(steps) {
                *position = match step {
                    0 => matched.position,
                    _ => find(step).map_or(NO_ROW, |at| self.rows[at].position),
                };
            }
        });
        positions
    }
}

impl Search for KnownNeighbours {
    fn feed(&mut self, ranges: &[RowRange], right: &Events, columns: &[ArrayRef]) -> Result<()> {
        self.anchors.probes.each_row((ranges, right, columns), None, |_, row| {
            self.rows.push(row);
            Ok(())
        })?;
        if self.rows.len() > 2 * self.kept.max(self.anchors.all.len()) + SPARE_ROWS {
            self.thin_out();
        }
        Ok(())
    }

    fn absorb(mut self, mut other: Self) -> Self {
        self.rows.append(&mut other.rows);
        self
    }

    fn needed(&mut self, index: &SummaryIndex, round: u32) -> Option<Vec<RowRange>> {
        self.thin_out();
        let mut doubts = Doubts::new(index, self.anchors.probes.keys(), round);
        for (Anchor { matched, .. }, &reach) in self.anchors.all.iter().zip(&self.reaches) {
            doubts.add(matched.key, matched.time, reach);
        }
        doubts.finish()
    }
}
