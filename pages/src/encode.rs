//! Encodes the pages that Lance would bit-pack or give a dictionary, in format 2.1.
//!
//! Lance's encoder first measures a page in several ways, and converts its NULLs back and forth.
//! That takes longer than the join that made the rows. The codecs here are Lance's; only the choice
//! between them and the framing of mini-blocks are ours.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;
use lance_bitpacking::BitPacking;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::BlockCompressor;
use lance_encoding::data::{BlockInfo, DataBlock, FixedWidthDataBlock, VariableWidthBlock};
use lance_encoding::decoder::PageEncoding;
use lance_encoding::encodings::physical::binary::VariableEncoder;
use lance_encoding::encodings::physical::bitpacking::OutOfLineBitpacking;
use lance_encoding::format::EncodingUtils;
use lance_encoding::format::metadata::CompressiveEncoding;
use lance_encoding::repdef::DefinitionInterpretation;

use crate::distinct::Distinct;
use crate::{ALIGNMENT, PACKED_VALUES};

/// In a shorter page, the unused room of the last mini-block would count.
const FEWEST_ROWS: usize = 4 * PACKED_VALUES;
/// Numbers are sampled in this many stretches of this many values.
const SAMPLE: usize = 16;
/// The dictionary is not compressed, so it must be small, and each entry used this often.
const MOST_DICTIONARY_BYTES: usize = 64 << 10;
const FEWEST_ROWS_PER_ENTRY: usize = 8;

/// A page to be written.
pub struct Encoded {
    pub buffers: Vec<LanceBuffer>,
    pub encoding: PageEncoding,
}

/// The values of `arrays`, which have one type, as one page. `None` where Lance is likely to write
/// a smaller one: for few rows, numbers that repeat, text that does not, and other types.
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
    let blocks =
        Blocks { rows, nulls, done: 0, words: Vec::new(), bytes: Vec::new(), levels: None };
    let data_type = arrays[0].data_type();
    match data_type.primitive_width() {
        Some(1) => numbers::<u8>(arrays, blocks),
        Some(2) => numbers::<u16>(arrays, blocks),
        Some(4) => numbers::<u32>(arrays, blocks),
        Some(8) => numbers::<u64>(arrays, blocks),
        _ if *data_type == DataType::Utf8 => text(arrays, blocks),
        _ => None,
    }
}

/// The bits of a number.
trait Word:
    ArrowNativeType + BitPacking + Pod + Ord + Into<u64> + std::ops::BitOr<Output = Self>
{
}

impl Word for u8 {}
impl Word for u16 {}
impl Word for u32 {}
impl Word for u64 {}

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

/// The mini-blocks of one page.
struct Blocks {
    rows: usize,
    nulls: Option<NullBuffer>,
    /// How many rows are in `bytes`.
    done: usize,
    /// The page's first two buffers.
    words: Vec<u16>,
    bytes: Vec<u8>,
    /// The codec of the definition levels, which mark the NULLs.
    levels: Option<CompressiveEncoding>,
}

impl Blocks {
    fn pack<T: Word>(
        mut self,
        values: &[ScalarBuffer<T>],
        dictionary: Option<(CompressiveEncoding, u64)>,
    ) -> Option<Encoded> {
        // Headers and levels take less than a quarter of a byte for each row.
        self.bytes.reserve((self.rows + PACKED_VALUES) * size_of::<T>() + self.rows / 4);
        let (mut block, mut filled) = ([T::default(); PACKED_VALUES], 0);
        let mut payload = [T::default(); 1 + PACKED_VALUES];
        for mut rest in values.iter().map(|values| &values[..]) {
            while !rest.is_empty() {
                let taken = rest.split_off(..rest.len().min(PACKED_VALUES - filled))?;
                block[filled..][..taken.len()].copy_from_slice(taken);
                filled += taken.len();
                if filled == PACKED_VALUES || self.done + filled == self.rows {
                    block[filled..].fill(T::default());
                    self.push(std::mem::take(&mut filled), packed(&block, &mut payload))?;
                }
            }
        }

        let layer = match self.nulls {
            Some(_) => DefinitionInterpretation::NullableItem,
            None => DefinitionInterpretation::AllValidItem,
        };
        let codec = EncodingUtils::inline_bitpacking(8 * size_of::<T>() as u64, None);
        let (repetition, index_depth, payloads, large) = (None, 0, 1, false);
        let layout = EncodingUtils::miniblock_layout(
            repetition,
            self.levels,
            codec,
            index_depth,
            payloads,
            dictionary,
            &[layer],
            self.rows as u64,
            large,
        );
        let buffers = vec![LanceBuffer::reinterpret_vec(self.words), self.bytes.into()];
        Some(Encoded { buffers, encoding: PageEncoding::Structural(layout) })
    }

    /// Adds a mini-block of `count` values.
    fn push(&mut self, count: usize, payload: &[u8]) -> Option<()> {
        let start = self.bytes.len();
        match self.nulls.as_ref().map(|nulls| levels(nulls.slice(self.done, count))) {
            Some(levels) => {
                let (Some(levels), codec) = levels? else { return None };
                let header = [count, levels.len(), payload.len()].map(|it| it as u16);
                self.append(bytemuck::bytes_of(&header));
                self.append(&levels);
                self.levels = Some(codec);
            }
            None => self.append(bytemuck::bytes_of(&[0, payload.len() as u16])),
        }
        self.append(payload);
        self.done += count;
        // The last mini-block does not say how many values it has.
        let log = if self.done == self.rows { 0 } else { PACKED_VALUES.ilog2() as u16 };
        self.words.push(((((self.bytes.len() - start) / ALIGNMENT - 1) as u16) << 4) | log);
        Some(())
    }

    fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
    }
}

/// The width of the widest value, then all of them packed to it.
fn packed<'a, T: Word>(
    block: &[T; PACKED_VALUES],
    payload: &'a mut [T; 1 + PACKED_VALUES],
) -> &'a [u8] {
    let used: u64 = block.iter().fold(T::default(), |used, &value| used | value).into();
    let bits = (u64::BITS - used.leading_zeros()) as usize;
    let payload = &mut payload[..=bits * PACKED_VALUES / (8 * size_of::<T>())];
    payload[0] = T::usize_as(bits);
    // SAFETY: `block` has 1,024 values of at most `bits` bits, which the output holds exactly.
    unsafe { T::unchecked_pack(bits, block, &mut payload[1..]) };
    bytemuck::cast_slice(payload)
}

/// A level of 1 for each NULL and 0 for each value, packed to a bit each.
fn levels(nulls: NullBuffer) -> Option<(Option<LanceBuffer>, CompressiveEncoding)> {
    let mut levels = vec![0_u16; nulls.len()];
    (!nulls.inner()).set_indices().for_each(|row| levels[row] = 1);
    let levels = DataBlock::FixedWidth(FixedWidthDataBlock {
        data: LanceBuffer::reinterpret_vec(levels),
        bits_per_value: 16,
        num_values: nulls.len() as u64,
        block_info: BlockInfo::new(),
    });
    OutOfLineBitpacking::new(1, 16).compress(levels).ok()
}
