//! Shares the groups of a [`UnionPlan`] among cursors.
//!
//! Cursors read a large group together, and small groups one each. None goes back to an earlier
//! group, so that an engine can put their batches in order.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{
    ArrayRef, RecordBatch, RecordBatchOptions, StringArray, UInt64Array, new_null_array,
};
use arrow::datatypes::{FieldRef, SchemaRef};
use futures::FutureExt;
use tokio::sync::OnceCell;

use super::UnionPlan;
use super::conform::conform;
use super::plan::{GROUP_NAME, GROUP_VERSION, Part};
use crate::{Cursor, Execution, Resources, Result, ResultExt};

/// A group with more rows than this is worth sharing.
const SHARED_ROWS: u64 = 1 << 17;

/// Positions stay below this, which is within DuckDB's limit on batch indexes.
const POSITIONS: u64 = 1 << 43;

/// One run of a [`UnionPlan`]. Dropping it and its cursors stops all work.
pub struct UnionExecution(Arc<Shared>);

struct Shared {
    plan: UnionPlan,
    /// The projected columns.
    schema: SchemaRef,
    /// What each group that is being read may use.
    resources: Resources,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// How many groups have been begun.
    begun: usize,
    /// Those of them that may have work left.
    open: Vec<Arc<Reading>>,
}

struct Reading {
    part: usize,
    execution: OnceCell<Execution>,
}

impl UnionExecution {
    pub(super) fn new(plan: UnionPlan, schema: SchemaRef, mut resources: Resources) -> Self {
        resources.memory_limit /= resources.threads.min(plan.parts.len()).max(1) as u64;
        Self(Arc::new(Shared { plan, schema, resources, queue: Mutex::default() }))
    }

    /// How many cursors are worth running.
    pub fn max_cursors(&self) -> usize {
        self.0.resources.threads.max(1)
    }

    /// The share of the work that is done, from 0 to 1. Each group counts the same.
    pub fn progress(&self) -> f64 {
        let queue = self.0.queue();
        let left =
            |open: &Arc<Reading>| 1.0 - open.execution.get().map_or(0.0, Execution::progress);
        match self.0.plan.parts.len() {
            0 => 1.0,
            parts => (queue.begun as f64 - queue.open.iter().map(left).sum::<f64>()) / parts as f64,
        }
    }

    /// A cursor for one thread. Cursors share the rows; a lone one gets them all, in order.
    pub fn cursor(&self) -> UnionCursor {
        UnionCursor { shared: self.0.clone(), current: None, from: 0 }
    }
}

/// One thread's share of a [`UnionExecution`].
pub struct UnionCursor {
    shared: Arc<Shared>,
    current: Option<(Arc<Reading>, Cursor)>,
    /// The first group that it may still read.
    from: usize,
}

impl UnionCursor {
    /// Where the last batch belongs, as with [`Cursor::position`].
    pub fn position(&self) -> u64 {
        let stride = POSITIONS / self.shared.plan.parts.len().max(1) as u64;
        let current = self.current.as_ref();
        current.map_or(0, |(reading, cursor)| reading.part as u64 * stride + cursor.position())
    }

    /// The next batch, which is never empty and comes from one group.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let shared = &*self.shared;
        loop {
            let Some((reading, cursor)) = &mut self.current else {
                let Some(reading) = shared.claim(self.from) else { return Ok(None) };
                let start = || shared.start(&shared.plan.parts[reading.part]).boxed();
                let cursor = reading.execution.get_or_try_init(start).await?.cursor();
                self.current = Some((reading, cursor));
                continue;
            };
            let part = &shared.plan.parts[reading.part];
            let place = || format!("in group '{}'", part.uri);
            if let Some(batch) = cursor.next().await.context(place)? {
                return shared.widen(&batch, part).context(place).map(Some);
            }
            shared.queue().open.retain(|open| open.part != reading.part);
            self.from = reading.part + 1;
            self.current = None;
        }
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first group from `from` on that is open and large, or else the next one.
    fn claim(&self, from: usize) -> Option<Arc<Reading>> {
        let mut queue = self.queue();
        let is_last = queue.begun == self.plan.parts.len();
        let can_join = |open: &&Arc<Reading>| {
            open.part >= from && (is_last || self.plan.parts[open.part].rows > SHARED_ROWS)
        };
        let joined = queue.open.iter().find(can_join).cloned();
        if joined.is_some() || is_last {
            return joined;
        }
        let reading = Arc::new(Reading { part: queue.begun, execution: OnceCell::new() });
        queue.begun += 1;
        queue.open.push(reading.clone());
        Some(reading)
    }

    async fn start(&self, part: &Part) -> Result<Execution> {
        let wanted = self.schema.fields().iter();
        let projection: Vec<_> =
            wanted.filter_map(|field| Some(part.schema.fields().find(field.name())?.0)).collect();
        let plan = self.plan.plan_of(part).await?;
        let execution = plan.execute(&projection, self.resources).await;
        execution.context(|| format!("in group '{}'", part.uri))
    }

    /// A batch of `part`, with the projected columns in their united types.
    fn widen(&self, batch: &RecordBatch, part: &Part) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let column = |field: &FieldRef| -> Result<ArrayRef> {
            Ok(match (field.name().as_str(), batch.column_by_name(field.name())) {
                (name, Some(own)) => conform(own, field.data_type())
                    .context(|| format!("widening column '{name}' to {}", field.data_type()))?,
                (GROUP_NAME, None) => Arc::new(StringArray::new_repeated(&part.name, rows)),
                (GROUP_VERSION, None) => Arc::new(UInt64Array::from_value(part.version, rows)),
                (_, None) => new_null_array(field.data_type(), rows),
            })
        };
        let columns = self.schema.fields().iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
