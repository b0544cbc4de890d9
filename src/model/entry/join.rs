//! What a view says of one of its joins.

use std::collections::BTreeMap;

use super::{optional, present};
use crate::base::options::{JoinOptions, TransformOptions, Value, WindowOptions};
use crate::{Error, Relationship, Result, ResultExt, View};

const OWN_OPTIONS: &[&str] = &["source", "relationship", "type", "filter", "columns"];
const TYPES: &[&str] = &[
    Relationship::TEMPORAL_ASOF,
    Relationship::TEMPORAL_INTERVAL,
    Relationship::FOREIGN_KEY,
    View::TEMPORAL_WINDOW,
    TransformOptions::TYPE,
];

/// The entry of one included name in a view's `joins`. It overrides the view's options.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct JoinEntry {
    /// The member or view that is joined, unless the join is named after it.
    pub source: Option<String>,
    pub relationship: Option<String>,
    pub kind: Option<String>,
    /// Its `filter` is their `right_filter`.
    pub options: JoinOptions,
    pub window: WindowOptions,
    pub transform: TransformOptions,
    pub columns: Option<Vec<String>>,
}

impl JoinEntry {
    /// The entries that the option `joins` gives, in its order.
    pub(super) fn read_all(value: &Value) -> Result<Vec<(String, Self)>> {
        let read = |(name, options): &(String, Value)| {
            let mut entry = Self::default();
            let set =
                pairs(options, name)?.iter().try_for_each(|(key, value)| entry.set(key, value));
            set.context(|| format!("in join '{name}'"))?;
            if entry.is_transform() && !name.ends_with(TransformOptions::EDGES) {
                entry.source.get_or_insert_with(|| TransformOptions::EDGES.into());
            }
            Ok((name.clone(), entry))
        };
        pairs(value, "joins")?.iter().map(read).collect()
    }

    /// The inverse of [`Self::read_all`].
    pub(super) fn write_all(joins: &BTreeMap<String, Self>) -> Value {
        Value::Map(joins.iter().map(|(name, entry)| (name.clone(), entry.value())).collect())
    }

    /// Whether the right rows are aggregated instead of matched.
    pub fn is_window(&self) -> bool {
        self.window != WindowOptions::default()
            || self.kind.as_deref() == Some(View::TEMPORAL_WINDOW)
    }

    /// Whether it gives the pose of one frame in another.
    pub fn is_transform(&self) -> bool {
        self.transform != TransformOptions::default()
            || self.kind.as_deref() == Some(TransformOptions::TYPE)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let text = || optional(name, value, Value::text);
        match name {
            "source" => self.source = text()?,
            "relationship" => self.relationship = text()?,
            "type" if text()?.is_some_and(|kind| !TYPES.contains(&kind.as_str())) => {
                return Err(value.rejected(name, format!("expected {}", TYPES.join(", "))));
            }
            "type" => self.kind = text()?,
            "filter" => self.options.right_filter = text()?,
            "columns" => self.columns = optional(name, value, Value::texts)?,
            // `closed` serves a window and an interval, and is kept with the join's options.
            _ if JoinOptions::NAMES.contains(&name) => self.options.set(name, value)?,
            _ if WindowOptions::NAMES.contains(&name) => self.window.set(name, value)?,
            _ if TransformOptions::NAMES.contains(&name) => self.transform.set(name, value)?,
            _ => {
                let names = [
                    OWN_OPTIONS,
                    JoinOptions::NAMES,
                    WindowOptions::NAMES,
                    TransformOptions::NAMES,
                ]
                .concat();
                return Err(Error::not_found("option", name, "a join", names));
            }
        }
        Ok(())
    }

    fn value(&self) -> Value {
        let mut all = present([
            ("source", self.source.clone().map(Value::from)),
            ("relationship", self.relationship.clone().map(Value::from)),
            ("type", self.kind.clone().map(Value::from)),
        ]);
        all.extend(self.options.values().into_iter().chain(self.window.values()));
        all.extend(self.transform.values());
        all.extend(present([("columns", self.columns.clone().map(Value::from))]));
        let key = |name| if name == "right_filter" { "filter" } else { name };
        Value::Map(all.into_iter().map(|(name, value)| (key(name).to_string(), value)).collect())
    }
}

fn pairs<'a>(value: &'a Value, name: &str) -> Result<&'a [(String, Value)]> {
    match value {
        Value::Map(pairs) => Ok(pairs),
        Value::Null => Ok(&[]),
        _ => {
            Err(value.rejected(name, "expected names with options, as in {'imu': {'by': ['id']}}"))
        }
    }
}
