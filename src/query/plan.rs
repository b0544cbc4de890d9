//! A query bound to its members: the columns it gives, and where each comes from.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::execution::{Execution, Resources};
use super::join::Join;
use super::route::Route;
use crate::filter::Filter;
use crate::read::{Column, EventColumns, Reader, count};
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
    /// The query that was planned, from which a narrower plan is made.
    pub(super) origin: Option<Arc<super::Query>>,
}

pub(super) struct Bound {
    pub group: LanceGroup,
    pub base: Arc<Reader>,
    pub filter: Option<Filter>,
    pub joins: Vec<Join>,
    pub schema: SchemaRef,
    pub outputs: Vec<Output>,
}

/// Where an output column comes from.
#[derive(Clone)]
pub(super) struct Output {
    /// 0 for the base, or one more than the index of a join.
    pub source: usize,
    pub column: Arc<Column>,
}

impl Plan {
    pub(super) async fn bind(group: &LanceGroup, route: &Route, filter: Option<&str>) -> Result<Self> {
        let (base, joins) = bind_joins(group, route).await?;
        let (schema, outputs) = lay_out(&base, &joins)?;
        let filter = match filter {
            Some(sql) => {
                let summarized = summarized(group, &base, &joins);
                Some(Filter::bind(sql, group, &base, &summarized).boxed().await?)
            }
            None => None,
        };
        let bound = Bound { group: group.clone(), base, filter, joins, schema, outputs };
        Ok(Self { bound: Arc::new(bound), grain: None, part: None, origin: None })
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
    pub async fn execute(&self, projection: &[usize], resources: Resources) -> Result<Execution> {
        Execution::start(self, projection, resources).boxed().await
    }

    /// All columns, in the base member's order.
    pub async fn stream(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let all: Vec<usize> = (0..self.bound.outputs.len()).collect();
        let cursor = self.execute(&all, Resources::default()).await?.cursor();
        let next = |mut cursor: super::Cursor| async { Ok(cursor.next().await?.map(|batch| (batch, cursor))) };
        Ok(futures::stream::try_unfold(cursor, next).boxed())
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
        f.debug_struct("Plan").field("base", &self.bound.base.name()).field("with", &joined).finish()
    }
}

impl Bound {
    /// The base rows that the filter may pass.
    pub fn candidates(&self) -> Vec<Range<u64>> {
        match &self.filter {
            Some(filter) => filter.candidates.clone(),
            None => Vec::from_iter(Some(0..self.base.rows())),
        }
    }

    /// The base, or the right side of join `source - 1`.
    pub fn reader(&self, source: usize) -> &Arc<Reader> {
        source.checked_sub(1).map_or(&self.base, |join| &self.joins[join].right)
    }
}

/// Opens a route's members, all at once, and binds its joins.
pub(super) async fn bind_joins(group: &LanceGroup, route: &Route) -> Result<(Arc<Reader>, Vec<Join>)> {
    let rights = route.links.iter().map(|link| &link.relationship.right);
    let opening = std::iter::once(&route.base).chain(rights).map(|name| Reader::open(group, name).boxed());
    let readers = futures::future::try_join_all(opening.collect::<Vec<_>>()).await?;
    let joins = route.links.iter().zip(&readers[1..]);
    let joins = joins.map(|(link, right)| Join::bind(link, readers[link.left].clone(), right.clone()));
    Ok((readers[0].clone(), joins.collect::<Result<_>>()?))
}

/// The base's columns unchanged, then each right's without its keys, prefixed.
fn lay_out(base: &Reader, joins: &[Join]) -> Result<(SchemaRef, Vec<Output>)> {
    let mut fields: Vec<_> = base.columns().iter().map(|column| column.field.clone()).collect();
    let mut outputs: Vec<_> = base.columns().iter().map(|c| Output { source: 0, column: c.clone() }).collect();
    let mut owners: HashMap<String, &str> = fields.iter().map(|f| (f.name().clone(), base.name())).collect();
    for (source, join) in (1..).zip(joins) {
        let keys = join.right_keys().iter().filter(|key| key.is_top_level());
        let keys: Vec<_> = keys.map(|key| key.column.field.name()).collect();
        for column in join.right.columns().iter().filter(|column| !keys.contains(&column.field.name())) {
            let name = format!("{}{}", join.prefix, column.field.name());
            if let Some(owner) = owners.insert(name.clone(), join.right.name()) {
                let object = format!("column '{}' of member '{}'", column.field.name(), join.right.name());
                let problem = format!("would be called '{name}', like a column from member '{owner}'");
                return Err(Error::invalid(object, problem, "choose another 'prefix'"));
            }
            fields.push(Arc::new(column.field.as_ref().clone().with_name(name).with_nullable(true)));
            outputs.push(Output { source, column: column.clone() });
        }
    }
    Ok((Arc::new(Schema::new(fields)), outputs))
}

/// The choices of columns by which the base may have a stored summary, the query's own first.
pub(super) fn summarized(group: &LanceGroup, base: &Reader, joins: &[Join]) -> Vec<EventColumns> {
    let own = joins.iter().filter(|join| join.left_source == 0).filter_map(|join| join.sides().first().map(|side| side.1.clone()));
    let temporal = group.relationships().filter(|r| r.kind == Relationship::TEMPORAL_ASOF);
    let stored = temporal.flat_map(|Relationship { left, right, options, .. }| {
        [
            (left, options.left_time_column(), options.left_keys()),
            (right, options.right_time_column(), options.right_keys()),
        ]
    });
    let stored = stored.filter(|(member, ..)| *member == base.name()).filter_map(|(_, time, keys)| {
        let keys = keys.iter().map(|key| base.input(key).ok()).collect::<Option<_>>()?;
        Some(EventColumns { time: base.input(time).ok()?, keys })
    });
    let mut distinct: Vec<EventColumns> = Vec::new();
    for columns in own.chain(stored) {
        if distinct.len() < MOST_SUMMARIES && !distinct.iter().any(|known| known.field_ids() == columns.field_ids()) {
            distinct.push(columns);
        }
    }
    distinct
}
