//! Checks: rules about rows, which every commit must keep.

use super::stored::{Json, check_all_read, from_json, to_json};
use super::{check_name, describe, optional, present};
use crate::base::options::Value;
use crate::{Error, Result};

/// A stored rule on a member, a view or a relationship. A commit that breaks it is refused.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    pub name: String,
    pub description: Option<String>,
    /// The entry whose rows it is about. Those of a relationship are its left outer join.
    pub target: String,
    /// It must not be false for any row. NULL passes, as in SQL's `CHECK`.
    pub condition: Option<String>,
    /// No two rows may have the same values in these columns, unless one of them is NULL.
    pub unique_key: Option<Vec<String>>,
    /// The share of a relationship's left rows, from 0 to 1, that must have a match.
    pub min_match_rate: Option<f64>,
    pub(crate) unknown_options: Json,
}

impl Check {
    /// The name of every option.
    pub const NAMES: &[&str] =
        &["target", "condition", "unique_key", "min_match_rate", "description"];

    /// A check that still needs a target and a rule.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Sets the option called `name`. NULL unsets it.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match name {
            "target" => self.target = optional(name, value, Value::text)?.unwrap_or_default(),
            "condition" => self.condition = optional(name, value, Value::text)?,
            "unique_key" => match optional(name, value, Value::texts)? {
                Some(key) if key.is_empty() => return Err(value.rejected(name, "name a column")),
                key => self.unique_key = key,
            },
            "min_match_rate" => match optional(name, value, Value::parse::<f64>)? {
                Some(rate) if !(0.0..=1.0).contains(&rate) => {
                    return Err(value.rejected(name, "expected a number from 0 to 1"));
                }
                rate => self.min_match_rate = rate,
            },
            "description" => self.description = optional(name, value, Value::text)?,
            _ => return Err(Error::not_found("option", name, "a check", Self::NAMES)),
        }
        Ok(())
    }

    /// This check with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }

    /// Fails if the definition is incomplete, whatever the group holds.
    pub(crate) fn check_complete(&self) -> Result<()> {
        check_name("check", &self.name)?;
        check_all_read("check", &self.name, &self.unknown_options)?;
        let object = format!("check '{}'", self.name);
        if self.target.is_empty() {
            return Err(Error::invalid(
                object,
                "has no target",
                "name a member, view or relationship",
            ));
        }
        if (&self.condition, &self.unique_key, self.min_match_rate) == (&None, &None, None) {
            let remedy = "give condition, unique_key or min_match_rate";
            return Err(Error::invalid(object, "has no rule", remedy));
        }
        Ok(())
    }

    /// The check with the options that the manifest holds for it.
    pub(crate) fn from_stored(name: String, description: Option<String>, mut stored: Json) -> Self {
        let mut check = Self { name, description, ..Self::default() };
        stored.retain(|name, value| check.set(name, &from_json(value)).is_err());
        Self { unknown_options: stored, ..check }
    }

    pub(crate) fn stored_options(&self) -> Json {
        let own = self.definition().into_iter().filter(|(name, _)| *name != "description");
        let mut stored = self.unknown_options.clone();
        stored.extend(own.map(|(name, value)| (name.to_string(), to_json(&value))));
        stored
    }

    pub(super) fn definition(&self) -> Vec<(&'static str, Value)> {
        present([
            ("target", Some(self.target.as_str().into())),
            ("condition", self.condition.clone().map(Value::from)),
            ("unique_key", self.unique_key.clone().map(Value::from)),
            ("min_match_rate", self.min_match_rate.map(|rate| Value::Number(rate.to_string()))),
            describe(&self.description),
        ])
    }
}
