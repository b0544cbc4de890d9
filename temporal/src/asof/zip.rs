//! Matches right rows of interleaved keys when both sides are in time order, by walking the two
//! side by side and remembering each key's closest row so far.

use std::hint::select_unpredictable;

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
    if probes.rule.looks_back() {
        one_way::<T, true>(probes, left, found, right, first);
    }
    if probes.rule.looks_ahead() {
        one_way::<T, false>(probes, left, found, right, first);
    }
}

/// Finds the rows behind the probes by walking with time, or those ahead by walking against it.
fn one_way<T: Tick, const BEHIND: bool>(
    probes: &Sorted<T>,
    left: &Timeline<T>,
    found: &mut Candidates<T>,
    (ids, times): (&[u32], &[T]),
    first: u64,
) {
    let (Some(&opening), Some(&closing)) = (times.first(), times.last()) else { return };
    let exact = probes.rule.allow_exact_match;
    let passes = |row: T, probe: T| {
        (if BEHIND { row < probe } else { row > probe }) | (exact & (row == probe))
    };
    // In a list of probes, where the walk would take a row at `time`.
    let place = |probes: &[T], time: T| probes.partition_point(|&at| passes(time, at) != BEHIND);
    let nth = |step: usize, of: usize| if BEHIND { step } else { of - 1 - step };
    let wins_ties = (probes.rule.tie_break == TieBreak::Latest) == BEHIND;

    // Rows of a key that no probe has are remembered in one spare place. The other is written
    // to instead of branching, since which side comes next cannot be predicted.
    let (unknown, unused) = (probes.groups.len(), probes.groups.len() + 1);
    let mut closest = vec![UNSEEN; unused + 1];
    let remember = |closest: &mut [u32], row: usize, really: bool| {
        let known =
            &mut closest[select_unpredictable(really, unknown.min(ids[row] as usize), unused)];
        let tied = !wins_ties && times.get(*known as usize) == Some(&times[row]);
        *known = select_unpredictable(tied, *known, row as u32);
    };

    // The probes that some of the rows pass, but not all.
    let among = place(&left.times, opening)..place(&left.times, closing);
    let (keys, at) = (&left.keys[among.clone()], &left.times[among.clone()]);
    let mut best = vec![UNSEEN; at.len()];
    let (mut rows_done, mut probes_done) = (0, 0);
    while probes_done < at.len() {
        let (row, probe) = (nth(rows_done, times.len()), nth(probes_done, at.len()));
        let passed = passes(times[row], at[probe]);
        remember(&mut closest, row, passed);
        best[probe] = closest[keys[probe] as usize];
        rows_done += usize::from(passed);
        probes_done += usize::from(!passed);
    }
    (rows_done..times.len()).for_each(|step| remember(&mut closest, nth(step, times.len()), true));

    for (slot, row) in among.zip(best).filter(|(_, row)| *row != UNSEEN) {
        found.offer::<BEHIND>(slot, times[row as usize], first + u64::from(row));
    }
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
