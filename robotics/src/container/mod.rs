//! Log files as a sequence of undecoded messages.
//!
//! MCAP files and ROS 1 bags are read once, from the front, and need no index. That is what lets a
//! file be read through whole-file compression, or up to the point where the power went.

mod bag;
mod index;
mod mcap;
mod source;
pub mod sqlite;

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use self::index::Index;
use self::source::{Input, Source, Unseekable};
use crate::decode::Schema;
use crate::limits;

/// How every zstd frame starts.
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BUFFER_BYTES: usize = 256 << 10;

/// A topic, as one publisher or one file declares it.
#[derive(Clone, Debug)]
pub struct Channel {
    pub topic: String,
    /// How the messages are serialized, such as `cdr`.
    pub encoding: String,
    pub schema: Arc<Schema>,
    /// Whether a message stands until the next one: latched in ROS 1, transient local in ROS 2.
    pub latched: bool,
}

/// One message, with times in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub log_time: i64,
    pub publish_time: Option<i64>,
    pub data: &'a [u8],
}

/// Where the contents of a file go. An error from here ends the reading, even when recovering.
pub trait Sink {
    /// Takes note of a channel, and gives the number that its messages will come with.
    fn channel(&mut self, channel: Channel) -> io::Result<usize>;

    /// Takes a message.
    fn message(&mut self, channel: usize, message: Message) -> io::Result<()>;

    /// Whether the messages of `topic` are needed. Others may come all the same.
    fn wants(&self, _topic: &str) -> bool {
        true
    }

    /// Takes an entry of the metadata record called `record`.
    fn metadata(&mut self, _record: &str, _key: &str, _value: &str) {}
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The file is cut short or corrupt, in the record that starts at `offset`.
    #[error("is damaged at offset {offset}: {problem}")]
    Damaged { offset: u64, problem: String },
    /// The database is cut short or corrupt.
    #[error("is damaged: {0}")]
    Corrupt(String),
    /// The file is of a kind that is not read.
    #[error("{problem}; {remedy}")]
    Unsupported { problem: String, remedy: &'static str },
    /// The disk or the sink failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What was left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loss {
    /// The first damage that was met.
    pub first: Option<String>,
    /// How many bytes of records were not read whole. Those in a chunk count as decompressed.
    pub bytes: u64,
    /// Whether messages that are not wanted were passed over unread.
    pub is_partial: bool,
}

/// Reads an MCAP file or a ROS 1 bag, either of which may be compressed whole with zstd.
///
/// With `recover`, damage is no error: every whole message that can be reached is kept.
pub fn read(input: impl Read, recover: bool, sink: &mut dyn Sink) -> Result<Loss, Fault> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    if input.fill_buf()?.starts_with(ZSTD_MAGIC) {
        let input = zstd::Decoder::with_buffer(input)?;
        let mut input = Unseekable(BufReader::with_capacity(BUFFER_BYTES, input));
        return read_plain(&mut input, &Index::default(), recover, sink);
    }
    read_plain(&mut Unseekable(input), &Index::default(), recover, sink)
}

/// Like [`read`] without recovery, but passes over the chunks in which the file's index lists no
/// topic that `sink` wants.
pub fn read_wanted(mut input: impl Read + Seek, sink: &mut dyn Sink) -> Result<Loss, Fault> {
    let index = Index::read(&mut input, &|topic| sink.wants(topic));
    input.rewind()?;
    match index.filter(|index| !index.unwanted.is_empty()) {
        // A large buffer would read much of what is passed over.
        Some(index) => read_plain(&mut BufReader::new(input), &index, false, sink),
        None => read(input, false, sink),
    }
}

fn read_plain(
    input: &mut dyn Input,
    index: &Index,
    recover: bool,
    sink: &mut dyn Sink,
) -> Result<Loss, Fault> {
    let mut source = Source::new(input, recover);
    let mut magic = Vec::new();
    source.read_up_to(mcap::MAGIC.len() as u64, &mut magic)?;
    let unsupported =
        |problem: &str, remedy| Err(Fault::Unsupported { problem: problem.into(), remedy });
    let outcome = if magic == mcap::MAGIC {
        mcap::read(&mut source, index, sink)
    } else if mcap::MAGIC.starts_with(&magic) || bag::MAGIC.starts_with(&magic) {
        source.read_up_to((bag::MAGIC.len() - magic.len()) as u64, &mut magic)?;
        if magic == bag::MAGIC {
            bag::read(&mut source, index, sink)
        } else if magic.len() < bag::MAGIC.len() {
            Err(source.damage("the file ends before its first record"))
        } else {
            return unsupported(
                "is a ROS bag older than version 2.0",
                "upgrade it with `rosbag fix`",
            );
        }
    } else {
        return unsupported(
            "is neither an MCAP file nor a ROS 1 bag or a SQLite bag",
            "check the path",
        );
    };
    source.finish(outcome)
}

/// Keeps the declarations of a file, which compress very well, from filling the memory.
#[derive(Default)]
struct Declared(usize);

impl Declared {
    fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.0 += bytes + size_of::<Channel>();
        if self.0 > limits::DECLARED_BYTES {
            let limit = limits::DECLARED_BYTES;
            return Err(format!("the schemas and channels are over the limit of {limit} bytes"));
        }
        Ok(())
    }
}

/// What went wrong with one record, whose offset the caller knows.
enum Flaw {
    Damage(String),
    Fatal(Fault),
}

impl From<String> for Flaw {
    fn from(problem: String) -> Self {
        Self::Damage(problem)
    }
}

impl From<&str> for Flaw {
    fn from(problem: &str) -> Self {
        Self::Damage(problem.into())
    }
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::Fatal(error.into())
    }
}
