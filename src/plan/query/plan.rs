//! A query bound to its members: the columns it gives, and where each comes from.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};

use super::derive::{self, Form};
use super::execution::Execution;
use super::join::Join;
use super::resample::Resampled;
use super::route::Route;
use crate::Resources;
use crate::base::parallel::spawned;
use crate::exec::filter::Filter;
use crate::store::read::{Column, EventColumns, Reader, count};
use crate::{Error, LanceGroup, Relationship, Result};

/// How many stored summaries of its base a filter looks at.
const MOST_SUMMARIES: usize = 4;

/// A checked query. It always gives the same rows, and can be executed any number of times.
///
/// Columns have their members' types, except that blobs are `LargeBinary`, Lance JSON is text
/// tagged `arrow.json`, and dictionary indices have at least 32 bits.
#[derive(Clone)]
pub struct Plan {
    pub(super) bound: Arc<Bound>,
    pub(super) grain: Option<u64>,
    /// The candidate rows of the base, if the plan is only a part of its query.
    pub(super) part: Option<Arc<[Range<u64>]>>,
}

pub(super) struct Bound {
    pub group: LanceGroup,
    pub base: Arc<Reader>,
    pub filter: Option<Filter>,
    pub joins: Arc<[Join]>,
    pub schema: SchemaRef,
    pub outputs: Vec<Output>,
    /// The ticks that stand in for the base's rows, if it is resampled.
    pub resampled: Option<Resampled>,
}

/// Where an output column comes from.
#[derive(Clone)]
pub(super) struct Output {
    /// 0 for the base, or one more than the index of a join.
    pub source: usize,
    pub column: Arc<Column>,
    pub form: Form,
}

impl Plan {
    pub(super) async fn bind(
        group: &LanceGroup,
        route: &Route,
        filter: Option<&str>,
    ) -> Result<Self> {
        let mut bound = Bound::new(group, route).await?;
        bound.filter = match filter {
            Some(sql) => {
                let summarized = summarized(group, &bound.base, &bound.joins);
                Some(Filter::bind(sql, group, &bound.base, &summarized).boxed().await?)
            }
            None => None,
        };
        Resampled::place_ticks(&mut bound).boxed().await?;
        Ok(Self { bound: Arc::new(bound), grain: None, part: None })
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.bound.schema.clone()
    }

    /// At least the number of rows, and exactly that without a filter or an inner join.
    pub fn row_estimate(&self) -> u64 {
        count(&self.candidates())
    }

    /// Starts reading the columns at the indices `projection`. Nothing else is read.
    pub fn execute<'a>(
        &'a self,
        projection: &'a [usize],
        resources: Resources,
    ) -> BoxFuture<'a, Result<Execution>> {
        Execution::start(self, projection, resources).boxed()
    }

    /// All columns, in the base member's order.
    pub async fn stream(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let all: Vec<usize> = (0..self.bound.outputs.len()).collect();
        Ok(self.execute(&all, self.bound.group.context().resources).await?.cursor().into_stream())
    }

    /// All rows, in memory.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    /// Scales every block, zone and batch down to about `rows`, so that a test with few rows
    /// crosses as many boundaries as a real query.
    #[doc(hidden)]
    pub fn with_grain(self, rows: u64) -> Self {
        Self { grain: Some(rows.max(1)), ..self }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let joined: Vec<_> = self.bound.joins.iter().map(|join| join.right.name()).collect();
        f.debug_struct("Plan")
            .field("base", &self.bound.base.name())
            .field("with", &joined)
            .finish()
    }
}

impl Bound {
    /// A route's members and columns, checked without reading a row.
    pub async fn new(group: &LanceGroup, route: &Route) -> Result<Self> {
        let (base, joins) = bind_joins(group, route).await?;
        let resampled = Resampled::bind(route, &joins)?;
        let (schema, outputs) = match &resampled {
            Some(resampled) => resampled.lay_out(&joins[0])?,
            None => lay_out(&base, &joins)?,
        };
        let joins = joins.into();
        Ok(Self { group: group.clone(), base, filter: None, joins, schema, outputs, resampled })
    }

    /// How many rows the base has, or ticks if it is resampled.
    pub fn rows(&self) -> u64 {
        self.resampled.as_ref().map_or(self.base.rows(), Resampled::rows)
    }

    /// The base rows that the filter may pass.
    pub fn candidates(&self) -> Vec<Range<u64>> {
        match &self.filter {
            Some(filter) => filter.candidates.clone(),
            None => Vec::from_iter(Some(0..self.rows())),
        }
    }

    /// The base, or the right side of join `source - 1`.
    pub fn reader(&self, source: usize) -> &Arc<Reader> {
        source.checked_sub(1).map_or(&self.base, |join| &self.joins[join].right)
    }
}

async fn open_reader(group: &LanceGroup, member: &str) -> Result<Arc<Reader>> {
    Reader::open(member, group.dataset(member).await?, group.context().access.clone()).await
}

/// Opens a route's members, all at once, and binds its joins.
pub(super) async fn bind_joins(
    group: &LanceGroup,
    route: &Route,
) -> Result<(Arc<Reader>, Vec<Join>)> {
    let rights = route.links.iter().map(|link| &link.relationship.right);
    let open = |name: &String| {
        let (group, name) = (group.clone(), name.clone());
        spawned(async move { open_reader(&group, &name).await }.boxed())
    };
    let opening: Vec<_> = rights.map(open).collect();
    let base = open_reader(group, &route.base).boxed().await?;
    let readers = [vec![base], futures::future::try_join_all(opening).await?].concat();
    let joins = route.links.iter().zip(&readers[1..]);
    let joins =
        joins.map(|(link, right)| Join::bind(link, readers[link.left].clone(), right.clone()));
    Ok((readers[0].clone(), joins.collect::<Result<_>>()?))
}

/// The base's columns unchanged, then each right's without its keys, prefixed.
fn lay_out(base: &Reader, joins: &[Join]) -> Result<(SchemaRef, Vec<Output>)> {
    let mut fields: Vec<_> = base.columns().iter().map(|column| column.field.clone()).collect();
    let mut outputs: Vec<_> = base
        .columns()
        .iter()
        .map(|c| Output { source: 0, column: c.clone(), form: Form::Plain })
        .collect();
    let mut owners: HashMap<String, &str> =
        fields.iter().map(|f| (f.name().clone(), base.name())).collect();
    for (source, join) in (1..).zip(joins) {
        if join.left_source.checked_sub(1).is_some_and(|earlier| joins[earlier].offsets().is_some())
        {
            let problem = format!(
                "is joined to '{}', which has 'offsets' and so no single row",
                join.left.name()
            );
            return Err(Error::invalid(
                format!("member '{}'", join.right.name()),
                problem,
                "join it to the base",
            ));
        }
        for (field, output) in derive::outputs(join, source)? {
            if let Some(owner) = owners.insert(field.name().clone(), join.right.name()) {
                let object = format!(
                    "column '{}' of member '{}'",
                    output.column.field.name(),
                    join.right.name()
                );
                let problem = format!(
                    "would be called '{}', like a column from member '{owner}'",
                    field.name()
                );
                let remedy = if output.form.is_aggregate() {
                    "name it with AS"
                } else {
                    "choose another 'prefix'"
                };
                return Err(Error::invalid(object, problem, remedy));
            }
            fields.push(Arc::new(field));
            outputs.push(output);
        }
    }
    Ok((Arc::new(Schema::new(fields)), outputs))
}

/// The choices of columns by which the base may have a stored summary, the query's own first.
pub(super) fn summarized(group: &LanceGroup, base: &Reader, joins: &[Join]) -> Vec<EventColumns> {
    let own = joins
        .iter()
        .filter(|join| join.left_source == 0)
        .filter_map(|join| join.sides().first().map(|side| side.1.clone()));
    let temporal = group.relationships().filter(|r| r.kind == Relationship::TEMPORAL_ASOF);
    let stored = temporal.flat_map(|Relationship { left, right, options, .. }| {
        [
            (left, options.left_time_column(), options.left_keys()),
            (right, options.right_time_column(), options.right_keys()),
        ]
    });
    let stored =
        stored.filter(|(member, ..)| *member == base.name()).filter_map(|(_, time, keys)| {
            let keys = keys.iter().map(|key| base.input(key).ok()).collect::<Option<_>>()?;
            Some(EventColumns { time: base.input(time).ok()?, keys })
        });
    let mut distinct: Vec<EventColumns> = Vec::new();
    for columns in own.chain(stored) {
        if distinct.len() < MOST_SUMMARIES
            && !distinct.iter().any(|known| known.field_ids() == columns.field_ids())
        {
            distinct.push(columns);
        }
    }
    distinct
}
