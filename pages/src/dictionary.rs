//! The dictionary that Lance gives a page with few distinct values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, make_array};
use arrow::buffer::Buffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type};
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::format::metadata::CompressiveEncoding;
use lance_encoding::format::metadata::compressive_encoding::Compression;

use crate::{Error, Result, decompressed_length};

/// A decoded dictionary stays in memory while its file is open, so larger ones are left to Lance.
const MAX_VALUES: u64 = 1 << 15;
const MAX_BYTES: u64 = 256 << 10;

pub(crate) fn suits(values: u64, stored_bytes: u64) -> bool {
    values <= MAX_VALUES && stored_bytes <= MAX_BYTES
}

/// Whether a dictionary that [`suits`] as it is stored grows too much when it is decompressed.
pub(crate) fn is_large(codec: &CompressiveEncoding, stored: &[u8]) -> bool {
    let Some(Compression::General(general)) = &codec.compression else { return false };
    decompressed_length(general, stored).is_none_or(|bytes| bytes > 2 * MAX_BYTES)
}

pub(crate) fn decode(
    codec: &CompressiveEncoding,
    stored: &[u8],
    values: u64,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let decode = || {
        DefaultDecompressionStrategy::default()
            .create_block_decompressor(codec)
            .and_then(|codec| codec.decompress(Some(Buffer::from(stored).into()), values))
            .and_then(|block| block.into_arrow(data_type.clone(), true))
    };
    // Lance's codecs panic on some damage.
    let decoded = catch_unwind(AssertUnwindSafe(decode)).ok().and_then(|it| it.ok());
    decoded.map(make_array).ok_or(Error::Damaged("its dictionary cannot be decoded"))
}

/// The numbers at `indices`, or text as a dictionary.
pub(crate) fn look_up(values: &ArrayRef, indices: &dyn Array) -> Result<ArrayRef> {
    let indices = indices.as_primitive::<Int32Type>();
    let greatest = indices.values().iter().fold(0, |most, &index| most.max(index as u32));
    if greatest as usize >= values.len() {
        return Err(Error::Damaged("an index lies outside its dictionary"));
    }
    if values.data_type().is_primitive() {
        return Ok(take(values, indices, None)?);
    }
    // SAFETY: every index was just found to be within `values`.
    Ok(Arc::new(unsafe { DictionaryArray::new_unchecked(indices.clone(), values.clone()) }))
}
