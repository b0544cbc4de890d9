//! `lance_group_scan`

use futures::FutureExt;
use lance_group::{Result, UnionOptions};

use super::stream::{self, FILTER};
use crate::declare::{Call, Function, HELD, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_scan",
    doc: "Reads a member at its pinned version.",
    positional: &["group", "member"],
    named: &[READ, FILTER, UnionOptions::NAMES, HELD],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let member = call.text("member")?;
    stream::of_any(&call, move |group| group.scan(&member)).await
}
