//! The sizes in files of format 2.0, where a list has pages of offsets apart from its items.

use std::ops::Range;

use lance_encoding::decoder::PageInfo;
use lance_encoding::format::pb::array_encoding::ArrayEncoding as Kind;
use lance_encoding::format::pb::nullable::Nullability;
use lance_encoding::format::pb::{ArrayEncoding, Binary};

use super::{Leaf, OFFSET_BYTES, SLACK_BYTES, Sizes, lengths, numbers};
use crate::Result;
use crate::store::read::file::DataFile;

/// Where values or lists are shorter than this on average, their offsets are not worth reading.
const MIN_MEASURED_LENGTH: u64 = 32;

pub(super) async fn sizes(file: &DataFile, leaf: &Leaf, ranges: &[Range<u64>]) -> Result<Sizes> {
    let Some((&outer, inner)) = leaf.lists.split_first() else {
        return file.sizes_of_pages(leaf, leaf.id, ranges).await;
    };
    // Which pages hold the items of these rows is not known, so all are looked at.
    let all = 0..u64::MAX;
    let all = std::slice::from_ref(&all);
    let mut item = file.sizes_of_pages(leaf, leaf.id, all).await?.width(SLACK_BYTES);
    for &list in inner {
        item = item.saturating_mul(file.sizes_of_pages(leaf, list, all).await?.width(0).max(1));
    }
    let mut sizes = Sizes::default();
    for class in file.sizes_of_pages(leaf, outer, ranges).await?.0 {
        sizes.add(class.rows, class.largest.saturating_mul(item).saturating_add(OFFSET_BYTES));
    }
    Ok(sizes)
}

/// The bytes of each value of a page, or the number of items in each list.
pub(super) async fn page(
    file: &DataFile,
    leaf: &Leaf,
    page: &PageInfo,
    encoding: &ArrayEncoding,
) -> Result<Option<Sizes>> {
    let binary = async |binary: &Binary, is_exact: bool| {
        let offsets = Offsets { encoding: binary.indices.as_deref(), null: binary.null_adjustment };
        offsets.sizes(file, page, OFFSET_BYTES, is_exact).await
    };
    Ok(match kind(Some(encoding)) {
        Some(Kind::List(list)) => {
            let null = list.null_offset_adjustment;
            let offsets = Offsets { encoding: list.offsets.as_deref(), null };
            Some(offsets.sizes(file, page, 0, false).await?)
        }
        _ if leaf.fixed_width.is_some() => None,
        Some(Kind::Binary(values)) => Some(binary(values, false).await?),
        Some(Kind::Dictionary(dictionary)) => match kind(dictionary.items.as_deref()) {
            Some(Kind::Binary(items)) => {
                Some(Sizes::of(page.num_rows, binary(items, true).await?.width(0)))
            }
            _ => None,
        },
        _ => None,
    })
}

/// The encoding of the values, below that of their NULLs.
fn kind(encoding: Option<&ArrayEncoding>) -> Option<&Kind> {
    match encoding?.array_encoding.as_ref()? {
        Kind::Nullable(nullable) => match nullable.nullability.as_ref()? {
            Nullability::NoNulls(it) => kind(it.values.as_deref()),
            Nullability::SomeNulls(it) => kind(it.values.as_deref()),
            Nullability::AllNulls(_) => None,
        },
        other => Some(other),
    }
}

/// The end of each value.
struct Offsets<'a> {
    encoding: Option<&'a ArrayEncoding>,
    /// One more than the last end. It is added to the end of a NULL.
    null: u64,
}

impl Offsets<'_> {
    /// Each length, with `extra` added.
    async fn sizes(
        &self,
        file: &DataFile,
        page: &PageInfo,
        extra: u64,
        is_exact: bool,
    ) -> Result<Sizes> {
        let mean = self.null.saturating_sub(1).div_ceil(page.num_rows);
        let buffer = match kind(self.encoding) {
            Some(Kind::Flat(flat)) if flat.bits_per_value == 64 && flat.compression.is_none() => {
                flat.buffer.as_ref().map(|buffer| buffer.buffer_index as usize)
            }
            _ => None,
        };
        let Some(buffer) = buffer.filter(|_| is_exact || mean >= MIN_MEASURED_LENGTH) else {
            let each = if is_exact { self.null } else { mean };
            return Ok(Sizes::of(page.num_rows, each.saturating_add(extra)));
        };
        let ends = file.buffer(page, buffer).await?;
        let ends = numbers(&ends, 8).map(|end| end % self.null.max(1));
        let mut sizes = Sizes::default();
        lengths(std::iter::once(0).chain(ends))
            .for_each(|it| sizes.add(1, it.saturating_add(extra)));
        Ok(sizes)
    }
}
