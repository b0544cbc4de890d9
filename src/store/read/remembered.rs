//! What the process remembers between queries of the files in object stores that belong to a pin.
//!
//! A key has the pin's fingerprint, and is made from a dataset that was just opened at that pin. So
//! what is found is still true, and a pin that was destroyed fails before anything is looked up.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use lance::Dataset;
use lance_core::cache::{CacheKey, DeepSizeOf, LanceCache};
use lance_io::object_store::ObjectStore;
use object_store::path::Path;

use crate::store::storage::cache_of;

const REMEMBERED_BYTES: usize = 32 << 20;

static REMEMBERED: LazyLock<LanceCache> =
    LazyLock::new(|| LanceCache::with_backend(cache_of(REMEMBERED_BYTES)));

/// The place in memory for a `T` that is read from one file. A local file has none.
pub(crate) struct Remembered<T>(Option<Key<T>>);

impl<T: DeepSizeOf + Send + Sync + 'static> Remembered<T> {
    /// The file at `path` must not change as long as the version of `dataset` exists.
    pub fn new(dataset: &Dataset, store: &ObjectStore, path: &Path) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if store.has_direct_local_paths() {
            return Self(None);
        }
        // A caller with other credentials, or at another endpoint, shares nothing.
        let options: BTreeMap<_, _> =
            dataset.initial_storage_options().into_iter().flatten().collect();
        let (options, manifest) = (HASHER.hash_one(options), dataset.manifest());
        let pin = (manifest.version, manifest.timestamp_nanos, &manifest.transaction_file);
        Self(Some(Key(format!("{options} {pin:?} {}/{path}", store.store_prefix), PhantomData)))
    }

    pub async fn get(&self) -> Option<Arc<T>> {
        REMEMBERED.get_with_key(self.0.as_ref()?).await
    }

    pub async fn set(&self, value: Arc<T>) {
        if let Some(key) = &self.0 {
            REMEMBERED.insert_with_key(key, value).await;
        }
    }
}

struct Key<T>(String, PhantomData<T>);

impl<T: 'static> CacheKey for Key<T> {
    type ValueType = T;

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.0)
    }

    fn type_name() -> &'static str {
        std::any::type_name::<T>()
    }
}
