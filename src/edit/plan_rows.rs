//! A plan's rows, to be written.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;

use crate::exec::positions::{extend, merged};
use crate::store::write::Source;
use crate::{Cursor, Plan, Resources, Result};

/// Fewer base rows are not worth a thread of their own.
const MIN_PART_ROWS: u64 = 1 << 17;

/// The positions of the rows that each part of a source has given so far.
#[derive(Clone, Default)]
pub(super) struct Given(Arc<Mutex<Vec<Vec<Range<u64>>>>>);

impl Given {
    /// All of them, in order.
    pub fn positions(&self) -> Vec<Range<u64>> {
        merged(self.0.lock().unwrap_or_else(PoisonError::into_inner).concat())
    }

    fn note(&self, part: usize, rows: Vec<Range<u64>>) {
        let mut parts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = parts.len().max(part + 1);
        parts.resize(known, Vec::new());
        rows.into_iter().for_each(|rows| extend(&mut parts[part], rows));
    }
}

/// The columns at `projection`, in as many parts as can be joined side by side.
pub(super) async fn of(plan: &Plan, projection: &[usize], resources: Resources) -> Result<Source> {
    noting(plan, projection, resources, None).await
}

/// Like [`of`], where `given` learns which rows there were.
pub(super) async fn noting(
    plan: &Plan,
    projection: &[usize],
    resources: Resources,
    given: Option<&Given>,
) -> Result<Source> {
    let count = resources.threads.min((plan.row_estimate() / MIN_PART_ROWS) as usize);
    let mut cursors = Vec::new();
    if count < 2 || !plan.is_in_step(projection, resources).await? {
        cursors.push(plan.execute(projection, resources).await?.cursor());
    } else {
        let share = Resources { threads: 1, memory_limit: resources.memory_limit / count as u64 };
        for rows in plan.split(count) {
            cursors.push(plan.within(&rows).execute(projection, share).await?.cursor());
        }
    }
    let stream = |(part, cursor): (usize, Cursor)| {
        let next = move |(mut cursor, given): (Cursor, Option<Given>)| async move {
            let Some(rows) = cursor.next_rows().await? else { return Ok(None) };
            given.iter().for_each(|given| given.note(part, rows.positions.to_ranges()));
            Ok(Some((cursor.batch(rows)?, (cursor, given))))
        };
        futures::stream::try_unfold((cursor, given.cloned()), next).boxed()
    };
    let parts = cursors.into_iter().enumerate().map(stream).collect();
    let schema = Arc::new(plan.schema().project(projection)?);
    let origins: Vec<_> = plan.sources().collect();
    let origins: Vec<_> = projection.iter().map(|&at| origins[at]).collect();
    Ok(Source { schema, parts }.stored_like(&origins))
}
