//! A window: aggregates of the right rows in a span of time around each left row.
//!
//! It reaches exactly that span. Only `list` and quantiles hold the rows in it.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use lance_temporal::Decimal;
use lance_temporal::asof::RowRange;
use lance_temporal::time::Grid;
use lance_temporal::window::{Findings, Frame, Reduction, Wanted, Windows, quantiles};

use super::aggregate::{arguments, before_window};
use super::known;
use super::side::Reading;
use super::temporal::Indexed;
use super::{Definition, LeftRows, Matcher, Matches, Temporal};
use crate::base::options::{Aggregate, Function, WindowOptions};
use crate::exec::column::{Column, Form, Spans};
use crate::exec::positions::Positions;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, EventInputs, Input, Relation};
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
    /// It is taken from the list.
    Quantile(f64),
}

impl Method {
    /// How its rows are picked.
    fn picking(self) -> Self {
        if matches!(self, Self::Quantile(_)) { Self::List } else { self }
    }
}

pub(super) struct Window {
    temporal: Temporal,
    frame: Frame,
    /// The grid whose bars take the place of the frame.
    bars: Option<Grid>,
    /// The join that finds the last row before each window, if that belongs to it.
    prevailing: Option<Temporal>,
    aggregates: Vec<(Method, Input)>,
    columns: Vec<Attribute>,
}

impl Window {
    pub fn bind(
        (left, events): (&Relation, &EventInputs),
        right: &Relation,
        definition: &Definition,
        options: &WindowOptions,
        prefix: &str,
    ) -> Result<Self> {
        let mut all = options.aggregates.clone().unwrap_or_else(|| vec![Aggregate::COUNT_ROWS]);
        let (right, inputs) = arguments(right, &mut all)?;
        let temporal = Temporal::bind(left, events.clone(), &right, definition)?;
        let (side, mut aggregates, mut columns) = (&temporal.right, Vec::new(), Vec::new());
        for (aggregate, input) in all.iter().zip(inputs) {
            let about = || format!("in the aggregate {aggregate}");
            // Every row in a window has a time, so counting those counts the rows.
            let input = input.unwrap_or_else(|| side.events.time.clone());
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
                Function::Median | Function::Quantile => {
                    Method::Quantile(aggregate.share.map_or(0.5, Decimal::to_f64))
                }
            };
            let (name, values) = (aggregate.name(prefix), side.relation.attribute(&input.path));
            columns.push(match method {
                Method::Reduced(reduction) => {
                    let data_type = reduction.data_type(&input.label, &input.data_type);
                    Attribute::computed(name, data_type.context(about)?)
                }
                Method::Quantile(_) => {
                    // Both take any kind of number.
                    let data_type =
                        Reduction::StandardDeviation.data_type(&input.label, &input.data_type);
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
        let prevailing = (options.prevailing == Some(true))
            .then(|| before_window(&temporal, definition, options))
            .transpose()?;
        Ok(Self { temporal, frame, bars: None, prevailing, aggregates, columns })
    }

    /// The same aggregates over the bars of `grid`, whose ticks are its left rows.
    pub fn over_bars(self, grid: Grid) -> Self {
        Self { bars: Some(grid), ..self }
    }

    /// Whether its column at `index` counts rows or values.
    pub fn counts(&self, index: usize) -> bool {
        self.aggregates[index].0 == Method::Reduced(Reduction::Count)
    }

    /// The right's columns that those of `wanted` with `method` are picked from.
    fn picked(&self, wanted: &[ColumnPath], method: Method) -> Vec<ColumnPath> {
        let source = |column: &ColumnPath| {
            let (its, input) = &self.aggregates[column.index];
            (its.picking() == method).then(|| input.path.then(&column.fields))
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
                Method::List | Method::Quantile(_) => request.rows = true,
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
        let before = self.prevailing.as_ref().map_or(0, |it| it.probe_bytes(threads));
        demand.working += kernel + covered + ends + before;
        Ok(demand)
    }

    /// Revision 1 gives the exact deviation of integers and decimals.
    fn revision(&self) -> u32 {
        let deviation = Method::Reduced(Reduction::StandardDeviation);
        let mut aggregates = self.aggregates.iter();
        aggregates.any(|(it, input)| *it == deviation && !input.data_type.is_floating()).into()
    }

    async fn reach(&self, task: &Task, left: &LeftRows) -> Step<Option<Vec<RowRange>>> {
        self.temporal.reach(task, left, Some(self.frame)).await
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let indexed = self.temporal.index(left)?;
        let needed = match &self.bars {
            Some(grid) => self.temporal.needed_in_bars(task, left, indexed.probes(), grid).await?,
            None => self.temporal.needed(task, left, indexed.probes(), Some(self.frame)).await?,
        };
        let (request, reading) = self.request(task, wanted, &needed).await?;
        let (found, visibility) = match indexed {
            Indexed::Plain(probes) => {
                let windows = Arc::new(match &self.bars {
                    Some(grid) => Windows::of_bars(&probes, grid),
                    None => Windows::new(&probes, self.frame),
                });
                drop(probes);
                let (side, paths) = (&self.temporal.right, reading.columns.clone());
                let scan = side.fold(task, needed, reading, &windows, &request).await?;
                let found = match &self.prevailing {
                    Some(before) => {
                        let rows = before.closest(task, left).await?;
                        let values = self.right().fetch(task, &rows, &paths).await?;
                        let values = Column::read(&values, Form::Compared, task.workers).await?;
                        scan.finish_with(&rows, &values)?
                    }
                    None => scan.finish()?,
                };
                (found, None)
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
            Method::Quantile(share) => {
                let lists = known::lists(picked[2].next()?, &spans, visibility.as_ref());
                let pick = move |lists: &[ArrayRef], _: usize| Ok(quantiles(&lists[0], share)?);
                Some(Column::Mapped(vec![lists], left.positions.len(), Arc::new(pick)))
            }
        };
        Ok(Matches {
            columns: wanted.iter().filter_map(column).collect(),
            positions: None,
            complete: None,
        })
    }
}
