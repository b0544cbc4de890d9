//! `lance_group_align`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::{JoinOptions, Value};

use super::stream::{Choices, FILTER, JOINED};
use crate::declare::{Call, Function, READ, Table};

const SHAPE: &[&str] = &["relationships", "joins", "columns"];

pub static FUNCTION: Function = Function {
    name: "lance_group_align",
    doc: "Reads a view that is not stored: a base, with the members it includes aligned to it.",
    positional: &["group", "base", "include"],
    named: &[SHAPE, JoinOptions::NAMES, READ, FILTER, JOINED],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let mut align = call.open_group().await?.align().base(&call.text("base")?);
    align = align.option("include", call.required("include", Value::texts)?)?;
    for name in SHAPE.iter().chain(JoinOptions::NAMES) {
        if let Some(value) = call.value(name) {
            align = align.option(name, value.clone())?;
        }
    }
    Ok(Table::Plan(Choices::of(&call).await?.applied_to(align.query()).plan().await?))
}
