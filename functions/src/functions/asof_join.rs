//! `lance_group_asof_join`

use futures::FutureExt;
use lance_group::options::{JoinOptions, Value};
use lance_group::{JoinRequest, Result};

use super::stream::{self, FILTER, JOINED};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_asof_join",
    doc: "Joins each row of the left member with the right member's row that is closest in time.",
    positional: &["group"],
    named: &[&["left", "right", "relationship"], JoinOptions::NAMES, READ, FILTER, JOINED],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let request = request(&call)?;
    stream::of_one(&call, |group| group.asof_join(request)).await
}

/// The members and the options of a join that the call names.
pub(super) fn request(call: &Call) -> Result<JoinRequest> {
    Ok(JoinRequest {
        left: call.optional("left", Value::text)?,
        right: call.optional("right", Value::text)?,
        relationship: call.optional("relationship", Value::text)?,
        options: call.options(JoinOptions::default(), JoinOptions::NAMES, JoinOptions::set)?,
    })
}
