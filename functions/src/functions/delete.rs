//! `lance_group_delete`

use lance_group::options::Value;
use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_delete",
    doc: "Deletes the rows of members for which a filter is true.",
    positional: &["group", "members"],
    named: &[&["filter"], WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    Ok(call.edit()?.delete(call.required("members", Value::texts)?, call.text("filter")?))
}
