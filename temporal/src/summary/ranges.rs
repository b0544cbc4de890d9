//! The least and the greatest key of each piece of the rows whose keys a summary does not list.
//!
//! Where there are millions of keys in order, these find a key's rows in a few bytes for each piece.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Span, Summary};
use crate::keys::{KeyTable, part};

/// Ranges are left out where a key lies in more pieces than this on average, as they would prune little.
const MAX_PIECES_PER_KEY: usize = 4;

/// An order of the values in the first key column. Any would be correct, and this one follows the
/// order in which such keys are usually stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct KeyOrder {
    pub columns: u32,
    /// Whether the last canonical byte counts most, as in a number.
    pub is_numeric: bool,
}

/// The keys of some rows of an any-key span, by their first column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KeyRange {
    pub rows: Range<u32>,
    pub least: Box<[u8]>,
    pub greatest: Box<[u8]>,
}

/// Values of the first key column, in order.
pub(super) struct SortedKeys<'a> {
    order: KeyOrder,
    values: Vec<&'a [u8]>,
}

impl KeyOrder {
    fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match (self.is_numeric, <[u8; 8]>::try_from(a), <[u8; 8]>::try_from(b)) {
            (false, ..) => a.cmp(b),
            (true, Ok(a), Ok(b)) => u64::from_le_bytes(a).cmp(&u64::from_le_bytes(b)),
            (true, ..) => a.iter().rev().cmp(b.iter().rev()),
        }
    }

    /// The value of `key` in the first column.
    pub fn first(self, key: &[u8]) -> &[u8] {
        part(key, 0, self.columns as usize).unwrap_or(key)
    }

    pub fn sorted<'a>(self, values: impl Iterator<Item = &'a [u8]>) -> SortedKeys<'a> {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable_by(|a, b| self.compare(a, b));
        SortedKeys { order: self, values }
    }

    /// The ranges of `rows` in pieces of `length`, from the `section` of spans of the `keys` in them.
    pub fn ranges(
        self,
        section: &[Span],
        keys: &KeyTable,
        rows: &Range<u32>,
        length: u32,
    ) -> Vec<KeyRange> {
        let pieces = |span: &Span| {
            let end = (span.rows.end - rows.start).div_ceil(length);
            ((span.rows.start - rows.start) / length) as usize..end as usize
        };
        let mut ends = vec![None::<[&[u8]; 2]>; rows.len().div_ceil(length as usize)];
        let touched: usize = section.iter().map(|span| pieces(span).len()).sum();
        if touched > MAX_PIECES_PER_KEY * section.len() + ends.len() {
            return Vec::new();
        }
        for (span, key) in section.iter().filter_map(|span| Some((span, span.key?))) {
            let value = self.first(keys.key(key));
            for known in &mut ends[pieces(span)] {
                let [least, greatest] = known.get_or_insert([value; 2]);
                *least = std::cmp::min_by(*least, value, |a, b| self.compare(a, b));
                *greatest = std::cmp::max_by(*greatest, value, |a, b| self.compare(a, b));
            }
        }
        let range = |(start, ends): (u32, Option<[&[u8]; 2]>)| {
            let [least, greatest] = ends?.map(Box::from);
            let rows = start..start.saturating_add(length).min(rows.end);
            Some(KeyRange { rows, least, greatest })
        };
        rows.clone().step_by(length as usize).zip(ends).filter_map(range).collect()
    }
}

impl SortedKeys<'_> {
    fn has_any_in(&self, range: &KeyRange) -> bool {
        let is_before = |value: &&[u8]| self.order.compare(value, &range.least).is_lt();
        let is_within = |value: &&[u8]| self.order.compare(value, &range.greatest).is_le();
        // Most pieces lie beyond all the keys of a chunk.
        if self.values.last().is_none_or(is_before) || !self.values.first().is_some_and(is_within) {
            return false;
        }
        self.values.get(self.values.partition_point(is_before)).is_some_and(is_within)
    }
}

impl Summary {
    /// The parts of the `rows` of an any-key span that can hold one of `keys`, in order. Those
    /// are only asked for if the span has ranges.
    pub(super) fn rows_with<'a, 'k: 'a>(
        &self,
        rows: &Range<u32>,
        keys: impl FnOnce(KeyOrder) -> Option<&'a SortedKeys<'k>>,
    ) -> Vec<Range<u32>> {
        let [from, to] = [rows.start, rows.end]
            .map(|row| self.ranges.partition_point(|range| range.rows.start < row));
        let Some(keys) = (from < to).then(|| keys(self.order)).flatten() else {
            return vec![rows.clone()];
        };
        let holding = self.ranges[from..to].iter().filter(|range| keys.has_any_in(range));
        holding.map(|range| range.rows.clone()).collect()
    }
}
