//! Signed lengths of time, and how they move ticks along an axis.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Axis;
use super::raw::{float_to_raw, raw_to_float};
use crate::{Decimal, Error, Result, Tolerance, parse_duration};

/// The mean length of a month in nanoseconds.
pub(super) const MONTH: i64 = 2_629_746_000_000_000;

/// A length of time of either sign: a duration, or a number in a numeric column's own units.
/// The step of a grid can also be some months.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offset(pub(crate) Tolerance, pub(super) u32);

impl Offset {
    /// No time at all, in any unit.
    pub const ZERO: Self = Self(Tolerance::Nanos(0), 0);

    /// Reads the step of a grid, which may be months or years, as in `3 months` or `1y`.
    pub fn parse_step(text: &str) -> Result<Self> {
        let text = text.trim();
        let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
        let months = match unit.to_lowercase().as_str() {
            "mo" | "mon" | "mons" | "month" | "months" => 1,
            "y" | "year" | "years" => 12,
            _ => return text.parse(),
        };
        match count.trim().parse::<u16>() {
            Ok(count @ 1..) => Ok(Self(Tolerance::Nanos(MONTH), u32::from(count) * months)),
            _ => Err(Error::Duration("expected a positive whole number of months or years")),
        }
    }

    /// The same length in the other direction.
    pub fn negated(self) -> Self {
        let length = match self.0 {
            Tolerance::Nanos(nanos) => Tolerance::Nanos(-nanos),
            Tolerance::Bare(it) => Tolerance::Bare(Decimal { digits: -it.digits, ..it }),
        };
        Self(length, self.1)
    }

    /// The length in nanoseconds, unless it is a bare number or some months.
    pub fn nanos(self) -> Option<i64> {
        self.0.nanos().filter(|_| self.1 == 0)
    }

    /// -1, 0 or 1.
    pub fn signum(self) -> i128 {
        match self.0 {
            Tolerance::Nanos(nanos) => nanos.signum().into(),
            Tolerance::Bare(number) => number.digits.signum(),
        }
    }
}

impl FromStr for Offset {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(
            match Decimal::parse(text.trim()) {
                Some(number) => Tolerance::Bare(number),
                None => Tolerance::Nanos(parse_duration(text)? as i64),
            },
            0,
        ))
    }
}

impl Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 > 0 { write!(f, "{}mo", self.1) } else { self.0.fmt(f) }
    }
}

/// The lengths that an operator moves times by. An axis chooses a tick that divides them all.
#[derive(Clone, Debug, Default)]
pub struct Shifts {
    /// Added to every right time.
    pub right: Option<Offset>,
    /// If there are any, each left row comes once per offset (see [`crate::offsets::repeat`]), and
    /// each copy is moved by its own.
    pub offsets: Vec<Offset>,
    /// How far a window reaches back.
    pub before: Option<Offset>,
    /// How far a window reaches ahead.
    pub after: Option<Offset>,
}

impl Shifts {
    /// Each length with the name of its option: `right`, `before`, `after`, then the offsets.
    pub(super) fn named(&self) -> impl Iterator<Item = (&'static str, Offset)> {
        let single = [("right_offset", self.right), ("before", self.before), ("after", self.after)];
        let single = single.map(|(name, length)| (name, length.unwrap_or(Offset::ZERO)));
        single.into_iter().chain(self.offsets.iter().map(|&offset| ("offsets", offset)))
    }
}

/// An [`Offset`] on an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    Ticks(i128),
    Float(f64),
}

impl Length {
    pub fn is_zero(self) -> bool {
        self == Self::Ticks(0) || self == Self::Float(0.0)
    }

    pub fn times(self, factor: i32) -> Self {
        match self {
            Self::Ticks(ticks) => Self::Ticks(ticks.saturating_mul(factor.into())),
            Self::Float(length) => Self::Float(length * f64::from(factor)),
        }
    }

    /// The tick that lies this far after `tick`. Keeps the order.
    #[inline]
    pub fn after(self, tick: i128) -> i128 {
        match self {
            Self::Ticks(ticks) => tick.saturating_add(ticks),
            Self::Float(length) => {
                let moved = raw_to_float(tick as i64) + length;
                float_to_raw(if moved.is_nan() { length } else { moved }).into()
            }
        }
    }
}

/// [`Shifts`] on an axis.
#[derive(Clone, Debug)]
pub(crate) struct Lengths {
    pub right: Length,
    pub before: Length,
    pub after: Length,
    pub offsets: Vec<Length>,
}

impl Lengths {
    /// From lengths in the order of [`Shifts::named`].
    pub(super) fn new(mut all: impl Iterator<Item = Length>) -> Self {
        let [right, before, after] = [(); 3].map(|()| all.next().unwrap_or(Length::Ticks(0)));
        Self { right, before, after, offsets: all.collect() }
    }

    /// Whether the ticks of any rows differ from their times.
    pub fn move_rows(&self) -> bool {
        !self.right.is_zero() || !self.offsets.is_empty()
    }
}

impl Axis {
    /// How far `time` is on the way from `from` to `to`: 0 at `from`, and 1 at `to`.
    #[inline]
    pub(crate) fn fraction(&self, from: i128, time: i128, to: i128) -> f64 {
        if time == from {
            return 0.0;
        }
        if self.float {
            let [from, time, to] = [from, time, to].map(|tick| raw_to_float(tick as i64));
            return (time - from) / (to - from);
        }
        // The processor converts 64 bits itself, which is much faster.
        let float =
            |ticks: u128| i64::try_from(ticks).map_or_else(|_| ticks as f64, |it| it as f64);
        float(time.abs_diff(from)) / float(to.abs_diff(from))
    }
}
