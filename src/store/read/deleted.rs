//! From the live rows of a fragment to its physical rows, given the ordered offsets of deleted ones.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};

use super::check_length;
use crate::Result;

/// The physical ranges that hold the live rows `live`, along with the deleted rows inside them.
pub(super) fn physical_ranges(live: &[Range<u64>], deleted: &[u32]) -> Vec<Range<u64>> {
    let physical = |offset: u64| {
        // The nth deleted row has `deleted[n] - n` live rows before it.
        let (mut low, mut high) = (0, deleted.len());
        while low < high {
            let middle = low.midpoint(high);
            if u64::from(deleted[middle]) - middle as u64 <= offset {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        offset + low as u64
    };
    live.iter().map(|range| physical(range.start)..physical(range.end - 1) + 1).collect()
}

/// `physical` without the rows that are deleted.
pub(super) fn exact_ranges(physical: &[Range<u64>], deleted: &[u32]) -> Vec<Range<u64>> {
    let mut exact = Vec::with_capacity(physical.len());
    for range in physical {
        let mut start = range.start;
        for end in within(deleted, range).chain([range.end]) {
            exact.extend((start < end).then_some(start..end));
            start = end + 1;
        }
    }
    exact
}

/// `array`, which holds the rows `physical`, without those that are deleted.
pub(super) fn without(
    array: ArrayRef,
    physical: &[Range<u64>],
    deleted: &[u32],
) -> Result<ArrayRef> {
    if deleted.is_empty() {
        return Ok(array);
    }
    let mut keep = BooleanBufferBuilder::new(array.len());
    for range in physical {
        let before = keep.len();
        keep.append_n((range.end - range.start) as usize, true);
        for gone in within(deleted, range) {
            keep.set_bit(before + (gone - range.start) as usize, false);
        }
    }
    let array = check_length(array, keep.len() as u64)?;
    Ok(arrow::compute::filter(&array, &BooleanArray::from(keep.finish()))?)
}

fn within(deleted: &[u32], range: &Range<u64>) -> impl Iterator<Item = u64> {
    let before = |row: u64| deleted.partition_point(|&gone| u64::from(gone) < row);
    deleted[before(range.start)..before(range.end)].iter().map(|&gone| u64::from(gone))
}
