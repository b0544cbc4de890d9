//! Bars: aggregates of the rows from each tick of a grid up to the next.
//!
//! They are windows whose left rows are the ticks. To be filled, a bar without rows also reaches back
//! to the last bar that has some.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use lance_temporal::time::Grid;

use super::window::Window;
use super::{Definition, Join, LeftRows, Matcher, Matches, Temporal};
use crate::base::options::{Aggregate, Fill, JoinOptions, Output, ResampleOptions, WindowOptions};
use crate::exec::column::{Column, Form};
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, EventInputs, Relation};
use crate::{Error, Result};

struct Bars {
    /// Its last aggregate, which is not handed on, counts the rows.
    window: Window,
    grid: Grid,
    fill: Fill,
}

impl Join {
    /// The bars of `right` that start at the `ticks` of `grid`, which `steps` describe.
    pub(in crate::exec) fn of_bars(
        grid: &Relation,
        ticks: EventInputs,
        steps: Grid,
        right: &Relation,
        options: &ResampleOptions,
    ) -> Result<Self> {
        let fill = options.fill.unwrap_or_default();
        // Without a unit, times are compared as they are stored, which is how the grid gives them.
        let joining = JoinOptions {
            time_unit: None,
            output: (fill == Fill::Off).then_some(Output::Inner),
            ..options.join()
        };
        let shown = WindowOptions { aggregates: options.aggregates.clone(), ..Default::default() };
        let mut all = shown.clone();
        all.aggregates.get_or_insert_default().push(Aggregate::COUNT_ROWS);
        let definition =
            Definition { window: Some(&shown), ..Definition::of_grid(&ticks, right, &joining)? };
        let window = Window::bind((grid, &ticks), right, &definition, &all, "")?;
        let bars = Bars { window: window.over_bars(steps.clone()), grid: steps, fill };
        Ok(Self::new(Box::new(bars), &definition))
    }
}

impl Bars {
    /// `wanted`, and then the number of rows.
    fn with_count(&self, wanted: &[ColumnPath]) -> Vec<ColumnPath> {
        [wanted, &[ColumnPath::whole(self.columns().len())]].concat()
    }

    /// The `wanted` aggregates of the bars of `left`, and which of those have rows.
    async fn aggregate(
        &self,
        task: &Task,
        left: &LeftRows,
        wanted: &[ColumnPath],
    ) -> Step<(Vec<Column>, BooleanArray)> {
        let mut columns = self.window.run(task, left, &self.with_count(wanted)).await?.columns;
        let counts = Column::read(&columns.split_off(wanted.len()), Form::Output, 1).await?;
        let counts = counts[0].as_primitive::<Int64Type>();
        Ok((columns, BooleanArray::from_unary(counts, |rows| rows > 0)))
    }

    /// `left`, with the tick of the last bar that has rows in place of each that `has_rows` denies.
    async fn moved_back(
        &self,
        task: &Task,
        left: &LeftRows,
        has_rows: &BooleanArray,
    ) -> Step<LeftRows> {
        let temporal =
            self.temporal().ok_or_else(|| Error::Internal("bars have no time".into()))?;
        let rows: ScalarBuffer<u64> = temporal.closest(task, left).await?;
        let time = [temporal.right.events.time.path.clone()];
        let times = self.right().fetch(task, &rows, &time).await?;
        let earlier =
            self.grid.floor(&Column::read(&times, Form::Output, task.workers).await?[0])?;
        let (mut batches, mut first) = (left.batches.clone(), 0);
        for ticks in batches.iter_mut().filter_map(|values| values.last_mut()) {
            let own = cast(ticks, earlier.data_type())?;
            *ticks =
                zip(&has_rows.slice(first, own.len()), &own, &earlier.slice(first, own.len()))?;
            first += own.len();
        }
        Ok(LeftRows { positions: left.positions.clone(), batches })
    }
}

#[async_trait]
impl Matcher for Bars {
    fn describe(&self) -> (&'static str, String) {
        ("bars", "BARS".into())
    }

    fn columns(&self) -> &[Attribute] {
        self.window.columns().split_last().map_or(&[], |(_, shown)| shown)
    }

    fn right(&self) -> &Relation {
        self.window.right()
    }

    fn left_inputs(&self) -> Vec<ColumnPath> {
        self.window.left_inputs()
    }

    fn temporal(&self) -> Option<&Temporal> {
        self.window.temporal()
    }

    fn has_one_match(&self) -> bool {
        false
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        self.window.demand(&self.with_count(wanted), threads).await
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        if self.fill != Fill::Previous {
            let (columns, has_rows) = self.aggregate(task, left, wanted).await?;
            let complete = Some(NullBuffer::new(has_rows.values().clone()));
            return Ok(Matches { columns, positions: None, complete });
        }
        let (_, has_rows) = self.aggregate(task, left, &[]).await?;
        let moved = self.moved_back(task, left, &has_rows).await?;
        let mut columns = self.window.run(task, &moved, wanted).await?.columns;
        for (column, _) in
            columns.iter_mut().zip(wanted).filter(|it| self.window.counts(it.1.index))
        {
            let inputs = vec![Column::Ready(Arc::new(has_rows.clone())), column.clone()];
            let own = |values: &[ArrayRef], _: usize| {
                Ok(zip(values[0].as_boolean(), &values[1], &Int64Array::new_scalar(0))?)
            };
            *column = Column::Mapped(inputs, has_rows.len(), Arc::new(own));
        }
        Ok(Matches { columns, positions: None, complete: None })
    }
}
