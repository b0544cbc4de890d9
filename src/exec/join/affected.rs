//! The left rows of a join for which some of its right rows can matter.

use std::ops::Range;

use lance_temporal::lookup::ListLookup;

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
/// Summaries know keys by the zone. Where they leave at most this many rows, each is tested.
const MAX_TESTED_ROWS: u64 = 1 << 18;
/// Left rows are judged in this many blocks, and in more if a block would be longer than the most.
const BLOCKS: u64 = 128;
const MAX_BLOCK_ROWS: u64 = 4096;
/// The options with which a matcher's reach is known. With any other, it is all of a key's rows.
const BOUNDED: &str = "by right_by left_time right_time time_unit left_unit right_unit direction \
    tolerance allow_exact_match tie_break right_offset right_filter offsets interpolate \
    quaternions before after closed aggregates prefix output";

/// Whether [`Matcher::reach`](super::Matcher::reach) holds for a join that has the option `name`.
pub(super) fn is_bounded(name: &str) -> bool {
    BOUNDED.split_whitespace().any(|known| known == name)
}

impl Join {
    /// The earlier join whose matches are its left rows, unless the input's rows are.
    pub(in crate::exec) fn via(&self) -> Option<usize> {
        self.via
    }

    /// The clocks that move the right side's times.
    pub(in crate::exec) fn clocks(&self) -> Option<&Relation> {
        self.clocks.as_ref()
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
        let temporal = self.temporal().filter(|_| self.is_bounded);
        let Some(events) = temporal.map(|it| it.left_events.paths()) else { return Ok(keyed) };
        let Some((leaf, events)) = left.trace(&events) else { return Ok(keyed) };

        let mut affected = Vec::new();
        for block in cut(&keyed, (left.extent() / BLOCKS).clamp(1, MAX_BLOCK_ROWS)) {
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
    let predicates = left_keys.iter().cloned().zip(keys.clone());
    let predicates = predicates.map(|(column, values)| Predicate::KeyIn(column, values)).collect();
    let narrowed = left.narrowed_by(predicates, false, resources).await?.candidates();
    let traced =
        left.trace(left_keys).filter(|_| (1..=MAX_TESTED_ROWS).contains(&count(&narrowed)));
    let Some((leaf, paths)) = traced else { return Ok(narrowed) };

    let mut changed = ListLookup::default();
    for batch in 0..keys[0].len() {
        let batch: Vec<_> = keys.iter().map(|column| column[batch].clone()).collect();
        changed.push(&batch, batch[0].len())?;
    }
    let (_, own) = read_events(leaf, task, &narrowed, &paths[..1], &paths).await?;
    let found = narrowed.into_iter().flatten().zip(changed.find(&[own])?.1);
    Ok(merged(found.filter(|(_, rows)| !rows.is_empty()).map(|(at, _)| at..at + 1).collect()))
}
