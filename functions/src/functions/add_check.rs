//! `lance_group_add_check`

use lance_group::{Check, Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_add_check",
    doc: "Stores a rule on a member, view or relationship, which every commit must keep.",
    positional: &["group", "name"],
    named: &[Check::NAMES, WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let check = call.options(Check::new(call.text("name")?), Check::NAMES, Check::set)?;
    Ok(call.edit()?.add_check(check))
}
