//! `lance_group_add_member`

use lance_group::{Edit, MemberSource, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_add_member",
    doc: "Pins a Lance dataset as a member of a group.",
    positional: &["group", "name", "uri"],
    named: &[MemberSource::NAMES, WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let source = MemberSource::new(call.text("name")?, call.text("uri")?);
    Ok(call.edit()?.add_member(call.options(source, MemberSource::NAMES, MemberSource::set)?))
}
