//! Each key's first and last time, from summaries where they list the key.

use std::ops::Range;

use super::{Interval, Summary};
use crate::Result;
use crate::asof::Events;
use crate::keys::{KeyTable, reduce};
use crate::time::RawTimes;

/// Where one key's rows are.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The position of its first row.
    pub row: u64,
    /// Its least raw time.
    pub first: i128,
    /// Its greatest raw time.
    pub last: i128,
}

/// Collects the [`Extent`] of every key of a member.
#[derive(Default)]
pub struct Extents {
    keys: KeyTable,
    found: Vec<(u64, Interval)>,
}

impl Extents {
    /// Takes in the summary of the rows from `first_row`. Returns those whose keys it does not
    /// list, which must be pushed.
    pub fn add(&mut self, summary: &Summary, first_row: u64) -> Vec<Range<u64>> {
        let ids: Vec<u32> = summary.keys.iter().map(|key| self.keys.intern(key)).collect();
        let mut unlisted = Vec::new();
        for span in &summary.spans {
            let [start, end] = [span.rows.start, span.rows.end].map(|it| first_row + u64::from(it));
            match span.key {
                Some(key) => self.cover(ids[key as usize], start, span.times),
                None => unlisted.push(start..end),
            }
        }
        unlisted
    }

    /// Takes in the rows from `first_row`.
    pub fn push(&mut self, events: &Events, first_row: u64) -> Result<()> {
        let times = RawTimes::read(&events.times)?;
        let ids = reduce(&events.keys, times.len(), |key| self.keys.intern(key))?;
        for (row, id) in ids.into_iter().enumerate() {
            let time = times.get(row).map_or(Interval::EMPTY, |at| Interval { min: at, max: at });
            self.cover(id, first_row + row as u64, time);
        }
        Ok(())
    }

    /// The keys that have any time, in the order of their first rows.
    pub fn finish(mut self) -> Vec<Extent> {
        self.found.retain(|(_, times)| !times.is_empty());
        self.found.sort_unstable_by_key(|(row, _)| *row);
        let extent =
            |(row, times): (u64, Interval)| Extent { row, first: times.min, last: times.max };
        self.found.into_iter().map(extent).collect()
    }

    fn cover(&mut self, id: u32, row: u64, times: Interval) {
        self.found.resize(self.keys.len(), (u64::MAX, Interval::EMPTY));
        if let Some((first_row, known)) = self.found.get_mut(id as usize) {
            *first_row = row.min(*first_row);
            known.cover(times);
        }
    }
}
