//! `lance_group_report`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::{JoinOptions, Value};

use super::asof_join;
use super::many::MANY;
use super::stream::{Choices, FILTER};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_report",
    doc: "Shows for each key how well a relationship's members line up, and which tolerance to use.",
    positional: &["group", "relationship"],
    named: &[&["left", "right", "arrival"], JoinOptions::NAMES, READ, FILTER, MANY],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let request = asof_join::request(&call)?;
    let group = call.open_group().await?;
    let join = match request.relationship.as_deref().filter(|name| group.view(name).is_ok()) {
        None => group.asof_join(request),
        Some(view)
            if request.options == JoinOptions::default()
                && request.left.is_none()
                && request.right.is_none() =>
        {
            group.read_view(view)
        }
        Some(view) => {
            let reason = "it is a view, whose joins have their own options; name a relationship to try others";
            return Err(Value::from(view).rejected("relationship", reason));
        }
    };
    let arrival = call.optional("arrival", Value::text)?;
    let report = Choices::of(&call).await?.applied_to(join).report_with(arrival.as_deref()).await?;
    let resources = call.host.resources;
    Ok(Table::action(report.schema(), move || {
        let report = report.clone();
        async move { report.run(resources).await }
    }))
}
