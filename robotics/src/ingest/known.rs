//! The recordings that a group has, and whether another is one of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use lance_group::Error;

use super::find::Source;
use super::survey::Recording;

lance_temporal::keywords! {
    /// What happens to a recording that the group has already.
    #[derive(Default)]
    pub(super) enum IfExists {
        #[default]
        Error = "error",
        Skip = "skip",
    }
}

/// What is recorded of one recording.
#[derive(Clone, Default)]
pub(super) struct Session {
    /// The size of its files.
    pub file_bytes: Option<u64>,
    /// A hash of all its messages, unless some were passed over unread.
    pub fingerprint: Option<String>,
    /// Each topic that has messages, with their hash.
    pub topics: HashSet<(String, String)>,
}

impl Session {
    pub fn of(recording: &Recording) -> Self {
        let streams = recording.streams.iter();
        let topics =
            streams.filter_map(|it| Some((it.topic().into(), it.spooled.fingerprint.clone()?)));
        Self {
            file_bytes: recording.source.file_bytes,
            fingerprint: recording.fingerprint.clone(),
            topics: topics.collect(),
        }
    }

    /// Where only a part of one was read, the topics that both have must be the same.
    fn is_same(&self, other: &Self) -> bool {
        if let (Some(own), Some(other)) = (&self.fingerprint, &other.fingerprint) {
            return own == other;
        }
        let shared = |one: &Self, other: &Self| -> HashSet<(String, String)> {
            let names: HashSet<_> = other.topics.iter().map(|(topic, _)| topic).collect();
            one.topics.iter().filter(|(topic, _)| names.contains(topic)).cloned().collect()
        };
        !self.topics.is_disjoint(&other.topics) && shared(self, other) == shared(other, self)
    }
}

/// Recordings by their names.
#[derive(Clone, Default)]
pub(super) struct Known {
    pub sessions: BTreeMap<String, Session>,
    /// The sessions that have each hash, of all messages or of a topic's.
    by_hash: HashMap<String, Vec<String>>,
}

impl Known {
    pub fn add(&mut self, name: String, session: Session) {
        for hash in session.fingerprint.iter().chain(session.topics.iter().map(|(_, hash)| hash)) {
            self.by_hash.entry(hash.clone()).or_default().push(name.clone());
        }
        self.sessions.insert(name, session);
    }

    /// Whether the name and the size of `source` are those of a session, so that it need not be read.
    pub fn has(&self, source: &Source) -> bool {
        let known = self.sessions.get(&source.session_id);
        known.is_some_and(|it| it.file_bytes.is_none() || it.file_bytes == source.file_bytes)
    }

    /// The session with the same messages.
    pub fn same_as(&self, session: &Session) -> Option<&str> {
        let hashes = session.fingerprint.iter().chain(session.topics.iter().map(|(_, hash)| hash));
        let mut names = hashes.filter_map(|hash| self.by_hash.get(hash)).flatten();
        names.find(|name| self.sessions[*name].is_same(session)).map(String::as_str)
    }

    pub fn check_name(&self, source: &Source) -> Result<(), Error> {
        if !self.sessions.contains_key(&source.session_id) {
            return Ok(());
        }
        let remedy = match self.has(source) {
            true => {
                "pass if_exists => 'skip' to pass over it, or if this is another, give it a session_id"
            }
            false => "these files have another size, so if this is another, give it a session_id",
        };
        Err(Error::AlreadyExists {
            object: format!("session '{}', the name of {},", source.session_id, source.label()),
            remedy: remedy.into(),
        })
    }

    /// The `recordings` that are new, and a name and a note for each that is skipped.
    pub fn sort_out<'a>(
        &self,
        recordings: &'a [Recording],
        if_exists: IfExists,
    ) -> Result<(Vec<&'a Recording>, Vec<Skipped>), Error> {
        let (mut known, mut new, mut skipped) = (self.clone(), Vec::new(), Vec::new());
        for recording in recordings {
            let (source, session) = (&recording.source, Session::of(recording));
            match (known.same_as(&session), if_exists) {
                (Some(same), IfExists::Error) => {
                    let problem = format!("has the same messages as session '{same}'");
                    let remedy = "a recording is ingested only once; if_exists => 'skip' passes over it, \
                         and to add topics, delete its episode first";
                    return Err(Error::invalid(source.label(), problem, remedy));
                }
                (Some(same), IfExists::Skip) => skipped.push(Skipped::new(source, same)),
                (None, IfExists::Skip) if self.has(source) => {
                    skipped.push(Skipped::new(source, &source.session_id))
                }
                (None, _) => {
                    known.check_name(source)?;
                    known.add(source.session_id.clone(), session);
                    new.push(recording);
                }
            }
        }
        Ok((new, skipped))
    }
}

/// A recording that was passed over.
#[derive(Clone)]
pub(super) struct Skipped {
    pub session_id: String,
    pub note: String,
}

impl Skipped {
    pub fn new(source: &Source, same_as: &str) -> Self {
        let note = format!("skipped: the group has it already, as session '{same_as}'");
        Self { session_id: source.session_id.clone(), note }
    }
}
