//! The times of a topic: where its messages carry them, how regular they are, and on what clock.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, TimestampNanosecondType, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};

lance_temporal::keywords! {
    /// What the column `timestamp` holds. A topic without that time gets its log time.
    #[derive(Default)]
    pub enum TimeSource {
        /// The stamp inside the message.
        #[default]
        Header = "header",
        /// When the recorder received the message.
        Log = "log",
        /// When the message was sent.
        Publish = "publish",
    }
}

/// Times that are further apart than any delay in a robot are on different clocks.
pub(super) const CLOCK_GAP: i64 = 5_000_000_000;

/// The most values that a [`Sample`] keeps.
const SAMPLE_SIZE: usize = 4096;

/// The fewest intervals that can show a rhythm.
const FEWEST_INTERVALS: usize = 3;

/// The stamps in messages: `header.stamp`, or a time called `timestamp` or `stamp`.
pub(super) fn stamps(fields: &Fields, columns: &[ArrayRef]) -> Option<Vec<Option<i64>>> {
    let column = |name: &str| fields.find(name).map(|(at, _)| &columns[at]);
    let header = column("header").and_then(|it| it.as_struct_opt()?.column_by_name("stamp"));
    [header, column("timestamp"), column("stamp")].into_iter().flatten().find_map(times)
}

/// A column of times, or of structs with seconds and nanoseconds.
fn times(column: &ArrayRef) -> Option<Vec<Option<i64>>> {
    if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
        return Some(times.iter().collect());
    }
    let parts = column.as_struct_opt()?;
    let part = |names: &[&str]| integers(names.iter().find_map(|it| parts.column_by_name(it))?);
    let seconds = part(&["sec", "secs", "seconds"])?;
    let nanos = part(&["nsec", "nsecs", "nanosec", "nanos"])?;
    let time = |(seconds, nanos): (Option<i64>, Option<i64>)| {
        seconds?.checked_mul(1_000_000_000)?.checked_add(nanos.unwrap_or(0))
    };
    Some(seconds.into_iter().zip(nanos).map(time).collect())
}

fn integers(column: &ArrayRef) -> Option<Vec<Option<i64>>> {
    fn widen<T: TryInto<i64>>(values: impl IntoIterator<Item = Option<T>>) -> Vec<Option<i64>> {
        values.into_iter().map(|value| value?.try_into().ok()).collect()
    }
    Some(match column.data_type() {
        DataType::Int32 => widen(column.as_primitive::<Int32Type>()),
        DataType::Int64 => widen(column.as_primitive::<Int64Type>()),
        DataType::UInt32 => widen(column.as_primitive::<UInt32Type>()),
        DataType::UInt64 => widen(column.as_primitive::<UInt64Type>()),
        _ => return None,
    })
}

/// The stamp, unless the publisher left it unset. Zero is a real time at the start of a simulation.
pub(super) fn if_set(stamp: Option<i64>, log_time: i64) -> Option<i64> {
    stamp.filter(|stamp| *stamp != 0 || log_time < CLOCK_GAP)
}

/// Evenly spaced values out of any number of them.
#[derive(Clone, Default)]
pub(super) struct Sample {
    kept: Vec<i64>,
    seen: u64,
    /// One value in two to this power is kept.
    thinning: u32,
}

impl Sample {
    pub fn add(&mut self, value: i64) {
        if self.seen.trailing_zeros() >= self.thinning {
            if self.kept.len() == SAMPLE_SIZE {
                self.kept = self.kept.iter().copied().step_by(2).collect();
                self.thinning += 1;
            }
            self.kept.push(value);
        }
        self.seen += 1;
    }

    pub fn percentile(&self, percent: usize) -> Option<i64> {
        let (mut values, last) = (self.kept.clone(), self.kept.len().checked_sub(1)?);
        Some(*values.select_nth_unstable((last * percent).div_ceil(100)).1)
    }
}

/// The intervals between the messages of a topic, on one clock.
#[derive(Clone, Default)]
pub(super) struct Cadence {
    intervals: Sample,
    previous: Option<i64>,
    /// The earliest and the latest time.
    span: Option<(i64, i64)>,
}

impl Cadence {
    pub fn add(&mut self, time: i64) {
        if let Some(previous) = self.previous.replace(time) {
            self.intervals.add(time.saturating_sub(previous).saturating_abs());
        }
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }

    /// The mean interval in nanoseconds, if time passes at all.
    pub fn period(&self) -> Option<f64> {
        let (first, last) = self.span.filter(|(first, last)| first < last)?;
        Some(last.abs_diff(first) as f64 / self.intervals.seen as f64)
    }

    /// The median interval, if four in five are within half of it.
    pub fn regular_period(&self) -> Option<i64> {
        let (kept, median) = (&self.intervals.kept, self.intervals.percentile(50)?);
        let near =
            kept.iter().filter(|it| it.abs_diff(median) <= median.unsigned_abs() / 2).count();
        (median > 0 && kept.len() >= FEWEST_INTERVALS && near * 5 >= kept.len() * 4)
            .then_some(median)
    }
}
