//! The files that hold the rows of a dataset version.

use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use lance_table::io::deletion::deletion_file_path;
use object_store::path::Path;

use crate::Result;

/// A data file, or a list of deleted rows.
pub(super) struct RowFile {
    pub store: Arc<ObjectStore>,
    pub folder: Path,
    pub name: String,
    /// As the dataset's manifest has it.
    pub size: Option<u64>,
    /// Whether large blobs may lie beside it, in files of their own.
    pub has_blobs: bool,
}

impl RowFile {
    pub async fn all(dataset: &Dataset) -> Result<Vec<Self>> {
        let has_blobs = crate::store::write::has_blobs(dataset.schema());
        let mut files = Vec::new();
        for fragment in dataset.iter_fragments() {
            for file in &fragment.files {
                let folder = match base(dataset, file.base_id)? {
                    (root, true) => root.join("data"),
                    (folder, false) => folder,
                };
                let store = dataset.object_store(file.base_id).boxed().await?;
                let (name, size) = (file.path.clone(), file.file_size_bytes.get().map(u64::from));
                files.push(Self { store, folder, name, size, has_blobs });
            }
            files.extend(Self::deletions(dataset, fragment).await?);
        }
        Ok(files)
    }

    /// The list of the deleted rows of `fragment`, if it has any.
    pub async fn deletions(dataset: &Dataset, fragment: &Fragment) -> Result<Option<Self>> {
        let Some(file) = &fragment.deletion_file else { return Ok(None) };
        let root = base(dataset, file.base_id)?.0;
        let name =
            deletion_file_path(&root, fragment.id, file).filename().unwrap_or_default().into();
        let (store, folder) =
            (dataset.object_store(file.base_id).boxed().await?, root.join("_deletions"));
        Ok(Some(Self { store, folder, name, size: None, has_blobs: false }))
    }

    pub fn path(&self) -> Path {
        self.folder.clone().join(&*self.name)
    }

    /// `path`, which lies in this file's store, as a user would name it.
    pub fn show(&self, path: &Path) -> String {
        if self.store.is_local() { lance_io::local::to_local_path(path) } else { path.to_string() }
    }
}

/// The folder that a file's base id stands for, and whether it is a dataset's root.
fn base(dataset: &Dataset, id: Option<u32>) -> Result<(Path, bool)> {
    Ok(match id.and_then(|id| dataset.manifest().base_paths.get(&id)) {
        Some(base) => {
            (base.extract_path(dataset.session().store_registry())?, base.is_dataset_root)
        }
        None => (dataset.branch_location().path, true),
    })
}
