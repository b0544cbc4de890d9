//! Finds the right rows that a chunk of probes can match.
//!
//! A probe *reaches* back to the tolerance, or to the nearest *witness* if that is closer: a time
//! that a right row of its key is known to have, so that nothing behind it can win. Likewise
//! ahead. The ends of every span are witnesses, which is what prunes a join without a tolerance.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Interval, KeyOrder, Span, Summary, coalesce};
use crate::asof::{Probes, RowRange, Sorted, Width};
use crate::keys::KeyTable;
use crate::time::{Axis, Grid, Side, Tick};
use crate::window::Frame;

/// A key with up to this many probes is pruned probe by probe even where its rows are mixed in.
const FEW_PROBES: usize = 16;

/// The summaries of a whole right side, indexed by key, on a join's axis.
pub struct SummaryIndex {
    axis: Axis,
    parts: Vec<Part>,
    keys: KeyTable,
    /// For each key, its spans as (part, span).
    places: Vec<Vec<(u32, u32)>>,
    /// For each key, built when a probe first has that key.
    timelines: Vec<OnceLock<Timeline>>,
    /// The spans that may hold any key.
    any_key: Vec<Located>,
    /// Whether every row that was summarized counts.
    has_witnesses: bool,
}

struct Part {
    summary: Summary,
    first_row: u64,
}

impl Part {
    /// The positions of some of its `rows`.
    fn place(&self, rows: &Range<u32>) -> Range<u64> {
        self.first_row + u64::from(rows.start)..self.first_row + u64::from(rows.end)
    }
}

/// A span, with its times in ticks.
struct Located {
    times: Interval,
    part: u32,
    span: u32,
}

/// One key's spans.
struct Timeline {
    /// Ordered by their first time.
    spans: Vec<Located>,
    /// The latest time in `spans[..=i]`.
    latest: Vec<i128>,
    /// Ordered and distinct.
    witnesses: Vec<i128>,
}

impl SummaryIndex {
    /// Indexes `summaries`, which describe consecutive rows from position 0.
    pub fn new(axis: Axis, summaries: Vec<Summary>) -> Self {
        let (parts, keys, places, timelines, any_key) = Default::default();
        let mut index = Self { axis, parts, keys, places, timelines, any_key, has_witnesses: true };
        let mut first_row = 0;
        for (part, summary) in (0..).zip(summaries) {
            let ids: Vec<u32> = summary.keys.iter().map(|key| index.keys.intern(key)).collect();
            index.places.resize(index.keys.len(), Vec::new());
            for (span, entry) in (0..).zip(&summary.spans).filter(|(_, s)| !s.times.is_empty()) {
                match entry.key {
                    Some(key) => index.places[ids[key as usize] as usize].push((part, span)),
                    None => {
                        index.any_key.push(Located { times: index.ticks(entry.times), part, span })
                    }
                }
            }
            let rows = u64::from(summary.rows);
            index.parts.push(Part { summary, first_row });
            first_row += rows;
        }
        index.timelines.resize_with(index.keys.len(), OnceLock::new);
        index
    }

    /// This index for a side of which only some rows count. A row that a summary vouches for may
    /// be none of them, so only the tolerance limits a probe's reach.
    pub fn of_some_rows(self) -> Self {
        Self { has_witnesses: false, ..self }
    }

    /// Ordered, disjoint ranges that hold every right row that can be a match of `probes`.
    pub fn needed(&self, probes: &Probes) -> Vec<RowRange> {
        self.needed_within(probes, None)
    }

    /// Like [`Self::needed`]; with a `frame`, they hold every row in the windows of `probes`.
    pub fn needed_within(&self, probes: &Probes, frame: Option<Frame>) -> Vec<RowRange> {
        match &probes.0 {
            Width::Narrow(probes) => self.needed_by(probes, frame),
            Width::Wide(probes) => self.needed_by(probes, frame),
        }
    }

    /// Like [`Self::needed`], with every row in the [bars](crate::window::Windows::of_bars) of `probes`.
    pub fn needed_in_bars(&self, probes: &Probes, grid: &Grid) -> Vec<RowRange> {
        fn of<T: Tick>(index: &SummaryIndex, probes: &Sorted<T>, grid: &Grid) -> Vec<RowRange> {
            let reach = |probe: usize, _: &[i128]| {
                let bar = grid.bar(probes.times[probe].into());
                (bar.start, bar.end - 1)
            };
            index.within_reach(&probes.keys, |key| probes.group(key), reach)
        }
        match &probes.0 {
            Width::Narrow(probes) => of(self, probes, grid),
            Width::Wide(probes) => of(self, probes, grid),
        }
    }

    fn needed_by<T: Tick>(&self, probes: &Sorted<T>, frame: Option<Frame>) -> Vec<RowRange> {
        let reach = |probe: usize, witnesses: &[i128]| {
            let time = probes.times[probe].into();
            match frame.map(|frame| frame.around(time)) {
                Some(window) => (window.start, window.end),
                None => reach(probes, witnesses, time),
            }
        };
        self.within_reach(&probes.keys, |key| probes.group(key), reach)
    }

    /// The rows of `keys` whose times some probe reaches. `group` numbers a key's probes, and
    /// `reach` gives one's least and greatest time from its key's witnesses. Neither may decrease
    /// within a group.
    pub(crate) fn within_reach(
        &self,
        keys: &KeyTable,
        group: impl Fn(u32) -> Range<usize>,
        reach: impl Fn(usize, &[i128]) -> (i128, i128),
    ) -> Vec<RowRange> {
        let mut wanted = Wanted { index: self, pure: Vec::new(), mixed: Vec::new() };
        let mut all_reach = Vec::new();
        for key in 0..keys.len() as u32 {
            let probes = group(key);
            if probes.is_empty() {
                continue;
            }
            let timeline = self.timeline(keys.key(key));
            let witnesses = timeline.map_or(&[][..], |timeline| &timeline.witnesses);
            let reach = |probe: usize| {
                let (min, max) = reach(probe, witnesses);
                Interval { min, max }
            };
            let hull = Interval { min: reach(probes.start).min, max: reach(probes.end - 1).max };

            // Reach grows with a probe's time, so two searches find the probes that reach a span.
            let reached = |span: Interval| {
                first_not(probes.clone(), |probe| reach(probe).max < span.min)
                    ..first_not(probes.clone(), |probe| reach(probe).min <= span.max)
            };
            for located in timeline.into_iter().flat_map(|timeline| timeline.overlapping(hull)) {
                if self.span(located).pure {
                    if !reached(located.times).is_empty() {
                        wanted.add_pure(located, key);
                    }
                } else if probes.len() <= FEW_PROBES {
                    for probe in reached(located.times) {
                        wanted.add_mixed(located, reach(probe));
                    }
                } else {
                    wanted.add_mixed(located, hull);
                }
            }
            if !self.any_key.is_empty() {
                all_reach.push(hull.min..hull.max);
            }
        }
        wanted.finish(self.of_any_key(keys, all_reach))
    }

    /// The rows of any-key spans that can have one of `keys` and a time within one of `reaches`,
    /// whose ends are inclusive.
    fn of_any_key(&self, keys: &KeyTable, mut reaches: Vec<Range<i128>>) -> Vec<Range<u64>> {
        coalesce(&mut reaches);
        let is_reached = |times: Interval| {
            let next = reaches.get(reaches.partition_point(|reach| reach.end < times.min));
            !times.is_empty() && next.is_some_and(|reach| reach.start <= times.max)
        };
        let (sorted, mut found) = (OnceCell::new(), Vec::new());
        let keys = |order: KeyOrder| {
            let values = (0..keys.len() as u32).map(|id| order.first(keys.key(id)));
            Some(sorted.get_or_init(|| order.sorted(values)))
        };
        for located in self.any_key.iter().filter(|located| is_reached(located.times)) {
            let part = &self.parts[located.part as usize];
            for rows in part.summary.rows_with(&self.span(located).rows, keys) {
                let is_timely = |&zone: &usize| is_reached(self.ticks(part.summary.zones[zone]));
                for zone in part.summary.zones_of(&rows).filter(is_timely) {
                    let zone = part.summary.rows_of(zone);
                    found.push(part.place(&(zone.start.max(rows.start)..zone.end.min(rows.end))));
                }
            }
        }
        found
    }

    /// The key of the row at `position`, if it lies in a pure span.
    pub(crate) fn key_at(&self, position: u64) -> Option<&[u8]> {
        let started = self.parts.partition_point(|part| part.first_row <= position);
        let Part { summary, first_row } = self.parts[..started].last()?;
        let row = u32::try_from(position - first_row).ok()?;
        let started = summary.spans.partition_point(|span| span.rows.start <= row);
        let span = summary.spans[..started].last().filter(|it| it.pure && row < it.rows.end)?;
        Some(&summary.keys[span.key? as usize])
    }

    /// The times, in order, that rows of `key` are known to have.
    pub(super) fn witnesses(&self, key: &[u8]) -> &[i128] {
        self.timeline(key).map_or(&[], |timeline| &timeline.witnesses)
    }

    fn timeline(&self, key: &[u8]) -> Option<&Timeline> {
        let id = self.keys.find(key) as usize;
        Some(self.timelines.get(id)?.get_or_init(|| {
            let (mut spans, mut witnesses) = (Vec::new(), Vec::new());
            for &(part, span) in &self.places[id] {
                let raw = self.parts[part as usize].summary.spans[span as usize].times;
                let ends = [raw.min, raw.max].map(|end| self.axis.tick(Side::Right, end));
                witnesses.extend(ends.into_iter().flatten().filter(|_| self.has_witnesses));
                spans.push(Located { times: self.ticks(raw), part, span });
            }
            witnesses.sort_unstable();
            witnesses.dedup();
            spans.sort_unstable_by_key(|span| span.times.min);
            let latest = spans.iter().scan(i128::MIN, |latest, span| {
                *latest = span.times.max.max(*latest);
                Some(*latest)
            });
            Timeline { latest: latest.collect(), spans, witnesses }
        }))
    }

    fn span(&self, located: &Located) -> &Span {
        &self.parts[located.part as usize].summary.spans[located.span as usize]
    }

    /// Ticks that cover the raw times. An end that has no tick is left open.
    fn ticks(&self, raw: Interval) -> Interval {
        if raw.is_empty() || raw == Interval::ALL {
            return raw;
        }
        Interval {
            min: self.axis.tick(Side::Right, raw.min).unwrap_or(i128::MIN),
            max: self.axis.tick(Side::Right, raw.max).unwrap_or(i128::MAX),
        }
    }
}

impl Timeline {
    fn overlapping(&self, times: Interval) -> impl Iterator<Item = &Located> {
        let from = self.latest.partition_point(|&latest| latest < times.min);
        let started = self.spans[from..].iter().take_while(move |span| span.times.min <= times.max);
        started.filter(move |span| span.times.max >= times.min)
    }
}

/// The times in which the match of a probe at `time` must lie.
fn reach<T: Tick>(probes: &Sorted<T>, witnesses: &[i128], time: i128) -> (i128, i128) {
    let (low, high) = probes.axis.reach(time);
    let exact = probes.rule.allow_exact_match;
    let mut reach = Interval { min: time, max: time };
    if probes.rule.looks_back() {
        let behind = witnesses.partition_point(|&seen| seen < time || (exact && seen == time));
        reach.min = witnesses[..behind].last().map_or(low, |&seen| seen.max(low));
    }
    if probes.rule.looks_ahead() {
        let ahead = witnesses.partition_point(|&seen| seen < time || (!exact && seen == time));
        reach.max = witnesses.get(ahead).map_or(high, |&seen| seen.min(high));
    }
    (reach.min, reach.max)
}

/// The first of `all` for which `holds` is false. It is true for a run at their start.
pub(crate) fn first_not(mut all: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !all.is_empty() {
        let middle = all.start + all.len() / 2;
        all = if holds(middle) { middle + 1..all.end } else { all.start..middle };
    }
    all.start
}

/// The rows found so far.
struct Wanted<'a> {
    index: &'a SummaryIndex,
    pure: Vec<RowRange>,
    /// For each part, the rows in which some times are wanted. Zones narrow them down at the end.
    mixed: Vec<Vec<(Range<u32>, Interval)>>,
}

impl Wanted<'_> {
    fn add_pure(&mut self, located: &Located, key: u32) {
        let rows = self.index.parts[located.part as usize].place(&self.index.span(located).rows);
        self.pure.push(RowRange { rows, key: Some(key) });
    }

    fn add_mixed(&mut self, located: &Located, times: Interval) {
        let (rows, times) = (self.index.span(located).rows.clone(), times.within(located.times));
        if self.mixed.is_empty() {
            self.mixed.resize(self.index.parts.len(), Vec::new());
        }
        // Interleaved keys want nearly the same rows and times, and collapse into a few entries.
        let entries = &mut self.mixed[located.part as usize];
        let alike = entries.iter_mut().rev().take(8).find(|(known_rows, known_times)| {
            known_times.overlaps(times)
                && known_rows.start < rows.end
                && rows.start < known_rows.end
        });
        match alike {
            Some((known_rows, known_times)) => {
                *known_rows = known_rows.start.min(rows.start)..known_rows.end.max(rows.end);
                known_times.cover(times);
            }
            None => entries.push((rows, times)),
        }
    }

    /// All of them and the rows `unkeyed`, in order.
    fn finish(self, mut unkeyed: Vec<Range<u64>>) -> Vec<RowRange> {
        for (part @ Part { summary, .. }, entries) in self.index.parts.iter().zip(self.mixed) {
            if entries.is_empty() {
                continue;
            }
            // For each zone, the rows between the first and the last that are wanted.
            let mut wanted: Vec<Option<Range<u32>>> = vec![None; summary.zones.len()];
            for (rows, times) in entries {
                for zone in summary.zones_of(&rows) {
                    if self.index.ticks(summary.zones[zone]).overlaps(times) {
                        let all = summary.rows_of(zone);
                        let new = all.start.max(rows.start)..all.end.min(rows.end);
                        let known = wanted[zone].get_or_insert(new.clone());
                        *known = known.start.min(new.start)..known.end.max(new.end);
                    }
                }
            }
            unkeyed.extend(wanted.iter().flatten().map(|rows| part.place(rows)));
        }
        coalesce(&mut unkeyed);

        // A pure span inside rows that are read anyway, keys and all, is not read twice.
        let covered = |rows: &Range<u64>| {
            let at = unkeyed.partition_point(|other| other.end <= rows.start);
            unkeyed.get(at).is_some_and(|other| other.start < rows.end)
        };
        let (inside, mut ranges): (Vec<_>, Vec<_>) =
            self.pure.into_iter().partition(|range| covered(&range.rows));
        unkeyed.extend(inside.into_iter().map(|range| range.rows));
        coalesce(&mut unkeyed);
        ranges.extend(unkeyed.into_iter().map(RowRange::unkeyed));
        ranges.sort_unstable_by_key(|range| range.rows.start);
        ranges.dedup_by(|next, kept| {
            let continues = next.key == kept.key && next.rows.start == kept.rows.end;
            if continues {
                kept.rows.end = next.rows.end;
            }
            continues
        });
        ranges
    }
}
