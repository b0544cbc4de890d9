//! `lance_group_export`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Commit, Edit, Result};

use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_export",
    doc: "Writes one version of a group as a new group that holds all of its rows itself.",
    positional: &["group", "destination"],
    named: &[&["filter", "message"], READ],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let (destination, filter) = (call.text("destination")?, call.optional("filter", Value::text)?);
    let group = call.open_group().await?;
    Ok(Table::action(Commit::schema(), move || {
        let edit = call.context().map(|context| Edit::new(&destination, &context));
        let edit = edit.and_then(|edit| call.options(edit, &["message"], Edit::set));
        let (group, filter) = (group.clone(), filter.clone());
        async move { group.export(edit?, filter.as_deref()).await?.table() }
    }))
}
