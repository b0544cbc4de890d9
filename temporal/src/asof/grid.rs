//! Matches right rows in no order, by looking up each one's place among its key's probes.

use std::ops::Range;

use super::Sorted;
use super::candidates::Candidates;
use crate::time::Tick;

/// Rows looked up together. Their memory accesses are independent, so the misses overlap.
const BATCH: usize = 256;

/// Cuts each key's time range into about as many equal buckets as it has probes.
pub(super) struct Grid<T> {
    keys: Vec<KeyGrid<T>>,
    /// For each bucket, and one past each key's last, the first probe that is not before it.
    starts: Vec<u32>,
}

struct KeyGrid<T> {
    origin: T,
    /// A bucket is `2^shift` ticks long.
    shift: u32,
    first_bucket: u32,
    last_bucket: u32,
    probes: Range<u32>,
}

impl<T: Tick> KeyGrid<T> {
    /// Times outside the probes' range fall in the first or the last bucket.
    #[inline]
    fn bucket(&self, time: T) -> usize {
        let steps = time.max(self.origin).since(self.origin) >> self.shift;
        self.first_bucket as usize + steps.min(self.last_bucket.into()) as usize
    }
}

impl<T: Tick> Grid<T> {
    pub fn new(groups: &[Range<u32>], times: &[T]) -> Self {
        let mut starts = Vec::with_capacity(2 * (times.len() + groups.len()));
        let mut keys = Vec::with_capacity(groups.len());
        for group in groups {
            let times = &times[group.start as usize..group.end as usize];
            let origin = times.first().copied().unwrap_or_default();
            let extent = times.last().map_or(0, |last| last.since(origin));
            let shift =
                (extent / (2 * times.len().max(1)) as u128).checked_ilog2().map_or(0, |s| s + 1);
            let key = KeyGrid {
                origin,
                shift,
                first_bucket: starts.len() as u32,
                last_bucket: (extent >> shift) as u32,
                probes: group.clone(),
            };
            let first = starts.len();
            starts.resize(first + key.last_bucket as usize + 2, 0);
            times.iter().for_each(|&time| starts[key.bucket(time) + 1] += 1);
            let mut total = group.start;
            for start in &mut starts[first..] {
                total += *start;
                *start = total;
            }
            keys.push(key);
        }
        Self { keys, starts }
    }
}

/// A right row on its way to its probe.
#[derive(Clone, Copy, Default)]
struct Pending {
    row: u32,
    /// The probes in the row's bucket.
    low: u32,
    high: u32,
}

/// Offers each row, the first of which has position `first`, to the probes on either side of it.
pub(super) fn scatter<T: Tick>(
    probes: &Sorted<T>,
    found: &mut Candidates<T>,
    ids: &[u32],
    times: &[T],
    first: u64,
) {
    let (grid, axis, rule) = (probes.grid(), &probes.axis, probes.rule);
    let mut pending = [Pending::default(); BATCH];
    for (batch, (ids, times)) in ids.chunks(BATCH).zip(times.chunks(BATCH)).enumerate() {
        let first = first + (batch * BATCH) as u64;
        let mut count = 0;
        for (row, (&id, &time)) in ids.iter().zip(times).enumerate() {
            if let Some(key) = grid.keys.get(id as usize) {
                let bucket = key.bucket(time);
                let (low, high) = (grid.starts[bucket], grid.starts[bucket + 1]);
                pending[count] = Pending { row: row as u32, low, high };
                count += 1;
            }
        }
        let pending = &pending[..count];

        if rule.looks_back() {
            let places = places(&probes.times, pending, times, !rule.allow_exact_match);
            for (entry, &place) in pending.iter().zip(&places) {
                let (row, probe) = (entry.row as usize, place as usize);
                if place < grid.keys[ids[row] as usize].probes.end
                    && axis.tolerates(axis.distance(times[row], probes.times[probe]))
                {
                    found.offer_behind(probe, times[row], first + row as u64);
                }
            }
        }
        if rule.looks_ahead() {
            let places = places(&probes.times, pending, times, rule.allow_exact_match);
            for (entry, &place) in pending.iter().zip(&places) {
                let (row, probe) = (entry.row as usize, (place as usize).wrapping_sub(1));
                if place > grid.keys[ids[row] as usize].probes.start
                    && axis.tolerates(axis.distance(probes.times[probe], times[row]))
                {
                    found.offer_ahead(probe, times[row], first + row as u64);
                }
            }
        }
    }
}

/// For each pending row, the first probe of its key that is later than it or, unless
/// `pass_equal`, at the same time.
#[inline]
fn places<T: Tick>(
    probes: &[T],
    pending: &[Pending],
    times: &[T],
    pass_equal: bool,
) -> [u32; BATCH] {
    let mut places = [0; BATCH];
    for (place, entry) in places.iter_mut().zip(pending) {
        let time = times[entry.row as usize];
        let passes = |probe: T| (probe < time) | (pass_equal & (probe == time));
        let (low, high) = (entry.low as usize, entry.high as usize);
        // Nearly every bucket holds this few probes, which are counted without a branch.
        let passed = match probes[low..].first_chunk::<3>() {
            Some(near) if high - low <= near.len() => {
                let passed = |(at, &probe)| usize::from((low + at < high) & passes(probe));
                near.iter().enumerate().map(passed).sum()
            }
            _ => probes[low..high].partition_point(|&probe| passes(probe)),
        };
        *place = (low + passed) as u32;
    }
    places
}
