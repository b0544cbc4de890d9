//! The options of estimating a clock.

use super::Offset;
use super::declare::options;

options! {
    /// What the clock of a join's right side is estimated from: `reference`, or both signals.
    ClockOptions of "a clock";
    /// The right's column that says when each row arrived.
    reference: String = text,
    /// A SQL expression over the left's columns that measures some motion.
    left_signal: String = text,
    /// A SQL expression over the right's columns that measures the same motion.
    right_signal: String = text,
    /// The largest offset between the signals that is looked for; one second by default.
    max_offset: Offset = parse,
    /// Whether a drift is fitted besides the offset, as it is by default.
    drift: bool = boolean,
}
