//! The entries of a group: members, relationships, views and checks.

mod check;
mod join;
mod member;
mod relationship;
pub(crate) mod stored;
mod view;

pub use check::Check;
pub(crate) use join::JoinEntry;
pub(crate) use member::MemberState;
pub use member::{Member, MemberSource};
pub(crate) use relationship::JoinState;
pub use relationship::Relationship;
pub use view::View;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::options::{JoinOptions, Value};
use crate::{Error, Result};
use stored::Json;

/// The longest name, in bytes. With `.lance` it still fits a file name.
const MAX_NAME_BYTES: usize = 240;

/// One row of the manifest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Group(Header),
    Member(Member),
    Relationship(Relationship),
    View(View),
    Check(Check),
    /// A row whose type another tool or a later release defines.
    Unknown {
        entry_type: String,
        name: String,
    },
}

impl Entry {
    pub fn entry_type(&self) -> &str {
        match self {
            Self::Group(_) => "group",
            Self::Member(_) => "member",
            Self::Relationship(_) => "relationship",
            Self::View(_) => "view",
            Self::Check(_) => "check",
            Self::Unknown { entry_type, .. } => entry_type,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Group(Header { name, .. })
            | Self::Member(Member { name, .. })
            | Self::Relationship(Relationship { name, .. })
            | Self::View(View { name, .. })
            | Self::Check(Check { name, .. })
            | Self::Unknown { name, .. } => name,
        }
    }

    /// The dataset version that it holds: a member's, or a view's stored copy.
    pub fn pin(&self) -> Option<Member> {
        match self {
            Self::Member(member) => Some(member.clone()),
            Self::View(view) => view.copy(),
            _ => None,
        }
    }

    /// What the user chose, under the keys of a spec. Bookkeeping is left out.
    pub fn definition(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Group(header) => present([
                ("name", Some(header.name.as_str().into())),
                describe(&header.description),
                ("properties", header.properties_value()),
            ]),
            Self::Member(member) => member.definition(),
            Self::Relationship(relationship) => relationship.definition(),
            Self::View(view) => view.definition(),
            Self::Check(check) => check.definition(),
            Self::Unknown { .. } => Vec::new(),
        }
    }
}

/// The `group` row.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Header {
    pub name: String,
    pub description: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub unknown_options: Json,
    pub state: HeaderState,
}

impl Header {
    /// The properties as a map, if there are any.
    pub fn properties_value(&self) -> Option<Value> {
        let pairs = self.properties.iter().map(|(key, text)| (key.clone(), text.as_str().into()));
        (!self.properties.is_empty()).then(|| Value::Map(pairs.collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HeaderState {
    /// Drawn at random when the group is created. A copy shares it.
    pub id: String,
    /// A digest of where the group lay when this version was written, which tells copies apart.
    pub place: String,
    /// For the datasets in the group's folder that the group writes, by their paths.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub accepted: BTreeMap<String, Accepted>,
    #[serde(flatten)]
    pub unknown: Json,
}

/// How far the group has followed a dataset. It outlasts the members that pin the dataset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Accepted {
    /// Our writes after this version do not count.
    pub version: u64,
    /// The member through which the dataset is written.
    pub member: Option<String>,
}

/// Fails unless `name` can name an entry.
pub(crate) fn check_name(entry_type: &str, name: &str) -> Result<()> {
    let problem = if name.trim().is_empty() {
        "is empty".to_string()
    } else if name.len() > MAX_NAME_BYTES {
        format!("is longer than {MAX_NAME_BYTES} bytes")
    } else if name.contains(char::is_control) {
        "contains a control character".to_string()
    } else {
        return Ok(());
    };
    let shown: String = name.chars().take(40).flat_map(char::escape_debug).collect();
    Err(Error::invalid(format!("the {entry_type} name '{shown}'"), problem, "choose another"))
}

/// Any type can be stored, but one that is nearly a built-in type is a slip.
fn check_type(kind: &str, built_in: &[&str]) -> Result<()> {
    let lower = kind.to_lowercase();
    let is_near = |known: &&str| {
        known.contains(&lower) || (lower.len() < 64 && strsim::levenshtein(known, &lower) <= 2)
    };
    if !built_in.contains(&kind) && built_in.iter().any(is_near) {
        return Err(Value::from(kind).rejected("type", format!("expected {}", built_in.join(", "))));
    }
    Ok(())
}

/// `own` followed by the options of a join.
const fn with_join_options<const N: usize>(own: &[&'static str]) -> [&'static str; N] {
    let mut names = [""; N];
    let mut at = 0;
    while at < N {
        names[at] = if at < own.len() { own[at] } else { JoinOptions::NAMES[at - own.len()] };
        at += 1;
    }
    names
}

/// `read` of `value`, unless it is NULL.
fn optional<T>(
    name: &str,
    value: &Value,
    read: fn(&Value, &str) -> Result<T>,
) -> Result<Option<T>> {
    (*value != Value::Null).then(|| read(value, name)).transpose()
}

fn describe(description: &Option<String>) -> (&'static str, Option<Value>) {
    ("description", description.clone().map(Value::from))
}

fn present<const N: usize>(
    pairs: [(&'static str, Option<Value>); N],
) -> Vec<(&'static str, Value)> {
    pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Fails if a group of `entries` would be too large.
pub(crate) fn check_count(entries: usize) -> Result<()> {
    const MAX_ENTRIES: usize = 100_000;
    if entries <= MAX_ENTRIES {
        return Ok(());
    }
    Err(Error::Limit {
        object: "the group".into(),
        limit: "100,000 entries".into(),
        remedy: "split it into several groups".into(),
    })
}
