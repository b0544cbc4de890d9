//! Quantiles of the values in windows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};

use crate::Result;
use crate::interpolate::doubles;

/// For each of `lists` of numbers, the value that `share` of them lie below, interpolated as by
/// SQL's `quantile_cont`. NULLs are skipped, and NaN is the greatest.
pub fn quantiles(lists: &dyn Array, share: f64) -> Result<ArrayRef> {
    let lists = lists.as_list::<i32>();
    let (items, mut values) = (doubles(lists.values())?, Vec::new());
    let quantile = |ends: &[i32]| {
        let valid = (ends[0] as usize..ends[1] as usize).filter(|&at| items.is_valid(at));
        values.clear();
        values.extend(
            valid.map(|at| items.value(at)).map(|it| if it.is_nan() { it.abs() } else { it }),
        );
        let rank = values.len().checked_sub(1)? as f64 * share;
        let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let high = above.iter().copied().min_by(f64::total_cmp).unwrap_or(low);
        let weight = rank.fract();
        Some(if weight == 0.0 || low == high { low } else { low * (1.0 - weight) + high * weight })
    };
    Ok(Arc::new(lists.value_offsets().windows(2).map(quantile).collect::<Float64Array>()))
}
