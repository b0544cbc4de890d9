//! `known_at` and `tie_by`: a temporal join's matches among the right rows that a left row knows.
//!
//! A probe reaches to its tolerance, or to the nearest row that it knows. That is found in rounds,
//! each of which reads further for the probes that are still in doubt. A search that goes far is
//! cut short by a summary of when rows became known.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use lance_temporal::asof::{Events, ProbesBuilder, RowRange, Sweep};
use lance_temporal::known::{
    KnownAnchors, KnownNeighbours, KnownProbes, KnownProbesBuilder, KnownScan, KnownSweep,
    KnownWindows, Ranking, Search, Visibility,
};
use lance_temporal::time::Axis;
use lance_temporal::window::{Findings, Frame, Wanted};
use lance_temporal::{Direction, offsets};

use super::side::Reading;
use super::{Definition, LeftRows, Side, Temporal};
use crate::base::options::Value;
use crate::exec::column::{Column, Form, Spans};
use crate::exec::positions::{complement, intersect};
use crate::exec::task::{Step, Task};
use crate::exec::{ColumnPath, EventInputs, Relation};
use crate::store::read::count;
use crate::{Error, Result, ResultExt};

/// What the kernel holds of a probe's cutoff, and on each thread of its best row on one side. It
/// takes more where rows have to wait and be sorted.
const CUTOFF_BYTES: u64 = 96;
const CANDIDATE_BYTES: u64 = 64;
const WAITING_BYTES: u64 = 208;
/// What it holds of an anchor or a row near one, or of a window's ends on one thread.
pub(super) const ROW_BYTES: u64 = 320;

/// The columns that say which right rows a left row knows, and how equal times are ordered.
pub(crate) struct Known {
    ranking: Ranking,
    /// The left's column that says what it knows, unless its time does.
    pub(super) cutoff: Option<ColumnPath>,
    /// The right's columns that the ranking reads.
    pub(super) columns: Vec<ColumnPath>,
    /// The right side with its known-at column for a time, if it has one.
    pub arrivals: Option<Arc<Side>>,
}

impl Known {
    /// What `definition` says of the join of `right` to `left`, if it uses any of these options.
    pub(super) fn bind(
        (left, left_events): (&Relation, &EventInputs),
        (right, right_events): (&Relation, &EventInputs),
        definition: &Definition,
    ) -> Result<Option<Self>> {
        let options = definition.options;
        let input = |side: &Relation, option: &str, name: &Option<String>| {
            name.as_ref().map(|it| side.input(it).context(|| format!("in '{option}'"))).transpose()
        };
        let known = input(right, "known_at", &options.known_at)?;
        let tie = input(right, "tie_by", &options.tie_by)?;
        let cutoff = input(left, "left_known_at", &options.left_known_at)?;
        if let (Some(cutoff), None) = (&cutoff, &known) {
            let reason = "it needs 'known_at', the right's column that it is compared with";
            return Err(Value::from(cutoff.name.as_str()).rejected("left_known_at", reason));
        }
        if known.is_none() && tie.is_none() {
            return Ok(None);
        }

        let columns = known.iter().chain(&tie).map(|input| input.path.clone()).collect();
        let arrivals = known.map(|time| {
            let cutoff = cutoff.as_ref().unwrap_or(&left_events.time);
            let [cutoffs, known] = definition.time_columns(cutoff, &time)?;
            let events = EventInputs { time, keys: right_events.keys.clone() };
            Result::<_>::Ok(Side::new(right.clone(), events, Axis::new(cutoffs, known, None)?))
        });
        let arrivals = arrivals.transpose().context(|| "in 'known_at'")?;
        let axis = arrivals.as_ref().map(|side| side.axis.clone());
        let ranking = Ranking::new(axis, tie.as_ref().map(|it| (&*it.label, &it.data_type)))?;
        Ok(Some(Self { ranking, cutoff: cutoff.map(|input| input.path), columns, arrivals }))
    }

    /// What the kernel holds for one probe during a sweep, besides what it does without a cutoff.
    pub(super) fn probe_bytes(&self, join: &Temporal, threads: u64) -> u64 {
        let is_rising = self.cutoff.is_none() && join.offsets.is_none();
        let behind = if is_rising { CANDIDATE_BYTES } else { WAITING_BYTES };
        let each = match join.rule.direction {
            Direction::Backward => behind,
            Direction::Forward => WAITING_BYTES,
            Direction::Nearest => behind + WAITING_BYTES,
        };
        CUTOFF_BYTES + each * threads
    }

    /// Indexes a chunk of left rows.
    pub(super) fn probes(&self, join: &Temporal, left: &LeftRows) -> Result<Arc<KnownProbes>> {
        let plain = ProbesBuilder::new(join.right.axis.clone(), join.rule);
        let mut builder = KnownProbesBuilder::new(plain, self.ranking.clone());
        for values in &left.batches {
            let mut keys = values.clone();
            let mut events = Events { times: keys.remove(join.left_events.keys.len()), keys };
            if let Some(copies) = join.offsets {
                events = offsets::repeat(&events, copies)?;
            }
            let cutoffs = self.cutoff.as_ref().and_then(|_| events.keys.pop());
            builder.push(&events, cutoffs.as_ref().unwrap_or(&events.times))?;
        }
        Ok(Arc::new(builder.finish()))
    }

    /// A sweep that has seen every right row that can be closest to one of `probes`.
    pub(super) async fn sweep(
        &self,
        join: &Temporal,
        task: &Task,
        probes: &Arc<KnownProbes>,
        left_rows: usize,
    ) -> Step<Sweep> {
        let blank = KnownSweep::new(probes);
        let search =
            self.search(join, task, probes, left_rows, join.has_tolerance, || blank.fork());
        Ok(search.await?.finish())
    }

    /// The position at each of `steps` from each of the `matches` of `probes`.
    pub(super) async fn stepped(
        &self,
        join: &Temporal,
        task: &Task,
        probes: &Arc<KnownProbes>,
        matches: &ScalarBuffer<u64>,
        steps: &[i64],
    ) -> Step<Vec<u64>> {
        let paths = [std::slice::from_ref(&join.right.events.time.path), &self.columns].concat();
        let columns = join.right.relation.fetch(task, matches, &paths).await?;
        let values = Column::read(&columns, Form::Output, task.workers).await?;
        let anchors =
            Arc::new(KnownAnchors::new(probes, matches, &values[0], &values[1..], steps)?);
        // The chunk has been found large enough for its matches.
        let task = Task { share: None, ..task.clone() };
        let start = || KnownNeighbours::new(&anchors);
        Ok(self.search(join, &task, probes, matches.len(), false, start).await?.finish())
    }

    /// Feeds a search the right rows that it needs, round after round. `is_bounded` says whether a
    /// probe's reach ends without a witness.
    async fn search<S: Search>(
        &self,
        join: &Temporal,
        task: &Task,
        probes: &KnownProbes,
        left_rows: usize,
        is_bounded: bool,
        start: impl Fn() -> S + Sync,
    ) -> Step<S> {
        let side = &join.right;
        let (index, extent) = (side.index(task, is_bounded).await?, side.relation.extent());
        // The rows that have not been fed, and that are not known to have arrived too late.
        let (mut search, mut open) = (start(), Vec::from_iter(Some(0..extent)));
        let (mut arrivals, mut fed) = (self.arrivals.as_ref(), 0);
        for round in 0.. {
            let needed = match index {
                Some(index) => search.needed(index, round),
                None => (round == 0).then(|| side.everything()),
            };
            let Some(needed) = needed else { break };
            let mut needed = within(needed, &open);
            let is_far = round > 0 && count(&rows(&needed)) > task.sizes.few_rows;
            if let Some(arrivals) = arrivals.take_if(|_| is_far)
                && let Some(index) = arrivals.index(task, true).await?
            {
                open = intersect(&rows(&probes.known_rows(index)), &open);
                needed = within(needed, &open);
            }
            if needed.is_empty() {
                continue;
            }
            let fresh = rows(&needed);
            (fed, open) = (fed + count(&fresh), intersect(&complement(&fresh, extent), &open));
            task.check_share(left_rows, fed, extent)?;
            let reading = Reading { columns: self.columns.clone(), ..Reading::of_events(task) };
            let passes = side.stream(task, needed, reading, || Ok(start()), S::feed).await?;
            search = passes.into_iter().fold(search, S::absorb);
        }
        Ok(search)
    }

    /// Streams the `needed` rows into the windows of `probes`, and gives what is `wanted` of each.
    pub(super) async fn scan(
        &self,
        join: &Temporal,
        task: &Task,
        (needed, mut reading): (Vec<RowRange>, Reading),
        (probes, frame): (&Arc<KnownProbes>, Frame),
        wanted: &Wanted,
    ) -> Result<(Findings, Option<Visibility>)> {
        reading.columns.extend_from_slice(&self.columns);
        let windows = Arc::new(KnownWindows::new(probes, frame));
        let start = || KnownScan::new(&windows, wanted);
        let scans = join.right.stream(task, needed, reading, start, KnownScan::feed).await?;
        let all = scans.into_iter().reduce(KnownScan::absorb);
        Ok(all.ok_or_else(|| Error::Internal("no thread scanned the windows".into()))?.finish()?)
    }
}

/// For each left row, a list of those `items` in its span that it knows.
pub(super) fn lists(items: Column, spans: &Spans, visibility: Option<&Visibility>) -> Column {
    let listed = |items| Column::Lists(Arc::new(items), spans.clone());
    let Some(Visibility { known, cutoffs }) = visibility else { return listed(items) };
    let inputs =
        vec![listed(items), listed(Column::Ready(known.clone())), Column::Ready(cutoffs.clone())];
    let apply = |it: &[ArrayRef], _: usize| Ok(Visibility::apply(&it[0], &it[1], &it[2])?);
    Column::Mapped(inputs, cutoffs.len(), Arc::new(apply))
}

/// The positions of `ranges`.
pub(super) fn rows(ranges: &[RowRange]) -> Vec<Range<u64>> {
    ranges.iter().map(|range| range.rows.clone()).collect()
}

/// The parts of `ranges` that lie in the ordered, disjoint `open`.
pub(super) fn within(ranges: Vec<RowRange>, open: &[Range<u64>]) -> Vec<RowRange> {
    let mut kept = Vec::new();
    for mut range in ranges {
        for rows in intersect(std::slice::from_ref(&range.rows), open) {
            range.rows = rows;
            kept.push(range.clone());
        }
    }
    kept
}
