//! Splits a text file into comments and rows of fields.

use std::io::BufRead;
use std::sync::Arc;

use lance_group::{Error, Result, ResultExt};

use crate::import::decode;
use crate::import::options::ImportOptions;
use crate::import::values::Place;
use crate::import::values::stamp::Stamp;

/// The longest row. It also bounds what a quote that is never closed can swallow.
const MAX_ROW_BYTES: usize = 16 << 20;

/// What a spreadsheet writes for a failed formula. These start rows, not comments.
const CELL_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"];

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
    /// Splits `row`. Gives `false` if it ends inside quotes.
    pub fn split(&mut self, row: &str, delimiter: &Delimiter) -> bool {
        self.text.clear();
        self.ends.clear();
        let mut rest = row;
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
                    self.text.push_str(&inside[..close].replace("\"\"", "\""));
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
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}

/// What [`Records::advance`] found.
#[derive(Clone, Copy, PartialEq)]
pub enum Record {
    Comment,
    Row,
}

/// Reads one record after another. Blank lines and rows of bare separators are passed over.
pub struct Records {
    reader: Box<dyn BufRead + Send>,
    delimiter: Delimiter,
    comment: String,
    skip: u64,
    lines_read: u64,
    bytes: Vec<u8>,
    /// Where the current record starts.
    pub place: Place,
    /// The fields of the current row.
    pub fields: Fields,
}

impl Records {
    /// Starts at the top of `file`.
    pub fn open(file: &Arc<str>, delimiter: &Delimiter, options: &ImportOptions) -> Result<Self> {
        let decoded =
            decode::open(file, options.encoding).context(|| format!("reading '{file}'"))?;
        Ok(Self {
            reader: decoded.reader,
            delimiter: delimiter.clone(),
            comment: options.comment.clone().unwrap_or_else(|| "#".to_string()),
            skip: options.skip,
            lines_read: 0,
            bytes: Vec::new(),
            place: Place { file: file.clone(), unit: "line", number: 0 },
            fields: Fields::default(),
        })
    }

    /// The current record as it is written.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end_matches(['\r', '\n']).to_string()
    }

    /// The current comment without its mark.
    pub fn comment(&self) -> String {
        self.raw().trim_start().trim_start_matches(self.comment.as_str()).to_string()
    }

    /// Moves to the next record.
    pub fn advance(&mut self) -> Result<Option<Record>> {
        loop {
            self.bytes.clear();
            self.place.number = self.lines_read + 1;
            if !self.append_line()? {
                return Ok(None);
            }
            // Files joined with `cat` keep their byte-order marks.
            if self.bytes.starts_with("\u{feff}".as_bytes()) {
                self.bytes.drain(..3);
            }
            let line = self.bytes.trim_ascii_start();
            // A logger that lost power leaves NULs; old tools end files with Ctrl-Z.
            let is_filler = |byte: &u8| matches!(byte, 0 | 0x1a | b'\r' | b'\n');
            if self.lines_read <= self.skip || line.iter().all(is_filler) {
                continue;
            }
            if !self.comment.is_empty()
                && line.starts_with(self.comment.as_bytes())
                && !CELL_ERRORS.iter().any(|error| line.starts_with(error.as_bytes()))
            {
                return Ok(Some(Record::Comment));
            }
            self.split_row()?;
            if !self.fields.text.is_empty() || self.delimiter == Delimiter::Nothing {
                return Ok(Some(Record::Row));
            }
        }
    }

    fn split_row(&mut self) -> Result<()> {
        loop {
            let row = std::str::from_utf8(&self.bytes).map_err(|_| {
                let remedy = "name the file's encoding, as in encoding => 'windows-1252'";
                Error::invalid(
                    &self.place,
                    "is not valid text in UTF-8 or the given encoding",
                    remedy,
                )
            })?;
            if self.fields.split(row.trim_end_matches(['\r', '\n']), &self.delimiter) {
                return Ok(());
            }
            // Splitting again after every line would take quadratic time.
            loop {
                let start = self.bytes.len();
                if !self.append_line()? {
                    let problem = "opens a quote that is never closed";
                    return Err(Error::invalid(&self.place, problem, "close or remove the quote"));
                }
                let line = String::from_utf8_lossy(&self.bytes[start..]);
                if closing_quote(&line).is_some() {
                    break;
                }
            }
        }
    }

    /// Appends a line with its end, which is LF, CRLF or CR. Gives `false` at the end of the file.
    fn append_line(&mut self) -> Result<bool> {
        let start = self.bytes.len();
        let mut after_return = false;
        loop {
            let buffer = self.reader.fill_buf().context(|| format!("reading {}", self.place))?;
            let end = match after_return {
                true if buffer.first() == Some(&b'\n') => Some(0),
                true => break,
                false => buffer.iter().position(|byte| *byte == b'\n' || *byte == b'\r'),
            };
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.bytes.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken);
            if self.bytes.len() > MAX_ROW_BYTES {
                return Err(Error::Limit {
                    object: format!("the row at {}", self.place),
                    limit: format!("{} MiB", MAX_ROW_BYTES >> 20),
                    remedy: "check that the file is text and that its quotes are closed".into(),
                });
            }
            after_return = end.is_some() && self.bytes.ends_with(b"\r");
            if taken == 0 || (end.is_some() && !after_return) {
                break;
            }
        }
        self.lines_read += 1;
        Ok(self.bytes.len() > start)
    }
}
