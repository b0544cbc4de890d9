//! A regular grid of times, in the type of a time column.
//!
//! Tick `k` is `origin + k * step` in exact fractions, rounded once to the nearest value that the
//! column can hold. So a step that the column cannot hold, such as a 30th of a second, never drifts.

use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use arrow::array::{Array, ArrayRef};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::temporal_conversions::timestamp_ns_to_datetime;

use super::axis::{Kind, gcd};
use super::calendar::{Calendar, Zone};
use super::raw::{float_to_raw, raw_to_float};
use super::{Offset, RawTimes, TimeColumn, to_array};
use crate::{Decimal, Error, Result, Tolerance, Unit};

/// Tick numbers stay within this, so that no search overflows.
const FARTHEST_TICK: i128 = 1 << 120;

/// A place on a clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Nanoseconds since the Unix epoch.
    Timestamp(i64),
    /// A distance from the clock's zero.
    Elapsed(Offset),
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let timestamp = |_| {
            // SQL lets a time end at its minutes.
            let with_seconds = |_| string_to_timestamp_nanos(&format!("{}:00", text.trim()));
            string_to_timestamp_nanos(text.trim()).or_else(with_seconds).map(Self::Timestamp)
        };
        let expected = "expected a timestamp from 1678 to 2261, a duration or a number";
        text.parse().map(Self::Elapsed).or_else(timestamp).map_err(|_| Error::Duration(expected))
    }
}

impl Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timestamp(nanos) => timestamp_ns_to_datetime(*nanos).unwrap_or_default().fmt(f),
            Self::Elapsed(offset) => offset.fmt(f),
        }
    }
}

/// Ticks per second: a positive number, or a fraction such as `30000/1001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    ticks: Decimal,
    seconds: u32,
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (ticks, seconds) = text.split_once('/').unwrap_or((text, "1"));
        match (Decimal::parse(ticks.trim()), seconds.trim().parse()) {
            (Some(ticks), Ok(seconds @ 1..)) if ticks.digits > 0 => Ok(Self { ticks, seconds }),
            _ => Err(Error::Duration(
                "expected a positive number of ticks per second, such as 30 or '30000/1001'",
            )),
        }
    }
}

impl Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ticks.fmt(f)?;
        if self.seconds == 1 { Ok(()) } else { write!(f, "/{}", self.seconds) }
    }
}

/// The distance between two ticks.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Every(Offset),
    Rate(Rate),
}

/// A numerator and a positive denominator.
type Fraction = (i128, i128);

/// The ticks of a grid, as raw values of its column.
#[derive(Clone, Debug)]
pub struct Grid {
    column: TimeColumn,
    /// Tick `k` is `(origin + k * step) / parts`.
    origin: i128,
    step: i128,
    parts: i128,
    /// The least and the greatest raw value that a tick may have.
    limits: (i128, i128),
    /// Where ticks are days or months apart: their calendar, and a nanosecond in the units of `step`.
    /// `origin` and `step` then only say about where a tick is.
    calendar: Option<(Calendar, Fraction)>,
}

impl Grid {
    /// The grid with a tick at `origin`, or else at zero, from `start` to `stop` inclusive.
    pub fn new(
        column: TimeColumn,
        step: Step,
        origin: Option<Moment>,
        [start, stop]: [Option<Moment>; 2],
    ) -> Result<Self> {
        if matches!(step, Step::Every(Offset(_, 1..))) {
            return Self::in_zone(column, step, origin, [start, stop], None);
        }
        let place = |option, moment: Option<Moment>| {
            let length = moment.map(|moment| match moment {
                Moment::Timestamp(nanos) => Tolerance::Nanos(nanos),
                Moment::Elapsed(offset) => offset.0,
            });
            length.map(|length| column.length(option, length)).transpose()
        };
        let step = match step {
            Step::Every(every) => column.length("every", every.0)?,
            Step::Rate(rate @ Rate { ticks, seconds }) => {
                let nanos = i128::from(seconds) * Unit::Second.nanos();
                let nanos = nanos.checked_mul(10_i128.pow(ticks.scale));
                let nanos = nanos.ok_or_else(|| column.too_precise())?;
                column.nanos((nanos, ticks.digits), || format!("a rate of {rate} a second"))?
            }
        };
        if step.0 <= 0 || (column.kind != Kind::Float && step.0 < step.1) {
            let problem = "cannot hold times as close together as the grid's; choose a longer step";
            return Err(Error::unfit(&column.label, &column.data_type, problem));
        }
        let origin = place("origin", origin)?.unwrap_or((0, 1));
        let whole = || {
            let parts = (step.1 / gcd(step.1, origin.1)).checked_mul(origin.1)?;
            let [origin, step] =
                [origin, step].map(|(top, bottom)| top.checked_mul(parts / bottom));
            // Any 64-bit time must fit beside the denominator.
            (parts < 1 << 62).then_some((origin?, step?, parts))
        };
        let (origin, step, parts) = whole().ok_or_else(|| column.too_precise())?;
        let limit = |(top, bottom): Fraction, up: i128| match column.kind {
            Kind::Float => column.nearest(top, bottom),
            _ => top.div_euclid(bottom) + up * top.rem_euclid(bottom).signum(),
        };
        let (start, stop) = (place("start", start)?, place("stop", stop)?);
        let limits =
            (start.map_or(i128::MIN, |it| limit(it, 1)), stop.map_or(i128::MAX, |it| limit(it, 0)));
        if let (Some(start), Some(stop)) = (start, stop)
            && limit(start, 0) > limit(stop, 0)
        {
            return Err(Error::Duration("'start' is after 'stop'; swap them"));
        }
        Ok(Self { column, origin, step, parts, limits, calendar: None })
    }

    /// Like [`Self::new`], where days, weeks and months are those of `zone`, or else of UTC. Without
    /// an `origin`, a Monday's midnight is on the grid or, if it counts months, a year's first.
    pub fn in_zone(
        column: TimeColumn,
        step: Step,
        origin: Option<Moment>,
        limits: [Option<Moment>; 2],
        zone: Option<&Zone>,
    ) -> Result<Self> {
        use arrow::datatypes::DataType::{Date32, Date64};
        if column.kind == Kind::Elapsed {
            let problem = "has no dates, so it has no time zone and no months";
            return Err(Error::unfit(&column.label, &column.data_type, problem));
        }
        // A date is the same in every zone.
        let zone = zone.filter(|_| !matches!(column.data_type, Date32 | Date64));
        let nanosecond = column.nanos((1, 1), || "a calendar".into())?;
        let given = match origin {
            None => None,
            Some(Moment::Timestamp(nanos)) => Some(nanos),
            Some(Moment::Elapsed(offset)) => {
                let (top, bottom) = column.length("origin", offset.0)?;
                let nanos = top.saturating_mul(nanosecond.1) / bottom.saturating_mul(nanosecond.0);
                Some(i64::try_from(nanos).map_err(|_| column.too_precise())?)
            }
        };
        let every = if let Step::Every(every) = step { every } else { Offset::ZERO };
        let calendar = Calendar::new(every, zone, given);
        let origin = origin.or(Some(Moment::Timestamp(calendar.nanos(0) as i64)));
        let Some(nanos) = calendar.step() else { return Self::new(column, step, origin, limits) };
        let nanos =
            i64::try_from(nanos).map_err(|_| Error::Duration("a step is at most 292 years"))?;
        let mean = Step::Every(Offset(Tolerance::Nanos(nanos), 0));
        Ok(Self {
            calendar: Some((calendar, nanosecond)),
            ..Self::new(column, mean, origin, limits)?
        })
    }

    /// The raw times from the last tick that is not after `raw` up to the next.
    pub fn bar(&self, raw: i128) -> Range<i128> {
        let next = self.first_from(raw.saturating_add(1));
        self.raw(next - 1)..self.raw(next)
    }

    /// For each of `times`, the tick that starts its bar.
    pub fn floor(&self, times: &dyn Array) -> Result<ArrayRef> {
        let raw = RawTimes::read(times)?;
        let start = |row| raw.get(row).map_or(0, |time| self.bar(time).start);
        to_array((0..raw.len()).map(start), raw.nulls.clone(), &self.column.data_type)
    }

    /// The numbers of the ticks from raw time `first` to `last`, inclusive.
    pub fn between(&self, first: i128, last: i128) -> Range<i128> {
        let (first, last) = (first.max(self.limits.0), last.min(self.limits.1));
        if first > last {
            return 0..0;
        }
        self.first_from(first)..self.first_from(last.saturating_add(1))
    }

    /// The times of runs of ticks, one run after the other.
    pub fn times(&self, runs: &[Range<i128>]) -> Result<ArrayRef> {
        let mut raw = Vec::new();
        for run in runs {
            if self.column.kind == Kind::Float || self.calendar.is_some() {
                raw.extend(run.clone().map(|tick| self.raw(tick)));
                continue;
            }
            // Carrying the remainder along spares a division per tick.
            let top = self.numerator(run.start).saturating_add(self.parts / 2);
            let (mut whole, mut rest) = (top.div_euclid(self.parts), top.rem_euclid(self.parts));
            let step = (self.step / self.parts, self.step % self.parts);
            raw.extend((0..(run.end - run.start) as usize).map(|_| {
                let (time, carry) = (whole, rest + step.1 >= self.parts);
                whole = whole.saturating_add(step.0 + i128::from(carry));
                rest += step.1 - if carry { self.parts } else { 0 };
                time
            }));
        }
        self.column_of(raw)
    }

    /// Raw times in the column's type.
    pub fn column_of(&self, raw: Vec<i128>) -> Result<ArrayRef> {
        to_array(raw.into_iter(), None, &self.column.data_type)
    }

    fn numerator(&self, tick: i128) -> i128 {
        tick.saturating_mul(self.step).saturating_add(self.origin)
    }

    fn raw(&self, tick: i128) -> i128 {
        match &self.calendar {
            Some((calendar, (top, bottom))) => {
                self.column.nearest(calendar.nanos(tick).saturating_mul(*top), *bottom)
            }
            None => self.column.nearest(self.numerator(tick), self.parts),
        }
    }

    /// The first tick that is not before `raw`: a guess in floats, then an exact search around it.
    fn first_from(&self, raw: i128) -> i128 {
        let float = self.column.kind == Kind::Float;
        let time = if float { raw_to_float(raw as i64) } else { raw as f64 };
        let guess = (time * self.parts as f64 - self.origin as f64) / self.step as f64;
        let guess = (guess as i128).clamp(-FARTHEST_TICK, FARTHEST_TICK);
        let (mut low, mut high, mut stride) = (guess - 1, guess, 1);
        while low > -FARTHEST_TICK && self.raw(low) >= raw {
            (low, stride) = (low - stride, 2 * stride);
        }
        while high < FARTHEST_TICK && self.raw(high) < raw {
            (high, stride) = (high + stride, 2 * stride);
        }
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            *(if self.raw(middle) >= raw { &mut high } else { &mut low }) = middle;
        }
        high
    }
}

impl TimeColumn {
    /// A length in raw steps, or for a float column in its own numbers.
    fn length(&self, option: &'static str, length: Tolerance) -> Result<Fraction> {
        match length {
            _ if Offset(length, 0).signum() == 0 => Ok((0, 1)),
            Tolerance::Nanos(nanos) => {
                self.nanos((nanos.into(), 1), || format!("'{option}' as a duration"))
            }
            Tolerance::Bare(number) if self.is_numeric() => {
                self.scaled((number.digits, 10_i128.pow(number.scale)), 1)
            }
            Tolerance::Bare(number) => {
                let reason = "the time column is not a plain number";
                Err(Error::BareLength { option, length: number.to_string(), reason })
            }
        }
    }

    fn nanos(&self, nanos: Fraction, meets: impl FnOnce() -> String) -> Result<Fraction> {
        let (column, data_type) = (self.label.clone(), self.data_type.clone());
        let missing = || Error::MissingUnit { column, data_type, meets: meets() };
        self.scaled(nanos, self.unit.ok_or_else(missing)?)
    }

    /// `length / unit` in steps of the column's last decimal.
    fn scaled(&self, (top, bottom): Fraction, unit: i128) -> Result<Fraction> {
        let reduced = |top: i128, bottom: i128| {
            let common = gcd(top, bottom).abs();
            (top / common, bottom / common)
        };
        let exact = || {
            let power = |exponent: i32| 10_i128.checked_pow(exponent.max(0) as u32);
            let (up, down) = reduced(power(self.scale)?, unit.checked_mul(power(-self.scale)?)?);
            Some(reduced(top.checked_mul(up)?, bottom.checked_mul(down)?))
        };
        exact().ok_or_else(|| self.too_precise())
    }

    /// The raw value nearest to `top / bottom`.
    fn nearest(&self, top: i128, bottom: i128) -> i128 {
        if self.kind != Kind::Float {
            return top.saturating_add(bottom / 2).div_euclid(bottom);
        }
        let value = match top.unsigned_abs() < 1 << 53 {
            true => top as f64 / bottom as f64,
            false => (top / bottom) as f64 + (top % bottom) as f64 / bottom as f64,
        };
        let single = self.data_type == arrow::datatypes::DataType::Float32;
        float_to_raw(if single { f64::from(value as f32) } else { value }).into()
    }

    fn too_precise(&self) -> Error {
        let problem = "cannot have a grid with so many digits; round the step and the origin";
        Error::unfit(&self.label, &self.data_type, problem)
    }
}
