//! MCAP files. A record is an opcode, a length and a body, and a chunk is a record of records.
//!
//! The `mcap` crate parses messages. Records that hold text are parsed here, because it reserves
//! whatever length a text claims before it looks at the bytes that are left.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

pub(super) use ::mcap::MAGIC;
use ::mcap::records::Record;
use ::mcap::records::op::{CHANNEL, CHUNK, DATA_END, FOOTER, MESSAGE, METADATA, SCHEMA};

use super::index::Index;
use super::source::{CUT_CHUNK, Source, check_length, counted, unpack, walk};
use super::{Channel, Declared, Fault, Flaw, Message, Sink};
use crate::decode::Schema;

/// A record starts with its opcode and its length.
const PREFIX_BYTES: usize = 9;

/// Reads what follows the leading magic.
pub(super) fn read(source: &mut Source, index: &Index, sink: &mut dyn Sink) -> Result<(), Fault> {
    let (schemas, channels) = (HashMap::new(), Vec::new());
    let mut file = File { sink, schemas, channels, declared: Declared::default() };
    let (mut body, mut unpacked) = (Vec::new(), Vec::new());
    source.settle(file.records(&index.declarations, true, &mut 0), 0)?;
    loop {
        source.begin();
        let (start, crc) = (source.offset(), source.crc());
        source.body(PREFIX_BYTES as u64, &mut body)?;
        let Some((opcode, length, _)) = prefix(&body) else {
            return Err(source.damage("the file ends without a footer"));
        };
        let whole = match opcode {
            0 => return Err(source.damage("a record has the opcode 0")),
            CHUNK if index.unwanted.contains(&start) => source.pass(length).map(|()| true)?,
            CHUNK => {
                // A writer that seeks back to fill in the lengths leaves all ones until then.
                let open = length == u64::MAX;
                let length = if open { crate::limits::RECORD_BYTES } else { length };
                let whole = source.body(length, &mut body)?;
                let mut lost = body.len();
                let outcome = file.chunk(&body, whole && !open, &mut unpacked, &mut lost);
                source.settle(outcome, lost)?;
                whole
            }
            SCHEMA | CHANNEL | MESSAGE | METADATA => {
                let whole = source.body(length, &mut body)?;
                if whole {
                    source.settle(file.record(opcode, &body), PREFIX_BYTES + body.len())?;
                }
                whole
            }
            DATA_END => {
                let whole = source.body(length, &mut body)?;
                let stored = body.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
                if stored != 0 && crc.is_some_and(|crc| crc != stored) {
                    let problem =
                        "the data before it fails its checksum, so any value may be wrong";
                    source.settle(Err(problem.into()), 0)?;
                }
                whole
            }
            _ => source.skip(length)?,
        };
        if !whole {
            return Err(source.damage("the file ends inside a record"));
        }
        if opcode == FOOTER {
            source.begin();
            source.body(MAGIC.len() as u64 + 1, &mut body)?;
            return match body == MAGIC {
                true => Ok(()),
                false => Err(source.damage("the footer is not where the file ends")),
            };
        }
    }
}

struct File<'a> {
    sink: &'a mut dyn Sink,
    schemas: HashMap<u16, Arc<Schema>>,
    /// The sink's number for each channel id.
    channels: Vec<Option<usize>>,
    declared: Declared,
}

impl File<'_> {
    /// Reads a chunk, or the front of one that is not `whole`. `lost` follows what is unread.
    fn chunk(
        &mut self,
        body: &[u8],
        whole: bool,
        unpacked: &mut Vec<u8>,
        lost: &mut usize,
    ) -> Result<(), Flaw> {
        let header = ChunkHeader::parse(body);
        let header =
            header.ok_or(if whole { "a chunk's header is too long for it" } else { CUT_CHUNK })?;
        let size = whole.then_some(header.size);
        let (records, problem) = unpack(header.compression, header.records, size, unpacked)?;
        // Where bytes changed, any message may be wrong. Where they were cut, the rest are right.
        if whole {
            problem.map_or(Ok(()), Err)?;
            if header.crc != 0 && header.crc != crc32fast::hash(records) {
                *lost = records.len();
                return Err("a chunk fails its checksum".into());
            }
        }
        self.records(records, whole, lost)
    }

    fn records(&mut self, records: &[u8], whole: bool, lost: &mut usize) -> Result<(), Flaw> {
        walk(records, whole, lost, |records| {
            let (opcode, length, rest) = prefix(records).filter(|(opcode, ..)| *opcode != 0)?;
            let (record, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
            Some((self.record(opcode, record), rest))
        })
    }

    fn record(&mut self, opcode: u8, body: &[u8]) -> Result<(), Flaw> {
        match opcode {
            MESSAGE => self.message(body),
            SCHEMA => self.schema(body),
            CHANNEL => self.channel(body),
            METADATA => self.metadata(body),
            _ => Ok(()),
        }
    }

    fn metadata(&mut self, body: &[u8]) -> Result<(), Flaw> {
        const MALFORMED: &str = "a metadata record is malformed";
        let text = String::from_utf8_lossy;
        let (name, rest) = counted(body).ok_or(MALFORMED)?;
        let mut entries = counted(rest).ok_or(MALFORMED)?.0;
        while !entries.is_empty() {
            let (key, rest) = counted(entries).ok_or(MALFORMED)?;
            let (value, rest) = counted(rest).ok_or(MALFORMED)?;
            self.declared.add(name.len() + key.len() + value.len())?;
            self.sink.metadata(&text(name), &text(key), &text(value));
            entries = rest;
        }
        Ok(())
    }

    fn message(&mut self, body: &[u8]) -> Result<(), Flaw> {
        let Ok(Record::Message { header, data }) = ::mcap::parse_record(MESSAGE, body) else {
            return Err("a message is too short".into());
        };
        let (id, log_time, publish_time) =
            (header.channel_id, header.log_time, header.publish_time.try_into().ok());
        let channel = self.channels.get(usize::from(id)).copied().flatten();
        let channel = channel.ok_or_else(|| format!("a message is on the unknown channel {id}"))?;
        let log_time = log_time.try_into().or(Err("a message was logged after the year 2262"))?;
        Ok(self.sink.message(channel, Message { log_time, publish_time, data: &data })?)
    }

    /// Schemas and channels are repeated in the summary, and by some writers in every chunk.
    fn schema(&mut self, body: &[u8]) -> Result<(), Flaw> {
        let parse = || {
            let (id, rest) = short(body)?;
            let (name, rest) = string(rest)?;
            let (encoding, rest) = string(rest)?;
            Some((id, name, encoding, counted(rest)?.0))
        };
        let (id, name, encoding, data) = parse().ok_or("a schema is malformed")?;
        if let Entry::Vacant(entry) = self.schemas.entry(id) {
            self.declared.add(body.len())?;
            let schema = Schema { name: name.into(), encoding: encoding.into(), data: data.into() };
            entry.insert(Arc::new(schema));
        }
        Ok(())
    }

    fn channel(&mut self, body: &[u8]) -> Result<(), Flaw> {
        let parse = || {
            let (id, rest) = short(body)?;
            let (schema, rest) = short(rest)?;
            let (topic, rest) = string(rest)?;
            let (encoding, rest) = string(rest)?;
            Some((usize::from(id), schema, topic, encoding, is_latched(counted(rest)?.0)?))
        };
        let (id, schema, topic, encoding, latched) = parse().ok_or("a channel is malformed")?;
        if self.channels.get(id).is_some_and(Option::is_some) {
            return Ok(());
        }
        let schema: Arc<Schema> = match (schema, self.schemas.get(&schema)) {
            (0, _) => Arc::default(),
            (_, Some(schema)) => schema.clone(),
            (id, None) => return Err(format!("a channel has the unknown schema {id}").into()),
        };
        // Each topic's schema is stored, however many share it.
        self.declared.add(body.len() + schema.data.len())?;
        let channel = Channel { topic: topic.into(), encoding: encoding.into(), schema, latched };
        self.channels.resize(self.channels.len().max(id + 1), None);
        self.channels[id] = Some(self.sink.channel(channel)?);
        Ok(())
    }
}

/// Reads a channel's metadata, where the profiles `ros1` and `ros2` each have a key for this.
fn is_latched(mut metadata: &[u8]) -> Option<bool> {
    let mut latched = false;
    while !metadata.is_empty() {
        let (key, rest) = string(metadata)?;
        let (value, rest) = string(rest)?;
        latched |= match key {
            "latching" => matches!(value, "1" | "true"),
            "offered_qos_profiles" => is_transient_local(value),
            _ => false,
        };
        metadata = rest;
    }
    Some(latched)
}

/// Whether every publisher keeps its messages for late subscribers. Newer files spell the policy
/// out, and older ones give its number.
pub(super) fn is_transient_local(profiles: &str) -> bool {
    let policies = profiles.split("durability:").skip(1);
    let mut policies = policies.filter_map(|rest| rest.split_whitespace().next()).peekable();
    policies.peek().is_some()
        && policies
            .all(|it| matches!(it.trim_end_matches([',', '}', ']']), "1" | "transient_local"))
}

struct ChunkHeader<'a> {
    size: u64,
    crc: u32,
    compression: &'a str,
    /// As much of the compressed records as is there.
    records: &'a [u8],
}

impl<'a> ChunkHeader<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let (_times, rest) = body.split_first_chunk::<16>()?;
        let (size, rest) = long(rest)?;
        let (crc, rest) = rest.split_first_chunk()?;
        let (compression, rest) = string(rest)?;
        let (length, rest) = long(rest)?;
        let is_written = length > 0 && check_length("", length).is_ok();
        let records = if is_written { rest.get(..length as usize).unwrap_or(rest) } else { rest };
        Some(Self { size, crc: u32::from_le_bytes(*crc), compression, records })
    }
}

pub(super) fn prefix(bytes: &[u8]) -> Option<(u8, u64, &[u8])> {
    let (opcode, rest) = bytes.split_first()?;
    long(rest).map(|(length, rest)| (*opcode, length, rest))
}

pub(super) fn long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u64::from_le_bytes(*number), rest))
}

pub(super) fn short(bytes: &[u8]) -> Option<(u16, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u16::from_le_bytes(*number), rest))
}

pub(super) fn string(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (text, rest) = counted(bytes)?;
    Some((str::from_utf8(text).ok()?, rest))
}
