//! Turns an axis's ticks into numbers and text that people read.

use crate::format_duration;

const NANOS_PER_SECOND: f64 = 1e9;

/// The length of a tick, which is `step / per` nanoseconds, or of the columns' own numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ruler {
    pub has_unit: bool,
    pub step: f64,
    pub per: f64,
}

impl Ruler {
    /// `ticks` in seconds, or in the columns' own numbers.
    pub fn measure(self, ticks: f64) -> f64 {
        ticks * self.step / (self.per * if self.has_unit { NANOS_PER_SECOND } else { 1.0 })
    }

    /// A tolerance, as a user would give it, that a distance of `ticks` is within.
    pub fn tolerance(self, ticks: f64) -> String {
        // From here on a float skips whole numbers, so the distance may have been rounded down.
        const WHOLE: f64 = (1_u64 << 53) as f64;
        let slack = if ticks * self.step < WHOLE { 1.0 } else { 1.0 + 4.0 * f64::EPSILON };
        let length = ticks * self.step / self.per * slack;
        if self.has_unit { format_duration(length.ceil() as i128) } else { length.to_string() }
    }

    /// A result of [`Self::measure`] to three digits, with its unit.
    pub fn label(self, length: f64) -> String {
        let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")];
        let fitting = units.into_iter().find(|(unit, _)| length.abs() >= *unit);
        let (unit, name) = if self.has_unit { fitting.unwrap_or(units[0]) } else { (1.0, "") };
        let rounded: f64 = format!("{:.2e}", length / unit).parse().unwrap_or(length);
        format!("{rounded}{name}")
    }
}
