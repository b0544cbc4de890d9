//! A constant in a condition, as a value of the column that it is compared with.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Decimal128Array, Float64Array, StringArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit};
use lance_temporal::{Decimal, parse_duration};

use crate::base::options::Value;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A constant as it was written.
pub(super) enum Literal {
    Number(String),
    Text(String),
    Boolean(bool),
    /// A `DATE` or `TIMESTAMP`, in nanoseconds after the epoch. Without an offset it is UTC.
    Instant(i128),
    Interval(i128),
}

/// A constant in a column's type.
pub(super) struct Typed {
    pub value: ArrayRef,
    /// Whether the constant lies between `value` and the next value that the type has.
    pub rounded_down: bool,
}

impl Literal {
    /// The constant that an engine has handed over.
    pub fn given(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Bool(value) => Self::Boolean(*value),
            Value::Number(number) => Self::Number(number.clone()),
            Value::Text(text) => Self::Text(text.clone()),
            Value::Timestamp(nanos) => Self::Instant(*nanos),
            Value::Interval { months: 0, days, nanos } => {
                Self::Interval(i128::from(*days) * 86_400 * NANOS_PER_SECOND + nanos)
            }
            _ => return None,
        })
    }

    /// The constant in `data_type`, unless that takes a conversion that may change it.
    pub fn typed(&self, data_type: &DataType) -> Option<Typed> {
        let exact = |array: ArrayRef| {
            Some(Typed { value: checked_cast(&array, data_type)?, rounded_down: false })
        };
        match (data_type, self) {
            (DataType::Dictionary(_, values), _) => self.typed(values),
            (DataType::Boolean, Self::Boolean(value)) => {
                exact(Arc::new(BooleanArray::from(vec![*value])))
            }
            (DataType::Utf8 | DataType::LargeUtf8, Self::Text(text)) => {
                exact(Arc::new(StringArray::from(vec![text.as_str()])))
            }
            (DataType::Float16, Self::Number(text) | Self::Text(text)) => {
                self::float(text, &DataType::Float32)
            }
            (float, Self::Number(text) | Self::Text(text)) if float.is_floating() => {
                self::float(text, float)
            }
            (_, Self::Number(text) | Self::Text(text)) if data_type.is_numeric() => {
                let number = Decimal::parse(text.trim())?;
                let scale = if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 };
                let shifted = Decimal::new(number.digits, number.scale as i32 - i32::from(scale))?;
                steps(shifted.digits, 10_i128.checked_pow(shifted.scale)?, data_type)
            }
            (DataType::Timestamp(..) | DataType::Date32 | DataType::Date64, Self::Text(text)) => {
                Self::Instant(instant(text)?).typed(data_type)
            }
            (DataType::Duration(_), Self::Text(text)) => {
                Self::Interval(parse_duration(text).ok()?).typed(data_type)
            }
            (DataType::Timestamp(unit, _), Self::Instant(nanos))
            | (DataType::Duration(unit), Self::Interval(nanos)) => {
                steps(*nanos, length(unit), data_type)
            }
            (DataType::Date32, Self::Instant(nanos)) => {
                steps(*nanos, 86_400 * NANOS_PER_SECOND, data_type)
            }
            (DataType::Date64, Self::Instant(nanos)) => steps(*nanos, 1_000_000, data_type),
            _ => None,
        }
    }
}

fn float(text: &str, data_type: &DataType) -> Option<Typed> {
    let value: ArrayRef = Arc::new(Float64Array::from(vec![text.trim().parse::<f64>().ok()?]));
    Some(Typed { value: checked_cast(&value, data_type)?, rounded_down: false })
}

/// `amount / step`, rounded down, as the stored integer of a value of `data_type`.
fn steps(amount: i128, step: i128, data_type: &DataType) -> Option<Typed> {
    let count = Decimal128Array::from(vec![amount.div_euclid(step)]);
    let whole =
        || -> ArrayRef { Arc::new(count.clone().with_data_type(DataType::Decimal128(38, 0))) };
    let value = match data_type {
        DataType::Decimal128(..) => Arc::new(count.clone().with_data_type(data_type.clone())),
        integer if integer.is_integer() => checked_cast(&whole(), integer)?,
        DataType::Date32 => checked_cast(&checked_cast(&whole(), &DataType::Int32)?, data_type)?,
        time if time.is_temporal() => {
            checked_cast(&checked_cast(&whole(), &DataType::Int64)?, time)?
        }
        _ => return None,
    };
    Some(Typed { value, rounded_down: amount % step != 0 })
}

fn checked_cast(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

fn instant(text: &str) -> Option<i128> {
    let time = string_to_datetime(&chrono::Utc, text.trim()).ok()?;
    Some(
        i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()),
    )
}

fn length(unit: &TimeUnit) -> i128 {
    lance_temporal::Unit::from(*unit).nanos()
}
