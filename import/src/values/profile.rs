//! What every value of a column looks like, and the type that holds them all.

use arrow::datatypes::{DataType, TimeUnit};

use super::format::format_like;
use super::number::{self, Digits, Notation};
use super::stamp::{Day, Stamp};
use super::{Place, is_boolean, is_missing, quoted};
use crate::{Error, Result};

/// From this many whole digits on, neighbouring doubles are more than a billionth apart.
const BLURRED_WHOLE_DIGITS: usize = 8;
const NANOSECOND_DECIMALS: usize = 9;
const MICROSECOND_DECIMALS: usize = 6;
const MAX_PRECISION: usize = 38;
/// DuckDB computes with 64-bit integers up to this precision.
const FAST_PRECISION: usize = 18;
/// Text is a fault in a column with at least this many times as many other values.
const TYPED_PER_STRAY: u64 = 4;

/// The first value that showed something, for a message.
#[derive(Clone, Debug)]
pub struct Example {
    place: Place,
    value: String,
}

impl Example {
    fn error(&self, column: &str, problem: &str, remedy: &str) -> Error {
        let problem = format!("has {} in column '{column}', {problem}", quoted(&self.value));
        Error::invalid(&self.place, problem, remedy)
    }

    fn describe(&self) -> String {
        format!("{} ({} {})", quoted(&self.value), self.place.unit, self.place.number)
    }
}

/// How often something was seen, and where first.
#[derive(Clone, Debug, Default)]
struct Tally {
    count: u64,
    first: Option<Box<Example>>,
}

impl Tally {
    fn note(&mut self, place: &Place, value: &str) {
        self.count += 1;
        if self.first.is_none() {
            self.first = Some(Example { place: place.clone(), value: value.to_string() }.into());
        }
    }

    fn merge(&mut self, later: &mut Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first.take());
    }
}

/// What is known about the decimal mark beyond one column.
#[derive(Clone, Copy, Debug)]
pub enum MarkRule {
    /// The user or the format fixes it.
    Given(char),
    /// It is the mark of a column that does not show its own.
    Likely(char),
    /// Like `Likely('.')`, and commas separate the fields, so `"1,2"` may be a list.
    PointAmongCommas,
    Unknown,
}

/// A summary of one column's values, in constant space.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    any: Tally,
    texts: Tally,
    booleans: Tally,
    numbers: Tally,
    dates: Tally,
    clocks: Tally,
    /// Numbers by their mark, point then comma: those that prove it, and those like `1.234`.
    decimal: [Tally; 2],
    either: [Tally; 2],
    grouped: bool,
    whole: usize,
    scale: usize,
    fractional: bool,
    padded: bool,
    negative: bool,
    beyond_i64: bool,
    beyond_u64: bool,
    nan: bool,
    infinite: bool,
    /// A large number with decimals, whose nearest double is nanoseconds off.
    blurred: bool,
    lossy: Tally,
    day_first: Tally,
    month_first: Tally,
    unordered: Tally,
    short_year: Tally,
    zoned: Tally,
    unzoned: Tally,
    has_time: bool,
    decimals: usize,
}

impl Profile {
    /// Adds a field of a text file, trimmed and not empty.
    pub fn add_field(&mut self, place: &Place, text: &str, given_mark: Option<char>) {
        if is_missing(text) {
            return;
        }
        let notation = Notation::of(text);
        // Unless the user says otherwise, `192.168.100.200` is an address and no grouped number.
        let is_address = || {
            given_mark != Some(',')
                && notation == Some(Notation::Grouped(','))
                && !text.contains(',')
        };
        if is_boolean(text) {
            self.add_boolean(place, text);
        } else if is_address() || !self.add_notation(place, text, notation) {
            self.add_string(place, text);
        }
    }

    /// Adds `true` or `false`.
    pub fn add_boolean(&mut self, place: &Place, text: &str) {
        self.any.note(place, text);
        self.booleans.note(place, text);
    }

    /// Adds `text` if it is a number, and says whether it is.
    pub fn add_number(&mut self, place: &Place, text: &str) -> bool {
        self.add_notation(place, text, Notation::of(text))
    }

    fn add_notation(&mut self, place: &Place, text: &str, notation: Option<Notation>) -> bool {
        match notation {
            None if number::is_nan(text) => {
                self.nan = true;
                return true;
            }
            None if number::is_infinite(text) => self.infinite = true,
            None => return false,
            Some(Notation::Either(mark)) => {
                self.either[usize::from(mark == ',')].note(place, text);
                self.whole = self.whole.max(6);
                self.negative |= text.starts_with('-');
            }
            Some(Notation::Bare) => self.add_digits(place, text, '.'),
            Some(notation @ (Notation::Decimal(mark) | Notation::Grouped(mark))) => {
                self.grouped |= notation == Notation::Grouped(mark);
                self.decimal[usize::from(mark == ',')].note(place, text);
                self.add_digits(place, text, mark);
            }
        }
        self.any.note(place, text);
        self.numbers.note(place, text);
        true
    }

    /// Adds a value that is a date, a time or plain text.
    pub fn add_string(&mut self, place: &Place, text: &str) {
        self.any.note(place, text);
        let Some(stamp) = Stamp::parse(text) else { return self.texts.note(place, text) };
        self.decimals = self.decimals.max(stamp.decimals);
        let Some(day) = stamp.day else { return self.clocks.note(place, text) };
        self.dates.note(place, text);
        self.has_time |= stamp.time.is_some();
        if stamp.offset.is_some() { &mut self.zoned } else { &mut self.unzoned }.note(place, text);
        match day {
            Day::ShortYear => self.short_year.note(place, text),
            Day::Unordered { month_first: None, .. } => self.day_first.note(place, text),
            Day::Unordered { day_first: None, .. } => self.month_first.note(place, text),
            Day::Unordered { day_first, month_first } if day_first != month_first => {
                self.unordered.note(place, text);
            }
            _ => {}
        }
    }

    fn add_digits(&mut self, place: &Place, text: &str, mark: char) {
        let plain = number::with_point(text, mark);
        let digits = Digits::of(&plain);
        let (whole, scale) = (digits.whole(), digits.written_scale);
        self.whole = self.whole.max(whole);
        self.scale = self.scale.max(scale);
        self.fractional |= !digits.is_integer;
        self.padded |= digits.is_padded;
        self.negative |= plain.starts_with('-');
        self.blurred |= whole >= BLURRED_WHOLE_DIGITS && scale > 0;
        if whole > FAST_PRECISION {
            let integer = plain.parse::<i128>().unwrap_or(i128::MAX);
            self.beyond_i64 |= i64::try_from(integer).is_err();
            self.beyond_u64 |= u64::try_from(integer).is_err();
        }
        if self.lossy.count == 0 && !digits.survives_double() {
            self.lossy.note(place, text);
        }
    }

    /// Adds the values of a later part of the column.
    pub fn merge(&mut self, mut later: Self) {
        macro_rules! merge {
            (tallies: $($tally:ident)*; maxima: $($maximum:ident)*) => {
                $(self.$tally.merge(&mut later.$tally);)*
                $(self.$maximum = self.$maximum.max(later.$maximum);)*
            };
        }
        merge! {
            tallies: any texts booleans numbers dates clocks lossy day_first month_first unordered
                short_year zoned unzoned;
            maxima: grouped whole scale fractional padded negative beyond_i64 beyond_u64 nan
                infinite blurred has_time decimals
        }
        for mark in 0..2 {
            self.decimal[mark].merge(&mut later.decimal[mark]);
            self.either[mark].merge(&mut later.either[mark]);
        }
    }

    /// The first value that is not missing.
    pub fn first(&self) -> Option<&str> {
        self.any.first.as_ref().map(|example| example.value.as_str())
    }

    /// Whether some number proves that `mark` is the decimal mark of this column.
    pub fn proves_mark(&self, mark: char) -> bool {
        self.numbers.count == self.any.count && self.decimal[usize::from(mark == ',')].count > 0
    }

    fn kinds(&self) -> [(&Tally, &'static str); 4] {
        [
            (&self.numbers, "numbers"),
            (&self.dates, "dates"),
            (&self.clocks, "times"),
            (&self.booleans, "booleans"),
        ]
    }

    /// Refuses a column in which a few stray values would turn all the others into text.
    pub fn check_strays(&self, column: &str) -> Result<()> {
        let kinds = self.kinds();
        let usual = kinds.iter().find(|(tally, _)| {
            tally.count > 0 && tally.count >= (self.any.count - tally.count) * TYPED_PER_STRAY
        });
        let Some((_, kind)) = usual else { return Ok(()) };
        let others = kinds.iter().filter(|(_, other)| other != kind).map(|(tally, _)| *tally);
        match others.chain([&self.texts]).find_map(|tally| tally.first.as_ref()) {
            Some(stray) => Err(stray.error(
                column,
                &format!("which otherwise holds {kind}"),
                &format!(
                    "correct or remove the row, pass null_text => {} to read it as NULL, or pass \
                     types => {{'{column}': 'VARCHAR'}}",
                    quoted(&stray.value)
                ),
            )),
            None => Ok(()),
        }
    }

    /// The column's decimal mark.
    pub fn mark(&self, column: &str, rule: MarkRule) -> Result<char> {
        let remedy =
            &format!("pass decimal_separator => '.' or ',', or types => {{'{column}': 'VARCHAR'}}");
        let mark = match (rule, &self.decimal[0].first, &self.decimal[1].first) {
            (MarkRule::Given(mark), ..) => return Ok(mark),
            (_, Some(point), Some(comma)) => {
                let problem = format!("which also holds {}", point.describe());
                return Err(comma.error(column, &problem, "write all with one decimal separator"));
            }
            (MarkRule::PointAmongCommas, None, Some(comma)) if !self.grouped => {
                return Err(comma.error(column, "which may be a number or a list", remedy));
            }
            (_, None, Some(_)) => Some(','),
            (_, Some(_), None) | (MarkRule::PointAmongCommas, ..) => Some('.'),
            (MarkRule::Likely(mark), ..) => Some(mark),
            (MarkRule::Unknown, ..) => None,
        };
        let doubtful = ['.', ','].into_iter().zip(&self.either).find_map(|(seen, tally)| {
            tally.first.as_ref().filter(|_| Some(seen) != mark && !self.grouped)
        });
        match doubtful {
            Some(example) => {
                Err(example.error(column, "whose separator may mark decimals or thousands", remedy))
            }
            None => Ok(mark.unwrap_or('.')),
        }
    }

    /// Whether dates such as `01/02/2024` have the day first.
    pub fn is_day_first(&self, column: &str) -> Result<bool> {
        let remedy = |example: &Example, year| {
            let option = if self.has_time { "timestamp_format" } else { "date_format" };
            let [day_first, month_first] = [["%d", "%m", year], ["%m", "%d", year]]
                .map(|date| format_like(&example.value, date));
            format!("pass {option} => '{day_first}' or '{month_first}'")
        };
        if let Some(short) = &self.short_year.first {
            return Err(short.error(
                column,
                "in which any part may be the year",
                &remedy(short, "%y"),
            ));
        }
        match (&self.day_first.first, &self.month_first.first, &self.unordered.first) {
            (Some(day), Some(month), _) => {
                let problem = format!("with the day first, but also {}", month.describe());
                Err(day.error(column, &problem, "write all dates in one order"))
            }
            (None, None, Some(open)) => Err(open.error(
                column,
                "which may have the day or the month first",
                &remedy(open, "%Y"),
            )),
            (day, ..) => Ok(day.is_some()),
        }
    }

    /// The type that holds every value unchanged.
    pub fn data_type(&self, column: &str, rule: MarkRule) -> Result<DataType> {
        let all = |tally: &Tally| tally.count == self.any.count;
        let unit = match self.decimals > MICROSECOND_DECIMALS {
            true => TimeUnit::Nanosecond,
            false => TimeUnit::Microsecond,
        };
        if self.any.count == 0 {
            Ok(if self.nan { DataType::Float64 } else { DataType::Utf8 })
        } else if all(&self.numbers) {
            self.number_type(column, self.mark(column, rule)?)
        } else if all(&self.booleans) {
            Ok(DataType::Boolean)
        } else if all(&self.clocks) {
            Ok(DataType::Time64(unit))
        } else if !all(&self.dates) {
            Ok(DataType::Utf8)
        } else if let (Some(zoned), Some(unzoned)) = (&self.zoned.first, &self.unzoned.first) {
            let problem = format!("which has no time zone, unlike {}", zoned.describe());
            let remedy = format!("pass types => {{'{column}': 'TIMESTAMPTZ'}} to read it as UTC");
            Err(unzoned.error(column, &problem, &remedy))
        } else if self.has_time {
            Ok(DataType::Timestamp(unit, (self.zoned.count > 0).then(|| "UTC".into())))
        } else {
            Ok(DataType::Date32)
        }
    }

    fn number_type(&self, column: &str, mark: char) -> Result<DataType> {
        let thousandths = self.either[usize::from(mark == ',')].count > 0;
        let scale = self.scale.max(if thousandths { 3 } else { 0 });
        let fits_decimal = self.whole + scale <= MAX_PRECISION && !self.infinite;
        // Two spare whole digits leave room for appended rows.
        let fast = self.whole + 2 + scale <= FAST_PRECISION;
        let precision = if fast { FAST_PRECISION } else { MAX_PRECISION };
        let decimal = DataType::Decimal128(precision as u8, scale as i8);
        let needs_float = self.infinite || (self.nan && self.lossy.count == 0);
        if !(self.fractional || thousandths || needs_float) {
            return Ok(match () {
                () if self.padded || !fits_decimal => DataType::Utf8,
                () if !self.beyond_i64 => DataType::Int64,
                () if !self.beyond_u64 && !self.negative => DataType::UInt64,
                () => decimal,
            });
        }
        match &self.lossy.first {
            Some(_) if fits_decimal => Ok(decimal),
            Some(lossy) => Err(lossy.error(
                column,
                "which a DOUBLE would change, and no DECIMAL holds the whole column",
                &format!("pass types => {{'{column}': 'DOUBLE'}} to round it, or 'VARCHAR'"),
            )),
            None if self.blurred && scale <= NANOSECOND_DECIMALS && fits_decimal => Ok(decimal),
            None => Ok(DataType::Float64),
        }
    }
}
