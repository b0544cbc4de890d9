//! Finds right rows in rounds, where a witness may be a row that does not count.
//!
//! The first round reads up to the nearest witness on each side of a probe. Each later one reads
//! four times as many witnesses far, for the probes whose result could still lie beyond.

use super::SummaryIndex;
use crate::asof::RowRange;
use crate::keys::{KeyTable, NO_KEY};

/// The times that one round reads.
pub(crate) struct Doubts<'a> {
    index: &'a SummaryIndex,
    keys: &'a KeyTable,
    round: u32,
    /// The last probe's key, and that key's witnesses.
    key: u32,
    witnesses: &'a [i128],
    /// The witnesses on each side of the last probe, and the times read around it so far.
    between: (i128, i128),
    read: (i128, i128),
    reaches: Vec<(u32, i128, i128)>,
}

impl<'a> Doubts<'a> {
    /// For probes with `keys`.
    pub fn new(index: &'a SummaryIndex, keys: &'a KeyTable, round: u32) -> Self {
        let (witnesses, between, read, reaches) = Default::default();
        Self { index, keys, round, key: NO_KEY, witnesses, between, read, reaches }
    }

    /// Adds a probe at `time` whose result lies from `min` to `max`, to judge by the rows seen.
    #[inline]
    pub fn add(&mut self, key: u32, time: i128, (min, max): (i128, i128)) {
        if key != self.key {
            (self.key, self.between) = (key, (0, 0));
            self.witnesses = self.index.witnesses(self.keys.key(key));
        }
        if let Some(earlier) = self.round.checked_sub(1) {
            if time <= self.between.0 || time >= self.between.1 {
                self.read = within_round(self.witnesses, time, earlier);
                // What lies around a witness is not what lies around its neighbours.
                self.between = match self.witnesses.binary_search(&time) {
                    Ok(_) => (0, 0),
                    Err(_) => within_round(self.witnesses, time, 0),
                };
            }
            if self.read.0 <= min && max <= self.read.1 {
                return;
            }
        }
        let (low, high) = within_round(self.witnesses, time, self.round);
        self.reaches.push((key, min.max(low), max.min(high)));
    }

    /// The rows to read, unless no probe is in doubt.
    pub fn finish(self) -> Option<Vec<RowRange>> {
        (!self.reaches.is_empty()).then(|| self.index.covering(self.keys, self.reaches))
    }
}

/// The times around `time` that `round` reads at most.
pub(crate) fn within_round(witnesses: &[i128], time: i128, round: u32) -> (i128, i128) {
    let skipped = 4_usize.saturating_pow(round) - 1;
    let earlier = &witnesses[..witnesses.partition_point(|&seen| seen < time)];
    let later = &witnesses[witnesses.partition_point(|&seen| seen <= time)..];
    let min = earlier.iter().nth_back(skipped).map_or(i128::MIN, |min| *min);
    (min, later.get(skipped).map_or(i128::MAX, |max| *max))
}

impl SummaryIndex {
    /// The rows within any of `reaches`: each a key's id in `keys`, a least and a greatest time.
    pub(crate) fn covering(
        &self,
        keys: &KeyTable,
        mut reaches: Vec<(u32, i128, i128)>,
    ) -> Vec<RowRange> {
        reaches.sort_unstable();
        reaches.dedup_by(|next, kept| {
            let overlaps = next.0 == kept.0 && next.1 <= kept.2;
            if overlaps {
                kept.2 = kept.2.max(next.2);
            }
            overlaps
        });
        let group = |key: u32| {
            reaches.partition_point(|it| it.0 < key)..reaches.partition_point(|it| it.0 <= key)
        };
        self.within_reach(keys, group, |at, _| (reaches[at].1, reaches[at].2))
    }
}
