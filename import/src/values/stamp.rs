//! Dates and times as loggers and spreadsheets write them.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The date part of a [`Stamp`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Day {
    /// A spelling with one meaning: `2024-02-01`, `01.02.2024`, `1 Feb 2024`.
    Plain(NaiveDate),
    /// `01/02/2024`, as each order of day and month reads it. At least one does.
    Unordered { day_first: Option<NaiveDate>, month_first: Option<NaiveDate> },
    /// `01/02/24`, in which any part may be the year.
    ShortYear,
}

/// A date, a time of day, or both.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub day: Option<Day>,
    pub time: Option<NaiveTime>,
    /// How many decimals the seconds have.
    pub decimals: usize,
    /// Seconds east of UTC, if a zone is written.
    pub offset: Option<i32>,
}

impl Stamp {
    /// Reads the whole of `text`, or gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        if !(6..=64).contains(&text.len()) {
            return None;
        }
        let mut stamp = Self { day: None, time: None, decimals: 0, offset: None };
        let mut rest = Rest(text);
        if text.bytes().take(3).any(|byte| byte == b':') {
            stamp.read_time(&mut rest)?;
            return (rest.0.is_empty() && text.matches(':').count() == 2).then_some(stamp);
        }
        stamp.day = Some(rest.day()?);
        if !rest.0.is_empty() {
            rest.eat(",");
            (rest.blanks() || rest.eat("T") || rest.eat("-") || rest.eat("_")).then_some(())?;
            stamp.read_time(&mut rest)?;
            stamp.offset = rest.zone();
        }
        rest.0.is_empty().then_some(stamp)
    }

    /// The date and time, in UTC if there is a zone. `None` if that order gives no date.
    pub fn instant(&self, day_first: bool) -> Option<NaiveDateTime> {
        let date = match self.day? {
            Day::Plain(date) => date,
            Day::Unordered { day_first: date, .. } if day_first => date?,
            Day::Unordered { month_first: date, .. } => date?,
            Day::ShortYear => return None,
        };
        let offset = TimeDelta::seconds(self.offset.unwrap_or(0).into());
        date.and_time(self.time.unwrap_or_default()).checked_sub_signed(offset)
    }

    fn read_time(&mut self, rest: &mut Rest) -> Option<()> {
        let lead = rest.digits();
        let (mut hour, minute, second) = if lead.len() == 6 && self.day.is_some() {
            (number(&lead[..2])?, number(&lead[2..4])?, Some(number(&lead[4..])?))
        } else {
            (lead.len() <= 2 && rest.eat(":")).then_some(())?;
            let minute = rest.two_digits()?;
            (number(lead)?, minute, if rest.eat(":") { Some(rest.two_digits()?) } else { None })
        };
        let mut nanos = 0;
        if second.is_some() && (rest.eat(".") || rest.eat(",")) {
            let digits = rest.digits();
            let (kept, beyond) = digits.split_at(digits.len().min(9));
            beyond.bytes().all(|digit| digit == b'0').then_some(())?;
            self.decimals = kept.len();
            nanos = number(kept)? * 10u32.pow(9 - kept.len() as u32);
        }
        rest.blanks();
        if let Some(half) = ["AM", "PM"].iter().position(|half| rest.eat(half)) {
            (1..=12).contains(&hour).then_some(())?;
            hour = hour % 12 + 12 * half as u32;
            rest.blanks();
        }
        self.time = Some(NaiveTime::from_hms_nano_opt(hour, minute, second.unwrap_or(0), nanos)?);
        Some(())
    }
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok()
}

fn date(year: &str, month: u32, day: &str) -> Option<NaiveDate> {
    (year.len() == 4 && day.len() <= 2).then_some(())?;
    NaiveDate::from_ymd_opt(year.parse().ok()?, month, number(day)?)
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take_while(wanted).count());
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(u8::is_ascii_digit)
    }

    fn two_digits(&mut self) -> Option<u32> {
        Some(self.digits()).filter(|digits| digits.len() == 2).and_then(number)
    }

    fn blanks(&mut self) -> bool {
        // Recent spreadsheets put a narrow no-break space before AM and PM.
        !self.take(|byte| *byte == b' ').is_empty() || self.eat("\u{202f}")
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|lead| lead.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = self.take(u8::is_ascii_alphabetic);
        let starts = |month: &&str| Rest(month).eat(name);
        (name.len() >= 3).then_some(MONTHS.iter().position(starts)? as u32 + 1)
    }

    fn day(&mut self) -> Option<Day> {
        let first = self.digits();
        if first.is_empty() {
            let month = self.month_name()?;
            self.blanks();
            let day = self.digits();
            self.eat(",");
            self.blanks();
            return date(self.digits(), month, day).map(Day::Plain);
        }
        if first.len() == 8 {
            // Eight digits are a date only before an unmistakable time; `20160525_133000` is a label.
            (self.0.starts_with('T') || self.0.contains(':')).then_some(())?;
            return date(&first[..4], number(&first[4..6])?, &first[6..]).map(Day::Plain);
        }
        let mark = ["-", "/", ".", " "].into_iter().find(|mark| self.eat(mark))?;
        let second = self.digits();
        if second.is_empty() {
            let month = self.month_name()?;
            self.eat(mark).then_some(())?;
            return date(self.digits(), month, first).map(Day::Plain);
        }
        (second.len() <= 2 && mark != " " && self.eat(mark)).then_some(())?;
        let third = self.digits();
        let read = |year, month, day| date(year, number(month)?, day);
        match (first.len(), third.len(), mark) {
            (4, ..) => read(first, second, third).map(Day::Plain),
            (_, 4, ".") => read(third, second, first).map(Day::Plain),
            (1 | 2, 4, _) => {
                let (day_first, month_first) =
                    (read(third, second, first), read(third, first, second));
                day_first.or(month_first).map(|_| Day::Unordered { day_first, month_first })
            }
            (1 | 2, 2, _) if mark == "/" || self.0.contains(':') => Some(Day::ShortYear),
            _ => None,
        }
    }

    /// Reads a zone if that is all that is left.
    fn zone(&mut self) -> Option<i32> {
        let named = self.eat("Z") || self.eat("UTC") || self.eat("GMT");
        let mut rest = Rest(self.0);
        let Some(sign) = [("+", 1), ("-", -1)].iter().find(|(sign, _)| rest.eat(sign)) else {
            return named.then_some(0);
        };
        let lead = rest.digits();
        let (hours, minutes) = match lead.len() {
            4 => (number(&lead[..2])?, number(&lead[2..])?),
            2 => (number(lead)?, if rest.eat(":") { rest.two_digits()? } else { 0 }),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(())?;
        self.0 = rest.0;
        Some(sign.1 * (hours * 3600 + minutes * 60) as i32)
    }
}
