//! Finds the rows that can pass a filter on the summarized columns.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use super::{Interval, KeyOrder, Span, Summary, coalesce};
use crate::Result;
use crate::keys::{part, reduce};
use crate::time::RawTimes;

/// More allowed keys than this are not sorted for each summary that has key ranges.
const MAX_SORTED_KEYS: usize = 1 << 14;

/// What a filter demands of the key columns and the time column. Values have the column's type.
#[derive(Clone, Debug)]
pub struct Bounds {
    key_columns: usize,
    /// Key columns, each with the canonical values of which it must have one.
    keys: Vec<(usize, HashSet<Box<[u8]>>)>,
    times: Option<Interval>,
}

impl Bounds {
    /// Bounds that every row is within, for summaries of that many key columns.
    pub fn new(key_columns: usize) -> Self {
        Self { key_columns, keys: Vec::new(), times: None }
    }

    /// Demands that key column `column` has one of `values`.
    pub fn key_in(&mut self, column: usize, values: &[ArrayRef]) -> Result<()> {
        let mut allowed = HashSet::new();
        for value in values {
            reduce(std::slice::from_ref(value), value.len(), |key| {
                allowed.insert(key.into()).into()
            })?;
        }
        self.keys.push((column, allowed));
        Ok(())
    }

    /// Demands a time from `min` to `max`, inclusive, each given as an array of one value.
    pub fn time_between(&mut self, min: Option<&dyn Array>, max: Option<&dyn Array>) -> Result<()> {
        let raw = |end: Option<&dyn Array>| -> Result<Option<i128>> {
            Ok(end.map(RawTimes::read).transpose()?.and_then(|times| times.get(0)))
        };
        let (min, max) = (raw(min)?.unwrap_or(i128::MIN), raw(max)?.unwrap_or(i128::MAX));
        self.times = Some(self.times.unwrap_or(Interval::ALL).within(Interval { min, max }));
        Ok(())
    }

    /// Whether anything is demanded.
    pub fn restricts(&self) -> bool {
        !self.keys.is_empty() || self.times.is_some()
    }

    /// The least and the greatest raw time that is allowed.
    pub fn times(&self) -> (i128, i128) {
        let times = self.times.unwrap_or(Interval::ALL);
        (times.min, times.max)
    }

    /// Whether each of `rows` keys is allowed. One with a NULL may be.
    pub fn allows(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<bool>> {
        let allowed = reduce(keys, rows, |key| self.allows_key(key).into())?;
        Ok(allowed.into_iter().map(|allowed| allowed != 0).collect())
    }

    fn allows_key(&self, key: &[u8]) -> bool {
        self.keys.iter().all(|(column, allowed)| {
            part(key, *column, self.key_columns).is_none_or(|value| allowed.contains(value))
        })
    }
}

impl Summary {
    /// Ordered, disjoint ranges that hold every row within `bounds`.
    pub fn rows_within(&self, bounds: &Bounds) -> Vec<Range<u32>> {
        // A row with a NULL in any key column has no span, so spans can be trusted only if the
        // bounds rule such rows out, which they do for the columns that they name.
        let named = |column| bounds.keys.iter().any(|(named, _)| *named == column);
        let mut candidates: Vec<Range<u32>> = Vec::new();
        if !bounds.keys.is_empty() {
            let allowed: Vec<bool> = self.keys.iter().map(|key| bounds.allows_key(key)).collect();
            let allows = |key: Option<u32>| key.is_none_or(|key| allowed[key as usize]);
            if (0..bounds.key_columns).all(named) {
                // A zone of floats with NaN is open-ended, though its spans' times are not.
                let timely = |span: &&Span| {
                    bounds.times.is_none_or(|times| span.times.overlaps(times))
                        || self.zones[self.zones_of(&span.rows)].contains(&Interval::ALL)
                };
                let first = bounds.keys.iter().find(|(column, _)| *column == 0);
                let first = first.filter(|(_, values)| values.len() <= MAX_SORTED_KEYS);
                let sorted = OnceCell::new();
                let keys = |order: KeyOrder| {
                    let values = first?.1.iter().map(|value| &**value);
                    Some(sorted.get_or_init(|| order.sorted(values)))
                };
                for span in self.spans.iter().filter(|span| allows(span.key)).filter(timely) {
                    match span.key {
                        Some(_) => candidates.push(span.rows.clone()),
                        None => candidates.extend(self.rows_with(&span.rows, keys)),
                    }
                }
            } else {
                let mut start = 0;
                for span in self.spans.iter().filter(|span| span.pure && !allows(span.key)) {
                    candidates.push(start..span.rows.start);
                    start = span.rows.end;
                }
                candidates.push(start..self.rows);
            }
        } else {
            candidates.push(0..self.rows);
        }
        candidates.retain(|rows| !rows.is_empty());
        coalesce(&mut candidates);

        let Some(times) = bounds.times else { return candidates };
        let mut kept = Vec::new();
        for rows in candidates {
            for zone in self.zones_of(&rows).filter(|&zone| self.zones[zone].overlaps(times)) {
                let zone = self.rows_of(zone);
                kept.push(zone.start.max(rows.start)..zone.end.min(rows.end));
            }
        }
        coalesce(&mut kept);
        kept
    }
}
