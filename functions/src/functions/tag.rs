//! `lance_group_tag`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, GroupTag, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_tag",
    doc: "Names a version of a group, which then never expires.",
    positional: &["group", "name"],
    named: &[&["version", "replace"], WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let at = call.optional("version", |value, name| At::read(name, value))?.unwrap_or_default();
    let (name, replace) = (call.text("name")?, call.optional("replace", Value::boolean)?);
    Ok(Table::action(GroupTag::schema(), move || {
        let (call, name, at) = (call.clone(), name.clone(), at.clone());
        async move {
            call.check_no_transaction().await?;
            call.edit()?.tag_at(&name, at, replace.unwrap_or(false)).await?.table()
        }
    }))
}
