//! Numbers as text: their decimal mark, their digits, and whether a double keeps them.

use std::borrow::Cow;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;

/// Any number with at most this many significant digits survives a double.
const DOUBLE_DIGITS: usize = 15;

/// No double has more significant digits than this when it is written out in full.
const EXACT_DIGITS: usize = 767;

/// The typographic minus, which some locales print.
const MINUS_SIGN: char = '\u{2212}';

/// What a number's spelling says about the decimal mark, `.` or `,`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notation {
    /// No mark at all: `12`, `1e9`.
    Bare,
    /// This is the decimal mark: `12.5`, `0,125`.
    Decimal(char),
    /// This is the decimal mark, and the other one groups thousands: `1,234.5`, `1,234,567`.
    Grouped(char),
    /// This mark is either: `1.234`.
    Either(char),
}

impl Notation {
    /// The notation of `text`, or `None` if it is no number.
    pub fn of(text: &str) -> Option<Self> {
        let text = unsigned(text);
        let mut marks = text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_digit());
        let (mut end, mut last, mut count) = (text.len(), 0, 0);
        for (at, byte) in &mut marks {
            match byte {
                b'.' | b',' => (last, count) = (at, count + 1),
                b'e' | b'E' if is_exponent(&text[at + 1..]) => {
                    end = at;
                    break;
                }
                _ => return None,
            }
        }
        if end == count {
            return None;
        }
        if count == 0 {
            return Some(Self::Bare);
        }
        let mark = char::from(text.as_bytes()[last]);
        match (count, is_grouped(text, mark)) {
            (1, true) => Some(Self::Either(mark)),
            (1, false) => Some(Self::Decimal(mark)),
            (_, true) => Some(Self::Grouped(other_mark(mark))),
            _ => is_grouped(&text[..last], other_mark(mark)).then_some(Self::Grouped(mark)),
        }
    }
}

/// The mark that groups thousands where `mark` is the decimal one.
pub fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

/// The number `text`, whose decimal mark is `mark`, with a point and without grouping.
pub fn with_point(text: &str, mark: char) -> Cow<'_, str> {
    if mark == '.' && !text.as_bytes().contains(&b',') && !text.starts_with(MINUS_SIGN) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.replace(other_mark(mark), "").replace(',', ".").replace(MINUS_SIGN, "-"))
}

/// Whether `text` spells "not a number".
pub fn is_nan(text: &str) -> bool {
    unsigned(text).eq_ignore_ascii_case("nan")
}

/// Whether `text` spells an infinity.
pub fn is_infinite(text: &str) -> bool {
    let text = unsigned(text);
    text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity")
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['-', '+', MINUS_SIGN]).unwrap_or(text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Longer exponents are beyond a double; such text is more likely a hexadecimal id.
fn is_exponent(text: &str) -> bool {
    text.is_ascii() && unsigned(text).len() <= 3 && is_digits(unsigned(text))
}

fn is_grouped(text: &str, mark: char) -> bool {
    if text.len() < 5 || char::from(text.as_bytes()[text.len() - 4]) != mark {
        return false;
    }
    let mut groups = text.split(mark);
    groups.next().is_some_and(|lead| lead.len() <= 3 && is_digits(lead) && !lead.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

/// The digits of a number written with a point.
pub struct Digits<'a> {
    text: &'a str,
    /// Whether the number has neither a point nor an exponent.
    pub is_integer: bool,
    /// Whether it is an integer with leading zeros, such as the label `007`.
    pub is_padded: bool,
    /// How many decimals are written.
    pub written_scale: usize,
    /// The digits from the first to the last that is not zero, before the written point and after.
    significant: (&'a [u8], &'a [u8]),
    /// How many places after the first of those the point belongs.
    point: i64,
}

impl<'a> Digits<'a> {
    /// Splits `text`, a result of [`with_point`].
    pub fn of(text: &'a str) -> Self {
        let digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (before, rest) = digits(unsigned(text));
        let is_integer = rest.is_empty();
        let (after, rest) = digits(rest.strip_prefix('.').unwrap_or(rest));
        let exponent: i64 = rest.get(1..).and_then(|text| text.parse().ok()).unwrap_or(0);
        let head = before.trim_start_matches('0');
        let tail = if head.is_empty() { after.trim_start_matches('0') } else { after };
        let point = exponent + head.len() as i64 - (after.len() - tail.len()) as i64;
        let tail = tail.trim_end_matches('0');
        let head = if tail.is_empty() { head.trim_end_matches('0') } else { head };
        Self {
            text,
            is_integer,
            is_padded: is_integer && before.len() > 1 && before.starts_with('0'),
            written_scale: (after.len() as i64 - exponent).max(0) as usize,
            significant: (head.as_bytes(), tail.as_bytes()),
            point: if head.is_empty() && tail.is_empty() { 0 } else { point },
        }
    }

    /// How many digits its whole part has.
    pub fn whole(&self) -> usize {
        self.point.max(0) as usize
    }

    /// How many decimals its value needs.
    pub fn needed_scale(&self) -> usize {
        (self.count() as i64 - self.point).max(0) as usize
    }

    /// Whether the nearest double prints as this number again.
    pub fn survives_double(&self) -> bool {
        let count = self.count();
        if count <= DOUBLE_DIGITS && self.point.abs() < 290 {
            return true;
        }
        let Ok(value) = self.text.parse::<f64>() else { return false };
        let prints_as = |printed: String| Digits::of(&printed).digits().eq(self.digits());
        value.is_finite()
            && (prints_as(format!("{value:e}"))
                || (count <= EXACT_DIGITS && prints_as(format!("{value:.*e}", count - 1))))
    }

    /// The number in units of its `scale`-th decimal. `None` if that is not whole, or too large.
    pub fn scaled(&self, scale: usize) -> Option<i128> {
        let zeros = u32::try_from(self.point + scale as i64 - self.count() as i64).ok()?;
        if self.count() + zeros as usize > usize::from(DECIMAL128_MAX_PRECISION) {
            return (self.count() == 0).then_some(0);
        }
        let digits = self.digits().fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let value = digits * 10_i128.pow(zeros);
        Some(if self.text.starts_with('-') { -value } else { value })
    }

    fn count(&self) -> usize {
        self.significant.0.len() + self.significant.1.len()
    }

    fn digits(&self) -> impl Iterator<Item = &u8> {
        self.significant.0.iter().chain(self.significant.1)
    }
}
