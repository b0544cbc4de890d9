//! The one error type. Each message names the object, the cause and, where there is one, the remedy.

use std::fmt::Display;

use super::secrets;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How many names an error lists before it counts the rest.
const LISTED_NAMES: usize = 20;

/// A conflict and a broken pin are each an [`Error::Invalid`], which programs match on, so they are
/// told from the others by their remedies.
const AFTER_CONFLICT: &str = "look at what changed and try again";
const AFTER_BROKEN_PIN: &str = "restore the data, or re-pin the member to go on from what is there";

/// Everything that can go wrong. `Display` gives the whole chain, from context to cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name that refers to nothing, with the names that would have worked.
    #[error("{kind} '{name}' does not exist in {scope}; {}", alternatives(.name, .existing))]
    NotFound {
        /// What was looked for: "member", "column", "version".
        kind: &'static str,
        name: String,
        /// Where it was looked for: "group 'runs/a' at version 3".
        scope: String,
        existing: Vec<String>,
    },
    /// A name or place that is taken.
    #[error("{object} already exists; {remedy}")]
    AlreadyExists { object: String, remedy: String },
    /// An option whose value cannot be used.
    #[error("invalid value {value} for '{option}': {reason}")]
    InvalidOption { option: String, value: String, reason: String },
    /// A request, entry or input file that does not make sense as it stands.
    #[error("{object} {problem}; {remedy}")]
    Invalid { object: String, problem: String, remedy: String },
    /// Input past a documented limit.
    #[error("{object} is over the limit of {limit}; {remedy}")]
    Limit { object: String, limit: String, remedy: String },
    /// A path that the host's file access rules forbid.
    #[error("access to '{uri}' is not allowed: {reason}")]
    Denied { uri: String, reason: String },
    /// A namespace that is out of reach, or that refuses a request.
    #[error("namespace '{namespace}' failed on {problem}")]
    Namespace { namespace: String, problem: String },
    /// The host stopped the query.
    #[error("the query was cancelled")]
    Cancelled,
    /// A bug of ours or of a library, such as a caught panic.
    #[error("internal error: {}", secrets::hidden(.0))]
    Internal(String),
    #[error(transparent)]
    Temporal(#[from] lance_temporal::Error),
    #[error(transparent)]
    Page(#[from] lance_group_pages::Error),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{}", without_source_locations(&secrets::hidden(&.0.to_string())))]
    Lance(Box<lance::Error>),
    /// What was being done when `cause` happened.
    #[error("{context}: {cause}")]
    Context { context: String, cause: Box<Error> },
}

impl Error {
    /// An [`Error::NotFound`] that lists `existing`.
    pub fn not_found(
        kind: &'static str,
        name: impl Display,
        scope: impl Display,
        existing: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        Self::NotFound {
            kind,
            name: name.to_string(),
            scope: scope.to_string(),
            existing: existing.into_iter().map(|name| name.to_string()).collect(),
        }
    }

    /// An [`Error::Invalid`], which reads "`object` `problem`; `remedy`".
    pub fn invalid(object: impl Display, problem: impl Display, remedy: impl Display) -> Self {
        Self::Invalid {
            object: object.to_string(),
            problem: problem.to_string(),
            remedy: remedy.to_string(),
        }
    }

    /// An [`Error::Invalid`] for which [`Self::is_conflict`] holds.
    pub fn conflict(object: impl Display, problem: impl Display) -> Self {
        Self::invalid(object, problem, AFTER_CONFLICT)
    }

    /// An [`Error::Invalid`] for which [`Self::is_broken_pin`] holds.
    pub fn broken_pin(object: impl Display, problem: impl Display) -> Self {
        Self::invalid(object, problem, AFTER_BROKEN_PIN)
    }

    /// Whether another writer came first. Nothing was committed, and the call may succeed if it is
    /// made again.
    pub fn is_conflict(&self) -> bool {
        matches!(self.root(), Self::Invalid { remedy, .. } if remedy == AFTER_CONFLICT)
    }

    /// Whether a pinned version is gone or was replaced. Making the call again does not help.
    pub fn is_broken_pin(&self) -> bool {
        matches!(self.root(), Self::Invalid { remedy, .. } if remedy == AFTER_BROKEN_PIN)
    }

    /// The innermost error, below any context.
    pub fn root(&self) -> &Self {
        match self {
            Self::Context { cause, .. } => cause.root(),
            other => other,
        }
    }
}

impl From<lance::Error> for Error {
    fn from(error: lance::Error) -> Self {
        Self::Lance(Box::new(error))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() { Self::Cancelled } else { Self::Internal(error.to_string()) }
    }
}

/// Adds what was being done to an error.
pub trait ResultExt<T> {
    /// Puts `context()` in front of the error, if there is one.
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|cause| Error::Context {
            context: context().to_string(),
            cause: Box::new(cause.into()),
        })
    }
}

/// The one of `known` that `name` is most likely a slip for.
pub fn nearest_name<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(64).collect();
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(&name, &known.to_lowercase()))
}

fn alternatives(name: &str, existing: &[String]) -> String {
    if existing.is_empty() {
        return "there are none".to_string();
    }
    let listed = existing[..existing.len().min(LISTED_NAMES)].join(", ");
    match nearest_name(name, existing.iter().map(String::as_str)) {
        Some(nearest) if existing.len() > LISTED_NAMES => {
            let more = existing.len() - LISTED_NAMES;
            format!("available: {listed} and {more} more (the nearest is '{nearest}')")
        }
        _ => format!("available: {listed}"),
    }
}

/// Lance ends its messages with places in its own source, which mean nothing to a user.
fn without_source_locations(message: &str) -> String {
    let is_location = |part: &str| {
        let part = part.trim().trim_start_matches("location: ");
        part.split_once(".rs:").is_some_and(|(file, line)| {
            !file.contains(' ') && line.chars().all(|c| c.is_ascii_digit() || c == ':')
        })
    };
    message.split(", ").filter(|part| !is_location(part)).collect::<Vec<_>>().join(", ")
}
