//! How far each left row is from its candidate, by key.

use std::sync::Arc;

use arrow::array::Array;

use super::sketch::Sketch;
use super::{Cadence, Ruler};
use crate::Result;
use crate::asof::Events;
use crate::keys::mask;
use crate::time::{Side, Tick};

const BINS: usize = 20;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const EMPTY_BAR: char = '·';

/// The lags of joined rows. Several can share the rows between threads.
pub struct Lags {
    left: Arc<Cadence>,
    capacity: usize,
    /// By the left's key ids.
    tallies: Vec<Tally>,
}

/// One key's lags, in ticks: the left's time less the right's.
#[derive(Clone, Default)]
pub(super) struct Tally {
    within: Sketch,
    beyond: Sketch,
}

/// The lags of a key's matched rows.
#[derive(Clone, Debug, PartialEq)]
pub struct LagSummary {
    /// Percentiles of the distance, whichever side the match is on. Each is one that occurs.
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
    /// Of equal width, from the least lag to the greatest. A match after its left row is negative.
    pub bins: Vec<Bin>,
    /// The bins as one line of bars, between the labels of both ends.
    pub histogram: String,
}

/// How many lags are from `low` up to `high`, which only the last bin includes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    pub low: f64,
    pub high: f64,
    pub count: u64,
}

impl Lags {
    /// No lags yet of the rows that `left` has read. A key keeps up to `capacity` distinct ones.
    pub fn new(left: Arc<Cadence>, capacity: usize) -> Self {
        Self { tallies: vec![Tally::default(); left.key_count()], left, capacity }
    }

    /// Takes in left rows, and the time of each one's candidate, or NULL where it has none.
    pub fn feed(&mut self, left: &Events, candidates: &dyn Array) -> Result<()> {
        if self.left.axis().is_wide() {
            self.feed_ticks::<i128>(left, candidates)
        } else {
            self.feed_ticks::<i64>(left, candidates)
        }
    }

    fn feed_ticks<T: Tick>(&mut self, left: &Events, candidates: &dyn Array) -> Result<()> {
        let axis = self.left.axis();
        let ours = axis.read::<T>(Side::Left, &left.times)?;
        let theirs = axis.read::<T>(Side::Right, candidates)?;
        let mut ids = self.left.ids_of(left)?;
        mask(&mut ids, theirs.nulls.as_ref());
        for ((id, &at), &found) in ids.into_iter().zip(&ours.values).zip(&theirs.values) {
            let Some(tally) = self.tallies.get_mut(id as usize) else { continue };
            let distance = axis.distance(at.min(found), at.max(found));
            let length = axis.ticks_in(distance);
            let sketch =
                if axis.tolerates(distance) { &mut tally.within } else { &mut tally.beyond };
            sketch.push(if found > at { -length } else { length }, self.capacity);
        }
        Ok(())
    }

    /// Takes in what another has seen.
    pub fn absorb(&mut self, other: Self) {
        for (ours, theirs) in self.tallies.iter_mut().zip(other.tallies) {
            ours.within.absorb(theirs.within, self.capacity);
            ours.beyond.absorb(theirs.beyond, self.capacity);
        }
    }

    pub(super) fn take(&mut self, id: u32) -> Tally {
        let mut tally = std::mem::take(&mut self.tallies[id as usize]);
        tally.within.settle(self.capacity);
        tally.beyond.settle(self.capacity);
        tally
    }
}

impl Tally {
    pub fn within(&self) -> u64 {
        self.within.count()
    }

    pub fn beyond(&self) -> u64 {
        self.beyond.count()
    }

    pub fn error(&self) -> f64 {
        self.within.error().max(self.beyond.error())
    }

    /// The least tolerance that matches `percent` of `rows`, or else of the rows with a candidate.
    pub fn tolerance(&self, percent: u64, rows: u64, ruler: Ruler) -> Option<String> {
        let candidates = self.within() + self.beyond();
        let among = if rank(percent, rows) <= candidates { rows } else { candidates };
        let distances = distances(self.within.values().chain(self.beyond.values()));
        Some(ruler.tolerance(nth(&distances, rank(percent, among))?))
    }

    pub fn summary(&self, ruler: Ruler) -> Option<LagSummary> {
        let distances = distances(self.within.values());
        let percentile =
            |percent| Some(ruler.measure(nth(&distances, rank(percent, self.within()))?));
        let (p50, p90, p99, max) =
            (percentile(50)?, percentile(90)?, percentile(99)?, percentile(100)?);

        let lags = || self.within.values().map(|(lag, _)| lag);
        let (low, high) = (lags().reduce(f64::min)?, lags().reduce(f64::max)?);
        let mut counts = vec![0; if low == high { 1 } else { BINS }];
        let last = counts.len() - 1;
        for (lag, count) in self.within.values() {
            counts[(((lag - low) * BINS as f64 / (high - low)) as usize).min(last)] += count;
        }
        let edge = |at: usize| {
            ruler.measure(if at > last {
                high
            } else {
                low + (high - low) * at as f64 / BINS as f64
            })
        };
        let bins = counts.iter().enumerate().map(|(at, &count)| Bin {
            low: edge(at),
            high: edge(at + 1),
            count,
        });

        let most = *counts.iter().max()?;
        let bar = |&count: &u64| match (count * BARS.len() as u64).div_ceil(most) {
            0 => EMPTY_BAR,
            height => BARS[height as usize - 1],
        };
        let bars: String = counts.iter().map(bar).collect();
        let histogram = format!("{} {bars} {}", ruler.label(edge(0)), ruler.label(edge(last + 1)));
        Some(LagSummary { p50, p90, p99, max, bins: bins.collect(), histogram })
    }
}

/// How many of `count` values make up `percent` of them.
fn rank(percent: u64, count: u64) -> u64 {
    (percent * count).div_ceil(100)
}

/// Lags without their signs, in order.
fn distances(lags: impl Iterator<Item = (f64, u64)>) -> Vec<(f64, u64)> {
    let mut distances: Vec<_> = lags.map(|(lag, count)| (lag.abs(), count)).collect();
    distances.sort_by(|a, b| a.0.total_cmp(&b.0));
    distances
}

/// The value at `rank`, counted from 1.
fn nth(ordered: &[(f64, u64)], rank: u64) -> Option<f64> {
    let mut seen = 0;
    let reaches = |(_, count): &&(f64, u64)| {
        seen += count;
        seen >= rank
    };
    ordered.iter().find(reaches).map(|(value, _)| *value)
}
