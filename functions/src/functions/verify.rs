//! `lance_group_verify` and `lance_group_columns`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{LanceGroup, Result};

use super::many::MANY;
use crate::declare::{Call, Function, READ, Table};

pub static VERIFY: Function = Function {
    name: "lance_group_verify",
    doc: "Checks every pin, file, relationship and view of a group, and lists each problem.",
    positional: &["group"],
    named: &[&["deep"], READ, MANY],
    bind: |call| verify(call).boxed(),
};

pub static COLUMNS: Function = Function {
    name: "lance_group_columns",
    doc: "Lists a member's columns with their field ids, and whether those are stable.",
    positional: &["group", "member"],
    named: &[READ, MANY],
    bind: |call| columns(call).boxed(),
};

/// The checks touch every file, so they wait for the execution.
async fn verify(call: Call) -> Result<Table> {
    let deep = call.optional("deep", Value::boolean)?.unwrap_or(false);
    let group = call.open_group().await?;
    Ok(Table::action(LanceGroup::verify_schema(), move || {
        let group = group.clone();
        async move { if deep { group.verify_deep_table().await } else { group.verify_table().await } }
    }))
}

async fn columns(call: Call) -> Result<Table> {
    let member = call.text("member")?;
    Ok(Table::Rows(call.open_group().await?.columns_table(&member).await?))
}
