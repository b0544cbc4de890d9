//! Reads the metadata at the end of a data file, and remembers it for files in object stores.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, TryFutureExt};
use lance::Dataset;
use lance_core::cache::{CacheKey, Context, DeepSizeOf, LanceCache};
use lance_encoding::EncodingsIo;
use lance_file::reader::{CachedFileMetadata, FileReader};
use lance_io::object_store::ObjectStore;
use lance_io::traits::Reader;
use object_store::path::Path;

use super::files::scheduler_for;
use crate::store::storage::cache_of;

/// The memory for the footers that the whole process remembers.
const REMEMBERED_BYTES: usize = 32 << 20;

static REMEMBERED: LazyLock<LanceCache> =
    LazyLock::new(|| LanceCache::with_backend(cache_of(REMEMBERED_BYTES)));

/// A data file of an open dataset.
pub(super) struct Footer {
    pub path: Path,
    pub length: u64,
    pub store: Arc<ObjectStore>,
    pub io: Arc<dyn EncodingsIo>,
}

impl Footer {
    /// The file's metadata. `dataset` has just been opened at its pin, so whatever is remembered
    /// under its fingerprint is still true.
    pub async fn read(self, dataset: &Dataset) -> lance::Result<Arc<CachedFileMetadata>> {
        let key = (!self.store.has_direct_local_paths()).then(|| self.key(dataset));
        if let Some(key) = &key
            && let Some(metadata) = REMEMBERED.get_with_key(key).await
        {
            return Ok(metadata);
        }
        let file = scheduler_for(self.store.clone()).open_reader(Arc::new(self));
        let metadata = Arc::new(FileReader::read_all_metadata(&file).await?);
        if let Some(key) = &key {
            REMEMBERED.insert_with_key(key, metadata.clone()).await;
        }
        Ok(metadata)
    }

    /// A caller with other credentials, or at another endpoint, shares nothing.
    fn key(&self, dataset: &Dataset) -> Key {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let options: BTreeMap<_, _> =
            dataset.initial_storage_options().into_iter().flatten().collect();
        let (options, manifest) = (HASHER.hash_one(options), dataset.manifest());
        let pin = (manifest.version, manifest.timestamp_nanos, &manifest.transaction_file);
        Key(format!("{options} {pin:?} {}/{}", self.store.store_prefix, self.path))
    }
}

struct Key(String);

impl CacheKey for Key {
    type ValueType = CachedFileMetadata;

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.0)
    }

    fn type_name() -> &'static str {
        "Footer"
    }
}

impl Reader for Footer {
    fn path(&self) -> &Path {
        &self.path
    }

    fn block_size(&self) -> usize {
        self.store.block_size()
    }

    fn io_parallelism(&self) -> usize {
        1
    }

    fn size(&self) -> BoxFuture<'_, object_store::Result<usize>> {
        ready(Ok(self.length as usize)).boxed()
    }

    fn get_range(&self, range: Range<usize>) -> BoxFuture<'static, object_store::Result<Bytes>> {
        let failed = |error: lance::Error| object_store::Error::Generic {
            store: "data file",
            source: error.into(),
        };
        self.io.submit_single(range.start as u64..range.end as u64, 0).map_err(failed).boxed()
    }

    fn get_all(&self) -> BoxFuture<'_, object_store::Result<Bytes>> {
        self.get_range(0..self.length as usize)
    }
}

impl DeepSizeOf for Footer {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        self.path.as_ref().len()
    }
}

impl std::fmt::Debug for Footer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Footer({})", self.path)
    }
}
