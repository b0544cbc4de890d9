//! Runs the alignment report: scans of both sides, and their join without its tolerance.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use futures::FutureExt;
use lance_temporal::asof::Events;
use lance_temporal::report::{Cadence, Lags, findings};
use lance_temporal::time::{Axis, Side};

use super::join::Method;
use super::plan::bind_joins;
use super::route::Route;
use super::stored::rows_compete;
use super::{Plan, Query, Source};
use crate::Resources;
use crate::base::options::Value;
use crate::base::parallel::fold_in_parallel;
use crate::catalog::listing::report as table;
use crate::store::read::{EventColumns, Input};
use crate::{Error, Result};

/// The most keys of one side, each of which is a row of the report.
const MOST_KEYS: usize = 1_000_000;
/// How many distinct lags all keys keep together, and what one takes, with room for merging.
const MOST_LAGS: u64 = 1 << 22;
const LAG_BYTES: u64 = 256;
const FEWEST_LAGS_PER_KEY: usize = 512;
const MOST_SORT_BYTES: u64 = 256 << 20;

/// Sets the right's columns apart from any that the left can have.
const PREFIX: &str = "\0";
/// The options that shape a join's output, and leave alone which rows are a match.
const SHAPING: &[&str] = &["output", "offsets", "interpolate", "quaternions"];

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

/// Some fields of a plan's rows: keys, a time and, in a join, the right's time.
#[derive(Clone)]
struct Projected {
    plan: Plan,
    projection: Vec<usize>,
    /// Each field, and its column's place in `projection`.
    inputs: Vec<(Input, usize)>,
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
        let (group, filter) = (&self.group, self.filter.as_deref());
        let refused = |object: &str| {
            Error::invalid(object, "has no alignment report", "name a temporal_asof relationship")
        };
        let Source::Join(request) = &self.source else { return Err(refused("a scan or a view")) };
        let without = |names: &[&str]| {
            let mut route = Route::join(group, request)?;
            let options = &mut route.links[0].relationship.options;
            let given = options.values();
            for (name, _) in
                given.iter().filter(|(it, _)| SHAPING.contains(it) || names.contains(it))
            {
                options.set(name, &Value::Null)?;
            }
            options.prefix = Some(PREFIX.into());
            Result::<_>::Ok(route)
        };

        let route = without(&[])?;
        let relationship = &route.links[0].relationship;
        let (_, joins) = bind_joins(group, &route).boxed().await?;
        let Method::AsOf(asof) = &joins[0].method else {
            return Err(refused(&format!(
                "the {} relationship '{}'",
                relationship.kind, relationship.name
            )));
        };
        let joined = async |route: &Route| {
            let plan = Plan::bind(group, route, filter).boxed().await?;
            Projected::new(plan, &asof.left)?.and(&asof.right.time, PREFIX)
        };
        let scanned = async |member: &str, columns: &EventColumns, filter| {
            Projected::new(
                Plan::bind(group, &Route::member(group, member)?, filter).boxed().await?,
                columns,
            )
        };
        let competes = rows_compete(relationship);
        let names = relationship.options.left_keys().iter();
        let keys = names.zip(asof.left.keys.iter().zip(&asof.right.keys));
        Ok(Report {
            axis: asof.axis.clone(),
            keys: keys
                .map(|(name, (left, right))| Field::new(name, key_type(left, right), true))
                .collect(),
            sides: [
                scanned(&relationship.left, &asof.left, filter).await?,
                scanned(&relationship.right, &asof.right, None).await?,
            ],
            candidates: joined(&without(&["tolerance", "one_to_one"])?).await?,
            pairs: if competes { Some(joined(&route).await?) } else { None },
            is_filtered: filter.is_some(),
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
        let all_lags = MOST_LAGS.min(resources.memory_limit / LAG_BYTES) as usize;
        let capacity = (all_lags / left.key_count().max(1)).max(FEWEST_LAGS_PER_KEY);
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
                let memory = MOST_SORT_BYTES.min(resources.memory_limit / 6) as usize;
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
    fn new(plan: Plan, columns: &EventColumns) -> Result<Self> {
        let none = Self { plan, projection: Vec::new(), inputs: Vec::new() };
        columns.keys.iter().chain([&columns.time]).try_fold(none, |all, input| all.and(input, ""))
    }

    /// Adds a field, whose column has `prefix` in the plan.
    fn and(mut self, input: &Input, prefix: &str) -> Result<Self> {
        let name = format!("{prefix}{}", input.column.field.name());
        let column = self.plan.schema().index_of(&name).map_err(|_| {
            Error::invalid(&input.label, "is both the time and a key", "leave it out of 'by'")
        })?;
        let known = self.projection.iter().position(|known| *known == column);
        self.inputs.push((input.clone(), known.unwrap_or(self.projection.len())));
        self.projection.extend(known.is_none().then_some(column));
        Ok(self)
    }

    /// The keys and the time of `batch`, and the `more` fields that follow them.
    fn events(&self, batch: &RecordBatch, more: usize) -> Result<(Events, Vec<ArrayRef>)> {
        let fields = self.inputs.iter().map(|(input, at)| input.extract(batch.column(*at).clone()));
        let mut keys = fields.collect::<Result<Vec<_>>>()?;
        let mut rest = keys.split_off(keys.len() - more - 1);
        Ok((Events { times: rest.remove(0), keys }, rest))
    }

    async fn cadence(&self, mut cadence: Cadence, resources: Resources) -> Result<Cadence> {
        loop {
            let mut cursor = self.plan.execute(&self.projection, resources).await?.cursor();
            while let Some(batch) = cursor.next().await? {
                cadence.feed(&self.events(&batch, 0)?.0)?;
                if cadence.key_count() > MOST_KEYS {
                    return Err(Error::Limit {
                        object: format!("the report on member '{}'", self.plan.bound.base.name()),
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
        let execution = self.plan.execute(&self.projection, resources).await?;
        let (workers, job) = (execution.max_cursors(), Arc::new((self.clone(), execution)));
        let drain = move |mut lags: Lags, _| {
            let job = job.clone();
            async move {
                let (projected, mut cursor) = (&job.0, job.1.cursor());
                while let Some(batch) = cursor.next().await? {
                    let (events, right) = projected.events(&batch, 1)?;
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
