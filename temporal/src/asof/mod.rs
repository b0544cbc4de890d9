//! The as-of join.
//!
//! A chunk of left rows is grouped by key and ordered by time: the [`Probes`]. Right rows then
//! stream past them in a [`Sweep`]. Each right row is offered to the one probe that it directly
//! precedes (and, looking forward, to the one it directly follows), which keeps the better of the
//! two by (time, row position). One last walk hands each probe's candidate on to its neighbours.
//!
//! ```text
//! right    a    b  c         d
//! left             |    1  2      3        1 keeps c, 3 keeps d, and 2 inherits c from 1
//! ```
//!
//! "Better" is a total order, so the result is the same whatever the order of the right rows, the
//! size of their batches, or the number of sweeps that share them. Memory is proportional to the
//! left chunk; no right row is kept.
//!
//! Order only buys speed. Left rows that are in order are not sorted. An ordered run of one right
//! key is merged with its probes (`merge`), and interleaved keys in time order are walked beside
//! them (`zip`). Other right rows find their probe through time buckets (`grid`).

mod candidates;
mod grid;
pub(crate) mod known;
mod merge;
mod probes;
mod sweep;
mod zip;

use arrow::array::ArrayRef;

pub(crate) use probes::Sorted;
pub use probes::{Probes, ProbesBuilder};
pub use sweep::{RowRange, Sweep};

use crate::time::Axis;
use crate::{Result, Rule};

/// Another name for [`RowRange`].
pub type Stretch = RowRange;

/// A value in one of two forms, by the integer type of the axis.
pub(crate) enum Width<Narrow, Wide> {
    Narrow(Narrow),
    Wide(Wide),
}

/// Rows of one side: their time column and their key columns.
#[derive(Clone, Debug)]
pub struct Events {
    pub times: ArrayRef,
    pub keys: Vec<ArrayRef>,
}

/// For each left row, the position of its match in `right`, or [`NO_ROW`](crate::NO_ROW).
///
/// ```
/// use std::sync::Arc;
/// use arrow::{array::Int64Array, datatypes::DataType};
/// use lance_temporal::asof::{Events, asof};
/// use lance_temporal::time::{Axis, TimeColumn};
/// use lance_temporal::{NO_ROW, Rule};
///
/// let events = |times: Vec<i64>| Events { times: Arc::new(Int64Array::from(times)), keys: vec![] };
/// let column = TimeColumn::new("t", &DataType::Int64, None)?;
/// let axis = Axis::new(column.clone(), column, Some("3".parse()?))?;
/// let matches = asof(&axis, Rule::default(), &events(vec![5, 1, 20]), &events(vec![9, 2, 4]))?;
/// assert_eq!(matches, [2, NO_ROW, NO_ROW]);
/// # Ok::<(), lance_temporal::Error>(())
/// ```
pub fn asof(axis: &Axis, rule: Rule, left: &Events, right: &Events) -> Result<Vec<u64>> {
    let mut probes = ProbesBuilder::new(axis.clone(), rule);
    probes.push(left)?;
    let mut sweep = probes.finish().sweep();
    sweep.feed(&[RowRange::unkeyed(0..right.times.len() as u64)], right)?;
    Ok(sweep.finish())
}
