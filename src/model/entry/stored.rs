//! Options as the manifest holds them: JSON, in which what we cannot read is kept as it is.

use serde_json::Value as JsonValue;

use crate::base::options::{JoinOptions, Value};
use crate::{Error, Result};

pub(crate) type Json = serde_json::Map<String, JsonValue>;

/// Splits stored options into those this release reads and the rest.
pub(crate) fn read_options(mut stored: Json) -> (JoinOptions, Json) {
    let mut options = JoinOptions::default();
    stored.retain(|name, value| options.set(name, &from_json(value)).is_err());
    (options, stored)
}

/// The inverse of [`read_options`].
pub(crate) fn write_options(options: &JoinOptions, unknown: &Json) -> Json {
    let mut stored = unknown.clone();
    stored.extend(options.values().iter().map(|(name, value)| (name.to_string(), to_json(value))));
    stored
}

/// An entry used without one of its options would give other rows than its author meant.
pub(crate) fn check_all_read(entry_type: &str, name: &str, unknown: &Json) -> Result<()> {
    if unknown.is_empty() {
        return Ok(());
    }
    let listed: Vec<_> = unknown.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    Err(Error::invalid(
        format!("{entry_type} '{name}'"),
        format!("has options that this release does not know ({})", listed.join(", ")),
        "upgrade Lance Group, or drop it and define it again",
    ))
}

pub(super) fn from_json(json: &JsonValue) -> Value {
    match json {
        JsonValue::Null => Value::Null,
        JsonValue::Bool(value) => Value::Bool(*value),
        JsonValue::Number(number) => Value::Number(number.to_string()),
        JsonValue::String(text) => Value::Text(text.clone()),
        JsonValue::Array(items) => Value::List(items.iter().map(from_json).collect()),
        JsonValue::Object(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), from_json(value))).collect())
        }
    }
}

pub(crate) fn to_json(value: &Value) -> JsonValue {
    match value {
        Value::Null => JsonValue::Null,
        Value::Bool(value) => (*value).into(),
        // Text keeps every digit, which a JSON number need not.
        Value::Number(text) | Value::Text(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => entries.iter().map(|(key, item)| (key, to_json(item))).collect(),
        Value::Interval { .. } | Value::Timestamp(_) => {
            value.parse::<String>("").unwrap_or_else(|_| value.to_string()).into()
        }
    }
}
