//! `lance_group_search`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::Value;

use super::stream::{Choices, FILTER};
use crate::declare::{Call, Function, READ, Table};

/// How many rows are found unless `k` says.
const DEFAULT_ROWS: u64 = 10;

pub static FUNCTION: Function = Function {
    name: "lance_group_search",
    doc: "Reads the rows of a view or member whose vectors are nearest to a given one.",
    positional: &["group", "view"],
    named: &[&["vector_column", "query", "k", "metric", "result_filter"], READ, FILTER],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let (group, name) = (call.open_group().await?, call.text("view")?);
    let rows = if group.member(&name).is_ok() { group.scan(&name) } else { group.read_view(&name) };
    let numbers =
        |value: &Value, name: &str| value.items().iter().map(|it| it.parse(name)).collect();
    let target: Vec<f32> = call.required("query", numbers)?;
    let k = call.optional("k", Value::unsigned)?.unwrap_or(DEFAULT_ROWS) as usize;
    let metric = call.optional("metric", Value::parse)?.unwrap_or_default();
    let (rows, column) = (Choices::of(&call).await?.applied_to(rows), call.text("vector_column")?);
    let (search, resources) =
        (rows.nearest(&column, &target, k, metric).await?, call.host.resources);
    Ok(Table::action(search.schema(), move || {
        let search = search.clone();
        async move { search.run(resources).await }
    }))
}
