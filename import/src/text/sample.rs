//! The first rows of a text file, and how well a delimiter splits them.

use super::{Delimiter, Fields, Record, Records};
use crate::values::{Place, is_missing, is_typed};
use crate::{Error, File, ImportOptions, Result};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

/// One of the first rows.
pub struct Row {
    pub place: Place,
    pub raw: String,
    pub fields: Fields,
}

/// The first rows of a file, split by one delimiter.
pub struct Sample {
    pub delimiter: Delimiter,
    /// The delimiter that a first line such as `sep=;` names.
    pub announced: Option<Delimiter>,
    /// The last comment with words in it above the first row.
    pub comment: Option<String>,
    pub rows: Vec<Row>,
    /// What ended the sample early. Another delimiter may do better.
    pub failure: Option<Error>,
}

impl Sample {
    /// Reads the top of `file`.
    pub fn read(file: &File, delimiter: Delimiter, options: &ImportOptions) -> Result<Self> {
        let mut records = Records::open(file, &delimiter, options)?;
        let (announced, comment, rows, failure) = Default::default();
        let mut sample = Self { delimiter, announced, comment, rows, failure };
        sample.failure = sample.fill(&mut records).err();
        Ok(sample)
    }

    fn fill(&mut self, records: &mut Records) -> Result<()> {
        let mut bytes = 0;
        while self.rows.len() < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || self.rows.len() < 3) {
            match records.advance()? {
                Some(Record::Row) => {
                    let (raw, mut fields) = (records.raw(), Fields::default());
                    fields.split(records.row()?, &self.delimiter);
                    bytes += if fields.is_blank(&self.delimiter) { 0 } else { raw.len() };
                    match raw.strip_prefix("sep=").filter(|mark| mark.len() == 1) {
                        Some(mark) if self.rows.is_empty() => {
                            self.announced = Some(Delimiter::Text(mark.to_string()));
                        }
                        _ if fields.is_blank(&self.delimiter) => {}
                        _ => self.rows.push(Row { place: records.place.clone(), raw, fields }),
                    }
                }
                Some(Record::Comment) => {
                    if self.rows.is_empty() && records.comment().contains(char::is_alphabetic) {
                        self.comment = Some(records.comment());
                    }
                }
                Some(Record::Cut) | None => break,
            }
        }
        Ok(())
    }

    /// The most common number of fields; of equally common ones, that of the later row.
    pub fn width(&self) -> usize {
        let counts = || self.rows.iter().map(|row| row.fields.count());
        counts().max_by_key(|count| counts().filter(|other| other == count).count()).unwrap_or(0)
    }

    /// Whether this delimiter can be the file's. Prose has blanks, too.
    pub fn is_table(&self) -> bool {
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
    pub fn score(&self) -> f64 {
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
}

/// Whether `field` is a word, and neither a value nor a missing one.
pub fn is_text(field: &str) -> bool {
    !field.is_empty() && !is_missing(field) && !is_typed(field)
}

/// For each of `width` fields, whether `rows` hold mostly numbers, times or booleans there.
pub fn typed_columns(rows: &[Row], width: usize) -> Vec<bool> {
    let count = |index, test: fn(&str) -> bool| {
        rows.iter().filter(|row| test(row.fields.get(index).trim())).count()
    };
    (0..width).map(|index| count(index, is_typed) > count(index, is_text)).collect()
}
