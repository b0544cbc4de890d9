//! Time columns of any type, as integers that order and subtract exactly.
//!
//! A column is first read as *raw* values: its own integers, or for floats an integer with the
//! same order. Raw values need no knowledge of the other side, so summaries store them. An
//! [`Axis`] then maps both sides' raw values to *ticks* of one length.

mod array;
mod axis;
mod calendar;
mod grid;
mod raw;
mod shift;
mod stamps;

pub(crate) use array::to_array;
pub use axis::{Axis, Side, TimeColumn};
pub use calendar::Zone;
pub use grid::{Grid, Moment, Rate, Step};
pub(crate) use raw::{Raw, RawTimes, float_to_raw, raw_to_float};
pub(crate) use shift::Length;
pub use shift::{Offset, Shifts};
pub use stamps::Stamps;

use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use crate::vector::vectorized;

/// The integer type of an axis: `i64` wherever every value fits, else `i128`.
pub(crate) trait Tick:
    ArrowNativeType + Ord + Into<i128> + std::ops::Not<Output = Self>
{
    const MIN: Self;

    /// The same value, which the caller knows to fit.
    fn from_wide(value: i128) -> Self;

    /// The raw values themselves, if they have this type.
    fn borrow(raw: &Raw) -> Option<ScalarBuffer<Self>>;

    /// The distance to a value that is not greater.
    #[inline]
    fn since(self, earlier: Self) -> u128 {
        self.into().wrapping_sub(earlier.into()) as u128
    }
}

impl Tick for i64 {
    const MIN: Self = i64::MIN;

    #[inline]
    fn from_wide(value: i128) -> Self {
        value as i64
    }

    fn borrow(raw: &Raw) -> Option<ScalarBuffer<Self>> {
        match raw {
            Raw::Narrow(values) => Some(values.clone()),
            Raw::Wide(_) => None,
        }
    }

    #[inline]
    fn since(self, earlier: Self) -> u128 {
        (self.wrapping_sub(earlier) as u64).into()
    }
}

impl Tick for i128 {
    const MIN: Self = i128::MIN;

    #[inline]
    fn from_wide(value: i128) -> Self {
        value
    }

    fn borrow(raw: &Raw) -> Option<ScalarBuffer<Self>> {
        match raw {
            Raw::Narrow(_) => None,
            Raw::Wide(values) => Some(values.clone()),
        }
    }
}

/// A column on an axis. NULL and NaN are both marked in `nulls`, which is `None` without any.
pub(crate) struct Ticks<T: Tick> {
    pub values: ScalarBuffer<T>,
    pub nulls: Option<NullBuffer>,
}

/// Whether `values` never decrease. Checks in strides without branches, which vectorizes.
pub(crate) fn is_ordered<T: Ord + Copy>(values: &[T]) -> bool {
    let Some(later) = values.get(1..) else { return true };
    vectorized(
        #[inline(always)]
        || {
            for (earlier, later) in values.chunks(256).zip(later.chunks(256)) {
                let mut ordered = true;
                for at in 0..earlier.len().min(later.len()) {
                    ordered &= earlier[at] <= later[at];
                }
                if !ordered {
                    return false;
                }
            }
            true
        },
    )
}
