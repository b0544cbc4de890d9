//! One-to-one matching: pairs are taken closest first, and no row is used twice.
//!
//! It reaches a margin of some tolerances around a chunk, on both sides, and further for as long
//! as the rows in the margin do not decide the pairs. A chunk whose margin outgrows it is tried again
//! larger, since the next chunks would pair the same rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use lance_temporal::gather::matched;
use lance_temporal::pairing::{Margin, pair};
use lance_temporal::window::{Wanted, Windows};

use super::asof::Taken;
use super::side::Reading;
use super::window::{COVERED_BYTES, WINDOW_BYTES};
use super::{LeftRows, Matcher, Matches, Side, Temporal};
use crate::Result;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, Relation};

pub(super) struct Pair {
    temporal: Temporal,
    taken: Taken,
    /// The whole left side, in which a row's rivals are.
    rivals: Arc<Side>,
    /// How often the first margin is widened for the next chunk, to judge by the last one.
    widenings: AtomicUsize,
}

impl Pair {
    pub fn new(temporal: Temporal, taken: Taken) -> Self {
        let axis = temporal.right.axis.left_twice();
        let rivals = Side::new(temporal.left.clone(), temporal.left_events.clone(), axis);
        Self { temporal, taken, rivals, widenings: AtomicUsize::new(0) }
    }

    /// The partner of each of `left`, as the pairing of both whole sides has it.
    async fn partners(&self, task: &Task, left: &LeftRows) -> Step<Vec<u64>> {
        let indexed = self.temporal.index(left)?;
        let (probes, positions) = (indexed.probes(), left.positions.to_list());
        let wanted = Wanted { rows: true, ..Wanted::default() };
        let first = self.widenings.load(Ordering::Relaxed);
        let (mut round, narrowest) = (first, Margin::first(&self.temporal.right.axis));
        loop {
            self.widenings.store(round, Ordering::Relaxed);
            let margin = (0..round).fold(narrowest, |margin, _| margin.wider());
            let frame = Some(margin.frame());
            let right = self.temporal.needed(task, left, probes, frame).await?;
            let rivals = match self.rivals.index(task, true).await? {
                Some(index) => index.needed_within(probes, frame),
                None => self.rivals.everything(),
            };
            let windows = Arc::new(Windows::joined(probes, margin.frame()));
            let mut sides = Vec::new();
            for (side, needed) in [(&self.rivals, rivals), (&self.temporal.right, right)] {
                let reading = Reading::of_events(task);
                sides.push(side.scan(task, needed, reading, &windows, &wanted).await?.covered);
            }
            if let Some(matches) = pair(probes, &positions, margin, [&sides[0], &sides[1]]) {
                let next = if round == first { round.saturating_sub(1) } else { round };
                self.widenings.store(next, Ordering::Relaxed);
                return Ok(matches);
            }
            round += 1;
            tokio::task::yield_now().await;
        }
    }
}

#[async_trait]
impl Matcher for Pair {
    fn describe(&self) -> (&'static str, String) {
        ("pair", "ASOF one_to_one".into())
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
        true
    }

    fn has_rivals(&self) -> bool {
        true
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let mut demand = self.taken.demand(self.right(), wanted, 1, threads).await?;
        let covered = COVERED_BYTES * (1 + self.temporal.density());
        demand.working += self.temporal.probe_bytes(threads) + WINDOW_BYTES + covered;
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let matches = ScalarBuffer::from(self.partners(task, left).await?);
        let columns = self.right().fetch(task, &matches, &self.taken.sources(wanted)).await?;
        let found = matched(&matches);
        Ok(self.taken.matches(columns, matches, found))
    }
}
