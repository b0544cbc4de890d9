//! Least and greatest values. NaN is greater than every number, as it is in SQL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::fold::{ColumnFold, Fold, Reduction, validity};
use crate::Result;
use crate::interpolate::doubles;
use crate::time::{RawTimes, Tick, float_to_raw, to_array};

/// The greatest raw value. For a minimum, values are complemented, which reverses their order.
#[derive(Clone)]
pub(super) struct Greatest<T> {
    value: T,
    seen: bool,
}

impl<T: Tick> Default for Greatest<T> {
    fn default() -> Self {
        Self { value: T::MIN, seen: false }
    }
}

impl<T: Tick> Fold for Greatest<T> {
    #[inline]
    fn merge(&mut self, other: &Self) {
        *self = Self { value: self.value.max(other.value), seen: self.seen | other.seen };
    }
}

#[inline]
fn oriented<T: Tick>(value: T, how: Reduction) -> T {
    if how == Reduction::Min { !value } else { value }
}

impl<T: Tick> ColumnFold for Greatest<T> {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, how: Reduction) -> Result<()> {
        let mut offer = |place: u32, raw: i128| {
            let value = oriented(T::from_wide(raw), how);
            slots[place as usize].merge(&Self { value, seen: true });
        };
        let is_float = match values.data_type() {
            DataType::Dictionary(_, values) => values.is_floating(),
            other => other.is_floating(),
        };
        if is_float {
            for (&place, &value) in places.iter().zip(doubles(values)?.values()) {
                offer(
                    place,
                    float_to_raw(if value.is_nan() { f64::NAN.abs() } else { value }).into(),
                );
            }
        } else {
            let values = RawTimes::read(values)?;
            (0..places.len()).for_each(|row| offer(places[row], values.get(row).unwrap_or(0)));
        }
        Ok(())
    }

    fn finish(windows: &[Self], input: &DataType, how: Reduction) -> Result<ArrayRef> {
        let raw = |it: &Self| if it.seen { oriented(it.value, how).into() } else { 0 };
        to_array(windows.iter().map(raw), validity(windows, |it| it.seen), input)
    }
}

/// The least and the greatest text or bytes.
#[derive(Clone, Default)]
pub(super) struct GreatestBytes(Option<[Arc<[u8]>; 2]>);

impl Fold for GreatestBytes {
    fn merge(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (Some([least, greatest]), Some([low, high])) => {
                *least = Arc::clone((&*least).min(low));
                *greatest = Arc::clone((&*greatest).max(high));
            }
            (None, theirs) => self.0 = theirs.clone(),
            (Some(_), None) => {}
        }
    }
}

impl ColumnFold for GreatestBytes {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, _: Reduction) -> Result<()> {
        let values = cast(values, &DataType::LargeBinary)?;
        for (&place, value) in places.iter().zip(values.as_binary::<i64>()) {
            let value = value.map(Arc::<[u8]>::from);
            slots[place as usize].merge(&Self(value.map(|value| [value.clone(), value])));
        }
        Ok(())
    }

    fn finish(windows: &[Self], input: &DataType, how: Reduction) -> Result<ArrayRef> {
        let end = usize::from(how == Reduction::Max);
        let values = windows.iter().map(|it| it.0.as_ref().map(|ends| &*ends[end]));
        Ok(cast(&values.collect::<LargeBinaryArray>(), input)?)
    }
}
