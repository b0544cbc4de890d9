//! Respells a value so that DuckDB's cast to a given type is exact, or says why it cannot be.
//!
//! DuckDB's casts from text round (`'1.5'::INTEGER` is 2) and cut (nanoseconds, zones) in silence.

use std::fmt::Write;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{NaiveTime, Timelike};
use lance_group::Result;

use super::is_missing;
use super::number::{self, Digits, Notation};
use super::profile::{MarkRule, Profile};
use super::stamp::Stamp;

/// Why a value does not fit, as a clause: "which is not a number".
pub type Misfit = &'static str;

/// How the values of one type that is not nested are read.
#[derive(Clone, Debug)]
pub enum Target {
    /// Kept as it is.
    Text,
    /// Left to DuckDB's cast, which takes it whole or fails.
    Other,
    /// An integer or a decimal.
    Fixed {
        mark: char,
        scale: usize,
    },
    Float {
        mark: char,
        single: bool,
        exact: bool,
    },
    /// A date or a timestamp. `zoned` is what the text must be, if that is checked.
    Instant {
        day_first: bool,
        unit: Option<TimeUnit>,
        zoned: Option<bool>,
    },
    Clock(TimeUnit),
}

impl Target {
    /// The reading of `column` as `data_type`.
    ///
    /// A type that the user `chose` may round to the nearest double and takes unzoned times as UTC.
    pub fn new(
        column: &str,
        data_type: &DataType,
        profile: &Profile,
        rule: MarkRule,
        chose: bool,
    ) -> Result<Self> {
        let mark = || profile.mark(column, rule);
        let instant = |unit, zoned: bool| -> Result<Self> {
            let day_first = profile.is_day_first(column)?;
            Ok(Self::Instant { day_first, unit, zoned: (!chose).then_some(zoned) })
        };
        Ok(match data_type {
            DataType::Dictionary(_, values) => Self::new(column, values, profile, rule, chose)?,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
                Self::Fixed { mark: mark()?, scale: (*scale).max(0) as usize }
            }
            integer if integer.is_integer() => Self::Fixed { mark: mark()?, scale: 0 },
            float if float.is_floating() => {
                let single = *float != DataType::Float64;
                Self::Float { mark: mark()?, single, exact: !single && !chose }
            }
            DataType::Timestamp(unit, zone) => instant(Some(*unit), zone.is_some())?,
            DataType::Date32 | DataType::Date64 => instant(None, false)?,
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Clock(*unit),
            _ => Self::Other,
        })
    }

    /// Appends the spelling of `text` to `out`. Gives `false`, and appends nothing, for NULL.
    pub fn spell(&self, text: &str, out: &mut String) -> Result<bool, Misfit> {
        let value = text.trim();
        let is_float = matches!(self, Self::Float { .. });
        match *self {
            Self::Text => out.push_str(text),
            _ if value.is_empty() || is_missing(value) => return Ok(false),
            _ if !is_float && number::is_nan(value) => return Ok(false),
            Self::Other => out.push_str(value),
            Self::Fixed { mark, scale } => spell_fixed(value, mark, scale, out)?,
            Self::Float { .. } if number::is_nan(value) => out.push_str("nan"),
            Self::Float { .. } if number::is_infinite(value) => out.push_str(value),
            Self::Float { mark, single, exact } => {
                let plain = plain_number(value, mark)?;
                let digits = Digits::of(&plain);
                let overflows = || match single {
                    true => !plain.parse().is_ok_and(f32::is_finite),
                    false => !plain.parse().is_ok_and(f64::is_finite),
                };
                if digits.whole() > f32::MAX_10_EXP as usize && overflows() {
                    return Err("which is out of range");
                }
                if exact && !digits.survives_double() {
                    return Err("which would lose digits");
                }
                out.push_str(&plain);
            }
            Self::Instant { day_first, unit, zoned } => {
                // Eight digits alone are a date only where a date is asked for.
                let compact = || Stamp::parse(&format!("{value}T00:00"));
                let stamp = Stamp::parse(value).or_else(compact).ok_or(NO_DATE)?;
                let instant = stamp.instant(day_first).ok_or(NO_DATE)?;
                match (zoned, stamp.offset) {
                    (Some(true), None) => return Err("which has no time zone"),
                    (Some(false), Some(_)) => return Err("which has a time zone"),
                    _ => {}
                }
                let _ = write!(out, "{}", instant.date());
                if let Some(unit) = unit {
                    out.push(' ');
                    spell_time(instant.time(), unit, out)?;
                } else if instant.time() != NaiveTime::MIN {
                    return Err("which would lose its time of day");
                }
            }
            Self::Clock(unit) => {
                let stamp = Stamp::parse(value).or_else(|| Stamp::parse(&format!("{value}:00")));
                let time = stamp.filter(|stamp| stamp.day.is_none()).and_then(|stamp| stamp.time);
                spell_time(time.ok_or("which is not a time of day")?, unit, out)?;
            }
        }
        Ok(true)
    }
}

const NO_DATE: Misfit = "which is not a date in a known format (see timestamp_format)";

fn plain_number(value: &str, mark: char) -> Result<std::borrow::Cow<'_, str>, Misfit> {
    match Notation::of(value).ok_or("which is not a number")? {
        Notation::Decimal(seen) | Notation::Grouped(seen) if seen != mark => {
            Err("which does not follow decimal_separator")
        }
        _ => Ok(number::with_point(value, mark)),
    }
}

fn spell_fixed(value: &str, mark: char, scale: usize, out: &mut String) -> Result<(), Misfit> {
    let is_hex = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    if value.bytes().all(|byte| byte.is_ascii_digit())
        || value.strip_prefix("0x").is_some_and(is_hex)
    {
        out.push_str(value);
        return Ok(());
    }
    let plain = plain_number(value, mark)?;
    let digits = Digits::of(&plain);
    if digits.needed_scale() > scale {
        return Err("which would be rounded");
    }
    digits.write_plain(out);
    Ok(())
}

fn spell_time(time: NaiveTime, unit: TimeUnit, out: &mut String) -> Result<(), Misfit> {
    let step = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    if !time.nanosecond().is_multiple_of(step) {
        return Err("which would be rounded");
    }
    let _ = write!(out, "{time}");
    Ok(())
}
