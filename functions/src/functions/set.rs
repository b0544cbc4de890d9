//! `lance_group_set`

use lance_group::options::Value;
use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_set",
    doc: "Sets the description and the properties by which a group is found.",
    positional: &["group"],
    named: &[&["description", "properties"], WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let edit = call.edit()?.set_properties(call.value("properties").unwrap_or(&Value::Null))?;
    Ok(match call.optional("description", Value::text)? {
        Some(description) => edit.set_description(&description),
        None => edit,
    })
}
