//! Works out a text file's delimiter, header and width from its first rows.

use super::Delimiter;
use super::fields::Fields;
use super::heading::{self, Heading};
use super::sample::{Row, Sample, is_text, typed_columns};
use super::titles::check_names;
use crate::values::{is_missing, is_typed, quoted};
use crate::{Error, File, ImportOptions, Result};

/// How one file is laid out.
#[derive(Clone, Debug)]
pub struct Layout {
    pub delimiter: Delimiter,
    /// The titles that the file gives; none if it has no header.
    pub headings: Vec<Heading>,
    /// The header row, unless that is a comment.
    pub header_row: Option<Fields>,
    /// The last line before the data.
    pub preamble: u64,
    /// How many fields a row has at least.
    pub required: usize,
    /// How many it may fill. Those past `required` seem to be trailing separators.
    pub width: usize,
    /// For each field, whether the first rows hold only numbers, times or booleans there.
    pub typed: Vec<bool>,
}

impl Layout {
    /// Reads the top of `file`.
    pub fn detect(file: &File, options: &ImportOptions) -> Result<Self> {
        let read = |delimiter| Sample::read(file, delimiter, options);
        let lines = read(Delimiter::Nothing)?;
        let sample = match options.delimiter.clone().or_else(|| lines.announced.clone()) {
            Some(delimiter) => read(delimiter)?,
            None => {
                let marks = ["\t", ";", ",", "|"].map(|mark| Delimiter::Text(mark.to_string()));
                let mut best = (lines.score(), lines);
                for delimiter in
                    marks.into_iter().chain([Delimiter::Blanks, Delimiter::BlanksAroundStamps])
                {
                    let sample = read(delimiter)?;
                    if sample.is_table() && sample.score() > best.0 {
                        best = (sample.score(), sample);
                    }
                }
                best.1
            }
        };
        if !sample.delimiter.is_blanks() {
            return sample.layout(file, options);
        }
        // A date and its time are one column, unless the names say that they are two.
        match read(Delimiter::Blanks)?.layout(file, options) {
            Ok(layout) if !layout.headings.is_empty() => Ok(layout),
            Ok(layout) if options.names.len() == layout.required => Ok(layout),
            _ => read(Delimiter::BlanksAroundStamps)?.layout(file, options),
        }
    }
}

impl Sample {
    fn layout(mut self, file: &File, options: &ImportOptions) -> Result<Layout> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let Some((first, rest)) = self.rows.split_first() else {
            return Err(Error::invalid(
                file,
                "has no rows",
                "check that it was written completely, and the options 'skip' and 'comment'",
            ));
        };
        if first.raw.contains('\0') {
            let remedy = "import CSV, JSON or Parquet, or name the encoding";
            return Err(Error::invalid(file, "is not text", remedy));
        }
        let mut width = self.width();
        let even = |row: &&Row| row.fields.count() == width;
        let mut required =
            self.rows.iter().filter(even).map(|row| row.fields.filled()).max().unwrap_or(0);
        let typed = typed_columns(rest, width);
        let fits = |count| (required..=width).contains(&count);
        let commented = |trusted| {
            heading::commented_headings(self.comment.as_ref()?, &self.delimiter, fits, trusted)
        };
        let has_values = first.fields.iter().any(is_typed);
        let titles = heading::headings(&first.raw, &self.delimiter, false);
        let is_titled = !has_values && titles.len() > required && rest.len() == 1;
        if !fits(titles.len())
            && !is_titled
            && titles.len() != first.fields.count().min(width).max(required)
        {
            self.check_no_title(width)?;
        }
        if options.header != Some(false) && !has_values {
            self.check_no_units(options)?;
        }
        if options.header != Some(false) && commented(false).is_none() {
            self.check_no_padded_title(options)?;
        }
        if options.header.is_none() && commented(false).is_none() {
            self.check_no_numbered_header()?;
        }
        let (headings, is_header) = match options.header {
            Some(false) => (Vec::new(), false),
            Some(true) => {
                match commented(has_values).filter(|_| has_values || !typed.contains(&true)) {
                    Some(headings) => (headings, false),
                    None => (titles, true),
                }
            }
            None => match (self.starts_with_header(&typed), commented(false)) {
                (Ok(Some(true)), above) => {
                    check_names(first, &titles, required, above)?;
                    (titles, true)
                }
                (_, Some(headings)) => (headings, false),
                (Err(doubt), None) => return Err(doubt),
                (Ok(None), None) if self.starts_with_names(&titles, options) => (titles, true),
                _ => (Vec::new(), false),
            },
        };
        if is_header && options.header.is_none() {
            self.check_one_header(options)?;
        }
        required = required.max(headings.len());
        width = width.max(required);
        Ok(Layout {
            headings,
            header_row: is_header.then(|| first.fields.clone()),
            preamble: first.place.number - u64::from(!is_header),
            required,
            width,
            typed,
            delimiter: self.delimiter,
        })
    }

    /// Whether the first row is a header, if the kinds of its fields tell.
    fn starts_with_header(&self, typed: &[bool]) -> Result<Option<bool>> {
        let first = &self.rows[0];
        let over_values = || first.fields.iter().zip(typed).filter(|(_, typed)| **typed);
        let title = over_values().map(|(field, _)| field.trim()).find(|field| is_text(field));
        match (title, first.fields.iter().find(|field| is_typed(field.trim()))) {
            (Some(title), Some(value)) => Err(Error::invalid(
                &first.place,
                format!("may be a header ({}) or a row ({})", quoted(title), quoted(value)),
                "pass header => true or header => false",
            )),
            (Some(_), None) => Ok(Some(true)),
            (None, Some(_)) => Ok(Some(false)),
            // Data frames leave the title of their index empty.
            (None, None) if typed.iter().skip(1).any(|typed| *typed) => Ok(Some(false)),
            (None, None) => Ok(None),
        }
    }

    /// Whether the first row of a table of text is its header. As in DuckDB, it usually is.
    fn starts_with_names(&self, titles: &[Heading], options: &ImportOptions) -> bool {
        let names = || titles.iter().map(|title| title.name.as_str());
        if !options.names.is_empty() {
            return names().eq(options.names.iter().map(String::as_str));
        }
        let recurs = |(index, name): (usize, &str)| {
            !name.is_empty() && self.rows[1..].iter().any(|row| row.fields.get(index) == name)
        };
        let is_path =
            |name: &str| name.contains('.') && name.contains(|c: char| c.is_ascii_digit());
        !names().enumerate().any(recurs) && !names().any(|name| is_path(name) || is_missing(name))
    }
}
