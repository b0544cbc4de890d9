//! Converts values to the types that [`super::types`] picked. What needs no change is shared.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, FixedSizeListArray, Float32Array,
    GenericListArray, LargeListArray, MapArray, OffsetSizeTrait, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Date32Type, Date64Type, FieldRef};
use lance_group::{Error, Result};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// `array` as `target`, which is the shown type of the array's field.
pub fn adapt(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (array.data_type(), target) {
        (Null, _) => new_null_array(target, array.len()),
        (Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            if dictionary.values().is_empty() {
                return Ok(new_null_array(target, array.len()));
            }
            adapt(&take(dictionary.values(), dictionary.keys(), None)?, target)?
        }
        (List(_), List(item)) => list(array.as_list::<i32>(), item)?,
        (LargeList(_), LargeList(item)) => list(array.as_list::<i64>(), item)?,
        (FixedSizeList(..), FixedSizeList(item, length)) => {
            let values = adapt(array.as_fixed_size_list().values(), item.data_type())?;
            let nulls = array.nulls().cloned();
            Arc::new(FixedSizeListArray::try_new(item.clone(), *length, values, nulls)?)
        }
        (FixedSizeList(_, length), LargeList(item)) => {
            let values = adapt(array.as_fixed_size_list().values(), item.data_type())?;
            let offsets = OffsetBuffer::from_repeated_length(*length as usize, array.len());
            Arc::new(LargeListArray::try_new(
                item.clone(),
                offsets,
                values,
                array.nulls().cloned(),
            )?)
        }
        (Struct(_), Struct(fields)) => {
            let children = array.as_struct().columns().iter().zip(fields);
            let children = children.map(|(child, field)| adapt(child, field.data_type()));
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, array.nulls().cloned())?)
        }
        (Map(..), Map(field, _)) => {
            let map = array.as_map();
            let (offsets, entries) = own_items(map.offsets(), map.entries(), field)?;
            let (entries, nulls) = (entries.as_struct().clone(), map.nulls().cloned());
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
        }
        (FixedSizeBinary(2), Float32) => bfloat16(array.as_fixed_size_binary()),
        (Date64, Date32) => {
            Arc::new(array.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(days)?)
        }
        (source, target) if source == target => Arc::clone(array),
        _ => cast_with_options(array, target, &CastOptions { safe: false, ..Default::default() })?,
    })
}

fn list<O: OffsetSizeTrait>(list: &GenericListArray<O>, item: &FieldRef) -> Result<ArrayRef> {
    let (offsets, values) = own_items(list.offsets(), list.values(), item)?;
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, values, list.nulls().cloned())?))
}

/// A sliced list still carries all its parent's items. This converts only those it refers to.
fn own_items<O: OffsetSizeTrait>(
    offsets: &OffsetBuffer<O>,
    items: &dyn Array,
    field: &FieldRef,
) -> Result<(OffsetBuffer<O>, ArrayRef)> {
    let (first, end) = (offsets[0], offsets[offsets.len() - 1]);
    let items = items.slice(first.as_usize(), (end - first).as_usize());
    let offsets = match first.as_usize() {
        0 => offsets.clone(),
        _ => OffsetBuffer::new(offsets.iter().map(|offset| *offset - first).collect()),
    };
    Ok((offsets, adapt(&items, field.data_type())?))
}

/// A bfloat16 is the upper half of a float32.
fn bfloat16(array: &FixedSizeBinaryArray) -> ArrayRef {
    let (halves, _) = array.value_data().as_chunks();
    let floats = halves.iter().take(array.len());
    let floats = floats.map(|half| f32::from_bits(u32::from(u16::from_le_bytes(*half)) << 16));
    Arc::new(Float32Array::new(floats.collect(), array.nulls().cloned()))
}

/// Arrow requires a date64 to be a whole day, but neither its writers nor Lance check that.
fn days(millis: i64) -> Result<i32> {
    let days = i32::try_from(millis / MILLIS_PER_DAY).ok().filter(|_| millis % MILLIS_PER_DAY == 0);
    days.ok_or_else(|| {
        let problem = "is not a whole day within the range of DATE";
        Error::invalid(format!("the date64 value {millis}"), problem, "store it as timestamp[ms]")
    })
}
