//! Which fragments of a view's stale copy are still right, so that only the others are written.
//!
//! A copy records the position at which each of its fragments begins. A fragment is used again if
//! the view's tree is the same at all of its positions, over the members' old pins and new ones.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance_table::format::Fragment;

use super::copy_target::Target;
use super::verify;
use crate::exec::Relation;
use crate::model::entry::Entry;
use crate::model::lineage::Lineage;
use crate::plan::changes::compare;
use crate::plan::route::Route;
use crate::plan::tree::{Call, Planner};
use crate::store::read::fixed_width;
use crate::{LanceGroup, Member, Resources, Result, View};

/// A copy is cut into about this many fragments, so that a small change rewrites a small share.
const FRAGMENTS: u64 = 64;
const MIN_FRAGMENT_BYTES: u64 = 1 << 20;
const MAX_FRAGMENT_ROWS: u64 = 1 << 20;
/// What a value of no fixed size, and a blob or a binary value, is taken to hold.
const VALUE_BYTES: u64 = 32;
const BLOB_BYTES: u64 = 64 << 10;

/// The fragments of the last copy that are used again.
pub(super) struct Reuse {
    pub copy: Arc<Dataset>,
    /// Each with the positions that it has now, in order.
    pub fragments: Vec<(Range<u64>, Fragment)>,
}

/// The most rows in a fragment of a copy of `tree`.
pub(super) fn fragment_rows(tree: &Relation) -> u64 {
    let widths = tree.columns().iter().map(|column| match &column.stored {
        Some(stored) if stored.has_blobs => BLOB_BYTES,
        _ if column.field.data_type().is_binary() => BLOB_BYTES,
        _ => fixed_width(column.field.data_type()).unwrap_or(VALUE_BYTES),
    });
    let fewest = MIN_FRAGMENT_BYTES.div_ceil(widths.sum::<u64>().max(1));
    (tree.extent() / FRAGMENTS).max(fewest).min(MAX_FRAGMENT_ROWS)
}

/// What can be kept of the copy of `view` for its `tree` and its `lineage` of now, or else why
/// nothing can.
pub(super) async fn reuse(
    group: &LanceGroup,
    view: &View,
    (tree, lineage): (&Relation, &Lineage),
    target: &Target,
    resources: Resources,
) -> Result<Result<Reuse, String>> {
    let (Some(pin), Some(record)) = (view.copy(), &view.state.materialized) else {
        return Ok(Err("the view had no copy".into()));
    };
    if let Some(reason) = record.lineage.difference_in_definition(lineage) {
        return Ok(Err(reason));
    }
    if let Some(reason) = record.outdated(tree.revision()) {
        return Ok(Err(reason));
    }
    let Some(copy) = intact(group, &pin, target).boxed().await else {
        return Ok(Err("the last copy is damaged, or lies elsewhere".into()));
    };
    let earlier = with_pins_of(group, &record.lineage);
    let (planner, route) = (Planner::new(&earlier).with_copies(false), Route::view(group, view)?);
    let compared = async {
        let old = planner.plan(&route, Call::default()).await?;
        let delta = compare([&old, tree], [&record.lineage, lineage], resources).await?;
        Result::<_>::Ok((old, delta))
    };
    let (old, delta) = match compared.boxed().await {
        Ok((old, Ok(delta))) => (old, delta),
        Ok((_, Err(reason))) => return Ok(Err(reason)),
        Err(error) => return Ok(Err(format!("its earlier rows cannot be compared ({error})"))),
    };

    let lengths: Vec<u64> =
        copy.iter_fragments().map(|it| it.num_rows().unwrap_or(0) as u64).collect();
    let starts = match &record.starts[..] {
        starts if starts.len() == lengths.len() => starts.to_vec(),
        _ if old.is_dense() => {
            lengths.iter().scan(0, |at, rows| Some(std::mem::replace(at, *at + rows))).collect()
        }
        _ => return Ok(Err("the last copy does not record where its rows are from".into())),
    };
    let ends = starts.iter().skip(1).copied().chain([old.extent()]);
    let moved = starts
        .iter()
        .zip(ends)
        .map(|(&start, end)| delta.moved(&(start..end)).map(|first| first..first + (end - start)));
    let moved: Vec<_> = moved.collect();

    // A short fragment beside new rows is written again with them, so that they do not pile up.
    let is_beside_new = |at: usize, rows: &Range<u64>| {
        let before = at.checked_sub(1).map_or(Some(0), |it| Some(moved[it].as_ref()?.end));
        let after = moved.get(at + 1).map_or(Some(tree.extent()), |it| Some(it.as_ref()?.start));
        (before, after) != (Some(rows.start), Some(rows.end))
    };
    let (mut fragments, short) = (Vec::new(), fragment_rows(tree) / 4);
    for (at, fragment) in copy.iter_fragments().enumerate() {
        let rows = moved[at]
            .clone()
            .filter(|rows| rows.end - rows.start >= short || !is_beside_new(at, rows));
        fragments.extend(rows.map(|rows| (rows, Fragment { id: 0, ..fragment.clone() })));
    }
    if fragments.is_empty() {
        return Ok(Err("the changes reach every part of it".into()));
    }
    Ok(Ok(Reuse { copy, fragments }))
}

/// The dataset of the copy `pin`, if it lies at `target` and has all its files.
pub(super) async fn intact(
    group: &LanceGroup,
    pin: &Member,
    target: &Target,
) -> Option<Arc<Dataset>> {
    let is_there = group.location().resolve(&pin.uri).ok()?.real() == target.location.real();
    let is_intact = is_there && verify::member_problems(group, pin, false).await.ok()?.is_empty();
    group.pinned(pin).await.ok().filter(|_| is_intact)
}

/// `group`, with its members at the pins that `lineage` records.
fn with_pins_of(group: &LanceGroup, lineage: &Lineage) -> LanceGroup {
    let mut manifest = group.manifest().clone();
    for member in group.members().filter_map(|member| lineage.pin_of(member)) {
        manifest.put(Entry::Member(member));
    }
    LanceGroup::assemble(group.table().clone(), group.version(), manifest)
}
