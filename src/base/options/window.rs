//! The options of a window.

use super::declare::{options, value_from_display};
use super::{Aggregate, Closed, Offset};

options! {
    /// The window around each left row, and what is computed over the right rows in it.
    WindowOptions of "a window";
    /// How far it reaches back from the left's time.
    before: Offset = parse,
    /// How far it reaches ahead.
    after: Offset = parse,
    /// Which of its ends belong to it.
    closed: Closed = parse,
    /// One for each column that is added; `count(*)` by default.
    aggregates: Vec<Aggregate> = parse_each,
    /// Whether the last row before it belongs to it.
    prevailing: bool = boolean,
}

impl WindowOptions {
    /// The options of a join that apply to a window too.
    pub const JOIN_NAMES: &[&str] = &[
        "by",
        "right_by",
        "left_time",
        "right_time",
        "time_unit",
        "left_unit",
        "right_unit",
        "right_offset",
        "prefix",
        "right_filter",
        "known_at",
        "left_known_at",
        "tie_by",
        "clock",
    ];
}

value_from_display!(Aggregate, Closed);
