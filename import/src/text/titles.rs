//! Refuses what spreadsheets and loggers put around a header: titles, units and further headers.
//! Each would otherwise be taken for the names or for a row.

use std::collections::HashSet;

use super::heading::{self, Heading};
use super::sample::{Row, Sample, is_text, typed_columns};
use crate::values::{is_typed, quoted};
use crate::{Error, ImportOptions, Result};

/// How far down a header is looked for.
const MAX_TITLE_ROWS: usize = 32;

/// Units that are written with letters alone, in lower case.
const UNITS: &str = "ns us ms s sec secs seconds min h hz khz rpm mm cm m km ft in mph kph rad deg \
                     degc degf c k g kg n nm pa hpa kpa bar psi v mv a ma w kw ut mt db dbm utc";

impl Sample {
    /// Refuses lines above the table that are not comments.
    pub fn check_no_title(&self, width: usize) -> Result<()> {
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

    /// Refuses a title that a spreadsheet has filled up with separators, as in `Test drive,,`.
    pub fn check_no_padded_title(&self, options: &ImportOptions) -> Result<()> {
        let count = |row: &Row| row.fields.iter().filter(|field| !field.is_empty()).count();
        let first = &self.rows[0];
        for (at, row) in self.rows.iter().enumerate().take(MAX_TITLE_ROWS).skip(1) {
            let above = &self.rows[..at];
            if has_values(row) || above.iter().any(|title| count(title) >= count(row)) {
                continue;
            }
            // A data frame leaves its first title empty, and a word in its first row may be a stray.
            let starts_left = !first.fields.get(0).is_empty();
            let words = self.words_over_values(at, options).len();
            let is_header = match words {
                _ if options.header.is_some() && (words == 0 || options.types.is_some()) => false,
                0 => starts_left && at == 1 && count(first) == 1 && count(row) > 2,
                1 => starts_left && !above.iter().any(has_values),
                _ => true,
            };
            if is_header {
                let line = row.place.number;
                let or_else = if words == 0 { ", or else header => true" } else { "" };
                return Err(Error::invalid(
                    &first.place,
                    format!("({}) looks like a title above the header", quoted(&first.raw)),
                    format!("pass skip => {} if line {line} holds the names{or_else}", line - 1),
                ));
            }
        }
        Ok(())
    }

    /// Refuses `0,1,2,3` above fractions, which is how pandas titles columns that have no names.
    /// A shorter row is likely enough to be data.
    pub fn check_no_numbered_header(&self) -> Result<()> {
        let first = &self.rows[0];
        let index = usize::from(first.fields.get(0).is_empty());
        let mut titles = first.fields.iter().skip(index).enumerate();
        let is_numbered = first.fields.count() >= if index == 1 { 3 } else { 4 }
            && titles.all(|(at, title)| title == at.to_string().as_str());
        let is_fraction = |field: &str| {
            field.contains(['.', ',']) && field.replace(',', ".").parse::<f64>().is_ok()
        };
        if !is_numbered || !self.rows[1..].iter().any(|row| row.fields.iter().any(is_fraction)) {
            return Ok(());
        }
        Err(Error::invalid(
            &first.place,
            format!("({}) may be a header that numbers the columns, or a row", quoted(&first.raw)),
            "pass header => true or header => false",
        ))
    }

    /// Refuses a row of units under the header.
    pub fn check_no_units(&self, options: &ImportOptions) -> Result<()> {
        let Some((at, words)) = self.last_header(options) else { return Ok(()) };
        let (row, above) = (&self.rows[at], &self.rows[at - 1]);
        // A dash stands for no unit. Beside anything else, it is more likely a missing value.
        let only_dashes =
            row.fields.count() > 1 && row.fields.iter().all(|it| matches!(it, "" | "-"));
        let are_units = words.iter().all(|word| is_unit(word) || *word == "-")
            && (only_dashes || words.iter().any(|word| is_unit(word)));
        if !are_units || options.types.is_some() {
            return Ok(());
        }
        let titles = heading::headings(&above.raw, &self.delimiter, false);
        // Short names such as `m` and `s` are no units if what stands above them is a title.
        if titles.len() < row.fields.filled() {
            return Ok(());
        }
        Err(Error::invalid(
            &row.place,
            format!("({}) looks like a row of units", quoted(&row.raw)),
            format!("pass {}", skip_and_names(row, &titles)),
        ))
    }

    /// Refuses a second line of titles, which would turn every column into text.
    pub fn check_one_header(&self, options: &ImportOptions) -> Result<()> {
        let Some((at, _)) = self.last_header(options).filter(|(_, words)| words.len() > 1) else {
            return Ok(());
        };
        let (row, titles) =
            (&self.rows[at], heading::headings(&self.rows[0].raw, &self.delimiter, false));
        Err(Error::invalid(
            &row.place,
            format!("({}) looks like a second header line", quoted(&row.raw)),
            format!(
                "pass skip => {} if it holds the names, or else {}",
                row.place.number - 1,
                skip_and_names(row, &titles)
            ),
        ))
    }

    /// The last row between the first one and the data that has words over columns of values.
    fn last_header(&self, options: &ImportOptions) -> Option<(usize, Vec<&str>)> {
        let data = self.rows.iter().take(MAX_TITLE_ROWS).skip(1).position(has_values)? + 1;
        let mut rows = (1..data).rev().map(|at| (at, self.words_over_values(at, options)));
        rows.find(|(_, words)| !words.is_empty())
    }

    /// The words in a row under which the later rows have numbers, times or booleans.
    fn words_over_values(&self, at: usize, options: &ImportOptions) -> Vec<&str> {
        let typed = typed_columns(&self.rows[at + 1..], self.width());
        let fields = self.rows[at].fields.iter().zip(typed);
        let words =
            fields.filter(|(field, typed)| *typed && is_text(field) && !options.is_null(field));
        words.map(|(field, _)| field).collect()
    }
}

/// Refuses a title or a row of units that stands where the header would. `above` is a header in
/// a comment.
pub fn check_names(
    row: &Row,
    titles: &[Heading],
    width: usize,
    above: Option<Vec<Heading>>,
) -> Result<()> {
    let words = titles.iter().filter(|title| title.name.contains(char::is_alphabetic));
    let distinct: HashSet<_> = words.clone().map(|title| &title.name).collect();
    if distinct.len() == width || (above.is_none() && (width < 3 || words.count() * 3 > width)) {
        return Ok(());
    }
    Err(Error::invalid(
        &row.place,
        format!("({}) looks like a title or units, not like column names", quoted(&row.raw)),
        format!(
            "pass {} to leave it out, or header => true",
            skip_and_names(row, &above.unwrap_or_default())
        ),
    ))
}

/// The options that start the data after `row`, and keep the `titles` that this passes over.
fn skip_and_names(row: &Row, titles: &[Heading]) -> String {
    let names = titles.iter().map(|title| format!("'{}'", title.name.replace('\'', "''")));
    match names.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => format!("skip => {}", row.place.number),
        names => format!("skip => {}, names => [{names}]", row.place.number),
    }
}

fn has_values(row: &Row) -> bool {
    row.fields.iter().any(is_typed)
}

fn is_unit(word: &str) -> bool {
    let is_bracketed = word.starts_with(['[', '(']) && word.ends_with([']', ')']);
    let mut factors = word.split(['/', '*', '·', ' ']).map(|factor| {
        factor.trim_end_matches(|c: char| c.is_numeric() || "^-".contains(c)).to_lowercase()
    });
    let is_known = |factor: String| UNITS.split(' ').any(|unit| unit == factor);
    is_bracketed
        || word.starts_with(['°', 'µ'])
        || ["%", "$", "€", "£", "¥"].contains(&word)
        || factors.all(is_known)
}
