//! The member `_recordings`, with a row for each topic of each recording in a group.
//!
//! It tells a later ingest which recordings are there and which member holds a topic. It also
//! keeps each schema, without which a topic of raw bytes could never be decoded.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchIterator,
    StringArray,
};
use arrow_schema::{Fields, Schema};
use futures::FutureExt;
use lance_group::{Edit, Error, LanceGroup, Result, View, WriteMode};

use super::derive::joints;
use super::known::{Known, Session};
use super::members::{self, Member, Names};
use super::preset::VIEW;
use super::stream::Stream;
use super::survey::Recording;
use super::{derive, episodes};

/// No topic's member starts with an underscore.
const NAME: &str = "_recordings";

/// What a group held when an ingest looked at it.
#[derive(Default)]
pub(super) struct Ledger {
    group: Option<LanceGroup>,
    /// How to write the members that are there already. `Create` if no recording is.
    pub mode: WriteMode,
    /// The recordings that stay.
    pub known: Known,
    /// The topics' members, by their names.
    pub topics: BTreeMap<String, TopicMember>,
    /// The other members that ingests wrote, by the names that they would have if those were free.
    others: BTreeMap<String, OtherMember>,
}

pub(super) struct TopicMember {
    pub topic: String,
    pub is_raw: bool,
    pub fields: Fields,
    pub joint_order: Vec<String>,
}

struct OtherMember {
    name: String,
    fields: Fields,
    joint_order: Vec<String>,
}

impl Ledger {
    pub async fn read(group: Option<LanceGroup>, mode: WriteMode) -> Result<Self> {
        let mut ledger = Self { group: group.clone(), ..Self::default() };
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
        let (mut topics, mut sessions) = Default::default();
        let plan = group.scan(NAME).plan().await?;
        let columns = plan.schema().fields().clone();
        let projection: Vec<_> =
            (0..columns.len()).filter(|at| columns[*at].name() != "schema").collect();
        let mut cursor = plan.execute(&projection, group.context().resources).await?.cursor();
        while let Some(batch) = cursor.next().await? {
            take_rows(&batch, &mut topics, &mut sessions)?;
        }
        if mode == WriteMode::Append {
            sessions.into_iter().for_each(|(name, session)| ledger.known.add(name, session));
        }
        for (name, (topic, is_raw)) in topics {
            if group.member(&name).is_ok() {
                let dataset = group.dataset(&name).await?;
                let fields = Schema::from(dataset.schema()).fields;
                let joint_order = joints::last_order(&dataset, &fields).boxed().await?;
                ledger.topics.insert(name, TopicMember { topic, is_raw, fields, joint_order });
            }
        }
        for member in group.members() {
            let is_written_here =
                member.uri.trim_start_matches("./") == format!("{}.lance", member.name);
            if is_written_here && !ledger.topics.contains_key(&member.name) {
                ledger.recognize(&group, &member.name).boxed().await?;
            }
        }
        Ok(ledger)
    }

    /// Takes note of a member if it has the name and the columns of one that ingests write.
    async fn recognize(&mut self, group: &LanceGroup, name: &str) -> Result<()> {
        let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
        let wanted = numbered.map_or(name, |(wanted, _)| wanted);
        if wanted != episodes::NAME && !derive::is_name(wanted) {
            return Ok(());
        }
        let dataset = group.dataset(name).await?;
        let fields = Schema::from(dataset.schema()).fields;
        let is_ours = match wanted {
            episodes::NAME => episodes::COLUMNS.iter().all(|it| fields.find(it).is_some()),
            _ => derive::is_derived(wanted, &fields, |it| self.topics.contains_key(it)),
        };
        if !is_ours || self.others.contains_key(wanted) {
            return Ok(());
        }
        let joint_order = joints::last_order(&dataset, &fields).boxed().await?;
        self.others.insert(wanted.into(), OtherMember { name: name.into(), fields, joint_order });
        Ok(())
    }

    /// The group's version, which is 0 if there is no group.
    pub fn version(&self) -> u64 {
        self.group.as_ref().map_or(0, LanceGroup::version)
    }

    /// Whether the member that ingests call `wanted` is there, and keeps its rows.
    pub fn continues(&self, wanted: &str) -> bool {
        self.mode == WriteMode::Append && self.others.contains_key(wanted)
    }

    /// The order of the joints in the last row of the member that ingests call `wanted`.
    pub fn joint_order(&self, wanted: &str) -> &[String] {
        let known = self.others.get(wanted).filter(|_| self.continues(wanted));
        known.map_or(&[], |it| &it.joint_order)
    }

    /// The member that ingests call `wanted`, or a new one.
    pub fn derived_member(&self, wanted: &str, names: &mut Names) -> Member {
        match self.others.get(wanted) {
            Some(known) => Member::new(known.name.clone(), self.mode, Some(&known.fields)),
            None => Member::new(names.claim(wanted), WriteMode::Create, None),
        }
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

    /// The preset's view, as the user may have changed it, if the group has it and it stays.
    pub fn kept_view(&self) -> Option<&View> {
        self.group.as_ref().filter(|_| self.mode != WriteMode::Overwrite)?.view(VIEW).ok()
    }

    /// The entries that an overwrite drops, if it writes the members `written`.
    pub fn replaced(&self, written: &[&str]) -> Vec<&str> {
        let is_stale = |name: &&str| self.mode == WriteMode::Overwrite && !written.contains(name);
        let members = self.topics.keys().chain(self.others.values().map(|it| &it.name));
        let stale = members.map(String::as_str).filter(is_stale);
        self.replaced_alignment().into_iter().chain(stale).collect()
    }

    fn replaced_alignment(&self) -> Vec<&str> {
        let group = self.group.as_ref().filter(|_| self.mode == WriteMode::Overwrite);
        let Some(view) = group.and_then(|group| group.view(VIEW).ok()) else { return Vec::new() };
        view.relationships.iter().map(String::as_str).chain([VIEW]).collect()
    }

    /// Adds the rows for `recordings`. One without topics gets a row too.
    pub fn write(&self, edit: Edit, recordings: &[&Recording], members: &[Member]) -> Result<Edit> {
        let mut rows: Vec<(&Recording, Option<&Arc<Stream>>)> = Vec::new();
        for &recording in recordings {
            rows.extend(recording.streams.iter().map(|stream| (recording, Some(stream))));
            rows.extend(recording.streams.is_empty().then_some((recording, None)));
        }
        let sources = || rows.iter().map(|(recording, _)| *recording);
        let streams = || rows.iter().map(|(_, stream)| *stream);
        let channels = || streams().map(|stream| Some(&stream?.spooled.channel));
        let file =
            |it: &Recording| Some(it.source.path().file_name()?.to_string_lossy().into_owned());
        let decoded = streams().map(|it| Some(!it?.is_raw()));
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
            ("file_bytes", counts(sources().map(|it| it.source.file_bytes))),
            ("topic_fingerprint", texts(streams().map(|it| it?.spooled.fingerprint.as_ref()))),
        ];
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true)))?;
        Ok(write_batch(edit, NAME, batch, self.mode))
    }
}

/// Adds what some rows of the ledger say: each member's topic and whether it is raw, and each session.
fn take_rows(
    batch: &RecordBatch,
    topics: &mut BTreeMap<String, (String, bool)>,
    sessions: &mut BTreeMap<String, Session>,
) -> Result<()> {
    let optional = |name: &str| batch.column_by_name(name).and_then(|it| it.as_string_opt::<i32>());
    let required = |name: &str| {
        optional(name).ok_or_else(|| {
            let problem = format!("has no text column '{name}'");
            Error::invalid(format!("member '{NAME}'"), problem, "ingest into another group")
        })
    };
    let [session, member, topic, fingerprint] =
        ["session_id", "member", "topic", "fingerprint"].map(required);
    let (session, member, topic, fingerprint) = (session?, member?, topic?, fingerprint?);
    let decoded = batch.column_by_name("decoded").and_then(|it| it.as_boolean_opt());
    // The first release wrote neither of these.
    let sizes =
        batch.column_by_name("file_bytes").and_then(|it| it.as_primitive_opt::<Int64Type>());
    let hashes = optional("topic_fingerprint");
    for row in 0..batch.num_rows() {
        let text =
            |column: &StringArray| column.is_valid(row).then(|| column.value(row).to_string());
        let is_raw = decoded.is_some_and(|it| !it.value(row));
        topics.extend(text(member).zip(text(topic).map(|topic| (topic, is_raw))));
        let Some(session) = text(session) else { continue };
        let session = sessions.entry(session).or_default();
        session.fingerprint = text(fingerprint);
        session.file_bytes = sizes.filter(|it| it.is_valid(row)).map(|it| it.value(row) as u64);
        session.topics.extend(text(topic).zip(hashes.and_then(text)));
    }
    Ok(())
}

pub(super) fn write_batch(edit: Edit, name: &str, batch: RecordBatch, mode: WriteMode) -> Edit {
    let schema = batch.schema();
    members::write(edit, name, RecordBatchIterator::new([Ok(batch)], schema), mode)
}

pub(super) fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

pub(super) fn counts(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values.map(|value| value?.try_into().ok())))
}
