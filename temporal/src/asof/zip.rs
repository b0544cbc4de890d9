//! Matches right rows of interleaved keys when both sides are in time order, by walking the two
//! side by side and remembering each key's closest row so far.

use super::Sorted;
use super::candidates::Candidates;
use super::probes::Timeline;
use crate::TieBreak;
use crate::time::Tick;

const UNSEEN: u32 = u32::MAX;

/// Offers the best of the ordered rows, the first of which has position `first`, to each probe.
pub(super) fn zip<T: Tick>(
    probes: &Sorted<T>,
    left: &Timeline<T>,
    found: &mut Candidates<T>,
    right: (&[u32], &[T]),
    first: u64,
) {
    let exact = probes.rule.allow_exact_match;
    match (probes.rule.looks_back(), exact) {
        (true, true) => one_way::<T, true>(probes, left, found, right, first, |row, at| row <= at),
        (true, false) => one_way::<T, true>(probes, left, found, right, first, |row, at| row < at),
        (false, _) => {}
    }
    match (probes.rule.looks_ahead(), exact) {
        (true, true) => one_way::<T, false>(probes, left, found, right, first, |row, at| row >= at),
        (true, false) => one_way::<T, false>(probes, left, found, right, first, |row, at| row > at),
        (false, _) => {}
    }
}

/// Finds the rows behind the probes by walking with time, or those ahead by walking against it.
/// `passes(row, probe)` says whether the walk comes to a row at that time before such a probe.
#[inline(never)]
fn one_way<T: Tick, const BEHIND: bool>(
    probes: &Sorted<T>,
    left: &Timeline<T>,
    found: &mut Candidates<T>,
    (ids, times): (&[u32], &[T]),
    first: u64,
    passes: impl Fn(T, T) -> bool,
) {
    let (Some(&opening), Some(&closing)) = (times.first(), times.last()) else { return };
    // In a list of probes, where the walk would take a row at `time`.
    let place = |probes: &[T], time: T| probes.partition_point(|&at| passes(time, at) != BEHIND);
    let nth = |step: usize, of: usize| if BEHIND { step } else { of - 1 - step };
    let wins_ties = (probes.rule.tie_break == TieBreak::Latest) == BEHIND;

    // Rows of a key that no probe has are all remembered in one spare place.
    let unknown = probes.groups.len();
    let mut closest = vec![UNSEEN; unknown + 1];
    let ids = &ids[..times.len()];
    let remember = |closest: &mut [u32], row: usize| {
        let known = &mut closest[unknown.min(ids[row] as usize)];
        if wins_ties || times.get(*known as usize) != Some(&times[row]) {
            *known = row as u32;
        }
    };

    // The probes that some of the rows pass, but not all.
    let among = place(&left.times, opening)..place(&left.times, closing);
    let (keys, at) = (&left.keys[among.clone()], &left.times[among.clone()]);
    let mut done = 0;
    for probe in (0..at.len()).map(|step| nth(step, at.len())) {
        while passes(times[nth(done, times.len())], at[probe]) {
            remember(&mut closest, nth(done, times.len()));
            done += 1;
        }
        let row = closest[keys[probe] as usize];
        if let Some(&time) = times.get(row as usize) {
            found.offer::<BEHIND>(among.start + probe, time, first + u64::from(row));
        }
    }
    (done..times.len()).for_each(|step| remember(&mut closest, nth(step, times.len())));

    // Each key's closest row of all goes to the next probe of that key, which hands it on.
    for (key, &row) in (0..).zip(&closest[..unknown]).filter(|(_, row)| **row != UNSEEN) {
        let (group, time) = (probes.group(key), times[row as usize]);
        let next = (group.start + place(&probes.times[group.clone()], time))
            .wrapping_sub(usize::from(!BEHIND));
        if group.contains(&next) {
            found.offer::<BEHIND>(probes.slot(next), time, first + u64::from(row));
        }
    }
}
