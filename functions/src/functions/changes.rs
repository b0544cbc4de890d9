//! `lance_group_changes`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Result};

use crate::declare::{Call, Function, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_changes",
    doc: "Reads the rows of a member or view that differ between two versions of a group.",
    positional: &["group", "name", "from_version", "to_version"],
    named: &[&["key", "storage_options"]],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let at = |name| call.required(name, |value, name| At::read(name, value));
    let (from, to) = (at("from_version")?, at("to_version")?);
    let (from, to) = (call.open_group_at(from).await?, call.open_group_at(to).await?);
    let key = call.optional("key", Value::texts)?.unwrap_or_default();
    Ok(Table::Plan(to.changes_since(&from, &call.text("name")?, &key).await?))
}
