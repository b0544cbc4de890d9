//! Key columns of any type, reduced to small integers.
//!
//! Every key has one canonical byte string, the same for equal values of different number types,
//! string kinds and dictionaries. A [`KeyTable`] numbers those strings. A dictionary is looked up
//! once per entry and a run of equal keys once per run.

mod encode;
mod table;

pub use encode::check_comparable;
pub(crate) use encode::{from_raw_floats, part, reduce};
pub(crate) use table::KeyTable;

/// The id of a NULL key, and of one that a table does not hold. It matches nothing.
pub(crate) const NO_KEY: u32 = u32::MAX;

/// The length of the run of equal values that `ids` starts with.
#[inline]
pub(crate) fn run_length(ids: &[u32]) -> usize {
    const STRIDE: usize = 32;
    let Some(&first) = ids.first() else { return 0 };
    let same = |stride: &&[u32]| stride.iter().fold(true, |all, &id| all & (id == first));
    let whole = ids.chunks_exact(STRIDE).take_while(same).count() * STRIDE;
    whole + ids[whole..].iter().take_while(|&&id| id == first).count()
}

/// The runs of equal values in `ids`, each as its value and its rows.
pub(crate) fn runs(ids: &[u32]) -> impl Iterator<Item = (u32, std::ops::Range<usize>)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let id = *ids.get(start)?;
        let rows = start..start + run_length(&ids[start..]);
        start = rows.end;
        Some((id, rows))
    })
}

/// How many runs of equal values `ids` has.
pub(crate) fn count_runs(ids: &[u32]) -> usize {
    let Some(later) = ids.get(1..) else { return 0 };
    1 + ids.iter().zip(later).map(|(a, b)| u32::from(a != b)).sum::<u32>() as usize
}

/// Gives the rows that `nulls` marks no key, so that they match nothing.
pub(crate) fn mask(ids: &mut [u32], nulls: Option<&arrow::buffer::NullBuffer>) {
    if let Some(nulls) = nulls {
        (!nulls.inner()).set_indices().for_each(|row| ids[row] = NO_KEY);
    }
}
