//! Finds groups by glob pattern, listing only the folders that the pattern leads through.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;

use futures::FutureExt;
use glob::{MatchOptions, Pattern};
use object_store::ObjectStore as _;

use crate::base::location::{Location, MANIFEST_TABLE, redact};
use crate::store::storage::{Storage, concurrently};
use crate::{Context, Error, Result, ResultExt};

/// One part of a pattern's path.
enum Step {
    /// `**`
    AnyDepth,
    Name(Pattern),
}

/// Where the first wildcard of `name` is. In a URL, `?` starts a query and `[` may start a host.
pub fn first_wildcard(name: &str) -> Option<usize> {
    let Some((scheme, rest)) = name.split_once("://") else { return name.find(['*', '?', '[']) };
    let path = scheme.len() + "://".len() + rest.find('/')?;
    Some(path + name[path..].find(['*', '['])?)
}

/// Whether `folder` holds a manifest table.
pub async fn is_group(folder: &Location, context: &Context) -> Result<bool> {
    let names = subfolders(&Storage::new(context), folder).await?;
    Ok(names.iter().any(|name| name == MANIFEST_TABLE))
}

/// The groups that `pattern` matches, in the order of their paths.
pub async fn matching(pattern: &str, context: &Context) -> Result<Vec<Location>> {
    let fixed = &pattern[..first_wildcard(pattern).unwrap_or(pattern.len())];
    let (root, rest) = pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
    let mut parts: Vec<_> = rest.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    parts.pop_if(|last| *last == MANIFEST_TABLE);
    let step = |part: &str| match part {
        "**" => Ok(Step::AnyDepth),
        _ => Pattern::new(part).map(Step::Name).map_err(|cause| {
            let problem = format!("is malformed ({})", cause.msg);
            let remedy = "write [[] for a literal [ and [*] for a literal *";
            Error::invalid(format!("the pattern '{}'", redact(pattern)), problem, remedy)
        }),
    };
    let steps = parts.into_iter().map(step).collect::<Result<Vec<_>>>()?;
    walk(Location::parse(root)?, &steps, context).await
}

/// The groups at any depth in `folder`, itself included, in the order of their paths.
pub async fn under(folder: Location, context: &Context) -> Result<Vec<Location>> {
    context.access.check_location(&folder)?;
    if matches!(&folder, Location::Local(path) if !path.is_dir()) {
        let remedy = "give a folder that holds groups";
        return Err(Error::invalid(format!("'{folder}'"), "is not a folder", remedy));
    }
    anywhere(folder, context).await
}

/// Like [`under`], where `folder` need not exist.
pub async fn anywhere(folder: Location, context: &Context) -> Result<Vec<Location>> {
    walk(folder, &[Step::AnyDepth], context).await
}

/// The groups right in `folder`, in the order of their paths.
pub async fn children(folder: Location, context: &Context) -> Result<Vec<Location>> {
    let any = Pattern::new("*").map_err(|cause| Error::Internal(cause.to_string()))?;
    walk(folder, &[Step::Name(any)], context).await
}

/// Goes down one level at a time. Each folder comes with the number of steps that it has met.
async fn walk(root: Location, steps: &[Step], context: &Context) -> Result<Vec<Location>> {
    let storage = Storage::new(context);
    // While this is held, all listings share one client and its connections.
    let _store = storage.store(&root).await?;
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut level = vec![(root, 0)];
    while !level.is_empty() {
        // Under `**`, a link may lead back to a folder above it.
        level.retain(|(folder, met)| match steps.get(*met) {
            Some(Step::AnyDepth) => seen.insert((folder.real(), *met)),
            _ => true,
        });
        let mut listings = Vec::new();
        for (folder, _) in &level {
            let (storage, folder) = (storage.clone(), folder.clone());
            listings.push(async move { subfolders(&storage, &folder).await }.boxed());
        }
        let listings = concurrently(listings).await?;
        for ((folder, met), names) in std::mem::take(&mut level).into_iter().zip(listings) {
            let is_group = names.iter().any(|name| name == MANIFEST_TABLE);
            for (at, step) in steps.iter().enumerate().skip(met) {
                let entered = names.iter().filter(|name| step.enters(name, &names, is_group));
                let is_open_ended = matches!(step, Step::AnyDepth);
                let next = if is_open_ended { at } else { at + 1 };
                level.extend(entered.map(|name| (folder.join(name), next)));
                // `**` may also stand for no folder at all, and only then does the next step apply.
                if !is_open_ended {
                    break;
                }
            }
            if is_group && steps[met..].iter().all(|step| matches!(step, Step::AnyDepth)) {
                found.push(folder);
            }
        }
    }
    found.sort_by_cached_key(Location::to_string);
    found.dedup();
    Ok(found)
}

impl Step {
    /// Whether the step leads into the subfolder `name`, which is one of `siblings`.
    fn enters(&self, name: &str, siblings: &[String], in_group: bool) -> bool {
        match self {
            Self::Name(pattern) => {
                let options =
                    MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
                name == pattern.as_str() || pattern.matches_with(name, options)
            }
            // Datasets have many folders and hold no groups.
            Self::AnyDepth => {
                let in_dataset =
                    siblings.binary_search_by(|it| it.as_str().cmp("_versions")).is_ok();
                let is_groups_own = in_group && (name.ends_with(".lance") || name.starts_with('_'));
                !(name.starts_with('.') || in_dataset || is_groups_own)
            }
        }
    }
}

/// The names of the folders in `folder`, sorted. A folder that does not exist has none.
async fn subfolders(storage: &Storage, folder: &Location) -> Result<Vec<String>> {
    storage.context.access.check_location(folder)?;
    let listed = match folder {
        Location::Local(path) => {
            let path = path.clone();
            tokio::task::spawn_blocking(move || local_subfolders(&path)).await?
        }
        Location::Remote(_) => remote_subfolders(storage, folder).await,
    };
    let mut names = listed.context(|| format!("listing '{folder}'"))?;
    names.sort_unstable();
    Ok(names)
}

fn local_subfolders(folder: &Path) -> Result<Vec<String>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry?;
        let kind = entry.file_type()?;
        if kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

async fn remote_subfolders(storage: &Storage, folder: &Location) -> Result<Vec<String>> {
    let (store, path) = storage.store(folder).await?;
    let listed = store.inner.list_with_delimiter(Some(&path)).await.map_err(lance::Error::from)?;
    Ok(listed.common_prefixes.iter().filter_map(|it| it.filename()).map(str::to_string).collect())
}
