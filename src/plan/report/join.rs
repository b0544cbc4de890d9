//! The report on one join: scans of both sides, and their join without its tolerance.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use futures::FutureExt;
use lance_temporal::Direction;
use lance_temporal::report::{Cadence, Lags, findings};
use lance_temporal::time::{Axis, Side};

use super::timing::Timings;
use crate::base::options::Value;
use crate::base::parallel::fold_in_parallel;
use crate::catalog::listing::report as table;
use crate::exec::expr::quoted;
use crate::exec::join::Temporal;
use crate::exec::project::Output;
use crate::exec::{ColumnPath, Relation};
use crate::plan::projected::{Projected, key_type};
use crate::plan::route::Route;
use crate::plan::tree::{Call, Planner};
use crate::{Error, LanceGroup, Resources, Result};

/// The most keys of one side, each of which is a row of the report.
const MAX_KEYS: usize = 1_000_000;
/// How many distinct lags all keys keep together, and what one takes, with room for merging.
const MAX_LAGS: u64 = 1 << 22;
const LAG_BYTES: u64 = 256;
const MIN_LAGS_PER_KEY: usize = 512;
const MAX_SORT_BYTES: u64 = 256 << 20;

/// The options that shape a join's output, and leave alone which rows are a match.
const SHAPING: &[&str] =
    &["output", "offsets", "steps", "interpolate", "quaternions", "skip_nulls"];

#[derive(Clone)]
pub(super) struct JoinReport {
    axis: Axis,
    pub keys: Vec<Field>,
    /// The names of the join and of its two sides.
    names: [String; 3],
    sides: [Projected; 2],
    /// The join without its tolerance.
    candidates: Projected,
    /// The join itself, where rows compete for their matches.
    pairs: Option<Projected>,
    timings: Timings,
    is_filtered: bool,
}

impl JoinReport {
    /// The report on the one as-of join of `route`.
    pub async fn plan(
        group: &LanceGroup,
        route: &Route,
        call: Call<'_>,
        arrival: Option<&str>,
    ) -> Result<Self> {
        let (link, options) = (&route.links[0], &route.links[0].relationship.options);
        // The join without some options, which adds the right's `columns` alone.
        let without = async |names: &[&str], columns: &[String]| {
            let mut route = route.clone();
            for name in SHAPING.iter().chain(names) {
                route.links[0].relationship.options.set(name, &Value::Null)?;
            }
            // No left column has a name like these.
            let item = |(at, name): (usize, &String)| format!("{} AS \"\u{1}{at}\"", quoted(name));
            route.links[0].columns = Some(columns.iter().enumerate().map(item).collect());
            Planner::new(group).plan(&route, call).boxed().await
        };
        let bare = without(&[], &[]).await?;
        let join = temporal(&bare)?;
        let (left, right, side) = (&join.left_events, &join.right.events, &join.right.relation);
        if right.keys.iter().any(|key| key.path == right.time.path) {
            let remedy = "leave it out of 'by'";
            return Err(Error::invalid(&right.time.label, "is both the time and a key", remedy));
        }

        let arrivals = match arrival {
            Some(name) => [join.left.input(name).ok(), Some(side.input(name)?)],
            None => [None, None],
        };
        let mut columns = vec![right.time.name.clone()];
        let all = without(&["tolerance", "one_to_one"], &columns).await?;
        columns.extend(arrivals[1].as_ref().map(|input| input.name.clone()));
        let whole = without(&[], &columns).await?;
        // The right's columns, and then the left's arrival if it has one.
        let joined = |tree: &Relation| {
            let added = (bare.columns().len()..tree.columns().len()).map(ColumnPath::whole);
            let paths = added.chain(arrivals[0].as_ref().map(|input| input.path.clone()));
            Projected::new(group, tree, left, paths.map(|path| Output::of(tree, path)).collect())
        };
        let looks_ahead = options.direction.unwrap_or_default() != Direction::Backward;
        let matches = (looks_ahead || arrival.is_some()).then(|| joined(&whole));
        let keys = options.left_keys().iter().zip(left.keys.iter().zip(&right.keys));
        let keys = keys.map(|(name, (left, right))| Field::new(name, key_type(left, right), true));
        Ok(Self {
            axis: join.right.axis.clone(),
            keys: keys.collect(),
            names: [&link.name, &route.base, &link.relationship.right].map(String::clone),
            sides: [
                Projected::new(group, &bare.titled("the join of", &route.base), left, Vec::new()),
                Projected::new(group, side, right, Vec::new()),
            ],
            candidates: joined(&all),
            pairs: (options.one_to_one == Some(true)).then(|| joined(&whole)),
            timings: Timings::plan(group, join, &link.definition(), matches, &arrivals)?,
            is_filtered: call.filter.is_some(),
        })
    }

    /// Reads both sides' keys and times, and gives the rows in the order of their keys.
    pub async fn run(&self, resources: Resources) -> Result<RecordBatch> {
        let [left, right] = self.cadences(resources).boxed().await?;
        let left = Arc::new(left);
        let all_lags = MAX_LAGS.min(resources.memory_limit / LAG_BYTES) as usize;
        let capacity = (all_lags / left.key_count().max(1)).max(MIN_LAGS_PER_KEY);
        let candidates = self.candidates.lags(&left, capacity, resources).boxed().await?;
        let pairs = match &self.pairs {
            Some(pairs) => Some(pairs.lags(&left, capacity, resources).boxed().await?),
            None => None,
        };
        let (keys, found) = findings(&left, &right, candidates, pairs)?;
        let timings = self.timings.run(&keys, found.len(), capacity, resources).boxed().await?;
        let more = table::timings(&timings, self.names.each_ref().map(String::as_str));
        let rows = table::batch(&self.keys, keys, &found, self.axis.has_unit(), more)?;
        if !self.is_filtered || self.keys.is_empty() {
            return Ok(rows);
        }
        // Keys that the filter left out are not keys that the left lacks.
        let kept = found.iter().map(|finding| Some(finding.left.rows > 0)).collect();
        Ok(arrow::compute::filter_record_batch(&rows, &kept)?)
    }

    async fn cadences(&self, resources: Resources) -> Result<[Cadence; 2]> {
        let report = Arc::new(self.clone());
        let read = move |mut done: Vec<(usize, Cadence)>, at: usize| {
            let report = report.clone();
            async move {
                let types = report.keys.iter().map(|key| key.data_type().clone()).collect();
                let memory = MAX_SORT_BYTES.min(resources.memory_limit / 6) as usize;
                let cadence =
                    Cadence::new(report.axis.clone(), [Side::Left, Side::Right][at], types, memory);
                done.push((at, report.sides[at].cadence(cadence, resources).await?));
                Ok(done)
            }
            .boxed()
        };
        let done = fold_in_parallel(2, resources.threads, Vec::new, read).await?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_by_key(|(at, _)| *at);
        let both: Vec<_> = done.into_iter().map(|(_, cadence)| cadence).collect();
        both.try_into().map_err(|_| Error::Internal("a side of the report was not read".into()))
    }
}

impl Projected {
    async fn cadence(&self, mut cadence: Cadence, resources: Resources) -> Result<Cadence> {
        loop {
            let read = self.read(resources, |events, _| {
                cadence.feed(&events)?;
                if cadence.key_count() > MAX_KEYS {
                    return Err(Error::Limit {
                        object: format!("the report on {}", self.label),
                        limit: "1,000,000 keys".into(),
                        remedy: "give fewer columns in 'by'".into(),
                    });
                }
                Ok(())
            });
            read.await?;
            if !cadence.next_pass() {
                return Ok(cadence);
            }
        }
    }

    async fn lags(
        &self,
        left: &Arc<Cadence>,
        capacity: usize,
        resources: Resources,
    ) -> Result<Lags> {
        let execution = self.execute(resources).await?;
        let (workers, execution) = (execution.max_cursors(), Arc::new(execution));
        let rows = self.clone();
        let drain = move |mut lags: Lags, _| {
            let (mut cursor, rows) = (execution.cursor(), rows.clone());
            async move {
                while let Some(batch) = cursor.next().await? {
                    let (events, right) = rows.events(&batch);
                    lags.feed(&events, &right[0])?;
                    tokio::task::yield_now().await;
                }
                Ok(lags)
            }
            .boxed()
        };
        let start = || Lags::new(left.clone(), capacity);
        let parts = fold_in_parallel(workers, workers, start, drain).await?;
        let all = parts.into_iter().reduce(|mut all, part| {
            all.absorb(part);
            all
        });
        Ok(all.unwrap_or_else(start))
    }
}

/// The two sides of the last join of `tree`.
fn temporal(tree: &Relation) -> Result<&Temporal> {
    let join = tree.joins().next().and_then(|join| join.temporal());
    join.ok_or_else(|| Error::Internal("a report has no temporal join".into()))
}
