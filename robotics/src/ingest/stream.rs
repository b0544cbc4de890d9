//! The messages of one topic in one recording, and how they are decoded from the spool.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::LargeBinaryBuilder;
use arrow_schema::Fields;
use lance_group::Result;

use super::TimeSource;
use super::clock::Clock;
use super::collect::Spooled;
use super::profile::Profile;
use super::spool::Block;
use super::timing;
use crate::container::{Channel, Message};
use crate::decode::{Decoded, Decoder, JsonShape, Problem};

/// The messages of one topic and type in one recording, and what is known of them.
pub(super) struct Stream {
    pub session_id: String,
    pub spooled: Spooled,
    pub decoding: Decoding,
    /// Whether some messages were not decoded whole, and so are also kept as bytes.
    pub keeps_undecoded: bool,
    /// The message's own columns.
    pub fields: Fields,
    /// The time that was asked for. The clock's is another if the messages do not have it.
    pub time_source: TimeSource,
    pub clock: Clock,
    pub profile: Profile,
    pub notes: Vec<String>,
}

impl Stream {
    pub fn topic(&self) -> &str {
        &self.spooled.channel.topic
    }

    pub fn type_name(&self) -> &str {
        type_name(&self.spooled.channel)
    }

    pub fn is_raw(&self) -> bool {
        matches!(self.decoding, Decoding::Raw)
    }
}

/// The last part of the name of a channel's type.
pub(super) fn type_name(channel: &Channel) -> &str {
    channel.schema.name.rsplit(['/', '.', ':']).next().unwrap_or_default()
}

#[derive(Clone)]
pub(super) enum Decoding {
    BySchema,
    Json(JsonShape),
    Raw,
}

/// Decoded messages.
#[derive(Default)]
pub(super) struct Batch {
    pub log_times: Vec<i64>,
    pub publish_times: Vec<Option<i64>>,
    pub columns: Vec<ArrayRef>,
    /// When recovering, the bytes of the messages that were not decoded whole.
    pub undecoded: Option<ArrayRef>,
}

impl Batch {
    /// The times that `source` names, unless these messages have none.
    pub fn times(&self, source: TimeSource, fields: &Fields) -> Option<Vec<Option<i64>>> {
        match source {
            TimeSource::Header => timing::stamps(fields, &self.columns),
            TimeSource::Publish => Some(self.publish_times.clone()),
            TimeSource::Log => None,
        }
    }

    pub fn column(&self, fields: &Fields, name: &str) -> Option<&ArrayRef> {
        self.columns.get(fields.find(name)?.0)
    }
}

/// A position among spooled messages.
#[derive(Default)]
pub(super) struct Position {
    block: Block,
    blocks_read: usize,
    offset: usize,
    messages_read: u64,
}

impl Position {
    pub fn next_message(&mut self, spooled: &Spooled) -> Result<Option<Message<'_>>> {
        if self.offset == self.block.bytes() {
            let Some(place) = spooled.blocks.get(self.blocks_read) else { return Ok(None) };
            spooled.spool.read(place, &mut self.block)?;
            (self.blocks_read, self.offset) = (self.blocks_read + 1, 0);
        }
        self.messages_read += 1;
        Ok(self.block.next(&mut self.offset))
    }

    pub fn blame(&self, problem: &str) -> Problem {
        format!("message {} cannot be decoded, since {problem}", self.messages_read)
    }
}

/// How many messages were not decoded whole.
#[derive(Default)]
pub(super) struct Flaws {
    pub unknown_fields: u64,
    pub latin1: u64,
    pub undecoded: u64,
    /// Why the first message that was refused is.
    pub first: Option<Problem>,
}

/// Decodes spooled messages.
pub(super) struct Reader {
    position: Position,
    decoder: Decoder,
    /// Whether a message that cannot be decoded gives a row all the same.
    recover: bool,
    pub flaws: Flaws,
}

impl Reader {
    pub fn new(decoding: &Decoding, channel: &Channel, recover: bool) -> Result<Self, Problem> {
        let decoder = match decoding {
            Decoding::BySchema => Decoder::new(&channel.encoding, &channel.schema)?,
            Decoding::Json(shape) => Decoder::json(shape),
            Decoding::Raw => Decoder::raw(),
        };
        Ok(Self { position: Position::default(), decoder, recover, flaws: Flaws::default() })
    }

    pub fn fields(&self) -> &Fields {
        self.decoder.fields()
    }

    /// Decodes up to the end of a block. The inner error is a message that cannot be decoded.
    pub fn next_batch(
        &mut self,
        spooled: &Spooled,
        max_rows: usize,
    ) -> Result<Option<Result<Batch, Problem>>> {
        let Self { position, decoder, recover, flaws } = self;
        let (mut batch, mut kept) = (Batch::default(), recover.then(LargeBinaryBuilder::new));
        while let Some(Message { log_time, publish_time, data }) = position.next_message(spooled)? {
            batch.log_times.push(log_time);
            batch.publish_times.push(publish_time);
            let (outcome, refusal) = match decoder.push(data) {
                Err(problem) if *recover => (decoder.push_damaged(data), Some(problem)),
                other => (other, None),
            };
            if let Some(kept) = &mut kept {
                kept.append_option((outcome != Ok(Decoded::Whole)).then_some(data));
            }
            if let Some(problem) = refusal {
                flaws.first.get_or_insert_with(|| position.blame(&problem));
            }
            match outcome {
                Ok(Decoded::Whole) => {}
                Ok(Decoded::DeclaredFields) => flaws.unknown_fields += 1,
                Ok(Decoded::AsLatin1) => flaws.latin1 += 1,
                Ok(Decoded::Nothing) => flaws.undecoded += 1,
                Err(problem) => {
                    let first = flaws.first.get_or_insert_with(|| position.blame(&problem));
                    return Ok(Some(Err(first.clone())));
                }
            }
            let is_full = decoder.is_full() || batch.log_times.len() == max_rows;
            if position.offset == position.block.bytes() || is_full {
                let undecoded = kept.map(|mut kept| Arc::new(kept.finish()) as ArrayRef);
                let finished = decoder.finish();
                return Ok(Some(finished.map(|columns| Batch { columns, undecoded, ..batch })));
            }
        }
        Ok(None)
    }
}
