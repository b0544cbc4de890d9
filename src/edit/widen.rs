//! Appends rows whose columns differ from the member's. Each side is NULL where it lacks a column
//! or a nested field, and no file of the member is rewritten for that.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use arrow::error::ArrowError;
use futures::FutureExt;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};

use super::working::Working;
use crate::Result;
use crate::plan::many::conform;

impl Working {
    /// Adds the fields that only `given` has, and allows NULL in those that it lacks.
    pub(super) async fn widen(&mut self, given: &Schema) -> Result<()> {
        let dataset = self.dataset()?;
        let mut given = LanceSchema::try_from(given)?;
        let mut schema = dataset.schema().clone();
        if allow_nulls(&mut schema.fields, &given.fields) {
            let project =
                Operation::Project { schema: schema.clone(), preserves_nullability: true };
            self.write(project).boxed().await?;
        }
        given.fields.iter_mut().for_each(clear_ids);
        if add_fields(&mut schema.fields, given.fields) {
            schema.try_set_field_id(Some(dataset.manifest().max_field_id()))?;
            let fragments = dataset.fragments().to_vec();
            let merge = Operation::Merge { fragments, schema, preserves_nullability: true };
            self.write(merge).boxed().await?;
        }
        Ok(())
    }
}

/// Whether the children of both can differ: they are the fields of structs, or the item of lists.
fn are_open(own: &LanceField, given: &LanceField) -> bool {
    use DataType::{LargeList, List, Struct};
    let is_nested = matches!(
        (own.data_type(), given.data_type()),
        (Struct(_), Struct(_)) | (List(_) | LargeList(_), List(_) | LargeList(_))
    );
    is_nested && !own.is_blob() && !given.is_blob()
}

/// The fields in a struct, also where that is the item of lists. Items may have any name.
fn nested<'a>(
    own: &'a mut LanceField,
    given: &'a LanceField,
) -> Option<(&'a mut Vec<LanceField>, &'a [LanceField])> {
    match are_open(own, given) {
        true if own.logical_type.is_struct() => Some((&mut own.children, &given.children)),
        true => nested(own.children.first_mut()?, given.children.first()?),
        false => None,
    }
}

/// Says whether it changed any field.
fn allow_nulls(own: &mut [LanceField], given: &[LanceField]) -> bool {
    let mut is_changed = false;
    for field in own {
        is_changed |= match given.iter().find(|it| it.name == field.name) {
            Some(other) => nested(field, other).is_some_and(|(own, given)| allow_nulls(own, given)),
            None => !std::mem::replace(&mut field.nullable, true),
        };
    }
    is_changed
}

/// Says whether it added any field.
fn add_fields(own: &mut Vec<LanceField>, given: Vec<LanceField>) -> bool {
    let mut is_changed = false;
    for field in given {
        match own.iter_mut().find(|it| it.name == field.name) {
            Some(known) => {
                is_changed |=
                    nested(known, &field).is_some_and(|(own, it)| add_fields(own, it.to_vec()))
            }
            None => {
                own.push(LanceField { nullable: true, ..field });
                is_changed = true;
            }
        }
    }
    is_changed
}

fn clear_ids(field: &mut LanceField) {
    field.id = -1;
    field.children.iter_mut().for_each(clear_ids);
}

/// `rows` with all fields of `member` in its order. The types of their own values stay.
pub(super) fn filled(
    rows: Box<dyn RecordBatchReader + Send>,
    member: &Schema,
) -> Box<dyn RecordBatchReader + Send> {
    let schema = Arc::new(Schema::new(filled_fields(rows.schema().fields(), member.fields())));
    let target = schema.clone();
    let fill = move |batch: Result<RecordBatch, ArrowError>| {
        let batch = batch?;
        let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
            Some(given) => conform(given, field.data_type()),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
        let columns: Result<_> = target.fields().iter().map(column).collect();
        RecordBatch::try_new(
            target.clone(),
            columns.map_err(|it| ArrowError::ExternalError(it.into()))?,
        )
    };
    Box::new(RecordBatchIterator::new(rows.map(fill), schema))
}

fn filled_fields(given: &Fields, member: &Fields) -> Fields {
    let field = |wanted: &FieldRef| match given.find(wanted.name()) {
        Some((_, given)) => filled_field(given, wanted),
        None => wanted.clone(),
    };
    member.iter().map(field).collect()
}

fn filled_field(given: &FieldRef, wanted: &Field) -> FieldRef {
    use DataType::{LargeList, List, Struct};
    let data_type = match (given.data_type(), wanted.data_type()) {
        _ if given.extension_type_name().is_some() => return given.clone(),
        (Struct(given), Struct(wanted)) => Struct(filled_fields(given, wanted)),
        (List(given), List(wanted) | LargeList(wanted)) => List(filled_field(given, wanted)),
        (LargeList(given), List(wanted) | LargeList(wanted)) => {
            LargeList(filled_field(given, wanted))
        }
        _ => return given.clone(),
    };
    Arc::new(Field::clone(given).with_data_type(data_type))
}
