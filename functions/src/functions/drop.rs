//! `lance_group_drop`

use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_drop",
    doc: "Removes an entry from a group, and never its data.",
    positional: &["group", "name"],
    named: &[WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    Ok(call.edit()?.drop(call.text("name")?))
}
