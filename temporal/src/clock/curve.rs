//! Samples as a curve of straight pieces, which can be averaged over any span.

use super::{NANOS_PER_SECOND, median};

/// Samples that are more periods apart than this have a gap between them.
const GAP_PERIODS: f64 = 5.0;

pub(super) struct Curve {
    /// Ordered and distinct, in seconds. There are at least two.
    times: Vec<f64>,
    values: Vec<f64>,
    /// Up to each sample, the area under the curve and the number of gaps.
    areas: Vec<f64>,
    gaps: Vec<u32>,
    /// The usual time between two samples.
    pub period: f64,
}

impl Curve {
    /// The curve through `samples`, whose nanoseconds become seconds since `zero`.
    pub fn new(mut samples: Vec<(i64, f64)>, zero: i64) -> Option<Self> {
        samples.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let seconds = |time: i64| time.saturating_sub(zero) as f64 / NANOS_PER_SECOND;
        samples.dedup_by_key(|sample| seconds(sample.0));
        // Without its level, a signal that is still is exactly zero.
        let level = samples.first()?.1;
        let (times, values): (Vec<f64>, Vec<f64>) =
            samples.into_iter().map(|(time, value)| (seconds(time), value - level)).unzip();
        let period = median(&mut Vec::from_iter(times.windows(2).map(|it| it[1] - it[0])))?;
        let (mut areas, mut gaps) = (vec![0.0], vec![0]);
        for at in 1..times.len() {
            let length = times[at] - times[at - 1];
            let is_gap = length > GAP_PERIODS * period;
            let area = if is_gap { 0.0 } else { length * (values[at] + values[at - 1]) / 2.0 };
            areas.push(areas[at - 1] + area);
            gaps.push(gaps[at - 1] + u32::from(is_gap));
        }
        Some(Self { times, values, areas, gaps, period })
    }

    /// The times of its samples, each at least `step` after the one before.
    pub fn times(&self, step: f64) -> Vec<f64> {
        let mut times = self.times.clone();
        times.dedup_by(|next, kept| *next - *kept < step);
        times
    }

    /// The sample before `time`, and the value and the area there.
    fn at(&self, time: f64) -> Option<(usize, f64, f64)> {
        let at = self.times.partition_point(|&sample| sample <= time).checked_sub(1)?;
        let (into, length) = (time - self.times[at], self.times.get(at + 1)? - self.times[at]);
        let value = self.values[at] + (self.values[at + 1] - self.values[at]) * into / length;
        Some((at, value, self.areas[at] + into * (value + self.values[at]) / 2.0))
    }

    /// The mean over `width` around `time`, and how fast that changes, unless samples are missing.
    pub fn mean(&self, time: f64, width: f64) -> Option<(f64, f64)> {
        let (from, to) = (self.at(time - width / 2.0)?, self.at(time + width / 2.0)?);
        let is_whole = self.gaps[from.0] == self.gaps[to.0 + 1];
        is_whole.then(|| ((to.2 - from.2) / width, (to.1 - from.1) / width))
    }
}
