//! Parts of a plan, named by the positions of their base rows.
//!
//! A part reads what its own rows need: the summaries turn its keys and times into ranges of each
//! right side, with the margin in which a match can lie. A position means the same row in every
//! process that plans the same query at the same group version.

use std::ops::Range;

use futures::FutureExt;
use futures::future::BoxFuture;
use lance_temporal::NO_ROW;

use super::Plan;
use super::join::Method;
use crate::Resources;
use crate::Result;
use crate::store::read::{Reader, count};

impl Plan {
    /// The rows of this plan that stem from the base rows at `positions`, in the base's order.
    pub fn within(&self, positions: &[Range<u64>]) -> Self {
        let mut wanted = positions.to_vec();
        wanted.sort_unstable_by_key(|range| range.start);
        let (known, mut kept) = (self.candidates(), Vec::<Range<u64>>::new());
        for range in wanted {
            let first = known.partition_point(|known| known.end <= range.start);
            for known in known[first..].iter().take_while(|known| known.start < range.end) {
                extend(&mut kept, range.start.max(known.start)..range.end.min(known.end));
            }
        }
        Self { part: Some(kept.into()), ..self.clone() }
    }

    /// Arguments for [`Self::within`] that share the plan's rows evenly among at most `parts`
    /// parts, in order.
    pub fn split(&self, parts: usize) -> Vec<Vec<Range<u64>>> {
        let candidates = self.candidates();
        let rows = count(&candidates).div_ceil(parts.max(1) as u64);
        super::execution::cut(candidates, rows).into()
    }

    /// The number of rows, where that is known without reading any.
    pub fn row_count(&self) -> Option<u64> {
        let keeps_all = self.bound.filter.is_none() && !self.bound.joins.iter().any(|j| j.inner);
        keeps_all.then(|| self.row_estimate())
    }

    /// The positions of the base rows that give a row, in order. Unless [`Self::row_count`] is
    /// known, this runs the filter and the inner joins.
    pub fn positions(&self, resources: Resources) -> BoxFuture<'_, Result<Vec<Range<u64>>>> {
        Box::pin(async move {
            if self.row_count().is_some() {
                return Ok(self.candidates());
            }
            let mut cursor = self.execute(&[], resources).await?.cursor();
            let mut ranges = Vec::new();
            while let Some(piece) = cursor.next_piece().boxed().await? {
                for position in piece.base_positions().into_iter().filter(|at| *at != NO_ROW) {
                    extend(&mut ranges, position..position + 1);
                }
            }
            Ok(ranges)
        })
    }

    /// The members and their versions on one line, as in `camera@v3 ASOF backward imu@v2`.
    pub fn describe(&self) -> String {
        let pin = |reader: &Reader| format!("{}@v{}", reader.name(), reader.dataset().version_id());
        let mut words = vec![pin(&self.bound.base)];
        for join in self.bound.joins.iter() {
            words.extend(join.inner.then(|| "INNER".to_string()));
            words.push(match &join.method {
                Method::AsOf(asof) => asof.describe(self.bound.resampled.is_some()),
                Method::ForeignKey(_) => "LOOKUP".to_string(),
            });
            words.push(pin(&join.right));
        }
        words.join(" ")
    }

    /// The base rows that may give a row.
    pub(super) fn candidates(&self) -> Vec<Range<u64>> {
        self.part.as_deref().map_or_else(|| self.bound.candidates(), <[_]>::to_vec)
    }
}

/// Adds `next` to ordered, disjoint ranges. What it has before their end is there already.
fn extend(ranges: &mut Vec<Range<u64>>, next: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if next.start <= last.end => last.end = last.end.max(next.end),
        _ if next.is_empty() => {}
        _ => ranges.push(next),
    }
}
