//! Numbers as text: their decimal mark, their digits, and whether a double keeps them.

use std::borrow::Cow;

/// Any number with at most this many significant digits survives a double.
const DOUBLE_DIGITS: usize = 15;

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
    before: &'a str,
    after: &'a str,
    exponent: i64,
    /// The range of the digits, `before` then `after`, from the first to the last that is not zero.
    significant: (usize, usize),
}

impl<'a> Digits<'a> {
    /// Splits `text`, a result of [`with_point`].
    pub fn of(text: &'a str) -> Self {
        let body = unsigned(text);
        let end = body.bytes().position(|byte| byte > b'9').unwrap_or(body.len());
        let exponent = body.get(end + 1..).and_then(|text| text.parse().ok()).unwrap_or(0);
        let (before, after) = match body.bytes().position(|byte| byte == b'.') {
            Some(point) => (&body[..point], &body[point + 1..end]),
            None => (&body[..end], ""),
        };
        let digits = || before.bytes().chain(after.bytes());
        let first = digits().position(|digit| digit != b'0');
        let zeros = digits().rev().position(|digit| digit != b'0').unwrap_or(0);
        let significant = first.map_or((0, 0), |first| (first, before.len() + after.len() - zeros));
        Self { text, before, after, exponent, significant }
    }

    /// Whether the number has neither a point nor an exponent.
    pub fn is_integer(&self) -> bool {
        unsigned(self.text).len() == self.before.len()
    }

    /// Whether it is an integer with leading zeros, such as the label `007`.
    pub fn is_padded(&self) -> bool {
        self.is_integer() && self.before.len() > 1 && self.before.starts_with('0')
    }

    /// How many digits its whole part has.
    pub fn whole(&self) -> usize {
        let (first, end) = self.significant;
        if first == end { 0 } else { (self.point() - first as i64).max(0) as usize }
    }

    /// How many decimals are written.
    pub fn written_scale(&self) -> usize {
        (self.after.len() as i64 - self.exponent).max(0) as usize
    }

    /// How many decimals its value needs.
    pub fn needed_scale(&self) -> usize {
        let (first, end) = self.significant;
        if first == end { 0 } else { (end as i64 - self.point()).max(0) as usize }
    }

    /// Whether the nearest double prints as this number again.
    pub fn survives_double(&self) -> bool {
        let count = self.significant.1 - self.significant.0;
        if count == 0 || (count <= DOUBLE_DIGITS && self.point().abs() + self.exponent.abs() < 290)
        {
            return true;
        }
        let Ok(value) = self.text.parse::<f64>() else { return false };
        let prints_as = |printed: String| {
            let printed = Digits::of(&printed);
            printed.significant_digits().eq(self.significant_digits())
        };
        value.is_finite()
            && (prints_as(format!("{value:e}")) || prints_as(format!("{value:.*e}", count - 1)))
    }

    /// Writes the number without an exponent and without needless zeros.
    pub fn write_plain(&self, out: &mut String) {
        let (whole, scale) = (self.whole(), self.needed_scale());
        let mut digits = self.significant_digits().map(char::from).chain(std::iter::repeat('0'));
        if self.text.starts_with('-') && whole + scale > 0 {
            out.push('-');
        }
        if whole == 0 {
            out.push('0');
        }
        out.extend(digits.by_ref().take(whole));
        if scale > 0 {
            let zeros = scale.saturating_sub(self.significant.1 - self.significant.0);
            out.push('.');
            out.extend(std::iter::repeat_n('0', zeros).chain(digits).take(scale));
        }
    }

    fn point(&self) -> i64 {
        self.before.len() as i64 + self.exponent
    }

    fn significant_digits(&self) -> impl Iterator<Item = u8> {
        let (first, end) = self.significant;
        self.before.bytes().chain(self.after.bytes()).take(end).skip(first)
    }
}
