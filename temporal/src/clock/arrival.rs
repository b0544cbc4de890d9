//! Estimates a clock from when its rows arrived.
//!
//! A row arrives after it was stamped, by the clocks' difference plus a delay that is never less than
//! some minimum. The quickest rows thus lie on a line, and all others above it. Of the lines under all
//! rows, the closest to them is the edge of their lower convex hull at their mean time (Moon, Skelly
//! and Towsley, 1999). Only that hull is held.

use arrow::array::Array;

use super::{Estimate, Estimates, Keys, MAX_DRIFT, MILLION, NANOS_PER_SECOND};
use crate::Result;
use crate::asof::Events;
use crate::keys::mask;
use crate::time::Stamps;

/// Fewer rows may all have been slow.
const MIN_ROWS: u64 = 10;
/// A hull that is bent by more seconds than this belongs to a clock that jumped.
const MAX_ERROR: f64 = 0.005;

/// The stamps of rows against their arrival, by key. Rows may come in any order.
pub struct Arrivals {
    stamps: Stamps,
    arrivals: Stamps,
    keys: Keys,
    hulls: Vec<Hull>,
}

#[derive(Default)]
struct Hull {
    /// A stamp, and its arrival less itself. Those that are `settled` are the hull, in order.
    points: Vec<(i128, i128)>,
    settled: usize,
    rows: u64,
    sum_of_stamps: i128,
}

impl Arrivals {
    /// No rows yet of these two columns.
    pub fn new(stamps: Stamps, arrivals: Stamps) -> Self {
        Self { stamps, arrivals, keys: Keys::default(), hulls: Vec::new() }
    }

    /// Takes in some rows, and when each arrived.
    pub fn feed(&mut self, events: &Events, arrivals: &dyn Array) -> Result<()> {
        let (mut ids, stamps) = self.keys.timed(&self.stamps, events)?;
        let (arrivals, nulls) = self.arrivals.read(arrivals)?;
        mask(&mut ids, nulls.as_ref());
        self.hulls.resize_with(self.keys.table.len(), Hull::default);
        for ((id, stamp), arrival) in ids.into_iter().zip(stamps).zip(arrivals) {
            // Infinite times are no stamps.
            let both = i64::try_from(stamp).and(i64::try_from(arrival));
            let Some(hull) = self.hulls.get_mut(id as usize).filter(|_| both.is_ok()) else {
                continue;
            };
            hull.points.push((stamp, arrival - stamp));
            (hull.rows, hull.sum_of_stamps) = (hull.rows + 1, hull.sum_of_stamps + stamp);
            if hull.points.len() > 2 * hull.settled + 32 {
                hull.settle();
            }
        }
        Ok(())
    }

    /// The clock of each key, whose origin is its first stamp.
    pub fn finish(mut self, has_drift: bool) -> Result<Estimates> {
        let found = self.hulls.iter_mut().map(|hull| hull.estimate(has_drift)).collect();
        self.keys.estimates(&self.stamps, found)
    }
}

fn slope(from: (i128, i128), to: (i128, i128)) -> f64 {
    (to.1 - from.1) as f64 / (to.0 - from.0) as f64
}

impl Hull {
    fn settle(&mut self) {
        self.points.sort_unstable();
        self.points.dedup_by_key(|point| point.0);
        let mut hull: Vec<(i128, i128)> = Vec::new();
        for &point in &self.points {
            while hull.last_chunk().is_some_and(|&[a, b]| slope(a, b) >= slope(b, point)) {
                hull.pop();
            }
            hull.push(point);
        }
        (self.settled, self.points) = (hull.len(), hull);
    }

    /// The start and the slope of the edge at `time`.
    fn edge(&self, time: i128) -> ((i128, i128), f64) {
        let edge = self.points.windows(2).find(|edge| edge[1].0 >= time);
        edge.map_or((self.points[0], 0.0), |edge| (edge[0], slope(edge[0], edge[1])))
    }

    fn estimate(&mut self, has_drift: bool) -> Option<Estimate> {
        self.settle();
        let (first, last) = (self.points.first()?.0, self.points.last()?.0);
        let (point, drift) = match has_drift {
            true => self.edge(self.sum_of_stamps / i128::from(self.rows)),
            false => (*self.points.iter().min_by_key(|point| point.1)?, 0.0),
        };
        let height = |time: i128| {
            let (start, rise) = self.edge(time);
            let hull = (start.1 - point.1) as f64 + rise * (time - start.0) as f64;
            (hull - drift * (time - point.0) as f64) / NANOS_PER_SECOND
        };
        // At its very ends, the hull rises to whichever rows came first and last.
        let margin = (last - first) / 5;
        let error = height(first + margin).max(height(last - margin)).max(0.0);
        Some(Estimate {
            offset_seconds: (point.1 as f64 + drift * (first - point.0) as f64) / NANOS_PER_SECOND,
            drift_ppm: drift * MILLION,
            error,
            confident: self.rows >= MIN_ROWS
                && last > first
                && error <= MAX_ERROR
                && drift.abs() <= MAX_DRIFT,
            origin: first,
        })
    }
}
