//! Computes a summary in one pass over the key and time columns.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::{Interval, KeyOrder, Span, Summary};
use crate::Result;
use crate::asof::Events;
use crate::keys::{KeyTable, NO_KEY, count_runs, reduce, runs};
use crate::time::{Raw, RawTimes};

/// A zone gets pure spans if it is one run, or its runs are this long on average.
const ROWS_PER_RUN: usize = 64;
/// A section closes once it has this many rows per distinct key; fewer where zones are shorter.
const ROWS_PER_KEY: usize = 256;
/// A section with fewer rows per distinct key than this does not list its keys.
const FEWEST_ROWS_PER_KEY: usize = 16;
/// A zone has this many key ranges, if it has any.
const RANGES_PER_ZONE: u32 = 4;

/// Builds the [`Summary`] of rows that are pushed in order.
pub struct SummaryBuilder {
    summary: Summary,
    /// Every key seen so far, listed or not.
    seen: KeyTable,
    /// For each seen key, its index in the summary's keys, or [`NO_KEY`].
    listed: Vec<u32>,
    /// The spans of the open section, whose keys are still ids of `seen`.
    section: Vec<Span>,
    section_rows: Range<u32>,
    /// For each seen key, its index in `section`, or [`NO_KEY`].
    open: Vec<u32>,
    order: KeyOrder,
}

impl SummaryBuilder {
    /// The zone length that suits real data.
    pub const ZONE_ROWS: u32 = 4096;

    /// A builder with zones of `zone_rows` rows.
    pub fn new(zone_rows: u32) -> Self {
        let (keys, zones, spans, ranges, order) = Default::default();
        let zone_rows = zone_rows.max(1);
        Self {
            summary: Summary { rows: 0, zone_rows, keys, zones, spans, ranges, order },
            order,
            seen: KeyTable::default(),
            listed: Vec::new(),
            section: Vec::new(),
            section_rows: 0..0,
            open: Vec::new(),
        }
    }

    /// Adds the next rows. Whole zones at a time give the smallest summary.
    pub fn push(&mut self, events: &Events) -> Result<()> {
        let times = RawTimes::read(&events.times)?;
        let ids = reduce(&events.keys, times.len(), |key| self.seen.intern(key))?;
        self.listed.resize(self.seen.len(), NO_KEY);
        self.open.resize(self.seen.len(), NO_KEY);
        let first = events.keys.first().map(|key| values_of(key.data_type()));
        let is_numeric = first.is_some_and(DataType::is_primitive);
        self.order = KeyOrder { columns: events.keys.len() as u32, is_numeric };

        let mut start = 0;
        while start < ids.len() {
            let filled = self.summary.rows % self.summary.zone_rows;
            let rows = start..ids.len().min(start + (self.summary.zone_rows - filled) as usize);
            let mut zone = extent(&times, rows.clone());
            // To a filter, NaN is greater than every number. Here it cannot be told from NULL.
            let invalid = times.nulls.as_ref().map(|nulls| nulls.slice(rows.start, rows.len()));
            let is_float = values_of(events.times.data_type()).is_floating();
            if is_float && invalid.is_some_and(|nulls| nulls.null_count() > 0) {
                zone = Interval::ALL;
            }
            match self.summary.zones.last_mut() {
                Some(open) if filled > 0 => open.cover(zone),
                _ => self.summary.zones.push(zone),
            }

            if count_runs(&ids[rows.clone()]) <= rows.len().div_ceil(ROWS_PER_RUN) {
                self.add_runs(&ids, &times, rows.clone());
            } else {
                self.add_to_section(&ids, &times, rows.clone());
            }
            self.summary.rows += rows.len() as u32;
            start = rows.end;
        }
        Ok(())
    }

    /// The summary of all rows pushed.
    pub fn finish(mut self) -> Summary {
        self.close_section();
        self.summary
    }

    fn add_runs(&mut self, ids: &[u32], times: &RawTimes, rows: Range<usize>) {
        self.close_section();
        let first = self.summary.rows;
        for (id, run) in runs(&ids[rows.clone()]).filter(|(id, _)| *id != NO_KEY) {
            let span = Span {
                key: Some(self.list(id)),
                rows: first + run.start as u32..first + run.end as u32,
                times: extent(times, rows.start + run.start..rows.start + run.end),
                pure: true,
            };
            self.summary.spans.push(span);
        }
    }

    fn add_to_section(&mut self, ids: &[u32], times: &RawTimes, rows: Range<usize>) {
        let first = self.summary.rows;
        if self.section_rows.is_empty() {
            self.section_rows.start = first;
        }
        self.section_rows.end = first + rows.len() as u32;
        for (position, row) in (first..).zip(rows) {
            let Some(index) = self.open.get_mut(ids[row] as usize) else { continue };
            if *index == NO_KEY {
                *index = self.section.len() as u32;
                let (key, rows) = (Some(ids[row]), position..position);
                self.section.push(Span { key, rows, times: Interval::EMPTY, pure: false });
            }
            let span = &mut self.section[*index as usize];
            span.rows.end = position + 1;
            if let Some(time) = times.get(row) {
                span.times.cover(Interval { min: time, max: time });
            }
        }
        if self.section_rows.len() >= self.enough_rows_per_key() * self.section.len() {
            self.close_section();
        }
    }

    fn enough_rows_per_key(&self) -> usize {
        let scaled = ROWS_PER_KEY * self.summary.zone_rows as usize / Self::ZONE_ROWS as usize;
        scaled.max(FEWEST_ROWS_PER_KEY)
    }

    fn close_section(&mut self) {
        let section = std::mem::take(&mut self.section);
        let rows = std::mem::take(&mut self.section_rows);
        section.iter().filter_map(|span| span.key).for_each(|id| self.open[id as usize] = NO_KEY);
        let mut times = Interval::EMPTY;
        section.iter().for_each(|span| times.cover(span.times));
        let rows_per_key = rows.len().checked_div(section.len()).unwrap_or(usize::MAX);
        if rows_per_key < FEWEST_ROWS_PER_KEY
            || (rows_per_key < self.enough_rows_per_key()
                && is_shuffled(&section, &rows, times, &self.summary))
        {
            let length = self.summary.zone_rows.div_ceil(RANGES_PER_ZONE);
            let ranges = self.order.ranges(&section, &self.seen, &rows, length);
            if !ranges.is_empty() {
                self.summary.ranges.extend(ranges);
                self.summary.order = self.order;
            }
            self.summary.spans.push(Span { key: None, rows, times, pure: false });
            return;
        }
        for span in section {
            let key = span.key.map(|id| self.list(id));
            self.summary.spans.push(Span { key, ..span });
        }
    }

    /// The index in the summary's keys of a seen key.
    fn list(&mut self, id: u32) -> u32 {
        let index = &mut self.listed[id as usize];
        if *index == NO_KEY {
            *index = self.summary.keys.len() as u32;
            self.summary.keys.push(self.seen.key(id).into());
        }
        *index
    }
}

/// Whether most keys are all over a section and most of its zones have nearly all its `times`.
/// Listing its keys would then take much room and prune little.
fn is_shuffled(section: &[Span], rows: &Range<u32>, times: Interval, summary: &Summary) -> bool {
    let length = |times: Interval| times.max.saturating_sub(times.min);
    let zones = &summary.zones[summary.zones_of(rows)];
    let wide_zones = zones.iter().filter(|zone| length(**zone) > length(times) / 2).count();
    let wide_spans = section.iter().filter(|span| span.rows.len() > rows.len() / 2).count();
    wide_zones > zones.len() / 2 && wide_spans > section.len() / 2
}

fn values_of(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The least and greatest time in `rows`.
fn extent(times: &RawTimes, rows: Range<usize>) -> Interval {
    if let (Raw::Narrow(values), None) = (&times.values, &times.nulls) {
        let cover = |(min, max): (i64, i64), &time: &i64| (min.min(time), max.max(time));
        let (min, max) = values[rows].iter().fold((i64::MAX, i64::MIN), cover);
        return Interval { min: min.into(), max: max.into() };
    }
    let mut extent = Interval::EMPTY;
    rows.filter_map(|row| times.get(row)).for_each(|t| extent.cover(Interval { min: t, max: t }));
    extent
}
