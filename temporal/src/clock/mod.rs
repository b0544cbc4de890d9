//! Clocks: for each key, the offset and the drift that put its times on another clock.
//!
//! A time `t` is matched as `t + offset + drift * (t - origin)`. [`Clocks`] applies that, and
//! [`Arrivals`] and [`Signals`] estimate it.

mod arrival;
mod correlate;
mod curve;
mod signals;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{SortColumn, concat, lexsort_to_indices, take};
use arrow::util::display::array_value_to_string;

pub use arrival::Arrivals;
pub use signals::Signals;

use crate::asof::Events;
use crate::interpolate::doubles;
use crate::keys::{KeyTable, NO_KEY, mask, reduce};
use crate::time::Stamps;
use crate::{Error, Result};

const NANOS_PER_SECOND: f64 = 1e9;
const MILLION: f64 = 1e6;
/// No oscillator is off by more than this, so a fit that says so has found something else.
const MAX_DRIFT: f64 = 0.01;

/// One key's clock.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    /// In nanoseconds.
    offset: i128,
    origin: i128,
    drift: f64,
}

impl Clock {
    #[inline]
    fn moved(&self, time: i128) -> i128 {
        let elapsed = time.saturating_sub(self.origin);
        let elapsed = i64::try_from(elapsed).map_or_else(|_| elapsed as f64, |it| it as f64);
        let drifted = (self.drift * elapsed).round() as i64;
        time.saturating_add(self.offset).saturating_add(drifted.into())
    }
}

/// The clock of each key. It holds all of them.
#[derive(Default)]
pub struct Clocks {
    keys: KeyTable,
    clocks: Vec<Clock>,
}

impl Clocks {
    /// Adds some rows of clocks. A missing or NULL value is zero, and NULL is no key.
    pub fn push(
        &mut self,
        keys: &[ArrayRef],
        offset_seconds: &dyn Array,
        drift_ppm: Option<&ArrayRef>,
        origins: Option<(&Stamps, &ArrayRef)>,
    ) -> Result<()> {
        let offsets = doubles(offset_seconds)?;
        let drifts = drift_ppm.map(|values| doubles(values)).transpose()?;
        let origins = origins.map(|(stamps, values)| stamps.read(values)).transpose()?;
        let ids = reduce(keys, offsets.len(), |key| self.keys.intern(key))?;
        let mut added = vec![None; self.keys.len() - self.clocks.len()];
        for (row, id) in ids.into_iter().enumerate().filter(|(_, id)| *id != NO_KEY) {
            let [offset, drift] = [Some(&offsets), drifts.as_ref()]
                .map(|values| values.filter(|it| it.is_valid(row)).map_or(0.0, |it| it.value(row)));
            let place = (id as usize).checked_sub(self.clocks.len());
            let problem = match place.filter(|&at| added[at].is_none()) {
                None => "is given more than once; keep one row for each key",
                _ if !offset.is_finite() || !drift.is_finite() => {
                    "is not a finite number; correct it or remove its row"
                }
                _ if drift <= -MILLION => {
                    "has a drift that stops or reverses time; 'drift_ppm' must be above -1,000,000"
                }
                Some(at) => {
                    let origin = origins.as_ref().map_or(0, |(nanos, _)| nanos[row]);
                    let offset = (offset * NANOS_PER_SECOND).round() as i128;
                    added[at] = Some(Clock { offset, origin, drift: drift / MILLION });
                    continue;
                }
            };
            let parts = keys.iter().map(|column| array_value_to_string(column, row));
            let key = match parts.collect::<Result<Vec<_>, _>>()? {
                parts if parts.is_empty() => "a join without keys".into(),
                parts => format!("key '{}'", parts.join("', '")),
            };
            return Err(Error::Clock { key, problem });
        }
        self.clocks.extend(added.into_iter().map(Option::unwrap_or_default));
        Ok(())
    }

    /// The times of `events` by their keys' clocks, in the fine type of their `stamps`.
    pub fn moved(&self, stamps: &Stamps, events: &Events) -> Result<ArrayRef> {
        let (mut times, nulls) = stamps.read(&events.times)?;
        let ids = reduce(&events.keys, times.len(), |key| self.keys.find(key))?;
        for (time, id) in times.iter_mut().zip(ids) {
            if let Some(clock) = self.clocks.get(id as usize) {
                *time = clock.moved(*time);
            }
        }
        stamps.write(times, nulls)
    }
}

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
