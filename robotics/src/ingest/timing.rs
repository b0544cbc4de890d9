//! The times of a topic: where its messages carry them, how regular they are, and on what clock.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, TimestampNanosecondType, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};
use xxhash_rust::xxh3::xxh3_64;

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

/// A topic that pauses for longer than this is switched on and off, and does not come in bursts.
const LONGEST_BURST_PERIOD: i64 = 1_000_000_000;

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

/// Some out of any number of values. The choice looks random, so that it falls into step with no
/// rhythm, and is the same each time.
#[derive(Clone, Default)]
pub(super) struct Sample {
    kept: Vec<i64>,
    seen: u64,
}

impl Sample {
    pub fn add(&mut self, value: i64) {
        self.seen += 1;
        if self.kept.len() < SAMPLE_SIZE {
            return self.kept.push(value);
        }
        let place = (u128::from(xxh3_64(&self.seen.to_le_bytes())) * u128::from(self.seen)) >> 64;
        if let Some(kept) = self.kept.get_mut(place as usize) {
            *kept = value;
        }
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
    pub span: Option<(i64, i64)>,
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

    /// The interval at which messages come, or bursts of them, if there is one.
    pub fn regular_period(&self) -> Option<i64> {
        self.burst_period().or_else(|| rhythm(self.intervals.kept.clone()))
    }

    /// Drivers that read a buffer publish many messages at once. Their topic spends most of its
    /// time in the short, regular pauses between those.
    fn burst_period(&self) -> Option<i64> {
        let all = &self.intervals.kept;
        let total = |intervals: &[i64]| intervals.iter().map(|it| *it as f64).sum::<f64>();
        let long = 1.5 * total(all) / all.len() as f64;
        let pauses: Vec<_> = all.iter().copied().filter(|it| *it as f64 > long).collect();
        let is_bursty = total(&pauses) >= 0.8 * total(all);
        rhythm(pauses).filter(|period| is_bursty && *period <= LONGEST_BURST_PERIOD)
    }
}

/// The median of the `intervals`, if four in five are within half of it.
fn rhythm(mut intervals: Vec<i64>) -> Option<i64> {
    let count = Some(intervals.len()).filter(|count| *count >= FEWEST_INTERVALS)?;
    let median = *intervals.select_nth_unstable(count / 2).1;
    let near = intervals.iter().filter(|it| it.abs_diff(median) <= median.unsigned_abs() / 2);
    (median > 0 && near.count() * 5 >= count * 4).then_some(median)
}
