//! Works out a text file's delimiter, header and width from its first rows.

use std::collections::HashSet;
use std::sync::Arc;

use lance_group::{Error, Result};

use super::heading::{self, Heading};
use super::records::{Delimiter, Fields, Record, Records};
use crate::import::options::ImportOptions;
use crate::import::values::{Place, is_missing, is_typed, quoted};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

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
    pub fn detect(file: &Arc<str>, options: &ImportOptions) -> Result<Self> {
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
            return sample.layout(options);
        }
        // A date and its time are one column, unless the names say that they are two.
        match read(Delimiter::Blanks)?.layout(options) {
            Ok(layout) if !layout.headings.is_empty() => Ok(layout),
            Ok(layout) if options.names.len() == layout.required => Ok(layout),
            _ => read(Delimiter::BlanksAroundStamps)?.layout(options),
        }
    }
}

struct Row {
    place: Place,
    raw: String,
    fields: Fields,
}

/// The first rows of a file, split by one delimiter.
struct Sample {
    file: Arc<str>,
    delimiter: Delimiter,
    /// The delimiter that a first line such as `sep=;` names.
    announced: Option<Delimiter>,
    /// The last comment with words in it above the first row.
    comment: Option<String>,
    rows: Vec<Row>,
    /// What ended the sample early. Another delimiter may do better.
    failure: Option<Error>,
}

impl Sample {
    fn read(file: &Arc<str>, delimiter: Delimiter, options: &ImportOptions) -> Result<Self> {
        let mut records = Records::open(file, &delimiter, options)?;
        let (mut announced, mut comment, mut failure) = (None, None, None);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || rows.len() < 3) {
            match records.advance() {
                Ok(Some(Record::Row)) => {
                    let raw = records.raw();
                    bytes += raw.len();
                    match raw.strip_prefix("sep=").filter(|mark| mark.len() == 1 && rows.is_empty())
                    {
                        Some(mark) => announced = Some(Delimiter::Text(mark.to_string())),
                        None => rows.push(Row {
                            place: records.place.clone(),
                            raw,
                            fields: records.fields.clone(),
                        }),
                    }
                }
                Ok(Some(Record::Comment)) => {
                    if rows.is_empty() && records.comment().contains(char::is_alphabetic) {
                        comment = Some(records.comment());
                    }
                }
                Ok(None) => break,
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        Ok(Self { file: file.clone(), delimiter, announced, comment, rows, failure })
    }

    /// The most common number of fields; of equally common ones, that of the later row.
    fn width(&self) -> usize {
        let counts = || self.rows.iter().map(|row| row.fields.count());
        counts().max_by_key(|count| counts().filter(|other| other == count).count()).unwrap_or(0)
    }

    /// Whether this delimiter can be the file's. Prose has blanks, too.
    fn is_table(&self) -> bool {
        let width = self.width();
        let is_even = || self.rows.iter().all(|row| row.fields.count() == width);
        let has_values = || self.rows.iter().any(|row| row.fields.iter().any(is_typed));
        let first_splits = self.rows.first().is_some_and(|row| row.fields.count() > 1);
        match self.delimiter.is_blanks() {
            true => width > 1 && (is_even() || has_values()),
            false => width > 1 || (first_splits && self.rows.len() == 2),
        }
    }

    /// Higher for rows of one width, the first included, whose text reads as numbers and times.
    fn score(&self) -> f64 {
        let (width, rows) = (self.width(), self.rows.len().max(1) as f64);
        let typed = |row: &Row| {
            let typed = row.fields.iter().filter(|field| is_typed(field.trim()));
            typed.map(str::len).sum::<usize>() as f64
                / row.fields.iter().map(str::len).sum::<usize>().max(1) as f64
        };
        if self.delimiter == Delimiter::Nothing {
            // Every file is one even column, so that counts only where the lines are values.
            // Without a title, `1,5` is two numbers.
            let is_value = |row: &Row| typed(row) == 1.0 || is_missing(&row.raw);
            let is_word = |row: &Row| !row.raw.contains([',', ';', '\t', '|']);
            let mut rows = self.rows.iter();
            let single = rows.next().is_some_and(is_word) && rows.len() > 0 && rows.all(is_value);
            return if single { f64::MAX } else { 0.0 };
        }
        let is_even = |row: &Row| (row.fields.filled()..=row.fields.count()).contains(&width);
        let even = self.rows.iter().filter(|row| is_even(row)).count() as f64 / rows;
        let first = if self.rows.first().is_some_and(is_even) { 0.5 } else { 0.0 };
        // An explicit separator wins a near tie: `a,1 2` is more likely two fields than `a,1` and 2.
        let doubt = if self.delimiter.is_blanks() { 0.1 } else { 0.0 };
        2.0 * even + first + self.rows.iter().map(typed).sum::<f64>() / rows - doubt
    }

    fn layout(mut self, options: &ImportOptions) -> Result<Layout> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let Some((first, rest)) = self.rows.split_first() else {
            return Err(Error::invalid(
                format!("file '{}'", self.file),
                "has no rows",
                "check that it was written completely, and the options 'skip' and 'comment'",
            ));
        };
        if first.raw.contains('\0') {
            let remedy = "import CSV, JSON or Parquet, or name the encoding";
            return Err(Error::invalid(format!("file '{}'", self.file), "is not text", remedy));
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
                    check_names(first, &titles, required, above.is_some())?;
                    (titles, true)
                }
                (_, Some(headings)) => (headings, false),
                (Err(doubt), None) => return Err(doubt),
                (Ok(None), None) if self.starts_with_names(&titles, options) => (titles, true),
                _ => (Vec::new(), false),
            },
        };
        if is_header && options.header.is_none() {
            check_one_header(rest, width)?;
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

    /// Refuses lines above the table that are not comments.
    fn check_no_title(&self, width: usize) -> Result<()> {
        let first = &self.rows[0];
        let has_remark = self.delimiter.is_blanks() && first.fields.get(width).starts_with('#');
        let fits = |row: &&Row| (row.fields.filled()..=row.fields.count()).contains(&width);
        match self.rows.iter().find(fits) {
            Some(table) if table.place.number > first.place.number && !has_remark => {
                Err(Error::invalid(
                    &first.place,
                    format!(
                        "({}) has {} fields, but most lines have {width}",
                        quoted(&first.raw),
                        first.fields.count()
                    ),
                    format!(
                        "pass skip => {} if the table starts on line {}, or name the delimiter",
                        table.place.number - 1,
                        table.place.number
                    ),
                ))
            }
            _ => Ok(()),
        }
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

fn is_text(field: &str) -> bool {
    !field.is_empty() && !is_missing(field) && !is_typed(field)
}

/// For each of `width` fields, whether `rows` hold mostly numbers, times or booleans there.
fn typed_columns(rows: &[Row], width: usize) -> Vec<bool> {
    let count = |index, test: fn(&str) -> bool| {
        rows.iter().filter(|row| test(row.fields.get(index).trim())).count()
    };
    (0..width).map(|index| count(index, is_typed) > count(index, is_text)).collect()
}

/// Refuses a second line of titles or units, which would turn every column into text.
fn check_one_header(rows: &[Row], width: usize) -> Result<()> {
    let Some((second, rest)) = rows.split_first() else { return Ok(()) };
    let typed = typed_columns(rest, width);
    let titles = second.fields.iter().zip(typed).filter(|(field, typed)| *typed && is_text(field));
    if titles.count() < 2 || second.fields.iter().any(is_typed) {
        return Ok(());
    }
    let line = second.place.number;
    Err(Error::invalid(
        &second.place,
        format!("({}) looks like a second header line", quoted(&second.raw)),
        format!("pass skip => {} if it holds the names, or skip => {line} and 'names'", line - 1),
    ))
}

/// Refuses a title or a row of units that stands where the header would.
fn check_names(row: &Row, titles: &[Heading], width: usize, below_header: bool) -> Result<()> {
    let words = titles.iter().filter(|title| title.name.contains(char::is_alphabetic));
    let distinct: HashSet<_> = words.clone().map(|title| &title.name).collect();
    if distinct.len() == width || (!below_header && (width < 3 || words.count() * 3 > width)) {
        return Ok(());
    }
    Err(Error::invalid(
        &row.place,
        format!("({}) looks like a title or units, not like column names", quoted(&row.raw)),
        format!("pass skip => {} to leave it out, or header => true", row.place.number),
    ))
}
