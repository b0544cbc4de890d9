//! Which summaries a group keeps: one for each side of each stored temporal join, and one by time
//! for each member or stored copy that is the side of none.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use futures::FutureExt;

use super::route::Route;
use super::tree::{Call, Planner, folder};
use crate::base::options::JoinOptions;
use crate::exec::{ColumnPath, Relation, summary};
use crate::{LanceGroup, Member, Relationship, Result, View};

/// Notes that `relation` may have a summary by a time column and some keys, if it has those.
fn note(relation: &Relation, time: &str, keys: &[String], is_likeliest: bool) {
    let names = std::iter::once(time).chain(keys.iter().map(String::as_str));
    if let Ok(paths) = names.map(|name| Ok(relation.input(name)?.path)).collect::<Result<Vec<_>>>()
    {
        relation.expect_summary(&paths, is_likeliest);
    }
}

impl Route {
    /// Notes that `base` is likeliest to have the summaries that this route's own joins store.
    pub(super) fn expect_summaries(&self, base: &Relation) {
        let links = self.links.iter().rev().filter(|link| link.via.is_none());
        let joins = links.map(|link| link.relationship.clone()).chain(self.resampling());
        for Relationship { options, .. } in joins.filter(|it| it.is_temporal()) {
            note(base, options.left_time_column(), options.left_keys(), true);
        }
    }
}

/// Notes the summaries that the joins of `group` store for `table`.
pub(super) fn expect(group: &LanceGroup, table: &Relation) {
    if table.extent() <= summary::FEW_ROWS {
        return;
    }
    let is_side = |it: &Relationship| {
        let (name, options) = (table.name(), &it.options);
        if it.is_temporal() && it.left == name {
            note(table, options.left_time_column(), options.left_keys(), false);
        }
        if it.is_temporal() && it.right == name {
            note(table, options.right_time_column(), options.right_keys(), false);
        }
    };
    group.relationships().for_each(is_side);
    let uses_it = |view: &&View| view.source_names().any(|name| name == table.name());
    for view in group.views().filter(has_own_joins).filter(uses_it) {
        Route::view(group, view).iter().flat_map(Route::relationships).for_each(|it| is_side(&it));
    }
    if let Some(time) = lone_time(group, table) {
        table.expect_summary(&[time], false);
    }
}

/// The time column by which `table` is summarized if no relationship says so: the one that its view
/// is joined by, or the one that a join takes by default, or else its first timestamp.
fn lone_time(group: &LanceGroup, table: &Relation) -> Option<ColumnPath> {
    let name = table.name();
    if group.relationships().any(|it| it.is_temporal() && (it.left == name || it.right == name)) {
        return None;
    }
    let route = group.view(name).and_then(|view| Route::view(group, view)).unwrap_or_default();
    let first = route.relationships().find(Relationship::is_temporal);
    let options = first.map(|it| it.options).unwrap_or_default();
    let named = table.input(options.left_time_column()).ok();
    let named = named.filter(|it| it.data_type.is_numeric() || is_instant(&it.data_type));
    let mut types = table.columns().iter().map(|column| column.field.data_type());
    named.map(|it| it.path).or_else(|| types.position(is_instant).map(ColumnPath::whole))
}

fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
}

/// Whether a view's own options can name other columns than its relationships do.
fn has_own_joins(view: &&View) -> bool {
    view.options != JoinOptions::default()
        || !view.joins.is_empty()
        || view.kind == View::TEMPORAL_RESAMPLE
}

/// Stores the summaries that `group`, which is about to be committed, needs and `previous` did
/// not, or if it `repairs` all that are missing. A failure costs only speed, so it does not stop
/// the commit.
pub(crate) async fn refresh(group: &LanceGroup, previous: &LanceGroup, repairs: bool) {
    let is_same =
        |name: &str| !repairs && previous.manifest().get(name) == group.manifest().get(name);
    let stored = group.relationships().filter(|it| it.is_temporal());
    let stored = stored.map(|it| (&it.name, Route::relationship(it)));
    let own = group.views().filter(has_own_joins).map(|it| (&it.name, Route::view(group, it)));
    let is_changed = |name: &str, route: &Route| {
        let uses = route.uses(group);
        !is_same(name) || uses.is_ok_and(|names| !names.iter().all(|name| is_same(name)))
    };
    let changed =
        stored.chain(own).filter_map(|(name, it)| it.ok().filter(|it| is_changed(name, it)));
    let (planner, mut sides) = (Planner::checking(group).with_copies(true), Vec::new());
    for mut route in changed.collect::<Vec<_>>() {
        route.links.iter_mut().for_each(|link| link.columns = Some(Vec::new()));
        (route.columns, route.result_filter) = (Vec::new(), None);
        let Ok(tree) = planner.plan(&route, Call::default()).boxed().await else { continue };
        for join in tree.joins().filter_map(|join| join.temporal()) {
            let arrivals = join.known.as_ref().and_then(|known| known.arrivals.as_ref());
            let rights = std::iter::once(&join.right).chain(arrivals);
            sides.extend(rights.map(|side| (side.relation.clone(), side.stored_events())));
            sides.push((join.left.clone(), join.left_events.paths()));
        }
    }
    let is_long = |pin: &Member| pin.state.num_rows.is_some_and(|rows| rows > summary::FEW_ROWS);
    for pin in group.pins().filter(|it| is_long(it) && !is_same(&it.name)).collect::<Vec<_>>() {
        let Ok(table) = planner.table(&pin, "member", "scan").boxed().await else { continue };
        sides.extend(lone_time(group, &table).map(|time| (table, vec![time])));
    }

    let mut seen = HashSet::new();
    for (side, paths) in &sides {
        let Some((table, paths)) = side.trace_to_table(paths) else { continue };
        let (reader, Ok(events)) = (table.reader(), table.events(&paths)) else { continue };
        if reader.rows() <= summary::FEW_ROWS
            || !seen.insert((reader.name().to_string(), events.field_ids()))
        {
            continue;
        }
        let mut earlier = None;
        if let Some(pin) = previous.manifest().get(reader.name()).and_then(|entry| entry.pin()) {
            earlier = previous.pinned(&pin).boxed().await.ok();
        }
        let (folder, threads) = (folder(group), group.context().resources.threads);
        let stored = summary::store(&folder, reader, &events, earlier.as_deref(), threads);
        if let Err(error) = stored.boxed().await {
            let name = reader.name();
            tracing::warn!(
                "the summary of '{name}' was not stored, so its queries read more: {error}"
            );
        }
    }
}
