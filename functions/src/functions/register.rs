//! `lance_group_register`

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use futures::FutureExt;
use lance_group::{LanceGroup, Result};

use crate::declare::{Call, Function, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_register",
    doc: "Gives the group in a folder a name in the namespace.",
    positional: &["name", "folder"],
    named: &[&["storage_options"]],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let arguments = (call.text("name")?, call.text("folder")?, call.context()?);
    let schema = Arc::new(Schema::new(vec![
        Field::new("group_version", DataType::UInt64, false),
        Field::new("name", DataType::Utf8, false),
        Field::new("uri", DataType::Utf8, false),
    ]));
    Ok(Table::action(schema.clone(), move || {
        let ((name, folder, context), schema) = (arguments.clone(), schema.clone());
        async move {
            let group = LanceGroup::register(&name, &folder, &context).await?;
            let text = |text: &str| Arc::new(StringArray::from(vec![text]));
            let version = Arc::new(UInt64Array::from(vec![group.version()]));
            Ok(RecordBatch::try_new(schema, vec![version, text(&name), text(group.uri())])?)
        }
    }))
}
