//! Fetches the values at matched positions: narrow columns by ranges, wide ones row by row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt64Type};
use futures::FutureExt;
use futures::future::try_join_all;
use lance_temporal::gather::{Gather, Gathered, Read};

use super::{Column, FRAGMENTS_AT_ONCE, Reader, concatenated};
use crate::base::parallel::fold_in_parallel;
use crate::store::storage::contained;
use crate::{Result, ResultExt};

/// Lance stores values of this size or more so that each can be read alone.
pub(crate) const WIDE_BYTES: u64 = 256;
/// Lance decodes narrow values in blocks of about this size, so a shorter gap saves nothing.
const GAP_BYTES: u64 = 8 << 10;
/// The most that one read of one column decodes.
const READ_BYTES: u64 = 16 << 20;
const READ_ROWS: u64 = 1 << 16;

/// How many rows that nobody wants are read, rather than skipped, between values of `width` bytes.
pub(super) fn gap_rows(width: u64) -> u64 {
    if width < WIDE_BYTES { GAP_BYTES / width.max(4) } else { 0 }
}

impl Reader {
    /// The values of `columns`, none wider than `width`, at `positions`.
    pub async fn fetch(
        self: &Arc<Self>,
        columns: Vec<Arc<Column>>,
        width: u64,
        positions: &[u64],
        workers: usize,
    ) -> Result<Vec<Gathered>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let gap = gap_rows(width);
        let limit = (READ_BYTES / width.max(1)).clamp(1, READ_ROWS);
        let job = Arc::new((self.clone(), columns, Gather::new(positions, gap, limit)));
        let (_, columns, gather) = &*job;

        let shared = job.clone();
        let read = move |mut done: Vec<(usize, Vec<ArrayRef>)>, index: usize| {
            let job = shared.clone();
            async move {
                let (reader, columns, gather) = &*job;
                let read = &gather.reads[index];
                let pick = |column| reader.pick(column, read);
                done.push((
                    index,
                    try_join_all(columns.iter().map(AsRef::as_ref).map(pick)).await?,
                ));
                Ok(done)
            }
            .boxed()
        };
        let mut done =
            fold_in_parallel(gather.reads.len(), workers, Vec::new, read).await?.concat();
        done.sort_unstable_by_key(|(index, _)| *index);

        // Last column first, so that each one's pieces are freed as soon as it is whole.
        let mut gathered = Vec::with_capacity(columns.len());
        for column in columns.iter().rev() {
            let picked: Vec<ArrayRef> = done.iter_mut().filter_map(|(_, row)| row.pop()).collect();
            gathered.push(gather.assemble(&picked, column.field.data_type())?);
        }
        gathered.reverse();
        Ok(gathered)
    }

    /// The values that `read` wants of `column`.
    async fn pick(&self, column: &Column, read: &Read) -> Result<ArrayRef> {
        if let (Some(picks), [(index, rows)]) =
            (read.ordered_picks(), &self.by_fragment(&read.rows)[..])
        {
            self.read_ahead(column, &read.rows);
            let picked = self.fragment(*index).pick(column, rows, picks).await;
            if let Some(values) = picked.context(|| self.reading(column))? {
                return Ok(values);
            }
        }
        Ok(read.pick(&self.read(column, &read.rows).await?)?)
    }

    /// The size of the blobs at each of `positions`.
    pub async fn blob_bytes(&self, column: &Column, positions: &[u64]) -> Result<Vec<u64>> {
        let gather = Gather::new(positions, 0, READ_ROWS);
        let mut picked = Vec::new();
        for read in &gather.reads {
            let sizes = self.blob_bytes_in(column, &read.rows).await;
            picked.push(read.pick(&sizes.context(|| self.reading(column))?)?);
        }
        let sizes = gather.assemble(&picked, &DataType::UInt64)?.slice(0..positions.len())?;
        Ok(sizes.as_primitive::<UInt64Type>().iter().map(Option::unwrap_or_default).collect())
    }

    async fn blob_bytes_in(&self, column: &Column, rows: &[Range<u64>]) -> Result<ArrayRef> {
        let mut sizes = Vec::new();
        for parts in self.by_fragment(rows).chunks(FRAGMENTS_AT_ONCE) {
            let mut reads = Vec::new();
            for (index, ranges) in parts {
                let fragment = self.fragment(*index);
                reads.push(async move { fragment.blob_bytes(column, ranges).await }.boxed());
            }
            sizes.extend(contained(try_join_all(reads)).await?);
        }
        concatenated(&sizes)
    }
}
