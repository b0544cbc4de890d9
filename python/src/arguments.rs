//! Python's arguments as a call of a SQL function.

use lance_group::options::Value;
use lance_group::{Error, Result};
use lance_group_duckdb::embed::{Call, FUNCTIONS, Host, Settings};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::align;

const PREFIX: &str = "lance_group_";

/// Values by name, from a dictionary that `_values.py` has prepared.
pub struct Named(pub Vec<(String, Value)>);

impl Named {
    pub fn of(dictionary: &Bound<'_, PyDict>) -> PyResult<Self> {
        let entries = dictionary.iter().map(|(name, item)| Ok((name.extract()?, value(&item)?)));
        entries.collect::<PyResult<_>>().map(Self)
    }

    /// Removes the value called `name`, which is NULL if there is none.
    pub fn take(&mut self, name: &str) -> Value {
        let found = self.0.iter().position(|(given, _)| given == name);
        found.map_or(Value::Null, |at| self.0.remove(at).1)
    }

    /// `target`, after `set` was called with each value.
    pub fn applied<T>(
        self,
        mut target: T,
        set: fn(&mut T, &str, &Value) -> Result<()>,
    ) -> Result<T> {
        self.0.iter().try_for_each(|(name, value)| set(&mut target, name, value))?;
        Ok(target)
    }
}

/// Python has no rules for file access, and takes the other settings by their names in DuckDB.
impl Settings for Named {
    fn get(&self, name: &str) -> Result<Value> {
        if name == "enable_external_access" {
            return Ok(Value::Bool(true));
        }
        let found = self.0.iter().find(|(given, _)| given == name);
        Ok(found.map_or(Value::Null, |(_, value)| value.clone()))
    }

    fn open_error(&self, _: &str) -> Option<String> {
        None
    }
}

/// A call of `lance_group_<name>`.
pub fn call(name: &str, arguments: Named, settings: &Named) -> Result<Call> {
    let functions = || FUNCTIONS.iter().copied().chain([&align::FUNCTION]);
    let function = functions().find(|function| function.name.strip_prefix(PREFIX) == Some(name));
    let function = function.ok_or_else(|| {
        let names = functions().map(|function| function.name.trim_start_matches(PREFIX));
        Error::not_found("function", name, "this release", names)
    })?;
    let known = || function.positional.iter().copied().chain(function.named_parameters());
    let arguments = arguments.0.into_iter().map(|(given, value)| {
        let parameter = known().find(|known| *known == given);
        Ok((parameter.ok_or_else(|| Error::not_found("option", &given, name, known()))?, value))
    });
    Ok(Call::new(function, arguments.collect::<Result<_>>()?, Host::read(settings)?))
}

fn value(item: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if item.is_none() {
        Value::Null
    } else if let Ok(flag) = item.extract() {
        Value::Bool(flag)
    } else if let Ok(items) = item.cast::<PyList>() {
        Value::List(items.iter().map(|item| value(&item)).collect::<PyResult<_>>()?)
    } else if let Ok(entries) = item.cast::<PyDict>() {
        Value::Map(Named::of(entries)?.0)
    } else {
        let (kind, text): (String, String) = item.extract()?;
        match kind.as_str() {
            "number" => Value::Number(text),
            "instant" => Value::Timestamp(text.parse()?),
            "interval" => Value::Interval { months: 0, days: 0, nanos: text.parse()? },
            _ => Value::Text(text),
        }
    })
}
