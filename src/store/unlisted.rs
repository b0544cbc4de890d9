//! Files that no version lists yet, which go away with the write that made them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lance_io::local::to_local_path;
use lance_io::object_store::ObjectStore;
use object_store::path::Path;

/// The last clone to be dropped removes the files, so a cancelled write leaves none either.
#[derive(Clone, Default)]
pub(crate) struct Unlisted(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files(Vec<(Arc<ObjectStore>, Path)>);

impl Unlisted {
    pub fn add(&self, store: &Arc<ObjectStore>, files: impl IntoIterator<Item = Path>) {
        self.files().0.extend(files.into_iter().map(|file| (store.clone(), file)));
    }

    /// Takes over the files of `other`.
    pub fn take_from(&self, other: &Self) {
        let files = std::mem::take(&mut other.files().0);
        self.files().0.extend(files);
    }

    pub fn paths(&self) -> Vec<Path> {
        self.files().0.iter().map(|(_, path)| path.clone()).collect()
    }

    /// Leaves the files so far in place. This must come before anything that may list them.
    pub fn keep(&self) {
        self.files().0.clear();
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        let report = |path: &Path, error: &dyn std::fmt::Display| {
            tracing::warn!("the unused file '{path}' could not be removed: {error}");
        };
        for (store, path) in self.0.drain(..) {
            if store.has_direct_local_paths() {
                _ = std::fs::remove_file(to_local_path(&path)).map_err(|it| report(&path, &it));
            } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                runtime.spawn(async move {
                    _ = store.delete(&path).await.map_err(|it| report(&path, &it));
                });
            }
        }
    }
}
