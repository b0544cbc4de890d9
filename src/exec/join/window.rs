//! A window: aggregates of the right rows in a span of time around each left row.
//!
//! It reaches exactly that span. Only `list` holds the rows in it.

use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use lance_temporal::asof::RowRange;
use lance_temporal::window::{Findings, Frame, Reduction, Wanted, Windows};

use super::known;
use super::side::Reading;
use super::temporal::Indexed;
use super::{LeftRows, Matcher, Matches, Temporal};
use crate::base::options::{Aggregate, Function, WindowOptions};
use crate::exec::column::{Column, Spans};
use crate::exec::positions::Positions;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, Input, Relation};
use crate::store::read::{WIDE_BYTES, fixed_width};
use crate::{Result, ResultExt};

/// What the kernel holds of a left row's window, and of one aggregate's slots on one thread.
pub(super) const WINDOW_BYTES: u64 = 64;
const SLOT_BYTES: u64 = 96;
/// What it holds of a row in a window, where the rows themselves are wanted.
pub(super) const COVERED_BYTES: u64 = 96;
/// Blobs can have any size, so few are read at once.
const BLOBS_PER_READ: u64 = 16;

/// How an aggregate comes about.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// It is folded from the window's values.
    Reduced(Reduction),
    First,
    Last,
    List,
}

pub(super) struct Window {
    temporal: Temporal,
    frame: Frame,
    aggregates: Vec<(Method, Input)>,
    columns: Vec<Attribute>,
}

impl Window {
    pub fn bind(temporal: Temporal, options: &WindowOptions, prefix: &str) -> Result<Self> {
        let (side, mut aggregates, mut columns) = (&temporal.right, Vec::new(), Vec::new());
        for aggregate in options.aggregates.clone().unwrap_or_else(|| vec![Aggregate::COUNT_ROWS]) {
            let about = || format!("in the aggregate {aggregate}");
            // Every row in a window has a time, so counting those counts the rows.
            let input = match &aggregate.column {
                Some(name) => side.relation.input(name).context(about)?,
                None => side.events.time.clone(),
            };
            let method = match aggregate.function {
                Function::Count => Method::Reduced(Reduction::Count),
                Function::Sum => Method::Reduced(Reduction::Sum),
                Function::Avg => Method::Reduced(Reduction::Mean),
                Function::Min => Method::Reduced(Reduction::Min),
                Function::Max => Method::Reduced(Reduction::Max),
                Function::Stddev => Method::Reduced(Reduction::StandardDeviation),
                Function::First => Method::First,
                Function::Last => Method::Last,
                Function::List => Method::List,
            };
            let (name, values) = (aggregate.name(prefix), side.relation.attribute(&input.path));
            columns.push(match method {
                Method::Reduced(reduction) => {
                    let data_type = reduction.data_type(&input.label, &input.data_type);
                    Attribute::computed(name, data_type.context(about)?)
                }
                Method::First | Method::Last => {
                    values.with(|it| it.with_name(name).with_nullable(true))
                }
                Method::List => values.with(|it| {
                    Field::new(name, DataType::new_list(it.data_type().clone(), true), true)
                }),
            });
            aggregates.push((method, input));
        }
        let frame = Frame::of(&side.axis, options.closed.unwrap_or_default());
        Ok(Self { temporal, frame, aggregates, columns })
    }

    /// The right's columns that those of `wanted` with `method` are picked from.
    fn picked(&self, wanted: &[ColumnPath], method: Method) -> Vec<ColumnPath> {
        let source = |column: &ColumnPath| {
            let (its, input) = &self.aggregates[column.index];
            (*its == method).then(|| input.path.then(&column.fields))
        };
        wanted.iter().filter_map(source).collect()
    }

    /// What the kernel is to find for `wanted`, and what it is fed for that from the `needed` rows.
    async fn request(
        &self,
        task: &Task,
        wanted: &[ColumnPath],
        needed: &[RowRange],
    ) -> Result<(Wanted, Reading)> {
        let (mut request, mut reading) = (Wanted::default(), Reading::of_events(task));
        for column in wanted {
            let (method, input) = &self.aggregates[column.index];
            match method {
                Method::Reduced(reduction) => {
                    let place = input.path.clone().place_in(&mut reading.columns);
                    request.reductions.push((*reduction, place, input.data_type.clone()));
                    reading.rows = reading.rows.min(self.rows_per_read(task, input, needed).await?);
                }
                Method::First | Method::Last => request.ends = true,
                Method::List => request.rows = true,
            }
        }
        Ok((request, reading))
    }

    async fn rows_per_read(&self, task: &Task, input: &Input, needed: &[RowRange]) -> Result<u64> {
        let right = self.right();
        if right.columns()[input.path.index].stored.as_ref().is_some_and(|it| it.has_blobs) {
            return Ok(BLOBS_PER_READ);
        }
        let rows = Positions::Ranges(needed.iter().map(|range| range.rows.clone()).collect());
        let width = match right.trace_to_table(std::slice::from_ref(&input.path)) {
            Some((table, paths)) => table.column(&paths[0])?.width(&rows).await?,
            None => fixed_width(&input.data_type).unwrap_or(WIDE_BYTES),
        };
        Ok((task.sizes.batch_bytes / width).max(1))
    }
}

#[async_trait]
impl Matcher for Window {
    fn describe(&self) -> (&'static str, String) {
        ("window", "WINDOW".into())
    }

    fn columns(&self) -> &[Attribute] {
        &self.columns
    }

    fn right(&self) -> &Relation {
        &self.temporal.right.relation
    }

    fn left_inputs(&self) -> Vec<ColumnPath> {
        self.temporal.left_inputs()
    }

    fn temporal(&self) -> Option<&Temporal> {
        Some(&self.temporal)
    }

    fn has_one_match(&self) -> bool {
        false
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let (count, density) = (wanted.len() as u64, self.temporal.density());
        let mut demand =
            Demand { held: size_of::<u64>() as u64 * (1 + count), ..Demand::default() };
        let mut covered = 0;
        for (method, copies) in [(Method::First, 1), (Method::Last, 1), (Method::List, density)] {
            let paths = self.picked(wanted, method);
            if !paths.is_empty() {
                demand.add(self.right().demand(&paths, true, threads).await?, copies);
                covered += if method == Method::List { COVERED_BYTES * density } else { 0 };
            }
        }
        let kernel =
            self.temporal.probe_bytes(threads) + WINDOW_BYTES + SLOT_BYTES * threads * count;
        let ends = self.temporal.known.as_ref().map_or(0, |_| known::ROW_BYTES * threads);
        demand.working += kernel + covered + ends;
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let indexed = self.temporal.index(left)?;
        let needed = self.temporal.needed(task, left, indexed.probes(), Some(self.frame)).await?;
        let (request, reading) = self.request(task, wanted, &needed).await?;
        let (found, visibility) = match indexed {
            Indexed::Plain(probes) => {
                let windows = Arc::new(Windows::new(&probes, self.frame));
                drop(probes);
                (self.temporal.right.scan(task, needed, reading, &windows, &request).await?, None)
            }
            Indexed::Known(known, probes) => {
                let windows = (&probes, self.frame);
                known.scan(&self.temporal, task, (needed, reading), windows, &request).await?
            }
        };

        let Findings { reduced, first, last, covered } = found;
        let spans = Spans::new(covered.windows.into_iter());
        let mut picked = Vec::new();
        for (method, rows) in
            [(Method::First, first), (Method::Last, last), (Method::List, covered.positions)]
        {
            let (rows, paths) = (ScalarBuffer::from(rows), self.picked(wanted, method));
            picked.push(self.right().fetch(task, &rows, &paths).await?.into_iter());
        }
        let mut reduced = reduced.into_iter();
        let column = |column: &ColumnPath| match self.aggregates[column.index].0 {
            Method::Reduced(_) => Some(Column::Ready(reduced.next()?).field(&column.fields)),
            Method::First => picked[0].next(),
            Method::Last => picked[1].next(),
            Method::List => Some(known::lists(picked[2].next()?, &spans, visibility.as_ref())),
        };
        Ok(Matches {
            columns: wanted.iter().filter_map(column).collect(),
            positions: None,
            complete: None,
        })
    }
}
