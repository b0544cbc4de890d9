//! How much memory the rows of a column take, and where that cuts them into batches.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;
use futures::future::BoxFuture;

use super::Column;
use crate::Result;
use crate::store::read::fixed_width;

/// What an item of a list takes before it is read: its index and its position.
const ITEM_BYTES: u64 = 16;
/// DuckDB's vectors have this many rows, so a longer batch is a multiple of it.
const VECTOR_ROWS: usize = 2048;

/// The bytes of each of some rows.
#[derive(Default)]
pub(crate) struct RowBytes {
    each: u64,
    /// What each takes besides, if they differ.
    extra: Option<Vec<u64>>,
}

impl RowBytes {
    pub fn uniform(each: u64) -> Self {
        Self { each, extra: None }
    }

    pub fn listed(bytes: Vec<u64>) -> Self {
        Self { each: 0, extra: Some(bytes) }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.each = self.each.saturating_add(other.each);
        match (&mut self.extra, other.extra) {
            (_, None) => {}
            (None, theirs) => self.extra = theirs,
            (Some(ours), Some(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(a, b)| *a = a.saturating_add(b));
            }
        }
    }

    pub(super) fn of(&self, rows: Range<usize>) -> u64 {
        let extra = self.extra.iter().flat_map(|extra| &extra[rows.clone()]);
        extra.fold(self.each.saturating_mul(rows.len() as u64), |sum, it| sum.saturating_add(*it))
    }

    /// Cuts `rows` rows into runs of about `limit` bytes.
    pub(super) fn cut(&self, rows: usize, limit: u64) -> VecDeque<Range<usize>> {
        match &self.extra {
            Some(extra) => cut_by_bytes(extra.iter().map(|it| it.saturating_add(self.each)), limit),
            None => {
                let step = (limit / self.each.max(1)).max(1) as usize;
                let step = if step > VECTOR_ROWS { step - step % VECTOR_ROWS } else { step };
                (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect()
            }
        }
    }
}

/// Cuts rows that take `bytes` into runs of about `limit` bytes.
pub(crate) fn cut_by_bytes(
    bytes: impl ExactSizeIterator<Item = u64>,
    limit: u64,
) -> VecDeque<Range<usize>> {
    let (mut runs, mut start, mut total, rows) = (VecDeque::new(), 0, 0_u64, bytes.len());
    for (row, bytes) in bytes.enumerate() {
        total = total.saturating_add(bytes);
        if total >= limit || row + 1 == rows {
            runs.push_back(start..row + 1);
            (start, total) = (row + 1, 0);
        }
    }
    runs
}

impl Column {
    /// What each row of a slice takes once it is advanced, or exactly if it is loaded.
    pub(super) fn bytes(&self) -> BoxFuture<'_, Result<RowBytes>> {
        Box::pin(async move {
            Ok(match self {
                // These are in memory already, so it does not matter which of them are large.
                Self::Ready(values) => {
                    let total = value_bytes(values, std::slice::from_ref(&(0..values.len())))[0];
                    RowBytes::uniform(total / values.len().max(1) as u64)
                }
                Self::Stored(column, positions) => column.bytes(positions).await?,
                Self::Picked(inner, indices) => {
                    let values = inner.values()?;
                    if let Some(width) = fixed_width(values.data_type()) {
                        return Ok(RowBytes::uniform(width));
                    }
                    let row = |at: Option<u32>| at.map_or(0..0, |at| at as usize..at as usize + 1);
                    let rows: Vec<_> = indices.iter().map(row).collect();
                    RowBytes::listed(value_bytes(&values, &rows))
                }
                Self::Lists(items, spans) => {
                    let items = match spans.is_packed {
                        true => items.bytes().await?,
                        false => RowBytes::uniform(ITEM_BYTES),
                    };
                    RowBytes::listed(spans.each().map(|span| items.of(span)).collect())
                }
                Self::Mapped(inputs, ..) => {
                    let mut all = RowBytes::default();
                    for input in inputs {
                        all.add(input.bytes().await?);
                    }
                    all
                }
            })
        })
    }
}

/// The bytes that a copy of each of some runs of rows of `values` takes.
pub(crate) fn value_bytes(values: &dyn Array, runs: &[Range<usize>]) -> Vec<u64> {
    fn inner<O: OffsetSizeTrait>(offsets: &[O], runs: &[Range<usize>]) -> Vec<Range<usize>> {
        runs.iter().map(|run| offsets[run.start].as_usize()..offsets[run.end].as_usize()).collect()
    }
    let lengths = |runs: Vec<Range<usize>>| runs.iter().map(|run| run.len() as u64).collect();
    // A dictionary's or a view's values are shared by its copies.
    let own = fixed_width(values.data_type()).unwrap_or(size_of::<u64>() as u64);
    let parts: Vec<Vec<u64>> = match values.data_type() {
        fixed if fixed_width(fixed).is_some() => Vec::new(),
        DataType::Utf8 => vec![lengths(inner(values.as_string::<i32>().value_offsets(), runs))],
        DataType::LargeUtf8 => {
            vec![lengths(inner(values.as_string::<i64>().value_offsets(), runs))]
        }
        DataType::Binary => vec![lengths(inner(values.as_binary::<i32>().value_offsets(), runs))],
        DataType::LargeBinary => {
            vec![lengths(inner(values.as_binary::<i64>().value_offsets(), runs))]
        }
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            vec![value_bytes(lists.values(), &inner(lists.value_offsets(), runs))]
        }
        DataType::LargeList(_) => {
            let lists = values.as_list::<i64>();
            vec![value_bytes(lists.values(), &inner(lists.value_offsets(), runs))]
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            vec![value_bytes(maps.entries(), &inner(maps.value_offsets(), runs))]
        }
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            let items: Vec<_> = runs.iter().map(|run| run.start * size..run.end * size).collect();
            vec![value_bytes(values.as_fixed_size_list().values(), &items)]
        }
        DataType::Struct(_) => {
            values.as_struct().columns().iter().map(|child| value_bytes(child, runs)).collect()
        }
        _ => Vec::new(),
    };
    let mut bytes: Vec<u64> = runs.iter().map(|run| own * run.len() as u64).collect();
    for part in parts {
        bytes.iter_mut().zip(part).for_each(|(bytes, more)| *bytes += more);
    }
    bytes
}
