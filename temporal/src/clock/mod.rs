//! Clocks: for each key, the offset and the drift that put its times on another clock.
//!
//! A time `t` is matched as `t + offset + drift * (t - origin)`. [`Clocks`] applies that, and
//! [`Arrivals`] and [`Signals`] estimate it.

mod apply;
mod arrival;
mod correlate;
mod curve;
mod signals;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{SortColumn, concat, lexsort_to_indices, take};

pub use apply::{Clocks, RunClocks};
pub use arrival::Arrivals;
pub use signals::Signals;

use crate::Result;
use crate::asof::Events;
use crate::keys::{KeyTable, NO_KEY, mask, reduce};
use crate::time::Stamps;

const NANOS_PER_SECOND: f64 = 1e9;
const MILLION: f64 = 1e6;
/// No oscillator is off by more than this, so a fit that says so has found something else.
const MAX_DRIFT: f64 = 0.01;

/// What was found of one key's clock.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Estimate {
    pub offset_seconds: f64,
    pub drift_ppm: f64,
    /// About how far off a moved time can be, in seconds.
    pub error: f64,
    /// Whether the data leaves no real doubt about it.
    pub confident: bool,
    /// In nanoseconds.
    origin: i128,
}

/// A row for each key, in the keys' order.
#[non_exhaustive]
pub struct Estimates {
    pub keys: Vec<ArrayRef>,
    /// In the fine type of the times that are moved.
    pub origins: ArrayRef,
    /// `None` where the key's rows allow no estimate at all.
    pub found: Vec<Option<Estimate>>,
}

/// Numbers keys, and keeps the values of each.
#[derive(Default)]
struct Keys {
    table: KeyTable,
    /// For each batch that had new keys, their values in each column.
    values: Vec<Vec<ArrayRef>>,
}

impl Keys {
    fn number(&mut self, events: &Events) -> Result<Vec<u32>> {
        let known = self.table.len();
        let ids = reduce(&events.keys, events.times.len(), |key| self.table.intern(key))?;
        let mut rows = vec![0; self.table.len() - known];
        if !rows.is_empty() {
            for (row, &id) in
                (0..).zip(&ids).filter(|it| *it.1 != NO_KEY && *it.1 as usize >= known)
            {
                rows[id as usize - known] = row;
            }
            let rows = UInt32Array::from(rows);
            let values = events.keys.iter().map(|key| take(key, &rows, None));
            self.values.push(values.collect::<Result<_, _>>()?);
        }
        Ok(ids)
    }

    /// The key and the nanoseconds of each row of `events`. One without a time has no key.
    fn timed(&mut self, stamps: &Stamps, events: &Events) -> Result<(Vec<u32>, Vec<i128>)> {
        let (mut ids, (times, nulls)) = (self.number(events)?, stamps.read(&events.times)?);
        mask(&mut ids, nulls.as_ref());
        Ok((ids, times))
    }

    /// `found`, which is by the keys' numbers, with those keys and in their order.
    fn estimates(&self, stamps: &Stamps, mut found: Vec<Option<Estimate>>) -> Result<Estimates> {
        let mut keys = Vec::new();
        for at in 0..self.values.first().map_or(0, Vec::len) {
            keys.push(concat(&Vec::from_iter(self.values.iter().map(|batch| batch[at].as_ref())))?);
        }
        if !keys.is_empty() {
            let column = |it: &ArrayRef| SortColumn { values: it.clone(), options: None };
            let order = lexsort_to_indices(&Vec::from_iter(keys.iter().map(column)), None)?;
            keys = keys.iter().map(|key| take(key, &order, None)).collect::<Result<_, _>>()?;
            found = order.values().iter().map(|&at| found[at as usize]).collect();
        }
        let origins = found.iter().map(|it| it.map_or(0, |it| it.origin)).collect();
        let origins = stamps.write(origins, Some(found.iter().map(Option::is_some).collect()))?;
        Ok(Estimates { keys, origins, found })
    }
}

/// The middle one of `values`, which it reorders.
pub(crate) fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
