//! Versions of a dataset that are made first and published later, or never.
//!
//! Lance commits them as it always does, but to a handler that keeps their manifests in memory.
//! They can be read and built on like any version, while nobody else can see them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lance::Dataset;
use lance::dataset::CommitBuilder;
use lance::dataset::transaction::{Operation, TransactionBuilder};
use lance_file::version::LanceFileVersion;
use lance_io::object_store::ObjectStore;
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ManifestLocation, ManifestNamingScheme, ManifestWriter,
    commit_handler_from_url, write_manifest_file_to_path,
};
use object_store::path::Path;

use super::durable;
use super::storage::{Storage, destination, found, guarded};
use super::unlisted::Unlisted;
use crate::Result;
use crate::base::location::Location;

/// The latest version of a dataset when it was opened, and the versions that are to follow it.
pub(crate) struct Pending {
    pub location: Location,
    pub store: Arc<ObjectStore>,
    /// The folder of the dataset's branch.
    pub root: Path,
    /// The small files that only these versions need, such as lists of deleted rows.
    pub files: Unlisted,
    /// It has caches of its own, because others may give the same numbers to other versions.
    storage: Storage,
    holder: Arc<Holder>,
    latest: Option<Arc<Dataset>>,
    tip: Option<Arc<Dataset>>,
}

/// What a version is committed with, besides its operation.
#[derive(Default)]
pub(crate) struct Labels {
    /// They stay with this version's transaction.
    pub properties: HashMap<String, String>,
    /// Table metadata, which every later version inherits.
    pub metadata: HashMap<String, String>,
    /// A new file format, for an overwrite.
    pub format: Option<LanceFileVersion>,
}

impl Pending {
    /// Opens the latest version at `location`, where there need not be a dataset yet.
    pub async fn open(
        storage: &Storage,
        location: &Location,
        branch: Option<&str>,
    ) -> Result<Self> {
        let (store, root) = storage.store(location).await?;
        let params = storage.write_params(location)?;
        let inner = match params.commit_handler {
            Some(handler) => handler,
            None => commit_handler_from_url(&location.to_string(), &params.store_params).await?,
        };
        let holder = Arc::new(Holder { inner, state: Mutex::default() });
        let storage = storage.uncached().with_commit_handler(holder.clone());
        let latest = storage.open(location, branch, None).await?.map(Arc::new);
        let root = latest.as_ref().map_or(root, |latest| latest.branch_location().path);
        *holder.state() = State {
            root: Some(root.clone()),
            latest: latest.as_ref().map(|latest| latest.manifest_location().clone()),
            ..State::default()
        };
        let (location, files, tip) = (location.clone(), Unlisted::default(), latest.clone());
        Ok(Self { location, store, root, files, storage, holder, latest, tip })
    }

    /// The published version that all this builds on.
    pub fn latest(&self) -> Option<&Arc<Dataset>> {
        self.latest.as_ref()
    }

    /// The last version that was made, or else [`Self::latest`].
    pub fn tip(&self) -> Option<&Arc<Dataset>> {
        self.tip.as_ref()
    }

    /// Whether there is nothing to publish.
    pub fn is_empty(&self) -> bool {
        self.holder.state().held.is_empty()
    }

    /// Whether `dataset` is one of the versions made here.
    pub fn holds(&self, dataset: &Dataset) -> bool {
        let path = &dataset.manifest_location().path;
        self.holder.state().held.iter().any(|held| held.location.path == *path)
    }

    /// Makes the version after the tip.
    pub async fn apply(&mut self, operation: Operation, labels: Labels) -> Result<Arc<Dataset>> {
        let version = self.tip.as_ref().map_or(0, |tip| tip.version_id());
        let transaction = TransactionBuilder::new(version, operation)
            .transaction_properties(Some(labels.properties.into()))
            .build();
        self.holder.state().metadata = labels.metadata;
        let (uri, params) = (self.location.to_string(), self.storage.write_params(&self.location)?);
        let commit = CommitBuilder::new(destination(&uri, self.tip.clone()))
            .with_max_retries(0)
            .with_skip_auto_cleanup(true)
            .with_commit_handler(self.holder.clone())
            .with_store_params(params.store_params.unwrap_or_default());
        let commit = params.session.into_iter().fold(commit, CommitBuilder::with_session);
        let commit = labels.format.into_iter().fold(commit, CommitBuilder::with_storage_format);
        let made = Arc::new(guarded(commit.execute(transaction).boxed()).await?);
        let transaction = made.manifest().transaction_file.as_deref();
        let transaction = transaction.map(|it| self.root.clone().join("_transactions").join(it));
        self.files.add(&self.store, transaction);
        Ok(self.tip.insert(made).clone())
    }

    /// Whether nobody has committed to the dataset since it was opened.
    pub async fn is_current(&self) -> Result<bool> {
        let now = found(self.holder.inner.resolve_latest_location(&self.root, &self.store)).await?;
        Ok(match (now, self.latest.as_ref().map(|latest| latest.manifest_location())) {
            (Some(now), Some(then)) => {
                let tags = now.e_tag.as_ref().zip(then.e_tag.as_ref());
                now.version == then.version && tags.is_none_or(|(now, then)| now == then)
            }
            (now, then) => now.is_none() && then.is_none(),
        })
    }

    /// Publishes the versions in order, each with a put-if-absent. It stops and gives `false` if
    /// another writer has taken one of their numbers.
    pub async fn publish(&self) -> Result<bool> {
        durable::sync(&self.storage.context, &self.store, &self.files.paths()).await?;
        self.files.keep();
        let held = self.holder.state().held.clone();
        for Held { location, mut manifest, indices, transaction } in held {
            let put = self.holder.inner.commit(
                &mut manifest,
                indices,
                &self.root,
                &self.store,
                write_manifest_file_to_path,
                location.naming_scheme,
                transaction,
            );
            match put.await {
                Ok(_) => {}
                Err(CommitError::CommitConflict) => return Ok(false),
                Err(CommitError::OtherError(error)) => return Err(error.into()),
            }
        }
        Ok(true)
    }
}

/// Shows Lance the dataset as it was when it was opened, followed by the versions held here.
#[derive(Debug)]
struct Holder {
    inner: Arc<dyn CommitHandler>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// `None` while the dataset is being opened.
    root: Option<Path>,
    latest: Option<ManifestLocation>,
    held: Vec<Held>,
    /// The table metadata to set in the next version.
    metadata: HashMap<String, String>,
}

#[derive(Clone, Debug)]
struct Held {
    location: ManifestLocation,
    manifest: Manifest,
    indices: Option<Vec<IndexMetadata>>,
    transaction: Option<Transaction>,
}

impl Holder {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What `read` finds in the state, if `root` is the branch that the versions are held for.
    fn at<T>(&self, root: &Path, read: impl FnOnce(&State) -> T) -> Option<T> {
        let state = self.state();
        (state.root.as_ref() == Some(root)).then(|| read(&state))
    }
}

#[async_trait::async_trait]
impl CommitHandler for Holder {
    async fn resolve_latest_location(
        &self,
        root: &Path,
        store: &ObjectStore,
    ) -> lance::Result<ManifestLocation> {
        let tip = |state: &State| {
            state.held.last().map(|held| &held.location).or(state.latest.as_ref()).cloned()
        };
        match self.at(root, tip) {
            Some(tip) => tip.ok_or_else(|| lance::Error::not_found(root.to_string())),
            None => self.inner.resolve_latest_location(root, store).await,
        }
    }

    async fn resolve_version_location(
        &self,
        root: &Path,
        version: u64,
        store: &dyn object_store::ObjectStore,
    ) -> lance::Result<ManifestLocation> {
        let held = |state: &State| {
            state.held.iter().map(|held| &held.location).find(|it| it.version == version).cloned()
        };
        match self.at(root, held).flatten() {
            Some(location) => Ok(location),
            None => self.inner.resolve_version_location(root, version, store).await,
        }
    }

    fn list_manifest_locations<'a>(
        &self,
        root: &Path,
        store: &'a ObjectStore,
        descending: bool,
    ) -> BoxStream<'a, lance::Result<ManifestLocation>> {
        self.inner.list_manifest_locations(root, store, descending)
    }

    /// Lance would rebase a commit on what it finds here.
    fn list_manifest_locations_since<'a>(
        &self,
        _root: &Path,
        _store: &'a ObjectStore,
        _version: u64,
    ) -> BoxStream<'a, lance::Result<ManifestLocation>> {
        futures::stream::empty().boxed()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        root: &Path,
        _store: &ObjectStore,
        _writer: ManifestWriter,
        naming_scheme: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        let mut state = self.state();
        manifest.table_metadata.extend(std::mem::take(&mut state.metadata));
        (manifest.index_section, manifest.transaction_section) = (None, None);
        // Lance caches the manifest and its indices under this tag, so it never reads the path.
        let id = uuid::Uuid::new_v4().to_string();
        let location = ManifestLocation {
            version: manifest.version,
            path: root.clone().join("_versions").join(format!(".pending-{id}")),
            size: Some(0),
            naming_scheme,
            e_tag: Some(id),
            identity: None,
        };
        let held =
            Held { location: location.clone(), manifest: manifest.clone(), indices, transaction };
        // Should the cache drop the indices, reading them must fail rather than find none.
        manifest.index_section = held.indices.as_ref().map(|_| 0);
        state.held.push(held);
        Ok(location)
    }
}
