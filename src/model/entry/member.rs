//! Members: Lance datasets, each pinned at one version.

use serde::{Deserialize, Serialize};

use super::stored::{Json, check_all_read};
use super::{describe, optional, present};
use crate::base::location::redact;
use crate::base::options::Value;
use crate::model::fingerprint::Fingerprint;
use crate::{Error, Result};

/// A dataset and the version at which the group holds it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    pub description: Option<String>,
    /// What sort of thing the member is. Only [`Member::LANCE_DATASET`] can be read.
    pub kind: String,
    /// As stored: relative to the group's folder, or absolute.
    pub uri: String,
    /// The dataset's id in a namespace.
    pub namespace: Option<String>,
    /// `None` only in a row by another tool, which is then resolved at each read.
    pub version: Option<u64>,
    /// The tag through which the version was chosen.
    pub tag: Option<String>,
    /// `None` is the main branch.
    pub branch: Option<String>,
    /// Whether the pin is meant to be protected from Lance's cleanup.
    pub protect: bool,
    pub(crate) unknown_options: Json,
    pub(crate) state: MemberState,
}

/// What was found when the pin was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MemberState {
    pub fingerprint: Option<Fingerprint>,
    pub num_rows: Option<u64>,
    /// Whether our tag could be written.
    pub protected: bool,
    /// The dataset that holds some of the pin's files, if it is another. Our tag does not hold back
    /// that dataset's cleanup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloned_from: Option<String>,
    #[serde(flatten)]
    pub unknown: Json,
}

impl Member {
    /// The kind of a member that is a Lance dataset.
    pub const LANCE_DATASET: &str = "lance_dataset";

    /// The number of rows at the pin, if it was recorded.
    pub fn num_rows(&self) -> Option<u64> {
        self.state.num_rows
    }

    /// Fails if this release cannot read the member.
    pub fn check_usable(&self) -> Result<()> {
        let object = format!("member '{}'", self.name);
        if self.kind != Self::LANCE_DATASET {
            return Err(Error::invalid(
                object,
                format!("is of kind '{}', which this release does not know", self.kind),
                format!("only {} can be read", Self::LANCE_DATASET),
            ));
        }
        if self.uri.is_empty() {
            return Err(Error::invalid(object, "has no uri", "drop it and add it again"));
        }
        check_all_read("member", &self.name, &self.unknown_options)
    }

    /// Whether both name the same version of the same dataset.
    pub(crate) fn has_pin_of(&self, other: &Self) -> bool {
        let same_print = match (&self.state.fingerprint, &other.state.fingerprint) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => true,
        };
        same_print
            && (&self.uri, &self.branch, self.version) == (&other.uri, &other.branch, other.version)
    }

    pub(super) fn definition(&self) -> Vec<(&'static str, Value)> {
        present([
            ("uri", Some(redact(&self.uri).into())),
            ("version", self.version.map(|version| Value::Number(version.to_string()))),
            ("tag", self.tag.clone().map(Value::from)),
            ("branch", self.branch.clone().map(Value::from)),
            ("protect", (!self.protect).then_some(false.into())),
            describe(&self.description),
        ])
    }
}

/// A dataset to pin, and which of its versions. The default is the latest on the main branch.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MemberSource {
    pub name: String,
    /// A path, URL or id in the namespace, which may end in `@v17`. A relative path starts at the
    /// group's folder.
    pub uri: String,
    pub version: Option<u64>,
    pub tag: Option<String>,
    pub branch: Option<String>,
    /// Whether to protect the pin from Lance's cleanup. The default is true.
    pub protect: Option<bool>,
    pub description: Option<String>,
}

impl MemberSource {
    /// The name of every option.
    pub const NAMES: &[&str] = &["version", "tag", "branch", "protect", "description"];

    /// The dataset at `uri`, as the member called `name`.
    pub fn new(name: impl Into<String>, uri: impl Into<String>) -> Self {
        Self { name: name.into(), uri: uri.into(), ..Self::default() }
    }

    /// Sets the option called `name`. NULL unsets it.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "version" => self.version = optional(name, value, Value::unsigned)?,
            "tag" => self.tag = optional(name, value, Value::text)?,
            "branch" => self.branch = optional(name, value, Value::text)?,
            "protect" => self.protect = optional(name, value, Value::boolean)?,
            "description" => self.description = optional(name, value, Value::text)?,
            _ => return Err(Error::not_found("option", name, "a member", Self::NAMES)),
        }
        Ok(())
    }

    /// This source with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }

    /// This source with a trailing `@v17` moved from the URI to the version.
    pub(crate) fn normalized(&self) -> Result<Self> {
        let mut source = self.clone();
        if let Some((uri, digits)) = self.uri.rsplit_once("@v")
            && let Ok(version) = digits.parse::<u64>()
        {
            if let Some(other) = self.version.filter(|other| *other != version) {
                return Err(Error::invalid(
                    format!("member '{}'", self.name),
                    format!("is given both version {version} and version {other}"),
                    "keep one",
                ));
            }
            (source.uri, source.version) = (uri.to_string(), Some(version));
        }
        Ok(source)
    }
}
