//! `lance_group_vacuum`

use futures::FutureExt;
use lance_group::{Result, VacuumOptions, Vacuumed};

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_vacuum",
    doc: "Deletes the files in a group's folder that no unexpired version needs.",
    positional: &["group"],
    named: &[VacuumOptions::NAMES, WRITE],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    options(&call)?;
    Ok(Table::action(Vacuumed::schema(), move || {
        // An age counts from the execution.
        let (edit, options) = (call.edit(), options(&call));
        async move { Vacuumed::table(&edit?.vacuum(&options?).await?) }
    }))
}

fn options(call: &Call) -> Result<VacuumOptions> {
    call.options(VacuumOptions::default(), VacuumOptions::NAMES, VacuumOptions::set)
}
