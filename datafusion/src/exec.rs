//! The leaf of a physical plan. Each partition is a fixed part of the rows, in order, so it gives
//! the same ones whichever others are run, and however often.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};
use lance_group::{Cursor, Plan, Resources};

use crate::external;

/// Fewer rows are not worth a partition of their own.
const FEWEST_ROWS: u64 = 8192;

#[derive(Debug)]
pub struct GroupExec {
    plan: Plan,
    projection: Vec<usize>,
    /// Only to be shown: `plan` is narrowed by them already.
    filters: Vec<Expr>,
    limit: Option<usize>,
    threads: usize,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    pub fn new(
        plan: Plan,
        projection: Vec<usize>,
        filters: Vec<Expr>,
        limit: Option<usize>,
        threads: usize,
    ) -> Result<Self> {
        let schema = Arc::new(plan.schema().project(&projection)?);
        let partitions = (plan.row_estimate() / FEWEST_ROWS).clamp(1, threads.max(1) as u64);
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions as usize),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        let metrics = ExecutionPlanMetricsSet::new();
        Ok(Self { plan, projection, filters, limit, threads, properties, metrics })
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }
}

/// The number of rows, which is all that a plan knows without reading.
pub fn statistics(plan: &Plan, schema: &Schema) -> Statistics {
    let estimate = Precision::Inexact(plan.row_estimate() as usize);
    let rows = plan.row_count().map_or(estimate, |rows| Precision::Exact(rows as usize));
    Statistics::new_unknown(schema).with_num_rows(rows)
}

impl ExecutionPlan for GroupExec {
    fn name(&self) -> &str {
        "LanceGroupExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        let (plan, projection, filters) =
            (self.plan.clone(), self.projection.clone(), self.filters.clone());
        Ok(Arc::new(Self::new(plan, projection, filters, self.limit, self.threads)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut limit = Resources::default().memory_limit;
        if let MemoryLimit::Finite(bytes) = context.memory_pool().memory_limit() {
            limit = bytes as u64;
        }
        let parts = self.partitions();
        let resources = Resources {
            threads: (self.threads / parts).max(1),
            memory_limit: limit / parts as u64,
        };
        let plan = match parts {
            1 => self.plan.clone(),
            _ => self.plan.within(self.plan.split(parts).get(partition).map_or(&[], Vec::as_slice)),
        };
        let projection = self.projection.clone();
        let batches = stream::once(async move {
            let cursor = plan.execute(&projection, resources).await?.cursor();
            lance_group::Result::<_>::Ok(stream::try_unfold(cursor, advance))
        });
        let batches =
            RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten().map_err(external));
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        Ok(Box::pin(LimitStream::new(Box::pin(batches), 0, self.limit, metrics)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let mut all = statistics(&self.plan, &self.schema());
        if partition.is_some() && self.partitions() > 1 {
            all.num_rows =
                Precision::Inexact(self.plan.row_estimate() as usize / self.partitions());
        }
        Ok(Arc::new(all))
    }
}

async fn advance(mut cursor: Cursor) -> lance_group::Result<Option<(RecordBatch, Cursor)>> {
    // Local reads never wait, and DataFusion can only cancel a task that yields.
    tokio::task::yield_now().await;
    Ok(cursor.next().await?.map(|batch| (batch, cursor)))
}

impl DisplayAs for GroupExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let filters: Vec<_> = self.filters.iter().map(Expr::to_string).collect();
        let mut facts = vec![
            format!("plan={}", self.plan.describe()),
            format!("projection=[{}]", columns.join(", ")),
        ];
        facts.extend((!filters.is_empty()).then(|| format!("filters=[{}]", filters.join(", "))));
        facts.extend(self.limit.map(|limit| format!("limit={limit}")));
        facts.push(format!("base_rows={}", self.plan.row_estimate()));
        facts.push(format!("partitions={}", self.partitions()));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}
