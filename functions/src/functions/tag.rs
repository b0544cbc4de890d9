//! `lance_group_tag`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{GroupTag, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_tag",
    doc: "Names a version of a group, which then never expires.",
    positional: &["group", "name"],
    named: &[&["version"], WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let (name, version) = (call.text("name")?, call.optional("version", Value::unsigned)?);
    Ok(Table::action(GroupTag::schema(), move || {
        let (edit, name) = (call.edit(), name.clone());
        async move { edit?.tag(&name, version).await?.table() }
    }))
}
