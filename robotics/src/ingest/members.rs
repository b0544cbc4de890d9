//! Which member each stream goes into. A topic keeps its member while its fields come and go.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{Fields, SchemaRef};
use lance_group::{Edit, WriteMode};

use super::derive::Derivation;
use super::ledger::Ledger;
use super::rows::{self, Rows};
use super::stream::{Decoding, Stream};
use super::survey::Recording;
use super::{columns, preset};

/// How many bytes of a topic's name go into its member's.
const NAME_BYTES: usize = 100;

/// The rows that one stream adds to a member.
#[derive(Clone)]
pub(super) struct Feed {
    pub stream: Arc<Stream>,
    pub derivation: Option<Derivation>,
    pub schema: SchemaRef,
}

impl Feed {
    /// Rows for a member that has the columns `known` so far.
    pub fn new(stream: &Arc<Stream>, derivation: Option<Derivation>, known: &Fields) -> Self {
        let schema = rows::schema(stream, derivation.as_ref(), known);
        Self { stream: stream.clone(), derivation, schema }
    }

    fn widen(&self, known: &Fields) -> Option<Fields> {
        let is_json = matches!(self.stream.decoding, Decoding::Json(_));
        columns::widened(known, self.schema.fields(), is_json)
    }
}

pub(super) struct Member {
    pub name: String,
    pub mode: WriteMode,
    /// The columns that it has before this ingest, and after.
    pub earlier_fields: Fields,
    pub fields: Fields,
    /// The joints in its last row before this ingest.
    pub earlier_joints: Vec<String>,
    /// In the order of the recordings.
    pub feeds: Vec<Feed>,
    /// The member that has the same topic with columns that do not fit.
    pub sibling: Option<String>,
    /// For a derived member, the one whose rows it has in another form.
    pub stands_for: Option<String>,
}

impl Member {
    /// `fields` are the columns that it has in the group, if it is there.
    pub fn new(name: String, mode: WriteMode, fields: Option<&Fields>) -> Self {
        let fields = fields.filter(|_| mode == WriteMode::Append).cloned().unwrap_or_default();
        let (earlier_joints, feeds, sibling, stands_for) = Default::default();
        Self {
            name,
            mode,
            earlier_fields: fields.clone(),
            fields,
            earlier_joints,
            feeds,
            sibling,
            stands_for,
        }
    }

    pub fn streams(&self) -> impl Iterator<Item = &Arc<Stream>> {
        self.feeds.iter().map(|feed| &feed.stream)
    }

    pub fn feed_of(&self, stream: &Arc<Stream>) -> Option<&Feed> {
        self.feeds.iter().find(|feed| Arc::ptr_eq(&feed.stream, stream))
    }

    /// If the rows do not fit the member's columns, writing them says so.
    pub fn add(&mut self, feed: Feed) {
        self.fields = feed.widen(&self.fields).unwrap_or_else(|| self.fields.clone());
        self.feeds.push(feed);
    }

    pub fn write(&self, mut edit: Edit) -> Edit {
        for (at, feeds) in self.feeds.chunk_by(|a, b| a.schema == b.schema).enumerate() {
            let mode = if at == 0 { self.mode } else { WriteMode::Append };
            edit = write(edit, &self.name, Rows::new(feeds), mode);
        }
        edit
    }
}

/// Writes a member. An append may add columns, and leave out others.
pub(super) fn write(
    edit: Edit,
    name: &str,
    rows: impl arrow_array::RecordBatchReader + Send + 'static,
    mode: WriteMode,
) -> Edit {
    match mode {
        WriteMode::Append => edit.append_widening(name, rows),
        _ => edit.write_member(name, rows, mode),
    }
}

/// The names in a group. They are compared without case, as some file systems do.
pub(super) struct Names(HashSet<String>);

impl Names {
    pub fn of(ledger: &Ledger) -> Self {
        Self(ledger.taken_names().chain([preset::VIEW]).map(str::to_lowercase).collect())
    }

    /// Takes `wanted`, or the first of `wanted_2`, `wanted_3` and so on that is free.
    pub fn claim(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_string(), 1);
        while !self.0.insert(name.to_lowercase()) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }
}

/// A member that a topic's streams can go into.
struct Place<'a> {
    member: Member,
    /// The topic as the member's first stream spelled it.
    topic: &'a str,
    /// Whether it holds undecoded messages. `None` while an overwrite has put nothing in it.
    is_raw: Option<bool>,
}

impl Place<'_> {
    /// The rows of `stream`, if they can go here.
    fn fit(&self, stream: &Arc<Stream>) -> Option<Feed> {
        let Member { fields, feeds, .. } = &self.member;
        let feed = Feed::new(stream, None, fields);
        // A recording that has both `tank` and `/tank` has two topics.
        let is_other = |last: &Feed| {
            last.stream.session_id == stream.session_id && last.stream.topic() != stream.topic()
        };
        // Messages that have no field in common are different things.
        let own =
            |fields: &Fields| fields.iter().skip(rows::OWN_COLUMNS).cloned().collect::<Fields>();
        let (old, new) = (own(fields), own(feed.schema.fields()));
        let is_related =
            old.is_empty() || new.is_empty() || new.iter().any(|it| old.find(it.name()).is_some());
        let is_json = matches!(stream.decoding, Decoding::Json(_));
        let fits = self.is_raw.is_none_or(|is_raw| is_raw == stream.is_raw())
            && !feeds.last().is_some_and(is_other)
            && (is_related || is_json)
            && feed.widen(fields).is_some();
        fits.then_some(feed)
    }
}

/// The members of the topics.
pub(super) fn assign(ledger: &Ledger, recordings: &[&Recording], names: &mut Names) -> Vec<Member> {
    let mut places: Vec<Place> = Vec::new();
    for (name, known) in &ledger.topics {
        let mut member = Member::new(name.clone(), ledger.mode, Some(&known.fields));
        if ledger.mode == WriteMode::Append {
            member.earlier_joints.clone_from(&known.joint_order);
        }
        let is_raw = (ledger.mode == WriteMode::Append).then_some(known.is_raw);
        places.push(Place { member, topic: &known.topic, is_raw });
    }
    // ROS 1 resolves `tank` to `/tank`, but records a topic as it was spelled.
    let mut by_topic: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, place) in places.iter().enumerate() {
        by_topic.entry(place.topic.trim_start_matches('/')).or_default().push(at);
    }
    let mut order = Vec::new();
    for stream in recordings.iter().flat_map(|recording| &recording.streams) {
        let topic = stream.topic();
        let siblings = by_topic.entry(topic.trim_start_matches('/')).or_default();
        let fitting = siblings.iter().filter_map(|at| Some((*at, places[*at].fit(stream)?)));
        let best = fitting.min_by_key(|(at, _)| places[*at].topic != topic);
        let (at, feed) = best.unwrap_or_else(|| {
            let member = Member::new(names.claim(&member_name(topic)), WriteMode::Create, None);
            places.push(Place { member, topic, is_raw: None });
            siblings.push(places.len() - 1);
            (places.len() - 1, Feed::new(stream, None, &Fields::empty()))
        });
        let mut same = siblings.iter().map(|at| &places[*at]).filter(|it| it.is_raw.is_some());
        let first = same.next().map(|it| it.member.name.clone());
        let place = &mut places[at];
        if place.member.feeds.is_empty() {
            place.member.sibling = first.filter(|first| *first != place.member.name);
            order.push(at);
        }
        place.is_raw = Some(stream.is_raw());
        place.member.add(feed);
    }
    let mut members: Vec<_> = places.into_iter().map(|place| Some(place.member)).collect();
    order.into_iter().filter_map(|at| members[at].take()).collect()
}

/// The member that `stream` went into.
pub(super) fn holding<'a>(members: &'a [Member], stream: &Arc<Stream>) -> Option<&'a Member> {
    members.iter().find(|member| member.feed_of(stream).is_some())
}

/// The letters and digits of a topic, in words joined by `_`. Nothing else can reach a path.
pub(super) fn member_name(topic: &str) -> String {
    let words = topic.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    name.truncate(name.floor_char_boundary(NAME_BYTES));
    if name.is_empty() { "topic".into() } else { name }
}
