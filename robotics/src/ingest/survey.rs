//! Decodes every topic once, keeping only what decides how it is stored and aligned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_schema::Fields;
use lance_group::{Error, Result};

use super::Ingest;
use super::clock::Times;
use super::collect::{self, Collected, Metadata, Spooled};
use super::definitions::{Files, Library};
use super::find::Source;
use super::profile::Profile;
use super::rows::UNDECODED;
use super::spool::Spool;
use super::stream::{Decoding, Flaws, Position, Reader, Stream};
use crate::container::Channel;
use crate::decode::{JsonShape, Problem};

/// A recording that has been read.
pub(super) struct Recording {
    pub source: Source,
    pub streams: Vec<Arc<Stream>>,
    /// A hash of all its messages. `None` if there are none, or if some were passed over unread.
    pub fingerprint: Option<String>,
    pub metadata: Metadata,
    pub lost_bytes: u64,
    pub notes: Vec<String>,
}

impl Recording {
    /// The first and the last log time of its topics.
    pub fn span(&self) -> Option<(i64, i64)> {
        let spans = self.streams.iter().filter_map(|it| it.clock.log_cadence.span);
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}

/// Reads `sources` through. This blocks. If they are `all` that were named, each entry of the option
/// `topics` must match in one of them.
pub(super) fn recordings(
    job: &Ingest,
    sources: Vec<Source>,
    all: bool,
    stopped: &AtomicBool,
) -> Result<Vec<Recording>> {
    let files = Files::list(&job.definitions, &job.context.access)?;
    let spool = Arc::new(Spool::new()?);
    let collected = sources.iter().map(|source| collect::read(job, source, &spool, stopped));
    let collected = collected.collect::<Result<Vec<_>>>()?;
    let present: BTreeSet<_> =
        collected.iter().flat_map(|it| &it.channels).map(|it| &it.topic).collect();
    for wanted in job.topics.iter().flatten().filter(|_| all) {
        if !present.iter().any(|topic| collect::selects(wanted, topic)) {
            return Err(Error::not_found("topic", wanted, "the logs", present));
        }
    }

    let survey = Survey { job, stopped };
    let shapes = survey.json_shapes(&collected)?;
    let mut recordings = Vec::new();
    for (source, collected) in sources.into_iter().zip(collected) {
        let Collected { topics, channels, fingerprint, metadata, lost_bytes, notes } = collected;
        let (mut library, mut streams) = (Library::new(&files, &channels), Vec::new());
        for spooled in topics {
            let own = &spooled.channel;
            let ways = match shapes.get(own.topic.trim_start_matches('/')) {
                Some(shape) if own.encoding == "json" => {
                    shape.clone().map(|shape| vec![(Decoding::Json(shape), own.clone())])
                }
                _ => library.schemas(own).map(|schemas| {
                    let way = |schema| (Decoding::BySchema, Channel { schema, ..own.clone() });
                    schemas.into_iter().map(way).collect()
                }),
            };
            streams.push(Arc::new(survey.stream(&source, spooled, ways)?));
        }
        recordings.push(Recording { source, streams, fingerprint, metadata, lost_bytes, notes });
    }
    Ok(recordings)
}

struct Survey<'a> {
    job: &'a Ingest,
    stopped: &'a AtomicBool,
}

/// A way to decode a topic, and its channel with the schema for that.
type Way = (Decoding, Channel);

/// What decoding a topic in one way gave.
struct Measured {
    way: Way,
    fields: Fields,
    times: Times,
    profile: Profile,
    flaws: Flaws,
}

impl Survey<'_> {
    fn check_wanted(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// A JSON topic gets one type across the recordings, so that it stays one member.
    fn json_shapes(
        &self,
        collected: &[Collected],
    ) -> Result<HashMap<String, Result<JsonShape, Problem>>> {
        let mut shapes: HashMap<_, Result<JsonShape, Problem>> = HashMap::new();
        for spooled in
            collected.iter().flat_map(|it| &it.topics).filter(|it| it.channel.encoding == "json")
        {
            let topic = spooled.channel.topic.trim_start_matches('/').to_string();
            let declared = || Ok(JsonShape::declared(&spooled.channel.schema));
            let shape = shapes.entry(topic).or_insert_with(declared);
            let mut position = Position::default();
            while let (Ok(known), Some(message)) = (&mut *shape, position.next_message(spooled)?) {
                self.check_wanted()?;
                // A message that is not JSON leaves the type as it was, and is refused again later.
                if let Err(problem) = known.observe(message.data)
                    && JsonShape::is_json(message.data)
                {
                    *shape = Err(position.blame(&problem));
                }
            }
        }
        Ok(shapes)
    }

    fn stream(
        &self,
        source: &Source,
        mut spooled: Spooled,
        ways: Result<Vec<Way>, Problem>,
    ) -> Result<Stream> {
        let mut notes = Vec::new();
        let measured = match ways.map_or_else(|it| Ok(Err(it)), |it| self.best(&spooled, it))? {
            Ok(measured) => measured,
            Err(problem) => {
                tracing::warn!("topic '{}' is kept as raw bytes: {problem}", spooled.channel.topic);
                notes.push(format!("kept as raw bytes: {problem}"));
                let raw = (Decoding::Raw, spooled.channel.clone());
                self.measure(&spooled, raw, false)?.map_err(Error::Internal)?
            }
        };
        let Measured { way: (decoding, channel), fields, times, profile, flaws } = measured;
        let keeps_undecoded =
            self.job.recover && flaws.unknown_fields + flaws.latin1 + flaws.undecoded > 0;
        notes.extend(describe(&flaws, keeps_undecoded));
        notes.extend(profile.notes());
        let is_latched = channel.latched || channel.topic.ends_with("tf_static");
        let clock = times.into_clock(self.job.time_source, is_latched, &mut notes);
        spooled.channel = channel;
        let (session_id, time_source) = (source.session_id.clone(), self.job.time_source);
        Ok(Stream {
            session_id,
            spooled,
            decoding,
            keeps_undecoded,
            fields,
            time_source,
            clock,
            profile,
            notes,
        })
    }

    /// The first way that decodes every message. When recovering, else the one that decodes most,
    /// unless that is less than half: then the schema is wrong, and not the messages.
    fn best(&self, spooled: &Spooled, ways: Vec<Way>) -> Result<Result<Measured, Problem>> {
        let (mut problem, mut flawed) = (None, BTreeMap::new());
        for way in ways {
            match self.measure(spooled, way, self.job.recover)? {
                Ok(measured) if measured.flaws.undecoded == 0 => return Ok(Ok(measured)),
                Ok(measured) if measured.flaws.undecoded <= spooled.rows / 2 => {
                    flawed.entry(measured.flaws.undecoded).or_insert(measured);
                }
                Ok(measured) => problem = problem.or(measured.flaws.first),
                Err(found) => problem = problem.or(Some(found)),
            }
        }
        Ok(flawed.into_values().next().ok_or(problem.unwrap_or_default()))
    }

    fn measure(
        &self,
        spooled: &Spooled,
        way: Way,
        recover: bool,
    ) -> Result<Result<Measured, Problem>> {
        let mut reader = match Reader::new(&way.0, &way.1, recover) {
            Ok(reader) => reader,
            Err(problem) => return Ok(Err(problem)),
        };
        let fields = reader.fields().clone();
        let (mut times, mut profile) = (Times::default(), Profile::new(&way.1, &fields));
        while let Some(batch) = reader.next_batch(spooled, usize::MAX)? {
            self.check_wanted()?;
            let batch = match batch {
                Ok(batch) => batch,
                Err(problem) if recover => return Ok(Err(problem)),
                Err(problem) => {
                    let advice = "recover => true decodes the topic if most messages can be";
                    return Ok(Err(format!("{problem}; {advice}")));
                }
            };
            times.add(&batch.log_times, batch.times(self.job.time_source, &fields));
            profile.add(&batch, &fields);
        }
        Ok(Ok(Measured { way, fields, times, profile, flaws: reader.flaws }))
    }
}

fn describe(flaws: &Flaws, keeps_undecoded: bool) -> Vec<String> {
    let first = flaws.first.as_deref().unwrap_or_default();
    let kinds = [
        (
            flaws.unknown_fields,
            "have extensions or other fields that the type does not declare".into(),
        ),
        (flaws.latin1, "have strings that are not UTF-8, which were read as Latin-1".into()),
        (flaws.undecoded, format!("could not be decoded, so their fields are NULL ({first})")),
    ];
    let bytes = match keeps_undecoded {
        true => format!("their bytes are in the column '{UNDECODED}'"),
        false => "recover => true keeps their bytes".into(),
    };
    let kinds = kinds.into_iter().filter(|(count, _)| *count > 0);
    kinds.map(|(count, what)| format!("{count} of its messages {what}, and {bytes}")).collect()
}
