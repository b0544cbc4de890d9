//! Column names and units in a header row or a `#` line.

use super::{Delimiter, Fields};
use crate::values::is_typed;

/// Words that make a comment a sentence.
const PROSE: [&str; 22] = [
    "the",
    "of",
    "by",
    "from",
    "with",
    "at",
    "is",
    "are",
    "was",
    "and",
    "for",
    "in",
    "on",
    "to",
    "this",
    "data",
    "recorded",
    "generated",
    "created",
    "exported",
    "version",
    "copyright",
];

/// Words that make a comment a list of columns.
const COLUMN_WORDS: [&str; 20] = [
    "sec",
    "secs",
    "seconds",
    "nsec",
    "date",
    "index",
    "idx",
    "seq",
    "frame",
    "value",
    "filename",
    "name",
    "lat",
    "lon",
    "roll",
    "yaw",
    "temp",
    "temperature",
    "count",
    "step",
];

/// A column's title in the file.
#[derive(Clone, Debug, Default)]
pub struct Heading {
    pub name: String,
    pub unit: Option<String>,
}

impl Heading {
    /// Reads `x [m]`, and in a `commented` header also `x (m)`. `q[0]` is a name.
    fn parse(title: &str, commented: bool) -> Self {
        // A spreadsheet saves a `#` header in quotes, which makes it a row.
        let title =
            title.trim().strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(title).trim();
        let split = |open, close| title.strip_suffix(close)?.rsplit_once(open);
        let is_index = |name: &str, unit: &str| {
            !name.ends_with(' ') && !unit.is_empty() && unit.bytes().all(|c| c.is_ascii_digit())
        };
        match split('[', ']').or_else(|| split('(', ')').filter(|_| commented)) {
            Some((name, unit)) if !name.trim().is_empty() && !is_index(name, unit) => Self {
                name: name.trim().to_string(),
                unit: Some(unit.trim().to_string()).filter(|unit| !unit.is_empty()),
            },
            _ => Self { name: title.to_string(), unit: None },
        }
    }
}

/// The headings of a header line. Between blanks, `x [rad s^-1]` is one.
pub fn headings(line: &str, delimiter: &Delimiter, commented: bool) -> Vec<Heading> {
    let mut fields = Fields::default();
    fields.split(line, delimiter);
    let mut titles: Vec<String> = Vec::new();
    for field in fields.iter() {
        let is_open =
            |title: &str| title.matches(['[', '(']).count() > title.matches([']', ')']).count();
        match titles.last_mut() {
            Some(last)
                if delimiter.is_blanks() && (is_open(last) || field.starts_with(['[', '('])) =>
            {
                last.push(' ');
                last.push_str(field);
            }
            _ => titles.push(field.to_string()),
        }
    }
    while titles.last().is_some_and(String::is_empty) {
        titles.pop();
    }
    titles.iter().map(|title| Heading::parse(title, commented)).collect()
}

/// The headings in `comment`, if there are as many as `fits` allows and they read as names.
///
/// With `trusted`, the count is enough.
pub fn commented_headings(
    comment: &str,
    delimiter: &Delimiter,
    fits: impl Fn(usize) -> bool,
    trusted: bool,
) -> Option<Vec<Heading>> {
    let is_label = |label: &str| {
        ["columns", "fields", "format", "header"].contains(&label.trim().to_lowercase().as_str())
    };
    let list = comment.split_once(':').filter(|(label, _)| is_label(label));
    let trusted = trusted || list.is_some();
    let list = list.map_or(comment, |(_, list)| list);
    // A header is often typed with another separator than the one the logger prints.
    let separators = [delimiter.clone(), Delimiter::Text(",".into()), Delimiter::Blanks];
    separators.iter().find_map(|separator| {
        let found = headings(list, separator, true);
        // Any sentence splits at blanks, so there the words must show that they are columns.
        let needs_sign = separator.is_blanks() || found.len() == 1;
        let is_header = || {
            found.iter().all(is_name)
                && !is_prose(&found)
                && (!needs_sign || found.iter().any(is_typical))
        };
        let well_split = !found.iter().any(|heading| heading.name.ends_with(','));
        (fits(found.len()) && well_split && (trusted || is_header())).then_some(found)
    })
}

fn is_name(Heading { name, unit }: &Heading) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || " _-./%°[]".contains(c))
        && (name.split(' ').count() <= 3 || unit.is_some())
        && !name.ends_with('.')
        && !name.split(' ').skip(1).any(|word| word.len() > 2 && is_typed(word))
}

fn is_prose(headings: &[Heading]) -> bool {
    let words = || headings.iter().flat_map(|heading| heading.name.split(' '));
    let prose = words().filter(|word| PROSE.contains(&word.to_lowercase().as_str())).count();
    // `timestamp data` and `t x y from to` are headers all the same.
    let typical = headings.iter().filter(|heading| is_typical(heading)).count();
    prose > 0 && (typical < prose || !is_typical(&headings[0]) || typical * 2 < words().count())
}

fn is_typical(heading: &Heading) -> bool {
    let name = heading.name.to_lowercase();
    let is_symbol = name.chars().count() <= 2 && !PROSE.contains(&name.as_str());
    !name.contains(' ')
        && (heading.unit.is_some()
            || is_symbol
            || name.contains('_')
            || name.starts_with("time")
            || name.ends_with("time")
            || name.ends_with("stamp")
            || COLUMN_WORDS.contains(&name.as_str()))
}
