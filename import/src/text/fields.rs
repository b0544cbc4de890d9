//! Splits a row into its fields.
//!
//! The `csv` crate cannot do this: it knows no runs of blanks, no delimiters of several characters
//! and no padding before a quote, and it drops the quotes of `"a" b`.

use crate::values::stamp::Stamp;

/// What separates fields.
#[derive(Clone, Debug, PartialEq)]
pub enum Delimiter {
    Text(String),
    /// Any run of spaces and tabs.
    Blanks,
    /// The same, except between a date and its time.
    BlanksAroundStamps,
    /// The file has one column.
    Nothing,
}

impl Delimiter {
    /// Whether runs of blanks separate fields.
    pub fn is_blanks(&self) -> bool {
        matches!(self, Self::Blanks | Self::BlanksAroundStamps)
    }

    /// Where the next delimiter in `text` starts and ends.
    fn find(&self, text: &str) -> Option<(usize, usize)> {
        let blank = |text: &str| text.bytes().position(|byte| byte == b' ' || byte == b'\t');
        let start = match self {
            Self::Nothing => return None,
            Self::Text(mark) => {
                let start = match mark.as_bytes() {
                    [mark] => text.bytes().position(|byte| byte == *mark)?,
                    _ => text.find(mark.as_str())?,
                };
                return Some((start, start + mark.len()));
            }
            Self::Blanks => blank(text)?,
            Self::BlanksAroundStamps => {
                let first = blank(text)?;
                let second = blank(&text[first + 1..]).map(|at| first + 1 + at);
                let both = &text[..second.unwrap_or(text.len())];
                let is_stamp = Stamp::parse(both).is_some_and(|stamp| stamp.time.is_some());
                if is_stamp && !both.ends_with(' ') { second? } else { first }
            }
        };
        let end = text.len() - text[start..].trim_ascii_start().len();
        (end < text.len()).then_some((start, end))
    }

    /// `text` without the blanks that pad a field on the left.
    fn unpadded<'a>(&self, text: &'a str) -> &'a str {
        let tab_delimits = matches!(self, Self::Text(mark) if mark.starts_with('\t'));
        let is_padding = |byte: &u8| *byte == b' ' || (*byte == b'\t' && !tab_delimits);
        &text[text.bytes().take_while(is_padding).count()..]
    }
}

/// The fields of one row, unquoted and without padding.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    text: String,
    ends: Vec<usize>,
}

impl Fields {
    /// Splits `row`, which may have its line end. Gives `false` if it ends inside quotes.
    pub fn split(&mut self, row: &str, delimiter: &Delimiter) -> bool {
        self.text.clear();
        self.ends.clear();
        let mut rest = row.trim_end_matches(['\r', '\n']);
        loop {
            rest = delimiter.unpadded(rest);
            let mut next = delimiter.find(rest);
            let mut field = rest[..next.map_or(rest.len(), |(start, _)| start)].trim();
            if let Some(inside) = rest.strip_prefix('"') {
                let Some(close) = closing_quote(inside) else { return false };
                let after = &inside[close + 1..];
                let following = delimiter.find(after);
                // In `"a" b` the quotes are part of the value.
                if after[..following.map_or(after.len(), |(start, _)| start)].trim().is_empty() {
                    // Quotes come in pairs here, so every second piece between them is empty.
                    for (at, piece) in inside[..close].split('"').enumerate() {
                        self.text.push_str(if at % 2 == 0 { piece } else { "\"" });
                    }
                    (rest, next, field) = (after, following, "");
                }
            }
            self.text.push_str(field);
            self.ends.push(self.text.len());
            match next {
                Some((_, end)) => rest = &rest[end..],
                None => return true,
            }
        }
    }

    /// Whether the row has nothing but separators. In a table of one column, that is a NULL.
    pub fn is_blank(&self, delimiter: &Delimiter) -> bool {
        self.text.is_empty() && *delimiter != Delimiter::Nothing
    }

    /// How many fields there are.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// How many fields there are up to the last that is not empty.
    pub fn filled(&self) -> usize {
        self.ends.iter().position(|end| *end == self.text.len()).map_or(0, |last| last + 1)
    }

    /// The field at `index`; empty past the end.
    pub fn get(&self, index: usize) -> &str {
        let Some(end) = self.ends.get(index) else { return "" };
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..*end]
    }

    /// All fields in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.count()).map(|index| self.get(index))
    }
}

/// The position of the first quote in `text` that is not doubled.
pub fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}
