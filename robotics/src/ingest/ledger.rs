//! The member `_recordings`, with a row for each topic of each recording in a group.
//!
//! It tells a later ingest which recordings are there and which member holds a topic. It also
//! keeps each schema, without which a topic of raw bytes could never be decoded.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, BooleanArray, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchIterator,
    StringArray,
};
use arrow_schema::{Fields, SchemaRef};
use lance_group::{Edit, Error, LanceGroup, Result, WriteMode};

use super::find::Source;
use super::members::{self, Member};
use super::preset::VIEW;
use super::survey::{Decoding, Recording, Stream};

/// No topic's member starts with an underscore.
const NAME: &str = "_recordings";

/// What a group held when an ingest looked at it.
pub(super) struct Ledger {
    group: Option<LanceGroup>,
    /// How to write the members that are there already. `Create` if no recording is.
    pub mode: WriteMode,
    sessions: HashSet<String>,
    /// The session with each fingerprint.
    fingerprints: HashMap<String, String>,
    /// The topic and the columns of each member.
    members: BTreeMap<String, (String, SchemaRef)>,
}

impl Ledger {
    pub async fn read(group: Option<LanceGroup>, mode: WriteMode) -> Result<Self> {
        let (sessions, fingerprints, members) = Default::default();
        let mut ledger =
            Self { group: group.clone(), mode: WriteMode::Create, sessions, fingerprints, members };
        let Some(group) = group.filter(|group| group.member(NAME).is_ok()) else {
            return Ok(ledger);
        };
        if mode == WriteMode::Create {
            return Err(Error::AlreadyExists {
                object: format!("a recording in group '{}'", group.name()),
                remedy: "use mode => 'append' or 'overwrite', or another group".into(),
            });
        }
        ledger.mode = mode;
        let mut topics = BTreeMap::new();
        for batch in group.scan(NAME).plan().await?.collect().await? {
            let column = |name: &str| {
                batch.column_by_name(name).and_then(|it| it.as_string_opt::<i32>()).ok_or_else(
                    || {
                        let problem = format!("has no text column '{name}'");
                        Error::invalid(
                            format!("member '{NAME}'"),
                            problem,
                            "ingest into another group",
                        )
                    },
                )
            };
            let pairs = |first, second| -> Result<Vec<(String, String)>> {
                let pairs = column(first)?.iter().zip(column(second)?);
                Ok(pairs.filter_map(|(a, b)| Some((a?.into(), b?.into()))).collect())
            };
            topics.extend(pairs("member", "topic")?);
            if mode == WriteMode::Append {
                ledger.sessions.extend(column("session_id")?.iter().flatten().map(String::from));
                ledger.fingerprints.extend(pairs("fingerprint", "session_id")?);
            }
        }
        for (name, topic) in topics {
            if group.member(&name).is_ok() {
                let schema = group.scan(&name).plan().await?.schema();
                ledger.members.insert(name, (topic, schema));
            }
        }
        Ok(ledger)
    }

    /// The group's version, which is 0 if there is no group.
    pub fn version(&self) -> u64 {
        self.group.as_ref().map_or(0, LanceGroup::version)
    }

    pub fn members_of(&self, topic: &str) -> impl Iterator<Item = (&str, &Fields)> {
        let members = self.members.iter().filter(move |(_, (known, _))| known == topic);
        members.map(|(name, (_, schema))| (name.as_str(), schema.fields()))
    }

    /// The names of the entries, without those of the alignment that an overwrite replaces.
    pub fn taken_names(&self) -> impl Iterator<Item = &str> {
        let names = self.group.iter().flat_map(|group| {
            let members = group.members().map(|it| it.name.as_str());
            let relationships = group.relationships().map(|it| it.name.as_str());
            members.chain(relationships).chain(group.views().map(|it| it.name.as_str()))
        });
        let replaced = self.replaced_alignment();
        names.filter(move |name| !replaced.contains(name))
    }

    /// Whether the group has the preset's view, as the user may have changed it, and it stays.
    pub fn keeps_view(&self) -> bool {
        self.mode != WriteMode::Overwrite
            && self.group.as_ref().is_some_and(|it| it.view(VIEW).is_ok())
    }

    /// The entries that an overwrite with `members` drops.
    pub fn replaced(&self, members: &[Member]) -> Vec<&str> {
        let is_stale = |name: &&str| {
            self.mode == WriteMode::Overwrite && members.iter().all(|it| it.name != *name)
        };
        let stale = self.members.keys().map(String::as_str).filter(is_stale);
        self.replaced_alignment().into_iter().chain(stale).collect()
    }

    fn replaced_alignment(&self) -> Vec<&str> {
        let group = self.group.as_ref().filter(|_| self.mode == WriteMode::Overwrite);
        let Some(view) = group.and_then(|group| group.view(VIEW).ok()) else { return Vec::new() };
        view.relationships.iter().map(String::as_str).chain([VIEW]).collect()
    }

    pub fn check_session(&self, source: &Source) -> Result<()> {
        if self.sessions.contains(&source.session_id) { Err(taken_session(source)) } else { Ok(()) }
    }

    /// Refuses a recording that is in the group or earlier in the list, by name or by content.
    pub fn check_new(&self, recordings: &[Recording]) -> Result<()> {
        let (mut sessions, mut fingerprints) = (self.sessions.clone(), self.fingerprints.clone());
        for Recording { source, fingerprint, .. } in recordings {
            let same = fingerprint
                .clone()
                .and_then(|it| fingerprints.insert(it, source.session_id.clone()));
            if let Some(session) = same {
                let problem = format!("has the same messages as session '{session}'");
                return Err(Error::invalid(
                    source.label(),
                    problem,
                    "a recording is ingested only once",
                ));
            }
            if !sessions.insert(source.session_id.clone()) {
                return Err(taken_session(source));
            }
        }
        Ok(())
    }

    /// Adds the rows for `recordings`. One without topics gets a row too.
    pub fn write(&self, edit: Edit, recordings: &[Recording], members: &[Member]) -> Result<Edit> {
        let mut rows: Vec<(&Recording, Option<&Arc<Stream>>)> = Vec::new();
        for recording in recordings {
            rows.extend(recording.streams.iter().map(|stream| (recording, Some(stream))));
            rows.extend(recording.streams.is_empty().then_some((recording, None)));
        }
        let sources = || rows.iter().map(|(recording, _)| *recording);
        let streams = || rows.iter().map(|(_, stream)| *stream);
        let channels = || streams().map(|stream| Some(&stream?.spooled.channel));
        let file =
            |it: &Recording| Some(it.source.path.file_name()?.to_string_lossy().into_owned());
        let decoded = streams().map(|it| Some(!matches!(it?.decoding, Decoding::Raw)));
        let columns: [(&str, ArrayRef); _] = [
            ("session_id", texts(sources().map(|it| Some(&it.source.session_id)))),
            ("file", texts(sources().map(file))),
            ("fingerprint", texts(sources().map(|it| it.fingerprint.as_ref()))),
            ("lost_bytes", counts(sources().map(|it| Some(it.lost_bytes)))),
            ("topic", texts(channels().map(|it| Some(&it?.topic)))),
            ("member", texts(streams().map(|it| Some(&members::holding(members, it?)?.name)))),
            ("type", texts(channels().map(|it| Some(&it?.schema.name)))),
            ("num_rows", counts(streams().map(|it| Some(it?.spooled.rows)))),
            ("time_source", texts(streams().map(|it| Some(it?.clock.source.as_str())))),
            ("latched", Arc::new(BooleanArray::from_iter(channels().map(|it| Some(it?.latched))))),
            ("decoded", Arc::new(BooleanArray::from_iter(decoded))),
            ("message_encoding", texts(channels().map(|it| Some(&it?.encoding)))),
            ("schema_encoding", texts(channels().map(|it| Some(&it?.schema.encoding)))),
            (
                "schema",
                Arc::new(LargeBinaryArray::from_iter(channels().map(|it| Some(&it?.schema.data)))),
            ),
        ];
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true)))?;
        let schema = batch.schema();
        Ok(edit.write_member(NAME, RecordBatchIterator::new([Ok(batch)], schema), self.mode))
    }
}

fn taken_session(source: &Source) -> Error {
    Error::AlreadyExists {
        object: format!("session '{}', the name of {},", source.session_id, source.label()),
        remedy: "a recording is ingested only once; if this is another, give it a session_id"
            .into(),
    }
}

pub(super) fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

pub(super) fn counts(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values.map(|value| value?.try_into().ok())))
}
