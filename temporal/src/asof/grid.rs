//! Matches right rows in no order, by looking up each one's place among its key's probes.

use std::ops::Range;

use super::Sorted;
use super::candidates::Candidates;
use crate::time::Tick;

/// Rows that go through each step together. A step asks for the memory that the next one needs, so
/// the cache misses of a batch overlap.
const BATCH: usize = 128;
/// Nearly every bucket holds at most this many probes, which are counted without a branch.
const NEAR: usize = 3;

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

    /// The first of the `probes` of `key` that is later than `time` or, unless `pass_equal`, at it.
    #[inline]
    pub fn locate(&self, probes: &[T], key: u32, time: T, pass_equal: bool) -> usize {
        let bucket = self.keys[key as usize].bucket(time);
        let (low, high) = (self.starts[bucket], self.starts[bucket + 1]);
        place(probes, &Pending { time, low, high, ..Pending::default() }, pass_equal)
    }
}

/// A right row on its way to its probe.
#[derive(Clone, Copy, Default)]
struct Pending<T> {
    time: T,
    row: u32,
    /// At first the row's bucket, then the probes in that.
    low: u32,
    high: u32,
    /// The probes of the row's key.
    first: u32,
    end: u32,
}

/// Offers each row, the first of which has position `first`, to the probes on either side of it.
pub(super) fn scatter<T: Tick>(
    probes: &Sorted<T>,
    found: &mut Candidates<T>,
    ids: &[u32],
    times: &[T],
    first: u64,
) {
    let grid = probes.grid();
    let mut pending = [Pending::default(); BATCH];
    for (batch, (ids, times)) in ids.chunks(BATCH).zip(times.chunks(BATCH)).enumerate() {
        let mut count = 0;
        for (row, (&id, &time)) in (0..).zip(ids.iter().zip(times)) {
            if let Some(key) = grid.keys.get(id as usize) {
                let (bucket, Range { start, end }) = (key.bucket(time), key.probes.clone());
                prefetch(&grid.starts, bucket);
                pending[count] =
                    Pending { time, row, low: bucket as u32, high: 0, first: start, end };
                count += 1;
            }
        }
        let pending = &mut pending[..count];
        for entry in &mut *pending {
            let bucket = entry.low as usize;
            (entry.low, entry.high) = (grid.starts[bucket], grid.starts[bucket + 1]);
            prefetch(&probes.times, entry.low as usize);
            prefetch(&probes.times, entry.low as usize + NEAR - 1);
        }

        let first = first + (batch * BATCH) as u64;
        if probes.rule.looks_back() {
            offer::<T, true>(probes, found, pending, first);
        }
        if probes.rule.looks_ahead() {
            offer::<T, false>(probes, found, pending, first);
        }
    }
}

/// Offers each pending row to the probe that it lies directly behind, or else ahead of.
#[inline]
fn offer<T: Tick, const BEHIND: bool>(
    probes: &Sorted<T>,
    found: &mut Candidates<T>,
    pending: &[Pending<T>],
    first: u64,
) {
    let (axis, pass_equal) = (&probes.axis, probes.rule.allow_exact_match != BEHIND);
    let (mut offers, mut count) = ([(0, 0); BATCH], 0);
    for (at, entry) in pending.iter().enumerate() {
        let place = place(&probes.times, entry, pass_equal);
        let probe = if BEHIND { place } else { place.wrapping_sub(1) };
        let Some(&time) = probes.times.get(probe) else { continue };
        let distance =
            if BEHIND { axis.distance(entry.time, time) } else { axis.distance(time, entry.time) };
        let own = (entry.first as usize <= probe) & (probe < entry.end as usize);
        offers[count] = (at as u32, probe as u32);
        count += usize::from(own & axis.tolerates(distance));
    }
    for (_, probe) in &mut offers[..count] {
        *probe = probes.slot(*probe as usize) as u32;
        found.prefetch::<BEHIND>(*probe as usize);
    }
    for &(at, slot) in &offers[..count] {
        let Pending { time, row, .. } = pending[at as usize];
        found.offer::<BEHIND>(slot as usize, time, first + u64::from(row));
    }
}

/// The first probe of a row's key that is later than it or, unless `pass_equal`, at the same time.
#[inline]
fn place<T: Tick>(probes: &[T], entry: &Pending<T>, pass_equal: bool) -> usize {
    let passes = |probe: T| (probe < entry.time) | (pass_equal & (probe == entry.time));
    let (low, length) = (entry.low as usize, (entry.high - entry.low) as usize);
    low + match probes[low..].first_chunk::<NEAR>() {
        Some(near) if length <= NEAR => {
            let passed = |(at, &probe)| usize::from((at < length) & passes(probe));
            near.iter().enumerate().map(passed).sum()
        }
        _ => probes[low..low + length].partition_point(|&probe| passes(probe)),
    }
}

/// Starts loading `values[index]` into the cache. Any index will do.
#[inline]
pub(super) fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
