//! A side of a temporal join that is streamed past a chunk: which of its rows, and their reading.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use futures::FutureExt;
use futures::future::BoxFuture;
use lance_temporal::asof::{Events, RowRange};
use lance_temporal::summary::SummaryIndex;
use lance_temporal::time::Axis;
use tokio::sync::OnceCell;

use super::clock::Motion;
use super::spool::Spool;
use crate::Result;
use crate::base::parallel::fold_in_parallel;
use crate::exec::column::{Column, Form, hidden, taken};
use crate::exec::positions::{Positions, places};
use crate::exec::summary::{FEW_ROWS, Summarized};
use crate::exec::task::{Stop, Task};
use crate::exec::{ColumnPath, EventInputs, Relation};
use crate::store::read::count;

pub(crate) struct Side {
    pub relation: Relation,
    pub events: EventInputs,
    pub axis: Axis,
    /// Where its time comes from, if a clock has put that in place of the stored one.
    motion: Option<Arc<Motion>>,
    /// The stored summary of its leaf, once it has been looked for.
    stored: OnceCell<Option<SummaryIndex>>,
    /// A summary of its own rows, and which positions have one unless all do.
    computed: OnceCell<(SummaryIndex, Option<BooleanBuffer>)>,
    /// For each choice of columns that its own joins make, their values.
    spools: Mutex<Vec<(Vec<ColumnPath>, SharedSpool)>>,
    /// How many rows have been streamed.
    swept: AtomicU64,
}

type SharedSpool = Arc<OnceCell<Spool>>;

/// What a pass over a side reads besides its keys and times, and how many rows at once.
pub(super) struct Reading {
    pub columns: Vec<ColumnPath>,
    pub rows: u64,
}

impl Reading {
    /// Keys and times alone.
    pub fn of_events(task: &Task) -> Self {
        Self { columns: Vec::new(), rows: task.sizes.read_rows }
    }
}

/// Has a kernel's state take in some rows: their places, their events and their other columns.
pub(super) type TakeIn<S> =
    fn(&mut S, &[RowRange], &Events, &[ArrayRef]) -> lance_temporal::Result<()>;

impl Side {
    pub(super) fn new(relation: Relation, events: EventInputs, axis: Axis) -> Arc<Self> {
        Self::moved(relation, events, axis, None)
    }

    pub(super) fn moved(
        relation: Relation,
        events: EventInputs,
        axis: Axis,
        motion: Option<Arc<Motion>>,
    ) -> Arc<Self> {
        let (stored, computed, spools, swept) = Default::default();
        Arc::new(Self { relation, events, axis, motion, stored, computed, spools, swept })
    }

    /// Its time column before any clock has moved it, and then its keys.
    pub fn stored_events(&self) -> Vec<ColumnPath> {
        let mut paths = self.events.paths();
        self.motion.iter().for_each(|motion| paths[0] = motion.stamp.clone());
        paths
    }

    /// Spares summarizing it again.
    pub fn remember(&self, summarized: Summarized) {
        _ = self.computed.set(self.indexed(summarized));
    }

    fn indexed(&self, summarized: Summarized) -> (SummaryIndex, Option<BooleanBuffer>) {
        (SummaryIndex::new(self.axis.clone(), summarized.summaries), summarized.present)
    }

    /// Loads the stored summary, if there is one, ahead of [`Self::index`].
    pub fn load_summary(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if !self.computed.initialized() {
                self.stored().await;
            }
        })
    }

    async fn stored(&self) -> Option<&SummaryIndex> {
        let load = async {
            let (table, columns) = self.relation.trace_to_table(&self.stored_events())?;
            let mut summaries = table.summaries(&columns).await?;
            if let Some(Motion { clocks, stamps, .. }) = self.motion.as_deref() {
                let moved = summaries.into_iter().map(|summary| summary.moved(clocks, stamps));
                summaries = moved.collect::<Option<_>>()?;
            }
            let index = SummaryIndex::new(self.axis.clone(), summaries);
            Some(if self.relation.is_dense() { index } else { index.of_some_rows() })
        };
        self.stored.get_or_init(|| load.boxed()).await.as_ref()
    }

    /// The summary that says which rows a chunk needs, unless it does best to read them all.
    /// `is_bounded` says whether a probe's reach ends without a witness.
    ///
    /// Where the stored one is missing or says too little, one is computed if more chunks will
    /// follow: it costs one pass over the keys and times, which every chunk would otherwise need.
    pub(super) async fn index(
        &self,
        task: &Task,
        is_bounded: bool,
    ) -> Result<Option<&SummaryIndex>> {
        if let Some((index, _)) = self.computed.get() {
            return Ok(Some(index));
        }
        let (stored, sizes, relation) = (self.stored().await, &task.sizes, &self.relation);
        let is_joined = relation.joins().next().is_some();
        let serves = relation.is_dense() || sizes.is_slice || (is_bounded && !is_joined);
        let is_once = sizes.blocks <= 1 && !sizes.is_part && !task.is_nested && !is_joined;
        let is_small = relation.extent() <= sizes.few_rows && !is_joined;
        if (stored.is_some() && serves) || is_once || is_small {
            return Ok(stored);
        }
        let compute = async {
            let summarized = Summarized::of(relation, &self.events.paths(), sizes).await?;
            Result::<_>::Ok(self.indexed(summarized))
        };
        Ok(Some(&self.computed.get_or_try_init(|| compute.boxed()).await?.0))
    }

    /// All its rows, for want of a summary.
    pub(super) fn everything(&self) -> Vec<RowRange> {
        self.relation.candidates().into_iter().map(RowRange::unkeyed).collect()
    }

    /// Streams the `needed` rows into one state for each thread, and gives those.
    pub(super) async fn stream<S: Send + 'static>(
        self: &Arc<Self>,
        task: &Task,
        needed: Vec<RowRange>,
        reading: Reading,
        start: impl Fn() -> lance_temporal::Result<S>,
        take_in: TakeIn<S>,
    ) -> Result<Vec<S>> {
        let batches = RowRange::batches(needed, reading.rows);
        let count = batches.len();
        let spool = if count > 0 { self.spool(task, &reading.columns).await? } else { None };
        let job = Arc::new((self.clone(), task.nested(), reading.columns, batches, spool));
        let feed = move |state: lance_temporal::Result<S>, index: usize| {
            let job = job.clone();
            async move {
                let (side, task, columns, batches, spool) = &*job;
                let (mut state, batch) = (state?, &batches[index]);
                let (events, values) = side.read(task, batch, columns, spool.as_deref()).await?;
                take_in(&mut state, batch, &events, &values)?;
                Ok(Ok(state))
            }
            .boxed()
        };
        let states = fold_in_parallel(count, task.workers, start, feed).await?;
        Ok(states.into_iter().collect::<lance_temporal::Result<_>>()?)
    }

    /// Its events and `columns` in a file, if reading them would run its own joins.
    async fn spool(&self, task: &Task, columns: &[ColumnPath]) -> Result<Option<SharedSpool>> {
        let (relation, events) = (&self.relation, self.events.paths());
        let paths = [&events[..], columns].concat();
        let is_plain = relation.joins().next().is_none()
            || (relation.trace(&paths).is_some()
                && (relation.is_dense() || self.computed.initialized()));
        // A slice reaches so few rows that it does better to join just those.
        if is_plain || (task.sizes.is_slice && relation.trace(&events).is_some()) {
            return Ok(None);
        }
        let spool = {
            let mut all = self.spools.lock().unwrap_or_else(PoisonError::into_inner);
            let at = all.iter().position(|(known, _)| *known == paths).unwrap_or(all.len());
            if at == all.len() {
                all.push((paths.clone(), Arc::default()));
            }
            all[at].1.clone()
        };
        spool.get_or_try_init(|| Spool::of(relation, &paths, &task.sizes).boxed()).await?;
        Ok(Some(spool))
    }

    /// The events and the `columns` of a batch of rows.
    async fn read(
        &self,
        task: &Task,
        batch: &[RowRange],
        columns: &[ColumnPath],
        spool: Option<&OnceCell<Spool>>,
    ) -> Result<(Events, Vec<ArrayRef>)> {
        let rows: Vec<_> = batch.iter().map(|range| range.rows.clone()).collect();
        self.swept.fetch_add(count(&rows), Ordering::Relaxed);
        let mut events = self.events.paths();
        if let Some(spool) = spool.and_then(OnceCell::get) {
            return Ok(split(spool.read(&rows)?, events.len()));
        }
        events.truncate(if batch[0].needs_keys() { events.len() } else { 1 });

        // Where the summary knows the keys, a clock need not have them read.
        let stored = self.stored.get().and_then(Option::as_ref);
        if let Some((motion, index)) = self.motion.as_ref().zip(stored)
            && let Some(clocks) = motion.clocks.of_ranges(batch, index)
        {
            let stamp = std::slice::from_ref(&motion.stamp);
            let (read, values) = read_events(&self.relation, task, &rows, stamp, columns).await?;
            return Ok((
                Events { times: clocks.moved(&motion.stamps, &read.times)?, ..read },
                values,
            ));
        }

        // Where it is known which positions have a row, no filter or join need be run again.
        let present = self.computed.get().and_then(|(_, present)| present.as_ref());
        let traced = present.zip(self.relation.trace(&[&events[..], columns].concat()));
        let Some((present, (leaf, paths))) = traced else {
            return read_events(&self.relation, task, &rows, &events, columns).await;
        };
        let (events, columns) = paths.split_at(events.len());
        let (mut events, values) = read_events(leaf, task, &rows, events, columns).await?;
        let mut has_row = BooleanBufferBuilder::new(events.times.len());
        for Range { start, end } in rows {
            has_row.append_buffer(&present.slice(start as usize, (end - start) as usize));
        }
        events.times = hidden(&events.times, &BooleanArray::new(!&has_row.finish(), None))?;
        Ok((events, values))
    }

    /// What a plan's explanation says about its summary, and about how often it was read.
    pub(super) async fn notes(&self) -> Vec<String> {
        let (rows, swept) = (self.relation.extent(), self.swept.load(Ordering::Relaxed));
        let is_traced = self.relation.trace_to_table(&self.stored_events()).is_some();
        let summary = match self.stored().await {
            _ if rows <= FEW_ROWS => None,
            Some(_) => Some("stored summary"),
            None if is_traced => Some("no stored summary"),
            None => Some("summarized in memory"),
        };
        let passes = (swept > 0).then(|| format!("{:.2} passes", swept as f64 / rows as f64));
        summary.map(str::to_string).into_iter().chain(passes).collect()
    }
}

/// The `events`, which are a time and then keys, and the other `columns` of `relation` at every
/// position in `rows`. They are NULL where it has no row, which hides those from the kernel.
pub(crate) async fn read_events(
    relation: &Relation,
    task: &Task,
    rows: &[Range<u64>],
    events: &[ColumnPath],
    columns: &[ColumnPath],
) -> Result<(Events, Vec<ArrayRef>)> {
    let mut wanted = Vec::new();
    let asked = events.iter().chain(columns);
    let asked: Vec<usize> = asked.map(|path| path.clone().place_in(&mut wanted)).collect();
    let chunk = relation.scan(task, Positions::Ranges(rows.into()), &wanted).await;
    let chunk = chunk.map_err(Stop::into_error)?;
    let mut values = Column::read(&chunk.columns, Form::Compared, task.workers).await?;
    if (chunk.positions.len() as u64) < count(rows) {
        let order = places(rows, &chunk.positions.to_list());
        values = values.iter().map(|values| taken(values, &order)).collect::<Result<_>>()?;
    }
    Ok(split(asked.into_iter().map(|at| values[at].clone()).collect(), events.len()))
}

/// The first `count` of `values`, which are a time and then keys, and the others.
fn split(mut values: Vec<ArrayRef>, count: usize) -> (Events, Vec<ArrayRef>) {
    let others = values.split_off(count);
    (Events { times: values.remove(0), keys: values }, others)
}
