//! Makes local writes survive a power cut. An object store does that before it answers.
//!
//! Manifests and tags are written by `object_store`, which syncs each before it gets its name.
//! Data files are written by Lance, which never syncs, so [`sync`] is called for them.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use lance_io::local::to_local_path;
use lance_io::object_store::{ObjectStore, WrappingObjectStore};
use object_store::list::PaginatedListStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

use crate::base::location::Location;
use crate::base::options::Value;
use crate::{Context, Result, ResultExt};

/// The storage option that turns syncing off.
const OPTION: &str = "lance_group_fsync";

/// How many of the folders above a file may be new: `data`, its dataset and the group.
const NEW_FOLDERS: usize = 3;
const SYNCS_AT_ONCE: usize = 16;

/// Whether local writes are synced.
pub(crate) fn is_on(context: &Context) -> Result<bool> {
    let given = context.storage_options.get(OPTION);
    given.map_or(Ok(true), |text| Value::from(text.as_str()).boolean(OPTION))
}

/// What makes the store at `location` sync the files that are put into it.
pub(crate) fn wrapper(
    context: &Context,
    location: &Location,
) -> Option<Arc<dyn WrappingObjectStore>> {
    // Lance shares a store between datasets only if they have the very same wrapper.
    static SYNCING: LazyLock<Arc<dyn WrappingObjectStore>> = LazyLock::new(|| Arc::new(Syncing));
    let is_wanted = matches!(location, Location::Local(_)) && is_on(context).unwrap_or(true);
    is_wanted.then(|| SYNCING.clone())
}

#[derive(Debug)]
struct Syncing;

impl WrappingObjectStore for Syncing {
    fn wrap(
        &self,
        store_prefix: &str,
        original: Arc<dyn object_store::ObjectStore>,
    ) -> Arc<dyn object_store::ObjectStore> {
        // A Windows network share has another prefix, and a root of its own.
        match store_prefix {
            "file" => Arc::new(LocalFileSystem::new().with_fsync(true)),
            _ => original,
        }
    }

    fn wrap_paginated(
        &self,
        _store_prefix: &str,
        original: Arc<dyn PaginatedListStore>,
    ) -> Option<Arc<dyn PaginatedListStore>> {
        Some(original)
    }
}

/// Syncs `files`, and the folders that may have been made for them.
pub(crate) async fn sync(context: &Context, store: &ObjectStore, files: &[Path]) -> Result<()> {
    if !is_on(context)? || !store.has_direct_local_paths() || files.is_empty() {
        return Ok(());
    }
    let files: Vec<PathBuf> = files.iter().map(|file| to_local_path(file).into()).collect();
    // A disk gets through many requests at once sooner than through each in turn.
    let sync_files = |files: &[PathBuf]| {
        let files = files.to_vec();
        tokio::task::spawn_blocking(move || files.iter().try_for_each(|file| sync_file(file)))
    };
    let tasks: Vec<_> = files.chunks(files.len().div_ceil(SYNCS_AT_ONCE)).map(sync_files).collect();
    for task in tasks {
        task.await??;
    }
    let work = move || {
        let above = files.iter().flat_map(|file| file.ancestors().skip(1).take(NEW_FOLDERS));
        above.collect::<BTreeSet<_>>().into_iter().try_for_each(sync_folder)
    };
    tokio::task::spawn_blocking(work).await?
}

fn sync_file(file: &std::path::Path) -> Result<()> {
    let synced = OpenOptions::new().write(true).open(file).and_then(|it| it.sync_all());
    synced.context(|| format!("syncing '{}'", file.display()))
}

/// Syncs every folder on the way to a new group, since any of them may be new as well.
pub(crate) async fn sync_way_to(context: &Context, folder: &Location) -> Result<()> {
    let (true, Location::Local(folder)) = (is_on(context)?, folder.clone()) else { return Ok(()) };
    tokio::task::spawn_blocking(move || folder.ancestors().try_for_each(sync_folder)).await?
}

fn sync_folder(folder: &std::path::Path) -> Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    match File::open(folder).and_then(|it| it.sync_all()) {
        // We made no folder that we may not read, and some file systems have no way to sync one.
        Err(error)
            if matches!(
                error.kind(),
                PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported
            ) =>
        {
            Ok(())
        }
        synced => synced.context(|| format!("syncing '{}'", folder.display())),
    }
}
