//! Refuses a change that would leave a relationship or view dangling or ill-typed.
//!
//! Only what the change touches is checked, so one broken entry does not freeze the group.

use std::collections::HashSet;

use futures::FutureExt;

use super::draft::Draft;
use super::unique::{check_foreign_key, check_lookups};
use crate::model::entry::Entry;
use crate::plan::route::Route;
use crate::plan::tree;
use crate::{Error, LanceGroup, Relationship, Result, View};

impl Draft {
    /// Follows the columns of members that moved, then checks all that the edit touched.
    pub(super) async fn validate(&mut self, rebind: bool) -> Result<()> {
        self.manifest.check_size()?;
        self.rebind(rebind).boxed().await?;
        let next = self.snapshot();
        validate(&self.origin, &next).boxed().await?;
        super::checks::enforce(&self.origin, &next).boxed().await
    }
}

async fn validate(before: &LanceGroup, after: &LanceGroup) -> Result<()> {
    let (old, new) = (before.manifest(), after.manifest());
    let differs = |name: &str| match (old.get(name), new.get(name)) {
        (Some(Entry::Member(old)), Some(Entry::Member(new))) => !old.has_pin_of(new),
        (Some(old), Some(new)) => old != new && old.definition() != new.definition(),
        (old, new) => old.is_some() != new.is_some(),
    };
    let refusal = |entry_type: &str, name: &str, error: Error| {
        let entry = format!("{entry_type} '{name}'");
        let cause = match error {
            Error::Context { context, cause } if context == entry => cause,
            other => Box::new(other),
        };
        let context = match differs(name) {
            true => format!("{entry} is not valid"),
            false => format!("the change would break {entry}"),
        };
        Error::Context { context, cause }
    };

    // A view that names no relationship depends on all that link its sources.
    let changed =
        before.relationships().chain(after.relationships()).filter(|it| differs(&it.name));
    let relinked: HashSet<&str> = changed.flat_map(|it| [&*it.left, &*it.right]).collect();
    let is_touched = |view: &View| {
        let uses =
            Route::view(before, view).and_then(|route| route.uses(before)).unwrap_or_default();
        let mut names = view.source_names().chain(uses.iter().map(String::as_str));
        differs(&view.name)
            || view.relationships.iter().any(|name| differs(name))
            || names.any(|name| differs(name) || relinked.contains(name))
    };
    // What is wrong with a new view is said of it, and not of those that lie over it.
    let mut views: Vec<_> = after.views().filter(|view| is_touched(view)).collect();
    views.sort_by_key(|view| !differs(&view.name));
    let touched: HashSet<&str> = views.iter().map(|view| view.name.as_str()).collect();

    let is_moved = |side: &str| differs(side) || touched.contains(side);
    let relationships: Vec<_> = after
        .relationships()
        .filter(|it| {
            differs(&it.name)
                || [&it.left, &it.right]
                    .into_iter()
                    .chain(&it.options.clock)
                    .any(|name| is_moved(name))
        })
        .collect();
    for relationship in relationships {
        let checked = check_relationship(after, relationship).await;
        checked.map_err(|error| refusal("relationship", &relationship.name, error))?;
        if (differs(&relationship.name) || is_moved(&relationship.right))
            && let Err(error) = check_foreign_key(after, relationship).boxed().await
        {
            // Only a change of rows that makes a sound key ambiguous is refused.
            if !differs(&relationship.name)
                && check_foreign_key(before, relationship).boxed().await.is_ok()
            {
                return Err(refusal("relationship", &relationship.name, error));
            }
            tracing::warn!("relationship '{}' cannot be joined: {error}", relationship.name);
        }
    }
    for &view in &views {
        if !differs(&view.name)
            && let Err(error) = check_lookups(after, view, &is_moved).boxed().await
            && check_lookups(before, view, &is_moved).boxed().await.is_ok()
        {
            return Err(refusal("view", &view.name, error));
        }
        let Err(error) = check_view(after, view).await else { continue };
        // One that could not be read before, say for a relationship of an unknown type, may stay
        // so, as long as what it names exists.
        let was_unreadable = !differs(&view.name) && check_view(before, view).await.is_err();
        let loses_a_name = check_names(before, view).is_ok() && check_names(after, view).is_err();
        if !was_unreadable || loses_a_name {
            return Err(refusal("view", &view.name, error));
        }
    }
    Ok(())
}

/// Of a type that we do not know, only the members can be checked.
pub(crate) async fn check_relationship(group: &LanceGroup, it: &Relationship) -> Result<()> {
    if it.is_understood() {
        return tree::check_relationship(group, it).boxed().await;
    }
    let mut sides = [&it.left, &it.right].into_iter().filter(|side| !side.is_empty());
    sides.try_for_each(|side| group.source(side).map(drop))
}

/// Of a type that we do not know, only the names can be checked.
pub(crate) async fn check_view(group: &LanceGroup, view: &View) -> Result<()> {
    check_names(group, view)?;
    if view.is_understood() { tree::check_view(group, view).boxed().await } else { Ok(()) }
}

fn check_names(group: &LanceGroup, view: &View) -> Result<()> {
    view.source_names().try_for_each(|name| group.source(name).map(drop))?;
    view.relationships.iter().try_for_each(|name| group.relationship(name).map(drop))
}
