//! What an import refuses. These mirror the errors of `lance_group`, which the parsers do without.

use std::fmt::Display;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message names the object, the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{object} {problem}; {remedy}")]
    Invalid { object: String, problem: String, remedy: String },
    #[error("{object} is over the limit of {limit}; {remedy}")]
    Limit { object: String, limit: String, remedy: String },
    #[error("invalid value '{value}' for '{option}': {reason}")]
    InvalidOption { option: &'static str, value: String, reason: String },
    #[error("'types' names the column '{name}', but the input has {}", .existing.join(", "))]
    UnknownColumn { name: String, existing: Vec<String> },
    #[error("reading '{file}': {cause}")]
    Io { file: String, cause: std::io::Error },
    #[error("the import was cancelled")]
    Cancelled,
    #[error("a thread of the import panicked")]
    Panicked,
}

impl Error {
    pub(crate) fn invalid(
        object: impl Display,
        problem: impl Display,
        remedy: impl Display,
    ) -> Self {
        let (object, problem) = (object.to_string(), problem.to_string());
        Self::Invalid { object, problem, remedy: remedy.to_string() }
    }

    pub(crate) fn too_many_columns(object: impl Display) -> Self {
        Self::Limit {
            object: object.to_string(),
            limit: format!("{} columns", crate::MAX_COLUMNS),
            remedy: "write one sample in each row, or gather the values in a list".to_string(),
        }
    }
}

#[cfg(feature = "group")]
impl From<Error> for lance_group::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { object, problem, remedy } => Self::Invalid { object, problem, remedy },
            Error::Limit { object, limit, remedy } => Self::Limit { object, limit, remedy },
            Error::InvalidOption { option, value, reason } => {
                lance_group::options::Value::from(value).rejected(option, reason)
            }
            Error::UnknownColumn { name, existing } => {
                Self::not_found("column", name, "the input ('types' names it)", existing)
            }
            Error::Io { file, cause } => Self::Context {
                context: format!("reading '{file}'"),
                cause: Box::new(cause.into()),
            },
            Error::Cancelled => Self::Cancelled,
            Error::Panicked => Self::Internal(error.to_string()),
        }
    }
}
