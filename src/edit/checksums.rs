//! Checksums of data files, which Lance does not keep. They lie in the group's `_checksums` folder.
//!
//! A data file never changes and its name is never used again, so its record is written once and
//! serves every version that lists the file.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance_io::object_store::ObjectStore;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::files::RowFile;
use crate::catalog::listing::Columns;
use crate::store::storage::{concurrently, found, read_file};
use crate::store::unlisted::Unlisted;
use crate::store::write::{Staged, blob_files, blob_folder, has_blobs};
use crate::{Edit, LanceGroup, Member, Result, ResultExt};

const FOLDER: &str = "_checksums";
/// How much of a file is in memory at a time.
const READ_BYTES: u64 = 4 << 20;

/// The CRC-32 of a file, and of each blob file beside it, by name.
#[derive(Serialize, Deserialize)]
struct Record {
    crc32: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    blobs: BTreeMap<String, u32>,
}

/// The outcome of [`Edit::checksum`] for one member.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Checksummed {
    pub name: String,
    /// The files of the member's pin.
    pub files: u64,
    /// Those that had no checksum before.
    pub recorded: u64,
}

impl Checksummed {
    /// The schema of [`Self::table`].
    pub fn schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// One row for each member.
    pub fn table(members: &[Self]) -> Result<RecordBatch> {
        columns(members).batch()
    }
}

fn columns(rows: &[Checksummed]) -> Columns<'_, Checksummed> {
    Columns::of(rows)
        .text("name", |row| Some(&row.name))
        .unsigned("files", |row| Some(row.files))
        .unsigned("recorded", |row| Some(row.recorded))
}

impl Edit {
    /// Instead of committing, records a checksum for each file that has none, in the named members
    /// or in all members and stored copies. A checksum that is there is never replaced.
    pub async fn checksum(self, members: Option<&[String]>) -> Result<Vec<Checksummed>> {
        let group = &self.open().boxed().await?;
        let pins: Vec<Member> = match members {
            Some(names) => {
                names.iter().map(|it| group.member(it).cloned()).collect::<Result<_>>()?
            }
            None => group.pins().filter(|pin| pin.check_usable().is_ok()).collect(),
        };
        let mut done = Vec::new();
        for pin in pins {
            let files = RowFile::all(&*group.pinned(&pin).await?).await?;
            let mut tasks = Vec::new();
            for file in &files {
                let uri = &pin.uri;
                let task = async move {
                    if group.folder().0.exists(&record_path(group, uri, &file.name)).await? {
                        return Ok(0);
                    }
                    record(group, uri, file).await.map(|_| 1)
                };
                tasks.push(task.boxed());
            }
            let recorded = concurrently(tasks).await;
            let recorded = recorded.context(|| format!("reading member '{}'", pin.name))?;
            let (files, recorded) = (files.len() as u64, recorded.into_iter().sum());
            done.push(Checksummed { name: pin.name, files, recorded });
        }
        Ok(done)
    }
}

/// Records the files that were just written into the dataset at `uri`.
pub(super) async fn record_staged(
    group: &LanceGroup,
    uri: &str,
    staged: &Staged,
    unlisted: &Unlisted,
) -> Result<()> {
    let mut tasks = Vec::new();
    for file in staged.fragments.iter().flat_map(|fragment| &fragment.files) {
        let (store, folder, name) =
            (staged.store.clone(), staged.folder.clone(), file.path.clone());
        let size = file.file_size_bytes.get().map(|size| size.get());
        let file = RowFile { store, folder, name, size, has_blobs: has_blobs(&staged.schema) };
        let task = async move {
            unlisted.add(&group.folder().0, [record(group, uri, &file).await?]);
            Ok(())
        };
        tasks.push(task.boxed());
    }
    concurrently(tasks).await.map(drop)
}

/// Reads `file` of the dataset at `uri` and records its checksum. It gives the record's path.
pub(super) async fn record(group: &LanceGroup, uri: &str, file: &RowFile) -> Result<Path> {
    let mut record = Record {
        crc32: crc32(&file.store, &file.path(), file.size).await?,
        blobs: BTreeMap::new(),
    };
    if file.has_blobs {
        for blob in blob_files(&file.store, &file.folder, &file.name).await? {
            let name = blob.filename().unwrap_or_default().to_string();
            record.blobs.insert(name, crc32(&file.store, &blob, None).await?);
        }
    }
    let path = record_path(group, uri, &file.name);
    let json = serde_json::to_vec(&record).unwrap_or_default();
    group.folder().0.inner.put(&path, json.into()).await.map_err(lance::Error::from)?;
    Ok(path)
}

/// What is wrong with the bytes of `file`. `None` if it has no checksum.
pub(super) async fn problems(
    group: &LanceGroup,
    uri: &str,
    file: &RowFile,
) -> Result<Option<Vec<String>>> {
    let (store, path) = (group.folder().0, record_path(group, uri, &file.name));
    let Some(json) = read_file(&store, &path).await? else { return Ok(None) };
    let Ok(record) = serde_json::from_slice::<Record>(&json) else {
        let problem = format!("the checksum of file '{}' is corrupt", file.show(&file.path()));
        return Ok(Some(vec![problem]));
    };
    let mut recorded = vec![(file.path(), record.crc32)];
    for (name, crc32) in record.blobs {
        recorded.push((blob_folder(&file.folder, &file.name).join(name), crc32));
    }
    let mut problems = Vec::new();
    for (path, expected) in recorded {
        let shown = file.show(&path);
        let size = found(file.store.size(&path).boxed()).await?;
        if size.is_none() {
            problems.push(format!("file '{shown}' is missing"));
        } else if crc32(&file.store, &path, size).await? != expected {
            problems.push(format!("file '{shown}' is corrupt: it does not match its checksum"));
        }
    }
    Ok(Some(problems))
}

/// The folder with the records of the dataset at `uri`. Each has the name of its file.
pub(super) fn folder(group: &LanceGroup, uri: &str) -> Path {
    group.folder().1.join(FOLDER).join(format!("{:08x}", crc32fast::hash(uri.as_bytes())))
}

pub(super) fn record_path(group: &LanceGroup, uri: &str, file: &str) -> Path {
    folder(group, uri).join(format!("{file}.json"))
}

async fn crc32(store: &ObjectStore, path: &Path, size: Option<u64>) -> Result<u32> {
    let size = match size {
        Some(size) => size,
        None => store.size(path).await?,
    };
    let mut crc = crc32fast::Hasher::new();
    for start in (0..size).step_by(READ_BYTES as usize) {
        let bytes = store.inner.get_range(path, start..size.min(start + READ_BYTES)).await;
        crc.update(&bytes.map_err(lance::Error::from)?);
    }
    Ok(crc.finalize())
}
