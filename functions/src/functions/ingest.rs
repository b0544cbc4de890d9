//! `lance_group_ingest`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::Value;
use lance_robotics::{Ingest, Ingested};

use crate::declare::{Call, Function, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_ingest",
    doc: "Writes each topic of robot logs as a member of a group, and adds a view that aligns them.",
    positional: &["group", "logs"],
    named: &[Ingest::NAMES, &["storage_options"]],
    bind: |call| std::future::ready(bind(&call)).boxed(),
};

fn bind(call: &Call) -> Result<Table> {
    let ingest = Ingest::new(&call.text("group")?, &call.context()?);
    let ingest = call.required("logs", Value::texts)?.into_iter().fold(ingest, Ingest::log);
    let ingest = call.options(ingest, Ingest::NAMES, Ingest::set)?;
    let call = call.clone();
    Ok(Table::action(Ingested::schema(), move || {
        let (call, ingest) = (call.clone(), ingest.clone());
        async move {
            call.check_no_transaction().await?;
            Ok(ingest.commit().await?.topics)
        }
    }))
}
