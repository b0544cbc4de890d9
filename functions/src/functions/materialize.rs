//! `lance_group_materialize`

use lance_group::options::Value;
use lance_group::{Edit, Result};

use super::commit;
use crate::declare::{Call, Function, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_materialize",
    doc: "Writes a view as a Lance dataset, which reads of the view use while it is fresh.",
    positional: &["group", "view"],
    named: &[&["uri"], WRITE],
    bind: |call| commit::bind(call, edit),
};

fn edit(call: &Call) -> Result<Edit> {
    let uri = call.optional("uri", Value::text)?;
    Ok(call.edit()?.materialize(call.text("view")?, uri.as_deref(), call.host.resources))
}
