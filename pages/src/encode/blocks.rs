//! Frames values and their NULLs as mini-blocks.

use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use bytemuck::Pod;
use lance_bitpacking::BitPacking;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::compression::BlockCompressor;
use lance_encoding::data::{BlockInfo, DataBlock, FixedWidthDataBlock};
use lance_encoding::decoder::PageEncoding;
use lance_encoding::encodings::physical::bitpacking::OutOfLineBitpacking;
use lance_encoding::format::EncodingUtils;
use lance_encoding::format::metadata::CompressiveEncoding;
use lance_encoding::repdef::DefinitionInterpretation;

use super::Encoded;
use crate::{ALIGNMENT, PACKED_VALUES};

/// The bits of a number.
pub(super) trait Word:
    ArrowNativeType + BitPacking + Pod + Ord + Into<u64> + std::ops::BitOr<Output = Self>
{
}

impl Word for u8 {}
impl Word for u16 {}
impl Word for u32 {}
impl Word for u64 {}

/// The mini-blocks of one page.
pub(super) struct Blocks {
    pub rows: usize,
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
    pub fn new(rows: usize, nulls: Option<NullBuffer>) -> Self {
        Self { rows, nulls, done: 0, words: Vec::new(), bytes: Vec::new(), levels: None }
    }

    /// The page of all `values`, bit-packed. They are indices if it has a `dictionary`.
    pub fn pack<T: Word>(
        mut self,
        values: &[ScalarBuffer<T>],
        dictionary: Option<(CompressiveEncoding, u64)>,
    ) -> Option<Encoded> {
        self.reserve(size_of::<T>());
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
        let codec = EncodingUtils::inline_bitpacking(8 * size_of::<T>() as u64, None);
        Some(self.finish(codec, dictionary))
    }

    pub fn reserve(&mut self, width: usize) {
        // A byte for each row is room enough for headers and levels, as a rule.
        self.bytes.reserve((self.rows + PACKED_VALUES) * (width + 1));
    }

    pub fn finish(
        self,
        codec: CompressiveEncoding,
        dictionary: Option<(CompressiveEncoding, u64)>,
    ) -> Encoded {
        let layer = match self.nulls {
            Some(_) => DefinitionInterpretation::NullableItem,
            None => DefinitionInterpretation::AllValidItem,
        };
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
        Encoded { buffers, encoding: PageEncoding::Structural(layout) }
    }

    /// Adds a mini-block of `count` values, which is a power of two unless they are the last.
    pub fn push(&mut self, count: usize, payload: &[u8]) -> Option<()> {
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
        let log = if self.done == self.rows { 0 } else { count.ilog2() as u16 };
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
