//! `lance_group_untag`

use futures::FutureExt;
use lance_group::{GroupTag, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_untag",
    doc: "Removes a tag of a group.",
    positional: &["group", "name"],
    named: &[WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let name = call.text("name")?;
    Ok(Table::action(GroupTag::schema(), move || {
        let (call, name) = (call.clone(), name.clone());
        async move {
            call.check_no_transaction().await?;
            call.edit()?.untag(&name).await?.table()
        }
    }))
}
