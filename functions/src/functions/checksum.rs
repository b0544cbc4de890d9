//! `lance_group_checksum`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Checksummed, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_checksum",
    doc: "Records a checksum for each file of a group's members that has none.",
    positional: &["group"],
    named: &[&["members"], WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let members = call.optional("members", Value::texts)?;
    Ok(Table::action(Checksummed::schema(), move || {
        let (edit, members) = (call.edit(), members.clone());
        async move { Checksummed::table(&edit?.checksum(members.as_deref()).await?) }
    }))
}
