//! Values read from text and written as text, as DuckDB does both.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, IntervalMonthDayNanoArray, LargeBinaryArray, LargeStringArray, StringArray,
};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config, string_to_datetime,
};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Float32Type, Float64Type, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveTime, Timelike, Utc};
use lance_temporal::{Decimal, parse_duration};

use super::exact::{self, NANOS_PER_DAY, NANOS_PER_SECOND, divide_rounding, from_ticks};
use super::parse::is_among;
use super::term::{Term, conform};
use super::types::{HUGEINT, INTERVAL, MAX_DIGITS, MONTHS, NANOSECONDS};
use super::{time, unsupported};
use crate::Result;

/// A number as written: an integer, a decimal, or with an exponent or too many digits a double.
pub(super) fn number(text: &str) -> Result<Term> {
    if let Ok(value) = text.parse::<i128>() {
        let data_type = match value {
            _ if exact::holds(&Int32, value.saturating_abs()) => Int32,
            _ if exact::holds(&Int64, value) => Int64,
            _ => HUGEINT,
        };
        let mut term = exact::constant_of(value, &data_type)?;
        term.is_literal = true;
        return Ok(term);
    }
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    if let Some((whole, fraction)) = text.split_once('.')
        && digits <= MAX_DIGITS.into()
        && let Ok(ticks) = format!("{whole}{fraction}").parse()
    {
        return exact::constant_of(ticks, &Decimal128(digits as u8, fraction.len() as i8));
    }
    let value: f64 = text.parse().map_err(|_| unsupported(format!("the number {text}")))?;
    Ok(Term::constant(Arc::new(Float64Array::from(vec![value]))))
}

pub(super) fn text(text: &str) -> Term {
    let mut term = Term::constant(Arc::new(StringArray::from(vec![text])));
    term.is_literal = true;
    term
}

/// `to`, or the type like it that keeps the nanoseconds or months that `text` has.
pub(super) fn roomy(text: &str, to: &DataType) -> DataType {
    match to {
        Timestamp(TimeUnit::Microsecond, zone) => match instant(text, true) {
            Some(nanos) if nanos % 1000 != 0 => Timestamp(TimeUnit::Nanosecond, zone.clone()),
            _ => to.clone(),
        },
        &INTERVAL => match interval(text) {
            Some((0, nanos)) if nanos % 1000 != 0 => NANOSECONDS,
            Some((months, _)) if months != 0 => MONTHS,
            _ => INTERVAL,
        },
        FixedSizeBinary(_) if uuid::Uuid::try_parse(text).is_err() => LargeBinary,
        FixedSizeBinary(bytes) if *bytes != 16 => LargeBinary,
        _ => to.clone(),
    }
}

/// `texts` as values of `to`, with NULL for each that is none, unless no text can be one.
pub(super) fn parsed(texts: &StringArray, to: &DataType) -> Result<Option<ArrayRef>> {
    fn each<A: FromIterator<Option<T>> + Array + 'static, T>(
        texts: &StringArray,
        read: impl Fn(&str) -> Option<T>,
    ) -> ArrayRef {
        Arc::new(texts.iter().map(|text| read(text?)).collect::<A>())
    }
    let ticks = |read: &dyn Fn(&str) -> Option<i128>| {
        from_ticks(&texts.iter().map(|text| read(text?)).collect::<Decimal128Array>(), to)
    };
    let tick = exact::nanos(to).unwrap_or(1);
    Ok(Some(match to {
        Boolean => each::<BooleanArray, _>(texts, |text| match text {
            _ if is_among(text, "true t yes y 1") => Some(true),
            _ => is_among(text, "false f no n 0").then_some(false),
        }),
        Float32 => each::<Float32Array, _>(texts, |text| numeral(text)?.parse::<f32>().ok()),
        Float64 => each::<Float64Array, _>(texts, |text| numeral(text)?.parse::<f64>().ok()),
        Decimal128(_, scale) if *to != HUGEINT => ticks(&|text| scaled(text, *scale))?,
        Decimal256(..) => cast(texts, to)?,
        _ if to.is_numeric() => ticks(&integer)?,
        Date32 | Date64 => ticks(&|text| {
            Some(instant(text, false)?.div_euclid(NANOS_PER_DAY) * NANOS_PER_DAY / tick)
        })?,
        Timestamp(TimeUnit::Nanosecond, _) => ticks(&|text| instant(text, true))?,
        Timestamp(..) => ticks(&|text| {
            Some(divide_rounding(instant(text, true)?.div_euclid(1000), tick / 1000))
        })?,
        Time64(_) => ticks(&|text| Some(time_of_day(text)? / tick))?,
        Duration(_) => ticks(&|text| match integer(text) {
            Some(nanos) if *to == NANOSECONDS => Some(nanos),
            _ => interval(text).filter(|(months, _)| *months == 0).map(|(_, nanos)| nanos / tick),
        })?,
        Interval(_) => each::<IntervalMonthDayNanoArray, _>(texts, |text| {
            interval(text).and_then(|(months, nanos)| interval_of(months, nanos))
        }),
        LargeBinary => each::<LargeBinaryArray, _>(texts, blob),
        FixedSizeBinary(16) => {
            let uuids =
                texts.iter().map(|text| Some(uuid::Uuid::try_parse(text?).ok()?.into_bytes()));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
        }
        _ => return Ok(None),
    }))
}

/// `text` without the spaces around it and the underscores between its digits.
fn numeral(text: &str) -> Option<String> {
    let is_digit = |byte: u8| byte.is_ascii_digit();
    let text = text.trim_ascii();
    let between =
        text.as_bytes().windows(3).filter(|w| is_digit(w[0]) && w[1] == b'_' && is_digit(w[2]));
    (between.count() == text.matches('_').count()).then(|| text.replace('_', ""))
}

fn integer(text: &str) -> Option<i128> {
    let text = text.trim_ascii();
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => i128::from_str_radix(digits, 16).ok(),
        Some(("0b" | "0B", digits)) => i128::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok().or_else(|| scaled(text, 0)),
    }
}

/// A number times `10^scale`, rounded.
fn scaled(text: &str, scale: i8) -> Option<i128> {
    let number = Decimal::parse(&numeral(text)?)?;
    let shifted = Decimal::new(number.digits, number.scale as i32 - i32::from(scale))?;
    Some(divide_rounding(shifted.digits, exact::power(shifted.scale as u8)))
}

/// Nanoseconds after the epoch. Without an offset, or unless `with_offset`, the time is UTC.
fn instant(text: &str, with_offset: bool) -> Option<i128> {
    let nanos = |time: DateTime<Utc>| time::nanos_of(time.naive_utc());
    let text = text.trim_ascii();
    let lenient = || {
        let date = |format| NaiveDate::parse_and_remainder(text, format).ok();
        let (date, rest) = ["%Y-%m-%d", "%Y/%m/%d"].into_iter().find_map(date)?;
        if rest.is_empty() {
            return Some(nanos(date.and_time(NaiveTime::MIN).and_utc()));
        }
        let (time, zone) = clock(rest.strip_prefix([' ', 'T'])?)?;
        let local = date.and_time(time);
        Some(nanos(match zone.trim_ascii() {
            "" | "Z" => local.and_utc(),
            zone => {
                let zoned = local.and_local_timezone(zone.parse::<Tz>().ok()?).latest()?;
                if with_offset { zoned.to_utc() } else { local.and_utc() }
            }
        }))
    };
    lenient().or_else(|| string_to_datetime(&Utc, text).ok().map(nanos))
}

/// The time of day that `text` starts with, and what follows it.
fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    let read = |format| NaiveTime::parse_and_remainder(text, format).ok();
    ["%H:%M:%S%.f", "%H:%M"].into_iter().find_map(read)
}

fn time_of_day(text: &str) -> Option<i128> {
    let (time, "") = clock(text.trim_ascii())? else { return None };
    let seconds = i128::from(time.num_seconds_from_midnight());
    Some(seconds * NANOS_PER_SECOND + i128::from(time.nanosecond()))
}

/// The months and the nanoseconds of an interval.
fn interval(text: &str) -> Option<(i32, i128)> {
    let text = text.trim_ascii();
    let with_months = || {
        let config = IntervalParseConfig::new(IntervalUnit::Second);
        let read = parse_interval_month_day_nano_config(text, config).ok()?;
        Some((read.months, i128::from(read.days) * NANOS_PER_DAY + i128::from(read.nanoseconds)))
    };
    match parse_duration(text).ok().filter(|_| !text.starts_with('-')).or(time_of_day(text)) {
        Some(nanos) => Some((0, nanos)),
        // A minus sign belongs to the amount after it, not to the whole.
        None => with_months(),
    }
}

pub(super) fn interval_of(months: i32, nanos: i128) -> Option<IntervalMonthDayNano> {
    let days = (nanos / NANOS_PER_DAY).try_into().ok()?;
    Some(IntervalMonthDayNano::new(months, days, (nanos % NANOS_PER_DAY) as i64))
}

/// ASCII text, in which `\xFF` stands for a byte.
fn blob(text: &str) -> Option<Vec<u8>> {
    let mut parts = Some(text).filter(|text| text.is_ascii())?.split('\\');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

/// The values of `array` as text, unless their type is one that we do not write.
pub(super) fn printed(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let data_type = array.data_type();
    let each = |print: &dyn Fn(i128) -> Option<String>| {
        Result::<_>::Ok(exact::ticks(array)?.iter().map(|ticks| print(ticks?)).collect())
    };
    let moment = |ticks: i128| time::moment(ticks * exact::nanos(data_type)?);
    let texts: LargeStringArray = match data_type {
        Boolean | Decimal256(..) => return Ok(Some(cast(array, &Utf8)?)),
        _ if data_type.is_integer() => return Ok(Some(cast(array, &Utf8)?)),
        &NANOSECONDS => each(&|ticks| Some(ticks.to_string()))?,
        Float32 => array.as_primitive::<Float32Type>().iter().map(|x| x.map(float)).collect(),
        Float64 => array.as_primitive::<Float64Type>().iter().map(|x| x.map(float)).collect(),
        Decimal128(digits, scale) => each(&|ticks| {
            let text = Decimal { digits: ticks, scale: *scale as u32 }.to_string();
            Some(if *digits == *scale as u8 { text.replacen("0.", ".", 1) } else { text })
        })?,
        Date32 | Date64 => each(&|ticks| Some(moment(ticks)?.date().to_string()))?,
        Time64(_) => each(&|ticks| Some(short(moment(ticks)?.time().to_string())))?,
        Timestamp(_, zone) => each(&|ticks| {
            Some(short(moment(ticks)?.to_string()) + if zone.is_some() { "+00" } else { "" })
        })?,
        _ => return Ok(None),
    };
    conform(&(Arc::new(texts) as ArrayRef), &Utf8).map(Some)
}

fn float<F: Debug + Copy + Into<f64>>(value: F) -> String {
    let text = format!("{value:?}");
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None if !value.into().is_nan() => text,
        None => if value.into().is_sign_negative() { "-nan" } else { "nan" }.to_string(),
    }
}

/// A time without the zeros that end its fraction.
fn short(time: String) -> String {
    if time.contains('.') { time.trim_end_matches('0').to_string() } else { time }
}
