//! Reads one recording, and sorts its messages by topic into the spool.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lance_group::{Error, Result, ResultExt};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::find::{self, Layout, Part, Source};
use super::spool::{Block, Spool};
use super::{Ingest, datasets, rosbag2};
use crate::container::{self, Channel, Fault, Message, Sink, ZSTD_MAGIC, sqlite};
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
    /// A hash of the messages, if there are any.
    pub fingerprint: Option<String>,
    pub spool: Arc<Spool>,
    pub blocks: Vec<Range<u64>>,
}

/// The values in a recording's metadata, by the name of their record and their key.
pub(super) type Metadata = BTreeMap<(String, String), String>;

/// What was read of a recording.
#[derive(Default)]
pub(super) struct Collected {
    /// The topics that are wanted, by name.
    pub topics: Vec<Spooled>,
    /// All topics, wanted or not.
    pub channels: Vec<Channel>,
    /// A hash of every message, wanted or not, unless there were none or some were passed over.
    pub fingerprint: Option<String>,
    pub metadata: Metadata,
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
        is_partial: false,
        hash: Xxh3::new(),
        part_sum: 0,
        collected: Collected::default(),
    };
    let mut sums = HashMap::new();
    for part in &source.parts {
        collector.part(part)?;
        let sum = std::mem::take(&mut collector.part_sum);
        if let Some(same) = sums.insert(sum, &part.path).filter(|_| sum != 0) {
            let problem = format!("has the same messages as '{}'", same.display());
            let remedy = "name each part of a recording only once";
            return Err(Error::invalid(format!("'{}'", part.path.display()), problem, remedy));
        }
    }
    collector.flush_all()?;
    let Collector { topics, messages, is_partial, hash, mut collected, .. } = collector;
    collected.fingerprint = (messages > 0 && !is_partial).then(|| fingerprint(&hash));
    for Topic { mut spooled, hash, .. } in topics.into_iter().filter(|it| it.is_wanted) {
        spooled.fingerprint = (spooled.rows > 0).then(|| fingerprint(&hash));
        collected.topics.push(spooled);
    }
    collected.topics.sort_by(|a, b| a.channel.topic.cmp(&b.channel.topic));
    Ok(collected)
}

fn fingerprint(hash: &Xxh3) -> String {
    format!("xxh3:{:032x}", hash.digest128())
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
    /// Whether unwanted messages were passed over unread.
    is_partial: bool,
    hash: Xxh3,
    /// The sum of the hashes of the current part's messages.
    part_sum: u64,
    collected: Collected,
}

struct Topic {
    spooled: Spooled,
    is_wanted: bool,
    name_hash: u64,
    hash: Box<Xxh3>,
    pending: Block,
}

impl Collector<'_> {
    fn part(&mut self, part: &Part) -> Result<()> {
        self.compressed_messages = false;
        let folder = match &part.layout {
            Layout::File => return self.file(&part.path),
            Layout::Euroc(root) => return self.tables(datasets::euroc_tables(root)?),
            Layout::TumRgbd => return self.tables(datasets::tum_tables(&part.path)),
            Layout::Rosbag2(folder) => folder,
        };
        self.compressed_messages = folder.compressed_messages;
        let before = self.messages;
        folder.files.iter().try_for_each(|file| self.listed_file(file))?;
        let read = self.messages - before;
        if let Some(counted) = folder.message_count.filter(|it| *it != read && !self.is_partial) {
            let note = format!("metadata.yaml counts {counted} messages, and {read} were read");
            self.collected.notes.push(note);
        }
        folder.custom_data.iter().for_each(|(key, value)| self.metadata("custom_data", key, value));
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        let Ingest { context, recover, topics, .. } = self.job;
        let file = find::open(path, &context.access)?;
        let object = format!("'{}'", path.display());
        let outcome = if sqlite::is_sqlite(path).context(|| format!("reading {object}"))? {
            let mut journals = sqlite::journals(path);
            journals.try_for_each(|(_, it)| context.access.check(&it.to_string_lossy()))?;
            sqlite::read(path, *recover, self)
        } else if topics.is_some() && !recover {
            container::read_wanted(file, self)
        } else {
            container::read(file, *recover, self)
        };
        let loss = match outcome {
            Ok(loss) => loss,
            Err(fault @ (Fault::Damaged { .. } | Fault::Corrupt(_))) => {
                let remedy = "pass recover => true to keep every whole message";
                return Err(Error::invalid(object, fault, remedy));
            }
            Err(Fault::Unsupported { problem, remedy }) => {
                return Err(Error::invalid(object, problem, remedy));
            }
            Err(Fault::Io(error)) => return Err(error).context(|| format!("reading {object}")),
        };
        self.is_partial |= loss.is_partial;
        if let Some(first) = loss.first {
            tracing::warn!("{object} {first}");
            self.collected.lost_bytes += loss.bytes;
            self.collected.notes.push(format!("{object} {first}; {} bytes were lost", loss.bytes));
        }
        Ok(())
    }

    /// Reads a file that a folder's metadata lists.
    fn listed_file(&mut self, path: &Path) -> Result<()> {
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
        self.collected.channels.push(channel.clone());
        let (spool, blocks) = (self.spool.clone(), Vec::new());
        self.topics.push(Topic {
            is_wanted: self.wants(&channel.topic),
            name_hash: xxh3_64(channel.topic.as_bytes()),
            hash: Box::default(),
            pending: Block::default(),
            spooled: Spooled { channel, rows: 0, fingerprint: None, spool, blocks },
        });
        Ok(number)
    }

    fn wants(&self, topic: &str) -> bool {
        self.job.topics.as_ref().is_none_or(|wanted| wanted.iter().any(|it| selects(it, topic)))
    }

    fn metadata(&mut self, record: &str, key: &str, value: &str) {
        // rosbag2 keeps a copy of `metadata.yaml` there, of which only a part is the user's.
        if (record, key) == ("rosbag2", "serialized_metadata") {
            let custom = rosbag2::Folder::described_by(value, 1).unwrap_or_default().custom_data;
            return custom.iter().for_each(|(key, value)| self.metadata("custom_data", key, value));
        }
        self.collected.metadata.insert((record.into(), key.into()), value.into());
    }

    fn message(&mut self, number: usize, message: Message) -> io::Result<()> {
        if self.stopped.load(Ordering::Relaxed) {
            return Err(io::Error::other(Error::Cancelled));
        }
        let topic = &mut self.topics[number];
        // No CDR starts as zstd does, so a file tells even without its folder.
        let is_compressed = message.data.starts_with(ZSTD_MAGIC)
            && (self.compressed_messages || topic.spooled.channel.encoding == "cdr");
        let inflated = is_compressed.then(|| inflate(message.data)).flatten();
        let message = Message { data: inflated.as_deref().unwrap_or(message.data), ..message };
        self.messages += 1;
        let (when, what) = (topic.name_hash ^ message.log_time as u64, xxh3_64(message.data));
        let hashed = (u128::from(what) << 64 | u128::from(when)).to_le_bytes();
        self.hash.update(&hashed);
        self.part_sum = self.part_sum.wrapping_add(xxh3_64(&hashed));
        if !topic.is_wanted {
            return Ok(());
        }
        topic.hash.update(&hashed);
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
