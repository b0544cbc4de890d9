//! Turns the names in a query into a tree of relations over a group's snapshot.
//!
//! A [`Query`] names rows. Its `route` says which members and views those are made of, `tree` opens
//! and joins them, and the [`Plan`] that results can be split, narrowed and executed.

mod branch;
pub(crate) mod changes;
mod clocks;
mod explain;
pub(crate) mod many;
mod own_rows;
mod part;
mod projected;
pub(crate) mod query;
mod report;
pub(crate) mod route;
mod search;
pub(crate) mod stored;
pub(crate) mod summaries;
pub(crate) mod tree;
mod views_table;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

pub use clocks::ClockEstimation;
pub use explain::Explanation;
pub use own_rows::OwnRows;
pub use query::{Align, JoinRequest, Query};
pub use report::Report;
pub use search::{Metric, Search};

use crate::exec::execution::Execution;
use crate::exec::filter::Condition;
use crate::exec::{ColumnPath, Relation};
use crate::store::read::{Column, count};
use crate::store::storage::Storage;
use crate::{Resources, Result};
use branch::{Branch, Runs};
use many::Clash;

/// A checked query. It always gives the same rows, and can be executed any number of times.
///
/// Columns have their members' types, except that blobs are `LargeBinary`, Lance JSON is text
/// tagged `arrow.json`, and dictionary indices have at least 32 bits.
#[derive(Clone)]
pub struct Plan {
    schema: SchemaRef,
    storage: Arc<Storage>,
    /// One tree, or one for each of many groups, whose positions follow each other.
    branches: Arc<[Branch]>,
    /// The columns that the groups have in types that do not unite.
    clashes: Arc<[Clash]>,
    grain: Option<u64>,
    /// The candidate positions, if the plan is only a part of its query.
    part: Option<Arc<[Range<u64>]>>,
    numbering: Arc<tokio::sync::OnceCell<part::Numbering>>,
}

impl Plan {
    fn new(
        schema: SchemaRef,
        storage: Storage,
        branches: Vec<Branch>,
        clashes: Vec<Clash>,
    ) -> Self {
        let (storage, numbering) = (storage.into(), Arc::default());
        let (branches, clashes) = (branches.into(), clashes.into());
        Self { schema, storage, branches, clashes, grain: None, part: None, numbering }
    }

    /// The plan of one tree, which reads through `storage`.
    pub(crate) fn of(tree: Relation, storage: &Storage) -> Self {
        Self::new(tree.schema().clone(), storage.clone(), vec![Branch::of(tree)], Vec::new())
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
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
        Box::pin(async move {
            let (execution, _) = self.execution(projection, resources)?;
            if self.tree().is_some() {
                execution.sole().await?;
            }
            Ok(execution)
        })
    }

    /// An execution that has opened nothing yet, and the first position of each of its branches.
    fn execution(
        &self,
        projection: &[usize],
        mut resources: Resources,
    ) -> Result<(Execution, Vec<u64>)> {
        let schema = Arc::new(self.schema.project(projection)?);
        if let Some(clash) = self.clashes.iter().find(|it| projection.contains(&it.column)) {
            return Err(clash.error());
        }
        let mut branches: Vec<_> =
            self.branches.iter().map(|it| (it.clone(), it.rows_in(self.part.as_deref()))).collect();
        branches.retain(|(_, rows)| !rows.is_empty() || self.tree().is_some());
        resources.memory_limit /= resources.threads.min(branches.len()).max(1) as u64;
        let starts = branches.iter().map(|(branch, _)| branch.start).collect();
        let runs = Runs {
            branches,
            schema: self.schema.clone(),
            wanted: projection.iter().copied().map(ColumnPath::whole).collect(),
            resources,
            grain: self.grain,
            is_part: self.part.is_some(),
        };
        Ok((Execution::new(runs, schema, resources.threads), starts))
    }

    /// All columns, in the base's order.
    pub async fn stream(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        Ok(self.execute(&all, self.storage.context.resources).await?.cursor().into_stream())
    }

    /// All rows, in memory.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.try_collect().await
    }

    /// A plan with the same columns that need not give the rows for which one of `conditions` is
    /// not true. It may still give some, so the caller applies the conditions too.
    ///
    /// What they say of the base's columns, or of a lookup's, prunes the base like a filter, and so
    /// the joined members as well. What they say of other columns is ignored, so no match changes.
    /// They replace the conditions of an earlier call.
    pub fn narrowed<'a>(&'a self, conditions: &'a [Condition]) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let Some(tree) = self.tree() else { return Ok(self.narrowed_later(conditions)) };
            let narrowed = tree.narrowed(conditions, true, self.storage.context.resources).await?;
            Ok(self.with_branches(vec![Branch::narrowed(tree.clone(), narrowed)]))
        })
    }

    /// Like [`Self::narrowed`], for many groups, each of which is narrowed once it is read.
    fn narrowed_later(&self, conditions: &[Condition]) -> Self {
        let conditions: Arc<[Condition]> = conditions.into();
        self.with_branches(self.branches.iter().filter_map(|it| it.under(&conditions)).collect())
    }

    fn with_branches(&self, branches: Vec<Branch>) -> Self {
        let all = Self {
            branches: branches.into(),
            part: None,
            numbering: Arc::default(),
            ..self.clone()
        };
        self.part.as_deref().map_or_else(|| all.clone(), |part| all.within(part))
    }

    /// The members and their versions on one line, as in `camera@v3 ASOF backward imu@v2`.
    pub fn describe(&self) -> String {
        self.branches.iter().map(Branch::describe).collect::<Vec<_>>().join(" UNION ")
    }

    /// Scales every block, zone and batch down to about `rows`, so that a test with few rows
    /// crosses as many boundaries as a real query.
    #[doc(hidden)]
    pub fn with_grain(self, rows: u64) -> Self {
        Self { grain: Some(rows.max(1)), ..self }
    }

    /// Its tree as it was planned, unless it is of many groups.
    fn tree(&self) -> Option<&Relation> {
        let [sole] = &self.branches[..] else { return None };
        sole.whole()
    }

    /// The storage that it reads through.
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// For each column, the member's column whose values it holds, if there is one.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Option<&Column>> {
        (0..self.schema.fields().len()).map(|at| self.tree()?.columns()[at].stored.as_deref())
    }

    /// Whether parts of it read about as much between them as the whole would.
    pub(crate) async fn is_in_step(
        &self,
        projection: &[usize],
        resources: Resources,
    ) -> Result<bool> {
        match self.execution(projection, resources)?.0.sole().await? {
            Some(scheduler) => scheduler.is_in_step().await,
            None => Ok(false),
        }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({})", self.describe())
    }
}
