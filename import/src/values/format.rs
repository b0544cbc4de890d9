//! The user's `strptime` formats. Chrono reads them, except for the codes that DuckDB gives another
//! meaning.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveDateTime, TimeZone, Weekday};

/// A format for dates or timestamps.
#[derive(Clone, Debug)]
pub struct TimeFormat {
    parts: Vec<Part>,
    /// The type of the timestamps that it reads.
    pub data_type: DataType,
}

#[derive(Clone, Debug)]
enum Part {
    Items(Vec<Item<'static>>),
    /// The decimals of a second, up to so many.
    Decimals(usize),
    ZoneName,
}

impl TimeFormat {
    /// Gives `None` if `format` has an unknown code.
    pub fn new(format: &str) -> Option<Self> {
        let items = |text: &str| StrftimeItems::new(text).parse_to_owned().ok().map(Part::Items);
        let (mut parts, mut rest) = (Vec::new(), format.trim());
        let (mut unit, mut zone) = (TimeUnit::Microsecond, None);
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '%' if rest.starts_with("%-") => 3,
                '%' => 2,
                _ => rest.find('%').unwrap_or(rest.len()),
            };
            let (code, later) = rest.split_at_checked(length)?;
            parts.push(match code {
                "%g" => Part::Decimals(3),
                "%f" => Part::Decimals(6),
                "%n" => Part::Decimals(9),
                "%Z" => Part::ZoneName,
                "%z" => items("%#z")?,
                "%H" | "%-H" if format.contains("%p") => items("%I")?,
                "%c" => items("%Y-%m-%d %H:%M:%S")?,
                "%x" => items("%Y-%m-%d")?,
                _ => items(code)?,
            });
            match code {
                "%n" => unit = TimeUnit::Nanosecond,
                "%z" | "%Z" | "%+" => zone = Some("UTC".into()),
                _ => {}
            }
            rest = later;
        }
        Some(Self { parts, data_type: DataType::Timestamp(unit, zone) })
    }

    /// The time that the whole of `text` spells, in UTC if it has a zone.
    pub fn read(&self, mut text: &str) -> Option<NaiveDateTime> {
        let (mut parsed, mut zone) = (Parsed::new(), None::<Tz>);
        for part in &self.parts {
            text = match part {
                Part::Items(items) => parse_and_remainder(&mut parsed, text, items.iter()).ok()?,
                Part::Decimals(most) => {
                    let count = text.bytes().take(*most).take_while(u8::is_ascii_digit).count();
                    let decimals: i64 = text[..count].parse().ok()?;
                    parsed.set_nanosecond(decimals * 10_i64.pow(9 - count as u32)).ok()?;
                    &text[count..]
                }
                Part::ZoneName => {
                    let is_part = |c: char| c.is_ascii_alphanumeric() || "/_+-:".contains(c);
                    let (name, rest) =
                        text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()));
                    zone = Some(if name == "Z" { "+00:00" } else { name }.parse().ok()?);
                    rest
                }
            };
        }
        text.is_empty().then_some(())?;
        let offset = parsed.offset();
        let local = completed(parsed)?;
        match (offset, zone) {
            (Some(east), _) => local.checked_sub_signed(chrono::TimeDelta::seconds(east.into())),
            (None, Some(zone)) => Some(zone.from_local_datetime(&local).single()?.naive_utc()),
            (None, None) => Some(local),
        }
    }
}

/// The time in `parsed`. What the format leaves out is taken from 1900-01-01 00:00:00.
fn completed(mut parsed: Parsed) -> Option<NaiveDateTime> {
    if parsed.timestamp().is_some() {
        return parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok();
    }
    // A setter leaves a field alone that has a value already, and reports that as an error.
    match parsed.year_mod_100() {
        Some(year) => _ = parsed.set_year_div_100(if year < 69 { 20 } else { 19 }),
        None if parsed.isoyear().is_none() => _ = parsed.set_year(1900),
        None => {}
    }
    let has_week = parsed.isoweek().or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_some();
    if has_week && parsed.day().is_none() {
        let starts_on_sunday = parsed.week_from_sun().is_some();
        _ = parsed.set_weekday(if starts_on_sunday { Weekday::Sun } else { Weekday::Mon });
    } else if parsed.ordinal().is_none() {
        _ = (parsed.set_month(1), parsed.set_day(1));
    }
    _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    // Arrow has no leap seconds.
    parsed.to_naive_datetime_with_offset(0).ok().filter(|_| parsed.second() != Some(60))
}

/// The format of a stamp such as `01/02/2024 10:00:00.5`, given the codes of its first three numbers.
pub fn format_like(stamp: &str, date: [&str; 3]) -> String {
    let mut codes = date.into_iter().chain(["%H", "%M", "%S"]);
    let (mut format, mut rest) = (String::new(), stamp);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (between, number) = rest.split_at(start);
        if let Some(before) = between.strip_suffix(['+', '-']).filter(|_| format.contains("%M")) {
            (format, rest) = (format + before + "%z", "");
            break;
        }
        rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
        let decimals = if number.len() - rest.len() > 6 { "%n" } else { "%f" };
        format = format + between + codes.next().unwrap_or(decimals);
    }
    let format = format + &rest.to_uppercase().replace('Z', "%z").replace("UTC", "%Z");
    format.replace("AM", "%p").replace("PM", "%p")
}
