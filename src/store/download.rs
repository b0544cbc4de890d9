//! Copies users' files from an object store to the local disk, for readers that seek or read twice.

use std::io::Write;

use futures::{FutureExt, TryStreamExt};
use lance_io::object_store::ObjectStore;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tempfile::{NamedTempFile, TempPath};

use super::storage::{Storage, concurrently};
use crate::base::location::Location;
use crate::{Context, Error, Result, ResultExt};

/// Copies the object that `pattern` names, or the matches of a glob by name, into temporary files.
/// Each comes with its URL, and is deleted when it is dropped. `None` if `pattern` is a local path.
#[doc(hidden)]
pub async fn download(pattern: &str, context: &Context) -> Result<Option<Vec<(String, TempPath)>>> {
    let is_url = pattern.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
    if !is_url || pattern.starts_with("file") {
        return Ok(None);
    }
    // This refuses credentials in the URL, before any message can show them.
    let whole = Location::parse(pattern)?;
    let storage = Storage::new(context);
    let fixed = pattern.find(['*', '[']).and_then(|wildcard| pattern[..wildcard].rfind('/'));
    let locations = match fixed {
        Some(end) => matches(&storage, &pattern[..end], &pattern[end + 1..]).boxed().await?,
        None => vec![whole],
    };
    let storage = &storage;
    let copies = locations.iter().map(|location| {
        async move {
            let (store, path) = storage.store(location).await?;
            let copy = copy(&store, &path).await.context(|| format!("reading '{location}'"))?;
            let missing = || {
                let remedy = "check the path, or name a folder's files with a glob such as '*.csv'";
                Error::invalid(format!("file '{location}'"), "does not exist", remedy)
            };
            Ok((location.to_string(), copy.ok_or_else(missing)?))
        }
        .boxed()
    });
    concurrently(copies.collect()).await.map(Some)
}

/// The objects in `folder` whose path from there matches `glob`, by name.
async fn matches(storage: &Storage, folder: &str, glob: &str) -> Result<Vec<Location>> {
    let object = format!("'{folder}/{glob}'");
    let glob = glob::Pattern::new(glob)
        .map_err(|error| Error::invalid(&object, "is not a valid glob", error.msg))?;
    let options = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        case_sensitive: true,
    };
    let folder = Location::parse(folder)?;
    let (store, root) = storage.store(&folder).await?;
    let (mut listing, mut names) = (store.list(Some(root.clone())), Vec::new());
    while let Some(found) = listing.try_next().await.context(|| format!("listing {object}"))? {
        let parts: Vec<_> = found.location.prefix_match(&root).into_iter().flatten().collect();
        let name = parts.iter().map(AsRef::as_ref).collect::<Vec<&str>>().join("/");
        names.extend(glob.matches_with(&name, options).then_some(name));
    }
    if names.is_empty() {
        return Err(Error::invalid(object, "matches no file", "check the folder and the pattern"));
    }
    names.sort();
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// `None` if there is no such object.
async fn copy(store: &ObjectStore, path: &Path) -> Result<Option<TempPath>> {
    let mut pieces = match store.inner.get(path).boxed().await {
        Err(object_store::Error::NotFound { .. }) => return Ok(None),
        found => found.map_err(lance::Error::from)?.into_stream(),
    };
    let mut file = NamedTempFile::new()?;
    while let Some(piece) = pieces.try_next().await.map_err(lance::Error::from)? {
        file.write_all(&piece)?;
    }
    Ok(Some(file.into_temp_path()))
}
