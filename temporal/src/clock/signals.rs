//! Collects two measurements of one motion by key, to estimate the clock between them.
//!
//! A key's samples are needed together, so the keys are shared between as many passes as it takes.

use arrow::array::Array;

use super::correlate::align;
use super::curve::Curve;
use super::{Estimate, Estimates, Keys, NANOS_PER_SECOND};
use crate::Result;
use crate::asof::Events;
use crate::interpolate::doubles;
use crate::keys::NO_KEY;
use crate::time::{Side, Stamps};

/// Both sides' samples. Each pass feeds all rows of both, in any order.
pub struct Signals {
    stamps: [Stamps; 2],
    keys: Keys,
    /// For each key of this pass, each side's nanoseconds and values.
    samples: Vec<[Vec<(i64, f64)>; 2]>,
    held: usize,
    capacity: usize,
    /// The keys from this one on are left for a later pass.
    end: usize,
    found: Vec<Option<Estimate>>,
}

impl Signals {
    /// What one sample takes, while it is held and while it is fitted.
    pub const SAMPLE_BYTES: u64 = 128;

    /// No samples yet. It holds `capacity` of them at once.
    pub fn new(stamps: [Stamps; 2], capacity: usize) -> Self {
        let (keys, samples, found) = Default::default();
        Self { stamps, keys, samples, held: 0, capacity, end: usize::MAX, found }
    }

    /// Takes in some rows of `side`. Returns whether it is still within its capacity, which it can
    /// only leave for a single key.
    pub fn feed(&mut self, side: Side, events: &Events, values: &dyn Array) -> Result<bool> {
        let (ids, times) = self.keys.timed(&self.stamps[side as usize], events)?;
        let start = self.found.len();
        self.samples.resize_with(self.keys.table.len().min(self.end) - start, Default::default);
        for ((id, time), value) in ids.into_iter().zip(times).zip(&doubles(values)?) {
            if id != NO_KEY
                && let Some(at) = (id as usize).checked_sub(start)
                && let Some(samples) = self.samples.get_mut(at)
                && let (Ok(time), Some(value)) =
                    (time.try_into(), value.filter(|it| it.is_finite()))
            {
                samples[side as usize].push((time, value));
                self.held += 1;
            }
        }
        while self.held > self.capacity && self.samples.len() > 1 {
            self.held -= self.samples.pop().map_or(0, |[left, right]| left.len() + right.len());
            self.end = start + self.samples.len();
        }
        Ok(self.held <= self.capacity)
    }

    /// Ends a pass by estimating its keys' clocks, up to `max_offset` seconds. Returns whether keys are
    /// left for another.
    pub fn next_pass(&mut self, max_offset: f64, has_drift: bool) -> bool {
        for [left, right] in std::mem::take(&mut self.samples) {
            let zero = right.iter().map(|sample| sample.0).min().unwrap_or(0);
            let curves = Curve::new(left, zero).zip(Curve::new(right, zero));
            let found =
                curves.and_then(|(left, right)| align(&left, &right, max_offset, has_drift));
            self.found.push(found.map(|(estimate, seconds)| Estimate {
                origin: i128::from(zero) + (seconds * NANOS_PER_SECOND) as i128,
                ..estimate
            }));
        }
        (self.held, self.end) = (0, usize::MAX);
        self.found.len() < self.keys.table.len()
    }

    /// The clock of each key, whose origin is the time at which its offset is best known.
    pub fn finish(self) -> Result<Estimates> {
        self.keys.estimates(&self.stamps[1], self.found)
    }
}
