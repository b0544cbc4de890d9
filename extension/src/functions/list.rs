//! `lance_group_list`

use futures::FutureExt;
use lance_group::{Groups, Result};

use crate::declare::{Call, Function, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_list",
    doc: "Lists the groups at any depth in a folder, or those that a glob pattern matches.",
    positional: &["folder"],
    named: &[&["storage_options"]],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let groups = Groups::under(&call.text("folder")?, &call.context()?).await?;
    Ok(Table::Rows(groups.table().await?))
}
