//! The one way to Lance datasets, so that access rules and credentials always apply.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::refs::{Ref, TagContents, tag_path};
use lance::dataset::{WriteDestination, WriteParams};
use lance::session::{CacheSpec, Session};
use lance_core::cache::{CacheBackend, QuickCacheBackend, QuickCacheShardPolicy};
use lance_io::object_store::{ObjectStore, ObjectStoreRegistry};
use lance_table::format::Fragment;
use lance_table::io::commit::CommitHandler;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::base::location::Location;
use crate::store::credentials::Keyring;
use crate::store::namespace::Listed;
use crate::{Context, Error, Result};

/// The cap on each of Lance's two caches.
const CACHE_BYTES: usize = 256 << 20;

/// How many datasets or files one call works on at a time.
const CONCURRENCY: usize = 16;

/// The folders of a dataset, each of which could be a link to elsewhere.
const DATASET_FOLDERS: &[&str] =
    &["data", "_versions", "_deletions", "_indices", "_transactions", "_refs/tags", "tree"];

/// A context and Lance's caches. One serves one snapshot: some of the caches are keyed by URI and
/// version alone, and would outlive a dataset that is deleted and created again.
#[derive(Clone)]
pub(crate) struct Storage {
    pub context: Context,
    pub keyring: Arc<Keyring>,
    session: Arc<Session>,
    /// Takes the place of each dataset's own.
    commit_handler: Option<Arc<dyn CommitHandler>>,
}

impl Storage {
    pub fn new(context: &Context) -> Self {
        Self::for_group(context, None)
    }

    /// Storage that also has what a catalog vended for the group that it lists as `home`.
    pub fn for_group(context: &Context, home: Option<Arc<Listed>>) -> Self {
        let keyring = Arc::new(Keyring::new(context, home));
        let session = session_with(Arc::default());
        Self { context: context.clone(), keyring, session: Arc::new(session), commit_handler: None }
    }

    /// The same credentials with empty caches, for a dataset that may have been created again.
    pub fn uncached(&self) -> Self {
        let session = session_with(self.session.store_registry());
        Self { session: Arc::new(session), ..self.clone() }
    }

    /// The same storage, with `handler` finding and committing the versions of every dataset.
    pub fn with_commit_handler(self, handler: Arc<dyn CommitHandler>) -> Self {
        Self { commit_handler: Some(handler), ..self }
    }

    /// The object store that holds `location`, and its path there.
    pub async fn store(&self, location: &Location) -> Result<(Arc<ObjectStore>, Path)> {
        self.context.access.check_location(location)?;
        self.keyring.prepare(location).boxed().await?;
        let (uri, params) = (location.to_string(), self.keyring.params(location));
        let registry = self.session.store_registry();
        Ok(ObjectStore::from_uri_and_params(registry, &uri, &params).boxed().await?)
    }

    /// Opens a version, or the latest, of a branch, or of main. `None` if there is no such thing.
    pub async fn open(
        &self,
        location: &Location,
        branch: Option<&str>,
        version: Option<u64>,
    ) -> Result<Option<Dataset>> {
        self.check_folders(location)?;
        if location.is_file() {
            return Err(Error::invalid(
                format!("'{location}'"),
                "is a file, not a Lance dataset",
                "import it, or give a dataset's folder",
            ));
        }
        self.keyring.prepare(location).boxed().await?;
        let mut builder = DatasetBuilder::from_uri(location.to_string())
            .with_store_params(self.keyring.params(location))
            .with_session(self.session.clone());
        if let Some(handler) = self.commit_handler(location)? {
            builder = builder.with_commit_handler(handler);
        }
        let builder = match (branch, version) {
            (Some(branch), _) => builder.with_branch(branch, version),
            (None, Some(version)) => builder.with_version(version),
            (None, None) => builder,
        };
        let dataset = found(builder.load().boxed()).await?;
        if let Some(dataset) = &dataset {
            self.check_files(location, dataset)?;
        }
        Ok(dataset)
    }

    /// What a tag of the dataset at `location` points at, without opening the dataset.
    pub async fn tag(&self, location: &Location, name: &str) -> Result<Option<TagContents>> {
        let (store, root) = self.store(location).await?;
        let Some(json) = read_file(&store, &tag_path(&root, name)).await? else { return Ok(None) };
        Ok(serde_json::from_slice(&json).map(Some).map_err(lance::Error::from)?)
    }

    /// The settings for any write to `location`.
    pub fn write_params(&self, location: &Location) -> Result<WriteParams> {
        location.check_atomic_commits()?;
        self.check_folders(location)?;
        Ok(WriteParams {
            store_params: Some(self.keyring.params(location)),
            commit_handler: self.commit_handler(location)?,
            session: Some(self.session.clone()),
            auto_cleanup: None,
            skip_auto_cleanup: true,
            ..WriteParams::default()
        })
    }

    fn commit_handler(&self, location: &Location) -> Result<Option<Arc<dyn CommitHandler>>> {
        match &self.commit_handler {
            Some(handler) => Ok(Some(handler.clone())),
            None => self.keyring.commit_handler(location),
        }
    }

    fn check_folders(&self, location: &Location) -> Result<()> {
        let access = &self.context.access;
        if !access.is_restricted() {
            return Ok(());
        }
        access.check_location(location)?;
        DATASET_FOLDERS.iter().try_for_each(|name| access.check_location(&location.join(name)))
    }

    /// A dataset's manifest can place its files anywhere, as a shallow clone's does.
    fn check_files(&self, location: &Location, dataset: &Dataset) -> Result<()> {
        let access = &self.context.access;
        if !access.is_restricted() {
            return Ok(());
        }
        let manifest = dataset.manifest();
        let own = match &manifest.branch {
            Some(branch) => location.join("tree").join(branch),
            None => location.clone(),
        };
        let mut data_folders = std::collections::HashMap::from([(None, own.join("data"))]);
        for (id, base) in &manifest.base_paths {
            let root = Location::parse(&base.path)?;
            self.check_folders(&root)?;
            data_folders
                .insert(Some(*id), if base.is_dataset_root { root.join("data") } else { root });
        }
        for file in manifest.fragments.iter().flat_map(|fragment| &fragment.files) {
            if let Some(folder) = data_folders.get(&file.base_id) {
                access.check_location(&folder.join(&file.path))?;
            }
        }
        Ok(())
    }
}

/// A cache that is quick to set up. To choose a number of shards, Lance would read several files
/// of the control group each time.
pub(crate) fn cache_of(bytes: usize) -> Arc<dyn CacheBackend> {
    Arc::new(QuickCacheBackend::with_shard_policy(bytes, QuickCacheShardPolicy::Single))
}

fn session_with(stores: Arc<ObjectStoreRegistry>) -> Session {
    let cache = || CacheSpec::Backend(cache_of(CACHE_BYTES));
    Session::with_cache_backends(cache(), cache(), stores)
}

/// Where a write goes: onto `dataset`, or else to a new one at `uri`.
pub(crate) fn destination(uri: &str, dataset: Option<Arc<Dataset>>) -> WriteDestination<'_> {
    dataset.map_or(WriteDestination::Uri(uri), WriteDestination::Dataset)
}

/// Another version of an open dataset. `None` if there is no such version.
pub(crate) async fn checkout(
    dataset: &Dataset,
    branch: Option<&str>,
    version: u64,
) -> Result<Option<Dataset>> {
    let reference = Ref::Version(branch.map(str::to_string), Some(version));
    found(dataset.checkout_version(reference).boxed()).await
}

/// The numbers of the versions on a dataset's branch, in order.
pub(crate) async fn versions(dataset: &Dataset) -> Result<Vec<u64>> {
    let listed = dataset.version_refs().boxed().await?;
    let mut versions: Vec<u64> = listed.iter().map(|listed| listed.version).collect();
    versions.sort_unstable();
    Ok(versions)
}

/// The content of the small file at `path`, if there is one. Lance would first ask for its size, and
/// do so three times if it is missing.
pub(crate) async fn read_file(store: &ObjectStore, path: &Path) -> Result<Option<Bytes>> {
    if !store.has_direct_local_paths() {
        let read = async { Ok::<_, lance::Error>(store.inner.get(path).await?.bytes().await?) };
        return found(read.boxed()).await;
    }
    match std::fs::read(lance_io::local::to_local_path(path)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?.into())),
    }
}

/// Fails unless the data files just written to `data` have their full size. Lance's writer for
/// local disks ignores a failure of a file's last write.
pub(crate) async fn check_written(
    store: &ObjectStore,
    data: &Path,
    fragments: &[Fragment],
) -> Result<()> {
    if !store.is_local() {
        return Ok(());
    }
    for file in fragments.iter().flat_map(|fragment| &fragment.files) {
        let size = store.size(&data.clone().join(&*file.path)).await?;
        if let Some(expected) = file.file_size_bytes.get().filter(|it| it.get() != size) {
            return Err(Error::invalid(
                format!("the data file '{}'", file.path),
                format!("could not be written: only {size} of {expected} bytes arrived"),
                "check that the disk has space, and try again",
            ));
        }
    }
    Ok(())
}

/// Runs a call into Lance, which may panic.
pub(crate) async fn guarded<T>(call: BoxFuture<'_, lance::Result<T>>) -> Result<T> {
    contained(async { Ok(call.await?) }).await
}

/// Runs `work`, and turns a panic into an error with its text. A damaged file can cause one, but
/// so can a fault of Lance or of ours, so the error blames nothing.
pub(crate) async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| Err(Error::Internal(panic_text(&*panic).to_string())))
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message")
}

/// Runs a call into Lance, turning each of its ways to say "not found" into `None`.
pub(crate) async fn found<T>(call: BoxFuture<'_, lance::Result<T>>) -> Result<Option<T>> {
    use lance::Error::{DatasetNotFound, NotFound, RefNotFound, VersionNotFound};
    match guarded(call).await {
        Err(Error::Lance(error))
            if matches!(
                *error,
                DatasetNotFound { .. }
                    | NotFound { .. }
                    | RefNotFound { .. }
                    | VersionNotFound { .. }
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Runs `tasks` a few at a time and gives their results in order, or the first error.
pub(crate) async fn concurrently<T>(tasks: Vec<BoxFuture<'_, Result<T>>>) -> Result<Vec<T>> {
    let mut waiting = tasks.into_iter();
    let mut running: futures::stream::FuturesOrdered<_> =
        waiting.by_ref().take(CONCURRENCY).collect();
    let mut results = Vec::new();
    while let Some(result) = futures::StreamExt::next(&mut running).await {
        results.push(result?);
        running.extend(waiting.next());
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_keeps_its_text_and_blames_no_file() {
        let layout = String::from("sparse");
        let call = async move { unimplemented!("the layout {layout}") };
        let error = guarded::<()>(call.boxed()).await.unwrap_err();
        assert_eq!(error.to_string(), "internal error: not implemented: the layout sparse");
    }
}
