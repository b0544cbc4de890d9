//! Opening a group, and committing several changes to it as one version.

use std::collections::HashMap;

use arrow::ffi_stream::ArrowArrayStreamReader;
use lance_group::options::Value;
use lance_group::{
    At, Check, Dataset, Edit, Error, LanceGroup, MemberSource, Relationship, Result, Snapshots,
    Spec, View, WriteOptions,
};
use lance_group_functions::Call;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Named};
use crate::capsule;
use crate::wait::{exception, finish};

/// A group's folder, name and version, and the argument `snapshots` that holds reads to it.
type Snapshot = (String, String, u64, String);

/// A dataset's URI, its version and the options that reach it.
pub type Place = (String, u64, HashMap<String, String>);

/// What kind of change, its arguments, and the rows that it writes.
type Step<'py> = (String, Bound<'py, PyDict>, Option<Bound<'py, PyAny>>);

fn snapshot(group: &LanceGroup) -> Result<Snapshot> {
    let snapshots = Snapshots::default();
    snapshots.add(group)?;
    Ok((group.uri().to_string(), group.name().to_string(), group.version(), snapshots.to_text()?))
}

pub fn place(dataset: &Dataset) -> Place {
    let options = dataset.initial_storage_options().cloned().unwrap_or_default();
    (dataset.uri().to_string(), dataset.version_id(), options)
}

/// Finds the version that the arguments of a read mean.
#[pyfunction]
pub fn resolve(
    py: Python<'_>,
    arguments: &Bound<'_, PyDict>,
    settings: &Bound<'_, PyDict>,
) -> PyResult<Snapshot> {
    let call = arguments::call("members", Named::of(arguments)?, &Named::of(settings)?);
    finish(py, None, async move { snapshot(&call?.open_group().await?) })
}

/// Where a member's pin is, once checked.
#[pyfunction]
pub fn locate(
    py: Python<'_>,
    arguments: &Bound<'_, PyDict>,
    settings: &Bound<'_, PyDict>,
) -> PyResult<Place> {
    let call = arguments::call("columns", Named::of(arguments)?, &Named::of(settings)?);
    finish(py, None, async move {
        let call = call?;
        let dataset = call.open_group().await?.dataset(&call.text("member")?).await?;
        Ok(place(&dataset))
    })
}

/// Commits `steps`, with the arguments that every write takes.
#[pyfunction]
pub fn commit(
    py: Python<'_>,
    arguments: &Bound<'_, PyDict>,
    settings: &Bound<'_, PyDict>,
    steps: Vec<Step<'_>>,
    tick: Option<Py<PyAny>>,
) -> PyResult<Snapshot> {
    let call = arguments::call("create", Named::of(arguments)?, &Named::of(settings)?)
        .map_err(exception)?;
    let mut changes = Vec::new();
    for (kind, arguments, rows) in steps {
        let rows = rows.as_ref().map(capsule::stream_of).transpose()?;
        changes.push(Change { kind, arguments: Named::of(&arguments)?, rows });
    }
    finish(py, tick, async move {
        let mut edit = call.edit()?;
        for change in changes {
            edit = change.add_to(edit, &call).await?;
        }
        snapshot(&edit.commit().await?.group)
    })
}

struct Change {
    kind: String,
    arguments: Named,
    rows: Option<ArrowArrayStreamReader>,
}

impl Change {
    async fn add_to(self, mut edit: Edit, call: &Call) -> Result<Edit> {
        let Self { kind, mut arguments, rows } = self;
        if arguments.take("rebind") == Value::Bool(true) {
            edit = edit.rebind(true);
        }
        let mut text = |name: &str| arguments.take(name).text(name);
        Ok(match (kind.as_str(), rows) {
            ("create", _) => edit.create(),
            ("create_if_missing", _) => edit.create_if_missing(),
            ("write_member", Some(rows)) => {
                let name = text("name")?;
                let options = WriteOptions::read(&arguments.take("mode"), &arguments.take("key"))?;
                edit.write_member_with(name, rows, options)
            }
            ("add_member", _) => {
                let source = MemberSource::new(text("name")?, text("uri")?);
                edit.add_member(arguments.applied(source, MemberSource::set)?)
            }
            ("add_relationship", _) => {
                let relationship = Relationship::new(text("name")?);
                edit.add_relationship(arguments.applied(relationship, Relationship::set)?)
            }
            ("add_view", _) => {
                let view = View::new(text("name")?);
                edit.add_view(arguments.applied(view, View::set)?)
            }
            ("set", _) => {
                let edit = edit.set_properties(&arguments.take("properties"))?;
                match arguments.take("description") {
                    Value::Null => edit,
                    description => edit.set_description(&description.text("description")?),
                }
            }
            ("add_check", _) => {
                let check = Check::new(text("name")?);
                edit.add_check(arguments.applied(check, Check::set)?)
            }
            ("delete", _) => {
                let filter = text("filter")?;
                edit.delete(arguments.take("members").texts("members")?, filter)
            }
            ("optimize", _) => {
                let mut texts = |name| match arguments.take(name) {
                    Value::Null => Ok(None),
                    given => given.texts(name).map(Some),
                };
                edit.optimize(texts("members")?, texts("order_by")?.unwrap_or_default())
            }
            ("drop", _) => edit.drop(text("name")?),
            ("repin", _) => match arguments.take("members") {
                Value::Null => edit.repin_all(),
                members => edit.repin(members.texts("members")?),
            },
            ("apply", _) => edit.apply(Spec::load(&text("spec")?, &call.context()?).await?),
            ("restore", _) => edit.restore_at(At::read("version", &arguments.take("version"))?),
            ("migrate_field_ids", _) => edit.migrate_field_ids(text("member")?),
            _ => return Err(Error::Internal(format!("no change is called '{kind}'"))),
        })
    }
}
