//! Reads blob columns: first their sizes, then the bytes of just the rows that are wanted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryBuilder, OffsetSizeTrait, StructArray, UInt64Array,
};
use arrow::datatypes::{DataType, UInt8Type, UInt32Type, UInt64Type};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::try_join_all;
use lance::dataset::fragment::FileFragment;
use lance::dataset::scanner::FragmentSlice;
use lance_core::datatypes::{BlobHandling, BlobKind, Field, Schema};
use lance_core::utils::blob::blob_path;
use lance_file::version::ConcreteFileVersion;

use super::file::DataFile;
use super::files::Files;
use super::{Column, count};
use crate::{Access, Result};

/// The most rows whose descriptors a file keeps for each column.
const KEPT_ROWS: u64 = 256;

/// By field id, the last few rows of a file whose descriptors were decoded. A `take` asks for the
/// sizes of some blobs and then for their bytes, and both need those.
#[derive(Default)]
pub(super) struct LastDescriptors(Mutex<BTreeMap<i32, Decoded>>);

type Decoded = (Vec<Range<u64>>, ArrayRef);

impl LastDescriptors {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<i32, Decoded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The values of `column`, with blobs as bytes, in the live rows `physical`. `file` holds the
/// column, if we can read it ourselves.
pub(super) async fn read(
    files: &Files,
    fragment: &FileFragment,
    file: Option<&DataFile>,
    column: &Column,
    physical: &[Range<u64>],
) -> Result<ArrayRef> {
    if let Some(file) = file
        && let Some(descriptors) = descriptors(file, column, physical).await?
        && let Some(places) = descriptors.as_struct_opt().and_then(places)
    {
        return read_at(files, file, &places).await;
    }
    let values = scan(fragment, column, physical, BlobHandling::AllBinary).await?;
    files.traffic.add(values.get_buffer_memory_size() as u64);
    Ok(values)
}

/// The total size of the blobs in each of the live rows `physical`. A blob that lies outside the
/// dataset must be one that the rules for access allow.
pub(super) async fn sizes(
    files: &Files,
    fragment: &FileFragment,
    file: Option<&DataFile>,
    column: &Column,
    physical: &[Range<u64>],
) -> Result<ArrayRef> {
    let descriptors = if let Some(file) = file
        && let Some(descriptors) = descriptors(file, column, physical).await?
    {
        descriptors
    } else {
        scan(fragment, column, physical, BlobHandling::BlobsDescriptions).await?
    };
    Ok(Arc::new(UInt64Array::from(row_sizes(column.stored(), &descriptors, &files.access)?)))
}

/// What says where each blob lies, if the column is itself one of blobs, of the file's own kind.
async fn descriptors(
    file: &DataFile,
    column: &Column,
    physical: &[Range<u64>],
) -> Result<Option<ArrayRef>> {
    let (stored, has_v2_blobs) =
        (column.stored(), file.metadata.version == ConcreteFileVersion::V2_2);
    if !stored.is_blob() || stored.is_blob_v2() != has_v2_blobs {
        return Ok(None);
    }
    if let Some((_, last)) = file.descriptors.lock().get(&stored.id).filter(|it| it.0 == physical) {
        return Ok(Some(last.clone()));
    }
    let mut field = stored.clone();
    field.unloaded_mut();
    file.check_rows(physical)?;
    let schema = Schema { fields: vec![field], metadata: Default::default() };
    let decoded = file.decode(&schema, physical).await?;
    if count(physical) <= KEPT_ROWS {
        file.descriptors.lock().insert(stored.id, (physical.to_vec(), decoded.clone()));
    }
    Ok(Some(decoded))
}

/// The number of the file beside the data file that holds a blob, if it is not in the data file
/// itself, and the blob's bytes there.
type Place = (Option<u32>, Range<u64>);

/// The place of each blob that is not NULL, unless any lies elsewhere than in or beside its file.
fn places(descriptors: &StructArray) -> Option<Vec<Option<Place>>> {
    let column = |name: &str| descriptors.column_by_name(name);
    let positions = column("position")?.as_primitive_opt::<UInt64Type>()?;
    let sizes = column("size")?.as_primitive_opt::<UInt64Type>()?;
    let kinds = column("kind").and_then(|kinds| kinds.as_primitive_opt::<UInt8Type>());
    let ids = column("blob_id").and_then(|ids| ids.as_primitive_opt::<UInt32Type>());
    let place = |row: usize| {
        let (position, size) = (positions.value(row), sizes.value(row));
        // A legacy blob is NULL if it has a position but no bytes.
        let is_null = descriptors.is_null(row)
            || kinds
                .map_or(sizes.is_null(row) || (size == 0 && position != 0), |it| it.is_null(row));
        if is_null {
            return Some(None);
        }
        let bytes = position..position.checked_add(size)?;
        let kind = kinds.map_or(Ok(BlobKind::Inline), |kinds| kinds.value(row).try_into());
        Some(Some(match kind.ok()? {
            BlobKind::Inline => (None, bytes),
            BlobKind::Packed => (Some(ids?.value(row)), bytes),
            BlobKind::Dedicated => (Some(ids?.value(row)), 0..size),
            _ => return None,
        }))
    };
    (0..descriptors.len()).map(place).collect()
}

/// Reads all blobs at once, with one call for each file.
async fn read_at(files: &Files, file: &DataFile, places: &[Option<Place>]) -> Result<ArrayRef> {
    let mut by_file = BTreeMap::<Option<u32>, Vec<(usize, Range<u64>)>>::new();
    for (row, place) in places.iter().enumerate() {
        if let Some((id, bytes)) = place.clone().filter(|(_, bytes)| !bytes.is_empty()) {
            by_file.entry(id).or_default().push((row, bytes));
        }
    }
    let stem = file.name.rsplit('/').next().unwrap_or_default();
    let stem = stem.strip_suffix(".lance").unwrap_or(stem);
    let read = |(id, blobs): (Option<u32>, Vec<(usize, Range<u64>)>)| async move {
        let io = match id {
            None => file.io.clone(),
            Some(id) => files.open(&file.store, &blob_path(&file.folder, stem, id), None).await?,
        };
        let (rows, ranges): (Vec<_>, Vec<_>) = blobs.into_iter().unzip();
        lance::Result::Ok(rows.into_iter().zip(io.submit_request(ranges, 0).await?))
    };
    let reads: Vec<_> = by_file.into_iter().map(read).collect();
    let mut values: Vec<_> = places.iter().map(|it| it.as_ref().map(|_| Bytes::new())).collect();
    for (row, bytes) in try_join_all(reads).await?.into_iter().flatten() {
        values[row] = Some(bytes);
    }
    let total = values.iter().flatten().map(Bytes::len).sum();
    let mut blobs = LargeBinaryBuilder::with_capacity(values.len(), total);
    values.into_iter().for_each(|value| blobs.append_option(value));
    Ok(Arc::new(blobs.finish()))
}

/// Lance's own way, which also finds blobs in lists and structs, and external ones.
async fn scan(
    fragment: &FileFragment,
    column: &Column,
    physical: &[Range<u64>],
    handling: BlobHandling,
) -> Result<ArrayRef> {
    let slice = |range: &Range<u64>| FragmentSlice {
        fragment_id: fragment.id() as u32,
        row_offset: range.start,
        row_count: range.end - range.start,
    };
    let name = format!("`{}`", column.field.name().replace('`', "``"));
    let mut scanner = fragment.scan();
    scanner.blob_handling(handling).project_with_transform(&[("value", name)])?;
    scanner.with_fragment_slices(&physical.iter().map(slice).collect::<Vec<_>>()).boxed().await?;
    Ok(scanner.try_into_batch().boxed().await?.column(0).clone())
}

fn row_sizes(field: &Field, array: &dyn Array, access: &Access) -> Result<Vec<u64>> {
    fn per_list<O: OffsetSizeTrait>(offsets: &[O], items: &[u64]) -> Vec<u64> {
        let total = |ends: &[O]| items[ends[0].as_usize()..ends[1].as_usize()].iter().sum();
        offsets.windows(2).map(total).collect()
    }
    let mut sizes = vec![0; array.len()];
    match (array.data_type(), field.children.first()) {
        (DataType::Struct(_), _) if field.is_blob() => {
            let descriptors = array.as_struct();
            let uris =
                descriptors.column_by_name("blob_uri").and_then(|c| c.as_string_opt::<i32>());
            let outside = |uri: &&str| uri.starts_with('/') || uri.contains(":/");
            uris.into_iter()
                .flatten()
                .flatten()
                .filter(outside)
                .try_for_each(|uri| access.check(uri))?;
            let stored = descriptors.column_by_name("size");
            if let Some(stored) = stored.and_then(|sizes| sizes.as_primitive_opt::<UInt64Type>()) {
                sizes = stored.iter().map(Option::unwrap_or_default).collect();
            }
        }
        (DataType::Struct(_), _) => {
            for (child, values) in field.children.iter().zip(array.as_struct().columns()) {
                let more = row_sizes(child, values, access)?;
                sizes.iter_mut().zip(more).for_each(|(size, more)| *size += more);
            }
        }
        (DataType::List(_), Some(item)) => {
            let list = array.as_list::<i32>();
            sizes = per_list(list.offsets(), &row_sizes(item, list.values(), access)?);
        }
        (DataType::LargeList(_), Some(item)) => {
            let list = array.as_list::<i64>();
            sizes = per_list(list.offsets(), &row_sizes(item, list.values(), access)?);
        }
        (DataType::Map(..), Some(entries)) => {
            let map = array.as_map();
            sizes = per_list(map.offsets(), &row_sizes(entries, map.entries(), access)?);
        }
        _ => {}
    }
    Ok(sizes)
}
