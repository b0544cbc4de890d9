//! Brings a stored table into our own types, whichever of the equivalent ones its writer chose.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, Scalar, StringArray, StructArray,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast_with_options, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use super::not_a_manifest;
use crate::Result;

/// The columns without which a table is something else.
const ESSENTIAL: &[&str] = &["entry_type", "name", "member"];

/// Fails unless a table with `schema` can be a manifest.
pub(super) fn check_schema(schema: &Schema) -> Result<()> {
    match ESSENTIAL.iter().find(|name| schema.field_with_name(name).is_err()) {
        Some(name) => Err(not_a_manifest(format!("it has no column '{name}'"))),
        None => Ok(()),
    }
}

/// `batch` with the columns and struct children of `known` first, and the others after them.
pub(super) fn conform(batch: &RecordBatch, known: &Fields) -> Result<RecordBatch> {
    for name in ["entry_type", "name"] {
        if batch.column_by_name(name).is_some_and(|column| column.logical_null_count() > 0) {
            return Err(not_a_manifest(format!("a row has no '{name}'")));
        }
    }
    let (fields, columns, _) = conform_struct(&batch.clone().into(), known)?.into_parts();
    let schema = Schema::new_with_metadata(fields, batch.schema().metadata().clone());
    Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
}

fn conform_struct(stored: &StructArray, known: &Fields) -> Result<StructArray> {
    let mut children: Vec<(FieldRef, ArrayRef)> = Vec::new();
    for field in known {
        let array = match stored.column_by_name(field.name()) {
            Some(array) if *array.data_type() != DataType::Null => array.clone(),
            _ => new_null_array(field.data_type(), stored.len()),
        };
        let array = conform_array(array, field)?;
        let field = field.as_ref().clone().with_data_type(array.data_type().clone());
        children.push((Arc::new(field), array));
    }
    for (field, array) in stored.fields().iter().zip(stored.columns()) {
        if known.find(field.name()).is_none() {
            // The rows that we add have nothing to put there.
            children.push((Arc::new(field.as_ref().clone().with_nullable(true)), array.clone()));
        }
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = children.into_iter().unzip();
    Ok(StructArray::try_new(fields.into(), arrays, stored.nulls().cloned())?)
}

fn conform_array(array: ArrayRef, field: &Field) -> Result<ArrayRef> {
    let wrong_type =
        || not_a_manifest(format!("its column '{}' has type {}", field.name(), array.data_type()));
    if let DataType::Struct(known) = field.data_type() {
        return Ok(Arc::new(conform_struct(array.as_struct_opt().ok_or_else(wrong_type)?, known)?));
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let cast = cast_with_options(&array, field.data_type(), &strict).map_err(|_| wrong_type())?;
    if field.is_nullable() || cast.null_count() == 0 {
        return Ok(cast);
    }
    // Lance refuses a NULL in a required child even where its struct is NULL.
    let blank: ArrayRef = match field.data_type() {
        DataType::List(item) => {
            let no_items = new_null_array(item.data_type(), 0);
            Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::new_zeroed(1), no_items, None)?)
        }
        _ => Arc::new(StringArray::from(vec![""])),
    };
    Ok(zip(&is_not_null(&cast)?, &cast, &Scalar::new(blank))?)
}
