//! How regular one side's times are, by key.
//!
//! One pass in stored order counts backward jumps, and settles every key that has none. The other
//! keys' times must be sorted. Each further pass collects the lowest (key, time) pairs that are
//! left, as many as fit, so the result is exact in any amount of memory.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;

use super::Ruler;
use crate::Result;
use crate::asof::Events;
use crate::keys::{KeyTable, mask, reduce};
use crate::time::{Axis, Side, Tick};

/// How many of a key's largest gaps are kept.
const GAPS: usize = 10;

/// One key's rows on one side.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    pub rows: u64,
    /// The rows whose time is neither NULL nor NaN.
    pub timed_rows: u64,
    /// The rows whose time another row has, not counting the first to have it.
    pub duplicates: u64,
    /// The rows with an earlier time than the key's row that is stored before them.
    pub backward_jumps: u64,
    /// The earliest and the latest time.
    pub extent: Option<(f64, f64)>,
    /// Distinct times per unit of time, from the first to the last.
    pub rate: Option<f64>,
    /// The ten largest gaps between neighbouring times, largest first, then earliest.
    pub gaps: Vec<Gap>,
}

/// A time without rows, which begins at the row at `start`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub start: f64,
    pub length: f64,
}

/// Reads all rows of one side, in stored order, until [`Self::next_pass`] says that it is done.
pub struct Cadence {
    axis: Axis,
    side: Side,
    keys: KeyTable,
    tracks: Vec<Track>,
    keyless_rows: u64,
    key_types: Vec<DataType>,
    /// The keys that have rows, and their values: for each batch, one array per key column.
    seen: Vec<u32>,
    samples: Vec<Vec<ArrayRef>>,
    /// After the first pass.
    sorting: Option<Sorting>,
    capacity: usize,
}

#[derive(Clone, Default)]
struct Track {
    rows: u64,
    timed_rows: u64,
    backward_jumps: u64,
    previous: i128,
    spacing: Spacing,
}

/// Of times that come in order.
#[derive(Clone, Default)]
struct Spacing {
    distinct: u64,
    first: i128,
    last: i128,
    /// The distance and the start of the largest gaps.
    gaps: Vec<(u128, i128)>,
}

/// The pairs of key and time that are above `done` and, once some had to go, at most `ceiling`.
#[derive(Default)]
struct Sorting {
    pairs: Vec<(u32, i128)>,
    done: Option<(u32, i128)>,
    ceiling: Option<(u32, i128)>,
}

impl Cadence {
    /// Keys are reported as `key_types`. Rows out of order are sorted in about `memory` bytes.
    pub fn new(axis: Axis, side: Side, key_types: Vec<DataType>, memory: usize) -> Self {
        let capacity = (memory / size_of::<(u32, i128)>()).max(4);
        let (keys, tracks, keyless_rows, seen, samples, sorting) = Default::default();
        Self { axis, side, keys, tracks, keyless_rows, key_types, seen, samples, sorting, capacity }
    }

    /// Takes in the next rows of this pass.
    pub fn feed(&mut self, events: &Events) -> Result<()> {
        match (self.sorting.is_some(), self.axis.is_wide()) {
            (false, false) => self.count::<i64>(events),
            (false, true) => self.count::<i128>(events),
            (true, false) => self.collect::<i64>(events),
            (true, true) => self.collect::<i128>(events),
        }
    }

    /// Ends a pass, and says whether all rows must be fed once more.
    pub fn next_pass(&mut self) -> bool {
        let Some(sorting) = &mut self.sorting else {
            let disordered = self.tracks.iter_mut().filter(|track| track.backward_jumps > 0);
            let any = disordered.map(|track| track.spacing = Spacing::default()).count() > 0;
            self.sorting = any.then(Sorting::default);
            return any;
        };
        sorting.pairs.sort_unstable();
        for (id, time) in std::mem::take(&mut sorting.pairs) {
            self.tracks[id as usize].spacing.push(time, &self.axis);
        }
        sorting.done = sorting.ceiling.take();
        sorting.done.is_some()
    }

    /// How many distinct keys have come so far.
    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    fn count<T: Tick>(&mut self, events: &Events) -> Result<()> {
        let ticks = self.axis.read::<T>(self.side, &events.times)?;
        let ids = reduce(&events.keys, events.times.len(), |key| self.keys.intern(key))?;
        self.tracks.resize_with(self.keys.len(), Track::default);
        let mut first_rows = Vec::new();
        for (row, (id, &time)) in ids.into_iter().zip(&ticks.values).enumerate() {
            let Some(track) = self.tracks.get_mut(id as usize) else {
                self.keyless_rows += 1;
                continue;
            };
            if track.rows == 0 {
                first_rows.push(row as u32);
                self.seen.push(id);
            }
            track.rows += 1;
            if ticks.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let time = time.into();
                track.backward_jumps += u64::from(track.timed_rows > 0 && time < track.previous);
                (track.previous, track.timed_rows) = (time, track.timed_rows + 1);
                if track.backward_jumps == 0 {
                    track.spacing.push(time, &self.axis);
                }
            }
        }
        if !first_rows.is_empty() {
            let rows = UInt32Array::from(first_rows);
            let sample = |(column, to): (&ArrayRef, _)| cast(&take(column, &rows, None)?, to);
            let samples = events.keys.iter().zip(&self.key_types).map(sample);
            self.samples.push(samples.collect::<Result<_, _>>()?);
        }
        Ok(())
    }

    fn collect<T: Tick>(&mut self, events: &Events) -> Result<()> {
        let ticks = self.axis.read::<T>(self.side, &events.times)?;
        let mut ids = self.ids_of(events)?;
        mask(&mut ids, ticks.nulls.as_ref());
        let sorting = self.sorting.get_or_insert_default();
        for (id, &time) in ids.into_iter().zip(&ticks.values) {
            if self.tracks.get(id as usize).is_some_and(|track| track.backward_jumps > 0) {
                sorting.offer((id, time.into()), self.capacity);
            }
        }
        Ok(())
    }

    pub(super) fn ids_of(&self, events: &Events) -> Result<Vec<u32>> {
        reduce(&events.keys, events.times.len(), |key| self.keys.find(key))
    }

    /// The keys that have rows, in the order of [`Self::samples`].
    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        self.seen.iter().copied()
    }

    /// The values of one key column.
    pub(super) fn samples(&self, column: usize) -> impl Iterator<Item = &dyn Array> {
        self.samples.iter().map(move |batch| batch[column].as_ref())
    }

    /// The id here of a key of `other`.
    pub(super) fn find(&self, other: &Self, id: u32) -> u32 {
        self.keys.find(other.keys.key(id))
    }

    pub(super) fn keyless_rows(&self) -> u64 {
        self.keyless_rows
    }

    pub(super) fn key_types(&self) -> &[DataType] {
        &self.key_types
    }

    pub(super) fn axis(&self) -> &Axis {
        &self.axis
    }

    pub(super) fn ruler(&self) -> Ruler {
        self.axis.ruler()
    }

    /// One key's figures, which are all zero for an id that is none.
    pub(super) fn stream(&self, id: u32) -> Stream {
        let Some(track) = self.tracks.get(id as usize) else { return Stream::default() };
        let (axis, ruler) = (&self.axis, self.ruler());
        let Spacing { distinct, first, last, ref gaps } = track.spacing;
        let time = |tick| ruler.measure(axis.ticks_from_zero(tick));
        let length = |distance| ruler.measure(axis.ticks_in(distance));
        Stream {
            rows: track.rows,
            timed_rows: track.timed_rows,
            duplicates: track.timed_rows.saturating_sub(distinct),
            backward_jumps: track.backward_jumps,
            extent: (distinct > 0).then(|| (time(first), time(last))),
            rate: (distinct > 1)
                .then(|| (distinct - 1) as f64 / length(axis.distance(first, last))),
            gaps: gaps
                .iter()
                .map(|&(gap, start)| Gap { start: time(start), length: length(gap) })
                .collect(),
        }
    }
}

impl Spacing {
    #[inline]
    fn push(&mut self, time: i128, axis: &Axis) {
        if self.distinct == 0 {
            self.first = time;
        } else if time == self.last {
            return;
        } else {
            let gap = axis.distance(self.last, time);
            if self.gaps.get(GAPS - 1).is_none_or(|(least, _)| gap > *least) {
                self.gaps.truncate(GAPS - 1);
                let place = self.gaps.partition_point(|(larger, _)| *larger >= gap);
                self.gaps.insert(place, (gap, self.last));
            }
        }
        (self.last, self.distinct) = (time, self.distinct + 1);
    }
}

impl Sorting {
    #[inline]
    fn offer(&mut self, pair: (u32, i128), capacity: usize) {
        if Some(pair) <= self.done || self.ceiling.is_some_and(|ceiling| pair > ceiling) {
            return;
        }
        self.pairs.push(pair);
        if self.pairs.len() >= capacity {
            // Pairs that equal the ceiling may go too: a time counts once, however often it occurs.
            let kept = capacity / 4 * 3;
            self.ceiling = Some(*self.pairs.select_nth_unstable(kept - 1).1);
            self.pairs.truncate(kept);
        }
    }
}
