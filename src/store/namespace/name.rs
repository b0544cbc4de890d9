//! Dotted names.

use std::fmt::{self, Display};

use crate::{Error, Result};

/// An id in a namespace, such as `robot_logs.run_001`. The root has no parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Name(Vec<String>);

impl Name {
    /// Whether `text` can only be meant as a name or a pattern of names, once there is a namespace.
    pub fn is_meant(text: &str) -> bool {
        let is_path = text.contains(['/', '\\', ':']) || text.starts_with(['.', '~']);
        !(is_path || text.trim().is_empty() || text.ends_with(".lance"))
    }

    /// `text` as a name, if it is a valid one.
    pub fn parse(text: &str) -> Option<Self> {
        Self::of(text.split('.')).filter(|_| Self::is_meant(text))
    }

    /// Like [`Self::parse`], with an error that gives the rules.
    pub fn required(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            Error::invalid(
                format!("'{}'", crate::base::location::redact(text)),
                "is not a name in a namespace",
                "join letters, digits, _ and - with dots, or start a folder's path with ./",
            )
        })
    }

    /// Catalogs put ids into paths and filters, and split them at `$`, so parts are kept plain.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let part =
            |part: &str| (!part.is_empty() && part.chars().all(is_plain)).then(|| part.to_string());
        parts.into_iter().map(part).collect::<Option<_>>().map(Self)
    }

    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// The id as a request takes it.
    pub fn id(&self) -> Option<Vec<String>> {
        Some(self.0.clone())
    }

    /// The name of `part` under this one, if that is valid.
    pub fn child(&self, part: &str) -> Option<Self> {
        Self::of(self.0.iter().map(String::as_str).chain([part]))
    }

    /// The name without its last part, unless that is the root.
    pub fn parent(&self) -> Option<Self> {
        (self.0.len() > 1).then(|| Self(self.0[..self.0.len() - 1].to_vec()))
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
