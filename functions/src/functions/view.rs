//! `lance_group_view`

use futures::FutureExt;
use lance_group::{Result, UnionOptions};

use super::stream::{self, FILTER, JOINED};
use crate::declare::{Call, Function, HELD, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_view",
    doc: "Reads a view: its base member, with the members it includes aligned to it.",
    positional: &["group", "view"],
    named: &[READ, FILTER, JOINED, UnionOptions::NAMES, HELD],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let view = call.text("view")?;
    stream::of_any(&call, move |group| group.read_view(&view)).await
}
