//! Reads one recording, and sorts its messages by topic into the spool.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lance_group::{Error, Result, ResultExt};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::find::{self, Layout, Source};
use super::spool::{Block, Spool};
use super::{Ingest, datasets};
use crate::container::{self, Channel, Fault, Message, Sink};
use crate::decode::Schema;
use crate::limits;

/// A topic's messages go to the spool, and later into one batch, once they are this many bytes.
/// A block and its columns then stay in the processor's cache.
const BLOCK_BYTES: usize = 1 << 20;

/// How many bytes may wait in all topics together.
const PENDING_BYTES: usize = 32 << 20;

/// The messages of one topic and type in one recording.
pub(super) struct Spooled {
    pub channel: Channel,
    pub rows: u64,
    pub spool: Arc<Spool>,
    pub blocks: Vec<Range<u64>>,
}

/// What was read of a recording.
#[derive(Default)]
pub(super) struct Collected {
    /// The topics that are wanted, by name.
    pub topics: Vec<Spooled>,
    pub all_topics: BTreeSet<String>,
    /// A hash of every message, wanted or not. `None` if there were no messages.
    pub fingerprint: Option<String>,
    pub lost_bytes: u64,
    pub notes: Vec<String>,
}

pub(super) fn read(
    job: &Ingest,
    source: &Source,
    spool: &Arc<Spool>,
    stopped: &AtomicBool,
) -> Result<Collected> {
    let mut collector = Collector {
        job,
        spool,
        stopped,
        compressed_messages: false,
        numbers: HashMap::new(),
        topics: Vec::new(),
        pending_bytes: 0,
        messages: 0,
        hash: Xxh3::new(),
        collected: Collected::default(),
    };
    match &source.layout {
        Layout::File => collector.file(&source.path)?,
        Layout::Rosbag2(folder) => {
            collector.compressed_messages = folder.compressed_messages;
            folder.files.iter().try_for_each(|file| collector.part(file))?;
            let read = collector.messages;
            if let Some(counted) = folder.message_count.filter(|counted| *counted != read) {
                let note = format!("metadata.yaml counts {counted} messages, and {read} were read");
                collector.collected.notes.push(note);
            }
        }
        Layout::Euroc(root) => collector.tables(datasets::euroc_tables(root)?)?,
        Layout::TumRgbd => collector.tables(datasets::tum_tables(&source.path))?,
    }
    collector.flush_all()?;
    let Collector { topics, messages, hash, mut collected, .. } = collector;
    collected.fingerprint = (messages > 0).then(|| format!("xxh3:{:032x}", hash.digest128()));
    collected.topics = topics.into_iter().filter(|it| it.is_wanted).map(|it| it.spooled).collect();
    collected.topics.sort_by(|a, b| a.channel.topic.cmp(&b.channel.topic));
    Ok(collected)
}

/// Whether an entry of the option `topics` selects `topic`. The leading slash is optional.
pub(super) fn selects(pattern: &str, topic: &str) -> bool {
    let (pattern, topic) = (pattern.trim_start_matches('/'), topic.trim_start_matches('/'));
    pattern == topic || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(topic))
}

struct Collector<'a> {
    job: &'a Ingest,
    spool: &'a Arc<Spool>,
    stopped: &'a AtomicBool,
    compressed_messages: bool,
    /// Publishers and files that agree on the topic, the encoding and the schema share a number.
    numbers: HashMap<(String, String, Arc<Schema>), usize>,
    topics: Vec<Topic>,
    pending_bytes: usize,
    messages: u64,
    hash: Xxh3,
    collected: Collected,
}

struct Topic {
    spooled: Spooled,
    is_wanted: bool,
    name_hash: u64,
    pending: Block,
}

impl Collector<'_> {
    fn file(&mut self, path: &Path) -> Result<()> {
        let file = find::open(path, &self.job.context.access)?;
        let object = format!("'{}'", path.display());
        let loss = match container::read(file, self.job.recover, self) {
            Ok(loss) => loss,
            Err(fault @ Fault::Damaged { .. }) => {
                let remedy = "pass recover => true to keep every whole message";
                return Err(Error::invalid(object, fault, remedy));
            }
            Err(Fault::Unsupported { problem, remedy }) => {
                return Err(Error::invalid(object, problem, remedy));
            }
            Err(Fault::Io(error)) => return Err(error).context(|| format!("reading {object}")),
        };
        if let Some(first) = loss.first {
            self.collected.lost_bytes += loss.bytes;
            self.collected.notes.push(format!("{object} {first}; {} bytes were lost", loss.bytes));
        }
        Ok(())
    }

    /// Reads a file that a folder's metadata lists.
    fn part(&mut self, path: &Path) -> Result<()> {
        let object = format!("'{}'", path.display());
        match (path.exists(), self.job.recover) {
            (true, _) => self.file(path)?,
            (false, true) => self.collected.notes.push(format!("{object} is missing")),
            (false, false) => {
                let remedy = "put it back, or pass recover => true to go without it";
                return Err(Error::invalid(
                    object,
                    "is listed in metadata.yaml, but missing",
                    remedy,
                ));
            }
        }
        Ok(())
    }

    fn tables(&mut self, tables: Vec<datasets::Table>) -> Result<()> {
        let job = self.job;
        for table in tables {
            let note = table.read(&job.context.access, self)?;
            self.collected.notes.extend(note);
        }
        Ok(())
    }

    fn flush(&mut self, number: usize) -> io::Result<()> {
        let Topic { spooled, pending, .. } = &mut self.topics[number];
        if pending.bytes() > 0 {
            self.pending_bytes -= pending.bytes();
            spooled.blocks.push(self.spool.write(&std::mem::take(pending))?);
        }
        Ok(())
    }

    fn flush_all(&mut self) -> io::Result<()> {
        (0..self.topics.len()).try_for_each(|number| self.flush(number))
    }
}

impl Sink for Collector<'_> {
    fn channel(&mut self, channel: Channel) -> io::Result<usize> {
        let key = (channel.topic.clone(), channel.encoding.clone(), channel.schema.clone());
        let number = *self.numbers.entry(key).or_insert(self.topics.len());
        if let Some(known) = self.topics.get_mut(number) {
            known.spooled.channel.latched &= channel.latched;
            return Ok(number);
        }
        if number == limits::TOPICS {
            let limit = limits::TOPICS;
            return Err(io::Error::other(format!(
                "it is over the limit of {limit} topics; split it"
            )));
        }
        let is_selected =
            |wanted: &Vec<String>| wanted.iter().any(|it| selects(it, &channel.topic));
        self.collected.all_topics.insert(channel.topic.clone());
        self.topics.push(Topic {
            is_wanted: self.job.topics.as_ref().is_none_or(is_selected),
            name_hash: xxh3_64(channel.topic.as_bytes()),
            pending: Block::default(),
            spooled: Spooled { channel, rows: 0, spool: self.spool.clone(), blocks: Vec::new() },
        });
        Ok(number)
    }

    fn message(&mut self, number: usize, message: Message) -> io::Result<()> {
        if self.stopped.load(Ordering::Relaxed) {
            return Err(io::Error::other(Error::Cancelled));
        }
        let inflated = self.compressed_messages.then(|| inflate(message.data)).flatten();
        let message = Message { data: inflated.as_deref().unwrap_or(message.data), ..message };
        let topic = &mut self.topics[number];
        self.messages += 1;
        self.hash.update(&(topic.name_hash ^ message.log_time as u64).to_le_bytes());
        self.hash.update(&xxh3_64(message.data).to_le_bytes());
        if !topic.is_wanted {
            return Ok(());
        }
        let before = topic.pending.bytes();
        topic.pending.push(message);
        topic.spooled.rows += 1;
        self.pending_bytes += topic.pending.bytes() - before;
        if topic.pending.bytes() >= BLOCK_BYTES {
            self.flush(number)?;
        }
        if self.pending_bytes >= PENDING_BYTES { self.flush_all() } else { Ok(()) }
    }
}

/// A message that cannot be decompressed within the limit stays as it is, and so ends up raw.
fn inflate(packed: &[u8]) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    let decoder = zstd::Decoder::with_buffer(packed).ok()?;
    decoder.take(limits::RECORD_BYTES + 1).read_to_end(&mut data).ok()?;
    (data.len() as u64 <= limits::RECORD_BYTES).then_some(data)
}
