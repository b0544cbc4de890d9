//! Runs the alignment report: scans of both sides, and their join without its tolerance.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use futures::FutureExt;
use lance_temporal::asof::Events;
use lance_temporal::report::{Cadence, Lags, findings};
use lance_temporal::time::{Axis, Side};

use super::query::Source;
use super::route::Route;
use super::tree::{Call, Planner};
use super::{Plan, Query};
use crate::base::options::Value;
use crate::base::parallel::fold_in_parallel;
use crate::catalog::listing::report as table;
use crate::exec::project::Output;
use crate::exec::{ColumnPath, EventInputs, Input, Relation};
use crate::{Error, Resources, Result};

/// The most keys of one side, each of which is a row of the report.
const MAX_KEYS: usize = 1_000_000;
/// How many distinct lags all keys keep together, and what one takes, with room for merging.
const MAX_LAGS: u64 = 1 << 22;
const LAG_BYTES: u64 = 256;
const MIN_LAGS_PER_KEY: usize = 512;
const MAX_SORT_BYTES: u64 = 256 << 20;

/// Sets the right's columns apart from any that the left can have.
const PREFIX: &str = "\0";
/// The options that shape a join's output, and leave alone which rows are a match.
const SHAPING: &[&str] =
    &["output", "offsets", "steps", "interpolate", "quaternions", "skip_nulls"];

/// How well the two sides of an as-of join line up, with one row per key. It is checked, but has
/// read no rows yet.
#[derive(Clone)]
pub struct Report {
    axis: Axis,
    keys: Vec<Field>,
    sides: [Projected; 2],
    /// The join without its tolerance.
    candidates: Projected,
    /// The join itself, where rows compete for their matches.
    pairs: Option<Projected>,
    is_filtered: bool,
}

/// Some fields of a relation's rows: keys, a time and, in a join, the right's time.
#[derive(Clone)]
struct Projected {
    plan: Plan,
    label: String,
}

impl Query {
    /// Plans the alignment report of an as-of join. A filter selects the left rows that it covers.
    ///
    /// ```no_run
    /// # use lance_group::{JoinRequest, LanceGroup, Resources};
    /// # async fn example(group: LanceGroup) -> lance_group::Result<()> {
    /// let request = JoinRequest { relationship: Some("camera_imu_time".into()), ..Default::default() };
    /// let rows = group.asof_join(request).report().await?.run(Resources::default()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn report(&self) -> Result<Report> {
        let (group, call) = (&self.group, Call { result_filter: None, ..self.call() });
        let refused = |object: &str| {
            Error::invalid(object, "has no alignment report", "name a temporal_asof relationship")
        };
        let Source::Join(request) = &self.source else { return Err(refused("a scan or a view")) };
        let stored = Route::join(group, request, call.rows.is_some())?.links.remove(0).relationship;
        // The join without some options, which adds the right's time alone.
        let without = async |names: &[&str]| {
            let mut route = Route::join(group, request, call.rows.is_some())?;
            let link = &mut route.links[0];
            let options = &mut link.relationship.options;
            for name in SHAPING.iter().chain(names) {
                options.set(name, &Value::Null)?;
            }
            options.prefix = Some(PREFIX.into());
            link.columns = Some(vec![options.right_time_column().to_string()]);
            Planner::new(group).plan(&route, call).boxed().await
        };
        if stored.kind != crate::Relationship::TEMPORAL_ASOF {
            return Err(refused(&format!("the {} relationship '{}'", stored.kind, stored.name)));
        }
        let whole = without(&[]).await?;
        let join = whole.joins().next().and_then(|join| join.temporal());
        let join = join.ok_or_else(|| Error::Internal("a report has no temporal join".into()))?;
        let (left, right) = (&join.left_events, &join.right.events);
        if right.keys.iter().any(|key| key.path == right.time.path) {
            let remedy = "leave it out of 'by'";
            return Err(Error::invalid(&right.time.label, "is both the time and a key", remedy));
        }

        let projected = |relation: &Relation, events: &EventInputs, label, matched: bool| {
            let paths = events.keys.iter().chain([&events.time]).map(|input| input.path.clone());
            let paths =
                paths.chain(matched.then(|| ColumnPath::whole(relation.columns().len() - 1)));
            let tree = relation.project(paths.map(|path| Output::of(relation, path)).collect());
            Projected { plan: Plan::of(tree, group.storage()), label }
        };
        let joined = |tree: &Relation, matched| projected(tree, left, join.left.label(), matched);
        let keys = stored.options.left_keys().iter().zip(left.keys.iter().zip(&right.keys));
        let keys = keys.map(|(name, (left, right))| Field::new(name, key_type(left, right), true));
        let (keys, side) = (keys.collect(), &join.right.relation);
        Ok(Report {
            axis: join.right.axis.clone(),
            keys,
            sides: [joined(&whole, false), projected(side, right, side.label(), false)],
            candidates: {
                let tree = without(&["tolerance", "one_to_one"]).await?;
                joined(&tree, true)
            },
            pairs: (stored.options.one_to_one == Some(true)).then(|| joined(&whole, true)),
            is_filtered: call.filter.is_some(),
        })
    }
}

impl Report {
    /// The key columns, then the figures.
    pub fn schema(&self) -> SchemaRef {
        table::schema(&self.keys)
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
        let rows = table::batch(&self.keys, keys, &found, self.axis.has_unit())?;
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
    async fn execute(&self, resources: Resources) -> Result<crate::Execution> {
        let all: Vec<usize> = (0..self.plan.schema().fields().len()).collect();
        self.plan.execute(&all, resources).await
    }

    /// The keys and the time of `batch`, and the `more` fields that follow them.
    fn events(batch: &RecordBatch, more: usize) -> (Events, Vec<ArrayRef>) {
        let mut keys = batch.columns().to_vec();
        let mut rest = keys.split_off(keys.len() - more - 1);
        (Events { times: rest.remove(0), keys }, rest)
    }

    async fn cadence(&self, mut cadence: Cadence, resources: Resources) -> Result<Cadence> {
        loop {
            let mut cursor = self.execute(resources).await?.cursor();
            while let Some(batch) = cursor.next().await? {
                cadence.feed(&Self::events(&batch, 0).0)?;
                if cadence.key_count() > MAX_KEYS {
                    return Err(Error::Limit {
                        object: format!("the report on {}", self.label),
                        limit: "1,000,000 keys".into(),
                        remedy: "give fewer columns in 'by'".into(),
                    });
                }
                // Local reads never wait, so this is where a cancellation gets its chance.
                tokio::task::yield_now().await;
            }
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
        let drain = move |mut lags: Lags, _| {
            let mut cursor = execution.cursor();
            async move {
                while let Some(batch) = cursor.next().await? {
                    let (events, right) = Self::events(&batch, 1);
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

/// A plain type that holds both sides' values of a key.
fn key_type(left: &Input, right: &Input) -> DataType {
    let plain = |input: &Input| match &input.data_type {
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        other => other.clone(),
    };
    let (left, right) = (plain(left), plain(right));
    comparison_coercion(&left, &right).unwrap_or(left)
}
