//! A view that is not stored in the group, which SQL has no function for.

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::{JoinOptions, Value};
use lance_group_functions::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_align",
    doc: "Aligns members with a base member by the group's relationships.",
    positional: &["group", "base", "include"],
    named: &[&["relationships", "filter"], JoinOptions::NAMES, READ],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let options = call.options(JoinOptions::default(), JoinOptions::NAMES, JoinOptions::set)?;
    let mut align = call.open_group().await?.align().base(&call.text("base")?).options(options);
    for member in call.required("include", Value::texts)? {
        align = align.with(&member);
    }
    for name in call.optional("relationships", Value::texts)?.unwrap_or_default() {
        align = align.relationship(&name);
    }
    let query = match call.optional("filter", Value::text)? {
        Some(filter) => align.query().filter(&filter),
        None => align.query(),
    };
    Ok(Table::Plan(query.plan().await?))
}
