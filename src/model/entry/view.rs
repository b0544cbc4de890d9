//! Views: a base, widened by the members and views that it includes.

use std::collections::BTreeMap;

use super::relationship::JoinState;
use super::stored::{Json, check_all_read, from_json, to_json, write_options};
use super::{JoinEntry, check_name, check_type, describe, optional, present, with_join_options};
use crate::base::options::{JoinOptions, ResampleOptions, Value, WindowOptions};
use crate::{Error, Result};

const OWN_OPTIONS: &[&str] = &[
    "type",
    "base",
    "include",
    "relationship",
    "relationships",
    "description",
    "time",
    "every",
    "rate",
    "method",
    "origin",
    "start",
    "stop",
    "before",
    "after",
    "aggregates",
    "prevailing",
    "fill",
    "time_zone",
    "joins",
    "filter",
    "result_filter",
    "columns",
];
/// The options that a view of any type takes, besides those of a join.
const SHAPE_OPTIONS: &[&str] = &["joins", "filter", "result_filter", "columns"];

/// A stored query over members and other views.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub name: String,
    pub description: Option<String>,
    /// The stored `type`: one of [`View::TYPES`], or a type that another tool defines.
    pub kind: String,
    pub base: String,
    /// The names of its joins, each of which is its source unless the option `joins` names another.
    pub include: Vec<String>,
    /// The relationships that are named. For other members the only fitting one is used.
    pub relationships: Vec<String>,
    /// Overrides of the relationships' options.
    pub options: JoinOptions,
    /// The grid of a resampling. What it shares with a join, such as `by`, is in `options`.
    pub(crate) resample: Box<ResampleOptions>,
    /// Its window, or the `aggregates` of a resampling.
    pub(crate) window: Box<WindowOptions>,
    pub(crate) joins: BTreeMap<String, JoinEntry>,
    /// A condition on the base's rows.
    pub(crate) filter: Option<String>,
    /// A condition on the rows after the joins.
    pub(crate) result_filter: Option<String>,
    /// What it gives, unless that is every column.
    pub(crate) columns: Vec<String>,
    pub materialized_uri: Option<String>,
    pub materialized_version: Option<u64>,
    pub(crate) unknown_options: Json,
    pub(crate) state: JoinState,
}

impl View {
    /// Each included member is joined to the base by a relationship.
    pub const TEMPORAL_ALIGN: &str = "temporal_align";
    /// The base on a regular grid of times.
    pub const TEMPORAL_RESAMPLE: &str = "temporal_resample";
    /// The one included member, aggregated in a window around each base row.
    pub const TEMPORAL_WINDOW: &str = "temporal_window";
    /// The types that this release knows.
    pub const TYPES: &[&str] =
        &[Self::TEMPORAL_ALIGN, Self::TEMPORAL_RESAMPLE, Self::TEMPORAL_WINDOW];
    /// The name of every option, those of [`JoinOptions`] included.
    pub const NAMES: &[&str] =
        &with_join_options::<{ OWN_OPTIONS.len() + JoinOptions::NAMES.len() }>(OWN_OPTIONS);

    /// An aligned view that still needs `base`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), kind: Self::TEMPORAL_ALIGN.into(), ..Self::default() }
    }

    /// A view that aligns the members in `include` with `base`.
    pub fn aligning(name: &str, base: &str, include: &[&str]) -> Self {
        let include = include.iter().map(ToString::to_string).collect();
        Self { base: base.into(), include, ..Self::new(name) }
    }

    /// Sets the option called `name`. `relationship` and `relationships` add to one list.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let text = || optional(name, value, Value::text);
        let texts = || optional(name, value, Value::texts).map(Option::unwrap_or_default);
        match name {
            "type" => self.kind = text()?.unwrap_or_else(|| Self::TEMPORAL_ALIGN.into()),
            "base" => self.base = text()?.unwrap_or_default(),
            "include" => self.include = texts()?,
            "relationship" | "relationships" => {
                let mut added = texts()?;
                added.retain(|name| !self.relationships.contains(name));
                self.relationships.extend(added);
            }
            "description" => self.description = text()?,
            "joins" => {
                let joins = JoinEntry::read_all(value)?;
                if self.include.is_empty() {
                    self.include = joins.iter().map(|(name, _)| name.clone()).collect();
                }
                self.joins = joins.into_iter().collect();
            }
            "filter" => self.filter = text()?,
            "result_filter" => self.result_filter = text()?,
            "columns" if value.items().is_empty() => {
                return Err(value.rejected(name, "expected at least one"));
            }
            "columns" => self.columns = texts()?,
            _ if WindowOptions::NAMES.contains(&name) => self.window.set(name, value)?,
            _ if JoinOptions::NAMES.contains(&name) => self.options.set(name, value)?,
            _ if ResampleOptions::NAMES.contains(&name) => self.resample.set(name, value)?,
            _ => return Err(Error::not_found("option", name, "a view", Self::NAMES)),
        }
        Ok(())
    }

    /// This view with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }

    /// Fails if the row carries options that this release cannot read.
    pub fn check_usable(&self) -> Result<()> {
        check_all_read("view", &self.name, &self.unknown_options)
    }

    /// The options that are set, but for those of a join.
    fn operator_values(&self) -> Vec<(&'static str, Value)> {
        let shape = present([
            ("joins", (!self.joins.is_empty()).then(|| JoinEntry::write_all(&self.joins))),
            ("filter", self.filter.clone().map(Value::from)),
            ("result_filter", self.result_filter.clone().map(Value::from)),
            ("columns", (!self.columns.is_empty()).then(|| self.columns.clone().into())),
        ]);
        [self.resample.values(), self.window.values(), shape].concat()
    }

    /// All options, as the manifest holds them.
    pub(crate) fn stored_options(&self) -> Json {
        let mut stored = write_options(&self.options, &self.unknown_options);
        stored.extend(
            self.operator_values().iter().map(|(name, it)| (name.to_string(), to_json(it))),
        );
        stored
    }

    /// This view, after reading those of its unknown options that its type gives a meaning.
    pub(crate) fn with_operator_options(mut self) -> Self {
        let mut unknown = std::mem::take(&mut self.unknown_options);
        // A view's own `closed` is that of its window.
        self.window.closed = self.options.closed.take();
        let is_known = Self::TYPES.contains(&self.kind.as_str());
        unknown.retain(|name, value| match self.kind.as_str() {
            _ if is_known && SHAPE_OPTIONS.contains(&name.as_str()) => {
                self.set(name, &from_json(value)).is_err()
            }
            Self::TEMPORAL_RESAMPLE if name == "aggregates" => {
                self.window.set(name, &from_json(value)).is_err()
            }
            Self::TEMPORAL_RESAMPLE => self.resample.set(name, &from_json(value)).is_err(),
            Self::TEMPORAL_WINDOW => self.window.set(name, &from_json(value)).is_err(),
            _ => true,
        });
        Self { unknown_options: unknown, ..self }
    }

    /// The base, then the source of each join that does not leave it to a named relationship.
    pub(crate) fn source_names(&self) -> impl Iterator<Item = &str> {
        let sources = self.include.iter().filter_map(|name| match self.joins.get(name) {
            Some(JoinEntry { source: Some(source), .. }) => Some(source),
            Some(JoinEntry { relationship: Some(_), .. }) => None,
            _ => Some(name),
        });
        std::iter::once(&self.base)
            .chain(sources)
            .map(String::as_str)
            .filter(|name| !name.is_empty())
    }

    /// The named relationship, if there is exactly one.
    pub(crate) fn sole_relationship(&self) -> Option<&str> {
        match self.relationships.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether this release knows both the type and all options.
    pub(crate) fn is_understood(&self) -> bool {
        Self::TYPES.contains(&self.kind.as_str()) && self.unknown_options.is_empty()
    }

    /// Fails if the definition is incomplete, whatever the group holds.
    pub(crate) fn check_complete(&self) -> Result<()> {
        check_name("view", &self.name)?;
        check_type(&self.kind, Self::TYPES)?;
        if self.base.is_empty() {
            let object = format!("view '{}'", self.name);
            return Err(Error::invalid(object, "has no base", "name a member in 'base'"));
        }
        Ok(())
    }

    pub(super) fn definition(&self) -> Vec<(&'static str, Value)> {
        let several = self.relationships.len() > 1;
        let mut pairs = present([
            ("type", Some(self.kind.as_str().into())),
            ("base", Some(self.base.as_str().into())),
            ("include", Some(self.include.clone().into())),
            ("relationship", self.sole_relationship().map(Value::from)),
            ("relationships", several.then(|| self.relationships.clone().into())),
        ]);
        pairs.extend(self.options.values());
        pairs.extend(self.operator_values());
        pairs.extend(present([describe(&self.description)]));
        pairs
    }
}
