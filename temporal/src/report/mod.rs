//! The alignment report: for each key, how regular two streams are and how well they line up.
//!
//! A [`Cadence`] reads one side's times, and [`Lags`] reads the pairs that a join without a
//! tolerance makes of them. [`findings`] puts the three together.
//!
//! ```text
//! right    a   b   c               d        gap: c to d
//! left   1       2   3         4     5      1 has no candidate; 4's lag is beyond the tolerance
//! ```
//!
//! Rows may come in any order, and memory follows the number of keys. Counts and gaps are always
//! exact. Lags are exact until a key has more distinct ones than its sketch holds.

mod cadence;
mod delays;
mod lags;
mod ruler;
mod sketch;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{SortColumn, SortOptions, concat, lexsort_to_indices, take};

pub use cadence::{Cadence, Gap, Stream};
pub use delays::{Delay, Delays, outliers};
pub use lags::{Bin, LagSummary, Lags};
pub(crate) use ruler::Ruler;

use crate::Result;
use crate::keys::NO_KEY;

/// What was found for one key. Times and lengths are in seconds, or in the columns' own numbers
/// where they have no unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub left: Stream,
    pub right: Stream,
    /// Of the left rows that matched, if any did.
    pub lags: Option<LagSummary>,
    pub matched: u64,
    /// Left rows with a NULL key or time.
    pub missed_null: u64,
    /// Left rows of a key of which no right row has a time.
    pub missed_no_key: u64,
    /// Left rows with no right row in the direction that the join looks in.
    pub missed_no_candidate: u64,
    /// Left rows whose candidate is farther away than the tolerance.
    pub missed_tolerance: u64,
    /// Left rows whose candidates were paired with others.
    pub missed_taken: u64,
    /// The least tolerance that matches 99% of the left rows or, if none does, 99% of those that
    /// have a candidate.
    pub tolerance_99: Option<String>,
    /// How much too large a lag or `tolerance_99` can be, as a share of itself.
    pub lag_error: f64,
}

/// The key columns and the finding of each key, in the keys' order. Rows with a NULL in their key
/// come last, as one. Without key columns there is exactly one finding.
///
/// `candidates` are the lags of the join without its tolerance, and `pairs` those of the join
/// itself, where it does not match every candidate within the tolerance.
pub fn findings(
    left: &Cadence,
    right: &Cadence,
    mut candidates: Lags,
    mut pairs: Option<Lags>,
) -> Result<(Vec<ArrayRef>, Vec<Finding>)> {
    let mut found = Vec::new();
    // Where each finding's key is in the left's samples, then the right's, then one NULL.
    let mut places = Vec::new();
    for (place, id) in left.ids().enumerate() {
        let (ours, theirs) = (left.stream(id), right.stream(right.find(left, id)));
        let tally = candidates.take(id);
        let paired = pairs.as_mut().map(|pairs| pairs.take(id));
        let matches = paired.as_ref().unwrap_or(&tally);
        let alone = ours.timed_rows - (tally.within() + tally.beyond()).min(ours.timed_rows);
        let has_key = theirs.timed_rows > 0;
        found.push(Finding {
            lags: matches.summary(left.ruler()),
            matched: matches.within(),
            missed_null: ours.rows - ours.timed_rows,
            missed_no_key: if has_key { 0 } else { alone },
            missed_no_candidate: if has_key { alone } else { 0 },
            missed_tolerance: tally.beyond(),
            missed_taken: tally.within().saturating_sub(matches.within()),
            tolerance_99: tally.tolerance(99, ours.rows, left.ruler()),
            lag_error: tally.error().max(matches.error()),
            left: ours,
            right: theirs,
        });
        places.push(place as u32);
    }
    let mut place = places.len() as u32;
    for id in right.ids() {
        if left.stream(left.find(right, id)).rows == 0 {
            found.push(Finding { right: right.stream(id), ..Finding::default() });
            places.push(place);
        }
        place += 1;
    }
    if left.key_types().is_empty() {
        return Ok((Vec::new(), vec![found.pop().unwrap_or_default()]));
    }
    let [ours, theirs] =
        [left, right].map(|side| Stream { rows: side.keyless_rows(), ..side.stream(NO_KEY) });
    if ours.rows + theirs.rows > 0 {
        found.push(Finding {
            missed_null: ours.rows,
            left: ours,
            right: theirs,
            ..Finding::default()
        });
        places.push(place);
    }

    let places = UInt32Array::from(places);
    let mut columns = Vec::new();
    for (at, data_type) in left.key_types().iter().enumerate() {
        let null = new_null_array(data_type, 1);
        let samples = left.samples(at).chain(right.samples(at)).chain([null.as_ref()]);
        let values = take(&concat(&samples.collect::<Vec<_>>())?, &places, None)?;
        columns.push(SortColumn { values, options: Some(SortOptions::default().nulls_last()) });
    }
    // Fewer than two rows may have the null type, which cannot be sorted.
    let order = match found.len() {
        few @ 0..2 => UInt32Array::from_iter_values(0..few as u32),
        _ => lexsort_to_indices(&columns, None)?,
    };
    let keys = columns.iter().map(|column| take(&column.values, &order, None));
    let found = order.values().iter().map(|&at| std::mem::take(&mut found[at as usize]));
    Ok((keys.collect::<Result<_, _>>()?, found.collect()))
}
