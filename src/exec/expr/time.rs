//! Functions of timestamps, dates and intervals, all in UTC.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Decimal128Array};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Float64Type, IntervalMonthDayNanoType, TimeUnit};
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use lance_temporal::time::Zone;

use super::cast::{cast, whole};
use super::exact::{
    self, NANOS_PER_DAY, NANOS_PER_SECOND, divide_rounding, from_ticks, overflow, ticks,
};
use super::parse::is_among;
use super::term::{Term, rows, spread};
use super::types::{self, INTERVAL, MONTHS, NANOSECONDS, TIMESTAMP, is_instant};
use super::{literal, unsupported};
use crate::{Result, ResultExt};

/// A Monday, from which weeks and DuckDB's buckets are counted: 2000-01-03.
const ORIGIN: i128 = 10_959 * NANOS_PER_DAY;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

enum Length {
    Months(i32),
    Nanos(i128),
}

/// In the order of [`Unit`]. A unit's own name comes first.
const UNITS: [(Unit, &str, Length); 11] = [
    (Unit::Year, "year years", Length::Months(12)),
    (Unit::Quarter, "quarter quarters", Length::Months(3)),
    (Unit::Month, "month months", Length::Months(1)),
    (Unit::Week, "week weeks weekofyear", Length::Nanos(7 * NANOS_PER_DAY)),
    (Unit::Day, "day days dayofmonth", Length::Nanos(NANOS_PER_DAY)),
    (Unit::Hour, "hour hours", Length::Nanos(3600 * NANOS_PER_SECOND)),
    (Unit::Minute, "minute minutes", Length::Nanos(60 * NANOS_PER_SECOND)),
    (Unit::Second, "second seconds", Length::Nanos(NANOS_PER_SECOND)),
    (Unit::Millisecond, "millisecond milliseconds", Length::Nanos(1_000_000)),
    (Unit::Microsecond, "microsecond microseconds", Length::Nanos(1000)),
    (Unit::Nanosecond, "nanosecond nanoseconds", Length::Nanos(1)),
];

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        UNITS.iter().find(|(_, names, _)| is_among(name, names)).map(|(unit, ..)| *unit)
    }

    pub fn name(self) -> &'static str {
        UNITS[self as usize].1.split(' ').next().unwrap_or_default()
    }

    fn length(self) -> &'static Length {
        &UNITS[self as usize].2
    }
}

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    let is_moment = |term: &Term| term.is(is_instant);
    let has_epoch = |term: &Term| term.is(|it| it.is_temporal() && *it != MONTHS);
    let zoned = || types::zoned(TimeUnit::Microsecond);
    let now = || i128::from(Utc::now().timestamp_micros());
    let unit_in = |term: &Term| {
        let name =
            term.as_text().ok_or_else(|| unsupported(format!("{name} by a computed unit")))?;
        Unit::named(name).ok_or_else(|| unsupported(format!("the unit '{name}'")))
    };
    Ok(Some(match (name, arguments) {
        ("now" | "current_timestamp", []) => exact::constant_of(now(), &zoned())?,
        ("today" | "current_date", []) => cast(&exact::constant_of(now(), &zoned())?, &Date32)?,
        ("date", [value]) => cast(value, &Date32)?,
        ("EXTRACT", [time, part]) | ("date_part" | "datepart", [part, time]) => {
            let part = part.as_text().map(str::to_lowercase);
            let part = part.ok_or_else(|| unsupported("date_part of a computed part"))?;
            if part == "epoch" {
                return call(&part, std::slice::from_ref(time));
            }
            let refused = || unsupported(format!("the {part} of {}", types::name(&time.data_type)));
            part_of(&part, time, time)?.ok_or_else(refused)?
        }
        ("epoch", [time]) if has_epoch(time) => {
            let micros = of_nanos(time, Int64, |nanos| Some(nanos.div_euclid(1000)))?;
            Term::apply(&[cast(&micros, &Float64)?], Float64, |arrays| {
                let micros = arrays[0].as_primitive::<Float64Type>();
                Ok(Arc::new(micros.unary::<_, Float64Type>(|micros| micros / 1e6)))
            })?
        }
        ("epoch_ms", [time]) if has_epoch(time) => {
            of_nanos(time, Int64, |nanos| Some(divide_rounding(nanos.div_euclid(1000), 1000)))?
        }
        ("epoch_us", [time]) if has_epoch(time) => {
            of_nanos(time, Int64, |nanos| Some(nanos.div_euclid(1000)))?
        }
        ("epoch_ns", [time]) if has_epoch(time) => of_nanos(time, Int64, Some)?,
        ("epoch_ms" | "make_timestamp_ms", [count]) if count.is_whole() => {
            counted(count, 1000, TIMESTAMP)?
        }
        ("make_timestamp", [count]) if count.is_whole() => counted(count, 1, TIMESTAMP)?,
        ("make_timestamp_ns", [count]) if count.is_whole() => {
            counted(count, 1, Timestamp(TimeUnit::Nanosecond, None))?
        }
        ("to_timestamp", [seconds]) if seconds.is_number() => measured(seconds, 1e6, zoned())?,
        ("to_seconds", [amount]) if amount.is_number() => measured(amount, 1e6, INTERVAL)?,
        ("to_milliseconds", [amount]) if amount.is_number() => measured(amount, 1e3, INTERVAL)?,
        ("date_trunc" | "datetrunc", [unit, time]) if is_moment(time) => {
            let length = unit_in(unit)?.length();
            floored(time, move |nanos| match *length {
                Length::Nanos(length) => Some(nanos - (nanos - ORIGIN).rem_euclid(length)),
                Length::Months(length) => {
                    let month = months(nanos)?.div_euclid(length) * length;
                    let (year, month) = (month.div_euclid(12), month.rem_euclid(12) as u32 + 1);
                    Some(nanos_of(
                        NaiveDate::from_ymd_opt(year, month, 1)?.and_time(NaiveTime::MIN),
                    ))
                }
            })?
        }
        ("time_bucket", [width, time]) if is_moment(time) => {
            let width = if width.is_literal { cast(width, &INTERVAL)? } else { width.clone() };
            let micros =
                exact::constant(&width).filter(|it| *it > 0 && width.data_type == INTERVAL);
            let refused =
                || unsupported("time_bucket by anything but a positive constant interval");
            let length = micros.ok_or_else(refused)? * 1000;
            let start = floored(time, move |it| Some(it - (it - ORIGIN).rem_euclid(length)))?;
            if matches!(time.data_type, Date32 | Date64) { cast(&start, &Date32)? } else { start }
        }
        ("timezone", [zone, time]) if matches!(time.data_type, Timestamp(..)) => {
            at_zone(time, zone)?
        }
        ("date_diff" | "datediff", [unit, from, to]) if is_moment(from) && is_moment(to) => {
            difference(unit_in(unit)?, from, to)?
        }
        (_, [value]) => {
            match name.strip_prefix("to_").filter(|it| it.ends_with('s')).and_then(Unit::named) {
                Some(unit) if value.is_whole() => interval(value, unit)?,
                _ => return part_of(name, &in_micros(value)?, value),
            }
        }
        _ => return Ok(None),
    }))
}

/// `AT TIME ZONE`: what the zone's clocks show at an instant, or the instant at which they show a
/// timestamp that has no zone.
fn at_zone(time: &Term, zone: &Term) -> Result<Term> {
    let name = zone.as_text().ok_or_else(|| unsupported("a computed time zone"))?;
    let zone: Zone = name.parse().context(|| format!("the time zone '{name}'"))?;
    match time.data_type {
        Timestamp(_, Some(_)) => of_nanos(time, TIMESTAMP, move |nanos| {
            Some(nanos_of(zone.shown_at(moment(nanos)?)).div_euclid(1000))
        }),
        _ => of_nanos(time, types::zoned(TimeUnit::Microsecond), move |nanos| {
            Some(nanos_of(zone.instant_of(moment(nanos)?)?).div_euclid(1000))
        }),
    }
}

pub(super) fn moment(nanos: i128) -> Option<NaiveDateTime> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    Some(DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?.naive_utc())
}

pub(super) fn nanos_of(moment: NaiveDateTime) -> i128 {
    let moment = moment.and_utc();
    i128::from(moment.timestamp()) * NANOS_PER_SECOND + i128::from(moment.timestamp_subsec_nanos())
}

/// Whole months after the start of the year 0.
fn months(nanos: i128) -> Option<i32> {
    moment(nanos).map(|it| it.year() * 12 + it.month0() as i32)
}

/// `function` of a time in nanoseconds, which gives ticks of `to`.
fn of_nanos(
    time: &Term,
    to: DataType,
    function: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
) -> Result<Term> {
    match exact::nanos(&time.data_type) {
        Some(tick) => exact::unary(time, to, move |ticks| function(ticks * tick)),
        None => Ok(Term::null(&to)),
    }
}

/// A timestamp in microseconds, from the nanoseconds that `start` gives for those of `time`.
fn floored(
    time: &Term,
    start: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
) -> Result<Term> {
    let zone = if let Timestamp(_, zone) = &time.data_type { zone.clone() } else { None };
    let to = Timestamp(TimeUnit::Microsecond, zone);
    of_nanos(&in_micros(time)?, to, move |nanos| Some(start(nanos)?.div_euclid(1000)))
}

/// DuckDB rounds nanoseconds away before most of its functions see a timestamp.
fn in_micros(time: &Term) -> Result<Term> {
    match &time.data_type {
        Timestamp(TimeUnit::Nanosecond, zone) => {
            cast(time, &Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => Ok(time.clone()),
    }
}

/// A part of the calendar, taken from `date`, or of the clock, taken from `time`.
fn part_of(part: &str, date: &Term, time: &Term) -> Result<Option<Term>> {
    let of_date = |part: fn(NaiveDateTime) -> i32| match time.is(is_instant) {
        true => of_nanos(date, Int64, move |nanos| Some(part(moment(nanos)?).into())).map(Some),
        false => Ok(None),
    };
    let of_clock = |seconds: i128, tick: i128| match time.is(is_instant)
        || matches!(time.data_type, Time64(_))
    {
        true => {
            let part = move |nanos: i128| Some(nanos.rem_euclid(seconds * NANOS_PER_SECOND) / tick);
            of_nanos(time, Int64, part).map(Some)
        }
        false => Ok(None),
    };
    match Unit::named(part).map_or(part, |unit| unit.name()) {
        "year" => of_date(|it| it.year()),
        "isoyear" => of_date(|it| it.iso_week().year()),
        "quarter" => of_date(|it| it.month0() as i32 / 3 + 1),
        "month" => of_date(|it| it.month() as i32),
        "week" => of_date(|it| it.iso_week().week() as i32),
        "day" => of_date(|it| it.day() as i32),
        "dayofyear" | "doy" => of_date(|it| it.ordinal() as i32),
        "dayofweek" | "weekday" | "dow" => of_date(|it| it.weekday().num_days_from_sunday() as i32),
        "isodow" => of_date(|it| it.weekday().number_from_monday() as i32),
        "hour" => of_clock(86_400, 3600 * NANOS_PER_SECOND),
        "minute" => of_clock(3600, 60 * NANOS_PER_SECOND),
        "second" => of_clock(60, NANOS_PER_SECOND),
        "millisecond" => of_clock(60, 1_000_000),
        "microsecond" => of_clock(60, 1000),
        "nanosecond" => of_clock(60, 1),
        _ => Ok(None),
    }
}

/// How many times the unit begins between two moments. Only weeks are counted whole, by days.
fn difference(unit: Unit, from: &Term, to: &Term) -> Result<Term> {
    let counted = if unit == Unit::Week { Unit::Day } else { unit }.length();
    let count = move |nanos: i128| match *counted {
        Length::Nanos(length) => Some(nanos.div_euclid(length)),
        Length::Months(length) => Some(months(nanos)?.div_euclid(length).into()),
    };
    let counts =
        [of_nanos(&in_micros(from)?, Int64, count)?, of_nanos(&in_micros(to)?, Int64, count)?];
    let divisor = if unit == Unit::Week { 7 } else { 1 };
    exact::binary(&counts, Int64, move |from, to| Some((to - from) / divisor))
}

/// `count` times `ticks`, as a value of `to`.
fn counted(count: &Term, ticks: i128, to: DataType) -> Result<Term> {
    exact::unary(&cast(count, &Int64)?, to, move |count| count.checked_mul(ticks))
}

/// Like [`counted`], for an amount with a fraction.
fn measured(amount: &Term, ticks: f64, to: DataType) -> Result<Term> {
    Term::apply(&[cast(amount, &Float64)?], to.clone(), move |arrays| {
        let amounts = arrays[0].as_primitive::<Float64Type>();
        let results = from_ticks(
            &amounts.unary_opt(|amount| whole((amount * ticks).round_ties_even())),
            &to,
        )?;
        if results.null_count() > amounts.null_count() { Err(overflow(&to)) } else { Ok(results) }
    })
}

fn interval(count: &Term, unit: Unit) -> Result<Term> {
    match *unit.length() {
        Length::Nanos(1) => counted(count, 1, NANOSECONDS),
        Length::Nanos(length) => counted(count, length / 1000, INTERVAL),
        Length::Months(length) => {
            Term::apply(&[counted(count, length.into(), Int32)?], MONTHS, |it| {
                let interval = |months: i128| literal::interval_of(months as i32, 0);
                Ok(Arc::new(ticks(&it[0])?.unary_opt::<_, IntervalMonthDayNanoType>(interval)))
            })
        }
    }
}

/// A timestamp plus an interval with months. The 31st becomes the last day of a shorter month.
pub(super) fn add_months(time: &Term, interval: &Term) -> Result<Term> {
    let to = time.data_type.clone();
    let tick = exact::nanos(&to).unwrap_or(1);
    Term::apply(&[time.clone(), interval.clone()], to.clone(), move |arrays| {
        let times = ticks(&spread(&arrays[0], rows(arrays))?)?;
        let intervals = spread(&arrays[1], rows(arrays))?;
        let pairs = times.iter().zip(intervals.as_primitive::<IntervalMonthDayNanoType>());
        let sums = pairs.map(|(ticks, interval)| {
            let (start, interval) = (moment(ticks? * tick)?, interval?);
            let months = Months::new(interval.months.unsigned_abs());
            let moved = match interval.months {
                0.. => start.checked_add_months(months)?,
                _ => start.checked_sub_months(months)?,
            };
            let rest = i128::from(interval.days) * NANOS_PER_DAY + i128::from(interval.nanoseconds);
            Some((nanos_of(moved) + rest).div_euclid(tick))
        });
        let sums = from_ticks(&sums.collect::<Decimal128Array>(), &to)?;
        let is_lost = |row| sums.is_null(row) && times.is_valid(row) && intervals.is_valid(row);
        if (0..sums.len()).any(is_lost) { Err(overflow(&to)) } else { Ok(sums) }
    })
}
