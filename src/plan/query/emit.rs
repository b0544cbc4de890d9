//! Turns one block of a matched chunk into batches, reading the base's and the wide columns.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter;
use futures::future::try_join_all;
use lance_temporal::NO_ROW;

use super::chunk::{Chunk, Rows};
use super::derive::{self, Form};
use super::execution::Job;
use crate::Result;
use crate::store::read::WIDE_BYTES;

/// One block of a chunk.
pub(super) struct Piece {
    pub chunk: Arc<Chunk>,
    pub block: usize,
    /// Which of the execution's blocks it is.
    pub number: u64,
}

/// A piece that is being emitted.
pub(super) struct Emitter {
    piece: Piece,
    /// The rows of each batch to come, counted from the block's first.
    batches: VecDeque<Range<usize>>,
    /// For each projected column that is read here, about the bytes of a value.
    widths: Vec<u64>,
}

impl Emitter {
    /// Cuts the piece into batches of a bounded number of bytes.
    pub async fn new(job: &Job, piece: Piece) -> Result<Self> {
        let all = 0..piece.rows().len();
        let mut widths = vec![0; job.outputs.len()];
        let (mut per_row, mut blob_bytes) = (0, None::<Vec<u64>>);
        let mut add_sizes = |sizes: Vec<u64>| {
            let total = blob_bytes.get_or_insert_with(|| vec![0; all.len()]);
            total
                .iter_mut()
                .zip(sizes)
                .for_each(|(total, size)| *total = total.saturating_add(size));
        };
        for (at, output) in
            job.outputs.iter().enumerate().filter(|(at, _)| piece.chunk.gathered[*at].is_none())
        {
            let reader = job.bound.reader(output.source);
            if !matches!(output.form, Form::Plain) {
                if output.source > 0 && piece.chunk.derived[at].is_none() {
                    let (width, sizes) =
                        derive::bytes(job, &piece.chunk, at, piece.in_chunk(all.clone())).await?;
                    add_sizes(sizes);
                    widths[at] = width;
                }
                continue;
            }
            if output.column.has_blobs {
                let positions = piece.positions(output.source, all.clone());
                let sizes = reader.blob_bytes(&output.column, &positions).await?;
                add_sizes(sizes);
                widths[at] = WIDE_BYTES;
            } else {
                widths[at] = match (output.source, piece.rows()) {
                    (0, Rows::All(rows)) => reader.width(&output.column, rows.clone()).await?,
                    (source, _) => {
                        let positions = piece.positions(source, all.clone());
                        reader.width_at(&output.column, &positions).await?
                    }
                };
            }
            per_row += widths[at];
        }
        let batches = cut(all.len(), per_row, blob_bytes.as_deref(), job.sizes.batch_bytes);
        Ok(Self { piece, batches, widths })
    }

    /// The next batch that has any rows.
    pub async fn next(&mut self, job: &Job) -> Result<Option<RecordBatch>> {
        while let Some(rows) = self.batches.pop_front() {
            let in_chunk = self.piece.in_chunk(rows.clone());
            let kept = self
                .piece
                .chunk
                .kept
                .as_ref()
                .map(|kept| kept.slice(in_chunk.start, in_chunk.len()));
            let length = kept.as_ref().map_or(rows.len(), |kept| kept.count_set_bits());
            if length == 0 {
                continue;
            }
            let this = &*self;
            let columns = (0..job.outputs.len()).map(|at| this.column(job, at, rows.clone()));
            let mut columns = try_join_all(columns).await?;
            if let Some(kept) = kept.filter(|_| length < rows.len()).map(BooleanArray::from) {
                columns =
                    columns.iter().map(|column| filter(column, &kept)).collect::<Result<_, _>>()?;
            }
            let options = RecordBatchOptions::new().with_row_count(Some(length));
            return Ok(Some(RecordBatch::try_new_with_options(
                job.schema.clone(),
                columns,
                &options,
            )?));
        }
        Ok(None)
    }

    async fn column(&self, job: &Job, at: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let Some(resampled) = &job.bound.resampled else { return self.values(job, at, rows).await };
        let (output, ticks) = (&job.outputs[at], self.piece.rows().ranges(rows.clone()));
        match output.form {
            Form::Grid(input) => resampled.values(input, &ticks),
            _ => resampled.graft(&output.column, self.values(job, at, rows).await?, &ticks),
        }
    }

    async fn values(&self, job: &Job, at: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let (piece, output, width) = (&self.piece, &job.outputs[at], self.widths[at]);
        if !matches!(output.form, Form::Plain) {
            return derive::column(job, &piece.chunk, at, piece.in_chunk(rows), width).await;
        }
        if let Some(gathered) = &piece.chunk.gathered[at] {
            return Ok(gathered.slice(piece.in_chunk(rows))?);
        }
        let reader = job.bound.reader(output.source);
        if let (0, Rows::All(all)) = (output.source, piece.rows())
            && (width < WIDE_BYTES || piece.chunk.kept.is_none())
        {
            let range = all.start + rows.start as u64..all.start + rows.end as u64;
            return reader.read(&output.column, &[range]).await;
        }
        let positions = piece.positions(output.source, rows);
        let fetched = reader.fetch(vec![output.column.clone()], width, &positions, 1).await?;
        Ok(fetched[0].slice(0..positions.len())?)
    }
}

impl Piece {
    /// The position in the base of each row; none for a row that is left out.
    pub fn base_positions(&self) -> Vec<u64> {
        self.positions(0, 0..self.rows().len())
    }

    fn rows(&self) -> &Rows {
        &self.chunk.blocks[self.block].0
    }

    fn in_chunk(&self, rows: Range<usize>) -> Range<usize> {
        let first = self.chunk.blocks[self.block].1;
        first + rows.start..first + rows.end
    }

    /// The positions in `source` of some of the block's rows; none for a row that is left out.
    fn positions(&self, source: usize, rows: Range<usize>) -> Vec<u64> {
        let in_chunk = self.in_chunk(rows.clone());
        let mut positions = match (source.checked_sub(1), self.rows()) {
            (Some(join), _) => self.chunk.matches[join][in_chunk.clone()].to_vec(),
            (None, Rows::Some(positions)) => positions[rows].to_vec(),
            (None, Rows::All(all)) => {
                (all.start + rows.start as u64..all.start + rows.end as u64).collect()
            }
        };
        if let Some(kept) = &self.chunk.kept {
            let dropped = !&kept.slice(in_chunk.start, in_chunk.len());
            dropped.set_indices().for_each(|row| positions[row] = NO_ROW);
        }
        positions
    }
}

/// Cuts `rows` rows, each of `per_row` bytes and its `extra`, into runs of about `limit` bytes.
fn cut(rows: usize, per_row: u64, extra: Option<&[u64]>, limit: u64) -> VecDeque<Range<usize>> {
    let Some(extra) = extra else {
        let step = (limit / per_row.max(1)).max(1) as usize;
        return (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect();
    };
    let (mut batches, mut start, mut bytes) = (VecDeque::new(), 0, 0_u64);
    for (row, extra) in extra.iter().enumerate() {
        bytes = bytes.saturating_add(per_row).saturating_add(*extra);
        if bytes >= limit || row + 1 == rows {
            batches.push_back(start..row + 1);
            (start, bytes) = (row + 1, 0);
        }
    }
    batches
}
