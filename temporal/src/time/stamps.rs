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
    /// The nanoseconds in a raw value that is no float, as a fraction.
    factor: i128,
    divisor: i128,
}

impl Stamps {
    /// Fails if `column` is a plain number without a unit.
    pub fn new(column: TimeColumn) -> Result<Self> {
        let Some(unit) = column.unit else {
            let (column, data_type) = (column.label, column.data_type);
            return Err(Error::MissingUnit { column, data_type, meets: "a clock".into() });
        };
        let power = |exponent: i32| 10_i128.saturating_pow(exponent.max(0) as u32);
        let (factor, divisor) = (unit.saturating_mul(power(-column.scale)), power(column.scale));
        Ok(Self { column, unit, factor, divisor })
    }

    /// Each of `times` in nanoseconds, and which are NULL or NaN.
    pub(crate) fn read(&self, times: &dyn Array) -> Result<(Vec<i128>, Option<NullBuffer>)> {
        let raw = RawTimes::read(times)?;
        let nanos = |row| raw.get(row).map_or(0, |raw| self.nanos(raw));
        Ok(((0..raw.len()).map(nanos).collect(), raw.nulls))
    }

    /// A raw value in nanoseconds.
    #[inline]
    pub(crate) fn nanos(&self, raw: i128) -> i128 {
        match self.column.kind {
            Kind::Float => {
                let value = raw_to_float(raw as i64);
                let fraction = (value.fract() * self.unit as f64).round() as i128;
                (value.trunc() as i128).saturating_mul(self.unit).saturating_add(fraction)
            }
            _ if self.divisor > 1 => raw.saturating_mul(self.factor) / self.divisor,
            _ if self.factor > 1 => raw.saturating_mul(self.factor),
            _ => raw,
        }
    }

    /// The nanoseconds in a raw value, if they are whole and the fine type counts them in 64 bits.
    pub(crate) fn narrow_factor(&self) -> Option<i64> {
        let is_narrow = !matches!(self.fine_type(), DataType::Float64 | DataType::Decimal128(..));
        i64::try_from(self.factor).ok().filter(|_| is_narrow && self.divisor == 1)
    }

    /// Nanoseconds as a raw value of [`Self::fine_type`].
    #[inline]
    pub(crate) fn fine(&self, nanos: i128) -> i128 {
        let (Kind::Float, unit) = (self.column.kind, self.unit) else { return nanos };
        float_to_raw((nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64).into()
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
        let data_type = self.fine_type();
        match data_type {
            DataType::Float64 => nanos.iter_mut().for_each(|it| *it = self.fine(*it)),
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
