//! ROS 1 bags, version 2.0. A record is a header of `name=value` fields, then data.

use std::collections::HashMap;
use std::sync::Arc;

use super::index::Index;
use super::source::{Source, counted, unpack, walk};
use super::{Channel, Declared, Fault, Flaw, Message, Sink};
use crate::decode::Schema;
use crate::limits;

pub(super) const MAGIC: &[u8] = b"#ROSBAG V2.0\n";

const MESSAGE: u8 = 2;
const BAG_HEADER: u8 = 3;
const CHUNK: u8 = 5;
pub(super) const CHUNK_INFO: u8 = 6;
pub(super) const CONNECTION: u8 = 7;

const CUT: &str = "the file ends inside a record";

/// Reads what follows the magic.
pub(super) fn read(source: &mut Source, index: &Index, sink: &mut dyn Sink) -> Result<(), Fault> {
    let mut bag = Bag { sink, connections: HashMap::new(), declared: Declared::default() };
    let (mut header, mut data, mut unpacked) = (Vec::new(), Vec::new(), Vec::new());
    // A bag has no footer. Its header says where the index starts and how many chunks that lists,
    // but only once the recorder has closed the bag.
    let (mut index_start, mut unlisted_chunks, mut chunks) = (0u64, 0, 0);
    source.settle(bag.records(&index.declarations, true, &mut 0), 0)?;
    loop {
        source.begin();
        let start = source.offset();
        // Some writers leave zeros between the last chunk and the index. A chunk that was wiped
        // looks the same, which is why they are counted.
        let gap = index_start.saturating_sub(start);
        let may_be_padding = gap > 0 && chunks >= u64::from(unlisted_chunks);
        let pad = |source: &mut Source, count| match source
            .skip_while(count, |part| part.iter().all(|byte| *byte == 0))?
        {
            true => Ok(()),
            false => Err(source.damage("a record has no type")),
        };
        if may_be_padding && gap < 4 {
            pad(source, gap)?;
            continue;
        }
        let Some(length) = length(source, &mut header)? else {
            return match (source.offset() > start, index_start) {
                (true, _) => Err(source.damage(CUT)),
                (_, 0) => Err(source.damage("the bag was not closed")),
                _ if start < index_start || unlisted_chunks > 0 => {
                    Err(source.damage("the file ends before its index does"))
                }
                _ => Ok(()),
            };
        };
        if may_be_padding && length == 0 {
            pad(source, gap - 4)?;
            continue;
        }
        source.body(length, &mut header)?;
        let length = self::length(source, &mut data)?.ok_or_else(|| source.damage(CUT))?;
        let op = field(&header, "op").ok_or_else(|| source.damage("a record has no type"))?;
        chunks += u64::from(op == [CHUNK]);
        if op == [CHUNK] && index.unwanted.contains(&start) {
            source.pass(length)?;
            continue;
        }
        // The chunk that was being filled has lengths of 0, and runs to the end of the file.
        let open = op == [CHUNK] && length == 0 && index_start == 0;
        let whole = source.body(if open { limits::RECORD_BYTES } else { length }, &mut data)?;
        let mut lost = data.len();
        let outcome = match op {
            [CHUNK] => bag.chunk(&header, &data, whole && !open, &mut unpacked, &mut lost),
            _ if !whole => return Err(source.damage(CUT)),
            [BAG_HEADER] => {
                if field(&header, "encryptor").is_some_and(|name| !name.ends_with(b"NoEncryptor")) {
                    let remedy = "decrypt it with `rosbag decrypt`";
                    return Err(Fault::Unsupported { problem: "is encrypted".into(), remedy });
                }
                index_start = number(&header, "index_pos").map_or(0, u64::from_le_bytes);
                unlisted_chunks = number(&header, "chunk_count").map_or(0, u32::from_le_bytes);
                Ok(())
            }
            [CHUNK_INFO] => {
                unlisted_chunks = unlisted_chunks.saturating_sub(1);
                Ok(())
            }
            _ => bag.record(&header, &data),
        };
        source.settle(outcome, lost)?;
    }
}

fn length(source: &mut Source, buffer: &mut Vec<u8>) -> Result<Option<u64>, Fault> {
    source.body(4, buffer)?;
    Ok(buffer.first_chunk().map(|bytes| u32::from_le_bytes(*bytes).into()))
}

struct Bag<'a> {
    sink: &'a mut dyn Sink,
    /// The sink's number for each connection.
    connections: HashMap<u32, usize>,
    declared: Declared,
}

impl Bag<'_> {
    /// Reads a chunk, or the front of one that is not `whole`. `lost` follows what is unread.
    fn chunk(
        &mut self,
        header: &[u8],
        data: &[u8],
        whole: bool,
        unpacked: &mut Vec<u8>,
        lost: &mut usize,
    ) -> Result<(), Flaw> {
        let size = number(header, "size").map(u32::from_le_bytes).ok_or("a chunk has no size")?;
        let size = whole.then_some(size.into());
        let (records, problem) = unpack(&text(header, "compression"), data, size, unpacked)?;
        if whole {
            problem.map_or(Ok(()), Err)?;
        }
        self.records(records, whole, lost)
    }

    fn records(&mut self, records: &[u8], whole: bool, lost: &mut usize) -> Result<(), Flaw> {
        walk(records, whole, lost, |records| {
            let (header, rest) = counted(records).filter(|(header, _)| !header.is_empty())?;
            let (data, rest) = counted(rest)?;
            Some((self.record(header, data), rest))
        })
    }

    fn record(&mut self, header: &[u8], data: &[u8]) -> Result<(), Flaw> {
        let id = || number(header, "conn").map(u32::from_le_bytes).ok_or("a record has no topic");
        match field(header, "op").ok_or("a record has no type")? {
            [MESSAGE] => {
                let id = id()?;
                let unknown = || format!("a message is on the unknown connection {id}");
                let channel = *self.connections.get(&id).ok_or_else(unknown)?;
                let time = number(header, "time").ok_or("a message has no time")?;
                let time = u64::from_le_bytes(time);
                let log_time = i64::from(time as u32) * 1_000_000_000 + (time >> 32) as i64;
                self.sink.message(channel, Message { log_time, publish_time: None, data })?;
            }
            [CONNECTION] if !self.connections.contains_key(&id()?) => {
                self.declared.add(header.len() + data.len())?;
                let schema = Schema {
                    name: text(data, "type"),
                    encoding: "ros1msg".into(),
                    data: field(data, "message_definition").unwrap_or_default().to_vec(),
                };
                let channel = Channel {
                    topic: text(header, "topic"),
                    encoding: "ros1".into(),
                    schema: Arc::new(schema),
                    latched: field(data, "latching") == Some(b"1"),
                };
                self.connections.insert(id()?, self.sink.channel(channel)?);
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn field<'a>(mut header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    loop {
        let (field, rest) = counted(header)?;
        if let Some([b'=', value @ ..]) = field.strip_prefix(name.as_bytes()) {
            return Some(value);
        }
        header = rest;
    }
}

pub(super) fn number<const N: usize>(header: &[u8], name: &str) -> Option<[u8; N]> {
    field(header, name)?.try_into().ok()
}

pub(super) fn text(header: &[u8], name: &str) -> String {
    String::from_utf8_lossy(field(header, name).unwrap_or_default()).into_owned()
}
