//! Reads a value as a given type without changing it, or says why that cannot be done.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{NaiveDateTime, Timelike};

use super::format::TimeFormat;
use super::is_missing;
use super::number::{self, Digits, Notation};
use super::profile::{MarkRule, Profile};
use super::stamp::Stamp;
use crate::json::{Json, MAX_DEPTH};
use crate::{Error, Result, types};

const SECOND: i128 = 1_000_000_000;
/// The nanoseconds in a day.
pub const DAY: i128 = 86_400 * SECOND;

/// Why a value does not fit, as a clause: "which is not a number".
pub type Misfit = &'static str;

const NO_DATE: Misfit = "which is not a date in a known format (see timestamp_format)";
const NO_INTERVAL: Misfit = "which is not a length of time such as '90 seconds' or '01:30:00'";
const OUT_OF_RANGE: Misfit = "which is out of range";
const ROUNDED: Misfit = "which would be rounded";

/// One value as Arrow holds it.
pub enum Scalar<'a> {
    Null,
    /// A value of a fixed width, in the low bits.
    Bits(i128),
    Bytes(Cow<'a, [u8]>),
}

/// Which values a text column takes.
#[derive(Clone, Debug)]
pub enum TextKind {
    Any,
    Uuid,
    Json,
    OneOf(Vec<String>),
}

/// How the values of one type that is not nested are read. A `tick` is in nanoseconds.
#[derive(Clone, Debug)]
pub enum Target {
    Text(TextKind),
    Bytes,
    Boolean,
    /// An integer or a decimal.
    Fixed {
        mark: char,
        scale: usize,
        range: RangeInclusive<i128>,
    },
    Float {
        mark: char,
        single: bool,
        exact: bool,
    },
    /// A date or a timestamp. `zoned` is what the text must be, if that is checked.
    Instant {
        tick: i128,
        day_first: bool,
        zoned: Option<bool>,
    },
    /// The same, in the user's format.
    Formatted {
        tick: i128,
        format: TimeFormat,
    },
    Clock {
        tick: i128,
    },
    Duration {
        tick: i128,
    },
}

/// Where a column's type comes from, which decides what is still to be checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// It holds every value of the files.
    Inferred,
    /// It may round to the nearest double, and takes times without a zone as UTC.
    Chosen,
    Member,
}

/// How many nanoseconds one step of a temporal type has.
pub fn tick(data_type: &DataType) -> i128 {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => DAY,
    }
}

impl Target {
    /// The reading of `column` as `data_type`.
    pub fn new(
        column: &str,
        data_type: &DataType,
        profile: &Profile,
        rule: MarkRule,
        origin: Origin,
    ) -> Result<Self> {
        use DataType::*;
        let (mark, tick) = (|| profile.mark(column, rule), tick(data_type));
        Ok(match data_type {
            Utf8 => Self::Text(TextKind::Any),
            Binary => Self::Bytes,
            Boolean => Self::Boolean,
            Decimal128(precision, scale @ 0..) => {
                let most = 10_i128.pow((*precision).into()) - 1;
                Self::Fixed { mark: mark()?, scale: *scale as usize, range: -most..=most }
            }
            integer if integer.is_integer() => {
                let count = 1_i128 << (8 * integer.primitive_width().unwrap_or(8));
                let least = if integer.is_signed_integer() { -count / 2 } else { 0 };
                Self::Fixed { mark: mark()?, scale: 0, range: least..=least + count - 1 }
            }
            Float32 => Self::Float { mark: mark()?, single: true, exact: false },
            Float64 => {
                Self::Float { mark: mark()?, single: false, exact: origin == Origin::Member }
            }
            Timestamp(..) | Date32 => {
                let zoned = matches!(data_type, Timestamp(_, Some(_)));
                let zoned = (origin != Origin::Chosen).then_some(zoned);
                Self::Instant { tick, day_first: profile.is_day_first(column)?, zoned }
            }
            Time32(_) | Time64(_) => Self::Clock { tick },
            Duration(_) => Self::Duration { tick },
            other => {
                let name = types::name(other);
                let problem = format!("has the type {name}, which cannot be read from text");
                let remedy = "import it from Parquet";
                return Err(Error::invalid(format!("column '{column}'"), problem, remedy));
            }
        })
    }

    /// The value that `text` stands for.
    pub fn read<'a>(&self, text: &'a str) -> Result<Scalar<'a>, Misfit> {
        if let Self::Text(kind) = self {
            return kind.read(text);
        }
        let value = text.trim();
        let is_nan = number::is_nan(value);
        if value.is_empty() || is_missing(value) || (is_nan && !matches!(self, Self::Float { .. }))
        {
            return Ok(Scalar::Null);
        }
        Ok(Scalar::Bits(match *self {
            Self::Text(_) | Self::Bytes => return unescaped(value).map(Scalar::Bytes),
            Self::Boolean => match value.to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => 1,
                "false" | "f" | "no" | "n" | "0" => 0,
                _ => return Err("which is neither true nor false"),
            },
            Self::Fixed { mark, scale, ref range } => Some(fixed(value, mark, scale)?)
                .filter(|it| range.contains(it))
                .ok_or(OUT_OF_RANGE)?,
            Self::Float { mark, single, exact } => {
                let is_finite = !is_nan && !number::is_infinite(value);
                let plain = match (is_finite, is_nan) {
                    (true, _) => plain_number(value, mark)?,
                    (_, true) => "nan".into(),
                    _ => number::with_point(value, '.'),
                };
                if is_finite && exact && !Digits::of(&plain).survives_double() {
                    return Err("which would lose digits");
                }
                let parsed = match single {
                    true => plain.parse().map(|it: f32| (it.to_bits().into(), it.is_finite())),
                    false => plain.parse().map(|it: f64| (it.to_bits().into(), it.is_finite())),
                };
                parsed.ok().filter(|(_, finite)| *finite == is_finite).ok_or(OUT_OF_RANGE)?.0
            }
            Self::Instant { tick, day_first, zoned } => {
                // Eight digits alone are a date only where a date is asked for.
                let compact = || Stamp::parse(&format!("{value}T00:00"));
                let stamp = Stamp::parse(value).or_else(compact).ok_or(NO_DATE)?;
                let instant = stamp.instant(day_first).ok_or(NO_DATE)?;
                match (zoned, stamp.offset) {
                    (Some(true), None) => return Err("which has no time zone"),
                    (Some(false), Some(_)) => return Err("which has a time zone"),
                    _ => ticks(since_epoch(instant), tick)?,
                }
            }
            Self::Formatted { tick, ref format } => {
                let instant = format.read(value).ok_or("which does not follow the given format")?;
                ticks(since_epoch(instant), tick)?
            }
            Self::Clock { tick } => {
                let stamp = Stamp::parse(value).or_else(|| Stamp::parse(&format!("{value}:00")));
                let time = stamp.filter(|stamp| stamp.day.is_none()).and_then(|stamp| stamp.time);
                let time = time.ok_or("which is not a time of day")?;
                let seconds = i128::from(time.num_seconds_from_midnight());
                ticks(seconds * SECOND + i128::from(time.nanosecond()), tick)?
            }
            Self::Duration { tick } => ticks(duration(value)?, tick)?,
        }))
    }
}

impl TextKind {
    fn read<'a>(&self, text: &'a str) -> Result<Scalar<'a>, Misfit> {
        match self {
            Self::Any => {}
            Self::Uuid => {
                let uuid = uuid::Uuid::try_parse(text).or(Err("which is not a UUID"))?;
                return Ok(Scalar::Bytes(uuid.to_string().into_bytes().into()));
            }
            Self::Json => drop(Json::parse(text, MAX_DEPTH).or(Err("which is not JSON"))?),
            Self::OneOf(allowed) if allowed.iter().any(|word| word == text) => {}
            Self::OneOf(_) => return Err("which the ENUM lacks"),
        }
        Ok(Scalar::Bytes(text.as_bytes().into()))
    }
}

fn plain_number(value: &str, mark: char) -> Result<Cow<'_, str>, Misfit> {
    match Notation::of(value).ok_or("which is not a number")? {
        Notation::Decimal(seen) | Notation::Grouped(seen) if seen != mark => {
            Err("which does not follow decimal_separator")
        }
        _ => Ok(number::with_point(value, mark)),
    }
}

/// `value` in units of its `scale`-th decimal.
fn fixed(value: &str, mark: char, scale: usize) -> Result<i128, Misfit> {
    if scale == 0 {
        if let Ok(integer) = value.parse::<i64>() {
            return Ok(integer.into());
        }
        let is_hex = |digits: &&str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if let Some(digits) = value.strip_prefix("0x").filter(is_hex) {
            return i128::from_str_radix(digits, 16).or(Err(OUT_OF_RANGE));
        }
    }
    let plain = plain_number(value, mark)?;
    let digits = Digits::of(&plain);
    if digits.needed_scale() > scale {
        return Err(ROUNDED);
    }
    digits.scaled(scale).ok_or(OUT_OF_RANGE)
}

fn since_epoch(instant: NaiveDateTime) -> i128 {
    i128::from(instant.and_utc().timestamp()) * SECOND + i128::from(instant.nanosecond())
}

/// `nanos` as a whole number of ticks that fits 64 bits.
pub fn ticks(nanos: i128, tick: i128) -> Result<i128, Misfit> {
    let count = nanos / tick;
    if count * tick != nanos {
        return Err(if tick == DAY { "which would lose its time of day" } else { ROUNDED });
    }
    i64::try_from(count).map(i128::from).or(Err(OUT_OF_RANGE))
}

/// The nanoseconds in `90 seconds`, `1h30m` or `2 days 01:30:00.5`. A day has 24 hours.
fn duration(value: &str) -> Result<i128, Misfit> {
    let (sign, mut rest) = value.strip_suffix(" ago").map_or((1, value), |rest| (-1, rest));
    let mut total = 0;
    while !rest.is_empty() {
        let letters = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let unit = rest[letters..].find(|c: char| !c.is_alphabetic());
        let (amount, unit) = rest[..unit.map_or(rest.len(), |end| letters + end)].split_at(letters);
        rest = rest[amount.len() + unit.len()..].trim_start_matches([' ', ',']);
        let minus = if amount.starts_with('-') { "-" } else { "" };
        // Arrow reads amounts with units, so a clock's three numbers are given theirs.
        let spelled = match (&amount.split(':').collect::<Vec<_>>()[..], unit) {
            ([amount], _) => format!("{}{unit}", amount.trim()),
            ([hours, minutes], "") => format!("{hours}h {minus}{minutes}m"),
            ([hours, minutes, seconds], "") => {
                format!("{hours}h {minus}{minutes}m {minus}{seconds}s")
            }
            _ => return Err(NO_INTERVAL),
        };
        let config = IntervalParseConfig::new(IntervalUnit::Second);
        let part = parse_interval_month_day_nano_config(&spelled, config).or(Err(NO_INTERVAL))?;
        if part.months != 0 {
            return Err("which has months, and so no fixed length");
        }
        total += i128::from(part.days) * DAY + i128::from(part.nanoseconds);
    }
    Ok(sign * total)
}

/// The bytes of a BLOB as DuckDB prints it: ASCII, and `\xFF` for any other byte.
fn unescaped(value: &str) -> Result<Cow<'_, [u8]>, Misfit> {
    const NO_BLOB: Misfit = "which is not ASCII with escapes such as \\xFF";
    let mut parts = value.is_ascii().then(|| value.split('\\')).ok_or(NO_BLOB)?;
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let (code, plain) =
            part.strip_prefix('x').and_then(|it| it.split_at_checked(2)).ok_or(NO_BLOB)?;
        bytes.push(u8::from_str_radix(code, 16).or(Err(NO_BLOB))?);
        bytes.extend(plain.bytes());
    }
    Ok(bytes.into())
}
