//! `lance_group_materialize`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Commit, Edit, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_materialize",
    doc: "Writes a view as a Lance dataset, which reads of the view use while it is fresh.",
    positional: &["group", "view"],
    named: &[&["uri"], WRITE],
    bind: |call| std::future::ready(bind(call)).boxed(),
};

fn bind(call: Call) -> Result<Table> {
    drop(edit(&call)?);
    Ok(Table::action(Commit::materialized_schema(), move || {
        let call = call.clone();
        async move { call.commit(edit(&call)?).await?.materialized_table(&call.text("view")?) }
    }))
}

fn edit(call: &Call) -> Result<Edit> {
    let uri = call.optional("uri", Value::text)?;
    Ok(call.edit()?.materialize(call.text("view")?, uri.as_deref(), call.host.resources))
}
