//! The options of a resampling.

use lance_temporal::{Direction, TieBreak, Tolerance, Unit};

use super::declare::{options, value_from_display};
use super::{Aggregate, Interpolate, JoinOptions, Moment, Offset, Rate, Value, Zone};
use crate::Result;

lance_temporal::keywords! {
    /// Where the values at a tick come from.
    #[derive(Default)]
    pub enum ResampleMethod {
        /// The row at or before it.
        #[default]
        Previous = "previous",
        /// The row at or after it.
        Next = "next",
        /// The closest row.
        Nearest = "nearest",
        /// Floats are interpolated, and other columns are the previous row's.
        Linear = "linear",
    }
}

lance_temporal::keywords! {
    /// What becomes of a bar without rows.
    #[derive(Default)]
    pub enum Fill {
        /// It is left out.
        #[default]
        Off = "none",
        /// Its counts are 0, and its other aggregates NULL.
        Null = "null",
        /// Its counts are 0, and its other aggregates those of the last bar with rows.
        Previous = "previous",
    }
}

options! {
    /// The options of a resampling. It needs either `every` or `rate`.
    ResampleOptions of "a resampling";
    /// The time column, or a path to a nested field.
    time: String = text,
    /// The key columns. Each key has ticks of its own.
    by: Vec<String> = texts,
    /// The unit of the time column, where it is a plain number.
    time_unit: Unit = parse,
    /// The distance between two ticks.
    every: Offset = step,
    /// Ticks per second.
    rate: Rate = parse,
    /// Where the values at a tick come from.
    method: ResampleMethod = parse,
    /// The largest distance from a tick to a row that is used for it.
    tolerance: Tolerance = parse,
    /// Which of several equally close rows is used.
    tie_break: TieBreak = parse,
    /// The rotations among the columns, as in [`JoinOptions::quaternions`].
    quaternions: Vec<String> = texts,
    /// A time that lies on the grid.
    origin: Moment = moment,
    /// No tick is earlier.
    start: Moment = moment,
    /// No tick is later.
    stop: Moment = moment,
    /// Whether each column takes its own closest value that is not NULL.
    skip_nulls: bool = boolean,
    /// What is computed over the rows from each tick up to the next, which makes it a bar.
    aggregates: Vec<Aggregate> = parse_each,
    /// What becomes of a bar without rows.
    fill: Fill = parse,
    /// The zone whose days, weeks and months the ticks follow.
    time_zone: Zone = parse,
}

impl ResampleOptions {
    /// The join of the grid with its member.
    pub(crate) fn join(&self) -> JoinOptions {
        let method = self.method.unwrap_or_default();
        JoinOptions {
            by: self.by.clone(),
            left_time: self.time.clone(),
            right_time: self.time.clone(),
            time_unit: self.time_unit,
            direction: Some(match method {
                ResampleMethod::Previous | ResampleMethod::Linear => Direction::Backward,
                ResampleMethod::Next => Direction::Forward,
                ResampleMethod::Nearest => Direction::Nearest,
            }),
            tolerance: self.tolerance,
            tie_break: self.tie_break,
            interpolate: (method == ResampleMethod::Linear).then_some(Interpolate::Linear),
            quaternions: self.quaternions.clone(),
            skip_nulls: self.skip_nulls,
            prefix: Some(String::new()),
            ..JoinOptions::default()
        }
    }
}

impl Value {
    fn step(&self, option: &str) -> Result<Offset> {
        let text = match self {
            Self::Interval { months: 0, .. } => return self.parse(option),
            Self::Interval { months, days: 0, nanos: 0 } => format!("{months}mo"),
            Self::Interval { .. } => {
                return Err(self.rejected(option, "expected either months or a fixed length"));
            }
            other => other.text(option)?,
        };
        Offset::parse_step(&text).map_err(|reason| self.rejected(option, reason))
    }

    fn moment(&self, option: &str) -> Result<Moment> {
        let Self::Timestamp(nanos) = self else { return self.parse(option) };
        let nanos = i64::try_from(*nanos).map(Moment::Timestamp);
        nanos.map_err(|_| self.rejected(option, "expected a timestamp from 1678 to 2261"))
    }
}

value_from_display!(Fill, Moment, Rate, ResampleMethod, Zone);
