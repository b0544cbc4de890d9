//! The listings and the report of many groups, as one table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array, new_null_array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Error, Groups, Result, ResultExt, UnionOptions};

use super::{history, listings, report, spec, verify};
use crate::declare::{Call, Function, Table};

/// The named parameters of each of the [`LISTINGS`], for many groups.
pub const MANY: &[&str] = UnionOptions::LISTING_NAMES;

/// The functions whose small results are put one after the other.
static LISTINGS: &[&Function] = &[
    &listings::MEMBERS,
    &listings::RELATIONSHIPS,
    &listings::VIEWS,
    &listings::CHECKS,
    &listings::MANIFEST,
    &spec::FUNCTION,
    &report::FUNCTION,
    &history::HISTORY,
    &verify::VERIFY,
    &verify::COLUMNS,
];

/// A group's name and version, and its result.
type Part = (String, u64, Table);

/// The groups of `call`, if it names a list of them or a glob pattern.
pub async fn groups(call: &Call) -> Result<Option<Groups>> {
    let (names, context) = (call.required("group", Value::texts)?, call.context()?);
    let is_list = matches!(call.value("group"), Some(Value::List(_)));
    if !is_list && !Groups::is_pattern(&names[0], &context).await? {
        return Ok(None);
    }
    Ok(Some(call.groups(Groups::find(&names, &context).await?)))
}

/// Binds `call` of `function`: once for each group, if it is a listing of many.
pub async fn bind(function: &'static Function, call: Call) -> Result<Table> {
    let is_listing = LISTINGS.iter().any(|listing| listing.name == function.name);
    let Some(groups) = (if is_listing { groups(&call).await? } else { None }) else {
        return (function.bind)(call).await;
    };
    let at = call.at()?;
    let options = call.options(UnionOptions::default(), MANY, UnionOptions::set)?;
    let bind = move |group| (function.bind)(call.for_group(group));
    let parts = groups.each_with(at, options, bind).await?;
    let (schema, parts) = (united(&parts)?, Arc::new(parts));
    if parts.iter().all(|(.., table)| matches!(table, Table::Rows(_))) {
        return Ok(Table::Rows(rows(schema, parts).await?));
    }
    Ok(Table::action(schema.clone(), move || rows(schema.clone(), parts.clone()).boxed()))
}

/// The columns of all parts by name, and those that tell the groups apart.
fn united(parts: &[Part]) -> Result<SchemaRef> {
    let mut fields: Vec<Field> = Vec::new();
    for (group, _, table) in parts {
        for field in table.schema().fields() {
            match fields.iter().find(|known| known.name() == field.name()) {
                None => fields.push(field.as_ref().clone().with_nullable(true)),
                Some(known) if known.data_type() == field.data_type() => {}
                Some(known) => {
                    let (own, other) = (field.data_type(), known.data_type());
                    return Err(Error::invalid(
                        format!("column '{}' of group '{group}'", field.name()),
                        format!("has the type {own}, and in an earlier group {other}"),
                        "ask for these groups one by one",
                    ));
                }
            }
        }
    }
    fields.push(Field::new("group_name", DataType::Utf8, false));
    fields.push(Field::new("group_version", DataType::UInt64, false));
    Ok(Arc::new(Schema::new(fields)))
}

async fn rows(schema: SchemaRef, parts: Arc<Vec<Part>>) -> Result<RecordBatch> {
    let mut batches = Vec::new();
    for (name, version, table) in parts.iter() {
        let batch = match table {
            Table::Rows(batch) => batch.clone(),
            Table::Action(_, run) => run().await.context(|| format!("in group '{name}'"))?,
            _ => return Err(Error::Internal("a listing streams its rows".into())),
        };
        let count = batch.num_rows();
        let own = schema.fields().iter().take(schema.fields().len() - 2).map(|field| {
            let found = batch.column_by_name(field.name()).cloned();
            found.unwrap_or_else(|| new_null_array(field.data_type(), count))
        });
        let added: [ArrayRef; 2] = [
            Arc::new(StringArray::from(vec![name.as_str(); count])),
            Arc::new(UInt64Array::from(vec![*version; count])),
        ];
        batches.push(RecordBatch::try_new(schema.clone(), own.chain(added).collect())?);
    }
    Ok(concat_batches(&schema, &batches)?)
}
