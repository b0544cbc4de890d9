//! `lance_group_list`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Groups, Result};

use crate::declare::{Call, Function, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_list",
    doc: "Lists the groups in the namespace, in a folder, or that a glob pattern matches.",
    positional: &["folder"],
    named: &[&["storage_options"]],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let groups = match call.optional("folder", Value::text)? {
        Some(folder) => Groups::under(&folder, &call.context()?).await?,
        None => Groups::in_namespace(&call.context()?).await?,
    };
    Ok(Table::Rows(call.groups(groups).table().await?))
}
