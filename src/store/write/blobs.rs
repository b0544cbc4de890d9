//! Turns the bytes that were read from blobs into blobs again.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, StructArray, make_array, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use lance_arrow::{BLOB_META_KEY, FieldExt};
use lance_core::datatypes::Field as LanceField;

use crate::Result;

/// `field` holds values of type `source`, or lists of them, which a member has as `stored`.
pub(super) fn with_blobs(field: &FieldRef, source: &DataType, stored: &LanceField) -> FieldRef {
    let is_source = field.data_type() == source;
    if is_source && stored.is_blob_v2() {
        return Arc::new(Field::from(stored).with_name(field.name()).with_nullable(true));
    }
    if is_source && stored.is_blob() {
        let mark = [(BLOB_META_KEY.to_string(), "true".to_string())];
        return Arc::new(field.as_ref().clone().with_metadata(mark.into()));
    }
    let child = |at: usize, child: &FieldRef| match stored.children.get(at) {
        _ if !is_source => with_blobs(child, source, stored),
        Some(stored) => with_blobs(child, child.data_type(), stored),
        None => child.clone(),
    };
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(|(at, it)| child(at, it)).collect())
        }
        DataType::List(item) => DataType::List(child(0, item)),
        DataType::LargeList(item) => DataType::LargeList(child(0, item)),
        DataType::Map(entries, sorted) => DataType::Map(child(0, entries), *sorted),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// `batch` under `schema`, which differs from its own in how blobs are marked.
pub(super) fn relabelled(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(it, field)| relabel(it.to_data(), field.data_type()).map(make_array));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

/// `data` as the type `to`, which differs from its own in how blobs are marked.
pub(crate) fn relabel(data: ArrayData, to: &DataType) -> Result<ArrayData> {
    let fields: Vec<&FieldRef> = match to {
        _ if data.data_type() == to => return Ok(data),
        DataType::Struct(fields) if *data.data_type() == DataType::LargeBinary => {
            // A v2 blob has its bytes in the first field. The others are for external blobs.
            let bytes = make_array(data);
            let others = fields[1..].iter().map(|it| new_null_array(it.data_type(), bytes.len()));
            let columns = std::iter::once(bytes.clone()).chain(others).collect();
            return Ok(
                StructArray::try_new(fields.clone(), columns, bytes.nulls().cloned())?.into()
            );
        }
        DataType::Struct(fields) => fields.iter().collect(),
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => vec![item],
        _ => Vec::new(),
    };
    let children = data.child_data().iter().zip(fields);
    let children = children.map(|(child, field)| relabel(child.clone(), field.data_type()));
    let children = children.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(to.clone()).child_data(children).build()?)
}

/// The type of `field` with plain bytes in place of each v2 blob, as a scan gives it.
pub(crate) fn as_bytes(field: &Field) -> DataType {
    let child = |it: &FieldRef| match as_bytes(it) {
        same if same == *it.data_type() => it.clone(),
        bytes => Arc::new(Field::new(it.name(), bytes, it.is_nullable())),
    };
    match field.data_type() {
        _ if field.is_blob_v2() => DataType::LargeBinary,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::List(item) => DataType::List(child(item)),
        DataType::LargeList(item) => DataType::LargeList(child(item)),
        DataType::Map(entries, sorted) => DataType::Map(child(entries), *sorted),
        other => other.clone(),
    }
}
