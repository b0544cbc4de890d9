//! `lance_group_restore`

use lance_group::{At, Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_restore",
    doc: "Commits an earlier version of a group anew.",
    positional: &["group", "version"],
    named: &[WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    Ok(call.edit()?.restore_at(call.required("version", |value, name| At::read(name, value))?))
}
