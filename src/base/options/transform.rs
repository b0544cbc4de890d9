//! The options of a transform, which gives the pose of one frame in another.

use super::declare::options;

options! {
    /// The frames of a transform.
    TransformOptions of "a transform";
    /// The frame in which the pose is given.
    target_frame: String = text,
    /// The frame whose pose is given.
    source_frame: String = text,
}

impl TransformOptions {
    /// The `type` of such a join.
    pub const TYPE: &str = "transform";

    /// The member that has the edges, unless another is named. An ingest writes it.
    pub const EDGES: &str = "transforms";

    /// The options of a join that a transform takes too.
    pub const JOIN_NAMES: &[&str] = &[
        "by",
        "right_by",
        "left_time",
        "right_time",
        "time_unit",
        "left_unit",
        "right_unit",
        "right_offset",
        "right_filter",
        "tolerance",
        "output",
        "prefix",
    ];
}
