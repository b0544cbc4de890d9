//! Which rows of a tree are the same over other versions of its members.
//!
//! A dataset's rows are the same where both versions have the same data files. A join's rows are
//! the same where their left rows are, and no right row that changed is within their reach. That
//! takes the keys of the changed rows, and the times of the left rows that share those keys.

mod tables;

use std::collections::HashSet;
use std::ops::Range;

use futures::future::BoxFuture;

use super::Relation;
use super::positions::{extend, merged};
use super::relation::Node;
use super::task::Task;
use crate::Result;

/// The earlier tree and the later one, as indices of what is held for both.
pub(crate) const OLD: usize = 0;
pub(crate) const NEW: usize = 1;

/// Runs of positions that two trees have alike: with the same row or without one, in one order.
#[derive(Clone)]
pub(crate) struct Delta {
    /// Where each run begins in both trees, and its length.
    kept: Vec<([u64; 2], u64)>,
    extents: [u64; 2],
}

impl Delta {
    /// Nothing is known to be alike in trees with these numbers of positions.
    pub fn unknown(extents: [u64; 2]) -> Self {
        Self { kept: Vec::new(), extents }
    }

    /// Notes that `rows` positions from `starts` on are alike, unless that would change the order
    /// of rows, on which ties depend.
    pub(super) fn keep(&mut self, starts: [u64; 2], rows: u64) {
        let ends = self.kept.last().map_or([0, 0], |(starts, rows)| starts.map(|it| it + rows));
        match self.kept.last_mut() {
            _ if rows == 0 || starts[OLD] < ends[OLD] || starts[NEW] < ends[NEW] => {}
            Some((_, length)) if starts == ends => *length += rows,
            _ => self.kept.push((starts, rows)),
        }
    }

    /// The positions of one tree that may differ.
    pub fn changed(&self, side: usize) -> Vec<Range<u64>> {
        let (mut changed, mut start) = (Vec::new(), 0);
        for (starts, rows) in &self.kept {
            extend(&mut changed, start..starts[side]);
            start = starts[side] + rows;
        }
        extend(&mut changed, start..self.extents[side]);
        changed
    }

    /// Where the old positions `rows` begin in the new tree, if they are all alike there.
    pub fn moved(&self, rows: &Range<u64>) -> Option<u64> {
        let run =
            self.kept.partition_point(|(starts, _)| starts[OLD] <= rows.start).checked_sub(1)?;
        let ([old, new], length) = self.kept[run];
        (rows.end <= old + length).then(|| new + (rows.start - old))
    }

    /// This delta, after some positions of one tree have turned out to be able to differ.
    fn without(self, side: usize, changed: Vec<Range<u64>>) -> Self {
        let (mut left, changed) = (Self::unknown(self.extents), merged(changed));
        for (starts, rows) in self.kept {
            let (first, end, mut from) = (starts[side], starts[side] + rows, starts[side]);
            let next = changed.partition_point(|it| it.end <= first);
            let inside = changed[next..].iter().take_while(|it| it.start < end).cloned();
            for gap in inside.chain(Some(end..end)) {
                left.keep(starts.map(|it| it + (from - first)), gap.start.saturating_sub(from));
                from = gap.end.min(end);
            }
        }
        left
    }

    /// Compares two `trees` that have the same definition. The name of each dataset that it takes
    /// into account is added to `compared`.
    pub fn between<'a>(
        trees: [&'a Relation; 2],
        task: &'a Task,
        compared: &'a mut HashSet<String>,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let unknown = Self::unknown(trees.map(Relation::extent));
            let (inputs, joins) = match trees.map(|tree| row_by_row(tree).node()) {
                [Node::Table(old), Node::Table(new)] => {
                    compared.insert(new.reader().name().to_string());
                    return tables::between([old.reader(), new.reader()]).await;
                }
                [Node::Grid(old), Node::Grid(new)] => return old.delta(new),
                [Node::Operator(a, old), Node::Operator(b, new)]
                    if old.joins().len() == new.joins().len() =>
                {
                    ([a, b], [old.joins(), new.joins()])
                }
                _ => return Ok(unknown),
            };

            let mut delta = Self::between(inputs, task, compared).await?;
            // For each join and tree, its right rows for which a later join finds something else.
            let mut rejoined = vec![[Vec::new(), Vec::new()]; joins[NEW].len()];
            for index in (0..joins[NEW].len()).rev() {
                let both = joins.map(|all| &all[index]);
                let [old, new] = std::mem::take(&mut rejoined[index]);
                let right = Self::between(both.map(|join| join.right()), task, compared).await?;
                let mut right = right.without(OLD, old).without(NEW, new);
                if let [Some(old), Some(new)] = both.map(|join| join.clocks()) {
                    let clocks = Self::between([old, new], task, compared).await?;
                    if [OLD, NEW].iter().any(|&side| !clocks.changed(side).is_empty()) {
                        right = Self::unknown(both.map(|join| join.right().extent()));
                    }
                }
                let rivals = match both.map(|join| join.rivals()) {
                    [Some(old), Some(new)] => {
                        Some(Self::between([old, new], task, compared).await?)
                    }
                    _ => None,
                };
                for side in [OLD, NEW] {
                    let (join, via) = (both[side], both[side].via());
                    let left = via.map_or(inputs[side], |earlier| joins[side][earlier].right());
                    let rivals = rivals.as_ref().map(|it| it.changed(side)).unwrap_or_default();
                    let affected = join.affected(left, &right.changed(side), &rivals, task).await?;
                    match via {
                        Some(earlier) => rejoined[earlier][side].extend(affected),
                        None => delta = delta.without(side, affected),
                    }
                }
            }
            Ok(delta)
        })
    }
}

/// `tree` without the filters and projections on top, which treat each row by itself.
fn row_by_row(mut tree: &Relation) -> &Relation {
    while let Some((input, _)) = tree.operator().filter(|(_, it)| it.joins().is_empty()) {
        tree = input;
    }
    tree
}
