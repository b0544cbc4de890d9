//! `lance_group_spec`

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use futures::FutureExt;
use lance_group::Result;

use super::many::MANY;
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_spec",
    doc: "Gives a group as the YAML that lance_group_apply reads.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let spec: ArrayRef = Arc::new(StringArray::from(vec![call.open_group().await?.spec()]));
    Ok(Table::Rows(RecordBatch::try_from_iter([("spec", spec)])?))
}
