//! Joins that use only what was known at the time, and that order equal times by other columns.
//!
//! Each left row has a *cutoff*, and each right row a time at which it became *known*. A right row
//! exists only for the left rows whose cutoff is not before that.
//!
//! ```text
//! right   a     b ------------> known        1 takes a, since b has not arrived; 2 takes b
//! left               1             2
//! ```
//!
//! Rows are ordered by time, then by when they became known, then by a *tie* column, and then by
//! position. Without a known-at column, every row is known from the start.
//!
//! A row that a summary vouches for may be unknown, so no summary says at once how far a probe
//! reaches. A [`Search`] reads a little, and then further for as long as some probe is in doubt.

mod steps;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::DataType;

pub use crate::asof::known::KnownSweep;
pub use crate::window::known::{KnownScan, KnownWindows, Visibility};
pub use steps::{KnownAnchors, KnownNeighbours};

use crate::asof::{Events, Probes, ProbesBuilder, RowRange, Width};
use crate::keys::{KeyTable, NO_KEY, mask};
use crate::summary::SummaryIndex;
use crate::time::{Axis, Raw, RawTimes, Side};
use crate::{Error, Result};

/// A pass of right rows that can say which others it still needs. Several may share the rows
/// between threads. No row may be fed twice.
pub trait Search: Sized + Send + 'static {
    /// Takes in the rows of `ranges`, one after the other, with the `columns` of their [`Ranking`].
    /// Their keys may be left out if no range needs them.
    fn feed(&mut self, ranges: &[RowRange], right: &Events, columns: &[ArrayRef]) -> Result<()>;

    /// This pass, with what another over the same probes has seen.
    fn absorb(self, other: Self) -> Self;

    /// The rows to have seen after `round`, which counts from zero, given that those of all earlier
    /// rounds have been. There are none once no other row can change the result.
    fn needed(&mut self, index: &SummaryIndex, round: u32) -> Option<Vec<RowRange>>;
}

/// Which columns order right rows of equal time. They are fed after any others: the known-at
/// column, and then the tie column.
#[derive(Clone, Debug)]
pub struct Ranking {
    known: Option<Axis>,
    has_tie: bool,
}

impl Ranking {
    /// `known` is the axis of the left's cutoffs and the right's known-at column. `tie` is the
    /// label and the type of the tie column.
    pub fn new(known: Option<Axis>, tie: Option<(&str, &DataType)>) -> Result<Self> {
        fn has_order(data_type: &DataType) -> bool {
            match data_type {
                DataType::Dictionary(_, values) => has_order(values),
                DataType::Interval(_) => false,
                other => other.is_primitive() || *other == DataType::Boolean,
            }
        }
        if let Some((label, data_type)) = tie.filter(|(_, data_type)| !has_order(data_type)) {
            let problem = "cannot order ties; choose a column of numbers, times or booleans";
            return Err(Error::unfit(label, data_type, problem));
        }
        Ok(Self { known, has_tie: tie.is_some() })
    }

    /// Whether 64 bits may not hold a known-at time or a tie.
    pub(crate) fn is_wide(&self) -> bool {
        self.has_tie || self.known.as_ref().is_some_and(Axis::is_wide)
    }

    /// Reads its columns, which are the last of `columns`.
    pub(crate) fn read(&self, columns: &[ArrayRef]) -> Result<Ranks> {
        let mut last = columns.iter().rev();
        let tie = self.has_tie.then(|| last.next()).flatten().map(|it| RawTimes::read(it));
        let known = self.known.as_ref().zip(last.next());
        let known = known.map(|(axis, values)| ticks(axis, Side::Right, values));
        Ok(Ranks { known: known.transpose()?, tie: tie.transpose()? })
    }
}

/// The columns of a [`Ranking`] for some right rows.
pub(crate) struct Ranks {
    known: Option<RawTimes>,
    tie: Option<RawTimes>,
}

impl Ranks {
    /// When a row became known, if it ever did.
    #[inline]
    pub fn known(&self, row: usize) -> Option<i128> {
        self.known.as_ref().map_or(Some(0), |known| known.get(row))
    }

    /// NULL comes before every value.
    #[inline]
    pub fn tie(&self, row: usize) -> i128 {
        self.tie.as_ref().map_or(0, |tie| tie.get(row).unwrap_or(i128::MIN))
    }
}

/// A column of `side` in ticks, however many bits they need.
pub(crate) fn ticks(axis: &Axis, side: Side, array: &dyn Array) -> Result<RawTimes> {
    Ok(if axis.is_wide() {
        let ticks = axis.read(side, array)?;
        RawTimes { values: Raw::Wide(ticks.values), nulls: ticks.nulls }
    } else {
        let ticks = axis.read(side, array)?;
        RawTimes { values: Raw::Narrow(ticks.values), nulls: ticks.nulls }
    })
}

/// A right row. The fields are in the order that rows are sorted by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub key: u32,
    pub time: i128,
    pub known: i128,
    pub tie: i128,
    pub position: u64,
}

/// Collects the left rows of one chunk with their cutoffs.
pub struct KnownProbesBuilder {
    probes: ProbesBuilder,
    ranking: Ranking,
    cutoffs: Vec<i128>,
}

impl KnownProbesBuilder {
    /// `probes` has no rows yet.
    pub fn new(probes: ProbesBuilder, ranking: Ranking) -> Self {
        Self { probes, ranking, cutoffs: Vec::new() }
    }

    /// Adds the next left rows. One whose cutoff is NULL matches nothing.
    pub fn push(&mut self, left: &Events, cutoffs: &dyn Array) -> Result<()> {
        let Some(axis) = &self.ranking.known else {
            self.cutoffs.resize(self.cutoffs.len() + left.times.len(), 0);
            return self.probes.push(left);
        };
        let cutoffs = ticks(axis, Side::Left, cutoffs)?;
        match &cutoffs.values {
            Raw::Narrow(values) => self.cutoffs.extend(values.iter().map(|&it| i128::from(it))),
            Raw::Wide(values) => self.cutoffs.extend_from_slice(values),
        }
        let Some(nulls) = cutoffs.nulls else { return self.probes.push(left) };
        let times = nullif(&left.times, &BooleanArray::new(!nulls.inner(), None))?;
        self.probes.push(&Events { times, keys: left.keys.clone() })
    }

    /// Groups and orders the rows.
    pub fn finish(self) -> KnownProbes {
        let Self { probes, ranking, cutoffs } = self;
        let mut known = KnownProbes { probes: probes.finish(), ranking, cutoffs: Vec::new() };
        known.cutoffs = (0..known.len()).map(|probe| cutoffs[known.left_row(probe)]).collect();
        known
    }
}

/// The left rows of one chunk, each with its cutoff.
pub struct KnownProbes {
    pub(crate) probes: Probes,
    pub(crate) ranking: Ranking,
    /// One for each probe.
    pub(crate) cutoffs: Vec<i128>,
}

/// Evaluates an expression on the sorted probes, whichever width they have.
macro_rules! sorted {
    ($known:expr, $probes:ident => $value:expr) => {
        match &$known.probes.0 {
            Width::Narrow($probes) => $value,
            Width::Wide($probes) => $value,
        }
    };
}

impl KnownProbes {
    /// The same rows without their cutoffs.
    pub fn probes(&self) -> &Probes {
        &self.probes
    }

    /// Ordered ranges that hold every right row that any probe of its key knows. `index` is by the
    /// known-at column, on that column's axis.
    pub fn known_rows(&self, index: &SummaryIndex) -> Vec<RowRange> {
        let latest = self
            .groups()
            .filter_map(|(key, group)| Some((key, i128::MIN, *self.cutoffs[group].iter().max()?)));
        index.covering(self.keys(), latest.collect())
    }

    pub(crate) fn len(&self) -> usize {
        sorted!(self, probes => probes.times.len())
    }

    pub(crate) fn left_rows(&self) -> usize {
        sorted!(self, probes => probes.left_rows)
    }

    pub(crate) fn axis(&self) -> &Axis {
        sorted!(self, probes => &probes.axis)
    }

    pub(crate) fn rule(&self) -> crate::Rule {
        sorted!(self, probes => probes.rule)
    }

    pub(crate) fn keys(&self) -> &KeyTable {
        sorted!(self, probes => &probes.keys)
    }

    #[inline]
    pub(crate) fn group(&self, key: u32) -> Range<usize> {
        sorted!(self, probes => probes.group(key))
    }

    /// Each key with its probes.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        (0..self.keys().len() as u32).map(|key| (key, self.group(key)))
    }

    #[inline]
    pub(crate) fn left_row(&self, probe: usize) -> usize {
        sorted!(self, probes => probes.left_row(probe))
    }

    #[inline]
    pub(crate) fn time(&self, probe: usize) -> i128 {
        match &self.probes.0 {
            Width::Narrow(probes) => probes.times[probe].into(),
            Width::Wide(probes) => probes.times[probe],
        }
    }

    /// Calls `take_in` for each of some right rows that has a key of the probes and a time, with
    /// its index among them. One that never became known has `otherwise`, or is passed over.
    pub(crate) fn each_row(
        &self,
        (ranges, right, columns): (&[RowRange], &Events, &[ArrayRef]),
        otherwise: Option<i128>,
        mut take_in: impl FnMut(usize, Row) -> Result<()>,
    ) -> Result<()> {
        let (times, ranks) =
            (ticks(self.axis(), Side::Right, &right.times)?, self.ranking.read(columns)?);
        let mut ids = RowRange::key_ids(ranges, right, self.keys())?;
        mask(&mut ids, times.nulls.as_ref());
        let positions = ranges.iter().flat_map(|range| range.rows.clone());
        for (at, (key, position)) in ids.into_iter().zip(positions).enumerate() {
            if key != NO_KEY
                && let (Some(time), Some(known)) = (times.get(at), ranks.known(at).or(otherwise))
            {
                take_in(at, Row { key, time, known, tie: ranks.tie(at), position })?;
            }
        }
        Ok(())
    }
}
