//! `lance_group_create`

use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_create",
    doc: "Creates an empty group.",
    positional: &["group"],
    named: &[WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    Ok(call.edit()?.create())
}
