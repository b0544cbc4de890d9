//! Decodes the plainest pages of Lance files (formats 2.1 and 2.2), which hold most sensor data:
//! numbers, vectors, and text without NULLs. Every other page is left to Lance. No I/O.
//!
//! Such a page is a row of *mini-blocks* of about a thousand values. Lance's general decoder
//! allocates several buffers for each and copies its values twice, which was half of a join's time.
//! Here numbers are unpacked straight into the output, and text that is only compared is turned
//! into a dictionary while still compressed. Bit-packing, FSST and the codecs of a page's own
//! dictionary are Lance's.
//!
//! ```text
//! page buffer 0   one word per mini-block: log2(values) in 4 bits, then (bytes / 8 - 1)
//! page buffer 1   the mini-blocks: a header with sizes, any definition levels, one or two payloads
//! page buffer 2   the dictionary, if the mini-blocks hold indices into one
//! ```

mod dictionary;
mod distinct;
mod nulls;
mod numbers;
mod text;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use lance_encoding::decoder::{PageEncoding, PageInfo};
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::page_layout::Layout;
use lance_encoding::format::metadata::{
    CompressionScheme, CompressiveEncoding, General, MiniBlockLayout, RepDefLayer,
};

/// The header and the payloads of a mini-block each start at a multiple of this.
const ALIGNMENT: usize = 8;
const MAX_BLOCK_VALUES: u64 = 1 << 15;
/// A packed mini-block always has room for this many values.
const PACKED_VALUES: usize = 1024;

/// Why a page is not decoded here. Lance's decoder may still read it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a page is not as expected: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

type Result<T> = std::result::Result<T, Error>;

/// The layout of a page, if it is one of mini-blocks.
pub fn mini_blocks(page: &PageInfo) -> Option<&MiniBlockLayout> {
    match &page.encoding {
        PageEncoding::Structural(page) => match &page.layout {
            Some(Layout::MiniBlockLayout(layout)) => Some(layout),
            _ => None,
        },
        _ => None,
    }
}

/// Whether every row of a page has the same value, which is not NULL.
pub fn is_constant(page: &PageInfo) -> bool {
    let PageEncoding::Structural(page) = &page.encoding else { return false };
    matches!(&page.layout, Some(Layout::ConstantLayout(layout))
        if layout.layers == [RepDefLayer::RepdefAllValidItem as i32])
}

/// The length that bytes compressed by `general` say they decompress to, if they say.
pub fn decompressed_length(general: &General, bytes: &[u8]) -> Option<u64> {
    // Early writers stored a bare zstd frame, which starts with this in place of a length.
    const ZSTD_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
    let width = match general.compression.as_ref()?.scheme() {
        CompressionScheme::CompressionAlgorithmLz4 => 4,
        CompressionScheme::CompressionAlgorithmZstd if !bytes.starts_with(&ZSTD_MAGIC) => 8,
        _ => return None,
    };
    bytes.get(..width).map(little_endian)
}

#[derive(Clone, Copy)]
enum Codec<'a> {
    /// Values of that many bytes, one after the other.
    Flat(usize),
    /// A bit width, then 1,024 values packed to it.
    Packed(usize),
    /// Values of that many bytes, and in a second payload one byte each for how often they repeat.
    Runs(usize),
    /// Vectors of that many [`Self::Flat`] values of that many bytes.
    Vectors(u64, usize),
    /// 32-bit offsets and bytes, compressed with these FSST symbols if there are any.
    Text(Option<&'a [u8]>),
}

/// A page that this crate can decode.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    info: &'a PageInfo,
    data_type: &'a DataType,
    codec: Codec<'a>,
    /// Its codec and its number of values, if the page has one.
    dictionary: Option<(&'a CompressiveEncoding, u64)>,
    layout: &'a MiniBlockLayout,
}

/// Some values of a page.
pub struct Decoded {
    pub values: ArrayRef,
    /// For each struct around them, from the innermost, where it is NULL.
    pub structs: Vec<Option<NullBuffer>>,
}

/// Where each of a page's mini-blocks starts, and where the last one ends.
pub struct Index {
    rows: Vec<u64>,
    bytes: Vec<u64>,
    dictionary: Option<ArrayRef>,
}

/// Some rows of one mini-block.
struct Part<'a> {
    payload: &'a [u8],
    /// The second payload, of [`Codec::Runs`].
    lengths: &'a [u8],
    /// The compressed definition levels, if the page has NULLs.
    levels: &'a [u8],
    /// How many values the mini-block holds.
    values: usize,
    rows: Range<usize>,
}

impl<'a> Page<'a> {
    /// The page, if it holds a flat column or a struct's field of `data_type` in a form that is
    /// decoded here. Text comes out as a dictionary, whose values need not be distinct.
    pub fn new(info: &'a PageInfo, data_type: &'a DataType) -> Option<Self> {
        let layout = mini_blocks(info)?;
        // Each struct around a field adds a layer.
        let plain = nulls::has_no_lists(layout)
            && !layout.layers.is_empty()
            && (layout.def_compression.is_none() || *data_type != DataType::Utf8)
            && layout.num_items == info.num_rows
            && info.buffer_offsets_and_sizes.len() == 2 + usize::from(layout.dictionary.is_some());
        let codec = codec(layout.value_compression.as_ref().filter(|_| plain)?)?;
        let dictionary = layout.dictionary.as_ref().map(|it| (it, layout.num_dictionary_items));
        let width = match dictionary {
            Some((_, values)) if dictionary::suits(values, info.buffer_offsets_and_sizes[2].1) => {
                Some(size_of::<i32>())
            }
            Some(_) => return None,
            None => data_type.primitive_width(),
        };
        let fits = match codec {
            Codec::Flat(bytes) | Codec::Packed(bytes) | Codec::Runs(bytes) => width == Some(bytes),
            Codec::Vectors(items, bytes) => matches!(data_type, DataType::FixedSizeList(item, size)
                if (*size as u64, item.data_type().primitive_width()) == (items, Some(bytes))
                    && items > 0 && dictionary.is_none()),
            Codec::Text(_) => *data_type == DataType::Utf8 && dictionary.is_none(),
        };
        let page = Self { info, data_type, codec, dictionary, layout };
        (fits && layout.num_buffers == page.payloads() as u64).then_some(page)
    }

    /// Whether the file itself holds the page's values as a dictionary.
    pub fn has_dictionary(&self) -> bool {
        self.dictionary.is_some()
    }

    /// The bytes of the file that [`Self::index`] takes.
    pub fn index_bytes(&self) -> Vec<Range<u64>> {
        std::iter::once(self.buffer(0)).chain(self.dictionary.map(|_| self.buffer(2))).collect()
    }

    /// Reads the list of mini-blocks, and the dictionary. `None` if that is too large to keep.
    pub fn index(&self, buffers: &[impl AsRef<[u8]>]) -> Result<Option<Index>> {
        let buffer = |at: usize| buffers.get(at).map_or(&[][..], AsRef::as_ref);
        if self.dictionary.is_some_and(|(codec, _)| dictionary::is_large(codec, buffer(1))) {
            return Ok(None);
        }
        let words = buffer(0);
        let (data, word_bytes) = (self.buffer(1), self.size_bytes());
        let count = words.len() / word_bytes;
        let (mut rows, mut bytes) = (Vec::with_capacity(count + 1), Vec::with_capacity(count + 1));
        let (mut row, mut byte) = (0, data.start);
        for word in words.chunks_exact(word_bytes).map(little_endian) {
            rows.push(row);
            bytes.push(byte);
            row += 1 << (word & 15);
            byte = byte.saturating_add(((word >> 4) + 1) * 8);
        }
        // The last mini-block holds whatever is left.
        let left = rows.last().and_then(|&last| self.info.num_rows.checked_sub(last));
        if byte > data.end || !left.is_some_and(|left| (1..=MAX_BLOCK_VALUES).contains(&left)) {
            return Err(Error::Damaged("its blocks do not add up"));
        }
        rows.push(self.info.num_rows);
        bytes.push(byte);
        let decode = |(codec, values)| dictionary::decode(codec, buffer(1), values, self.data_type);
        Ok(Some(Index { rows, bytes, dictionary: self.dictionary.map(decode).transpose()? }))
    }

    /// The values of `rows`, ordered and disjoint ranges that are not empty, out of the `buffers`
    /// that were read for [`Index::requests`]. With `picks`, whose values (those under NULLs too)
    /// never decrease, only the values at those places among `rows`.
    pub fn decode(
        &self,
        index: &Index,
        rows: &[Range<u64>],
        buffers: &[impl AsRef<[u8]>],
        picks: Option<&UInt32Array>,
    ) -> Result<Decoded> {
        let mut parts = Vec::new();
        let (runs, mut at) = (index.runs(rows), 0);
        for range in rows {
            let blocks = index.blocks(range);
            at += runs[at..].iter().take_while(|run| run.end < blocks.end).count();
            let (run, buffer) = (&runs[at], buffers.get(at).map_or(&[][..], AsRef::as_ref));
            let offset = |block: usize| (index.bytes[block] - index.bytes[run.start]) as usize;
            for block in blocks {
                let (first, end) = (index.rows[block], index.rows[block + 1]);
                let bytes = buffer.get(offset(block)..offset(block + 1));
                let pieces = bytes.and_then(|bytes| self.split(bytes, end - first));
                let [levels, payload, lengths] =
                    pieces.ok_or(Error::Damaged("a block is not as long as it says"))?;
                parts.push(Part {
                    payload,
                    lengths,
                    levels,
                    values: (end - first) as usize,
                    rows: range.start.saturating_sub(first) as usize
                        ..(range.end.min(end) - first) as usize,
                });
            }
        }
        let mut values = match &index.dictionary {
            Some(values) => {
                dictionary::look_up(values, &self.unpack(&parts, picks, &DataType::Int32)?)?
            }
            None => self.unpack(&parts, picks, self.data_type)?,
        };
        let mut structs = nulls::of_layers(self.layout, &parts, picks)?;
        let own = structs.remove(0);
        if self.layout.def_compression.is_some() {
            values = make_array(values.to_data().into_builder().nulls(own).build()?);
        }
        Ok(Decoded { values, structs })
    }

    fn unpack(
        &self,
        parts: &[Part],
        picks: Option<&UInt32Array>,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let all = match self.codec {
            Codec::Packed(1) => return numbers::packed::<u8>(parts, picks, to),
            Codec::Packed(2) => return numbers::packed::<u16>(parts, picks, to),
            Codec::Packed(4) => return numbers::packed::<u32>(parts, picks, to),
            Codec::Packed(_) => return numbers::packed::<u64>(parts, picks, to),
            Codec::Vectors(_, bytes) => return numbers::vectors(parts, picks, bytes, to),
            Codec::Runs(1) => numbers::runs::<u8>(parts, to)?,
            Codec::Runs(2) => numbers::runs::<u16>(parts, to)?,
            Codec::Runs(4) => numbers::runs::<u32>(parts, to)?,
            Codec::Runs(_) => numbers::runs::<u64>(parts, to)?,
            Codec::Flat(bytes) => numbers::flat(parts, bytes, to)?,
            Codec::Text(symbols) => text::dictionary(parts, symbols)?,
        };
        Ok(picks.map(|picks| take(&all, picks, None)).transpose()?.unwrap_or(all))
    }

    fn buffer(&self, index: usize) -> Range<u64> {
        let (start, length) = self.info.buffer_offsets_and_sizes[index];
        start..start.saturating_add(length)
    }

    fn payloads(&self) -> usize {
        if matches!(self.codec, Codec::Runs(_)) { 2 } else { 1 }
    }

    fn size_bytes(&self) -> usize {
        if self.layout.has_large_chunk { 4 } else { 2 }
    }

    /// The levels and the payloads of a block of `values`. Its header has the number of levels and
    /// the size of any in 16 bits each, and then the size of each payload.
    fn split<'b>(&self, block: &'b [u8], values: u64) -> Option<[&'b [u8]; 3]> {
        let has_levels = self.layout.def_compression.is_some();
        if has_levels && little_endian(block.get(..2)?) != values {
            return None;
        }
        let first_size = if has_levels { 4 } else { 2 };
        let mut end = first_size + self.payloads() * self.size_bytes();
        let sizes = block.get(first_size..end)?.chunks(self.size_bytes());
        let mut pieces = [&[][..]; 3];
        for (piece, size) in pieces.iter_mut().zip([&block[2..first_size]].into_iter().chain(sizes))
        {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + little_endian(size) as usize;
            *piece = block.get(start..end)?;
        }
        Some(pieces)
    }
}

impl Index {
    /// The bytes of the file that hold `rows` of the page.
    pub fn requests(&self, rows: &[Range<u64>]) -> Vec<Range<u64>> {
        self.runs(rows).into_iter().map(|run| self.bytes[run.start]..self.bytes[run.end]).collect()
    }

    /// The runs of adjacent mini-blocks that hold `rows`.
    fn runs(&self, rows: &[Range<u64>]) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for blocks in rows.iter().map(|range| self.blocks(range)) {
            match runs.last_mut() {
                Some(run) if blocks.start <= run.end => run.end = blocks.end,
                _ => runs.push(blocks),
            }
        }
        runs
    }

    fn blocks(&self, rows: &Range<u64>) -> Range<usize> {
        let first = self.rows.partition_point(|&start| start <= rows.start) - 1;
        first..self.rows.partition_point(|&start| start < rows.end)
    }
}

fn codec(encoding: &CompressiveEncoding) -> Option<Codec<'_>> {
    Some(match encoding.compression.as_ref()? {
        Compression::Flat(flat) if flat.data.is_none() && flat.bits_per_value % 8 == 0 => {
            Codec::Flat(flat.bits_per_value as usize / 8)
        }
        Compression::InlineBitpacking(packed) if packed.values.is_none() => {
            let bits = packed.uncompressed_bits_per_value;
            [8, 16, 32, 64].contains(&bits).then_some(Codec::Packed(bits as usize / 8))?
        }
        Compression::Rle(runs) => {
            match (codec(runs.values.as_ref()?)?, codec(runs.run_lengths.as_ref()?)?) {
                (Codec::Flat(bytes @ (1 | 2 | 4 | 8)), Codec::Flat(1)) => Codec::Runs(bytes),
                _ => return None,
            }
        }
        Compression::FixedSizeList(list) if !list.has_validity => {
            let Codec::Flat(bytes) = codec(list.values.as_ref()?)? else { return None };
            Codec::Vectors(list.items_per_value, bytes)
        }
        Compression::Variable(text) if text.values.is_none() => {
            matches!(codec(text.offsets.as_ref()?)?, Codec::Flat(4)).then_some(Codec::Text(None))?
        }
        Compression::Fsst(fsst) => matches!(codec(fsst.values.as_ref()?)?, Codec::Text(None))
            .then_some(Codec::Text(Some(&fsst.symbol_table)))?,
        _ => return None,
    })
}

#[inline]
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| (number << 8) | u64::from(byte))
}

fn count(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.rows.len()).sum()
}
