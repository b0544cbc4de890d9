//! `lance_group_repin`

use lance_group::options::Value;
use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_repin",
    doc: "Moves all members, or the named ones, to their latest versions together.",
    positional: &["group"],
    named: &[&["members", "rebind"], WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let edit = call.edit()?.rebind(call.optional("rebind", Value::boolean)?.unwrap_or(false));
    Ok(match call.optional("members", Value::texts)? {
        Some(members) => edit.repin(members),
        None => edit.repin_all(),
    })
}
