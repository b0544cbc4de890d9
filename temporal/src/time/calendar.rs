//! Days and months as the clocks of a time zone show them.

use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Days, Months, NaiveDate, NaiveDateTime, Offset as _, TimeDelta, TimeZone};

use super::Offset;
use super::shift::MONTH;
use crate::{Error, Result};

const DAY: i64 = 86_400_000_000_000;

/// A time zone: a name such as `Europe/Berlin`, or a fixed offset such as `+05:30`.
#[derive(Clone, Debug)]
pub struct Zone(String, Tz);

impl Zone {
    /// What its clocks show at a time in UTC.
    pub fn shown_at(&self, utc: NaiveDateTime) -> NaiveDateTime {
        utc.and_utc().with_timezone(&self.1).naive_local()
    }

    /// The time in UTC at which its clocks show `local`. A time that they show twice is the first.
    /// One that they skip is as far past the change.
    pub fn instant_of(&self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        let day_before = local.checked_sub_signed(TimeDelta::days(1))?;
        let offset = self.1.offset_from_local_datetime(&local).earliest();
        let offset = offset.unwrap_or_else(|| self.1.offset_from_utc_datetime(&day_before));
        local.checked_sub_offset(offset.fix())
    }

    /// The years in which it moved across the date line, and so left out a day.
    fn short_years(&self) -> impl Iterator<Item = Range<NaiveDateTime>> {
        let start = |year| NaiveDateTime::from(NaiveDate::from_yo_opt(year, 1).unwrap_or_default());
        let years = (1800..2100).map(move |year| start(year)..start(year + 1));
        let ahead = |utc: NaiveDateTime| self.shown_at(utc) - utc;
        years.filter(move |year| ahead(year.end) - ahead(year.start) > TimeDelta::hours(12))
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = "it is an unknown time zone; expected one like 'Europe/Berlin' or '+05:30'";
        Ok(Self(name.into(), name.parse().map_err(|_| Error::Duration(unknown))?))
    }
}

impl Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Ticks that are some days or months apart, at the same time of day.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    /// Without one, it is UTC.
    zone: Option<Zone>,
    /// The local time of tick 0.
    origin: NaiveDateTime,
    /// One of them is zero.
    months: u32,
    days: i64,
    /// The steps from the origin, in order, to the days that the zone left out. They have no tick.
    skipped: Vec<i128>,
}

impl Calendar {
    /// The ticks that are `step` apart. Without an `origin`, in nanoseconds, they start on the first
    /// day of 2000 if they count months, and else on its first Monday, as in SQL's `time_bucket`.
    pub fn new(step: Offset, zone: Option<&Zone>, origin: Option<i64>) -> Self {
        let (zone, months) = (zone.cloned(), step.1);
        let days = step.nanos().filter(|nanos| nanos % DAY == 0).map_or(0, |nanos| nanos / DAY);
        let origin = match origin.map(DateTime::from_timestamp_nanos) {
            Some(utc) => zone.as_ref().map_or(utc.naive_utc(), |it| it.shown_at(utc.naive_utc())),
            None => {
                let day = if months > 0 { 1 } else { 3 };
                NaiveDate::from_ymd_opt(2000, 1, day).unwrap_or_default().into()
            }
        };
        let calendar = Self { zone, origin, months, days, skipped: Vec::new() };
        let years = calendar.zone.iter().filter(|_| days == 1).flat_map(Zone::short_years);
        let steps = |time: NaiveDateTime| i128::from((time - origin).num_days());
        let near = years.flat_map(|year| steps(year.start) - 2..steps(year.end) + 2);
        let skipped = near.filter(|&day| calendar.nanos(day) >= calendar.nanos(day + 1)).collect();
        Self { skipped, ..calendar }
    }

    /// The mean nanoseconds between two ticks, unless they are not whole days or months apart.
    pub fn step(&self) -> Option<i128> {
        let months = i128::from(self.months) * i128::from(MONTH);
        Some(months + i128::from(self.days * DAY)).filter(|&nanos| nanos > 0)
    }

    /// The nanoseconds since the epoch of a tick. Beyond the calendar's years, steps are all alike.
    pub fn nanos(&self, tick: i128) -> i128 {
        let far = || tick.saturating_mul(self.step().unwrap_or(1)).saturating_mul(2);
        let steps = self.skipped.iter().fold(tick, |steps, &day| steps + i128::from(steps >= day));
        self.local(steps).and_then(|local| self.instant(local)).unwrap_or_else(far)
    }

    fn local(&self, tick: i128) -> Option<NaiveDateTime> {
        let count = u32::try_from(tick.unsigned_abs()).ok()?;
        let months = Months::new(count.checked_mul(self.months)?);
        let days = Days::new(u64::from(count) * self.days.unsigned_abs());
        match tick < 0 {
            true => self.origin.checked_sub_months(months)?.checked_sub_days(days),
            false => self.origin.checked_add_months(months)?.checked_add_days(days),
        }
    }

    fn instant(&self, local: NaiveDateTime) -> Option<i128> {
        let utc = self.zone.as_ref().map_or(Some(local), |zone| zone.instant_of(local))?.and_utc();
        Some(i128::from(utc.timestamp()) * 1_000_000_000 + i128::from(utc.timestamp_subsec_nanos()))
    }
}
