//! `lance_group_migrate_field_ids`

use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_migrate_field_ids",
    doc: "Turns on Lance's stable field ids for a member, for good. Retire older writers first.",
    positional: &["group", "member"],
    named: &[WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    Ok(call.edit()?.migrate_field_ids(call.text("member")?))
}
