//! The index at the end of a file, which says what topics each chunk holds.
//!
//! It only saves reading. A file whose index is missing or does not add up is read whole.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};

use ::mcap::records::op::{CHANNEL, CHUNK_INDEX, FOOTER, SCHEMA};

use super::bag::{self, field, number};
use super::mcap::{self, long, prefix, short, string};
use super::source::counted;
use crate::limits;

/// An MCAP file ends with a record of two offsets and a checksum, and then the magic.
const FOOTER_BYTES: u64 = 9 + 20 + 8;

/// A bag's first record, which is padded to about this size, says where the index starts.
const BAG_HEADER_BYTES: u64 = 4 << 10;

#[derive(Default)]
pub(super) struct Index {
    /// The records that declare the topics, since a chunk that is passed over may be the first to.
    pub declarations: Vec<u8>,
    /// The offsets of the chunks that hold no wanted topic.
    pub unwanted: HashSet<u64>,
}

impl Index {
    pub fn read(file: &mut (impl Read + Seek), wants: &dyn Fn(&str) -> bool) -> Option<Self> {
        let size = file.seek(SeekFrom::End(0)).ok()?;
        let head = bytes(file, 0, size.min(BAG_HEADER_BYTES))?;
        if let Some(rest) = head.strip_prefix(bag::MAGIC) {
            let start = u64::from_le_bytes(number(counted(rest)?.0, "index_pos")?);
            return Self::of_bag(&bytes(file, start, size).filter(|_| start > 0)?, wants);
        }
        let end = size.checked_sub(FOOTER_BYTES).filter(|_| head.starts_with(mcap::MAGIC))?;
        let footer = bytes(file, end, size)?;
        let (start, rest) = long(prefix(&footer).filter(|(opcode, ..)| *opcode == FOOTER)?.2)?;
        let crc = u32::from_le_bytes(*long(rest)?.1.first_chunk()?);
        // The checksum covers the footer up to itself.
        let summary = bytes(file, Some(start).filter(|it| (1..=end).contains(it))?, size - 12)?;
        if crc != 0 && crc != crc32fast::hash(&summary) {
            return None;
        }
        Self::of_mcap(&summary[..(end - start) as usize], wants)
    }

    fn of_mcap(mut records: &[u8], wants: &dyn Fn(&str) -> bool) -> Option<Self> {
        let (mut schemas, mut channels) = (HashSet::from([0]), Vec::new());
        let (mut index, mut chunks) = (Self::default(), Vec::new());
        while !records.is_empty() {
            let (opcode, length, rest) = prefix(records)?;
            let (body, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
            let record = &records[..records.len() - rest.len()];
            match opcode {
                SCHEMA => {
                    schemas.insert(short(body)?.0);
                    index.declarations.extend(record);
                }
                CHANNEL => channels.push((body, record)),
                CHUNK_INDEX => chunks.push(body),
                _ => {}
            }
            records = rest;
        }
        let mut wanted = HashMap::new();
        for (body, record) in channels {
            let (id, rest) = short(body)?;
            let (_, rest) = short(rest).filter(|(schema, _)| schemas.contains(schema))?;
            wanted.insert(u32::from(id), wants(string(rest)?.0));
            index.declarations.extend(record);
        }
        for body in chunks {
            // Two times, the chunk's offset and length, and an offset for each of its channels.
            let (offset, rest) = long(body.get(16..)?)?;
            let entries = counted(rest.get(8..)?)?.0.chunks(10);
            index.add_chunk(offset, entries.map(|it| Some(short(it)?.0.into())), &wanted)?;
        }
        Some(index)
    }

    fn of_bag(mut records: &[u8], wants: &dyn Fn(&str) -> bool) -> Option<Self> {
        let (mut index, mut wanted) = (Self::default(), HashMap::new());
        while !records.is_empty() {
            let (header, rest) = counted(records)?;
            let (data, rest) = counted(rest)?;
            match field(header, "op")? {
                [bag::CONNECTION] => {
                    let id = u32::from_le_bytes(number(header, "conn")?);
                    wanted.insert(id, wants(&bag::text(header, "topic")));
                    index.declarations.extend(&records[..records.len() - rest.len()]);
                }
                [bag::CHUNK_INFO] => {
                    let offset = u64::from_le_bytes(number(header, "chunk_pos")?);
                    let ids = data.chunks(8).map(|it| Some(u32::from_le_bytes(*it.first_chunk()?)));
                    index.add_chunk(offset, ids, &wanted)?;
                }
                _ => {}
            }
            records = rest;
        }
        Some(index)
    }

    /// A chunk that lists no channel was not indexed, and may hold anything.
    fn add_chunk(
        &mut self,
        offset: u64,
        channels: impl Iterator<Item = Option<u32>>,
        wanted: &HashMap<u32, bool>,
    ) -> Option<()> {
        let each: Vec<bool> =
            channels.map(|id| wanted.get(&id?).copied()).collect::<Option<_>>()?;
        if !each.is_empty() && !each.contains(&true) {
            self.unwanted.insert(offset);
        }
        Some(())
    }
}

fn bytes(file: &mut (impl Read + Seek), start: u64, end: u64) -> Option<Vec<u8>> {
    let length = end.checked_sub(start).filter(|it| *it <= limits::DECLARED_BYTES as u64)?;
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
    Some(bytes)
}
