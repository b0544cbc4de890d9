//! The interval join: the right rows whose span holds a left row's time.
//!
//! It reaches the rows that start before a chunk's last time. Where those are many, a summary of
//! their ends leaves out the ones that were over before its first. It holds the spans that a chunk
//! matches.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use lance_temporal::asof::{Events, ProbesBuilder, RowRange};
use lance_temporal::gather::matched;
use lance_temporal::interval::{self, Intervals, Lists};
use lance_temporal::known::{KnownProbes, KnownProbesBuilder, Ranking};
use lance_temporal::time::{Axis, Shifts};

use super::asof::Taken;
use super::known::{rows, within};
use super::side::Reading;
use super::{Definition, LeftRows, Matcher, Matches, Side, Temporal};
use crate::base::options::{self, Closed};
use crate::exec::project::Output;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, EventInputs, Input, Relation};
use crate::store::read::count;
use crate::{Error, Result, ResultExt};

/// What the kernel holds of a left row, and on each thread of the spans for one.
const PROBE_BYTES: u64 = 128;
const SPAN_BYTES: u64 = 64;
/// What an item of a list takes, with room for growing.
const ITEM_BYTES: u64 = 8;
/// A chunk's lists may have as many items as fit the memory limit, within these bounds.
const MIN_ITEMS: u64 = 1 << 22;
const MAX_ITEMS: u64 = 1 << 30;

pub(super) struct Interval {
    /// The right's times are its starts.
    temporal: Temporal,
    end: ColumnPath,
    ranking: Ranking,
    /// The right's keys and ends alone, of which none is NULL.
    ends: Arc<Side>,
    closed: Closed,
    matches: options::Matches,
    taken: Taken,
}

impl Interval {
    pub fn bind(temporal: Temporal, outputs: &[Output], definition: &Definition) -> Result<Self> {
        let (options, side) = (definition.options, &temporal.right);
        let end = options.right_end.as_deref().unwrap_or_default();
        let end = side.relation.input(end).context(|| "in 'right_end'")?;
        let [times, ends] = definition.time_columns(&temporal.left_events.time, &end)?;
        let shifts = Shifts { right: options.right_offset, ..Shifts::default() };
        let axis = Axis::shifted(times, ends, None, &shifts)?;

        let matches = options.matches.unwrap_or_default();
        Ok(Self {
            ranking: Ranking::new(Some(axis.clone()), None)?,
            ends: ends_of(side, &end, axis)?,
            end: end.path,
            closed: options.closed.unwrap_or(Closed::Left),
            matches,
            taken: Taken::of(outputs, matches),
            temporal,
        })
    }

    /// The right rows that can hold one of `probes`.
    async fn needed(&self, task: &Task, probes: &KnownProbes) -> Result<Vec<RowRange>> {
        let side = &self.temporal.right;
        let started = match side.index(task, true).await? {
            Some(index) => interval::started(probes, index),
            None => side.everything(),
        };
        if count(&rows(&started)) > task.sizes.few_rows
            && let Some(index) = self.ends.index(task, true).await?
        {
            return Ok(within(started, &rows(&interval::unended(probes, index))));
        }
        Ok(started)
    }

    /// A pass that has seen every span that holds one of `left`.
    async fn spans(&self, task: &Task, left: &LeftRows) -> Step<Intervals> {
        let side = &self.temporal.right;
        let plain = ProbesBuilder::new(side.axis.clone(), self.temporal.rule);
        let mut builder = KnownProbesBuilder::new(plain, self.ranking.clone());
        for (times, keys) in left.batches.iter().filter_map(|values| values.split_last()) {
            builder.push(&Events { times: times.clone(), keys: keys.to_vec() }, times)?;
        }
        let probes = Arc::new(builder.finish());
        let needed = self.needed(task, &probes).await?;
        task.check_share(left.positions.len(), count(&rows(&needed)), side.relation.extent())?;
        let start = || Intervals::new(&probes, self.closed, self.matches);
        let reading = Reading { columns: vec![self.end.clone()], ..Reading::of_events(task) };
        let passes = side.stream(task, needed, reading, || Ok(start()), Intervals::feed).await?;
        Ok(passes.into_iter().fold(start(), Intervals::absorb))
    }
}

/// `side` with the ticks of its column `end` for times.
fn ends_of(side: &Side, end: &Input, axis: Axis) -> Result<Arc<Side>> {
    let ticks = move |values: &[ArrayRef], _: usize| Ok(interval::ends(&axis, &values[0])?);
    let column = Attribute::computed(&end.name, interval::END_TYPE);
    let mut outputs = vec![Output::computed(column, vec![end.path.clone()], ticks)];
    let mut keys = side.events.keys.clone();
    for key in &mut keys {
        let path = std::mem::replace(&mut key.path, ColumnPath::whole(outputs.len()));
        outputs.push(Output::of(&side.relation, path));
    }
    let time = Input { path: ColumnPath::whole(0), data_type: interval::END_TYPE, ..end.clone() };
    Ok(Side::new(side.relation.project(outputs), EventInputs { time, keys }, interval::end_axis()?))
}

#[async_trait]
impl Matcher for Interval {
    fn describe(&self) -> (&'static str, String) {
        ("interval", "INTERVAL".into())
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
        self.matches == options::Matches::One
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let copies = if self.has_one_match() { 1 } else { self.temporal.density() };
        let mut demand = self.taken.demand(self.right(), wanted, copies, threads).await?;
        demand.working += PROBE_BYTES + SPAN_BYTES * copies.max(threads);
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let (spans, paths) = (self.spans(task, left).await?, self.taken.sources(wanted));
        if self.has_one_match() {
            let matches = ScalarBuffer::from(spans.one());
            let columns = self.right().fetch(task, &matches, &paths).await?;
            let found = matched(&matches);
            return Ok(self.taken.matches(columns, matches, found));
        }
        let max_items =
            (task.sizes.resources.memory_limit / ITEM_BYTES).clamp(MIN_ITEMS, MAX_ITEMS);
        let Lists { positions, items, lists } =
            spans.all(max_items as usize).ok_or_else(|| Error::Limit {
                object: format!("the lists of overlapping spans of {}", self.right().label()),
                limit: format!("{max_items} items for {} left rows", left.positions.len()),
                remedy: "raise memory_limit, add a key to 'by', or use matches => 'one'".into(),
            })?;
        let columns = self.right().fetch(task, &positions.into(), &paths).await?;
        let items = UInt32Array::from(items);
        Ok(Matches::of_lists(columns.iter().map(|column| column.take(&items)), lists))
    }
}
