//! `lance_group_transform`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::{JoinOptions, TransformOptions, Value};

use super::stream::{self, FILTER, JOINED};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_transform",
    doc: "Gives each row of the base the pose of the source frame in the target frame at its time.",
    positional: &["group", "base"],
    named: &[
        TransformOptions::NAMES,
        &["source"],
        TransformOptions::JOIN_NAMES,
        READ,
        FILTER,
        JOINED,
    ],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let (base, edges) = (call.text("base")?, call.optional("source", Value::text)?);
    let frames =
        call.options(Default::default(), TransformOptions::NAMES, TransformOptions::set)?;
    let options =
        call.options(Default::default(), TransformOptions::JOIN_NAMES, JoinOptions::set)?;
    let edges = edges.as_deref().unwrap_or(TransformOptions::EDGES);
    stream::of_one(&call, |group| group.transform(&base, edges, frames, options)).await
}
