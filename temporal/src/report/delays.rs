//! How much later than one time column another is, by key: a match than its row, or an arrival than
//! its stamp.

use arrow::array::{Array, ArrayRef};

use super::sketch::Sketch;
use crate::Result;
use crate::asof::Events;
use crate::clock::median;
use crate::keys::{KeyTable, mask, reduce};
use crate::time::{Axis, RawTimes, Side};

/// A delay stands out if it is this many median deviations, or four standard ones, from the others...
const OUTLIER_DEVIATIONS: f64 = 6.0;
/// ...and at least these seconds.
const OUTLIER_SECONDS: f64 = 0.001;

/// The differences between the two columns of an axis.
pub struct Delays {
    axis: Axis,
    /// How many distinct ones a key keeps for its median, if that is wanted.
    capacity: Option<usize>,
    keys: KeyTable,
    found: Vec<(Delay, Sketch)>,
}

/// What was found for one key.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Delay {
    /// The rows whose second time is after their first, or NULL.
    pub later: u64,
    /// The second time less the first, in seconds or in the columns' own numbers.
    pub median: Option<f64>,
}

impl Delays {
    /// No rows yet.
    pub fn new(axis: Axis, capacity: Option<usize>) -> Self {
        Self { axis, capacity, keys: KeyTable::default(), found: Vec::new() }
    }

    /// Takes in the rows in which `present` is not NULL, with a first and a `second` time.
    pub fn feed(&mut self, first: &Events, second: &dyn Array, present: &dyn Array) -> Result<()> {
        let ours = self.axis.read::<i128>(Side::Left, &first.times)?;
        let theirs = self.axis.read::<i128>(Side::Right, second)?;
        let mut ids = reduce(&first.keys, second.len(), |key| self.keys.intern(key))?;
        mask(&mut ids, ours.nulls.as_ref());
        mask(&mut ids, RawTimes::read(present)?.nulls.as_ref());
        self.found.resize_with(self.keys.len(), Default::default);
        for (row, id) in ids.into_iter().enumerate() {
            let Some((delay, sketch)) = self.found.get_mut(id as usize) else { continue };
            let (from, to) = (ours.values[row], theirs.values[row]);
            let is_null = theirs.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            delay.later += u64::from(is_null || to > from);
            if let Some(capacity) = self.capacity.filter(|_| !is_null) {
                let length = self.axis.ticks_in(self.axis.distance(from.min(to), from.max(to)));
                sketch.push(if to < from { -length } else { length }, capacity);
            }
        }
        Ok(())
    }

    /// The delay of each of `rows` rows of `keys`.
    pub fn finish(mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<Delay>> {
        for (delay, sketch) in &mut self.found {
            sketch.settle(self.capacity.unwrap_or(1));
            let (mut values, mut seen) = (Vec::from_iter(sketch.values()), 0);
            values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let middle = values.into_iter().find(|(_, count)| {
                seen += count;
                2 * seen >= sketch.count()
            });
            delay.median = middle.map(|(ticks, _)| self.axis.ruler().measure(ticks));
        }
        let ids = reduce(keys, rows, |key| self.keys.find(key))?;
        Ok(ids
            .iter()
            .map(|&id| self.found.get(id as usize).map(|it| it.0).unwrap_or_default())
            .collect())
    }
}

/// For each key that has a delay, whether that stands out from the others'. It takes three to tell.
pub fn outliers(delays: &[Option<f64>], has_unit: bool) -> Vec<Option<bool>> {
    let mut all: Vec<f64> = delays.iter().flatten().copied().collect();
    let Some(usual) = median(&mut all).filter(|_| all.len() >= 3) else {
        return vec![None; delays.len()];
    };
    all.iter_mut().for_each(|delay| *delay = (*delay - usual).abs());
    let spread = OUTLIER_DEVIATIONS * median(&mut all).unwrap_or(0.0);
    let limit = spread.max(if has_unit { OUTLIER_SECONDS } else { 0.0 });
    delays.iter().map(|delay| delay.map(|delay| (delay - usual).abs() > limit)).collect()
}
