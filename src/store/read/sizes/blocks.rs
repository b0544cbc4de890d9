//! The sizes in pages of mini-blocks, and in pages whose values are all the same.

use arrow::buffer::Buffer;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::data::DataBlock;
use lance_encoding::decoder::PageInfo;
use lance_encoding::format::metadata::{CompressiveEncoding, ConstantLayout, MiniBlockLayout};

use super::zipped::expansion;
use super::{Leaf, OFFSET_BYTES, Sizes, lengths, numbers};
use crate::Result;
use crate::store::read::WIDE_BYTES;
use crate::store::read::file::DataFile;

/// The lists in a mini-block that decodes to no more than this are taken to be equally long.
const EVEN_BLOCK_BYTES: u64 = 4 << 20;

pub(super) async fn page(
    file: &DataFile,
    leaf: &Leaf,
    page: &PageInfo,
    layout: &MiniBlockLayout,
) -> Result<Option<Sizes>> {
    let (Some(codec), Some(&(_, stored))) =
        (&layout.value_compression, page.buffer_offsets_and_sizes.get(1))
    else {
        return Ok(None);
    };
    let item = match (leaf.fixed_width, &layout.dictionary) {
        (Some(bytes), _) => bytes,
        (None, Some(codec)) => {
            let codec = DefaultDecompressionStrategy::default().create_block_decompressor(codec)?;
            let stored = aligned(&file.buffer(page, 2).await?);
            longest(&codec.decompress(Some(stored), layout.num_dictionary_items)?)
        }
        (None, None) if leaf.is_forced_into_blocks => {
            let (words, data) = futures::try_join!(file.buffer(page, 0), file.buffer(page, 1))?;
            longest_in_blocks(layout, codec, &words, &data)?
        }
        // Each is shorter than a wide value, so 65,536 of them cannot exceed their mean by much.
        (None, None) => {
            let mean = stored.div_ceil(layout.num_items.max(1));
            expansion(codec).map_or(WIDE_BYTES, |it| mean.saturating_mul(it)).min(WIDE_BYTES - 1)
        }
    };
    if layout.repetition_index_depth == 0 {
        let items = layout.num_items.div_ceil(page.num_rows).max(1);
        return Ok(Some(Sizes::of(page.num_rows, item.saturating_mul(items))));
    }

    // The last buffer says how many lists end in each block.
    let last = page.buffer_offsets_and_sizes.len() - 1;
    let (words, index) = futures::try_join!(file.buffer(page, 0), file.buffer(page, last))?;
    let ends = numbers(&index, 8).step_by(layout.repetition_index_depth as usize + 1);
    let bytes = |items: u64| items.saturating_mul(item).saturating_add(OFFSET_BYTES);
    let (mut sizes, mut before, mut unfinished) = (Sizes::default(), 0, 0);
    for ((items, _), mut rows) in blocks(layout, &words).zip(ends) {
        if rows == 0 {
            unfinished += items;
            continue;
        }
        let is_even = bytes(items) <= EVEN_BLOCK_BYTES;
        // The first list may have begun in the last block in which one ended.
        if unfinished > 0 || !is_even {
            sizes.add(1, bytes(before + unfinished + items));
            rows -= 1;
        }
        sizes.add(rows, bytes(if is_even { items.div_ceil(rows.max(1)) } else { items }));
        (before, unfinished) = (items, 0);
    }
    Ok(Some(sizes))
}

pub(super) async fn constant(
    file: &DataFile,
    leaf: &Leaf,
    page: &PageInfo,
    layout: &ConstantLayout,
) -> Result<Option<Sizes>> {
    // The value has a buffer if it is not inline. Two buffers of levels may follow.
    let buffers = &page.buffer_offsets_and_sizes;
    let value = match buffers[..] {
        [(_, bytes)] | [(_, bytes), _, _] => bytes,
        _ => layout.inline_value.as_ref().map_or(0, |value| value.len() as u64),
    };
    let item = leaf.fixed_width.unwrap_or(value.saturating_add(OFFSET_BYTES));
    let levels = buffers.len().checked_sub(2).filter(|&at| buffers[at].1 > 0);
    let Some(levels) = levels else { return Ok(Some(Sizes::of(page.num_rows, item))) };

    let mut levels = aligned(&file.buffer(page, levels).await?);
    if let Some(codec) = &layout.rep_compression {
        let codec = DefaultDecompressionStrategy::default().create_block_decompressor(codec)?;
        let decoded = codec.decompress(Some(levels), layout.num_rep_values)?.as_fixed_width();
        let Some(decoded) = decoded else { return Ok(None) };
        levels = decoded.data;
    }
    // Each row starts with the same repetition level as the first, and has one for each item.
    let (mut sizes, mut items) = (Sizes::default(), 0);
    let start = numbers(&levels, 2).next();
    for level in numbers(&levels, 2).skip(1).chain(start) {
        items += 1;
        if Some(level) == start {
            sizes.add(1, item.saturating_mul(std::mem::take(&mut items)));
        }
    }
    Ok(Some(sizes))
}

/// The number of values and of bytes in each mini-block.
fn blocks(layout: &MiniBlockLayout, words: &[u8]) -> impl Iterator<Item = (u64, usize)> {
    let width = if layout.has_large_chunk { 4 } else { 2 };
    let (count, mut left) = (words.len() / width, layout.num_items);
    numbers(words, width).enumerate().map(move |(at, word)| {
        let values = if at + 1 == count { left } else { left.min(1 << (word & 15)) };
        left -= values;
        (values, ((word >> 4) as usize + 1) * 8)
    })
}

/// The longest value in the mini-blocks `data`, which are decoded one at a time.
fn longest_in_blocks(
    layout: &MiniBlockLayout,
    codec: &CompressiveEncoding,
    words: &[u8],
    mut data: &[u8],
) -> Result<u64> {
    let strategy = DefaultDecompressionStrategy::default();
    let (codec, mut most) = (strategy.create_miniblock_decompressor(codec, &strategy)?, 0);
    for (values, bytes) in blocks(layout, words) {
        let block = data.split_off(..bytes);
        let Some(payloads) = block.and_then(|block| payloads(layout, block)) else { break };
        most = most.max(longest(&codec.decompress(payloads, values)?));
    }
    Ok(most)
}

/// A block's header has a count, the sizes of its levels and the sizes of its payloads.
fn payloads(layout: &MiniBlockLayout, block: &[u8]) -> Option<Vec<LanceBuffer>> {
    let levels = layout.rep_compression.iter().chain(&layout.def_compression).count();
    let width = if layout.has_large_chunk { 4 } else { 2 };
    let mut end = 2 + 2 * levels + width * layout.num_buffers as usize;
    let (level_sizes, sizes) = block.get(2..end)?.split_at(2 * levels);
    let mut parts = Vec::new();
    for size in numbers(level_sizes, 2).chain(numbers(sizes, width)) {
        let start = end.next_multiple_of(8);
        end = start + size as usize;
        parts.push(aligned(block.get(start..end)?));
    }
    Some(parts.split_off(levels))
}

fn longest(values: &DataBlock) -> u64 {
    let DataBlock::VariableWidth(values) = values else {
        return values.data_size().div_ceil(values.num_values().max(1));
    };
    let offsets = numbers(&values.offsets, usize::from(values.bits_per_offset / 8));
    lengths(offsets).max().unwrap_or(0) + OFFSET_BYTES
}

fn aligned(bytes: &[u8]) -> LanceBuffer {
    Buffer::from(bytes).into()
}
