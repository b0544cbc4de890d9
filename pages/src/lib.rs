//! Decodes the plainest pages of Lance files (formats 2.1 and 2.2), which hold most sensor data:
//! numbers and text without NULLs or nesting. Every other page is left to Lance. No I/O.
//!
//! Such a page is a row of *mini-blocks* of about a thousand values. Lance's general decoder
//! allocates several buffers for each and copies its values twice, which was half of a join's time.
//! Here numbers are unpacked straight into the output, and text that is only compared is turned
//! into a dictionary while still compressed. The codecs themselves are Lance's.
//!
//! ```text
//! page buffer 0   one word per mini-block: log2(values) in 4 bits, then (bytes / 8 - 1)
//! page buffer 1   the mini-blocks: an 8-byte header with the payload's size, then the payload
//! ```

mod numbers;
mod text;

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use lance_encoding::decoder::{PageEncoding, PageInfo};
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::page_layout::Layout;
use lance_encoding::format::metadata::{CompressiveEncoding, MiniBlockLayout, RepDefLayer};

const HEADER_BYTES: usize = 8;

/// Why a page cannot be decoded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a page is damaged ({0}); restore the dataset from a copy")]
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

#[derive(Clone, Copy)]
enum Codec<'a> {
    /// Values of that many bytes, one after the other.
    Flat(usize),
    /// A bit width, then 1,024 values packed to it.
    Packed(usize),
    /// 32-bit offsets and bytes, compressed with these FSST symbols if there are any.
    Text(Option<&'a [u8]>),
}

/// A page that this crate can decode.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    info: &'a PageInfo,
    data_type: &'a DataType,
    codec: Codec<'a>,
    /// Whether sizes take 32 bits instead of 16.
    large: bool,
}

/// Where each of a page's mini-blocks starts, and where the last one ends.
pub struct Index {
    rows: Vec<u64>,
    bytes: Vec<u64>,
}

/// Some rows of one mini-block.
struct Part<'a> {
    payload: &'a [u8],
    /// How many values the mini-block holds.
    values: usize,
    rows: Range<usize>,
}

impl<'a> Page<'a> {
    /// The page, if it holds a flat column of `data_type` in a form that is decoded here. Text
    /// comes out as a dictionary, whose values need not be distinct.
    pub fn new(info: &'a PageInfo, data_type: &'a DataType) -> Option<Self> {
        let layout = mini_blocks(info)?;
        let plain = layout.layers == [RepDefLayer::RepdefAllValidItem as i32]
            && layout.rep_compression.is_none()
            && layout.def_compression.is_none()
            && layout.dictionary.is_none()
            && layout.num_buffers == 1
            && layout.num_items == info.num_rows
            && info.buffer_offsets_and_sizes.len() == 2;
        let codec = codec(layout.value_compression.as_ref().filter(|_| plain)?)?;
        let fits = match codec {
            Codec::Flat(bytes) | Codec::Packed(bytes) => data_type.primitive_width() == Some(bytes),
            Codec::Text(_) => *data_type == DataType::Utf8,
        };
        fits.then_some(Self { info, data_type, codec, large: layout.has_large_chunk })
    }

    /// The bytes of the file that [`Self::index`] takes.
    pub fn index_bytes(&self) -> Range<u64> {
        self.buffer(0)
    }

    /// Reads the list of mini-blocks.
    pub fn index(&self, words: &[u8]) -> Result<Index> {
        let (data, word_bytes) = (self.buffer(1), if self.large { 4 } else { 2 });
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
        if byte > data.end || rows.last().is_none_or(|&last| last >= self.info.num_rows) {
            return Err(Error::Damaged("its blocks do not add up"));
        }
        rows.push(self.info.num_rows);
        bytes.push(byte);
        Ok(Index { rows, bytes })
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
    ) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        let (runs, mut at) = (index.runs(rows), 0);
        for range in rows {
            let blocks = index.blocks(range);
            at += runs[at..].iter().take_while(|run| run.end < blocks.end).count();
            let (run, buffer) = (&runs[at], buffers.get(at).map_or(&[][..], AsRef::as_ref));
            let offset = |block: usize| (index.bytes[block] - index.bytes[run.start]) as usize;
            for block in blocks {
                let bytes = buffer.get(offset(block)..offset(block + 1));
                let payload = bytes.and_then(|bytes| self.payload(bytes));
                let (first, end) = (index.rows[block], index.rows[block + 1]);
                parts.push(Part {
                    payload: payload.ok_or(Error::Damaged("a block is shorter than it says"))?,
                    values: (end - first) as usize,
                    rows: range.start.saturating_sub(first) as usize
                        ..(range.end.min(end) - first) as usize,
                });
            }
        }
        self.decode_parts(&parts, picks)
    }

    fn decode_parts(&self, parts: &[Part], picks: Option<&UInt32Array>) -> Result<ArrayRef> {
        let all = match self.codec {
            Codec::Packed(1) => return numbers::packed::<u8>(parts, picks, self.data_type),
            Codec::Packed(2) => return numbers::packed::<u16>(parts, picks, self.data_type),
            Codec::Packed(4) => return numbers::packed::<u32>(parts, picks, self.data_type),
            Codec::Packed(_) => return numbers::packed::<u64>(parts, picks, self.data_type),
            Codec::Flat(bytes) => numbers::flat(parts, bytes, self.data_type)?,
            Codec::Text(symbols) => text::dictionary(parts, symbols)?,
        };
        Ok(picks.map(|picks| take(&all, picks, None)).transpose()?.unwrap_or(all))
    }

    fn buffer(&self, index: usize) -> Range<u64> {
        let (start, length) = self.info.buffer_offsets_and_sizes[index];
        start..start.saturating_add(length)
    }

    /// The header is a count of levels, of which there are none, and the size of the payload.
    fn payload<'b>(&self, block: &'b [u8]) -> Option<&'b [u8]> {
        let (header, rest) = block.split_first_chunk::<HEADER_BYTES>()?;
        rest.get(..little_endian(&header[2..if self.large { 6 } else { 4 }]) as usize)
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
