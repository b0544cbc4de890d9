//! `lance_group_apply`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Commit, Result, Spec};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_apply",
    doc: "Makes a group equal to a spec, given as text or as a file, creating it if need be.",
    positional: &["group", "spec"],
    named: &[&["rebind"], WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    Ok(Table::action(Commit::schema(), move || {
        let call = call.clone();
        async move { apply(&call).await?.table() }
    }))
}

async fn apply(call: &Call) -> Result<Commit> {
    let edit = call.edit()?.rebind(call.optional("rebind", Value::boolean)?.unwrap_or(false));
    let spec = Spec::load(&call.text("spec")?, &call.context()?).await?;
    call.commit(edit.apply(spec)).await
}
