//! `lance_group_history` and `lance_group_diff`

use futures::FutureExt;
use lance_group::{At, Result};

use super::many::MANY;
use crate::declare::{Call, Function, READ, Table};

pub static HISTORY: Function = Function {
    name: "lance_group_history",
    doc: "Lists a group's versions, with the time, message, tags and changes of each.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| {
        async move { Ok(Table::Rows(call.open_group().await?.history_table().await?)) }.boxed()
    },
};

pub static DIFF: Function = Function {
    name: "lance_group_diff",
    doc: "Lists the entries and columns that differ between two versions of a group.",
    positional: &["group", "from_version", "to_version"],
    named: &[&["storage_options"]],
    bind: |call| diff(call).boxed(),
};

async fn diff(call: Call) -> Result<Table> {
    let at = |name| call.required(name, |value, name| At::read(name, value));
    let (from, to) = (at("from_version")?, at("to_version")?);
    let group = call.open_group_at(from).await?;
    let to = group.version_at(&to).await?;
    Ok(Table::Rows(group.diff_table(to).await?))
}
