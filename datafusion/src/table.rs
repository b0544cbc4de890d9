//! A plan as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lance_group::{Condition, Plan};

use crate::conditions::condition;
use crate::exec::{GroupExec, statistics};
use crate::external;

/// The rows of a member, a view or any other [`Plan`], such as a join that is not stored.
#[derive(Debug)]
pub struct GroupTable {
    pub(crate) plan: Plan,
    pub(crate) kind: TableType,
}

impl GroupTable {
    /// The table of `plan`'s rows.
    pub fn new(plan: Plan) -> Self {
        Self { plan, kind: TableType::View }
    }
}

#[async_trait]
impl TableProvider for GroupTable {
    fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    fn table_type(&self) -> TableType {
        self.kind
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(statistics(&self.plan, &self.plan.schema()))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match condition(filter) {
            Condition::Unknown => TableProviderFilterPushDown::Unsupported,
            _ => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let conditions: Vec<_> = filters.iter().map(condition).collect();
        let mut plan = self.plan.narrowed(&conditions).await.map_err(external)?;
        if let (Some(limit), Some(_)) = (limit, plan.row_count()) {
            plan = plan.within(std::slice::from_ref(&(0..limit as u64)));
        }
        let all = || (0..plan.schema().fields().len()).collect();
        let projection = projection.cloned().unwrap_or_else(all);
        let threads = state.config().target_partitions();
        Ok(Arc::new(GroupExec::new(plan, projection, filters.to_vec(), limit, threads)?))
    }
}
