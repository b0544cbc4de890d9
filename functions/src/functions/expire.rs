//! `lance_group_expire`

use futures::FutureExt;
use lance_group::{Expiry, Result, Retention};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_expire",
    doc: "Releases the protection of member versions that only old, untagged group versions pin.",
    positional: &["group"],
    named: &[Retention::NAMES, WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    retention(&call)?;
    Ok(Table::action(Expiry::schema(), move || {
        // An age counts from the execution.
        let (edit, retention) = (call.edit(), retention(&call));
        async move { edit?.expire(&retention?).await?.table() }
    }))
}

fn retention(call: &Call) -> Result<Retention> {
    call.options(Retention::default(), Retention::NAMES, Retention::set)
}
