//! Finds the comments and the rows of a text file. A row ends with its line, except inside quotes.

use std::io::BufRead;

use super::fields::{Delimiter, Fields, closing_quote};
use crate::chunks::{RECOVER, check_length, checked_text};
use crate::decode::{self, Decoded};
use crate::{Error, File, ImportOptions, Place, Result};

/// What a spreadsheet writes for a failed formula. These start rows, not comments.
const CELL_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"];

/// What [`Records::advance`] found.
#[derive(Clone, Copy, PartialEq)]
pub enum Record {
    Comment,
    Row,
    /// A last line without a line end, if the option `recover` is set.
    Cut,
}

/// Reads one record after another. Blank lines are passed over.
pub struct Records {
    file: File,
    reader: Decoded,
    delimiter: Delimiter,
    comment: String,
    skip: u64,
    recover: bool,
    lines_read: u64,
    bytes: Vec<u8>,
    /// Only there to see whether a row's quotes are closed.
    fields: Fields,
    /// Where the current record starts.
    pub place: Place,
    /// How many empty lines stand right above the current record.
    pub empty_lines: u64,
}

impl Records {
    /// Starts at the top of `file`.
    pub fn open(file: &File, delimiter: &Delimiter, options: &ImportOptions) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            reader: decode::open(file, options)?,
            delimiter: delimiter.clone(),
            comment: options.comment.clone().unwrap_or_else(|| "#".to_string()),
            skip: options.skip,
            recover: options.recover,
            lines_read: 0,
            bytes: Vec::new(),
            fields: Fields::default(),
            place: Place { file: file.name.clone(), unit: "line", number: 0 },
            empty_lines: 0,
        })
    }

    /// The current row, with its line end.
    pub fn row(&self) -> Result<&str> {
        checked_text(&self.place, &self.bytes)
    }

    /// The current record as it is written, in whatever encoding.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end_matches(['\r', '\n']).to_string()
    }

    /// The current comment without its mark.
    pub fn comment(&self) -> String {
        self.raw().trim_start().trim_start_matches(self.comment.as_str()).to_string()
    }

    /// Moves to the next record.
    pub fn advance(&mut self) -> Result<Option<Record>> {
        self.empty_lines = 0;
        loop {
            let after_return = self.bytes.ends_with(b"\r");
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
                // CR CR LF is one line end, which a writer on Windows has translated twice.
                let is_line_end = after_return && self.bytes.starts_with(b"\r\n");
                self.empty_lines += u64::from(line.is_empty() && !is_line_end);
                continue;
            }
            if !self.comment.is_empty()
                && line.starts_with(self.comment.as_bytes())
                && !CELL_ERRORS.iter().any(|error| line.starts_with(error.as_bytes()))
            {
                return Ok(Some(Record::Comment));
            }
            if !self.is_cut() && memchr::memchr(b'"', line).is_some() {
                self.close_quotes()?;
            }
            return Ok(Some(if self.is_cut() { Record::Cut } else { Record::Row }));
        }
    }

    fn is_cut(&self) -> bool {
        self.recover && !matches!(self.bytes.last(), Some(b'\r' | b'\n'))
    }

    /// Appends lines until the row's quotes are closed.
    fn close_quotes(&mut self) -> Result<()> {
        let mut start = 0;
        loop {
            let line = checked_text(&self.place, &self.bytes[start..])?;
            // A later line starts inside quotes, so it is split as if it opened them. To split the
            // whole row again after every line would take quadratic time.
            let is_closed = match start {
                0 => self.fields.split(line, &self.delimiter),
                _ => {
                    closing_quote(line).is_some()
                        && self.fields.split(&format!("\"{line}"), &self.delimiter)
                }
            };
            let row = if is_closed { checked_text(&self.place, &self.bytes)? } else { "" };
            if is_closed && (start == 0 || self.fields.split(row, &self.delimiter)) {
                return Ok(());
            }
            start = self.bytes.len();
            if is_closed || !self.append_line()? {
                let remedy = match self.bytes.contains(&b'\n') || self.bytes.contains(&b'\r') {
                    true => "close or remove the quote",
                    false => RECOVER,
                };
                return Err(Error::invalid(
                    &self.place,
                    "opens a quote that is never closed",
                    remedy,
                ));
            }
        }
    }

    /// Appends a line with its end, which is LF, CRLF or CR. Gives `false` at the end of the file.
    fn append_line(&mut self) -> Result<bool> {
        let start = self.bytes.len();
        let mut after_return = false;
        loop {
            let buffer = self.reader.fill_buf().map_err(|cause| self.file.failed(cause))?;
            let end = match after_return {
                true if buffer.first() == Some(&b'\n') => Some(0),
                true => break,
                false => memchr::memchr2(b'\n', b'\r', buffer),
            };
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.bytes.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken);
            check_length(&self.place, self.bytes.len())?;
            after_return = end.is_some() && self.bytes.ends_with(b"\r");
            if taken == 0 || (end.is_some() && !after_return) {
                break;
            }
        }
        self.lines_read += 1;
        Ok(self.bytes.len() > start)
    }
}
