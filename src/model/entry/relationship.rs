//! Relationships: how the rows of one member match those of another.

use serde::{Deserialize, Serialize};

use super::stored::{Json, check_all_read};
use super::{check_name, check_type, describe, optional, present, with_join_options};
use crate::base::options::{JoinOptions, Value};
use crate::model::binding::Binding;
use crate::model::stored_copy::Materialized;
use crate::{Error, Result};

const OWN_OPTIONS: &[&str] = &["type", "left", "right", "description"];

/// A stored link between two members or views.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relationship {
    pub name: String,
    pub description: Option<String>,
    /// The stored `type`: one of [`Relationship::TYPES`], or a type that another tool defines.
    pub kind: String,
    pub left: String,
    pub right: String,
    pub options: JoinOptions,
    /// Whether another tool wrote the row, which then has no place for a time unit.
    pub foreign: bool,
    pub(crate) unknown_options: Json,
    pub(crate) state: JoinState,
}

/// The bookkeeping of a relationship or view.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JoinState {
    /// The identity of each column that the options name.
    pub columns: Vec<Binding>,
    /// A view's stored copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub materialized: Option<Box<Materialized>>,
    #[serde(flatten)]
    pub unknown: Json,
}

impl Relationship {
    /// Each left row matches the right row that is closest in time.
    pub const TEMPORAL_ASOF: &str = "temporal_asof";
    /// Each left row matches the right rows whose span of time holds it.
    pub const TEMPORAL_INTERVAL: &str = "temporal_interval";
    /// Each left row matches the one right row with its key.
    pub const FOREIGN_KEY: &str = "foreign_key";
    /// The left was computed from the right. It records lineage and joins nothing.
    pub const DERIVED_FROM: &str = "derived_from";
    /// The types that this release knows.
    pub const TYPES: &[&str] =
        &[Self::TEMPORAL_ASOF, Self::FOREIGN_KEY, Self::DERIVED_FROM, Self::TEMPORAL_INTERVAL];
    /// The name of every option, those of [`JoinOptions`] included.
    pub const NAMES: &[&str] =
        &with_join_options::<{ OWN_OPTIONS.len() + JoinOptions::NAMES.len() }>(OWN_OPTIONS);

    /// An as-of relationship that still needs `left` and `right`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), kind: Self::TEMPORAL_ASOF.into(), ..Self::default() }
    }

    /// An as-of relationship between two members.
    pub fn between(name: &str, left: &str, right: &str) -> Self {
        Self { left: left.into(), right: right.into(), ..Self::new(name) }
    }

    /// Sets the option called `name`. NULL gives it its default.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let text = || optional(name, value, Value::text);
        match name {
            "type" => self.kind = text()?.unwrap_or_else(|| Self::TEMPORAL_ASOF.into()),
            "left" => self.left = text()?.unwrap_or_default(),
            "right" => self.right = text()?.unwrap_or_default(),
            "description" => self.description = text()?,
            _ if JoinOptions::NAMES.contains(&name) => self.options.set(name, value)?,
            _ => return Err(Error::not_found("option", name, "a relationship", Self::NAMES)),
        }
        Ok(())
    }

    /// This relationship with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }

    /// Fails if the row carries options that this release cannot read.
    pub fn check_usable(&self) -> Result<()> {
        check_all_read("relationship", &self.name, &self.unknown_options)
    }

    /// Whether rows can be joined by it, as opposed to lineage and to types that we do not know.
    pub(crate) fn is_join(&self) -> bool {
        self.is_temporal() || self.kind == Self::FOREIGN_KEY
    }

    /// Whether it joins by time.
    pub(crate) fn is_temporal(&self) -> bool {
        [Self::TEMPORAL_ASOF, Self::TEMPORAL_INTERVAL].contains(&self.kind.as_str())
    }

    /// Whether this release knows both the type and all options.
    pub(crate) fn is_understood(&self) -> bool {
        Self::TYPES.contains(&self.kind.as_str()) && self.unknown_options.is_empty()
    }

    /// Fails if the definition is incomplete, whatever the group holds.
    pub(crate) fn check_complete(&self) -> Result<()> {
        check_name("relationship", &self.name)?;
        check_type(&self.kind, Self::TYPES)?;
        if self.left.is_empty() || self.right.is_empty() {
            let object = format!("relationship '{}'", self.name);
            return Err(Error::invalid(object, "lacks a side", "give both 'left' and 'right'"));
        }
        Ok(())
    }

    /// With the defaults of the manifest's own columns spelled out, so that other readers need
    /// not know them and equal relationships compare equal.
    pub(crate) fn normalized(&self) -> Self {
        let mut normal = self.clone();
        let options = &mut normal.options;
        options.by.take_if(|by| by.is_empty());
        if options.right_keys() == options.left_keys() {
            options.right_by = None;
        }
        if self.is_temporal() {
            options.left_time = Some(options.left_time_column().to_string());
        }
        if self.kind == Self::TEMPORAL_ASOF {
            options.right_time = Some(options.right_time_column().to_string());
            options.direction.get_or_insert(lance_temporal::Direction::Backward);
            options.allow_exact_match.get_or_insert(true);
            options.tie_break.get_or_insert(lance_temporal::TieBreak::Latest);
        }
        normal
    }

    pub(super) fn definition(&self) -> Vec<(&'static str, Value)> {
        let mut pairs = present([
            ("type", Some(self.kind.as_str().into())),
            ("left", Some(self.left.as_str().into())),
            ("right", Some(self.right.as_str().into())),
        ]);
        pairs.extend(self.normalized().options.values());
        pairs.extend(present([describe(&self.description)]));
        pairs
    }
}
