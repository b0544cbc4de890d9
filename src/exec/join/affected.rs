//! The left rows of a join for which some of its right rows can matter.

use std::ops::Range;

use super::{Join, LeftRows, read_events};
use crate::Result;
use crate::exec::filter::Predicate;
use crate::exec::positions::{Positions, cut, intersect, merged};
use crate::exec::scheduler::Scheduler;
use crate::exec::task::{Stop, Task};
use crate::exec::{ColumnPath, Relation};
use crate::store::read::count;

/// The keys of more changed rows than this are not collected.
const MAX_KEYED_ROWS: u64 = 1 << 22;
/// Left rows are judged this many at a time.
const JUDGED_ROWS: u64 = 4096;

impl Join {
    /// The earlier join whose matches are its left rows, unless the input's rows are.
    pub(in crate::exec) fn via(&self) -> Option<usize> {
        self.via
    }

    /// Its whole left side, if a row's match depends on the other rows there.
    pub(in crate::exec) fn rivals(&self) -> Option<&Relation> {
        self.temporal().filter(|_| self.matcher.has_rivals()).map(|temporal| &temporal.left)
    }

    /// Positions of `left` outside which no row depends on the right rows `changed`, or on the rows
    /// `rivals` of [`Self::rivals`].
    pub(in crate::exec) async fn affected(
        &self,
        left: &Relation,
        changed: &[Range<u64>],
        rivals: &[Range<u64>],
        task: &Task,
    ) -> Result<Vec<Range<u64>>> {
        let [left_keys, right_keys] = self.matcher.keys();
        let mut keyed =
            sharing_keys(left, &left_keys, self.right(), &right_keys, changed, task).await?;
        if let Some(all) = self.rivals() {
            keyed.extend(sharing_keys(left, &left_keys, all, &left_keys, rivals, task).await?);
            return Ok(merged(keyed));
        }
        // A leaf has every row that `left` has, and reading it runs no join.
        let Some(events) = self.temporal().map(|it| it.left_events.paths()) else {
            return Ok(keyed);
        };
        let Some((leaf, events)) = left.trace(&events) else { return Ok(keyed) };

        let mut affected = Vec::new();
        for block in cut(&keyed, task.sizes.grain.unwrap_or(JUDGED_ROWS)) {
            let (events, _) = read_events(leaf, task, &block, &events, &[]).await?;
            let batches = vec![[events.keys, vec![events.times]].concat()];
            let rows = LeftRows { positions: Positions::Ranges(block[..].into()), batches };
            let Some(reached) = self.matcher.reach(task, &rows).await.map_err(Stop::into_error)?
            else {
                return Ok(keyed);
            };
            let reached: Vec<_> = reached.into_iter().map(|range| range.rows).collect();
            if !intersect(&reached, changed).is_empty() {
                affected.extend(block);
            }
            tokio::task::yield_now().await;
        }
        Ok(affected)
    }
}

/// Positions of `left` outside which no row has the key of one of the `rows` of `other`.
async fn sharing_keys(
    left: &Relation,
    left_keys: &[ColumnPath],
    other: &Relation,
    other_keys: &[ColumnPath],
    rows: &[Range<u64>],
    task: &Task,
) -> Result<Vec<Range<u64>>> {
    let rows = intersect(rows, &other.candidates());
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    if count(&rows) > MAX_KEYED_ROWS || left_keys.is_empty() || left_keys.len() != other_keys.len()
    {
        return Ok(left.candidates());
    }
    let resources = task.sizes.resources;
    let keys = Scheduler::collect(other, &rows, other_keys, resources).await?;
    if keys[0].is_empty() {
        return Ok(Vec::new());
    }
    let keys = left_keys.iter().cloned().zip(keys);
    let predicates = keys.map(|(column, values)| Predicate::KeyIn(column, values)).collect();
    Ok(left.narrowed_by(predicates, false, resources).await?.candidates())
}
