//! `lance_group_add_view`

use lance_group::{Edit, Result, View};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_add_view",
    doc: "Records a view: a base member, and the members to align with it.",
    positional: &["group", "name"],
    named: &[View::NAMES, WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let view = call.options(View::new(call.text("name")?), View::NAMES, View::set)?;
    Ok(call.edit()?.add_view(view))
}
