//! The file that holds one pin's summaries for one choice of columns.
//!
//! It is a list of frames, each a little-endian 64-bit length and that many bytes: the identity,
//! then for each fragment its signature and its summary. A CRC-32 of all that ends the file.

use arrow::datatypes::DataType;
use futures::FutureExt;
use lance::Dataset;
use lance_table::format::Fragment;
use lance_temporal::summary::Summary;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::store::read::EventColumns;
use crate::{LanceGroup, Result};

const FOLDER: &str = "_summaries";
/// Part of the identity, so a release with another format sees no summary and writes its own.
const FORMAT: &str = "lance-group summary 1";

/// Says which rows were summarized, and by what: the pin's fingerprint and the columns.
fn identity(dataset: &Dataset, columns: &EventColumns) -> String {
    let manifest = dataset.manifest();
    let transaction = manifest.transaction_file.as_deref().unwrap_or_default();
    let field = |id| dataset.schema().field_by_id(id).map(|field| field.logical_type.to_string());
    let inputs = columns.inputs().map(|input| (input.field_id, field(input.field_id)));
    let inputs: Vec<_> =
        inputs.map(|(id, kind)| format!("{id}:{}", kind.unwrap_or_default())).collect();
    let (version, nanos) = (manifest.version, manifest.timestamp_nanos);
    // Summaries without this mark hold float keys in another form, which no integer equals.
    let has_floats = columns.keys.iter().any(|key| match &key.data_type {
        DataType::Dictionary(_, values) => values.is_floating(),
        other => other.is_floating(),
    });
    let mark = if has_floats { " with whole floats" } else { "" };
    format!("{FORMAT}{mark}\n{version} {nanos} {transaction}\n{}", inputs.join(" "))
}

/// The same for two fragments only if they have the same live rows in every column.
pub(super) fn signature(fragment: &Fragment) -> Vec<u8> {
    let files: Vec<_> = fragment.files.iter().map(|file| (&file.path, &file.fields[..])).collect();
    let deleted = fragment.deletion_file.as_ref().map(|file| (file.read_version, file.id));
    format!("{} {files:?} {deleted:?} {:?}", fragment.id, fragment.overlays).into_bytes()
}

fn path(folder: Path, dataset: &Dataset, identity: &str) -> Path {
    let hash = crc32fast::hash(identity.as_bytes());
    folder.join(FOLDER).join(format!("v{}-{hash:08x}.summary", dataset.manifest.version))
}

/// Each fragment's signature and summary, unless the file is missing or cannot be trusted.
pub(super) async fn read(
    group: &LanceGroup,
    dataset: &Dataset,
    columns: &EventColumns,
) -> Option<Vec<(Vec<u8>, Summary)>> {
    let (identity, (store, folder)) = (identity(dataset, columns), group.folder());
    let path = path(folder, dataset, &identity);
    let bytes = if store.has_direct_local_paths() {
        std::fs::read(lance_io::local::to_local_path(&path)).ok()?.into()
    } else {
        store.inner.get(&path).boxed().await.ok()?.bytes().boxed().await.ok()?
    };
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
    group: &LanceGroup,
    dataset: &Dataset,
    columns: &EventColumns,
    summaries: &[Summary],
) -> Result<()> {
    let (identity, (store, folder)) = (identity(dataset, columns), group.folder());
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
    store.put(&path(folder, dataset, &identity), &bytes).boxed().await?;
    Ok(())
}
