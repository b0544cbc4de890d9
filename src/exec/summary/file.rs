//! The file that holds one pin's summaries for one choice of columns.
//!
//! It is a list of frames, each a little-endian 64-bit length and that many bytes: the identity,
//! then for each fragment its signature and its summary. A CRC-32 of all that ends the file.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bytes::Bytes;
use futures::FutureExt;
use lance::Dataset;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use lance_temporal::summary::Summary;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::Result;
use crate::store::read::{EventColumns, Remembered};
use crate::store::storage::found;

const FOLDER: &str = "_summaries";
/// Part of the identity, so a release with another format sees no summary and writes its own.
const FORMAT: &str = "lance-group summary 1";
/// Marks a summary whose float keys equal integers. Release 0.1.0 stored them in another form.
const WHOLE_FLOATS: &str = " with whole floats";

/// A group's folder, in which its summaries are.
#[derive(Clone)]
pub(crate) struct Folder {
    pub store: Arc<ObjectStore>,
    pub path: Path,
}

/// Says which rows were summarized, and by what: the pin's fingerprint and the columns.
fn identity(dataset: &Dataset, columns: &EventColumns, mark: &str) -> String {
    let manifest = dataset.manifest();
    let transaction = manifest.transaction_file.as_deref().unwrap_or_default();
    let field = |id| dataset.schema().field_by_id(id).map(|field| field.logical_type.to_string());
    let inputs = columns.inputs().map(|input| (input.field_id, field(input.field_id)));
    let inputs: Vec<_> =
        inputs.map(|(id, kind)| format!("{id}:{}", kind.unwrap_or_default())).collect();
    let (version, nanos) = (manifest.version, manifest.timestamp_nanos);
    format!("{FORMAT}{mark}\n{version} {nanos} {transaction}\n{}", inputs.join(" "))
}

/// Whether each key is a float.
fn floats(columns: &EventColumns) -> Vec<bool> {
    let is_float = |data_type: &DataType| match data_type {
        DataType::Dictionary(_, values) => values.is_floating(),
        other => other.is_floating(),
    };
    columns.keys.iter().map(|key| is_float(&key.data_type)).collect()
}

/// What the identity of a summary by `columns` has after its format.
fn mark(columns: &EventColumns) -> &'static str {
    if floats(columns).contains(&true) { WHOLE_FLOATS } else { "" }
}

/// The same for two fragments only if they have the same live rows in every column.
pub(super) fn signature(fragment: &Fragment) -> Vec<u8> {
    let files: Vec<_> = fragment.files.iter().map(|file| (&file.path, &file.fields[..])).collect();
    let deleted = fragment.deletion_file.as_ref().map(|file| (file.read_version, file.id));
    format!("{} {files:?} {deleted:?} {:?}", fragment.id, fragment.overlays).into_bytes()
}

fn path(folder: &Folder, dataset: &Dataset, identity: &str) -> Path {
    let hash = crc32fast::hash(identity.as_bytes());
    folder
        .path
        .clone()
        .join(FOLDER)
        .join(format!("v{}-{hash:08x}.summary", dataset.manifest.version))
}

/// Each fragment's signature and summary.
type Parts = Vec<(Vec<u8>, Summary)>;

/// Why a file is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// For its summaries, which may be remembered from an earlier query.
    Use,
    /// To learn whether it is there.
    Check,
}

/// What the file for `columns` holds, unless it is missing or cannot be trusted.
pub(super) async fn read(
    folder: &Folder,
    dataset: &Dataset,
    columns: &EventColumns,
    purpose: Purpose,
) -> Option<Parts> {
    let found = read_as(folder, dataset, &identity(dataset, columns, mark(columns)), purpose).await;
    if found.is_some() || mark(columns).is_empty() {
        return found;
    }
    let (older, floats) = (
        read_as(folder, dataset, &identity(dataset, columns, ""), purpose).await?,
        floats(columns),
    );
    older
        .into_iter()
        .map(|(signature, it)| Some((signature, it.with_float_keys(&floats)?)))
        .collect()
}

async fn read_as(
    folder: &Folder,
    dataset: &Dataset,
    identity: &str,
    purpose: Purpose,
) -> Option<Parts> {
    let path = path(folder, dataset, identity);
    let remembered = Remembered::<Vec<u8>>::new(dataset, &folder.store, &path);
    if let Some(bytes) = remembered.get().await.filter(|_| purpose == Purpose::Use) {
        return decode(&bytes, dataset, identity);
    }
    let problem = match content(&folder.store, &path).await {
        Ok(None) => return None,
        Ok(Some(bytes)) => match decode(&bytes, dataset, identity) {
            None => "is damaged".to_string(),
            parts => {
                remembered.set(Arc::new(bytes.into())).await;
                return parts;
            }
        },
        Err(error) => format!("cannot be read ({error})"),
    };
    tracing::warn!("the summary '{path}' {problem}, so more rows are read; re-pin to rebuild it");
    None
}

/// The content of the file at `path`, if there is one.
async fn content(store: &ObjectStore, path: &Path) -> Result<Option<Bytes>> {
    if !store.has_direct_local_paths() {
        let read = async { Ok::<_, lance::Error>(store.inner.get(path).await?.bytes().await?) };
        return found(read.boxed()).await;
    }
    match std::fs::read(lance_io::local::to_local_path(path)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?.into())),
    }
}

fn decode(bytes: &[u8], dataset: &Dataset, identity: &str) -> Option<Parts> {
    let (mut rest, checksum) = bytes.split_last_chunk()?;
    if crc32fast::hash(rest) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let mut frame = || {
        let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        rest.split_off(..usize::try_from(length).ok()?)
    };
    frame().filter(|stored| *stored == identity.as_bytes())?;
    let part = |fragment: &Fragment| {
        let signature = signature(fragment);
        frame().filter(|stored| *stored == signature)?;
        Some((signature, Summary::decode(frame()?)?))
    };
    dataset.fragments().iter().map(part).collect()
}

pub(super) async fn write(
    folder: &Folder,
    dataset: &Dataset,
    columns: &EventColumns,
    summaries: &[Summary],
) -> Result<()> {
    let identity = identity(dataset, columns, mark(columns));
    let mut bytes = Vec::new();
    let mut frame = |content: &[u8]| {
        bytes.extend((content.len() as u64).to_le_bytes());
        bytes.extend_from_slice(content);
    };
    frame(identity.as_bytes());
    for (fragment, summary) in dataset.fragments().iter().zip(summaries) {
        let mut encoded = Vec::new();
        summary.encode(&mut encoded);
        frame(&signature(fragment));
        frame(&encoded);
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    folder.store.put(&path(folder, dataset, &identity), &bytes).boxed().await?;
    Ok(())
}
