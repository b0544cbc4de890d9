//! Lengths of time as users write them: `5ms`, `250 us`, `1.5s`, `1h30m`, or a bare number.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrow::datatypes::TimeUnit;

use crate::{Error, Result};

const SECOND: i128 = 1_000_000_000;

/// Each unit's length in nanoseconds and its spellings, of which the first is printed.
const UNITS: &[(i128, &[&str])] = &[
    (604_800 * SECOND, &["w", "week", "weeks"]),
    (86_400 * SECOND, &["d", "day", "days"]),
    (3_600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (60 * SECOND, &["m", "min", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "msecs", "millisecond", "milliseconds"]),
    (1_000, &["us", "\u{b5}s", "\u{3bc}s", "usec", "usecs", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nsecs", "nanosecond", "nanoseconds"]),
];

const CALENDAR_UNITS: &[&str] = &["mo", "mon", "mons", "month", "months", "y", "year", "years"];

const MALFORMED: Error = Error::Duration(
    "expected a duration such as '5ms', '250 us', '1.5s' or '1h30m' (units: ns, us, ms, s, m, h, d)",
);
const TOO_LONG: Error = Error::Duration("it is longer than the 292 years that can be stored");

crate::keywords! {
    /// The unit of a numeric time column.
    pub enum Unit {
        Second = "s",
        Millisecond = "ms",
        Microsecond = "us",
        Nanosecond = "ns",
    }
}

impl Unit {
    /// The unit's length in nanoseconds.
    pub fn nanos(self) -> i128 {
        match self {
            Self::Second => SECOND,
            Self::Millisecond => 1_000_000,
            Self::Microsecond => 1_000,
            Self::Nanosecond => 1,
        }
    }
}

impl From<TimeUnit> for Unit {
    fn from(unit: TimeUnit) -> Self {
        match unit {
            TimeUnit::Second => Self::Second,
            TimeUnit::Millisecond => Self::Millisecond,
            TimeUnit::Microsecond => Self::Microsecond,
            TimeUnit::Nanosecond => Self::Nanosecond,
        }
    }
}

/// An exact decimal number: `digits / 10^scale`, without trailing zeros after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub digits: i128,
    pub scale: u32,
}

impl Decimal {
    /// `digits / 10^scale`, or `None` if that needs more than 38 digits.
    pub fn new(mut digits: i128, mut scale: i32) -> Option<Self> {
        while scale > 0 && digits % 10 == 0 {
            (digits, scale) = (digits / 10, scale - 1);
        }
        match u32::try_from(scale) {
            Ok(scale) => (scale <= 38).then_some(Self { digits, scale }),
            Err(_) => {
                let digits = digits.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?;
                Some(Self { digits, scale: 0 })
            }
        }
    }

    /// Reads `12`, `-0.5`, `.5` or `1e-3`.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i32::from(exponent.parse::<i16>().ok()?)),
            None => (text, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = format!("{whole}{fraction}").parse().ok()?;
        Self::new(digits, i32::try_from(fraction.len()).ok()? - exponent)
    }

    /// This number times `factor`, if that is whole.
    pub fn times(self, factor: i128) -> Option<i128> {
        let product = Self::new(self.digits.checked_mul(factor)?, self.scale as i32)?;
        (product.scale == 0).then_some(product.digits)
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        format!("{}e-{}", self.digits, self.scale).parse().unwrap_or(f64::NAN)
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0width$}", self.digits.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.digits < 0 { "-" } else { "" };
        write!(f, "{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." })
    }
}

/// Reads a signed duration as nanoseconds.
///
/// ```
/// assert_eq!(lance_temporal::parse_duration("1h30m")?, 5_400_000_000_000);
/// assert_eq!(lance_temporal::parse_duration("-250 us")?, -250_000);
/// # Ok::<(), lance_temporal::Error>(())
/// ```
pub fn parse_duration(text: &str) -> Result<i128> {
    let text = text.trim();
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let mut total = 0_i128;
    loop {
        // No unit starts with an `e`, so that is an exponent, and a sign belongs to it.
        let mut previous = ' ';
        let (number, tail) = split_while(rest, |c| {
            let follows_exponent = std::mem::replace(&mut previous, c) == 'e';
            c.is_ascii_digit() || c == '.' || c == 'e' || (follows_exponent && "+-".contains(c))
        });
        let (unit, tail) = split_while(tail, char::is_alphabetic);
        let number = Decimal::parse(number).ok_or(MALFORMED)?;
        let length = unit_length(unit)?;
        let (exact, power) =
            (number.digits.checked_mul(length).ok_or(TOO_LONG)?, 10_i128.pow(number.scale));
        let (whole, fraction) = (exact / power, exact % power);
        // A computed length such as 1/30 s is rounded, unless that would change it noticeably.
        if fraction != 0 && whole < 1_000 {
            return Err(Error::Duration("it is finer than a nanosecond"));
        }
        let nanos = whole + i128::from(fraction >= power - fraction);
        total = total.checked_add(nanos).filter(|&sum| sum <= i64::MAX.into()).ok_or(TOO_LONG)?;
        rest = tail;
        if rest.is_empty() {
            return Ok(sign * total);
        }
    }
}

fn split_while(text: &str, mut belongs: impl FnMut(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

fn unit_length(unit: &str) -> Result<i128> {
    let lower = unit.to_lowercase();
    // A capital M means months to some tools and minutes to others.
    if unit == "M" || CALENDAR_UNITS.contains(&lower.as_str()) {
        return Err(Error::Duration(
            "months and years have no fixed length; use days or a smaller unit",
        ));
    }
    let known = UNITS.iter().find(|(_, names)| names.contains(&lower.as_str()));
    known.map(|(length, _)| *length).ok_or(MALFORMED)
}

/// Writes nanoseconds in the largest unit that divides them, as [`parse_duration`] reads them.
pub fn format_duration(nanos: i128) -> String {
    let unit = UNITS[1..].iter().find(|(length, _)| nanos != 0 && nanos % length == 0);
    unit.map_or_else(
        || "0s".to_string(),
        |(length, names)| format!("{}{}", nanos / length, names[0]),
    )
}

/// The largest distance between two times that still match, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// A length of time in nanoseconds.
    Nanos(i64),
    /// A number in a numeric time column's own units.
    Bare(Decimal),
}

impl Tolerance {
    /// A tolerance of that many nanoseconds.
    pub fn from_nanos(nanos: i64) -> Self {
        Self::Nanos(nanos)
    }

    /// The length in nanoseconds, unless it is a bare number.
    pub fn nanos(self) -> Option<i64> {
        match self {
            Self::Nanos(nanos) => Some(nanos),
            Self::Bare(_) => None,
        }
    }

    /// This tolerance, unless it is negative.
    pub fn checked(self) -> Result<Self> {
        let negative = match self {
            Self::Nanos(nanos) => nanos < 0,
            Self::Bare(number) => number.digits < 0,
        };
        if negative {
            return Err(Error::Duration(
                "a tolerance cannot be negative; use 'direction' to choose the side",
            ));
        }
        Ok(self)
    }
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Decimal::parse(text.trim()) {
            Some(number) => Self::Bare(number),
            None => Self::Nanos(parse_duration(text)? as i64),
        }
        .checked()
    }
}

impl Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nanos(nanos) => f.write_str(&format_duration((*nanos).into())),
            Self::Bare(number) => number.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tolerances_print_as_they_parse() {
        for (text, printed) in [
            ("5ms", "5ms"),
            ("250 us", "250us"),
            ("1.5s", "1500ms"),
            ("1h30m", "90m"),
            (" 1 Hour 2 minutes ", "62m"),
            ("100ns", "100ns"),
            ("0.03333333333333333s", "33333333ns"),
            ("6.666666666666667e-05s", "66667ns"),
            ("7\u{b5}s", "7us"),
            ("0ms", "0s"),
            ("0.020", "0.02"),
            ("1e-3", "0.001"),
            ("2e3", "2000"),
        ] {
            let tolerance: Tolerance = text.parse().unwrap();
            assert_eq!(tolerance.to_string(), printed);
            assert_eq!(printed.parse::<Tolerance>().unwrap(), tolerance);
        }
    }

    #[test]
    fn bad_tolerances_say_why() {
        for (text, reason) in [
            ("", "expected a duration"),
            ("ms", "expected a duration"),
            ("5 parsecs", "expected a duration"),
            ("1h30", "expected a duration"),
            ("1.2.3s", "expected a duration"),
            ("nan", "expected a duration"),
            ("1 month", "no fixed length"),
            ("1M", "no fixed length"),
            ("-5ms", "cannot be negative"),
            ("-1", "cannot be negative"),
            ("0.5ns", "finer than a nanosecond"),
            ("999999d", "292 years"),
            ("99999999999999999999999999999999d", "292 years"),
        ] {
            let error = text.parse::<Tolerance>().unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
