//! An option's value as the user gave it, before it has a meaning.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Error, Result};

/// A loosely typed value from SQL, YAML or JSON.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    /// A number in decimal notation, kept as text so that no digit is lost.
    Number(String),
    Text(String),
    Interval {
        months: i32,
        days: i32,
        nanos: i128,
    },
    /// Nanoseconds since the Unix epoch, in UTC.
    Timestamp(i128),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    /// The error for this value not being usable as `option`.
    pub fn rejected(&self, option: &str, reason: impl Display) -> Error {
        Error::InvalidOption {
            option: option.to_string(),
            value: self.to_string(),
            reason: reason.to_string(),
        }
    }

    /// The value as text. A number counts, since YAML reads an unquoted `007` as one.
    pub fn text(&self, option: &str) -> Result<String> {
        match self {
            Self::Text(text) | Self::Number(text) => Ok(text.clone()),
            _ => Err(self.rejected(option, "expected text")),
        }
    }

    /// The value as a list of texts. One text is a list of one.
    pub fn texts(&self, option: &str) -> Result<Vec<String>> {
        self.items().iter().map(|item| item.text(option)).collect()
    }

    /// The items of a list, or else the value alone.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }

    /// The value as a boolean.
    pub fn boolean(&self, option: &str) -> Result<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Ok(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(self.rejected(option, "expected true or false")),
        }
    }

    /// The value as a whole number of zero or more.
    pub fn unsigned(&self, option: &str) -> Result<u64> {
        let parsed = self.text(option).ok().and_then(|text| text.trim().parse().ok());
        parsed.ok_or_else(|| self.rejected(option, "expected a whole number of zero or more"))
    }

    /// Each item of a list, parsed from its text.
    pub(super) fn parse_each<T: FromStr<Err: Display>>(&self, option: &str) -> Result<Vec<T>> {
        if self.items().is_empty() {
            return Err(self.rejected(option, "expected at least one"));
        }
        self.items().iter().map(|item| item.parse(option)).collect()
    }

    /// The value parsed from its text. An interval reads as its length in nanoseconds.
    pub fn parse<T: FromStr<Err: Display>>(&self, option: &str) -> Result<T> {
        const NANOS_PER_DAY: i128 = 86_400_000_000_000;
        let text = match self {
            Self::Interval { months: 0, days, nanos } => {
                format!("{}ns", i128::from(*days) * NANOS_PER_DAY + nanos)
            }
            Self::Interval { .. } => {
                let reason = "months and years have no fixed length; use days or a smaller unit";
                return Err(self.rejected(option, reason));
            }
            other => other.text(option)?,
        };
        text.parse().map_err(|reason| self.rejected(option, reason))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(text) => f.write_str(text),
            Self::Text(text) => write!(f, "'{text}'"),
            Self::Interval { months, days, nanos } => {
                let parts =
                    [(i128::from(*months), "months"), (i128::from(*days), "days"), (*nanos, "ns")];
                let parts = parts.iter().filter(|(count, _)| *count != 0);
                let parts: Vec<_> = parts.map(|(count, unit)| format!("{count} {unit}")).collect();
                write!(
                    f,
                    "INTERVAL '{}'",
                    if parts.is_empty() { "0".into() } else { parts.join(" ") }
                )
            }
            Self::Timestamp(nanos) => match i64::try_from(*nanos) {
                Ok(nanos) => write!(f, "'{}'", chrono::DateTime::from_timestamp_nanos(nanos)),
                Err(_) => write!(f, "{nanos} ns after 1970"),
            },
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            // Maps carry storage options, whose values may be secrets.
            Self::Map(entries) => {
                let keys: Vec<_> = entries.iter().map(|(key, _)| format!("{key}: ...")).collect();
                write!(f, "{{{}}}", keys.join(", "))
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_string())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Number(value.to_string())
    }
}

impl From<std::time::Duration> for Value {
    fn from(duration: std::time::Duration) -> Self {
        Self::Text(format!("{}ns", duration.as_nanos()))
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
