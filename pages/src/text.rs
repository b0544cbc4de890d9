//! Text as a dictionary. Equal compressed bytes are equal text, so rows are told apart while still
//! compressed, and only one of each is decompressed and checked for UTF-8.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow::buffer::OffsetBuffer;
use foldhash::fast::FixedState;

use crate::{Error, Part, Result, count, little_endian};

/// No FSST symbol is longer.
const LONGEST_SYMBOL: usize = 8;
/// Marks the tag of a value that is too long to be its own tag.
const HASHED: u64 = 0xff << 56;
const FREE: u32 = u32::MAX;

pub(crate) fn dictionary(parts: &[Part], symbols: Option<&[u8]>) -> Result<ArrayRef> {
    const MISPLACED: Error = Error::Damaged("a text lies outside its block");
    let mut distinct = Distinct::new();
    let mut indices = vec![0; count(parts)];
    let mut free = &mut indices[..];
    for part in parts {
        // The payload is one more offset than there are values, then the bytes that they point to.
        let offsets = part.payload.as_chunks::<4>().0.get(part.rows.start..=part.rows.end);
        let (first, ends) = offsets.and_then(<[_]>::split_first).ok_or(MISPLACED)?;
        let mut start = u32::from_le_bytes(*first) as usize;
        for (end, index) in ends.iter().zip(free.split_off_mut(..ends.len()).unwrap_or_default()) {
            let end = u32::from_le_bytes(*end) as usize;
            let ahead = part.payload.get(start..).and_then(<[u8]>::first_chunk);
            let short = ahead.zip(Some(end.wrapping_sub(start)).filter(|&length| length < 8));
            *index =
                match short.and_then(|(ahead, length)| distinct.find(short_tag(*ahead, length))) {
                    Some(index) => index,
                    None => match part.payload.get(start..end) {
                        Some(value) => distinct.index_of(value),
                        None => return Err(MISPLACED),
                    },
                };
            start = end;
        }
    }

    let Distinct { mut bytes, mut offsets, .. } = distinct;
    if let Some(symbols) = symbols {
        let mut plain = (vec![0; bytes.len() * LONGEST_SYMBOL], vec![0; offsets.len()]);
        fsst::fsst::decompress(symbols, &bytes, &offsets, &mut plain.0, &mut plain.1)
            .map_err(|_| Error::Damaged("its text cannot be decompressed"))?;
        plain.1.truncate(offsets.len());
        (bytes, offsets) = plain;
    }
    let values = StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
    Ok(Arc::new(DictionaryArray::try_new(Int32Array::from(indices), Arc::new(values))?))
}

/// A value of up to 7 bytes, which `bytes` start with, together with its length.
#[inline]
fn short_tag(bytes: [u8; 8], length: usize) -> u64 {
    (u64::from_le_bytes(bytes) & !(u64::MAX << (8 * length))) | ((length as u64) << 56)
}

/// A short value's own tag, or a hash of a longer one.
#[inline]
fn tag(value: &[u8]) -> u64 {
    if value.len() < 8 {
        short_tag(little_endian(value).to_le_bytes(), value.len())
    } else {
        FixedState::default().hash_one(value) | HASHED
    }
}

/// The values seen so far. A general hash map would spend more on a row than all else here does.
struct Distinct {
    /// Open addressing: a value's index, or [`FREE`]. At most an eighth are taken.
    slots: Vec<u32>,
    tags: Vec<u64>,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl Distinct {
    fn new() -> Self {
        Self { slots: vec![FREE; 1 << 10], tags: Vec::new(), bytes: Vec::new(), offsets: vec![0] }
    }

    #[inline]
    fn home(&self, tag: u64) -> usize {
        let product = u128::from(tag) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) as u64 ^ (product as u64 >> 40)) as usize & (self.slots.len() - 1)
    }

    /// The index of a short value if it is in its first slot, as nearly all are.
    #[inline]
    fn find(&self, tag: u64) -> Option<i32> {
        let index = self.slots[self.home(tag)];
        (*self.tags.get(index as usize)? == tag).then_some(index as i32)
    }

    #[inline(never)]
    fn index_of(&mut self, value: &[u8]) -> i32 {
        let tag = tag(value);
        let is_it = |at: usize| {
            let bytes = || &self.bytes[self.offsets[at] as usize..self.offsets[at + 1] as usize];
            self.tags[at] == tag && (tag < HASHED || bytes() == value)
        };
        let slot = self.slot(tag, is_it);
        if self.slots[slot] != FREE {
            return self.slots[slot] as i32;
        }

        self.slots[slot] = self.tags.len() as u32;
        self.tags.push(tag);
        self.bytes.extend_from_slice(value);
        self.offsets.push(self.bytes.len() as i32);
        if self.tags.len() * 8 > self.slots.len() {
            self.slots = vec![FREE; self.slots.len() * 4];
            for index in 0..self.tags.len() {
                let slot = self.slot(self.tags[index], |_| false);
                self.slots[slot] = index as u32;
            }
        }
        self.tags.len() as i32 - 1
    }

    /// The first slot for `tag` that is free or holds an index that `is_it`.
    #[inline]
    fn slot(&self, tag: u64, is_it: impl Fn(usize) -> bool) -> usize {
        let mut slot = self.home(tag);
        while self.slots[slot] != FREE && !is_it(self.slots[slot] as usize) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }
}
