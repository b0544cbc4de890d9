//! Moves times by the clocks of their keys.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::util::display::array_value_to_string;

use super::{MILLION, NANOS_PER_SECOND};
use crate::asof::{Events, RowRange};
use crate::interpolate::doubles;
use crate::keys::{KeyTable, NO_KEY, reduce, runs};
use crate::summary::SummaryIndex;
use crate::time::{Raw, RawTimes, Stamps, to_array};
use crate::{Error, Result};

/// One key's clock. The default moves nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    /// In nanoseconds.
    offset: i128,
    origin: i128,
    drift: f64,
}

impl Clock {
    /// The drift over `elapsed` nanoseconds, to the nearest one. `f64::round` would be a call.
    #[inline]
    fn drifted(&self, elapsed: f64) -> i64 {
        let drifted = self.drift * elapsed;
        (drifted + 0.5_f64.next_down().copysign(drifted)) as i64
    }

    /// What it adds to `time`. This only rises or only falls with the time.
    #[inline]
    pub fn shift(&self, time: i128) -> i128 {
        let elapsed = time.saturating_sub(self.origin);
        let elapsed = i64::try_from(elapsed).map_or_else(|_| elapsed as f64, |it| it as f64);
        self.offset.saturating_add(self.drifted(elapsed).into())
    }

    #[inline]
    pub fn moved(&self, time: i128) -> i128 {
        time.saturating_add(self.shift(time))
    }

    /// Whether no two times that are at most as far from its origin as `time` change places. A
    /// negative drift can swap neighbours where floats are too coarse for nanoseconds.
    pub fn keeps_order_at(&self, time: i128) -> bool {
        let step = (time.saturating_sub(self.origin) as f64 * f64::EPSILON).abs().max(1.0);
        -self.drift * step < 0.25
    }

    /// Moves raw `times` of `factor` nanoseconds each. `None` if any step leaves 64 bits.
    #[inline]
    fn move_narrow(&self, times: &mut [i64], factor: i64) -> Option<()> {
        let (origin, offset) = (i64::try_from(self.origin).ok()?, i64::try_from(self.offset).ok()?);
        for time in times {
            let nanos = time.checked_mul(factor)?;
            let drifted = self.drifted(nanos.checked_sub(origin)? as f64);
            *time = nanos.checked_add(offset)?.checked_add(drifted)?;
        }
        Some(())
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
        let ids = reduce(&events.keys, events.times.len(), |key| self.keys.find(key))?;
        moved(stamps, &events.times, || runs(&ids).map(|(id, rows)| (self.numbered(id), rows)))
    }

    /// The clocks of `ranges`, if `index` knows the one key of each. No key column is then needed.
    pub fn of_ranges(&self, ranges: &[RowRange], index: &SummaryIndex) -> Option<RunClocks> {
        let mut end = 0;
        let run = |range: &RowRange| {
            let key = index.key_at(range.rows.start).filter(|_| !range.needs_keys())?;
            let start = end;
            end += (range.rows.end - range.rows.start) as usize;
            Some((self.of(key), start..end))
        };
        ranges.iter().map(run).collect::<Option<_>>().map(RunClocks)
    }

    pub(crate) fn of(&self, key: &[u8]) -> Clock {
        self.numbered(self.keys.find(key))
    }

    /// Every clock, with that of the keys that have none.
    pub(crate) fn all(&self) -> impl Iterator<Item = Clock> {
        self.clocks.iter().copied().chain([Clock::default()])
    }

    #[inline]
    fn numbered(&self, id: u32) -> Clock {
        self.clocks.get(id as usize).copied().unwrap_or_default()
    }
}

/// The clock of each run of some consecutive rows.
pub struct RunClocks(Vec<(Clock, Range<usize>)>);

impl RunClocks {
    /// The `times` of those rows, as [`Clocks::moved`] gives them.
    pub fn moved(&self, stamps: &Stamps, times: &dyn Array) -> Result<ArrayRef> {
        moved(stamps, times, || self.0.iter().cloned())
    }
}

fn moved<Runs: Iterator<Item = (Clock, Range<usize>)>>(
    stamps: &Stamps,
    times: &dyn Array,
    runs: impl Fn() -> Runs,
) -> Result<ArrayRef> {
    if let Some(factor) = stamps.narrow_factor()
        && let RawTimes { values: Raw::Narrow(raw), nulls } = RawTimes::read(times)?
    {
        let mut nanos = raw.to_vec();
        if runs().all(|(clock, rows)| clock.move_narrow(&mut nanos[rows], factor).is_some()) {
            return to_array(nanos.into_iter().map(i128::from), nulls, &stamps.fine_type());
        }
    }
    let (mut nanos, nulls) = stamps.read(times)?;
    for (clock, rows) in runs() {
        nanos[rows].iter_mut().for_each(|time| *time = clock.moved(*time));
    }
    stamps.write(nanos, nulls)
}
