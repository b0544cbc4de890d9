//! A time column's values as nanoseconds, and back.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, TimeUnit};

use super::axis::Kind;
use super::{RawTimes, TimeColumn, float_to_raw, raw_to_float, to_array};
use crate::{Error, Result};

/// A time column whose unit is known.
#[derive(Clone, Debug)]
pub struct Stamps {
    column: TimeColumn,
    /// The nanoseconds in one unit.
    unit: i128,
}

impl Stamps {
    /// Fails if `column` is a plain number without a unit.
    pub fn new(column: TimeColumn) -> Result<Self> {
        let Some(unit) = column.unit else {
            let (column, data_type) = (column.label, column.data_type);
            return Err(Error::MissingUnit { column, data_type, meets: "a clock".into() });
        };
        Ok(Self { column, unit })
    }

    /// Each of `times` in nanoseconds, and which are NULL or NaN.
    pub(crate) fn read(&self, times: &dyn Array) -> Result<(Vec<i128>, Option<NullBuffer>)> {
        let (raw, scale) = (RawTimes::read(times)?, self.column.scale);
        let power = |exponent: i32| 10_i128.saturating_pow(exponent.max(0) as u32);
        let (factor, divisor) = (self.unit.saturating_mul(power(-scale)), power(scale));
        let nanos = |raw: i128| match self.column.kind {
            Kind::Float => {
                let value = raw_to_float(raw as i64);
                let fraction = (value.fract() * self.unit as f64).round() as i128;
                (value.trunc() as i128).saturating_mul(self.unit).saturating_add(fraction)
            }
            _ if divisor > 1 => raw.saturating_mul(factor) / divisor,
            _ if factor > 1 => raw.saturating_mul(factor),
            _ => raw,
        };
        Ok(((0..raw.len()).map(|row| raw.get(row).map_or(0, nanos)).collect(), raw.nulls))
    }

    /// The column's own kind of type, fine enough for nanoseconds. A number keeps its unit.
    pub fn fine_type(&self) -> DataType {
        match (self.column.kind, &self.column.data_type) {
            (_, DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())
            }
            (Kind::Instant { .. }, _) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            (Kind::Elapsed, _) => DataType::Duration(TimeUnit::Nanosecond),
            (Kind::Float, _) => DataType::Float64,
            (Kind::Exact, _) if self.unit == 1 => DataType::Int64,
            (Kind::Exact, _) => DataType::Decimal128(38, self.unit.ilog10() as i8),
        }
    }

    /// Nanoseconds as a column of [`Self::fine_type`].
    pub(crate) fn write(
        &self,
        mut nanos: Vec<i128>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let (data_type, unit) = (self.fine_type(), self.unit);
        match data_type {
            DataType::Float64 => nanos.iter_mut().for_each(|it| {
                *it = float_to_raw((*it / unit) as f64 + (*it % unit) as f64 / unit as f64).into();
            }),
            DataType::Decimal128(..) => {}
            _ if nanos.iter().all(|&it| i64::try_from(it).is_ok()) => {}
            _ => {
                let problem = "is more than 292 years from zero, where a clock cannot move it";
                return Err(Error::TimeOutOfRange { column: self.column.label.clone(), problem });
            }
        }
        to_array(nanos.into_iter(), nulls, &data_type)
    }
}
