//! Converts one group's values to the type that [`super::unite`] found for all groups.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, FieldRef, Schema};

use crate::exec::project::Output;
use crate::exec::{Attribute, ColumnPath, Relation};
use crate::{Error, Result, ResultExt};

/// The `united` columns, made of those of `tree`. One that it lacks is NULL, and one whose type
/// stays is its own, and so can prune.
pub(in crate::plan) fn conformed(tree: &Relation, united: &Schema) -> Vec<Output> {
    let output = |field: &FieldRef| {
        let (column, field) = (Attribute { field: field.clone(), stored: None }, field.clone());
        let Some((index, own)) = tree.schema().fields().find(field.name()) else {
            return Output::computed(column, Vec::new(), move |_, rows| {
                Ok(new_null_array(field.data_type(), rows))
            });
        };
        if own.data_type() == field.data_type() {
            return Output::of(tree, ColumnPath::whole(index));
        }
        Output::computed(column, vec![ColumnPath::whole(index)], move |values, _| {
            let about = || format!("widening column '{}' to {}", field.name(), field.data_type());
            conform(&values[0], field.data_type()).context(about)
        })
    };
    united.fields().iter().map(output).collect()
}

/// `array` as `target`. A value that does not fit is an error, and never becomes NULL.
pub(crate) fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let nulls = array.nulls().cloned();
    // Items and fields are converted here. What remains for the cast is a plain type, or the
    // change from one kind of list to another.
    let inner: ArrayRef = match (array.data_type(), target) {
        (source, _) if source == target => return Ok(array.clone()),
        (Null, _) => return Ok(new_null_array(target, array.len())),
        (Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            if dictionary.values().is_empty() {
                return Ok(new_null_array(target, array.len()));
            }
            return conform(&take(dictionary.values(), dictionary.keys(), None)?, target);
        }
        (Struct(_), Struct(fields)) => {
            let child = |field: &FieldRef| match array.as_struct().column_by_name(field.name()) {
                Some(child) => conform(child, field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, nulls)?)
        }
        (Map(..), Map(entry, _)) => {
            let Struct(pair) = entry.data_type() else {
                return Err(Error::Internal(format!("{target} has no pairs as entries")));
            };
            let map = array.as_map();
            let keys = conform(map.keys(), pair[0].data_type())?;
            let values = conform(map.values(), pair[1].data_type())?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                entries,
                nulls,
                false,
            )?)
        }
        (List(_), List(item) | LargeList(item)) => list(array.as_list::<i32>(), item)?,
        (LargeList(_), LargeList(item)) => list(array.as_list::<i64>(), item)?,
        (FixedSizeList(_, length), List(item) | LargeList(item) | FixedSizeList(item, _)) => {
            let items = conform(array.as_fixed_size_list().values(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *length, items, nulls)?)
        }
        _ => array.clone(),
    };
    Ok(cast_with_options(&inner, target, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn list<O: OffsetSizeTrait>(list: &GenericListArray<O>, item: &FieldRef) -> Result<ArrayRef> {
    let items = conform(list.values(), item.data_type())?;
    let (offsets, nulls) = (list.offsets().clone(), list.nulls().cloned());
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, items, nulls)?))
}
