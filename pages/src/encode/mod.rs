//! Encodes pages of varied numbers, of short vectors and of repeated text, in format 2.1.
//!
//! Lance's encoder first measures a page in several ways, and converts its NULLs back and forth.
//! That takes longer than the join that made the rows. The codecs here are Lance's; only the choice
//! between them and the framing of mini-blocks are ours.

mod blocks;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::BlockCompressor;
use lance_encoding::data::{BlockInfo, DataBlock, VariableWidthBlock};
use lance_encoding::decoder::PageEncoding;
use lance_encoding::encodings::physical::binary::VariableEncoder;
use lance_encoding::format::EncodingUtils;

use crate::PACKED_VALUES;
use crate::distinct::Distinct;
use blocks::{Blocks, Word};

/// In a shorter page, the unused room of the last mini-block would count.
const FEWEST_ROWS: usize = 4 * PACKED_VALUES;
/// Numbers are sampled in this many stretches of this many values.
const SAMPLE: usize = 16;
/// The dictionary is not compressed, so it must be small, and each entry used this often.
const MOST_DICTIONARY_BYTES: usize = 64 << 10;
const FEWEST_ROWS_PER_ENTRY: usize = 8;

/// Lance stores a vector of this size or more so that it can be read alone.
const WIDE_BYTES: usize = 256;
/// The most that a mini-block of vectors holds.
const BLOCK_BYTES: usize = 8 << 10;

/// A page to be written.
pub struct Encoded {
    pub buffers: Vec<LanceBuffer>,
    pub encoding: PageEncoding,
}

/// The values of `arrays`, which have one type, as one page. `None` where Lance is likely to write
/// a smaller one: for few rows, numbers that repeat, text that does not, and all else.
pub fn encode(arrays: &[ArrayRef]) -> Option<Encoded> {
    let rows = arrays.iter().map(Array::len).sum();
    let mut nulls = NullBufferBuilder::new(rows);
    for array in arrays {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(some) => nulls.append_buffer(some),
            None => nulls.append_n_non_nulls(array.len()),
        }
    }
    let nulls = nulls.finish();
    if rows < FEWEST_ROWS || nulls.as_ref().is_some_and(|nulls| nulls.null_count() == rows) {
        return None;
    }
    let blocks = Blocks::new(rows, nulls);
    let data_type = arrays[0].data_type();
    match (data_type, data_type.primitive_width()) {
        (_, Some(1)) => numbers::<u8>(arrays, blocks),
        (_, Some(2)) => numbers::<u16>(arrays, blocks),
        (_, Some(4)) => numbers::<u32>(arrays, blocks),
        (_, Some(8)) => numbers::<u64>(arrays, blocks),
        (DataType::FixedSizeList(item, size), _) => {
            vectors(arrays, *size as usize, item.data_type().primitive_width()?, blocks)
        }
        (DataType::Utf8, _) => text(arrays, blocks),
        _ => None,
    }
}

fn numbers<T: Word>(arrays: &[ArrayRef], blocks: Blocks) -> Option<Encoded> {
    let bits = |array: &ArrayRef| {
        let data = array.to_data();
        ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len())
    };
    let values: Vec<_> = arrays.iter().map(bits).collect();
    let stretches = values.iter().flat_map(|values| values.chunks(blocks.rows / SAMPLE));
    let mut sample: Vec<T> = stretches.flat_map(|it| it.iter().take(SAMPLE)).copied().collect();
    let sampled = sample.len();
    sample.sort_unstable();
    sample.dedup();
    if sample.len() * 2 <= sampled {
        return None;
    }
    blocks.pack(&values, None)
}

fn vectors(
    arrays: &[ArrayRef],
    size: usize,
    item_width: usize,
    mut blocks: Blocks,
) -> Option<Encoded> {
    let width = Some(size * item_width).filter(|width| (1..WIDE_BYTES).contains(width))?;
    let mut bytes = Vec::with_capacity(blocks.rows * width);
    for array in arrays.iter().map(AsArray::as_fixed_size_list) {
        let items = array.values().to_data();
        // NULL items take a bitmap of their own, unless their whole vector is NULL.
        if let Some(holes) = items.nulls().filter(|holes| holes.null_count() > 0)
            && !array.nulls()?.expand(size).contains(holes)
        {
            return None;
        }
        let values = &items.buffers()[0][items.offset() * item_width..];
        bytes.extend_from_slice(&values[..array.len() * width]);
    }
    let block_rows = PACKED_VALUES.min(1 << (BLOCK_BYTES / width).ilog2());
    blocks.reserve(width);
    for payload in bytes.chunks(block_rows * width) {
        blocks.push(payload.len() / width, payload)?;
    }
    let items = EncodingUtils::flat(8 * item_width as u64, None);
    Some(blocks.finish(EncodingUtils::fsl(size as u64, false, items), None))
}

fn text(arrays: &[ArrayRef], blocks: Blocks) -> Option<Encoded> {
    let (mut distinct, mut indices) = (Distinct::new(), Vec::with_capacity(blocks.rows));
    let mut last: Option<(&[u8], u32)> = None;
    for array in arrays.iter().map(AsArray::as_string::<i32>) {
        let bytes = array.value_data();
        for ends in array.value_offsets().windows(2) {
            let value = &bytes[ends[0] as usize..ends[1] as usize];
            let index = match last {
                Some((same, index)) if same == value => index,
                _ if distinct.size() + value.len() > MOST_DICTIONARY_BYTES => return None,
                _ => last.insert((value, distinct.index_of(value) as u32)).1,
            };
            indices.push(index);
        }
    }
    let (bytes, offsets) = distinct.into_parts();
    let entries = offsets.len() - 1;
    if entries * FEWEST_ROWS_PER_ENTRY > blocks.rows {
        return None;
    }
    let dictionary = DataBlock::VariableWidth(VariableWidthBlock {
        data: bytes.into(),
        offsets: LanceBuffer::reinterpret_vec(offsets),
        bits_per_offset: 32,
        num_values: entries as u64,
        block_info: BlockInfo::new(),
    });
    let (stored, codec) = VariableEncoder::default().compress(dictionary).ok()?;
    let mut page = blocks.pack(&[indices.into()], Some((codec, entries as u64)))?;
    page.buffers.push(stored?);
    Some(page)
}
