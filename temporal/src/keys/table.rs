//! Numbers distinct keys in the order they are first seen.

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::NO_KEY;

/// A two-way map between canonical keys and the ids 0, 1, 2...
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyTable {
    /// Keys of up to 15 bytes, which are hashed and compared as two words.
    short: HashMap<(u64, u64), u32, RandomState>,
    long: HashMap<Box<[u8]>, u32, RandomState>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl KeyTable {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The key with that id.
    pub fn key(&self, id: u32) -> &[u8] {
        let start = (id as usize).checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[id as usize]]
    }

    /// The id of `key`, or [`NO_KEY`].
    #[inline]
    pub fn find(&self, key: &[u8]) -> u32 {
        let id = match pack(key) {
            Some(words) => self.short.get(&words),
            None => self.long.get(key),
        };
        id.copied().unwrap_or(NO_KEY)
    }

    /// The id of `key`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        match self.find(key) {
            NO_KEY => self.add(key),
            id => id,
        }
    }

    #[cold]
    fn add(&mut self, key: &[u8]) -> u32 {
        let id = self.len() as u32;
        match pack(key) {
            Some(words) => self.short.insert(words, id),
            None => self.long.insert(key.into(), id),
        };
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        id
    }
}

/// A short key as two words that no other key gives. The loads overlap, so nothing is copied.
#[inline]
fn pack(key: &[u8]) -> Option<(u64, u64)> {
    let length = (key.len() as u64) << 56;
    if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        let words = (u64::from_le_bytes(*head), (u64::from_le_bytes(*tail) >> 8) | length);
        return (key.len() < 16).then_some(words);
    }
    if let (Some(head), Some(tail)) = (key.first_chunk(), key.last_chunk()) {
        let [head, tail] = [head, tail].map(|half| u64::from(u32::from_le_bytes(*half)));
        return Some((head | (tail << 32), length));
    }
    Some((key.iter().fold(0, |word, &byte| (word << 8) | u64::from(byte)), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_length_or_in_one_byte_stay_apart() {
        let mut keys = Vec::new();
        for length in 0..20 {
            keys.push(vec![0_u8; length]);
            keys.extend((0..length).map(|at| (0..length).map(|i| u8::from(i == at)).collect()));
        }
        let mut table = KeyTable::default();
        for (id, key) in keys.iter().enumerate() {
            assert_eq!(table.find(key), NO_KEY);
            assert_eq!(table.intern(key), id as u32);
        }
        for (id, key) in keys.iter().enumerate() {
            assert_eq!((table.find(key), table.key(id as u32)), (id as u32, key.as_slice()));
        }
    }
}
