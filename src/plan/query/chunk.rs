//! Matches a chunk of base rows with every joined member, and gathers their narrow columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use futures::FutureExt;
use lance_temporal::asof::Events;
use lance_temporal::gather::Gathered;

use super::derive::{self, Detail, Form};
use super::execution::Job;
use super::join::{Join, Method};
use crate::Result;
use crate::store::read::{Input, WIDE_BYTES, count};

/// Base rows to be filtered and matched together, as ordered ranges.
pub(super) type Block = Vec<Range<u64>>;

/// The rows of a block that passed the filter.
pub(super) enum Rows {
    All(Range<u64>),
    Some(Vec<u64>),
}

impl Rows {
    pub fn len(&self) -> usize {
        match self {
            Self::All(rows) => (rows.end - rows.start) as usize,
            Self::Some(positions) => positions.len(),
        }
    }

    /// The positions of some of them, counted from the first.
    pub fn ranges(&self, rows: Range<usize>) -> Vec<Range<u64>> {
        match self {
            Self::All(all) => {
                Vec::from_iter(Some(all.start + rows.start as u64..all.start + rows.end as u64))
            }
            Self::Some(positions) => positions[rows].iter().map(|&at| at..at + 1).collect(),
        }
    }
}

/// Some blocks with their matches. Its rows are those of `blocks`, one block after the other.
pub(super) struct Chunk {
    /// Each block's rows, none empty, and the place of its first in the chunk.
    pub blocks: Vec<(Rows, usize)>,
    /// For each join whose columns are still to be read, each row's matched position.
    pub matches: Vec<Vec<u64>>,
    /// For each projected column that is gathered already, its values.
    pub gathered: Vec<Option<Gathered>>,
    /// For each join, what it found besides its matches.
    pub details: Vec<Detail>,
    /// For each projected column that is computed and not just gathered, its values if it is narrow.
    pub derived: Vec<Option<ArrayRef>>,
    /// The rows that every inner join matched, unless all are.
    pub kept: Option<BooleanBuffer>,
}

pub(super) enum Outcome {
    Matched(Chunk),
    /// The chunk needs far more than its share of a right side: `share` of all its rows.
    TooSmall {
        share: f64,
    },
}

/// Matches `blocks` on up to `workers` threads. If `may_grow`, gives up rather than read many
/// right rows that later chunks would read again.
pub(super) async fn prepare(
    job: &Job,
    blocks: &[Block],
    workers: usize,
    may_grow: bool,
) -> Result<Outcome> {
    let bound = &job.bound;
    let mut chunk = Chunk {
        blocks: select(job, blocks).await?,
        matches: vec![Vec::new(); bound.joins.len()],
        gathered: vec![None; job.outputs.len()],
        details: bound.joins.iter().map(|_| Detail::None).collect(),
        derived: vec![None; job.outputs.len()],
        kept: None,
    };
    if chunk.blocks.is_empty() {
        return Ok(Outcome::Matched(chunk));
    }
    let scanned: u64 = blocks.iter().map(|block| count(block)).sum();

    // Members that share the base's key and time share one read of them.
    let mut left: Option<(usize, Vec<i32>, Vec<Vec<ArrayRef>>)> = None;
    for (index, join) in bound.joins.iter().enumerate().filter(|(index, _)| job.joined[*index]) {
        let inputs = join.left_inputs();
        let ids: Vec<i32> = inputs.iter().map(|input| input.field_id).collect();
        let (_, _, values) = match left
            .take()
            .filter(|(source, known, _)| (*source, known) == (join.left_source, &ids))
        {
            Some(known) => left.insert(known),
            None => left.insert((
                join.left_source,
                ids,
                left_values(job, &chunk, join, &inputs, workers).await?,
            )),
        };
        let (matches, detail) = match &join.method {
            Method::AsOf(asof) => {
                let events = values.iter().filter_map(|columns| columns.split_last());
                let probes =
                    asof.probes(events.map(|(times, keys)| Events {
                        times: times.clone(),
                        keys: keys.to_vec(),
                    }))?;
                let needed = asof.needed(&probes, &bound.group, &join.right, &job.sizes).await?;
                let rows: u64 =
                    needed.iter().map(|stretch| stretch.rows.end - stretch.rows.start).sum();
                if may_grow && job.sizes.is_wasteful(scanned, bound.rows(), rows, join.right.rows())
                {
                    return Ok(Outcome::TooSmall { share: rows as f64 / join.right.rows() as f64 });
                }
                asof.run(job, &chunk, index, &probes, needed, workers).boxed().await?
            }
            Method::ForeignKey(foreign) => {
                let lookup = foreign.lookup(&join.right, &job.sizes).await?;
                let found = values.iter().map(|keys| lookup.find(keys, keys[0].len()));
                (found.collect::<Result<Vec<_>, _>>()?.concat(), Detail::None)
            }
        };

        if join.inner {
            let so_far = chunk.kept.take().map(NullBuffer::new);
            chunk.kept = NullBuffer::union(
                so_far.as_ref(),
                detail.complete(&matches, join.offsets()).as_ref(),
            )
            .map(NullBuffer::into_inner);
        }
        if let Detail::Times(times, at) = &detail {
            chunk.gathered[*at] = Some(times.clone().into());
        }
        let all_gathered = gather_narrow(job, &mut chunk, index + 1, &matches, workers).await?;
        (chunk.matches[index], chunk.details[index]) = (matches, detail);
        let all_derived = derive::narrow(job, &mut chunk, index, workers).boxed().await?;
        if all_derived {
            chunk.details[index] = Detail::None;
        }
        if all_gathered
            && all_derived
            && !bound.joins.iter().any(|later| later.left_source == index + 1)
        {
            chunk.matches[index] = Vec::new();
        }
    }
    Ok(Outcome::Matched(chunk))
}

async fn select(job: &Job, blocks: &[Block]) -> Result<Vec<(Rows, usize)>> {
    let (mut selected, mut place) = (Vec::new(), 0);
    for block in blocks {
        let rows = match &job.bound.filter {
            None if block.len() == 1 => Rows::All(block[0].clone()),
            None => Rows::Some(block.iter().cloned().flatten().collect()),
            Some(filter) => match filter.select(&job.bound.base, block).await?[..] {
                [] => continue,
                ref all @ [first, .., last] if last - first + 1 == all.len() as u64 => {
                    Rows::All(first..last + 1)
                }
                ref some => Rows::Some(some.to_vec()),
            },
        };
        place += rows.len();
        let first = place - rows.len();
        selected.push((rows, first));
    }
    Ok(selected)
}

/// The values of `inputs` of a join's left side, for the chunk's rows, in consecutive batches.
async fn left_values(
    job: &Job,
    chunk: &Chunk,
    join: &Join,
    inputs: &[Input],
    workers: usize,
) -> Result<Vec<Vec<ArrayRef>>> {
    let at = async |positions: &[u64]| join.left.fetch_inputs(inputs, positions, workers).await;
    if let Some(earlier) = join.left_source.checked_sub(1) {
        return Ok(vec![at(&chunk.matches[earlier]).await?]);
    }
    if let Some(resampled) = &job.bound.resampled {
        return chunk.blocks.iter().map(|(rows, _)| resampled.events(rows)).collect();
    }
    let mut batches = Vec::new();
    for (rows, _) in &chunk.blocks {
        batches.push(match rows {
            Rows::All(rows) => {
                job.bound.base.read_inputs(inputs, std::slice::from_ref(rows)).await?
            }
            Rows::Some(positions) => at(positions).await?,
        });
    }
    Ok(batches)
}

/// Gathers the narrow projected columns of `source`, and says whether that was all of them. Wide
/// ones wait until their rows are emitted, so that a chunk's size does not depend on them.
async fn gather_narrow(
    job: &Job,
    chunk: &mut Chunk,
    source: usize,
    matches: &[u64],
    workers: usize,
) -> Result<bool> {
    let reader = job.bound.reader(source);
    let (mut narrow, mut widest, mut all) = (Vec::new(), 1, true);
    for (at, output) in job
        .outputs
        .iter()
        .enumerate()
        .filter(|(_, output)| output.source == source && matches!(output.form, Form::Plain))
        .filter(|(at, _)| chunk.gathered[*at].is_none())
    {
        let width = match output.column.fixed_width {
            _ if output.column.has_blobs => WIDE_BYTES,
            Some(bytes) => bytes,
            None => reader.width_at(&output.column, matches).await?,
        };
        if width < WIDE_BYTES {
            narrow.push(at);
            widest = widest.max(width);
        } else {
            all = false;
        }
    }
    let columns = narrow.iter().map(|&at| Arc::clone(&job.outputs[at].column)).collect();
    for (at, values) in
        narrow.into_iter().zip(reader.fetch(columns, widest, matches, workers).await?)
    {
        chunk.gathered[at] = Some(values);
    }
    Ok(all)
}
