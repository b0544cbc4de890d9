//! Keys that must not repeat, such as those on the right side of a foreign key.

use futures::FutureExt;

use crate::base::options::Matches;
use crate::plan::route::Route;
use crate::plan::tree::{Call, Planner};
use crate::{Error, LanceGroup, Plan, Relationship, Result, View};

/// Fails if `it` is a foreign key whose right side has a key twice.
pub(super) async fn check_foreign_key(group: &LanceGroup, it: &Relationship) -> Result<()> {
    let may_repeat = it.options.matches == Some(Matches::List);
    if it.kind != Relationship::FOREIGN_KEY || may_repeat || !it.is_understood() {
        return Ok(());
    }
    // Joined to itself, the right side is all that is opened.
    let mut own = Relationship { left: it.right.clone(), ..it.clone() };
    own.options.by = Some(it.options.right_keys().to_vec());
    let mut route = Route::relationship(&own)?;
    route.links[0].columns = Some(Vec::new());
    let tree = Planner::new(group).plan(&route, Call::default()).boxed().await?;
    let plan = Plan::of(tree, group.storage()).within(&[]);
    let Err(error) = plan.execute(&[], group.context().resources).await else { return Ok(()) };
    let Error::Temporal(lance_temporal::Error::DuplicateKey { key }) = error.root() else {
        return Err(error);
    };
    Err(Error::invalid(
        format!("{} '{}'", group.source(&it.right)?.entry_type(), it.right),
        format!("has the key {key} more than once, so the foreign key is ambiguous"),
        "remove the duplicate, or add a column to 'by'",
    ))
}

/// The same for the lookups that `view` defines itself, of the sources that are `wanted`.
pub(super) async fn check_lookups(
    group: &LanceGroup,
    view: &View,
    wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<()> {
    let links = Route::view(group, view).map(|route| route.links).unwrap_or_default();
    for it in links.into_iter().map(|link| link.relationship).collect::<Vec<_>>() {
        if it.name.is_empty() && wanted(&it.right) {
            check_foreign_key(group, &it).await?;
        }
    }
    Ok(())
}
