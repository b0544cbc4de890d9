//! Turns matched row positions into reads, and the values read into output columns.
//!
//! ```text
//! positions  7 7 - 900 2          (- is no match)
//! reads      rows 0..8, pick 7 7 2  |  rows 896..904, pick 4
//! order      0 1 - 3 2            (into the picked values, one after the other)
//! ```
//!
//! Positions that are already in order need no last step: each read picks its share of the output.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;

use crate::{NO_ROW, Result};

/// Rows to read together, and which of them to keep.
#[derive(Debug)]
pub struct Read {
    /// Ordered and disjoint.
    pub rows: Vec<Range<u64>>,
    picks: UInt32Array,
    ordered: bool,
}

impl Read {
    /// The places of the wanted values among [`Self::rows`], if they never decrease. That holds
    /// under their NULLs too.
    pub fn ordered_picks(&self) -> Option<&UInt32Array> {
        self.ordered.then_some(&self.picks)
    }

    /// The wanted values out of `values`, which holds all of [`Self::rows`].
    pub fn pick(&self, values: &dyn Array) -> Result<ArrayRef> {
        Ok(take(values, &self.picks, None)?)
    }
}

/// How to fetch the values at some positions.
#[derive(Debug)]
pub struct Gather {
    pub reads: Vec<Read>,
    /// Where each output row is among the picked values, unless they are in output order.
    order: Option<UInt32Array>,
    rows: usize,
}

impl Gather {
    /// Plans for fewer than 2^32 `positions`, in any order, some of which may be [`NO_ROW`].
    ///
    /// Unwanted rows are read along where the gap between two wanted ones is at most `gap`.
    /// One read covers about `limit` rows at most.
    pub fn new(positions: &[u64], gap: u64, limit: u64) -> Self {
        let rows = positions.len();
        let nulls = matched(positions);
        if let Some(reads) = plan_ordered(positions, gap, limit, nulls.as_ref()) {
            return Self { reads, order: None, rows };
        }
        let (reads, order) = plan_dense(positions, gap, limit).unwrap_or_else(|| {
            let mut pairs: Vec<(u64, u32)> = positions.iter().copied().zip(0..).collect();
            pairs.retain(|&(position, _)| position != NO_ROW);
            pairs.sort_unstable_by_key(|&(position, _)| position);
            let mut order = vec![0; rows];
            (0..).zip(&pairs).for_each(|(at, &(_, row))| order[row as usize] = at);
            let sorted: Vec<u64> = pairs.into_iter().map(|(position, _)| position).collect();
            (plan_ordered(&sorted, gap, limit, None).unwrap_or_default(), order)
        });
        Self { reads, order: Some(UInt32Array::new(order.into(), nulls)), rows }
    }

    /// One column, from what each read picked.
    pub fn assemble(&self, picked: &[ArrayRef], data_type: &DataType) -> Result<Gathered> {
        let values = match picked {
            [] => new_null_array(data_type, self.rows),
            [only] => only.clone(),
            _ => concat(&picked.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        Ok(Gathered { values, order: self.order.clone() })
    }
}

/// A gathered column. Putting it in output order is left to [`Self::slice`], piece by piece.
#[derive(Clone, Debug)]
pub struct Gathered {
    values: ArrayRef,
    order: Option<UInt32Array>,
}

impl From<ArrayRef> for Gathered {
    /// Values that are in output order.
    fn from(values: ArrayRef) -> Self {
        Self { values, order: None }
    }
}

impl Gathered {
    /// The values, and where each output row is among them unless they are in output order.
    pub fn into_parts(self) -> (ArrayRef, Option<UInt32Array>) {
        (self.values, self.order)
    }

    /// The values of some output rows; NULL where nothing matched.
    pub fn slice(&self, rows: Range<usize>) -> Result<ArrayRef> {
        Ok(match &self.order {
            None => self.values.slice(rows.start, rows.len()),
            Some(order) => take(&self.values, &order.slice(rows.start, rows.len()), None)?,
        })
    }
}

/// Which of `positions` are rows, unless all are.
pub fn matched(positions: &[u64]) -> Option<NullBuffer> {
    let valid = BooleanBuffer::collect_bool(positions.len(), |row| positions[row] != NO_ROW);
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

/// Each row among `positions` once, in order, and where each of `positions` is among those, unless
/// that is its own place. A value that many rows match is then read and held only once.
pub fn distinct(positions: &[u64]) -> (Vec<u64>, Option<UInt32Array>) {
    let nulls = matched(positions);
    if nulls.is_none() && positions.is_sorted_by(|a, b| a < b) {
        return (positions.to_vec(), None);
    }
    let wanted = positions.iter().copied().filter(|&position| position != NO_ROW);
    let order = |place: &dyn Fn(u64) -> u32| {
        let places = positions.iter().map(|&at| if at == NO_ROW { 0 } else { place(at) });
        Some(UInt32Array::new(places.collect(), nulls.clone()))
    };
    let Range { start, end } = extent(positions);
    let words = (end - start).div_ceil(64);
    if words > positions.len() as u64 {
        let mut rows: Vec<u64> = wanted.collect();
        rows.sort_unstable();
        rows.dedup();
        let order = order(&|at| rows.partition_point(|&row| row < at) as u32);
        return (rows, order);
    }

    // Rows that lie close together are marked in a bitmap, and counted instead of sorted.
    let bit = |at: u64| (((at - start) / 64) as usize, 1_u64 << ((at - start) % 64));
    let mut marks = vec![0_u64; words as usize];
    wanted.map(bit).for_each(|(word, bit)| marks[word] |= bit);
    let (mut rows, mut before) = (Vec::new(), Vec::with_capacity(marks.len()));
    for (word, mut bits) in (0_u64..).zip(marks.iter().copied()) {
        before.push(rows.len() as u32);
        while bits != 0 {
            rows.push(start + 64 * word + u64::from(bits.trailing_zeros()));
            bits &= bits - 1;
        }
    }
    let place = |at: u64| {
        let (word, bit) = bit(at);
        before[word] + (marks[word] & (bit - 1)).count_ones()
    };
    (rows, order(&place))
}

/// The rows from the least of `positions` to the greatest.
pub fn extent(positions: &[u64]) -> Range<u64> {
    // NO_ROW is the greatest position, and the least once one is added to it.
    let cover = |(start, end): (u64, u64), &at: &u64| (start.min(at), end.max(at.wrapping_add(1)));
    let (start, end) = positions.iter().fold((NO_ROW, 0), cover);
    start.min(end)..end
}

/// Reads for positions that never decrease; `None` if they do. An unmatched row joins the read
/// that is open, as a NULL pick.
fn plan_ordered(
    positions: &[u64],
    gap: u64,
    limit: u64,
    nulls: Option<&NullBuffer>,
) -> Option<Vec<Read>> {
    let Some(&opening) = positions.iter().find(|&&position| position != NO_ROW) else {
        return Some(Vec::new());
    };
    let mut picks = vec![0_u32; positions.len()];
    let mut reads: Vec<(Vec<Range<u64>>, usize)> = Vec::new();
    let mut ranges = Vec::new();
    // The open range starts at `start`, has reached `last`, and has `before` rows ahead of it.
    let (mut start, mut last, mut before) = (opening, opening, 0);
    for (row, (&position, pick)) in positions.iter().zip(&mut picks).enumerate() {
        let position = std::hint::select_unpredictable(position == NO_ROW, last, position);
        if position.wrapping_sub(last) > gap + 1 || before + (position - start) >= limit {
            if position < last {
                return None;
            }
            ranges.push(start..last + 1);
            before += last + 1 - start;
            if before + gap + 1 >= limit {
                reads.push((std::mem::take(&mut ranges), row));
                before = 0;
            }
            start = position;
        }
        last = position;
        *pick = (before + (position - start)) as u32;
    }
    ranges.push(start..last + 1);
    reads.push((ranges, positions.len()));

    let picks = UInt32Array::new(picks.into(), nulls.cloned());
    let mut from = 0;
    let read = |(rows, to): (Vec<Range<u64>>, usize)| {
        let picks = picks.slice(from, to - from);
        from = to;
        Read { rows, picks, ordered: true }
    };
    Some(reads.into_iter().map(read).collect())
}

/// Reads for unordered positions that lie so close that all rows between them are read anyway.
/// They are dealt into blocks instead of sorted.
fn plan_dense(positions: &[u64], gap: u64, limit: u64) -> Option<(Vec<Read>, Vec<u32>)> {
    let wanted = || positions.iter().copied().filter(|&position| position != NO_ROW);
    let (first, last, count) = wanted().fold((u64::MAX, 0, 0_u64), |(first, last, count), at| {
        (first.min(at), last.max(at), count + 1)
    });
    if last.checked_sub(first)? > count.saturating_mul(gap / 4) {
        return None;
    }
    let shift = limit.max(1).ilog2();
    let block_of = |position: u64| ((position - first) >> shift) as usize;
    let mut starts = vec![0_u32; block_of(last) + 2];
    wanted().for_each(|position| starts[block_of(position) + 1] += 1);
    (1..starts.len()).for_each(|block| starts[block] += starts[block - 1]);

    let mut next = starts.clone();
    let (mut picks, mut order) = (vec![0_u32; count as usize], vec![0; positions.len()]);
    for (&position, place) in positions.iter().zip(&mut order).filter(|(at, _)| **at != NO_ROW) {
        let next = &mut next[block_of(position)];
        picks[*next as usize] = ((position - first) & ((1 << shift) - 1)) as u32;
        *place = *next;
        *next += 1;
    }
    let picks = UInt32Array::from(picks);
    let blocks = (0_u64..).zip(starts.windows(2)).filter(|(_, ends)| ends[0] < ends[1]);
    let reads = blocks.map(|(block, ends)| {
        let start = first + (block << shift);
        let rows = start..(last + 1).min(start + (1 << shift));
        Read {
            ordered: false,
            rows: vec![rows],
            picks: picks.slice(ends[0] as usize, (ends[1] - ends[0]) as usize),
        }
    });
    Some((reads.collect(), order))
}
