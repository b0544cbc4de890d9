//! Decodes every topic once, keeping only what decides how it is stored and aligned.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::ArrayRef;
use arrow_schema::Fields;
use lance_group::{Error, Result};

use super::collect::{self, Spooled};
use super::find::Source;
use super::spool::{Block, Spool};
use super::timing::{self, CLOCK_GAP, Cadence, Sample};
use super::{Ingest, TimeSource};
use crate::container::{Channel, Message};
use crate::decode::{Decoder, JsonShape, Problem};

/// A recording that has been read.
pub(super) struct Recording {
    pub source: Source,
    pub streams: Vec<Arc<Stream>>,
    pub fingerprint: Option<String>,
    pub lost_bytes: u64,
    pub notes: Vec<String>,
}

/// The messages of one topic and type in one recording, and what is known of them.
pub(super) struct Stream {
    pub session_id: String,
    pub spooled: Spooled,
    pub decoding: Decoding,
    /// The message's own columns.
    pub fields: Fields,
    pub clock: Clock,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Decoding {
    BySchema,
    Json(JsonShape),
    Raw,
}

/// What a stream's `timestamp` is.
#[derive(Default)]
pub(super) struct Clock {
    pub source: TimeSource,
    /// How far it is behind the log time, typically.
    pub lag: i64,
    pub cadence: Cadence,
    pub log_cadence: Cadence,
}

impl Clock {
    /// Whether the log time can stand in for a stamp that is not set.
    pub fn is_near_log_time(&self) -> bool {
        self.lag.saturating_abs() <= CLOCK_GAP
    }
}

impl Decoding {
    pub fn decoder(&self, channel: &Channel) -> Result<Decoder, Problem> {
        match self {
            Self::BySchema => Decoder::new(&channel.encoding, &channel.schema),
            Self::Json(shape) => Ok(Decoder::json(shape)),
            Self::Raw => Ok(Decoder::raw()),
        }
    }
}

/// Decoded messages.
#[derive(Default)]
pub(super) struct Batch {
    pub log_times: Vec<i64>,
    pub publish_times: Vec<Option<i64>>,
    pub columns: Vec<ArrayRef>,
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
    fn next_message(&mut self, spooled: &Spooled) -> Result<Option<Message<'_>>> {
        if self.offset == self.block.bytes() {
            let Some(place) = spooled.blocks.get(self.blocks_read) else { return Ok(None) };
            spooled.spool.read(place, &mut self.block)?;
            (self.blocks_read, self.offset) = (self.blocks_read + 1, 0);
        }
        self.messages_read += 1;
        Ok(self.block.next(&mut self.offset))
    }

    /// Decodes up to the end of a block. The inner error is a message that cannot be decoded.
    pub fn next_batch(
        &mut self,
        spooled: &Spooled,
        decoder: &mut Decoder,
    ) -> Result<Option<Result<Batch, Problem>>> {
        let mut batch = Batch::default();
        while let Some(message) = self.next_message(spooled)? {
            batch.log_times.push(message.log_time);
            batch.publish_times.push(message.publish_time);
            if let Err(problem) = decoder.push(message.data) {
                return Ok(Some(Err(self.blame(&problem))));
            }
            if self.offset == self.block.bytes() || decoder.is_full() {
                return Ok(Some(decoder.finish().map(|columns| Batch { columns, ..batch })));
            }
        }
        Ok(None)
    }

    fn blame(&self, problem: &str) -> Problem {
        format!("message {} cannot be decoded, since {problem}", self.messages_read)
    }
}

/// Reads `sources` through. This blocks.
pub(super) fn recordings(
    job: &Ingest,
    sources: Vec<Source>,
    stopped: &AtomicBool,
) -> Result<Vec<Recording>> {
    let spool = Arc::new(Spool::new()?);
    let collected = sources.iter().map(|source| collect::read(job, source, &spool, stopped));
    let collected = collected.collect::<Result<Vec<_>>>()?;
    let present: BTreeSet<_> = collected.iter().flat_map(|it| &it.all_topics).collect();
    for wanted in job.topics.iter().flatten() {
        if !present.iter().any(|topic| collect::selects(wanted, topic)) {
            return Err(Error::not_found("topic", wanted, "the logs", present));
        }
    }

    // A JSON topic gets one type across the recordings, so that it stays one member.
    let mut shapes: HashMap<String, Result<JsonShape, Problem>> = HashMap::new();
    for spooled in
        collected.iter().flat_map(|it| &it.topics).filter(|it| it.channel.encoding == "json")
    {
        let declared = || Ok(JsonShape::declared(&spooled.channel.schema));
        let shape = shapes.entry(spooled.channel.topic.clone()).or_insert_with(declared);
        let mut position = Position::default();
        while let (Ok(known), Some(message)) = (&mut *shape, position.next_message(spooled)?) {
            check_wanted(stopped)?;
            if let Err(problem) = known.observe(message.data) {
                *shape = Err(position.blame(&problem));
            }
        }
    }

    let mut recordings = Vec::new();
    for (source, collected) in sources.into_iter().zip(collected) {
        let mut streams = Vec::new();
        for spooled in collected.topics {
            let decoding = match shapes.get(&spooled.channel.topic) {
                Some(shape) if spooled.channel.encoding == "json" => {
                    shape.clone().map(Decoding::Json)
                }
                _ => Ok(Decoding::BySchema),
            };
            streams.push(Arc::new(stream(job, &source, spooled, decoding, stopped)?));
        }
        let collect::Collected { fingerprint, lost_bytes, notes, .. } = collected;
        recordings.push(Recording { source, streams, fingerprint, lost_bytes, notes });
    }
    Ok(recordings)
}

fn check_wanted(stopped: &AtomicBool) -> Result<()> {
    if stopped.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
}

fn stream(
    job: &Ingest,
    source: &Source,
    spooled: Spooled,
    decoding: Result<Decoding, Problem>,
    stopped: &AtomicBool,
) -> Result<Stream> {
    let attempt = |decoding| measure(&spooled, decoding, job.time_source, stopped);
    let outcome = match decoding {
        Ok(decoding) => attempt(decoding)?,
        Err(problem) => Err(problem),
    };
    let mut notes = Vec::new();
    let (decoding, fields, times) = match outcome {
        Ok(measured) => measured,
        Err(problem) => {
            notes.push(format!("kept as raw bytes: {problem}"));
            attempt(Decoding::Raw)?.map_err(Error::Internal)?
        }
    };
    let clock = times.into_clock(job.time_source, &mut notes);
    Ok(Stream { session_id: source.session_id.clone(), spooled, decoding, fields, clock, notes })
}

fn measure(
    spooled: &Spooled,
    decoding: Decoding,
    source: TimeSource,
    stopped: &AtomicBool,
) -> Result<Result<(Decoding, Fields, Times), Problem>> {
    let mut decoder = match decoding.decoder(&spooled.channel) {
        Ok(decoder) => decoder,
        Err(problem) => return Ok(Err(problem)),
    };
    let (mut position, mut times) = (Position::default(), Times::default());
    while let Some(batch) = position.next_batch(spooled, &mut decoder)? {
        check_wanted(stopped)?;
        match batch {
            Ok(batch) => times.add(&batch.log_times, batch.times(source, decoder.fields())),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok((decoding, decoder.fields().clone(), times)))
}

/// The log times of a stream, and the stamps that are wanted instead.
#[derive(Default)]
struct Times {
    log: Cadence,
    stamps: Cadence,
    lags: Sample,
    has_stamps: bool,
    has_nonzero_stamps: bool,
    unset: u64,
}

impl Times {
    fn add(&mut self, log_times: &[i64], stamps: Option<Vec<Option<i64>>>) {
        log_times.iter().for_each(|time| self.log.add(*time));
        self.has_stamps |= stamps.is_some();
        for (stamp, log_time) in stamps.into_iter().flatten().zip(log_times) {
            match timing::if_set(stamp, *log_time) {
                Some(stamp) => {
                    self.stamps.add(stamp);
                    self.lags.add(log_time.saturating_sub(stamp));
                    self.has_nonzero_stamps |= stamp != 0;
                }
                None => self.unset += 1,
            }
        }
    }

    fn into_clock(self, source: TimeSource, notes: &mut Vec<String>) -> Clock {
        if !self.has_nonzero_stamps {
            if self.has_stamps {
                notes.push(format!(
                    "its {source} times are all zero or missing, so timestamp is the log time"
                ));
            }
            let (cadence, log_cadence) = (self.log.clone(), self.log);
            return Clock { source: TimeSource::Log, lag: 0, cadence, log_cadence };
        }
        let lag = self.lags.percentile(50).unwrap_or(0);
        let clock = Clock { source, lag, cadence: self.stamps, log_cadence: self.log };
        if !clock.is_near_log_time() {
            let side = if lag > 0 { "behind" } else { "ahead of" };
            let seconds = lag.unsigned_abs() / 1_000_000_000;
            notes.push(format!("its {source} times are {seconds} s {side} the log time"));
        } else if self.unset > 0 {
            notes.push(format!(
                "{} messages without a {source} time got their log time",
                self.unset
            ));
        }
        clock
    }
}
