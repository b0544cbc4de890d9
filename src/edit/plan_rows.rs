//! A plan's rows, to be written.

use std::sync::Arc;

use crate::store::write::Source;
use crate::{Plan, Resources, Result};

/// Fewer base rows are not worth a data file of their own.
const MIN_PART_ROWS: u64 = 1 << 17;

/// The columns at `projection`, in as many parts as can be joined side by side.
pub(super) async fn of(plan: &Plan, projection: &[usize], resources: Resources) -> Result<Source> {
    let count = resources.threads.min((plan.row_estimate() / MIN_PART_ROWS) as usize);
    let mut parts = Vec::new();
    if count < 2 || !plan.is_in_step(projection, resources).await? {
        parts.push(plan.execute(projection, resources).await?.cursor().into_stream());
    } else {
        let share = Resources { threads: 1, memory_limit: resources.memory_limit / count as u64 };
        for rows in plan.split(count) {
            parts.push(plan.within(&rows).execute(projection, share).await?.cursor().into_stream());
        }
    }
    let schema = Arc::new(plan.schema().project(projection)?);
    let origins: Vec<_> = plan.sources().collect();
    let origins: Vec<_> = projection.iter().map(|&at| origins[at]).collect();
    Ok(Source { schema, parts }.stored_like(&origins))
}
