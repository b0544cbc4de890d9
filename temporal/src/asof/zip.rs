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
    ids: &[u32],
    times: &[T],
    first: u64,
) {
    let (Some(&opening), Some(&closing)) = (times.first(), times.last()) else { return };
    let exact = probes.rule.allow_exact_match;
    let precedes = |a: T, b: T| (a < b) | (exact & (a == b));
    let latest = probes.rule.tie_break == TieBreak::Latest;
    // Rows of a key that no probe has are all remembered in one spare place.
    let spare = probes.groups.len();
    let remember = |closest: &mut [u32], row: usize, wins_ties: bool| {
        let known = &mut closest[spare.min(ids[row] as usize)];
        if wins_ties || times.get(*known as usize) != Some(&times[row]) {
            *known = row as u32;
        }
    };
    let seen = |closest: Vec<u32>| {
        let rows = (0..spare as u32).zip(closest).filter(|(_, row)| *row != UNSEEN);
        rows.map(|(key, row)| (probes.group(key), times[row as usize], first + u64::from(row)))
    };

    if probes.rule.looks_back() {
        let from = left.times.partition_point(|&time| !precedes(opening, time));
        let to = left.times.partition_point(|&time| !precedes(closing, time));
        let (mut closest, mut next) = (vec![UNSEEN; spare + 1], 0);
        for (&time, &(key, probe)) in left.times[from..to].iter().zip(&left.probes[from..to]) {
            // The last row does not precede these probes, so the walk ends before it.
            while precedes(times[next], time) {
                remember(&mut closest, next, latest);
                next += 1;
            }
            let row = closest[key as usize];
            if row != UNSEEN {
                found.offer_behind(probe as usize, times[row as usize], first + u64::from(row));
            }
        }
        (next..times.len()).for_each(|row| remember(&mut closest, row, latest));
        for (group, time, position) in seen(closest) {
            let passed = probes.times[group.clone()].partition_point(|&at| !precedes(time, at));
            if passed < group.len() {
                found.offer_behind(group.start + passed, time, position);
            }
        }
    }

    if probes.rule.looks_ahead() {
        let from = left.times.partition_point(|&time| precedes(time, opening));
        let to = left.times.partition_point(|&time| precedes(time, closing));
        let (mut closest, mut next) = (vec![UNSEEN; spare + 1], times.len() - 1);
        for (&time, &(key, probe)) in left.times[from..to].iter().zip(&left.probes[from..to]).rev()
        {
            while precedes(time, times[next]) {
                remember(&mut closest, next, !latest);
                next -= 1;
            }
            let row = closest[key as usize];
            if row != UNSEEN {
                found.offer_ahead(probe as usize, times[row as usize], first + u64::from(row));
            }
        }
        (0..=next).rev().for_each(|row| remember(&mut closest, row, !latest));
        for (group, time, position) in seen(closest) {
            let passed = probes.times[group.clone()].partition_point(|&at| precedes(at, time));
            if passed > 0 {
                found.offer_ahead(group.start + passed - 1, time, position);
            }
        }
    }
}
