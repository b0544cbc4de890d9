//! Chooses a base, and how each other topic is matched to it, from what the survey measured.

use std::cmp::Reverse;
use std::collections::HashSet;

use lance_group::{Edit, Error, Relationship, Result, View};

use super::derive::Derivation;
use super::find::Layout;
use super::members::{Member, Names};
use super::outcome::Written;
use super::rows::{LOG_TIME, SESSION_ID, TIMESTAMP};
use super::stream::Stream;
use super::survey::Recording;
use super::timing::{CLOCK_GAP, Cadence};
use super::{TimeSource, training};

/// The name of the view that a preset adds.
pub(super) const VIEW: &str = "aligned";

/// The distance within which the TUM RGB-D benchmark associates its streams.
const TUM_TOLERANCE: &str = "20ms";

/// Types whose messages are camera frames, by the last part of their names.
const CAMERA_TYPES: [&str; 4] = ["Image", "CompressedImage", "RawImage", "CompressedVideo"];

/// Types that are about the software, or that mix many things in one topic, so that the message
/// nearest to a frame means nothing.
const HOUSEKEEPING_TYPES: [&str; 9] = [
    "Log",
    "Clock",
    "ParameterEvent",
    "WriteSplitEvent",
    "DiagnosticArray",
    "MetricsMessage",
    "TFMessage",
    "tfMessage",
    "FrameTransform",
];

lance_temporal::keywords! {
    /// Which relationships and view an ingest adds. The option `preset` also takes `training`.
    #[derive(Default)]
    pub enum Preset {
        /// What suits the recording. The folders of the data sets below are recognized.
        #[default]
        Default = "default",
        /// A folder of the EuRoC MAV data set, aligned to `cam0`.
        Euroc = "euroc",
        /// A folder of the TUM RGB-D data set, aligned to `rgb`.
        TumRgbd = "tum_rgbd",
        /// None: members only.
        None = "none",
    }
}

/// What a view is made for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Viewing,
    Training,
}

/// Whether the timestamps of the topics that a view would join cannot be compared.
///
/// A latched message may be hours old, which says nothing about its clock.
pub(super) fn has_several_clocks(recording: &Recording) -> bool {
    let joined = || recording.streams.iter().filter(|it| is_joined(it) && !is_standing(it));
    let lags: Vec<_> = joined().map(|stream| stream.clock.lag).collect();
    let extremes = lags.iter().min().zip(lags.iter().max());
    extremes.is_some_and(|(least, most)| most.saturating_sub(*least) > CLOCK_GAP)
        || lags.len() > 1 && joined().any(|stream| stream.clock.jumps)
}

fn is_joined(stream: &Stream) -> bool {
    let topic = &stream.spooled.channel.topic;
    let is_housekeeping =
        HOUSEKEEPING_TYPES.contains(&stream.type_name()) && !topic.ends_with("tf_static");
    stream.spooled.rows > 0 && !is_housekeeping && !topic.ends_with("/_service_event")
}

/// Whether a message holds until the next. Not every recorder notes that `tf_static` is latched.
fn is_standing(stream: &Stream) -> bool {
    let channel = &stream.spooled.channel;
    channel.latched || channel.topic.ends_with("tf_static") || stream.spooled.rows == 1
}

/// A member, as it behaves over all its recordings.
pub(super) struct Candidate<'a> {
    pub member: &'a Member,
    is_standing: bool,
    /// The longest period that it has, if it is regular wherever it has any.
    pub regular_period: Option<i64>,
    pub mean_period: Option<f64>,
    sessions: usize,
    rows: u64,
}

impl<'a> Candidate<'a> {
    fn new(member: &'a Member, on_log_time: bool) -> Option<Self> {
        let streams: Vec<_> = member.streams().filter(|it| is_joined(it)).collect();
        let clocks = streams.iter().map(|stream| &stream.clock);
        let cadences = clocks.map(|it| if on_log_time { &it.log_cadence } else { &it.cadence });
        let cadences: Vec<&Cadence> = cadences.filter(|it| it.period().is_some()).collect();
        let periods: Option<Vec<_>> = cadences.iter().map(|it| it.regular_period()).collect();
        (!streams.is_empty()).then(|| Self {
            member,
            is_standing: streams.iter().all(|it| is_standing(it)),
            regular_period: periods.into_iter().flatten().max(),
            mean_period: cadences.iter().filter_map(|it| it.period()).reduce(f64::max),
            sessions: streams.len(),
            rows: streams.iter().map(|it| it.spooled.rows).sum(),
        })
    }

    /// Sorts the best base last: a camera, colour before depth; else the slowest regular sensor,
    /// stamped before unstamped; else the busiest topic.
    fn rank(&self) -> impl Ord + use<'a> {
        let stream = &self.member.feeds[0].stream;
        let is_camera = CAMERA_TYPES.contains(&stream.type_name()) && !self.is_standing;
        let name = self.member.name.as_str();
        let camera = is_camera
            .then(|| (!name.to_lowercase().contains("depth"), self.sessions, Reverse(name)));
        let is_decoded = !stream.is_raw();
        let is_stamped = stream.clock.source != TimeSource::Log;
        let sensor =
            self.regular_period.map(|period| (is_decoded, self.sessions, is_stamped, period));
        (camera, !self.is_standing, sensor, self.rows, Reverse(name))
    }

    fn relationship(
        &self,
        relationship: Relationship,
        clock: &str,
        is_tum: bool,
    ) -> Result<Relationship> {
        let relationship = relationship.with("by", SESSION_ID)?;
        let on =
            |it: Relationship, time: &str| it.with("left_time", time)?.with("right_time", time);
        let nearest = |it, tolerance: &str| {
            on(it, clock)?.with("direction", "nearest")?.with("tolerance", tolerance)
        };
        match (self.member.name.as_str(), self.regular_period, self.mean_period) {
            ("depth", ..) if is_tum => {
                nearest(relationship, TUM_TOLERANCE)?.with("one_to_one", true)
            }
            ("groundtruth", ..) if is_tum => nearest(relationship, TUM_TOLERANCE),
            // Its stamp may be from long before the recording, or from another clock.
            _ if self.is_standing => on(relationship, LOG_TIME),
            (_, Some(period), _) => nearest(relationship, &round_up(period as f64)),
            (_, _, Some(period)) => {
                on(relationship, clock)?.with("tolerance", round_up(2.0 * period))
            }
            _ => on(relationship, clock),
        }
    }
}

/// The member of the topic that the option `base` names, by the topic's name or its own.
pub(super) fn named_base<'a>(name: &str, members: &'a [Member]) -> Result<&'a Member> {
    let usable = || members.iter().filter(|it| it.streams().any(|it| it.spooled.rows > 0));
    let topic = |member: &'a Member| member.feeds[0].stream.topic();
    let by_topic =
        usable().find(|it| topic(it).trim_start_matches('/') == name.trim_start_matches('/'));
    by_topic.or_else(|| usable().find(|it| it.name == name)).ok_or_else(|| {
        Error::not_found(
            "base",
            name,
            "the ingested topics that have messages",
            usable().map(topic),
        )
    })
}

/// Adds the relationships and the view, if any topic can be a base.
pub(super) fn add<'a>(
    mut edit: Edit,
    written: &'a Written,
    base: Option<&str>,
    purpose: Purpose,
    names: &mut Names,
) -> Result<Edit> {
    let Written { recordings, topics, derived, .. } = written;
    let is_training = purpose == Purpose::Training;
    let on_log_time = is_training || recordings.iter().any(|it| has_several_clocks(it));
    let clock = if on_log_time { LOG_TIME } else { TIMESTAMP };
    let mut parts = recordings.iter().flat_map(|it| &it.source.parts);
    let is_tum = parts.all(|it| matches!(it.layout, Layout::TumRgbd));
    let candidates: Vec<_> =
        topics.iter().filter_map(|it| Candidate::new(it, on_log_time)).collect();
    let best = candidates.iter().max_by_key(|it| it.rank()).map(|it| it.member);
    let Some(base) = base.map(|name| named_base(name, topics)).transpose()?.or(best) else {
        return Ok(edit);
    };

    // The derived member that the view has in place of a topic's own, if any.
    let stand_in = |topic: &'a Member| {
        let suits = |it: &&Member| match it.feeds[0].derivation {
            Some(Derivation::Merged { start }) => start.is_some() == is_training,
            _ => is_training,
        };
        derived.iter().filter(|it| it.stands_for.as_ref() == Some(&topic.name)).find(suits)
    };
    let is_joints = |it: &&Member| matches!(it.feeds[0].derivation, Some(Derivation::Joints(_)));
    let left = stand_in(base).filter(is_joints).unwrap_or(base);
    let mut view = View::aligning(VIEW, &left.name, &[]);
    let (mut columns, mut useful) = (prefixed("", left), training::columns("", left));
    for candidate in candidates.iter().filter(|it| it.member.name != base.name) {
        if is_training && candidate.member.streams().all(|it| it.is_raw()) {
            continue;
        }
        let (topic, stand_in) = (&candidate.member.name, stand_in(candidate.member));
        let member = stand_in.unwrap_or(candidate.member);
        let name = names.claim(&format!("{}_to_{topic}", base.name));
        let relationship = Relationship::between(&name, &left.name, &member.name);
        let mut relationship = if is_training {
            let is_standing = candidate.is_standing || stand_in.is_some_and(|it| !is_joints(&it));
            training::relationship(relationship, candidate, is_standing)?
        } else {
            candidate.relationship(relationship, clock, is_tum)?
        };
        // The field `data_x` of `imu` would be called like the field `x` of `imu_data`.
        let mut prefix = format!("{topic}_");
        while !columns.is_disjoint(&prefixed(&prefix, member)) {
            prefix.push('_');
        }
        if prefix != format!("{}_", member.name) {
            relationship = relationship.with("prefix", prefix.as_str())?;
        }
        columns.extend(prefixed(&prefix, member));
        useful.extend(training::columns(&prefix, member));
        edit = edit.add_relationship(relationship);
        view.include.push(member.name.clone());
        view.relationships.push(name);
    }
    if is_training {
        view = view.with("columns", useful)?.with("description", training::DESCRIPTION)?;
    }
    Ok(edit.add_view(view))
}

fn prefixed(prefix: &str, member: &Member) -> HashSet<String> {
    member.fields.iter().map(|it| format!("{prefix}{}", it.name()).to_lowercase()).collect()
}

/// A length in nanoseconds, rounded up to two digits.
pub(super) fn round_up(nanos: f64) -> String {
    let nanos = nanos.clamp(1.0, 1e18).ceil() as u64;
    let step = 10u64.pow(nanos.ilog10().saturating_sub(1));
    format!("{}ns", nanos.next_multiple_of(step))
}
