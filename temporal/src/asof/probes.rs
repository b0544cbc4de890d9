//! A chunk of left rows, grouped by key and ordered by time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::grid::Grid;
use super::{Events, Sweep, Width};
use crate::keys::{KeyTable, NO_KEY, count_runs, mask, reduce, runs};
use crate::time::{Axis, Side, Tick, is_ordered};
use crate::{Result, Rule};

/// Collects the left rows of one chunk, fewer than 2^32 in all.
pub struct ProbesBuilder {
    axis: Axis,
    rule: Rule,
    keys: KeyTable,
    ids: Vec<u32>,
    times: Width<Vec<i64>, Vec<i128>>,
}

impl ProbesBuilder {
    /// A builder without rows.
    pub fn new(axis: Axis, rule: Rule) -> Self {
        let times =
            if axis.is_wide() { Width::Wide(Vec::new()) } else { Width::Narrow(Vec::new()) };
        Self { axis, rule, keys: KeyTable::default(), ids: Vec::new(), times }
    }

    /// Adds the next left rows.
    pub fn push(&mut self, left: &Events) -> Result<()> {
        fn append<T: Tick>(
            axis: &Axis,
            left: &Events,
            to: &mut Vec<T>,
            ids: &mut [u32],
        ) -> Result<()> {
            let ticks = axis.read(Side::Left, &left.times)?;
            to.extend_from_slice(&ticks.values);
            mask(ids, ticks.nulls.as_ref());
            Ok(())
        }
        let mut ids = reduce(&left.keys, left.times.len(), |key| self.keys.intern(key))?;
        match &mut self.times {
            Width::Narrow(times) => append(&self.axis, left, times, &mut ids)?,
            Width::Wide(times) => append(&self.axis, left, times, &mut ids)?,
        }
        if self.ids.is_empty() {
            self.ids = ids;
        } else {
            self.ids.append(&mut ids);
        }
        Ok(())
    }

    /// Groups and orders the rows, sorting only the keys that need it.
    pub fn finish(self) -> Probes {
        let Self { axis, rule, keys, ids, times } = self;
        Probes(match times {
            Width::Narrow(times) => Width::Narrow(Sorted::new(axis, rule, keys, ids, times).into()),
            Width::Wide(times) => Width::Wide(Sorted::new(axis, rule, keys, ids, times).into()),
        })
    }
}

/// The left rows of one chunk, ready to be matched.
pub struct Probes(pub(crate) Width<Arc<Sorted<i64>>, Arc<Sorted<i128>>>);

impl Probes {
    /// A sweep that has seen no right row. Several may share the right rows between threads.
    pub fn sweep(&self) -> Sweep {
        Sweep::new(self)
    }
}

/// The left rows that have a key and a time. Those of one key are adjacent and in time order.
pub(crate) struct Sorted<T> {
    pub axis: Axis,
    pub rule: Rule,
    pub keys: KeyTable,
    /// Where each key's probes are in `times`.
    pub groups: Vec<Range<u32>>,
    pub times: Vec<T>,
    /// The left row of each slot, unless slot `i` is row `i`.
    pub rows: Option<Vec<u32>>,
    pub left_rows: usize,
    /// Present if the keys are interleaved and the left rows were in time order.
    pub(super) timeline: Option<Timeline<T>>,
    grid: OnceLock<Grid<T>>,
}

/// All probes in time order, whatever their key. Candidates are then kept in this order too.
pub(super) struct Timeline<T> {
    pub times: Vec<T>,
    pub keys: Vec<u32>,
    /// The index here of each probe in [`Sorted::times`].
    slots: Vec<u32>,
}

impl<T: Tick> Sorted<T> {
    fn new(axis: Axis, rule: Rule, keys: KeyTable, mut ids: Vec<u32>, mut times: Vec<T>) -> Self {
        let left_rows = ids.len();
        let mut rows = ids.contains(&NO_KEY).then(|| {
            let rows: Vec<u32> =
                (0..).zip(&ids).filter(|(_, id)| **id != NO_KEY).map(|(row, _)| row).collect();
            times = rows.iter().map(|&row| times[row as usize]).collect();
            ids.retain(|&id| id != NO_KEY);
            rows
        });

        let mut timeline = None;
        let groups = groups_in_place(&ids, &times, keys.len()).unwrap_or_else(|| {
            let (groups, mut order) = group(&ids, keys.len());
            if is_ordered(&times) {
                let grouped = order.iter().map(|&at| times[at as usize]).collect();
                let times = std::mem::replace(&mut times, grouped);
                timeline = Some(Timeline { times, keys: ids, slots: order });
            } else {
                times = sort(&groups, &mut order, &times);
                if let Some(rows) = &rows {
                    order.iter_mut().for_each(|at| *at = rows[*at as usize]);
                }
                rows = Some(order);
            }
            groups
        });
        Self { axis, rule, keys, groups, times, rows, left_rows, timeline, grid: OnceLock::new() }
    }

    /// Where the candidates of a probe are kept.
    #[inline]
    pub(super) fn slot(&self, probe: usize) -> usize {
        self.timeline.as_ref().map_or(probe, |timeline| timeline.slots[probe] as usize)
    }

    /// The left row that a probe is.
    #[inline]
    pub fn left_row(&self, probe: usize) -> usize {
        let slot = self.slot(probe);
        self.rows.as_ref().map_or(slot, |rows| rows[slot] as usize)
    }

    /// The probes of one key.
    #[inline]
    pub fn group(&self, key: u32) -> Range<usize> {
        self.groups.get(key as usize).map_or(0..0, |group| group.start as usize..group.end as usize)
    }

    /// Built on first use: ordered right rows never need it.
    pub(super) fn grid(&self) -> &Grid<T> {
        self.grid.get_or_init(|| Grid::new(&self.groups, &self.times))
    }
}

/// Each key's rows, if every key has one ordered run.
fn groups_in_place<T: Tick>(ids: &[u32], times: &[T], keys: usize) -> Option<Vec<Range<u32>>> {
    if count_runs(ids) > keys {
        return None;
    }
    let mut groups = vec![0..0; keys];
    for (id, rows) in runs(ids) {
        let group = groups.get_mut(id as usize).filter(|group| group.end == 0)?;
        *group = rows.start as u32..rows.end as u32;
        if !is_ordered(&times[rows]) {
            return None;
        }
    }
    Some(groups)
}

/// A counting sort: where each key's rows are in the order that it gives.
fn group(ids: &[u32], keys: usize) -> (Vec<Range<u32>>, Vec<u32>) {
    let mut groups = vec![0..0; keys];
    ids.iter().for_each(|&id| groups[id as usize].end += 1);
    let mut total = 0;
    for group in &mut groups {
        let count = group.end;
        *group = total..total;
        total += count;
    }
    let mut order = vec![0; ids.len()];
    for (row, &id) in (0..).zip(ids) {
        let group = &mut groups[id as usize];
        order[group.end as usize] = row;
        group.end += 1;
    }
    (groups, order)
}

/// Sorts each group of `order` by time, and gives the times in that order.
fn sort<T: Tick>(groups: &[Range<u32>], order: &mut [u32], times: &[T]) -> Vec<T> {
    let (mut sorted, mut pairs) = (Vec::with_capacity(times.len()), Vec::new());
    for group in groups {
        let rows = &mut order[group.start as usize..group.end as usize];
        pairs.clear();
        pairs.extend(rows.iter().map(|&row| (times[row as usize], row)));
        pairs.sort_unstable_by_key(|&(time, _)| time);
        sorted.extend(pairs.iter().map(|&(time, _)| time));
        rows.iter_mut().zip(&pairs).for_each(|(row, pair)| *row = pair.1);
    }
    sorted
}
