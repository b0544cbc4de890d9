//! The dictionary that Lance gives a page with few distinct values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, make_array};
use arrow::buffer::Buffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int32Type};
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::format::metadata::CompressiveEncoding;

use crate::{Error, Result};

/// A decoded dictionary stays in memory while its file is open, so larger ones are left to Lance.
const MOST_VALUES: u64 = 1 << 15;
const MOST_STORED_BYTES: u64 = 256 << 10;

pub(crate) fn suits(values: u64, stored_bytes: u64) -> bool {
    values <= MOST_VALUES && stored_bytes <= MOST_STORED_BYTES
}

pub(crate) fn decode(
    codec: &CompressiveEncoding,
    stored: &[u8],
    values: u64,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let decoded = DefaultDecompressionStrategy::default()
        .create_block_decompressor(codec)
        .and_then(|codec| codec.decompress(Some(Buffer::from(stored).into()), values))
        .and_then(|block| block.into_arrow(data_type.clone(), true));
    decoded.map(make_array).map_err(|_| Error::Damaged("its dictionary cannot be decoded"))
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
