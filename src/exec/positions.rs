//! Sets and lists of row positions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, UInt32Array};
use arrow::buffer::ScalarBuffer;
use lance_temporal::NO_ROW;
use lance_temporal::gather::extent;

use crate::store::read::count;

/// Shorter ranges are listed row by row, so that neighbours are read together.
const MIN_RANGE_ROWS: u64 = 1024;

/// The positions of some rows, fewer than 2^32.
#[derive(Clone, Debug)]
pub(crate) enum Positions {
    /// Ordered and disjoint.
    Ranges(Arc<[Range<u64>]>),
    /// A chunk's own are ordered and distinct. Matches come in any order, and may be [`NO_ROW`].
    Listed(ScalarBuffer<u64>),
}

impl Positions {
    /// The rows of ordered, disjoint `ranges`.
    pub fn of(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut joined = Vec::new();
        ranges.into_iter().for_each(|range| extend(&mut joined, range));
        if joined.len() > 1 && count(&joined) < MIN_RANGE_ROWS * joined.len() as u64 {
            return Self::Listed(joined.into_iter().flatten().collect());
        }
        Self::Ranges(joined.into())
    }

    /// `positions`, as a range if they are one.
    pub fn listed(positions: ScalarBuffer<u64>) -> Self {
        match positions[..] {
            [first, .., last]
                if last != NO_ROW
                    && last.checked_sub(first) == Some(positions.len() as u64 - 1)
                    && positions.is_sorted_by(|a, b| a < b) =>
            {
                Self::of(Some(first..last + 1))
            }
            _ => Self::Listed(positions),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ranges(ranges) => count(ranges) as usize,
            Self::Listed(positions) => positions.len(),
        }
    }

    /// Each of them.
    pub fn to_list(&self) -> ScalarBuffer<u64> {
        match self {
            Self::Ranges(ranges) => ranges.iter().cloned().flatten().collect(),
            Self::Listed(positions) => positions.clone(),
        }
    }

    /// Ordered positions as ranges.
    pub fn to_ranges(&self) -> Vec<Range<u64>> {
        match self {
            Self::Ranges(ranges) => ranges.to_vec(),
            Self::Listed(positions) => {
                let mut ranges = Vec::new();
                positions.iter().for_each(|&at| extend(&mut ranges, at..at + 1));
                ranges
            }
        }
    }

    /// The rows from the least to the greatest.
    pub fn extent(&self) -> Range<u64> {
        match self {
            Self::Ranges(ranges) => {
                ranges.first().zip(ranges.last()).map_or(0..0, |(a, b)| a.start..b.end)
            }
            Self::Listed(positions) => extent(positions),
        }
    }

    /// How many of ordered positions are less than `position`.
    pub fn rank(&self, position: u64) -> usize {
        match self {
            Self::Ranges(ranges) => {
                let before = ranges.iter().take_while(|range| range.start < position);
                before.map(|range| (range.end.min(position) - range.start) as usize).sum()
            }
            Self::Listed(positions) => positions.partition_point(|&at| at < position),
        }
    }

    /// Some of them, counted from the first.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let ranges = match self {
            Self::Ranges(ranges) => ranges,
            Self::Listed(all) => return Self::listed(all.slice(rows.start, rows.len())),
        };
        let (mut skip, mut left, mut kept) = (rows.start as u64, rows.len() as u64, Vec::new());
        for range in ranges.iter() {
            let start = range.end.min(range.start + skip);
            let end = range.end.min(start + left);
            (skip, left) = (skip - (start - range.start), left - (end - start));
            extend(&mut kept, start..end);
        }
        Self::Ranges(kept.into())
    }

    /// Those at `indices`, and [`NO_ROW`] for each that is NULL.
    pub fn take(&self, indices: &UInt32Array) -> Self {
        fn each(indices: &UInt32Array, at: impl Fn(u32) -> u64) -> ScalarBuffer<u64> {
            match indices.null_count() {
                0 => indices.values().iter().map(|&index| at(index)).collect(),
                _ => indices.iter().map(|index| index.map_or(NO_ROW, &at)).collect(),
            }
        }
        Self::listed(match self {
            Self::Listed(positions) => each(indices, |index| positions[index as usize]),
            Self::Ranges(ranges) => {
                let ends = cumulative(ranges);
                each(indices, |index| nth(ranges, &ends, index.into()))
            }
        })
    }
}

/// For each of `ranges`, how many rows there are up to its end.
pub(crate) fn cumulative(ranges: &[Range<u64>]) -> Vec<u64> {
    let add = |rows: &mut u64, range: &Range<u64>| {
        *rows += range.end - range.start;
        Some(*rows)
    };
    ranges.iter().scan(0, add).collect()
}

/// The position of row number `row` of `ranges`, whose [`cumulative`] counts are `ends`.
pub(crate) fn nth(ranges: &[Range<u64>], ends: &[u64], row: u64) -> u64 {
    let at = ends.partition_point(|&end| end <= row);
    ranges[at].end - (ends[at] - row)
}

/// Adds `next` to ordered, disjoint ranges. What it has before their end is there already.
pub(crate) fn extend(ranges: &mut Vec<Range<u64>>, next: Range<u64>) {
    match ranges.last_mut() {
        _ if next.is_empty() => {}
        Some(last) if next.start <= last.end => last.end = last.end.max(next.end),
        _ => ranges.push(next),
    }
}

/// The rows of `ranges`, which come in any order and may overlap, as ordered, disjoint ranges.
pub(crate) fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut merged = Vec::new();
    ranges.into_iter().for_each(|range| extend(&mut merged, range));
    merged
}

/// The rows of `wanted`, which are ordered by their starts, that the disjoint `known` have.
pub(crate) fn intersect(wanted: &[Range<u64>], known: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut kept = Vec::new();
    for range in wanted {
        let first = known.partition_point(|known| known.end <= range.start);
        for known in known[first..].iter().take_while(|known| known.start < range.end) {
            extend(&mut kept, range.start.max(known.start)..range.end.min(known.end));
        }
    }
    kept
}

/// The positions below `extent` that the ordered, disjoint `ranges` lack.
pub(crate) fn complement(ranges: &[Range<u64>], extent: u64) -> Vec<Range<u64>> {
    let starts = std::iter::once(0).chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([extent]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
}

/// `ranges` in blocks of `block_rows` rows.
pub(crate) fn cut(ranges: &[Range<u64>], block_rows: u64) -> Vec<Vec<Range<u64>>> {
    let (mut blocks, mut room) = (Vec::<Vec<Range<u64>>>::new(), 0);
    for mut rows in ranges.iter().cloned() {
        while !rows.is_empty() {
            if room == 0 {
                blocks.push(Vec::new());
                room = block_rows;
            }
            let (taken, last) = (room.min(rows.end - rows.start), blocks.len() - 1);
            blocks[last].push(rows.start..rows.start + taken);
            (rows.start, room) = (rows.start + taken, room - taken);
        }
    }
    blocks
}

/// For each row of ordered `ranges`, its place among the ordered `found`, or NULL if it is not there.
pub(crate) fn places(ranges: &[Range<u64>], found: &[u64]) -> UInt32Array {
    let mut found = found.iter().zip(0_u32..).peekable();
    let rows = ranges.iter().cloned().flatten();
    rows.map(|row| found.next_if(|(at, _)| **at == row).map(|(_, place)| place)).collect()
}
