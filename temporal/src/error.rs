//! What the kernels refuse.

use arrow::datatypes::DataType;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a value, a column or a pair of columns cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("expected one of {}", .0.join(", "))]
    Keyword(&'static [&'static str]),
    #[error("{0}")]
    Duration(&'static str),
    #[error(
        "{column} has type {data_type}, which is not a time; choose a timestamp, date, duration \
         or numeric column with left_time or right_time"
    )]
    NotATime { column: String, data_type: DataType },
    #[error(
        "{column} is a plain number ({data_type}) and meets {meets}, so its unit is needed; \
         set time_unit (or left_unit and right_unit) to 's', 'ms', 'us' or 'ns'"
    )]
    MissingUnit { column: String, data_type: DataType, meets: String },
    #[error("{left} ({left_type}) cannot be compared with {right} ({right_type}): {reason}")]
    Incomparable {
        left: String,
        left_type: DataType,
        right: String,
        right_type: DataType,
        reason: &'static str,
    },
    #[error(
        "the tolerance {tolerance} has no unit, and {reason}; give one, as in '{tolerance}s' for seconds or '{tolerance}ms' for milliseconds"
    )]
    BareTolerance { tolerance: String, reason: &'static str },
    #[error(
        "{length} in '{option}' has no unit, and {reason}; give one, as in '{length}s' for seconds or '{length}ms' for milliseconds"
    )]
    BareLength { option: &'static str, length: String, reason: &'static str },
    #[error("{column} has type {data_type}, which {problem}")]
    Unfit { column: String, data_type: DataType, problem: &'static str },
    #[error("{column} holds a value that {problem}")]
    TimeOutOfRange { column: String, problem: &'static str },
    #[error(
        "{column} has type {data_type}, which cannot be a key; use text, binary, numeric, boolean \
         or temporal columns"
    )]
    NotAKey { column: String, data_type: DataType },
    #[error(
        "the key {key} occurs more than once, so a lookup is ambiguous; remove the duplicate, add \
         a column to 'by', or use a temporal_asof relationship"
    )]
    DuplicateKey { key: String },
    /// A frame that does not exist, or two that no edges connect.
    #[error("{0}")]
    Frames(String),
    #[error("the clock of {key} {problem}")]
    Clock { key: String, problem: &'static str },
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

impl Error {
    pub(crate) fn unfit(column: &str, data_type: &DataType, problem: &'static str) -> Self {
        Self::Unfit { column: column.into(), data_type: data_type.clone(), problem }
    }
}
