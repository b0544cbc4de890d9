//! Finds the records of a JSON file: objects that follow each other, or the items of a list.

use std::io::BufRead;

use crate::chunks::{Next, RECOVER, RecordReader, check_length, checked_text};
use crate::decode::{self, Decoded};
use crate::values::quoted;
use crate::{Error, File, ImportOptions, Place, Result};

/// Reads one record after another, by counting the brackets outside strings.
pub struct Records {
    file: File,
    reader: Decoded,
    recover: bool,
    place: Place,
    bytes: Vec<u8>,
    in_list: bool,
}

impl Records {
    /// Starts at the top of `file`.
    pub fn open(file: &File, options: &ImportOptions) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            reader: decode::open(file, options)?,
            recover: options.recover,
            place: Place { file: file.name.clone(), unit: Self::UNIT, number: 0 },
            bytes: Vec::new(),
            in_list: false,
        })
    }

    /// Moves to the brace that opens the next record. Gives `false` at the end of the file.
    fn find_start(&mut self) -> Result<bool> {
        loop {
            let buffer = self.reader.fill_buf().map_err(|cause| self.file.failed(cause))?;
            match (buffer.first(), self.in_list) {
                (None, _) => return Ok(false),
                (Some(b'{'), _) => return Ok(true),
                (Some(b'['), false) | (Some(b']'), true) => self.in_list = !self.in_list,
                // A logger that lost power leaves NULs.
                (Some(b','), true) | (Some(0 | b' ' | b'\t' | b'\r' | b'\n'), _) => {}
                _ => {
                    let text = String::from_utf8_lossy(buffer);
                    let line = quoted(text.lines().next().unwrap_or_default());
                    let remedy = "remove it, or write it as {\"column\": value}";
                    return Err(Error::invalid(
                        &self.place,
                        format!("({line}) is not an object"),
                        remedy,
                    ));
                }
            }
            self.reader.consume(1);
        }
    }

    /// Reads up to the brace that closes the record. Gives `false` if the file ends first.
    fn find_end(&mut self) -> Result<bool> {
        let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
        loop {
            let buffer = self.reader.fill_buf().map_err(|cause| self.file.failed(cause))?;
            let end = buffer.iter().position(|byte| {
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'"' => in_string = !in_string,
                    b'\\' => is_escaped = in_string,
                    b'{' if !in_string => depth += 1,
                    b'}' if !in_string => depth -= 1,
                    _ => {}
                }
                depth == 0
            });
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.bytes.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken);
            check_length(&self.place, self.bytes.len())?;
            if end.is_some() || taken == 0 {
                return Ok(end.is_some());
            }
        }
    }
}

impl RecordReader for Records {
    const UNIT: &'static str = "record";

    fn next_record(&mut self) -> Result<Next<'_>> {
        self.bytes.clear();
        self.place.number += 1;
        let has_start = self.find_start()?;
        if has_start && self.find_end()? {
            return Ok(Next::Record(self.place.number, checked_text(&self.place, &self.bytes)?));
        }
        if !has_start && !self.in_list {
            return Ok(Next::End);
        }
        // A record that is cut in the middle of the file swallows those after it.
        let is_last_line = !self.bytes.trim_ascii_end().contains(&b'\n');
        if self.recover && is_last_line {
            return Ok(Next::Cut(self.place.clone()));
        }
        let problem = if has_start {
            "is never closed"
        } else {
            "is missing from a list that is never closed"
        };
        let remedy = if is_last_line { RECOVER } else { "complete or remove it" };
        Err(Error::invalid(&self.place, problem, remedy))
    }
}
