//! Streams right rows past a chunk's probes, choosing the fastest way for each range of them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::candidates::Candidates;
use super::grid::scatter;
use super::merge::merge;
use super::zip::zip;
use super::{Events, Probes, Sorted, Width};
use crate::gather::matched;
use crate::interpolate::Around;
use crate::keys::{KeyTable, NO_KEY, count_runs, mask, reduce, runs};
use crate::time::{Side, Tick, is_ordered, to_array};
use crate::vector::vectorized;
use crate::{Direction, Result};

/// Runs of one key must be this long on average to be worth merging.
const MERGE_RUN: usize = 16;
const KEYS_PER_ROW: usize = 4;

/// Consecutive right rows that a chunk needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowRange {
    /// Their positions in the whole right side.
    pub rows: Range<u64>,
    /// The id, among the probes' keys, of the key that they all have, if a summary says so.
    pub(crate) key: Option<u32>,
}

impl RowRange {
    /// Rows of which nothing is known.
    pub fn unkeyed(rows: Range<u64>) -> Self {
        Self { rows, key: None }
    }

    /// Whether feeding these rows needs their key columns.
    pub fn needs_keys(&self) -> bool {
        self.key.is_none()
    }

    /// The id in `keys` of each row of `ranges`, whose key columns are those of `right`.
    pub(crate) fn key_ids(ranges: &[Self], right: &Events, keys: &KeyTable) -> Result<Vec<u32>> {
        if ranges.iter().any(Self::needs_keys) {
            return reduce(&right.keys, right.times.len(), |key| keys.find(key));
        }
        let mut ids = Vec::with_capacity(right.times.len());
        for Self { rows, key } in ranges {
            ids.resize(ids.len() + (rows.end - rows.start) as usize, key.unwrap_or(NO_KEY));
        }
        Ok(ids)
    }

    /// Cuts `ranges` into batches of at most `limit` rows that agree on [`Self::needs_keys`].
    pub fn batches(ranges: Vec<Self>, limit: u64) -> Vec<Vec<Self>> {
        let mut batches: Vec<Vec<Self>> = Vec::new();
        let (unkeyed, keyed): (Vec<_>, Vec<_>) = ranges.into_iter().partition(Self::needs_keys);
        for kind in [unkeyed, keyed] {
            let (mut batch, mut room) = (Vec::new(), limit);
            for Self { mut rows, key } in kind {
                while !rows.is_empty() {
                    let taken = room.min(rows.end - rows.start);
                    batch.push(Self { rows: rows.start..rows.start + taken, key });
                    (rows.start, room) = (rows.start + taken, room - taken);
                    if room == 0 {
                        batches.push(std::mem::take(&mut batch));
                        room = limit;
                    }
                }
            }
            batches.extend((!batch.is_empty()).then_some(batch));
        }
        batches
    }
}

/// One pass of right rows over a chunk's probes.
pub struct Sweep(Width<State<i64>, State<i128>>);

struct State<T> {
    probes: Arc<Sorted<T>>,
    found: Candidates<T>,
}

impl Sweep {
    pub(super) fn new(probes: &Probes) -> Self {
        fn state<T: Tick>(probes: &Arc<Sorted<T>>) -> State<T> {
            State { probes: probes.clone(), found: Candidates::new(probes) }
        }
        Self(match &probes.0 {
            Width::Narrow(probes) => Width::Narrow(state(probes)),
            Width::Wide(probes) => Width::Wide(state(probes)),
        })
    }

    pub(super) fn narrow(probes: &Arc<Sorted<i64>>, found: Candidates<i64>) -> Self {
        Self(Width::Narrow(State { probes: probes.clone(), found }))
    }

    pub(super) fn wide(probes: &Arc<Sorted<i128>>, found: Candidates<i128>) -> Self {
        Self(Width::Wide(State { probes: probes.clone(), found }))
    }

    /// Takes in right rows. `right` holds the rows of all `ranges`, one after the other; its
    /// keys may be left out if no range needs them.
    pub fn feed(&mut self, ranges: &[RowRange], right: &Events) -> Result<()> {
        match &mut self.0 {
            Width::Narrow(state) => state.feed(ranges, right),
            Width::Wide(state) => state.feed(ranges, right),
        }
    }

    /// Takes in what another sweep over the same probes has seen.
    pub fn absorb(&mut self, other: Self) {
        match (&mut self.0, other.0) {
            (Width::Narrow(ours), Width::Narrow(theirs)) => ours.found.absorb(&theirs.found),
            (Width::Wide(ours), Width::Wide(theirs)) => ours.found.absorb(&theirs.found),
            _ => debug_assert!(false, "sweeps over different probes"),
        }
    }

    /// For a rule that looks both ways: each left row's match in `direction`, and its neighbours.
    pub fn around(self, direction: Direction) -> (Vec<u64>, Around) {
        match self.0 {
            Width::Narrow(state) => state.found.around(&state.probes, direction),
            Width::Wide(state) => state.found.around(&state.probes, direction),
        }
    }

    /// For each left row, the position of its match, or [`NO_ROW`](crate::NO_ROW).
    pub fn finish(self) -> Vec<u64> {
        match self.0 {
            Width::Narrow(state) => state.found.resolve(&state.probes),
            Width::Wide(state) => state.found.resolve(&state.probes),
        }
    }

    /// Like [`Self::finish`], and the right's time column at those matches, where ticks are its
    /// very values. That spares reading it again.
    pub fn finish_with_times(self) -> Result<(Vec<u64>, Option<ArrayRef>)> {
        let state = match self.0 {
            Width::Narrow(state) => state,
            Width::Wide(state) => return Ok((state.found.resolve(&state.probes), None)),
        };
        let Some(data_type) = state.probes.axis.type_of_right_ticks() else {
            return Ok((state.found.resolve(&state.probes), None));
        };
        let (matches, times) = state.found.resolve_with_times(&state.probes);
        let times = to_array(times.into_iter().map(i128::from), matched(&matches), data_type)?;
        Ok((matches, Some(times)))
    }
}

impl<T: Tick> State<T> {
    fn feed(&mut self, ranges: &[RowRange], right: &Events) -> Result<()> {
        let ticks = self.probes.axis.read::<T>(Side::Right, &right.times)?;
        let length = |range: &RowRange| (range.rows.end - range.rows.start) as usize;
        let needs_ids = ticks.nulls.is_some() || ranges.iter().any(RowRange::needs_keys);
        let mut ids =
            needs_ids.then(|| RowRange::key_ids(ranges, right, &self.probes.keys)).transpose()?;
        if let Some(ids) = &mut ids {
            mask(ids, ticks.nulls.as_ref());
        }

        let mut start = 0;
        for range in ranges {
            let rows = start..start + length(range);
            let (times, first) = (&ticks.values[rows.clone()], range.rows.start);
            start = rows.end;
            match (&ids, range.key) {
                (Some(ids), _) => self.feed_keys(&ids[rows], times, first),
                (None, Some(key)) => self.feed_run(key, times, first),
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn feed_keys(&mut self, ids: &[u32], times: &[T], first: u64) {
        if count_runs(ids) * MERGE_RUN > ids.len() {
            let (probes, found) = (&*self.probes, &mut self.found);
            // A walk costs a little for each key, which a short range does not earn back.
            let worth_a_walk = probes.groups.len() <= KEYS_PER_ROW * ids.len();
            return match probes.timeline.as_ref().filter(|_| worth_a_walk && is_ordered(times)) {
                Some(timeline) => zip(probes, timeline, found, (ids, times), first),
                None => scatter(probes, found, ids, times, first),
            };
        }
        for (key, rows) in runs(ids) {
            self.feed_run(key, &times[rows.clone()], first + rows.start as u64);
        }
    }

    fn feed_run(&mut self, key: u32, times: &[T], first: u64) {
        if self.probes.group(key).is_empty() {
            return;
        }
        if is_ordered(times) {
            vectorized(
                #[inline(always)]
                || merge(&self.probes, &mut self.found, key, times, first),
            );
        } else {
            scatter(&self.probes, &mut self.found, &vec![key; times.len()], times, first);
        }
    }
}
