//! Reads blob columns: first their sizes, then the bytes of just the rows that are wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use futures::FutureExt;
use lance::dataset::fragment::FileFragment;
use lance::dataset::scanner::FragmentSlice;
use lance_core::datatypes::{BlobHandling, Field};

use super::Column;
use crate::{Access, Result};

/// The values of `column`, with blobs as bytes, in the live rows among `physical`.
pub(super) async fn read(
    fragment: &FileFragment,
    column: &Column,
    physical: &[Range<u64>],
) -> Result<ArrayRef> {
    scan(fragment, column, physical, BlobHandling::AllBinary).await
}

/// The total size of the blobs in each live row among `physical`. A blob that lies outside the
/// dataset must be one that `access` allows.
pub(super) async fn sizes(
    fragment: &FileFragment,
    column: &Column,
    physical: &[Range<u64>],
    access: &Access,
) -> Result<ArrayRef> {
    let descriptors = scan(fragment, column, physical, BlobHandling::BlobsDescriptions).await?;
    let sizes = row_sizes(&column.stored.fields[0], &descriptors, access)?;
    Ok(Arc::new(UInt64Array::from(sizes)))
}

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
