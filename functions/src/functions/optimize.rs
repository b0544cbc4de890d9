//! `lance_group_optimize`

use lance_group::options::Value;
use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_optimize",
    doc: "Compacts the members in a group's folder, sorts them if asked to, and pins the result.",
    positional: &["group"],
    named: &[&["members", "order_by"], WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let order_by = call.optional("order_by", Value::texts)?.unwrap_or_default();
    Ok(call.edit()?.optimize(call.optional("members", Value::texts)?, order_by))
}
