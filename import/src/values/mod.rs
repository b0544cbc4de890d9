//! Values written as text: what they are, which type holds them all, and how each is read.

pub mod format;
pub mod number;
pub mod profile;
pub mod shape;
pub mod stamp;
pub mod target;

use std::fmt::{self, Display};
use std::sync::Arc;

/// How many characters of a value an error quotes.
const QUOTED_CHARS: usize = 60;

/// Where a row is in the input.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<str>,
    /// What `number` counts: "line" or "record".
    pub unit: &'static str,
    pub number: u64,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} of '{}'", self.unit, self.number, self.file)
    }
}

/// `value` in quotes for a message, shortened if it is long.
pub fn quoted(value: &str) -> String {
    let shown: String = value.chars().take(QUOTED_CHARS).collect();
    let rest = if shown.len() < value.len() { "..." } else { "" };
    format!("'{}{rest}'", shown.replace(char::is_control, " "))
}

/// Whether `text` is a usual word for a missing value. Such words are NULL except among text.
pub fn is_missing(text: &str) -> bool {
    ["na", "n/a", "#n/a", "<na>", "nat", "null", "none", "\\n"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` is `true` or `false`.
pub fn is_boolean(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

/// Whether `text` is a number, a time or a boolean, and so no name and no prose.
pub fn is_typed(text: &str) -> bool {
    number::Notation::of(text).is_some()
        || number::is_nan(text)
        || number::is_infinite(text)
        || is_boolean(text)
        || stamp::Stamp::parse(text).is_some()
}
