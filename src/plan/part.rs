//! Parts of a plan, named by the positions of their base rows, and rows picked by their number.
//!
//! A part reads what its own rows need: the summaries turn its keys and times into ranges of each
//! right side, with the margin in which a match can lie. A position means the same row in every
//! process that plans the same query at the same group versions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use super::Plan;
use crate::exec::column::{cut_by_bytes, value_bytes};
use crate::exec::positions::{cumulative, cut, extend, intersect, merged, nth};
use crate::store::read::count;
use crate::{Error, Resources, Result};

/// The most bytes in one batch of rows that are taken. Offsets into an array have 32 bits.
const MAX_TAKEN_BYTES: u64 = 256 << 20;

/// Which position each row of a plan has.
pub(super) struct Numbering {
    positions: Vec<Range<u64>>,
    /// For each range, how many rows there are up to its end.
    ends: Vec<u64>,
}

impl Plan {
    /// The rows of this plan that stem from the base rows at `positions`, in the base's order.
    pub fn within(&self, positions: &[Range<u64>]) -> Self {
        let part = Some(intersect(&merged(positions.to_vec()), &self.candidates()).into());
        Self { part, numbering: Arc::default(), ..self.clone() }
    }

    /// Arguments for [`Self::within`] that share the plan's rows evenly among at most `parts`
    /// parts, in order.
    pub fn split(&self, parts: usize) -> Vec<Vec<Range<u64>>> {
        let candidates = self.candidates();
        cut(&candidates, count(&candidates).div_ceil(parts.max(1) as u64))
    }

    /// The number of rows, where that is known without reading any.
    pub fn row_count(&self) -> Option<u64> {
        self.branches.iter().all(|branch| branch.is_dense).then(|| self.row_estimate())
    }

    /// The positions of the base rows that give a row, in order. Unless [`Self::row_count`] is
    /// known, this runs the filters and the inner joins.
    pub fn positions(&self, resources: Resources) -> BoxFuture<'_, Result<Vec<Range<u64>>>> {
        Box::pin(async move {
            if self.row_count().is_some() {
                return Ok(self.candidates());
            }
            let (execution, starts) = self.execution(&[], resources)?;
            let (mut cursor, mut ranges) = (execution.cursor(), Vec::new());
            while let Some(rows) = cursor.next_rows().await? {
                let start = starts[rows.branch];
                for own in rows.positions.to_ranges() {
                    extend(&mut ranges, start + own.start..start + own.end);
                }
                // Local reads never wait, so this is where a cancellation gets its chance.
                tokio::task::yield_now().await;
            }
            Ok(ranges)
        })
    }

    /// The number of rows. The first call of this or of [`Self::take`] finds [`Self::positions`].
    pub fn count(&self, resources: Resources) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move { Ok(self.numbering(resources).await?.rows()) })
    }

    /// The columns at `projection` of the rows with the numbers `rows`, in that order. Only they
    /// and their matches are read.
    pub fn take<'a>(
        &'a self,
        rows: &'a [u64],
        projection: &'a [usize],
        resources: Resources,
    ) -> BoxFuture<'a, Result<Vec<RecordBatch>>> {
        Box::pin(async move {
            let numbering = self.numbering(resources).await?;
            if let Some(row) = rows.iter().find(|&&row| row >= numbering.rows()) {
                let remedy = format!("there are {} rows", numbering.rows());
                return Err(Error::invalid(format!("row {row}"), "is out of range", remedy));
            }
            let mut distinct = rows.to_vec();
            distinct.sort_unstable();
            distinct.dedup();
            let positions =
                distinct.iter().map(|&row| nth(&numbering.positions, &numbering.ends, row));
            let part = self.within(&positions.map(|at| at..at + 1).collect::<Vec<_>>());
            let batches = part.execute(projection, resources).await?.cursor().into_stream();
            let batches: Vec<RecordBatch> = batches.try_collect().await?;
            if distinct == rows {
                return Ok(batches);
            }
            in_order(&batches, rows.iter().map(|row| distinct.partition_point(|it| it < row)))
        })
    }

    async fn numbering(&self, resources: Resources) -> Result<&Numbering> {
        let number = || async {
            let positions = self.positions(resources).await?;
            Ok(Numbering { ends: cumulative(&positions), positions })
        };
        self.numbering.get_or_try_init(number).await
    }

    /// The positions that may have a row.
    pub(super) fn candidates(&self) -> Vec<Range<u64>> {
        match &self.part {
            Some(part) => part.to_vec(),
            None => self.branches.iter().flat_map(|branch| branch.candidates()).collect(),
        }
    }
}

impl Numbering {
    fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }
}

/// The rows of `batches` that have the numbers in `order`.
fn in_order(
    batches: &[RecordBatch],
    order: impl Iterator<Item = usize>,
) -> Result<Vec<RecordBatch>> {
    let mut places = Vec::new();
    for (number, batch) in batches.iter().enumerate() {
        let rows: Vec<_> = (0..batch.num_rows()).map(|row| row..row + 1).collect();
        let bytes: Vec<_> = batch.columns().iter().map(|it| value_bytes(it, &rows)).collect();
        let bytes_of = |row: usize| bytes.iter().map(|column| column[row]).sum::<u64>();
        places.extend((0..rows.len()).map(|row| ((number, row), bytes_of(row))));
    }
    let wanted = order.map(|row| places.get(row).copied()).collect::<Option<Vec<_>>>();
    let wanted = wanted.ok_or_else(|| Error::Internal("a row that was taken is gone".into()))?;
    let (indices, bytes): (Vec<_>, Vec<u64>) = wanted.into_iter().unzip();
    let batches: Vec<_> = batches.iter().collect();
    let runs = cut_by_bytes(bytes.into_iter(), MAX_TAKEN_BYTES).into_iter();
    runs.map(|run| Ok(interleave_record_batch(&batches, &indices[run])?)).collect()
}
