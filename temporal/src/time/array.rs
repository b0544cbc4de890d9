//! Raw values back into a column.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, Float64Array, Int64Array, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::raw::raw_to_float;
use crate::Result;

/// The column of `data_type` that has these raw values, all of which fit it.
pub(crate) fn to_array(
    raw: impl ExactSizeIterator<Item = i128>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let rows = raw.len();
    let other: ArrayRef = match (data_type, data_type.primitive_width()) {
        (DataType::Dictionary(_, values), _) => to_array(raw, nulls, values)?,
        (DataType::Decimal256(_, scale), _) => {
            to_array(raw, nulls, &DataType::Decimal128(38, *scale))?
        }
        (float, _) if float.is_floating() => {
            Arc::new(Float64Array::new(raw.map(|it| raw_to_float(it as i64)).collect(), nulls))
        }
        (_, Some(bytes @ (4 | 8 | 16))) => {
            let values = match bytes {
                4 => Buffer::from_iter(raw.map(|value| value as i32)),
                8 => Buffer::from_iter(raw.map(|value| value as i64)),
                _ => Buffer::from_iter(raw),
            };
            let data = ArrayData::builder(data_type.clone()).len(rows).nulls(nulls);
            return Ok(make_array(data.add_buffer(values).build()?));
        }
        _ => Arc::new(Int64Array::new(raw.map(|value| value as i64).collect(), nulls)),
    };
    Ok(cast(&other, data_type)?)
}
