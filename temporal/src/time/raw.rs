//! A time column's own values as integers.

use arrow::array::{Array, AsArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{ArrowNativeType, DataType, Float64Type};

use crate::Result;

/// Raw values in the narrowest of the two tick types that holds the column's type.
pub(crate) enum Raw {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
}

/// A column as raw values. NULL and NaN are both marked in `nulls`, which is `None` without any.
pub(crate) struct RawTimes {
    pub values: Raw,
    pub nulls: Option<NullBuffer>,
}

impl RawTimes {
    /// Reads a numeric or temporal column; 64-bit and 128-bit integers are not copied.
    pub fn read(array: &dyn Array) -> Result<Self> {
        use DataType::*;
        let mut nulls = array.logical_nulls();
        let values = match array.data_type() {
            Dictionary(_, values) => return Self::read(&cast(array, values)?),
            Int64 | Timestamp(..) | Date64 | Duration(_) | Time64(_) | Decimal64(..) => {
                Raw::Narrow(reinterpret(array))
            }
            Int32 | Date32 | Time32(_) | Decimal32(..) => {
                Raw::Narrow(reinterpret::<i32>(array).iter().map(|&v| i64::from(v)).collect())
            }
            UInt64 => Raw::Wide(reinterpret::<u64>(array).iter().map(|&v| i128::from(v)).collect()),
            Decimal128(..) => Raw::Wide(reinterpret(array)),
            Decimal256(_, scale) => {
                let exact = CastOptions { safe: false, ..CastOptions::default() };
                return Self::read(&cast_with_options(array, &Decimal128(38, *scale), &exact)?);
            }
            Float16 | Float32 | Float64 => {
                let floats = cast(array, &Float64)?;
                let floats = floats.as_primitive::<Float64Type>().values();
                let numbers = BooleanBuffer::collect_bool(floats.len(), |i| !floats[i].is_nan());
                nulls = NullBuffer::union(nulls.as_ref(), Some(&numbers.into()));
                Raw::Narrow(floats.iter().map(|&value| float_to_raw(value)).collect())
            }
            _ => Raw::Narrow(reinterpret(&cast(array, &Int64)?)),
        };
        Ok(Self { values, nulls: nulls.filter(|nulls| nulls.null_count() > 0) })
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Raw::Narrow(values) => values.len(),
            Raw::Wide(values) => values.len(),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<i128> {
        let valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        valid.then(|| match &self.values {
            Raw::Narrow(values) => values[row].into(),
            Raw::Wide(values) => values[row],
        })
    }
}

fn reinterpret<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// An integer that orders as `value` does. Both zeros give the same one.
#[inline]
pub(crate) fn float_to_raw(value: f64) -> i64 {
    flip_negative((value + 0.0).to_bits() as i64)
}

#[inline]
pub(crate) fn raw_to_float(raw: i64) -> f64 {
    f64::from_bits(flip_negative(raw) as u64)
}

#[inline]
fn flip_negative(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}
