//! What all matchers that look at times share: their two sides, and the sweep of one past the other.

use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use lance_temporal::asof::{Events, Probes, ProbesBuilder, RowRange, Sweep};
use lance_temporal::known::KnownProbes;
use lance_temporal::time::Grid;
use lance_temporal::window::{Findings, Frame, Scan, Wanted, Windows};
use lance_temporal::{Direction, Rule, offsets};

use super::known::Known;
use super::side::Reading;
use super::{LeftRows, Side};
use crate::exec::task::{Step, Task};
use crate::exec::{ColumnPath, EventInputs, Relation};
use crate::{Error, Result};

/// What the kernel holds per left row, apart from the candidates of each thread.
const PROBE_BYTES: u64 = 80;
const CANDIDATE_BYTES: u64 = 16;

pub(crate) struct Temporal {
    /// The whole left side, of which a chunk is a part.
    pub left: Relation,
    pub left_events: EventInputs,
    pub right: Arc<Side>,
    pub(super) rule: Rule,
    pub(super) has_tolerance: bool,
    /// How many offsets each left row is matched at, if it has any.
    pub(super) offsets: Option<usize>,
    /// Which right rows a left row knows, unless that is all and only position orders ties.
    pub known: Option<Known>,
}

/// A chunk of left rows, indexed for a join.
pub(super) enum Indexed<'a> {
    Plain(Probes),
    Known(&'a Known, Arc<KnownProbes>),
}

impl Indexed<'_> {
    pub fn probes(&self) -> &Probes {
        match self {
            Self::Plain(probes) => probes,
            Self::Known(_, known) => known.probes(),
        }
    }
}

impl Temporal {
    pub(super) fn left_inputs(&self) -> Vec<ColumnPath> {
        let mut paths = self.left_events.paths();
        paths.rotate_left(1);
        paths.extend(self.known.as_ref().and_then(|known| known.cutoff.clone()));
        paths
    }

    /// What the kernel holds for one probe during a sweep.
    pub(super) fn probe_bytes(&self, threads: u64) -> u64 {
        let sides = if self.rule.direction == Direction::Nearest { 2 } else { 1 };
        let known = self.known.as_ref().map_or(0, |known| known.probe_bytes(self, threads));
        PROBE_BYTES + CANDIDATE_BYTES * sides * threads + known
    }

    /// About how many right rows there are for each left row.
    pub(super) fn density(&self) -> u64 {
        1 + self.right.relation.extent() / self.left.extent().max(1)
    }

    /// Indexes a chunk of left rows.
    pub(super) fn index(&self, left: &LeftRows) -> Result<Indexed<'_>> {
        if let Some(known) = &self.known {
            return Ok(Indexed::Known(known, known.probes(self, left)?));
        }
        let mut builder = ProbesBuilder::new(self.right.axis.clone(), self.rule);
        for (times, keys) in left.batches.iter().filter_map(|values| values.split_last()) {
            let events = Events { times: times.clone(), keys: keys.to_vec() };
            match self.offsets {
                Some(copies) => builder.push(&offsets::repeat(&events, copies)?)?,
                None => builder.push(&events)?,
            }
        }
        Ok(Indexed::Plain(builder.finish()))
    }

    /// The right rows within the reach of `probes`: those that can be closest or, with a `frame`,
    /// all in their windows.
    pub(super) async fn needed(
        &self,
        task: &Task,
        left: &LeftRows,
        probes: &Probes,
        frame: Option<Frame>,
    ) -> Step<Vec<RowRange>> {
        let needed = match self.right.index(task, self.has_tolerance || frame.is_some()).await? {
            Some(index) => index.needed_within(probes, frame),
            None => self.right.everything(),
        };
        self.within_share(task, left, needed)
    }

    /// The right rows in the bars of `grid` that `probes` start.
    pub(super) async fn needed_in_bars(
        &self,
        task: &Task,
        left: &LeftRows,
        probes: &Probes,
        grid: &Grid,
    ) -> Step<Vec<RowRange>> {
        let needed = match self.right.index(task, true).await? {
            Some(index) => index.needed_in_bars(probes, grid),
            None => self.right.everything(),
        };
        self.within_share(task, left, needed)
    }

    /// For each left row, the position of its match.
    pub(super) async fn closest(&self, task: &Task, left: &LeftRows) -> Step<ScalarBuffer<u64>> {
        let indexed = self.index(left)?;
        Ok(self.sweep(task, left, &indexed).await?.finish().into())
    }

    fn within_share(
        &self,
        task: &Task,
        left: &LeftRows,
        needed: Vec<RowRange>,
    ) -> Step<Vec<RowRange>> {
        let rows = needed.iter().map(|range| range.rows.end - range.rows.start).sum();
        task.check_share(left.positions.len(), rows, self.right.relation.extent())?;
        Ok(needed)
    }

    /// The right rows that can be closest to `left` or, with a `frame`, all in their windows.
    pub(super) async fn reach(
        &self,
        task: &Task,
        left: &LeftRows,
        frame: Option<Frame>,
    ) -> Step<Option<Vec<RowRange>>> {
        self.needed(task, left, self.index(left)?.probes(), frame).await.map(Some)
    }

    /// A sweep that has seen every right row that can be closest to one of the `indexed` rows.
    pub(super) async fn sweep(
        &self,
        task: &Task,
        left: &LeftRows,
        indexed: &Indexed<'_>,
    ) -> Step<Sweep> {
        if let Indexed::Known(known, probes) = indexed {
            return known.sweep(self, task, probes, left.positions.len()).await;
        }
        let probes = indexed.probes();
        let needed = self.needed(task, left, probes, None).await?;
        let sweeps = self.right.stream(
            task,
            needed,
            Reading::of_events(task),
            || Ok(probes.sweep()),
            |sweep, rows, events, _| sweep.feed(rows, events),
        );
        let all = sweeps.await?.into_iter().reduce(|mut all, other| {
            all.absorb(other);
            all
        });
        Ok(all.unwrap_or_else(|| probes.sweep()))
    }
}

impl Side {
    /// Streams the `needed` rows into `windows`, and gives what is `wanted` of each.
    pub(super) async fn scan(
        self: &Arc<Self>,
        task: &Task,
        needed: Vec<RowRange>,
        reading: Reading,
        windows: &Arc<Windows>,
        wanted: &Wanted,
    ) -> Result<Findings> {
        Ok(self.fold(task, needed, reading, windows, wanted).await?.finish()?)
    }

    /// Like [`Self::scan`], without its last step.
    pub(super) async fn fold(
        self: &Arc<Self>,
        task: &Task,
        needed: Vec<RowRange>,
        reading: Reading,
        windows: &Arc<Windows>,
        wanted: &Wanted,
    ) -> Result<Scan> {
        let start = || Scan::new(windows, &self.axis, wanted);
        let scans = self.stream(task, needed, reading, start, Scan::feed).await?;
        let all = scans.into_iter().reduce(Scan::absorb);
        all.ok_or_else(|| Error::Internal("no thread scanned the windows".into()))
    }
}
