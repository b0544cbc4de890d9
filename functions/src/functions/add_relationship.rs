//! `lance_group_add_relationship`

use lance_group::{Edit, Relationship, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_add_relationship",
    doc: "Records how the rows of two members match.",
    positional: &["group", "name"],
    named: &[Relationship::NAMES, WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let relationship = Relationship::new(call.text("name")?);
    let relationship = call.options(relationship, Relationship::NAMES, Relationship::set)?;
    Ok(call.edit()?.add_relationship(relationship))
}
