//! The options of a window, and its aggregates as users write them.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::declare::{options, value_from_display};
use super::{Closed, Offset};

options! {
    /// The window around each left row, and what is computed over the right rows in it.
    WindowOptions of "a window";
    /// How far it reaches back from the left's time.
    before: Offset = parse,
    /// How far it reaches ahead.
    after: Offset = parse,
    /// Which of its ends belong to it.
    closed: Closed = parse,
    /// One for each column that is added; `count(*)` by default.
    aggregates: Vec<Aggregate> = parse_each,
}

impl WindowOptions {
    /// The options of a join that apply to a window too.
    pub const JOIN_NAMES: &[&str] = &[
        "by",
        "right_by",
        "left_time",
        "right_time",
        "time_unit",
        "left_unit",
        "right_unit",
        "right_offset",
        "prefix",
        "right_filter",
        "known_at",
        "left_known_at",
        "tie_by",
    ];
}

lance_temporal::keywords! {
    pub(crate) enum Function {
        Count = "count",
        Sum = "sum",
        Avg = "avg",
        Min = "min",
        Max = "max",
        Stddev = "stddev",
        First = "first",
        Last = "last",
        List = "list",
    }
}

/// A call such as `count(*)`, `avg(accel.x)` or `max("a x") AS peak`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    pub(crate) function: Function,
    /// `None` for `*`.
    pub(crate) column: Option<String>,
    pub(crate) alias: Option<String>,
}

impl Aggregate {
    pub(crate) const COUNT_ROWS: Self =
        Self { function: Function::Count, column: None, alias: None };

    /// The name of its column in a join whose columns start with `prefix`.
    pub(crate) fn name(&self, prefix: &str) -> String {
        self.alias.clone().unwrap_or_else(|| {
            let column = self.column.iter().map(|name| format!("_{}", name.replace('.', "_")));
            format!("{prefix}{}{}", self.function, column.collect::<String>())
        })
    }
}

impl FromStr for Aggregate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = "expected one function of one column, as in 'avg(ax)' or 'max(ax) AS peak'";
        let (function, rest) = text.split_once('(').ok_or(malformed)?;
        let unknown = |known| format!("'{}' is an unknown aggregate; {known}", function.trim());
        let function = function.parse().map_err(unknown)?;
        let (column, rest) = name(rest, |c| c == ')').ok_or(malformed)?;
        let rest = rest.strip_prefix(')').ok_or(malformed)?.trim();
        let alias = match rest.split_at_checked(2) {
            _ if rest.is_empty() => None,
            Some((word, alias))
                if word.eq_ignore_ascii_case("as") && alias.starts_with([' ', '"']) =>
            {
                Some(
                    name(alias.trim(), char::is_whitespace)
                        .filter(|it| it.1.is_empty())
                        .ok_or(malformed)?
                        .0,
                )
            }
            _ => return Err(malformed.into()),
        };
        let column = Some(column).filter(|column| column != "*");
        if column.is_none() && function != Function::Count {
            return Err(format!("only count takes *; name a column, as in '{function}(ax)'"));
        }
        Ok(Self { function, column, alias })
    }
}

/// The name that `text` starts with, without its double quotes, and the rest from where it `ends`.
fn name(text: &str, ends: impl Fn(char) -> bool) -> Option<(String, &str)> {
    let (mut name, mut quoted, mut end) = (String::new(), false, text.len());
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match character {
            '"' if quoted && characters.next_if(|(_, next)| *next == '"').is_some() => {
                name.push('"')
            }
            '"' => quoted = !quoted,
            _ if !quoted && ends(character) => {
                end = at;
                break;
            }
            _ => name.push(character),
        }
    }
    let name = name.trim();
    (!quoted && !name.is_empty()).then(|| (name.to_string(), &text[end..]))
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled =
            |name: &str| match name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) {
                true => name.to_string(),
                false => format!("\"{}\"", name.replace('"', "\"\"")),
            };
        write!(f, "{}({})", self.function, self.column.as_deref().map_or("*".into(), spelled))?;
        self.alias.iter().try_for_each(|alias| write!(f, " AS {}", spelled(alias)))
    }
}

value_from_display!(Aggregate, Closed);
