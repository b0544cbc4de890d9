//! Sums, means and standard deviations.
//!
//! Floats are added in twice a double's precision and rounded once at the end. The order of the
//! additions, which follows the sizes of chunks, then shows only where some 15 digits cancel.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array};
use arrow::datatypes::{DataType, Float32Type, i256};

use super::fold::{ColumnFold, Fold, Reduction, validity};
use crate::interpolate::doubles;
use crate::time::RawTimes;
use crate::{Error, Result};

/// A number as a double and what rounding took from it.
#[derive(Clone, Copy, Default)]
struct Precise {
    high: f64,
    low: f64,
}

impl Precise {
    #[inline]
    fn add(&mut self, other: Self) {
        let sum = self.high + other.high;
        let taken = sum - self.high;
        self.low += (self.high - (sum - taken)) + (other.high - taken) + other.low;
        self.high = sum;
    }

    #[inline]
    fn of(high: f64) -> Self {
        Self { high, low: 0.0 }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        let high = self.high * other.high;
        let cross = self.high * other.low + self.low * other.high + self.low * other.low;
        Self { high, low: self.high.mul_add(other.high, -high) + cross }
    }

    fn rounded(self) -> f64 {
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }
}

#[derive(Clone, Default)]
pub(super) struct FloatSum {
    sum: Precise,
    count: f64,
}

impl Fold for FloatSum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.sum.add(other.sum);
        self.count += other.count;
    }
}

impl ColumnFold for FloatSum {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, _: Reduction) -> Result<()> {
        // Adding a negative zero changes nothing, so the compiler leaves that addition out.
        let mut add = |place: u32, high: f64| {
            slots[place as usize].merge(&Self { sum: Precise { high, low: -0.0 }, count: 1.0 });
        };
        match values.as_primitive_opt::<Float32Type>() {
            Some(singles) => {
                zip(places, singles.values()).for_each(|(&at, &it)| add(at, it.into()))
            }
            None => zip(places, doubles(values)?.values()).for_each(|(&at, &it)| add(at, it)),
        }
        Ok(())
    }

    fn finish(windows: &[Self], _: &DataType, how: Reduction) -> Result<ArrayRef> {
        let value =
            |it: &Self| it.sum.rounded() / if how == Reduction::Mean { it.count } else { 1.0 };
        let nulls = validity(windows, |it| it.count > 0.0);
        Ok(Arc::new(Float64Array::new(windows.iter().map(value).collect(), nulls)))
    }
}

#[derive(Clone, Default)]
pub(super) struct Moments {
    values: FloatSum,
    squares: Precise,
}

impl Fold for Moments {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.values.merge(&other.values);
        self.squares.add(other.squares);
    }
}

impl ColumnFold for Moments {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, _: Reduction) -> Result<()> {
        for (&place, &value) in places.iter().zip(doubles(values)?.values()) {
            let sum = Precise::of(value);
            let one = Self { values: FloatSum { sum, count: 1.0 }, squares: sum.times(sum) };
            slots[place as usize].merge(&one);
        }
        Ok(())
    }

    fn finish(windows: &[Self], _: &DataType, _: Reduction) -> Result<ArrayRef> {
        let deviation = |&Self { values: FloatSum { sum, count }, squares }: &Self| {
            let mut spread = squares.times(Precise::of(count));
            // Equal values leave no more than this, which is rounding and not variance.
            let noise = spread.high * count * f64::EPSILON * f64::EPSILON;
            spread.add(sum.times(Precise { high: -sum.high, low: -sum.low }));
            let spread = spread.high + spread.low;
            if spread <= noise { 0.0 } else { (spread / (count * (count - 1.0))).sqrt() }
        };
        let nulls = validity(windows, |it| it.values.count > 1.0);
        Ok(Arc::new(Float64Array::new(windows.iter().map(deviation).collect(), nulls)))
    }
}

/// The sum of integers or decimals, wide enough that it never overflows on the way.
#[derive(Clone, Default)]
pub(super) struct ExactSum {
    sum: i256,
    count: u64,
}

impl Fold for ExactSum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.sum = self.sum.wrapping_add(other.sum);
        self.count += other.count;
    }
}

impl ColumnFold for ExactSum {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, _: Reduction) -> Result<()> {
        let values = RawTimes::read(values)?;
        for (row, &place) in places.iter().enumerate() {
            let sum = i256::from_i128(values.get(row).unwrap_or_default());
            slots[place as usize].merge(&Self { sum, count: 1 });
        }
        Ok(())
    }

    fn finish(windows: &[Self], input: &DataType, how: Reduction) -> Result<ArrayRef> {
        let scale = scale(input);
        let problem = "has a sum of more than 38 digits in a window; store it as a float";
        let fitting =
            |it: &Self| it.sum.to_i128().filter(|sum| sum.unsigned_abs() < 10_u128.pow(38));
        let sums: Option<Vec<i128>> = windows.iter().map(fitting).collect();
        let sums = sums.ok_or_else(|| Error::unfit("an aggregated column", input, problem))?;
        let nulls = validity(windows, |it| it.count > 0);
        if how == Reduction::Sum {
            let sums = Decimal128Array::new(sums.into(), nulls);
            return Ok(Arc::new(sums.with_precision_and_scale(38, scale)?));
        }
        let unit = 10_f64.powi(scale.into());
        let means =
            sums.iter().zip(windows).map(|(&sum, it)| sum as f64 / (it.count as f64 * unit));
        Ok(Arc::new(Float64Array::new(means.collect(), nulls)))
    }
}

/// The sums of integers or decimals of up to 28 digits and of their squares, without rounding.
#[derive(Clone, Default)]
pub(super) struct ExactMoments {
    values: ExactSum,
    squares: i256,
}

impl Fold for ExactMoments {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.values.merge(&other.values);
        self.squares = self.squares.wrapping_add(other.squares);
    }
}

impl ColumnFold for ExactMoments {
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, _: Reduction) -> Result<()> {
        let values = RawTimes::read(values)?;
        for (row, &place) in places.iter().enumerate() {
            let sum = i256::from_i128(values.get(row).unwrap_or_default());
            let one = Self { values: ExactSum { sum, count: 1 }, squares: sum.wrapping_mul(sum) };
            slots[place as usize].merge(&one);
        }
        Ok(())
    }

    fn finish(windows: &[Self], input: &DataType, _: Reduction) -> Result<ArrayRef> {
        let unit = 10_f64.powi(scale(input).into());
        let deviation = |&Self { values: ExactSum { sum, count }, squares }: &Self| {
            let spread = squares.wrapping_mul(i256::from_i128(count.into()));
            let (low, high) = spread.wrapping_sub(sum.wrapping_mul(sum)).to_parts();
            let (spread, count) = (high as f64 * 2_f64.powi(128) + low as f64, count as f64);
            (spread / (count * (count - 1.0))).sqrt() / unit
        };
        let nulls = validity(windows, |it| it.values.count > 1);
        Ok(Arc::new(Float64Array::new(windows.iter().map(deviation).collect(), nulls)))
    }
}

/// The number of decimals of an exact type.
fn scale(input: &DataType) -> i8 {
    use DataType::*;
    match input {
        Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => *s,
        _ => 0,
    }
}
