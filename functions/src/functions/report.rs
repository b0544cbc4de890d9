//! `lance_group_report`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::JoinOptions;

use super::asof_join;
use super::stream::{Choices, FILTER};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_report",
    doc: "Shows for each key how well a relationship's members line up, and which tolerance to use.",
    positional: &["group", "relationship"],
    named: &[&["left", "right"], JoinOptions::NAMES, READ, FILTER],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let request = asof_join::request(&call)?;
    let join = call.open_group().await?.asof_join(request);
    let report = Choices::of(&call).await?.applied_to(join).report().await?;
    let resources = call.host.resources;
    Ok(Table::action(report.schema(), move || {
        let report = report.clone();
        async move { report.run(resources).await }
    }))
}
