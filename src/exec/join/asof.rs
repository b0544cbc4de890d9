//! The as-of match: the right row that is closest in time, or a list of such rows.
//!
//! It reaches to the tolerance, or to the nearest time that a summary knows a row to have. With
//! steps it reaches that many rows further.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use lance_temporal::asof::{Probes, RowRange};
use lance_temporal::gather::matched;
use lance_temporal::steps::{Anchors, Neighbours};

use super::known::{self, rows};
use super::side::Reading;
use super::temporal::Indexed;
use super::{LeftRows, Matcher, Matches, Temporal};
use crate::Result;
use crate::base::options;
use crate::exec::column::{Column, Form, Spans};
use crate::exec::positions::intersect;
use crate::exec::project::Output;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, Relation};
use crate::store::read::count;

/// The field metadata that holds the length of every list in a column of steps or offsets.
const LENGTH_KEY: &str = "lance-group:steps";
/// What the kernel holds of an anchor, and of a row near one with room for sorting.
const NEIGHBOUR_BYTES: u64 = 96;

/// The right's columns that a join gives.
pub(super) struct Taken {
    pub columns: Vec<Attribute>,
    paths: Vec<ColumnPath>,
    /// How many values each left row has in each, if it has a list.
    pub length: Option<usize>,
}

impl Taken {
    /// `outputs`, none of which is computed, each as a list of `length` values if there is one.
    pub fn new(outputs: &[Output], length: Option<usize>) -> Self {
        let shaped = |field: Field| match length {
            None => field.with_nullable(true),
            Some(length) => {
                let lists = DataType::new_list(field.data_type().clone(), true);
                let metadata = [(LENGTH_KEY.to_string(), length.to_string())];
                Field::new(field.name(), lists, true).with_metadata(metadata.into())
            }
        };
        let columns = outputs.iter().map(|output| output.column.with(shaped)).collect();
        Self { columns, paths: outputs.iter().filter_map(Output::path).cloned().collect(), length }
    }

    /// `outputs`, each as a list of any length if all `matches` are wanted.
    pub fn of(outputs: &[Output], matches: options::Matches) -> Self {
        let mut taken = Self::new(outputs, None);
        for column in taken.columns.iter_mut().filter(|_| matches == options::Matches::List) {
            *column = column.with(|it| {
                Field::new(it.name(), DataType::new_list(it.data_type().clone(), true), true)
            });
        }
        taken
    }

    /// Where in the right side `column` is.
    pub fn source(&self, column: &ColumnPath) -> ColumnPath {
        self.paths[column.index].then(&column.fields)
    }

    pub fn sources(&self, wanted: &[ColumnPath]) -> Vec<ColumnPath> {
        wanted.iter().map(|column| self.source(column)).collect()
    }

    /// What fetching `copies` values of each of `wanted` for one left row takes.
    pub async fn demand(
        &self,
        right: &Relation,
        wanted: &[ColumnPath],
        copies: u64,
        threads: u64,
    ) -> Result<Demand> {
        let mut demand = Demand { held: size_of::<u64>() as u64 * copies, ..Demand::default() };
        demand.add(right.demand(&self.sources(wanted), true, threads).await?, copies);
        Ok(demand)
    }

    /// The matches, from the `columns` and the `positions` of all probes, of which those in
    /// `found` have what they need.
    pub fn matches(
        &self,
        columns: Vec<Column>,
        positions: ScalarBuffer<u64>,
        found: Option<NullBuffer>,
    ) -> Matches {
        let Some(length) = self.length else {
            return Matches { columns, positions: Some(positions), complete: found };
        };
        let spans = Spans::packed(std::iter::repeat_n(length, positions.len() / length));
        let lists = columns.into_iter().map(|items| Column::Lists(Arc::new(items), spans.clone()));
        let complete = found.map(|found| {
            let is_whole = |first| found.slice(first, length).null_count() == 0;
            (0..found.len()).step_by(length).map(is_whole).collect()
        });
        Matches { columns: lists.collect(), positions: None, complete }
    }
}

pub(super) struct AsOf {
    pub temporal: Temporal,
    pub taken: Taken,
    /// The distances in rows from the match, if it has any.
    pub steps: Vec<i64>,
    /// Its words in a plan's description.
    pub words: String,
}

#[async_trait]
impl Matcher for AsOf {
    fn describe(&self) -> (&'static str, String) {
        ("asof", self.words.clone())
    }

    fn columns(&self) -> &[Attribute] {
        &self.taken.columns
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
        self.taken.length.is_none()
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let copies = self.taken.length.unwrap_or(1) as u64;
        let mut demand = self.taken.demand(self.right(), wanted, copies, threads).await?;
        let probes = self.temporal.offsets.unwrap_or(1) as u64;
        demand.working += probes * self.temporal.probe_bytes(threads);
        if let Some(farthest) = self.steps.iter().map(|step| step.unsigned_abs()).max() {
            let near = self.temporal.density().min(2 * farthest + 1);
            let each = self.temporal.known.as_ref().map_or(NEIGHBOUR_BYTES, |_| known::ROW_BYTES);
            demand.working += each * (1 + near * threads);
        }
        Ok(demand)
    }

    async fn reach(&self, task: &Task, left: &LeftRows) -> Step<Option<Vec<RowRange>>> {
        self.temporal.reach(task, left, None).await
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let probes = self.temporal.index(left)?;
        let sweep = self.temporal.sweep(task, left, &probes).await?;
        let (mut paths, time) = (self.taken.sources(wanted), &self.temporal.right.events.time.path);

        // The right's time column is not read again, because the sweep already has its values.
        let place = paths.iter().position(|path| path == time);
        let (matches, mut times) = match place.is_some() || !self.steps.is_empty() {
            true => sweep.finish_with_times()?,
            false => (sweep.finish(), None),
        };
        let mut matches = ScalarBuffer::from(matches);
        if !self.steps.is_empty() {
            let (join, times) = (&self.temporal, times.take());
            matches = ScalarBuffer::from(match &probes {
                Indexed::Plain(probes) => self.stepped(task, probes, &matches, times).await?,
                Indexed::Known(known, probes) => {
                    known.stepped(join, task, probes, &matches, &self.steps).await?
                }
            });
        }
        drop(probes);
        let known = place.zip(times).inspect(|(at, _)| _ = paths.remove(*at));
        let mut columns = self.right().fetch(task, &matches, &paths).await?;
        if let Some((at, times)) = known {
            columns.insert(at, Column::Ready(times));
        }
        let found = matched(&matches);
        Ok(self.taken.matches(columns, matches, found))
    }
}

impl AsOf {
    /// The position at each step from each of `matches`, whose `times` may be known.
    async fn stepped(
        &self,
        task: &Task,
        probes: &Probes,
        matches: &ScalarBuffer<u64>,
        times: Option<ArrayRef>,
    ) -> Step<Vec<u64>> {
        let side = &self.temporal.right;
        let times = match times {
            Some(times) => times,
            None => {
                let time = std::slice::from_ref(&side.events.time.path);
                let column = side.relation.fetch(task, matches, time).await?;
                Column::read(&column, Form::Output, task.workers).await?.remove(0)
            }
        };
        let anchors = Arc::new(Anchors::new(probes, matches, &times, &self.steps)?);
        let Some(index) = side.index(task, false).await? else {
            return Ok(self.neighbours(task, &anchors, side.everything()).await?.finish());
        };
        let likely = anchors.likely(index);
        let seen = rows(&likely);
        let mut neighbours = self.neighbours(task, &anchors, likely).await?;
        let needed = neighbours.needed(index);
        if count(&intersect(&rows(&needed), &seen)) < count(&rows(&needed)) {
            neighbours = self.neighbours(task, &anchors, needed).await?;
        }
        Ok(neighbours.finish())
    }

    async fn neighbours(
        &self,
        task: &Task,
        anchors: &Arc<Anchors>,
        rows: Vec<RowRange>,
    ) -> Result<Neighbours> {
        let passes = self.temporal.right.stream(
            task,
            rows,
            Reading::of_events(task),
            || Ok(Neighbours::new(anchors)),
            |pass, rows, events, _| pass.feed(rows, events),
        );
        let all = passes.await?.into_iter().reduce(Neighbours::absorb);
        Ok(all.unwrap_or_else(|| Neighbours::new(anchors)))
    }
}
