//! `lance_group_explain`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{JoinRequest, Result};

use super::stream::{Choices, FILTER, JOINED};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_explain",
    doc: "Shows how a view is read, and with measure => true what each step of that takes.",
    positional: &["group", "view"],
    named: &[&["measure"], READ, FILTER, JOINED],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let (group, name) = (call.open_group().await?, call.text("view")?);
    let query = match (group.member(&name), group.relationship(&name)) {
        (Ok(_), _) => group.scan(&name),
        (_, Ok(_)) => {
            group.asof_join(JoinRequest { relationship: Some(name), ..Default::default() })
        }
        _ => group.read_view(&group.view(&name)?.name),
    };
    let measures = call.optional("measure", Value::boolean)?.unwrap_or(false);
    let explanation = Choices::of(&call).await?.applied_to(query).explain(measures);
    let resources = call.host.resources;
    Ok(Table::action(explanation.schema(), move || {
        let explanation = explanation.clone();
        async move { explanation.run(resources).await }
    }))
}
