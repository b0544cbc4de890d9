//! The groups in a namespace.

use std::collections::{BTreeMap, HashSet};

use futures::FutureExt;
use glob::{MatchOptions, Pattern};

use super::place::INNER_TABLE;
use super::{Catalog, Name, Place};
use crate::base::location::Location;
use crate::catalog::find;
use crate::store::storage::concurrently;
use crate::{Context, Error, Result};

/// A catalog that lists namespaces without end would never be done with.
const MAX_DEPTH: usize = 32;

/// The groups whose names match `pattern`, in the order of their names. A wildcard stays within
/// one part, and `**` stands for any number of parts.
pub(crate) async fn matching(pattern: &str, context: &Context) -> Result<Vec<Place>> {
    let catalog = &Catalog::required(context).await?;
    let glob = Pattern::new(&pattern.replace('.', "/")).map_err(|cause| {
        let (object, problem) = (format!("the pattern '{pattern}'"), cause.msg);
        Error::invalid(object, format!("is malformed ({problem})"), "write it as 'robot_logs.*'")
    })?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let wanted = |name: &Name| glob.matches_with(&name.parts().join("/"), options);
    let fixed = pattern.split('.').take_while(|part| find::first_wildcard(part).is_none());
    let Some(top) = Name::of(fixed) else { return Ok(Vec::new()) };
    let depth = if pattern.contains("**") { MAX_DEPTH } else { pattern.split('.').count() };

    let (tables, namespaces) = walk(catalog, &top, depth).await?;
    let mut tasks = Vec::new();
    for name in tables.iter().filter(|name| name.last() != INNER_TABLE && wanted(name)) {
        let task = async move {
            Ok(catalog.describe(name).await?.map(|listed| Place::of_table(name, listed)))
        };
        tasks.push(task.boxed());
    }
    for name in namespaces.iter().filter(|name| wanted(name)) {
        tasks.push(Place::of_namespace(catalog, name).boxed());
    }
    let entered: Vec<_> = concurrently(tasks).await?.into_iter().flatten().collect();
    let mut checks = Vec::new();
    for place in &entered {
        // A table that cannot be opened may be a group, so it is kept and shows its problem.
        checks.push(async move { Ok(place.holds_group(context).await.unwrap_or(true)) }.boxed());
    }
    let is_group = concurrently(checks).await?;

    let mut groups = BTreeMap::new();
    if let Some(start) = Place::by_convention(catalog, &top) {
        let taken: HashSet<_> = entered.iter().map(|place| &place.folder).collect();
        let entries: HashSet<_> = entered.iter().filter_map(|place| place.name.as_ref()).collect();
        for place in folders(catalog, find::anywhere(start.folder, context).await?) {
            let is_new = |name: &Name| !entries.contains(name) && !taken.contains(&place.folder);
            if place.name.as_ref().is_some_and(|name| wanted(name) && is_new(name)) {
                groups.insert(place.name.clone(), place);
            }
        }
    }
    let entered = entered.into_iter().zip(is_group).filter(|(_, is_group)| *is_group);
    groups.extend(entered.map(|(place, _)| (place.name.clone(), place)));
    Ok(groups.into_values().collect())
}

/// The error for a name that leads nowhere, with the names beside it.
pub(super) async fn missing(catalog: &Catalog, name: &Name, context: &Context) -> Error {
    let parent = name.parent().unwrap_or_default();
    let mut names = catalog.tables(&parent).await.unwrap_or_default();
    names.extend(catalog.namespaces(&parent).await.unwrap_or_default());
    if let Some(place) = Place::by_convention(catalog, &parent) {
        let inside = find::children(place.folder, context).await.unwrap_or_default();
        names.extend(folders(catalog, inside).into_iter().filter_map(|place| place.name));
    }
    names.sort();
    names.dedup();
    let under = name.parent().map(|parent| format!(" under '{parent}'")).unwrap_or_default();
    Error::not_found("group", name, format!("namespace '{catalog}'{under}"), names)
}

/// The tables and namespaces below `top` whose names have at most `depth` parts.
async fn walk(catalog: &Catalog, top: &Name, depth: usize) -> Result<(Vec<Name>, Vec<Name>)> {
    let (mut tables, mut namespaces, mut level) = (Vec::new(), Vec::new(), vec![top.clone()]);
    for _ in top.parts().len()..depth {
        let mut tasks = Vec::new();
        for parent in level {
            let task = async move {
                futures::try_join!(catalog.tables(&parent), catalog.namespaces(&parent))
            };
            tasks.push(task.boxed());
        }
        level = Vec::new();
        for (found, below) in concurrently(tasks).await? {
            tables.extend(found);
            level.extend(below);
        }
        namespaces.extend(level.iter().cloned());
    }
    Ok((tables, namespaces))
}

/// Those of `folders` in a directory namespace whose paths spell a name.
fn folders(catalog: &Catalog, folders: Vec<Location>) -> Vec<Place> {
    let place = |folder: Location| {
        let name = Name::of(folder.below(catalog.directory()?)?.split('/'))?;
        Some(Place::named(&name, folder))
    };
    folders.into_iter().filter_map(place).collect()
}
