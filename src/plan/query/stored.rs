//! Plans a view over its stored copy, where that gives the same rows as joining its members.

use std::sync::Arc;

use futures::FutureExt;

use super::route::Route;
use super::{Plan, Query, Source};
use crate::catalog::manifest::Manifest;
use crate::model::entry::Entry;
use crate::model::stored_copy::Freshness;
use crate::store::read::Column;
use crate::{LanceGroup, Member, Relationship, Result, View};

/// The relationships that a view joins by, in order, with its overrides applied.
pub(crate) fn relationships_of(group: &LanceGroup, view: &View) -> Result<Vec<Relationship>> {
    Ok(Route::view(group, view)?.links.into_iter().map(|link| link.relationship).collect())
}

/// Plans a view over its members, whether or not it has a copy.
pub(crate) async fn plan_live(
    group: &LanceGroup,
    view: &View,
    filter: Option<&str>,
) -> Result<Plan> {
    Plan::bind(group, &Route::view(group, view)?, filter).await
}

/// Plans `query` over the copy of its view, unless there is no fresh one that can serve it.
pub(super) async fn plan(query: &Query) -> Result<Option<Plan>> {
    let Query { group, source: Source::View(name), filter } = query else { return Ok(None) };
    let view = group.view(name)?;
    let Freshness::Fresh(copy) = group.freshness(view).await else { return Ok(None) };
    let Some(filter) = filter else {
        return scan(group, &copy).boxed().await.map(Some);
    };
    if !has_base_positions(group, view, &copy)? {
        return Ok(None);
    }

    // The filter runs on the base member, with its names, summaries and indices.
    let live = plan_live(group, view, Some(filter)).boxed().await?;
    let mut stored = scan(group, &copy).boxed().await?;
    let (Some(bound), Some(live)) = (Arc::get_mut(&mut stored.bound), Arc::into_inner(live.bound))
    else {
        return Ok(None);
    };
    bound.filter = live.filter.map(|filter| filter.always_on(live.base));
    Ok(Some(stored))
}

/// Whether row N of `copy` is what the view makes of base row N, whichever others a filter passes.
fn has_base_positions(group: &LanceGroup, view: &View, copy: &Member) -> Result<bool> {
    Ok([View::TEMPORAL_ALIGN, View::TEMPORAL_WINDOW].contains(&view.kind.as_str())
        && copy.num_rows().is_some()
        && copy.num_rows() == group.member(&view.base)?.num_rows()
        && !relationships_of(group, view)?.iter().any(rows_compete))
}

/// Whether one left row's match can depend on the others'.
pub(super) fn rows_compete(relationship: &Relationship) -> bool {
    relationship.options.one_to_one == Some(true)
}

/// Scans `copy` as the only member of a group.
async fn scan(group: &LanceGroup, copy: &Member) -> Result<Plan> {
    let mut manifest = Manifest::default();
    manifest.put(Entry::Member(copy.clone()));
    let alone = LanceGroup::assemble(group.table().clone(), group.version(), manifest);
    alone.remember(&copy.name, group.pinned(copy).await?);
    Plan::bind(&alone, &Route::member(&alone, &copy.name)?, None).await
}

impl Plan {
    /// The group whose storage the plan reads through.
    pub(crate) fn group(&self) -> &LanceGroup {
        &self.bound.group
    }

    /// For each column, the member's column whose values it holds, if there is one.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Option<&Column>> {
        self.bound.outputs.iter().map(|output| Some(&*output.column))
    }
}
