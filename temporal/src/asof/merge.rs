//! Matches an ordered run of right rows of one key, by walking it beside that key's probes.

use super::Sorted;
use super::candidates::Candidates;
use crate::TieBreak;
use crate::time::Tick;

/// Offers the best rows of `run`, whose first row has position `first`, to the probes of `key`.
#[inline(always)]
pub(super) fn merge<T: Tick>(
    probes: &Sorted<T>,
    found: &mut Candidates<T>,
    key: u32,
    run: &[T],
    first: u64,
) {
    if probes.rule.allow_exact_match {
        merge_by(probes, found, key, run, first, |a, b| a <= b);
    } else {
        merge_by(probes, found, key, run, first, |a, b| a < b);
    }
}

/// `precedes(a, b)` says whether a row at time `a` counts as lying behind one at time `b`.
#[inline(always)]
fn merge_by<T: Tick>(
    probes: &Sorted<T>,
    found: &mut Candidates<T>,
    key: u32,
    run: &[T],
    first: u64,
    precedes: impl Fn(T, T) -> bool,
) {
    let Some(&opening) = run.first() else { return };
    let group = probes.group(key);
    let times = &probes.times[group.clone()];
    let latest = probes.rule.tie_break == TieBreak::Latest;

    if probes.rule.looks_back() {
        let skipped = times.partition_point(|&time| !precedes(opening, time));
        let mut passed = 0;
        for (probe, &time) in (group.start + skipped..).zip(&times[skipped..]) {
            passed += gallop(&run[passed..], |row| precedes(row, time));
            let mut best = passed - 1;
            if !latest && best > 0 && run[best - 1] == run[best] {
                best = run[..best].partition_point(|&row| row < run[best]);
            }
            found.offer::<true>(probes.slot(probe), run[best], first + best as u64);
            if passed == run.len() {
                break; // Later probes inherit this candidate.
            }
        }
    }

    if probes.rule.looks_ahead() {
        // Earlier probes inherit from the last one that the whole run follows.
        let skipped = times.partition_point(|&time| precedes(time, opening)).saturating_sub(1);
        let mut passed = 0;
        for (probe, &time) in (group.start + skipped..).zip(&times[skipped..]) {
            passed += gallop(&run[passed..], |row| !precedes(time, row));
            let Some(&next) = run.get(passed) else { break };
            let mut best = passed;
            if latest && run.get(best + 1) == Some(&next) {
                best += gallop(&run[best + 1..], |row| row == next);
            }
            found.offer::<false>(probes.slot(probe), next, first + best as u64);
        }
    }
}

/// How many leading `values` satisfy `holds`, at a cost that grows with the logarithm of that.
#[inline(always)]
fn gallop<T: Copy>(values: &[T], holds: impl Fn(T) -> bool) -> usize {
    const NEAR: usize = 8;
    // Most steps are short, and counting a few rows beats a mispredicted branch.
    if let Some(near) = values.first_chunk::<NEAR>() {
        let count = near.iter().map(|&value| usize::from(holds(value))).sum();
        if count < NEAR {
            return count;
        }
    }
    let (mut low, mut high) = (0, 2 * NEAR);
    while high < values.len() && holds(values[high - 1]) {
        (low, high) = (high, 2 * high);
    }
    low + values[low..high.min(values.len())].partition_point(|&value| holds(value))
}
