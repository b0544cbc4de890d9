//! The way to one member's files, which all of its open fragments share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use lance::Dataset;
use lance_core::cache::LanceCache;
use lance_encoding::EncodingsIo;
use lance_io::object_store::ObjectStore;
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use object_store::path::Path;

use super::local::LocalFile;
use super::remote::{Downloads, RemoteFile};
use crate::store::storage::cache_of;
use crate::{Access, Error, Result};

/// With this variable set to `off`, Lance's own readers read everything.
const DECODER_VARIABLE: &str = "LANCE_GROUP_PAGE_DECODER";
/// Memory for the page indexes and dictionaries that Lance's decoder keeps.
const PAGE_CACHE_BYTES: usize = 16 << 20;
/// Bytes that Lance's own readers may have on their way from an object store.
const IO_BUFFER_BYTES: u64 = 64 << 20;

/// How much has been read from storage.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    bytes: AtomicU64,
    requests: AtomicU64,
}

impl Traffic {
    /// Counts one request.
    pub fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        self.requests.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) struct Files {
    pub dataset: Arc<Dataset>,
    pub access: Access,
    /// Whether data files are read here, rather than by Lance's own readers.
    pub is_direct: bool,
    /// Whether the dataset is in an object store.
    pub is_remote: bool,
    pub pages: LanceCache,
    pub traffic: Arc<Traffic>,
    store: Arc<ObjectStore>,
    downloads: Arc<Downloads>,
    scheduler: OnceLock<Arc<ScanScheduler>>,
}

impl Files {
    pub async fn new(dataset: Arc<Dataset>, access: Access) -> Result<Self> {
        let store = dataset.object_store(None).await?;
        let traffic = Arc::<Traffic>::default();
        Ok(Self {
            is_direct: is_decoder_on()?,
            is_remote: !store.has_direct_local_paths(),
            pages: LanceCache::with_backend(cache_of(PAGE_CACHE_BYTES)),
            downloads: Arc::new(Downloads::new(store.io_parallelism(), traffic.clone())),
            scheduler: OnceLock::new(),
            dataset,
            access,
            traffic,
            store,
        })
    }

    /// The store and the folder of the data files under `base`, or of the dataset's own.
    pub async fn data_folder(&self, base: Option<u32>) -> Result<(Arc<ObjectStore>, Path)> {
        let store = self.dataset.object_store(base).await?;
        let Some(base) = base.and_then(|id| self.dataset.manifest.base_paths.get(&id)) else {
            return Ok((store, self.dataset.data_dir()));
        };
        let path = base.extract_path(self.dataset.session().store_registry())?;
        Ok((store, if base.is_dataset_root { path.join("data") } else { path }))
    }

    /// Opens a file, which must have `length` bytes if that is given.
    pub async fn open(
        &self,
        store: &ObjectStore,
        path: &Path,
        length: Option<u64>,
    ) -> lance::Result<Arc<dyn EncodingsIo>> {
        if store.has_direct_local_paths() {
            return Ok(Arc::new(LocalFile::open(path, length, self.traffic.clone())?));
        }
        Ok(Arc::new(RemoteFile::open(store, path, length, self.downloads.clone()).await?))
    }

    /// The scheduler for Lance's own readers.
    pub fn scheduler(&self) -> Arc<ScanScheduler> {
        self.scheduler.get_or_init(|| scheduler_for(self.store.clone())).clone()
    }

    /// The bytes that have been read so far, and in how many requests.
    pub fn io(&self) -> (u64, u64) {
        let by_lance = self.scheduler.get().map(|scheduler| scheduler.stats());
        let (bytes, requests) = by_lance.map_or((0, 0), |stats| (stats.bytes_read, stats.iops));
        let own = |count: &AtomicU64| count.load(Ordering::Relaxed);
        (bytes + own(&self.traffic.bytes), requests + own(&self.traffic.requests))
    }
}

/// A scheduler that does its I/O on the thread that awaits it.
pub(super) fn scheduler_for(store: Arc<ObjectStore>) -> Arc<ScanScheduler> {
    ScanScheduler::new(store, SchedulerConfig::new(IO_BUFFER_BYTES).with_lite_scheduler())
}

fn is_decoder_on() -> Result<bool> {
    let value = std::env::var(DECODER_VARIABLE).unwrap_or_default();
    match value.to_ascii_lowercase().as_str() {
        "" | "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(Error::InvalidOption {
            option: DECODER_VARIABLE.into(),
            value: format!("'{value}'"),
            reason: "set this variable to 'on' or 'off'".into(),
        }),
    }
}
