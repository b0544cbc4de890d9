//! Members that hold the messages of a topic in a more useful form. The topic's own member keeps
//! them as they were recorded.

pub(super) mod edges;
pub(super) mod joints;
mod statics;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::UInt32Array;
use arrow_schema::Fields;
use lance_group::Result;

use super::ledger::Ledger;
use super::members::{self, Feed, Member, Names};
use super::outcome::Written;
use super::preset::Purpose;
use super::stream::{Batch, Stream};
use super::training;
use crate::limits;

/// What the name of the member with the edges of a transform tree ends in.
const TRANSFORMS: &str = "transforms";
pub(super) const BY_NAME: &str = "_by_name";
const MERGED: &str = "_merged";
const FROM_START: &str = "_from_start";

/// The fields in which a message can have its stamp.
const STAMPS: [&str; 3] = ["header", "stamp", "timestamp"];

/// How the rows of a derived member come from the messages of a stream.
#[derive(Clone)]
pub(super) enum Derivation {
    /// A row for each transform.
    Edges { is_static: bool },
    /// A row for each message, with the joints in this order.
    Joints(Arc<[String]>),
    /// A row for each message that changes a transform, with all transforms so far. With a
    /// `start`, those that only add frames get that as their log time.
    Merged { start: Option<i64> },
    /// A row for each message that differs from the last. The first gets this as its log time.
    FromStart(i64),
}

/// Turns a stream's batches, in order, into those of a derived member.
pub(super) type Deriver = Box<dyn FnMut(Batch) -> Result<Batch> + Send>;

impl Derivation {
    /// The columns that it gives in place of the message's own.
    pub fn fields(&self, stream: &Stream) -> Fields {
        match self {
            Self::Edges { .. } => edges::fields(),
            Self::Joints(_) => joints::fields(&stream.fields),
            Self::Merged { .. } | Self::FromStart(_) => stream.fields.clone(),
        }
    }

    /// How many messages make a batch. One of them may give a row with every joint or frame.
    pub fn max_rows(&self, stream: &Stream) -> usize {
        let names = match self {
            Self::Edges { .. } | Self::FromStart(_) => 0,
            Self::Joints(order) => order.iter().map(|it| it.len() + 32).sum(),
            Self::Merged { .. } => {
                stream.profile.frames.iter().flatten().map(|it| 2 * it.len() + 80).sum()
            }
        };
        ((8usize << 20) / names.max(1)).max(1)
    }

    pub fn start(&self, stream: &Stream) -> Deriver {
        let fields = stream.fields.clone();
        match self.clone() {
            Self::Edges { is_static } => Box::new(move |it| edges::rows(&it, &fields, is_static)),
            Self::Joints(order) => {
                let mut state = joints::State::new(order);
                Box::new(move |it| state.rows(it, &fields))
            }
            Self::FromStart(start) => {
                let mut state = statics::Changes::new(start);
                Box::new(move |it| state.rows(&it, &fields))
            }
            Self::Merged { start } => {
                let mut state = statics::Merged::new(start);
                Box::new(move |it| state.rows(&it, &fields))
            }
        }
    }
}

/// Whether a member that an ingest would call `wanted` has the columns of a derived one.
pub(super) fn is_derived(wanted: &str, fields: &Fields, is_topic: impl Fn(&str) -> bool) -> bool {
    let has = |name: &str| fields.find(name).is_some();
    let source =
        [BY_NAME, MERGED, FROM_START].iter().find_map(|suffix| wanted.strip_suffix(suffix));
    has(super::rows::LOG_TIME)
        && source.map_or_else(|| edges::fields().iter().all(|it| has(it.name())), is_topic)
}

/// Whether `wanted` is a name that a derived member can have.
pub(super) fn is_name(wanted: &str) -> bool {
    [TRANSFORMS, BY_NAME, MERGED, FROM_START].iter().any(|suffix| wanted.ends_with(suffix))
}

/// The members to derive from those of the topics. Some only serve a `view` that is added now, or
/// was by an earlier ingest.
pub(super) fn members(
    ledger: &Ledger,
    written: &Written,
    view: Option<Purpose>,
    names: &mut Names,
) -> Vec<Member> {
    let spans =
        written.recordings.iter().filter_map(|it| Some((&it.source.session_id, it.span()?.0)));
    let starts: HashMap<_, _> = spans.collect();
    let start = |stream: &Stream| starts.get(&stream.session_id).copied().unwrap_or(0);
    let serves = |purpose, wanted: &str| view == Some(purpose) || ledger.continues(wanted);

    let mut derived: Vec<(String, Member)> = Vec::new();
    for source in &written.topics {
        let mut add =
            |wanted: &str, streams: &[&Arc<Stream>], how: &dyn Fn(&Stream) -> Derivation| {
                for stream in streams {
                    let known = derived.iter().position(|(known, _)| known == wanted);
                    let at = known.unwrap_or_else(|| {
                        let mut member = ledger.derived_member(wanted, names);
                        let is_edges = matches!(how(stream), Derivation::Edges { .. });
                        member.stands_for = (!is_edges).then(|| source.name.clone());
                        derived.push((wanted.into(), member));
                        derived.len() - 1
                    });
                    let member = &mut derived[at].1;
                    member.add(Feed::new(stream, Some(how(stream)), &member.fields));
                }
            };
        let with = |has: fn(&Stream) -> bool| {
            source.streams().filter(move |it| it.spooled.rows > 0 && has(it)).collect::<Vec<_>>()
        };
        let [merged, from_start] = [MERGED, FROM_START].map(|end| format!("{}{end}", source.name));

        let trees = with(|it| it.profile.frames.is_some());
        if let Some(topic) = trees.first().map(|it| it.topic()) {
            let (namespace, last) = topic.rsplit_once('/').unwrap_or(("", topic));
            let is_static = last == "tf_static";
            if is_static || last == "tf" {
                let wanted = members::member_name(&format!("{namespace}/{TRANSFORMS}"));
                add(&wanted, &trees, &|_| Derivation::Edges { is_static });
            }
            if is_static && serves(Purpose::Viewing, &merged) {
                add(&merged, &trees, &|_| Derivation::Merged { start: None });
            }
            if is_static && serves(Purpose::Training, &from_start) {
                add(&from_start, &trees, &|it| Derivation::Merged { start: Some(start(it)) });
            }
        } else if ledger.continues(&from_start)
            || view == Some(Purpose::Training) && !with(training::is_calibration).is_empty()
        {
            add(&from_start, &with(|_| true), &|it| Derivation::FromStart(start(it)));
        }

        let states = with(|it| it.profile.joints.is_some());
        let wanted = format!("{}{BY_NAME}", source.name);
        if !states.is_empty() {
            let mut order = ledger.joint_order(&wanted).to_vec();
            let mut new: BTreeSet<_> =
                states.iter().flat_map(|it| &it.profile.joints).flatten().collect();
            order.iter().for_each(|known| _ = new.remove(known));
            order.extend(new.into_iter().cloned());
            if order.len() <= limits::NAMES {
                let order: Arc<[String]> = order.into();
                add(&wanted, &states, &|_| Derivation::Joints(order.clone()));
            }
        }
    }
    derived.into_iter().map(|(_, member)| member).collect()
}

/// Whether a position in the lists of `member` means different joints in different rows.
pub(super) fn has_mixed_joints(member: &Member) -> bool {
    let earlier = Some(member.earlier_joints.iter().map(String::as_str).collect::<Vec<_>>());
    let firsts = member.streams().filter_map(|it| it.profile.first_joints.as_ref());
    let orders = firsts.map(|it| joints::names(it).collect()).chain(earlier);
    let orders: BTreeSet<Vec<&str>> = orders.filter(|it: &Vec<_>| !it.is_empty()).collect();
    orders.len() > 1 || member.streams().any(|it| it.profile.has_mixed_joints)
}

/// A batch of `columns`, whose rows have the times of the messages at `rows`.
fn with_times(batch: &Batch, rows: &UInt32Array, columns: Vec<arrow_array::ArrayRef>) -> Batch {
    let rows = || rows.values().iter().map(|row| *row as usize);
    Batch {
        log_times: rows().map(|row| batch.log_times[row]).collect(),
        publish_times: rows().map(|row| batch.publish_times[row]).collect(),
        columns,
        undecoded: None,
    }
}
