//! `lance_group_clocks` and `lance_group_calibrate`

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use futures::FutureExt;
use lance_group::options::{ClockOptions, JoinOptions, Value};
use lance_group::{At, JoinRequest, LanceGroup, Result};

use super::asof_join;
use crate::declare::{Call, Function, READ, Table, WRITE};

pub static CLOCKS: Function = Function {
    name: "lance_group_clocks",
    doc: "Estimates for each key the offset and the drift of the clock of a relationship's right side.",
    positional: &["group", "relationship"],
    named: &[&["left", "right"], ClockOptions::NAMES, JoinOptions::NAMES, READ],
    bind: |call| clocks(call).boxed(),
};

pub static CALIBRATE: Function = Function {
    name: "lance_group_calibrate",
    doc: "Estimates a relationship's clock, stores it as a member, and has the relationship use it.",
    positional: &["group", "relationship"],
    named: &[&["clock"], ClockOptions::NAMES, WRITE],
    bind: |call| calibrate(call).boxed(),
};

fn options(call: &Call) -> Result<ClockOptions> {
    call.options(ClockOptions::default(), ClockOptions::NAMES, ClockOptions::set)
}

async fn clocks(call: Call) -> Result<Table> {
    let join = call.open_group().await?.asof_join(asof_join::request(&call)?);
    let (estimation, resources) = (join.clocks(&options(&call)?).await?, call.host.resources);
    Ok(Table::action(estimation.schema(), move || {
        let estimation = estimation.clone();
        async move { estimation.run(resources).await }
    }))
}

async fn calibrate(call: Call) -> Result<Table> {
    let (name, options) = (call.text("relationship")?, options(&call)?);
    let request = JoinRequest { relationship: Some(name.clone()), ..JoinRequest::default() };
    let planned = call.open_group().await?.asof_join(request.clone()).clocks(&options).await?;
    let mut fields = planned.schema().fields().to_vec();
    fields.push(Arc::new(Field::new("group_version", DataType::UInt64, false)));
    let (schema, call) = (Arc::new(Schema::new(fields)), Arc::new(call));
    Ok(Table::action(schema.clone(), move || {
        let (call, schema, name) = (call.clone(), schema.clone(), name.clone());
        let (request, options) = (request.clone(), options.clone());
        async move {
            call.check_no_transaction().await?;
            // A prepared statement may run long after it was bound, so it looks again.
            let group =
                LanceGroup::open_at(&call.text("group")?, At::Latest, &call.context()?).await?;
            let estimation = group.asof_join(request).clocks(&options).await?;
            let estimates = estimation.run(call.host.resources).await?;
            let expected = call.optional("expect_version", Value::unsigned)?;
            let edit = call.edit()?.expect_version(expected.unwrap_or(group.version()));
            let clock = call.optional("clock", Value::text)?;
            let edit = edit.calibrate(group.relationship(&name)?, &estimates, clock.as_deref())?;
            let version =
                UInt64Array::from_value(edit.commit().await?.group.version(), estimates.num_rows());
            let mut columns = estimates.columns().to_vec();
            columns.push(Arc::new(version));
            Ok(RecordBatch::try_new(schema, columns)?)
        }
    }))
}
