//! Numbers distinct byte strings in the order in which they come.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::little_endian;

/// Marks the tag of a value that is too long to be its own tag.
const HASHED: u64 = 0xff << 56;
const FREE: u32 = u32::MAX;

/// A value of up to 7 bytes, which `bytes` start with, together with its length.
#[inline]
pub(crate) fn short_tag(bytes: [u8; 8], length: usize) -> u64 {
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
pub(crate) struct Distinct {
    /// Open addressing: a value's index, or [`FREE`]. At most an eighth are taken.
    slots: Vec<u32>,
    tags: Vec<u64>,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl Distinct {
    pub fn new() -> Self {
        Self { slots: vec![FREE; 1 << 10], tags: Vec::new(), bytes: Vec::new(), offsets: vec![0] }
    }

    /// The values one after the other, and where each starts and the last one ends.
    pub fn into_parts(self) -> (Vec<u8>, Vec<i32>) {
        (self.bytes, self.offsets)
    }

    #[inline]
    fn home(&self, tag: u64) -> usize {
        let product = u128::from(tag) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) as u64 ^ (product as u64 >> 40)) as usize & (self.slots.len() - 1)
    }

    /// The index of a short value if it is in its first slot, as nearly all are.
    #[inline]
    pub fn find(&self, tag: u64) -> Option<i32> {
        let index = self.slots[self.home(tag)];
        (*self.tags.get(index as usize)? == tag).then_some(index as i32)
    }

    #[inline(never)]
    pub fn index_of(&mut self, value: &[u8]) -> i32 {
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
