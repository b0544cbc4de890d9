//! Estimates the clock of a join's right side, for each key.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::FutureExt;
use lance_temporal::asof::Events;
use lance_temporal::clock::{Arrivals, Estimate, Estimates, Signals};
use lance_temporal::time::{Axis, Side, Stamps};

use super::Query;
use super::projected::{Projected, key_type};
use super::query::Source;
use super::route::Route;
use super::tree::Planner;
use crate::base::options::{ClockOptions, Offset, Value};
use crate::catalog::listing::Columns;
use crate::exec::join::{DRIFT, OFFSET, ORIGIN, stored_key};
use crate::exec::project::Output;
use crate::exec::{EventInputs, Relation};
use crate::{Error, Resources, Result};

/// The estimation of a clock. It is checked, but has read no rows yet.
#[derive(Clone)]
pub struct ClockEstimation {
    keys: Vec<Field>,
    schema: SchemaRef,
    evidence: Evidence,
    has_drift: bool,
    /// The seconds that `right_offset` adds already.
    shift: f64,
}

#[derive(Clone)]
enum Evidence {
    /// The right's stamps, and their arrival.
    Arrival(Projected, [Stamps; 2]),
    /// Each side's signal and its times, and the largest offset in seconds.
    Signals([Projected; 2], [Stamps; 2], f64),
}

impl Query {
    /// Plans estimating the clock of a temporal join's right side. A clock that the join has already
    /// is left out, so the estimate can take its place.
    pub async fn clocks(&self, options: &ClockOptions) -> Result<ClockEstimation> {
        let refused = || {
            Error::invalid("a join without times", "has no clock", "name a temporal relationship")
        };
        let Source::Join(request) = &self.source else { return Err(refused()) };
        let (group, mut route) = (&self.group, Route::join(&self.group, request, false)?);
        route.links[0].relationship.options.clock = None;
        route.links[0].columns = Some(Vec::new());
        let tree = Planner::new(group).plan(&route, self.call()).boxed().await?;
        let join = tree.joins().next().and_then(|join| join.temporal()).ok_or_else(refused)?;
        let (definition, left, right) =
            (route.links[0].definition(), &join.left_events, &join.right.events);
        let stamps = definition.right_stamps(&right.time)?;
        let shift =
            definition.options.right_offset.map_or(Ok(0.0), |it| seconds(it, "right_offset"))?;

        let signal = |relation: &Relation, events: &EventInputs, sql: &str| {
            let output = match relation.input(sql) {
                Ok(input) => Output::of(relation, input.path),
                Err(_) => Output::expression(relation, sql)?,
            };
            if !output.column.field.data_type().is_numeric() {
                let problem = format!("has type {}", output.column.field.data_type());
                return Err(Error::invalid(
                    format!("the signal {sql}"),
                    problem,
                    "give one number for each row",
                ));
            }
            Ok(Projected::new(group, relation, events, vec![output]))
        };
        let side = &join.right.relation;
        let evidence = match (&options.reference, &options.left_signal, &options.right_signal) {
            (Some(name), None, None) if options.max_offset.is_none() => {
                let arrival = side.input(name)?;
                let ([_, ours], [_, theirs]) = (
                    definition.time_columns(&right.time, &right.time)?,
                    definition.time_columns(&arrival, &arrival)?,
                );
                Axis::new(ours, theirs.clone(), None)?;
                let rows = Projected::new(group, side, right, vec![Output::of(side, arrival.path)]);
                Evidence::Arrival(rows, [stamps.clone(), Stamps::new(theirs)?])
            }
            (None, Some(ours), Some(theirs)) => {
                let max_offset =
                    options.max_offset.map_or(Ok(1.0), |it| seconds(it, "max_offset"))?;
                if let Some(given) = options.max_offset.filter(|it| it.signum() <= 0) {
                    return Err(Value::from(given).rejected("max_offset", "it must be positive"));
                }
                let [column, _] = definition.time_columns(&left.time, &right.time)?;
                let sides = [signal(&join.left, left, ours)?, signal(side, right, theirs)?];
                Evidence::Signals(sides, [Stamps::new(column)?, stamps.clone()], max_offset)
            }
            _ => {
                let remedy = "give either 'reference', or 'left_signal' and 'right_signal' with an optional 'max_offset'";
                return Err(Error::invalid(
                    "the clock",
                    "needs one thing to be estimated from",
                    remedy,
                ));
            }
        };
        let keys = left.keys.iter().zip(&right.keys);
        let keys: Vec<_> =
            keys.map(|(a, b)| Field::new(stored_key(&b.name), key_type(a, b), true)).collect();
        let (figures, _) = figures(&[], new_empty_array(&stamps.fine_type()), 0.0).into_parts();
        if let Some(key) = keys.iter().find(|key| figures.find(key.name()).is_some()) {
            let object = format!("the key '{}'", key.name());
            return Err(Error::invalid(object, "is named like a column of a clock", "rename it"));
        }
        let fields = keys.iter().cloned().map(Arc::new).chain(figures.iter().cloned());
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Ok(ClockEstimation {
            keys,
            schema,
            evidence,
            has_drift: options.drift.unwrap_or(true),
            shift,
        })
    }
}

fn seconds(length: Offset, option: &str) -> Result<f64> {
    let bare = || Value::from(length).rejected(option, "a clock needs its unit, as in '50ms'");
    Ok(length.nanos().ok_or_else(bare)? as f64 / 1e9)
}

fn figures(
    found: &[Option<Estimate>],
    origins: arrow::array::ArrayRef,
    shift: f64,
) -> Columns<'_, Option<Estimate>> {
    Columns::of(found)
        .float(OFFSET, |it| Some(it.as_ref()?.offset_seconds - shift))
        .float(DRIFT, |it| Some(it.as_ref()?.drift_ppm))
        .array(ORIGIN, origins)
        .float("error", |it| Some(it.as_ref()?.error))
        .boolean(ClockEstimation::CONFIDENT, |it| Some(it.is_some_and(|it| it.confident)))
}

impl ClockEstimation {
    /// The column that says whether the data leaves no real doubt about a row.
    pub const CONFIDENT: &str = "confident";

    /// The right's keys, then `offset_seconds`, `drift_ppm`, `origin`, `error` and `confident`.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Reads what it is estimated from, and gives a row for each key, in their order.
    pub async fn run(&self, resources: Resources) -> Result<RecordBatch> {
        let Estimates { mut keys, origins, found, .. } = self.estimates(resources).boxed().await?;
        if found.is_empty() {
            return Ok(RecordBatch::new_empty(self.schema()));
        }
        keys.extend(figures(&found, origins, self.shift).into_parts().1);
        Ok(RecordBatch::try_new(self.schema(), keys)?)
    }

    /// `events` with keys of the types that both sides share.
    fn conformed(&self, events: Events) -> Result<Events> {
        let keys =
            events.keys.iter().zip(&self.keys).map(|(key, field)| cast(key, field.data_type()));
        Ok(Events { keys: keys.collect::<Result<_, _>>()?, times: events.times })
    }

    async fn estimates(&self, resources: Resources) -> Result<Estimates> {
        match &self.evidence {
            Evidence::Arrival(rows, [stamps, arrivals]) => {
                let mut all = Arrivals::new(stamps.clone(), arrivals.clone());
                rows.read(resources, |events, values| {
                    Ok(all.feed(&self.conformed(events)?, &values[0])?)
                })
                .await?;
                Ok(all.finish(self.has_drift)?)
            }
            Evidence::Signals(sides, stamps, max_offset) => {
                let capacity = resources.memory_limit / 2 / Signals::SAMPLE_BYTES;
                let mut all = Signals::new(stamps.clone(), capacity as usize);
                let too_long = || Error::Limit {
                    object: "the signals of one key".into(),
                    limit: format!("{capacity} samples"),
                    remedy: "raise memory_limit, or resample them in a view first".into(),
                };
                loop {
                    for (side, rows) in [(Side::Left, &sides[0]), (Side::Right, &sides[1])] {
                        let read = rows.read(resources, |events, values| {
                            let fits = all.feed(side, &self.conformed(events)?, &values[0])?;
                            fits.then_some(()).ok_or_else(too_long)
                        });
                        read.await?;
                    }
                    if !all.next_pass(*max_offset, self.has_drift) {
                        return Ok(all.finish()?);
                    }
                }
            }
        }
    }
}
