//! Reads the metadata at the end of a data file.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, TryFutureExt};
use lance::Dataset;
use lance_core::cache::{Context, DeepSizeOf};
use lance_encoding::EncodingsIo;
use lance_file::reader::{CachedFileMetadata, FileReader};
use lance_io::object_store::ObjectStore;
use lance_io::traits::Reader;
use object_store::path::Path;

use super::files::scheduler_for;
use super::remembered::Remembered;

/// A data file of an open dataset.
pub(super) struct Footer {
    pub path: Path,
    pub length: u64,
    pub store: Arc<ObjectStore>,
    pub io: Arc<dyn EncodingsIo>,
}

impl Footer {
    pub async fn read(self, dataset: &Dataset) -> lance::Result<Arc<CachedFileMetadata>> {
        let remembered = Remembered::new(dataset, &self.store, &self.path);
        if let Some(metadata) = remembered.get().await {
            return Ok(metadata);
        }
        let file = scheduler_for(self.store.clone()).open_reader(Arc::new(self));
        let metadata = Arc::new(FileReader::read_all_metadata(&file).await?);
        remembered.set(metadata.clone()).await;
        Ok(metadata)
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
