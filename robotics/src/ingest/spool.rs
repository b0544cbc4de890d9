//! A temporary file that holds the messages of each topic in blocks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::container::Message;

/// Stands for a message without a publish time. Times in logs are not negative.
const NO_TIME: i64 = i64::MIN;

/// The file has no name, so it is gone however the process ends.
pub(super) struct Spool(Mutex<File>);

impl Spool {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(|file| Self(Mutex::new(file))).map_err(explain)
    }

    /// Stores a block, and gives its place.
    pub fn write(&self, block: &Block) -> io::Result<Range<u64>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&block.0).map_err(explain)?;
        Ok(start..start + block.bytes() as u64)
    }

    /// Replaces the contents of `block` with what is stored at `place`.
    pub fn read(&self, place: &Range<u64>, block: &mut Block) -> io::Result<()> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        block.0.resize((place.end - place.start) as usize, 0);
        file.seek(SeekFrom::Start(place.start))?;
        file.read_exact(&mut block.0).map_err(explain)
    }
}

fn explain(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let remedy = "set TMPDIR to a folder with room for the logs, decompressed";
    io::Error::new(
        error.kind(),
        format!("a temporary file in '{}' failed ({error}); {remedy}", folder.display()),
    )
}

/// Messages, one after the other.
#[derive(Default)]
pub(super) struct Block(Vec<u8>);

impl Block {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, message: Message) {
        for number in
            [message.log_time, message.publish_time.unwrap_or(NO_TIME), message.data.len() as i64]
        {
            self.0.extend_from_slice(&number.to_ne_bytes());
        }
        self.0.extend_from_slice(message.data);
    }

    /// The message that starts at `offset`, which is moved to the next one.
    pub fn next(&self, offset: &mut usize) -> Option<Message<'_>> {
        let mut number = || {
            let bytes = self.0.get(*offset..)?.first_chunk()?;
            *offset += bytes.len();
            Some(i64::from_ne_bytes(*bytes))
        };
        let (log_time, publish_time, length) = (number()?, number()?, number()? as usize);
        let data = self.0.get(*offset..*offset + length)?;
        *offset += length;
        Some(Message {
            log_time,
            publish_time: Some(publish_time).filter(|it| *it != NO_TIME),
            data,
        })
    }
}
