//! Output columns that are more than the value of one matched row.
//!
//! Like plain ones, they are made for a whole chunk at once if they are narrow, and else batch by
//! batch as their rows are emitted.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Field;
use lance_temporal::gather::matched;
use lance_temporal::interpolate::{Around, Blend};
use lance_temporal::offsets::lists;
use lance_temporal::window::{Findings, Reduction};

use super::chunk::Chunk;
use super::execution::Job;
use super::join::Join;
use super::operator::Operator;
use super::plan::Output;
use crate::Result;
use crate::store::read::{Column, Input, Reader, WIDE_BYTES};

/// How an output's values come about.
#[derive(Clone)]
pub(super) enum Form {
    /// It is the base row's or the matched row's value.
    Plain,
    /// A key column or the time of a resampling, by its index among those.
    Grid(usize),
    /// A list of the values matched at each offset.
    Listed,
    /// Interpolated, and a list if the join has offsets.
    Blended(Arc<Blend>),
    /// Folded from a window's values.
    Reduced(Reduction, Input),
    /// The values of some of a window's rows.
    Picked(Pick, Input),
}

/// The right rows that a column is read at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pick {
    Matches,
    Around,
    First,
    Last,
    Window,
}

/// What a join found for a chunk, besides one position per probe.
pub(super) enum Detail {
    None,
    /// The matched times, and the projected column that they are.
    Times(ArrayRef, usize),
    Around(Around),
    /// With the projected column that each reduction is.
    Windows(Box<Findings>, Vec<usize>),
}

impl Form {
    pub fn is_aggregate(&self) -> bool {
        matches!(self, Self::Reduced(..) | Self::Picked(..))
    }

    fn pick(&self) -> Option<Pick> {
        match self {
            Self::Plain | Self::Grid(_) | Self::Reduced(..) => None,
            Self::Listed => Some(Pick::Matches),
            Self::Blended(_) => Some(Pick::Around),
            Self::Picked(pick, _) => Some(*pick),
        }
    }
}

impl Detail {
    /// The left rows that lack nothing at any offset, unless that is all of them.
    pub fn complete(&self, matches: &[u64], offsets: Option<usize>) -> Option<NullBuffer> {
        let probes = match self {
            Self::Around(around) => around.weights.iter().map(|weight| !weight.is_nan()).collect(),
            _ => matched(matches)?,
        };
        let Some(count) = offsets else { return Some(probes) };
        let whole = |first| probes.slice(first, count).null_count() == 0;
        Some((0..probes.len()).step_by(count).map(whole).collect())
    }
}

/// The columns that a join adds: the right's without its keys, or a window's aggregates.
pub(super) fn outputs(join: &Join, source: usize) -> Result<Vec<(Field, Output)>> {
    let blends = match join.asof().map(|asof| &asof.operator) {
        Some(Operator::Aggregate(aggregation)) => return aggregation.outputs(&join.prefix, source),
        Some(Operator::Interpolate(interpolation)) => &interpolation.blends[..],
        _ => &[],
    };
    let keys = join.right_keys().iter().filter(|key| key.is_top_level());
    let keys: Vec<_> = keys.map(|key| key.column.field.name()).collect();
    let output = |(at, column): (usize, &Arc<Column>)| {
        let mut values = new_empty_array(column.field.data_type());
        let mut field = column.field.as_ref().clone();
        let mut form = if join.offsets().is_some() { Form::Listed } else { Form::Plain };
        if let Some(blend) = blends.get(at).filter(|blend| !blend.is_idle()) {
            values = blend.apply(&values, &Around::default().mix(0..0, &[], &[]))?;
            form = Form::Blended(Arc::new(blend.clone()));
        }
        if join.offsets().is_some() {
            values = lists(values, &[])?;
            field = field.with_metadata(Default::default());
        }
        let field = field.with_name(format!("{}{}", join.prefix, column.field.name()));
        let field = field.with_data_type(values.data_type().clone()).with_nullable(true);
        Ok((field, Output { source, column: column.clone(), form }))
    };
    let columns = join.right.columns().iter().enumerate();
    columns.filter(|(_, column)| !keys.contains(&column.field.name())).map(output).collect()
}

/// Makes the narrow derived columns of join `index`, and says whether that was all of them.
pub(super) async fn narrow(
    job: &Job,
    chunk: &mut Chunk,
    index: usize,
    workers: usize,
) -> Result<bool> {
    if let Detail::Windows(found, columns) = &mut chunk.details[index] {
        columns
            .iter()
            .zip(found.reduced.drain(..))
            .for_each(|(&at, it)| chunk.derived[at] = Some(it));
    }
    let of_join = || (0..job.outputs.len()).filter(|&at| job.outputs[at].source == index + 1);
    let rows = 0..chunk.blocks.iter().map(|(rows, _)| rows.len()).sum();
    // The lists of overlapping windows can be far larger than the chunk, so they always wait.
    for pick in [Pick::Matches, Pick::Around, Pick::First, Pick::Last] {
        let (mut narrow, mut widest) = (Vec::new(), 1);
        for at in of_join().filter(|&at| job.outputs[at].form.pick() == Some(pick)) {
            let (positions, _) = picked(job, chunk, at, rows.clone());
            let width =
                width(job.bound.reader(index + 1), &job.outputs[at].column, positions).await?;
            if width < WIDE_BYTES {
                narrow.push(at);
                widest = widest.max(width);
            }
        }
        let made = make(job, chunk, &narrow, rows.clone(), widest, workers).await?;
        narrow.into_iter().zip(made).for_each(|(at, values)| chunk.derived[at] = Some(values));
    }
    Ok(of_join()
        .all(|at| chunk.derived[at].is_some() || matches!(job.outputs[at].form, Form::Plain)))
}

/// About the bytes of one right value of projected column `at`, and of each of some `rows`.
pub(super) async fn bytes(
    job: &Job,
    chunk: &Chunk,
    at: usize,
    rows: Range<usize>,
) -> Result<(u64, Vec<u64>)> {
    let (column, reader) = (&job.outputs[at].column, job.bound.reader(job.outputs[at].source));
    let (positions, spans) = picked(job, chunk, at, rows);
    let width = width(reader, column, positions).await?;
    if !column.has_blobs {
        let each = width + 2 * size_of::<u64>() as u64;
        return Ok((width, spans.map(|span| span.len() as u64 * each).collect()));
    }
    let sizes = reader.blob_bytes(column, positions).await?;
    Ok((width, spans.map(|span| sizes[span].iter().sum()).collect()))
}

/// Some `rows` of projected column `at`.
pub(super) async fn column(
    job: &Job,
    chunk: &Chunk,
    at: usize,
    rows: Range<usize>,
    width: u64,
) -> Result<ArrayRef> {
    match &chunk.derived[at] {
        Some(values) => Ok(values.slice(rows.start, rows.len())),
        None => Ok(make(job, chunk, &[at], rows, width, 1).await?.remove(0)),
    }
}

async fn width(reader: &Reader, column: &Column, positions: &[u64]) -> Result<u64> {
    match column.fixed_width {
        _ if column.has_blobs => Ok(WIDE_BYTES),
        Some(bytes) => Ok(bytes),
        None => reader.width_at(column, positions).await,
    }
}

type Spans<'a> = Box<dyn Iterator<Item = Range<usize>> + Send + 'a>;

/// Right positions, and which of them each of some `rows` of projected column `at` is made from.
fn picked<'a>(
    job: &Job,
    chunk: &'a Chunk,
    at: usize,
    rows: Range<usize>,
) -> (&'a [u64], Spans<'a>) {
    let (output, index) = (&job.outputs[at], job.outputs[at].source - 1);
    let offsets = job.bound.joins[index].offsets().unwrap_or(1);
    let (all, each) = match (&chunk.details[index], output.form.pick()) {
        (Detail::Windows(found, _), Some(Pick::Window)) => {
            let windows = found.covered.windows[rows].iter().cloned();
            return (&found.covered.positions, Box::new(windows));
        }
        (Detail::Windows(found, _), Some(Pick::First)) => (&found.first, 1),
        (Detail::Windows(found, _), _) => (&found.last, 1),
        (Detail::Around(around), Some(Pick::Around)) => (&around.pairs, 2 * offsets),
        _ => (&chunk.matches[index], offsets),
    };
    let spans = (0..rows.len()).map(move |row| row * each..(row + 1) * each);
    (&all[rows.start * each..rows.end * each], Box::new(spans))
}

/// Some `rows` of the projected `columns`, which have one source and one pick.
async fn make(
    job: &Job,
    chunk: &Chunk,
    columns: &[usize],
    rows: Range<usize>,
    width: u64,
    workers: usize,
) -> Result<Vec<ArrayRef>> {
    let outputs: Vec<&Output> = columns.iter().map(|&at| &job.outputs[at]).collect();
    let Some(first) = outputs.first() else { return Ok(Vec::new()) };
    let (index, join) = (first.source - 1, &job.bound.joins[first.source - 1]);
    let (positions, spans) = picked(job, chunk, columns[0], rows.clone());
    let (positions, lengths) = if first.form.pick() == Some(Pick::Window) {
        let spans: Vec<_> = spans.collect();
        let listed = spans.iter().flat_map(|span| &positions[span.clone()]).copied();
        (Cow::Owned(listed.collect()), Some(spans.iter().map(Range::len).collect()))
    } else {
        (Cow::Borrowed(positions), join.offsets().map(|count| vec![count; rows.len()]))
    };

    let offsets = join.offsets().unwrap_or(1);
    let probes = rows.start * offsets..rows.end * offsets;
    let turns;
    let mix = match (&first.form, &chunk.details[index], join.asof().map(|asof| &asof.operator)) {
        (Form::Blended(_), Detail::Around(around), Some(Operator::Interpolate(interpolation))) => {
            turns = interpolation.turns(&join.right, around, probes.clone(), workers).await?;
            Some(around.mix(probes.clone(), &chunk.matches[index][probes], &turns))
        }
        _ => None,
    };

    let columns = outputs.iter().map(|output| output.column.clone()).collect();
    let fetched = join.right.fetch(columns, width, &positions, workers).await?;
    let mut made = Vec::new();
    for (output, values) in outputs.iter().zip(fetched) {
        let values = values.slice(0..positions.len())?;
        let values = match (&output.form, &mix) {
            (Form::Blended(blend), Some(mix)) => blend.apply(&values, mix)?,
            (Form::Picked(_, input), _) => input.extract(values)?,
            _ => values,
        };
        made.push(match &lengths {
            Some(lengths) => lists(values, lengths)?,
            None => values,
        });
    }
    Ok(made)
}
