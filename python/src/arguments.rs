//! Python's arguments as a call of a SQL function.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use lance_group::options::Value;
use lance_group::{Access, Error, Resources, Result, Snapshots};
use lance_group_functions::{Call, FUNCTIONS, Host, ROWS, Settings};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::capsule;
use crate::wait::exception;

const PREFIX: &str = "lance_group_";

/// Values by name, from a dictionary that `_values.py` has prepared.
pub struct Named(pub Vec<(String, Value)>, Option<(SchemaRef, Vec<RecordBatch>)>);

impl Named {
    pub fn of(dictionary: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut named = Self(Vec::new(), None);
        for (name, item) in dictionary {
            let name: String = name.extract()?;
            if name == ROWS && item.hasattr("__arrow_c_stream__")? {
                let rows = capsule::stream_of(&item)?;
                let (schema, batches) = (rows.schema(), rows.collect::<Result<_, _>>());
                named.1 = Some((schema, batches.map_err(|error| exception(error.into()))?));
            } else {
                named.0.push((name, value(&item)?));
            }
        }
        Ok(named)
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

impl Settings for Named {
    fn get(&self, name: &str) -> Result<Value> {
        let found = self.0.iter().find(|(given, _)| given == name);
        Ok(found.map_or(Value::Null, |(_, value)| value.clone()))
    }
}

/// Python has no rules for file access.
fn host(settings: &Named) -> Result<Host> {
    let given = |name| match settings.get(name)? {
        Value::Null => Ok(None),
        value => value.unsigned(name).map(Some),
    };
    let mut resources = Resources::default();
    resources.threads = given("threads")?.map_or(resources.threads, |threads| threads as usize);
    resources.memory_limit = given("memory_limit")?.unwrap_or(resources.memory_limit);
    Host::read(settings, Access::default(), resources)
}

/// A call of `lance_group_<name>`. The argument `snapshots` holds it to the commits that an
/// earlier call has read.
pub fn call(name: &str, mut arguments: Named, settings: &Named) -> Result<Call> {
    let functions = || FUNCTIONS.iter().copied().chain([&lance_group_duckdb::ATTACH]);
    let function = functions().find(|function| function.name.strip_prefix(PREFIX) == Some(name));
    let function = function.ok_or_else(|| {
        let names = functions().map(|function| function.name.trim_start_matches(PREFIX));
        Error::not_found("function", name, "this release", names)
    })?;
    let known = || function.positional.iter().copied().chain(function.named_parameters());
    let mut host = host(settings)?;
    if let Value::Text(text) = arguments.take("snapshots") {
        host.snapshots = Snapshots::from_text(&text)?;
    }
    let Named(mut arguments, rows) = arguments;
    // This gives a function without such a parameter the same error as for any other.
    arguments.extend(rows.is_some().then(|| (ROWS.to_string(), Value::Null)));
    let arguments = arguments.into_iter().map(|(given, value)| {
        let parameter = known().find(|known| *known == given);
        Ok((parameter.ok_or_else(|| Error::not_found("option", &given, name, known()))?, value))
    });
    Ok(Call::new(function, arguments.collect::<Result<_>>()?, host).with_rows(rows))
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
