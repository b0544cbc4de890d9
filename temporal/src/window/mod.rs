//! Aggregates over the right rows in a window around each left row.
//!
//! The ends of a chunk's windows cut each key's time into *slots*. Right rows stream past in any
//! order, and each is folded into the one slot that it falls in. A window is then a run of slots,
//! and one slide over them gives every window, so the cost does not depend on their width.
//!
//! ```text
//! windows   [-----1-----)
//!                 [-----2-----)
//! slots     |  a  |  b  |  c  |        1 = a + b, 2 = b + c
//! ```
//!
//! Nothing is ever subtracted, so a value leaves no trace outside its windows. Memory is
//! proportional to the left chunk, unless the rows themselves are asked for.

mod extreme;
mod fold;
pub(crate) mod known;
mod places;
mod quantile;
mod scan;
mod sum;

use std::ops::Range;

pub use fold::Reduction;
pub use quantile::quantiles;
pub use scan::{Covered, Findings, Scan, Wanted};

use crate::asof::{Probes, Sorted, Width};
use crate::keys::KeyTable;
use crate::time::{Axis, Grid, Length, Tick};
use fold::Fold;

crate::keywords! {
    /// Which ends of a window belong to it.
    #[derive(Default)]
    pub enum Closed {
        #[default]
        Both = "both",
        Left = "left",
        Right = "right",
        Neither = "none",
    }
}

/// The shape of a window.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    start: Length,
    end: Length,
    closed: Closed,
}

impl Frame {
    /// The window that the `before` and `after` of an axis describe.
    pub fn of(axis: &Axis, closed: Closed) -> Self {
        Self { start: axis.lengths.before.times(-1), end: axis.lengths.after, closed }
    }

    /// Everything within `radius`.
    pub(crate) fn within(radius: Length) -> Self {
        Self { start: radius.times(-1), end: radius, closed: Closed::Both }
    }

    /// The ticks in the window around `tick`. Neither end decreases as `tick` grows.
    #[inline]
    pub(crate) fn around(&self, tick: i128) -> Range<i128> {
        let skips_start = matches!(self.closed, Closed::Right | Closed::Neither);
        let takes_end = matches!(self.closed, Closed::Right | Closed::Both);
        let start = self.start.after(tick).saturating_add(skips_start.into());
        start..self.end.after(tick).saturating_add(takes_end.into()).max(start)
    }
}

/// The windows of a chunk of probes.
pub struct Windows {
    keys: KeyTable,
    /// Where each key's cuts are. Slot `i` holds the times from cut `i` up to the next.
    groups: Vec<Range<usize>>,
    cuts: Vec<i128>,
    /// Each window's slots and its left row, in the order of the slots.
    spans: Vec<(Range<u32>, u32)>,
    left_rows: usize,
}

impl Windows {
    /// Lays `frame` around each of `probes`.
    pub fn new(probes: &Probes, frame: Frame) -> Self {
        Self::of(probes, |time| frame.around(time))
    }

    /// The bar of `grid` that each of `probes` is in. Their axis has the grid's column on both sides,
    /// without a unit, so that its ticks are raw values.
    pub fn of_bars(probes: &Probes, grid: &Grid) -> Self {
        Self::of(probes, |time| grid.bar(time))
    }

    /// Like [`Self::new`], with windows that overlap made one. They belong to no left row, so they
    /// serve only to find the rows that are [`Covered`].
    pub fn joined(probes: &Probes, frame: Frame) -> Self {
        match &probes.0 {
            Width::Narrow(probes) => Self::joined_around(probes, frame),
            Width::Wide(probes) => Self::joined_around(probes, frame),
        }
    }

    fn joined_around<T: Tick>(probes: &Sorted<T>, frame: Frame) -> Self {
        let (mut groups, mut cuts) = (Vec::new(), Vec::new());
        for key in 0..probes.groups.len() as u32 {
            let first = cuts.len();
            for window in probes.times[probes.group(key)].iter().map(|&it| frame.around(it.into()))
            {
                match cuts[first..].last_mut() {
                    Some(end) if *end >= window.start => *end = window.end,
                    _ => cuts.extend([window.start, window.end]),
                }
            }
            groups.push(first..cuts.len());
        }
        let spans: Vec<_> = (0..cuts.len() as u32 / 2).map(|at| (2 * at..2 * at + 1, at)).collect();
        Self { keys: probes.keys.clone(), groups, cuts, left_rows: spans.len(), spans }
    }

    fn of(probes: &Probes, window: impl Fn(i128) -> Range<i128>) -> Self {
        match &probes.0 {
            Width::Narrow(probes) => Self::around(probes, window),
            Width::Wide(probes) => Self::around(probes, window),
        }
    }

    fn around<T: Tick>(probes: &Sorted<T>, window: impl Fn(i128) -> Range<i128>) -> Self {
        let mut cuts = Vec::with_capacity(2 * probes.times.len());
        let mut spans = Vec::with_capacity(probes.times.len());
        let (mut groups, mut bounds) = (Vec::new(), Vec::new());
        for key in 0..probes.groups.len() as u32 {
            let (group, first_cut, first_span) = (probes.group(key), cuts.len(), spans.len());
            bounds.clear();
            bounds.extend(probes.times[group.clone()].iter().map(|&it| window(it.into())));
            let mut opened = 0;
            let mut cut = |time: i128| {
                if cuts[first_cut..].last() != Some(&time) {
                    cuts.push(time);
                }
                cuts.len() as u32 - 1
            };
            for (at, window) in bounds.iter().enumerate() {
                while let Some(next) = bounds.get(opened).filter(|next| next.start <= window.end) {
                    let slot = cut(next.start);
                    spans.push((slot..slot, probes.left_row(group.start + opened) as u32));
                    opened += 1;
                }
                spans[first_span + at].0.end = cut(window.end);
            }
            groups.push(first_cut..cuts.len());
        }
        Self { keys: probes.keys.clone(), groups, cuts, spans, left_rows: probes.left_rows }
    }

    /// How many slots there are. The last is of no key.
    fn slots(&self) -> usize {
        self.cuts.len() + 1
    }

    /// For each slot, whether any window has it.
    fn coverage(&self) -> Vec<bool> {
        let (mut covered, mut done) = (vec![false; self.slots()], 0);
        for (span, _) in &self.spans {
            covered[span.start.max(done) as usize..span.end as usize].fill(true);
            done = span.end;
        }
        covered
    }

    /// The fold of each left row's window.
    ///
    /// Slots before `middle` hold the fold from themselves up to it, and `tail` the fold from there
    /// on. Once a window starts past `middle`, its slots are folded backwards, each one only once.
    fn slide<F: Fold>(&self, mut slots: Vec<F>) -> Vec<F> {
        let mut windows = vec![F::default(); self.left_rows];
        let (mut middle, mut reached, mut tail) = (0, 0, F::default());
        for (span, row) in self.spans.iter().filter(|(span, _)| !span.is_empty()) {
            let (start, end) = (span.start as usize, span.end as usize);
            if start >= middle {
                let mut rest = F::default();
                for slot in slots[start..end].iter_mut().rev() {
                    rest.merge(slot);
                    slot.clone_from(&rest);
                }
                (middle, reached, tail) = (end, end, F::default());
            }
            slots[reached..end].iter().for_each(|slot| tail.merge(slot));
            reached = end;
            let mut window = tail.clone();
            window.merge(&slots[start]);
            windows[*row as usize] = window;
        }
        windows
    }
}
