//! The preset `training`: a view in which a row has only what had arrived when its base row did.

use lance_group::{Relationship, Result};

use super::members::Member;
use super::preset::{Candidate, round_up};
use super::rows::{LOG_TIME, PUBLISH_TIME, SESSION_ID, UNDECODED};
use super::stream::Stream;

pub(super) const NAME: &str = "training";

/// What marks the view as this preset's.
pub(super) const DESCRIPTION: &str = "For training: each row has only what had arrived by then.";

const CALIBRATION_TYPES: [&str; 2] = ["CameraInfo", "CameraCalibration"];

/// What the name of a latched topic has in it if the topic describes the robot.
const CALIBRATION_WORDS: [&str; 5] =
    ["calib", "camera_info", "extrinsic", "intrinsic", "robot_description"];

/// Whether a topic's first message was true before it arrived.
pub(super) fn is_calibration(stream: &Stream) -> bool {
    let is_standing = stream.spooled.channel.latched || stream.spooled.rows == 1;
    let topic = stream.topic().to_lowercase();
    let is_named_so = CALIBRATION_WORDS.iter().any(|word| topic.contains(word));
    !stream.is_raw()
        && (CALIBRATION_TYPES.contains(&stream.type_name()) || is_standing && is_named_so)
}

/// Matches the last message that had arrived. One that `is_standing` may be of any age.
pub(super) fn relationship(
    relationship: Relationship,
    candidate: &Candidate,
    is_standing: bool,
) -> Result<Relationship> {
    let relationship = relationship.with("by", SESSION_ID)?;
    let relationship = relationship.with("left_time", LOG_TIME)?.with("right_time", LOG_TIME)?;
    match candidate.regular_period.map(|it| it as f64).or(candidate.mean_period) {
        Some(period) if !is_standing => relationship.with("tolerance", round_up(2.0 * period)),
        _ => Ok(relationship),
    }
}

/// The columns of `member` that are of use, with `prefix` and quoted. The base has no prefix.
pub(super) fn columns(prefix: &str, member: &Member) -> Vec<String> {
    let is_empty = |name: &str| {
        let mut streams = member.streams().filter(|it| it.fields.find(name).is_some()).peekable();
        streams.peek().is_some() && streams.all(|it| !it.profile.has_values(&it.fields, name))
    };
    let is_useful = |name: &&String| match name.as_str() {
        SESSION_ID => prefix.is_empty(),
        // A packet is found again among those of its video by this.
        LOG_TIME => prefix.is_empty() || member.streams().any(|it| it.profile.has_packets),
        PUBLISH_TIME | UNDECODED | "header" => false,
        name => !name.contains("covariance") && !is_empty(name),
    };
    let names = member.fields.iter().map(|it| it.name()).filter(is_useful);
    names.map(|name| format!("\"{prefix}{}\"", name.replace('"', "\"\""))).collect()
}
