//! Which member each stream goes into. A member holds one topic with one set of columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, SchemaRef};
use lance_group::WriteMode;

use super::ledger::Ledger;
use super::survey::{Recording, Stream};
use super::{preset, rows};

/// How many bytes of a topic's name go into its member's.
const NAME_BYTES: usize = 100;

pub(super) struct Member {
    pub name: String,
    pub mode: WriteMode,
    pub schema: SchemaRef,
    /// At least one, in the order of the recordings.
    pub streams: Vec<Arc<Stream>>,
    /// The member that has the same topic with other columns.
    pub sibling: Option<String>,
}

/// The names in a group. They are compared without case, as some file systems do.
pub(super) struct Names(HashSet<String>);

impl Names {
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

/// The members to write, and the names that are taken once they are.
pub(super) fn assign(ledger: &Ledger, recordings: &[Recording]) -> (Vec<Member>, Names) {
    let mut names =
        Names(ledger.taken_names().chain([preset::VIEW]).map(str::to_lowercase).collect());
    let mut members: Vec<Member> = Vec::new();
    let mut by_topic: HashMap<&str, Vec<usize>> = HashMap::new();
    for stream in recordings.iter().flat_map(|recording| &recording.streams) {
        let (topic, schema) = (stream.spooled.channel.topic.as_str(), rows::schema(stream));
        let siblings = by_topic.entry(topic).or_default();
        if let Some(at) = siblings.iter().find(|at| members[**at].schema == schema) {
            members[*at].streams.push(stream.clone());
            continue;
        }
        let is_free = |name: &str| siblings.iter().all(|at| members[*at].name != name);
        let fits =
            |fields: &Fields| ledger.mode != WriteMode::Append || is_alike(fields, schema.fields());
        let known = ledger.members_of(topic).find(|(name, fields)| is_free(name) && fits(fields));
        let (name, mode) = match known {
            Some((name, _)) => (name.to_string(), ledger.mode),
            None => (names.claim(&member_name(topic)), WriteMode::Create),
        };
        let earlier = ledger
            .members_of(topic)
            .map(|(name, _)| name)
            .filter(|_| ledger.mode == WriteMode::Append);
        let sibling = earlier.chain(siblings.iter().map(|at| &*members[*at].name)).next();
        let sibling = sibling.filter(|sibling| *sibling != name).map(String::from);
        siblings.push(members.len());
        members.push(Member { name, mode, schema, streams: vec![stream.clone()], sibling });
    }
    (members, names)
}

/// The member that `stream` went into.
pub(super) fn holding<'a>(members: &'a [Member], stream: &Arc<Stream>) -> Option<&'a Member> {
    members.iter().find(|member| member.streams.iter().any(|it| Arc::ptr_eq(it, stream)))
}

/// The letters and digits of a topic, in words joined by `_`. Nothing else can reach a path.
fn member_name(topic: &str) -> String {
    let words = topic.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    name.truncate(name.floor_char_boundary(NAME_BYTES));
    if name.is_empty() { "topic".into() } else { name }
}

/// Whether the columns that a member is read with are those of `new`, where blobs are structs.
fn is_alike(read: &Fields, new: &Fields) -> bool {
    fn same_type(read: &Field, new: &Field) -> bool {
        use DataType::*;
        match (read.data_type(), new.data_type()) {
            (LargeBinary, Struct(_)) => new.extension_type_name().is_some(),
            (Struct(read), Struct(new)) => is_alike(read, new),
            (List(read), List(new)) => same_type(read, new),
            (FixedSizeList(read, a), FixedSizeList(new, b)) => a == b && same_type(read, new),
            (read, new) => read == new,
        }
    }
    read.len() == new.len()
        && read.iter().zip(new).all(|(read, new)| read.name() == new.name() && same_type(read, new))
}
