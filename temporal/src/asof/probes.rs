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
            Width::Narrow(times) => {
                Width::Narrow(Sorted::new(axis, rule, keys, &ids, times).into())
            }
            Width::Wide(times) => Width::Wide(Sorted::new(axis, rule, keys, &ids, times).into()),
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
    /// The left row of each probe, unless probe `i` is row `i`.
    pub rows: Option<Vec<u32>>,
    pub left_rows: usize,
    /// Present if the keys are interleaved and the left rows were in time order.
    pub(super) timeline: Option<Timeline<T>>,
    grid: OnceLock<Grid<T>>,
}

/// All probes in time order, whatever their key.
pub(super) struct Timeline<T> {
    pub times: Vec<T>,
    /// Each one's key, and its index in [`Sorted::times`].
    pub probes: Vec<(u32, u32)>,
}

impl<T: Tick> Sorted<T> {
    fn new(axis: Axis, rule: Rule, keys: KeyTable, ids: &[u32], times: Vec<T>) -> Self {
        let (groups, times, rows, timeline) = match groups_in_place(ids, &times, keys.len()) {
            Some(groups) => (groups, times, None, None),
            None => {
                let (groups, sorted, rows, timeline) = sort(ids, times, keys.len());
                (groups, sorted, Some(rows), timeline)
            }
        };
        let (left_rows, grid) = (ids.len(), OnceLock::new());
        Self { axis, rule, keys, groups, times, rows, left_rows, timeline, grid }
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

/// Each key's rows, if every key has one ordered run and no row is without a key.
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

/// A counting sort by key, then a sort by time of the keys whose rows are out of order.
/// Gives the groups, the times and their rows, and the timeline if there is one.
#[expect(clippy::type_complexity, reason = "the fields of `Sorted` that sorting decides")]
fn sort<T: Tick>(
    ids: &[u32],
    mut times: Vec<T>,
    keys: usize,
) -> (Vec<Range<u32>>, Vec<T>, Vec<u32>, Option<Timeline<T>>) {
    let mut groups = vec![0..0; keys];
    ids.iter().filter(|&&id| id != NO_KEY).for_each(|&id| groups[id as usize].end += 1);
    let mut total = 0;
    for group in &mut groups {
        let count = group.end;
        *group = total..total;
        total += count;
    }
    let total = total as usize;
    if total < ids.len() {
        let mut ids = ids.iter();
        times.retain(|_| ids.next() != Some(&NO_KEY));
    }
    let keyed = (0..).zip(ids).filter(|(_, id)| **id != NO_KEY).zip(&times);
    let mut place = |id: u32| {
        let group = &mut groups[id as usize];
        group.end += 1;
        group.end - 1
    };

    if is_ordered(&times) {
        let (mut sorted, mut rows) = (vec![T::default(); total], vec![0; total]);
        let mut probes = Vec::with_capacity(total);
        for ((row, &id), &time) in keyed {
            let probe = place(id);
            (sorted[probe as usize], rows[probe as usize]) = (time, row);
            probes.push((id, probe));
        }
        return (groups, sorted, rows, Some(Timeline { times, probes }));
    }

    let mut pairs = vec![(T::default(), 0); total];
    keyed.for_each(|((row, &id), &time)| pairs[place(id) as usize] = (time, row));
    for group in &groups {
        pairs[group.start as usize..group.end as usize].sort_unstable_by_key(|&(time, _)| time);
    }
    times.iter_mut().zip(&pairs).for_each(|(time, pair)| *time = pair.0);
    (groups, times, pairs.iter().map(|pair| pair.1).collect(), None)
}
