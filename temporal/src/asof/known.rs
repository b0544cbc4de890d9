//! The as-of match among the right rows that each probe knows.
//!
//! A right row is offered to the first probe from which on all know it, and handed on from there as
//! in a plain sweep. Looking back with cutoffs that rise with the probes' times, that is all.
//!
//! Otherwise some probes know a row that their successors do not. Such rows wait until there are
//! about as many as probes. They are then sorted and walked beside the probes, with a stack of the
//! rows that no closer row was known before.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::candidates::Candidates;
use super::{Events, RowRange, Sorted, Sweep, Width};
use crate::keys::mask;
use crate::known::{KnownProbes, Ranks, Search};
use crate::summary::{Doubts, SummaryIndex, within_round};
use crate::time::{Side, Tick};
use crate::{Result, TieBreak};

/// How many rows may wait, besides one for each probe.
const SPARE_ROWS: usize = 1 << 16;

/// A right row, encoded so that the better of two is the greater. `W` holds its time and ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<W> {
    /// Its time; complemented if it lies ahead of the probe.
    closeness: W,
    known: W,
    /// Complemented where the earliest wins.
    tie: W,
    /// Its position plus one, or its complement where the earliest wins. Zero for no row.
    rank: u64,
}

impl<W: Tick> Candidate<W> {
    const NONE: Self = Self { closeness: W::MIN, known: W::MIN, tie: W::MIN, rank: 0 };

    #[inline]
    fn improve(&mut self, other: &Self) {
        if *other > *self {
            *self = *other;
        }
    }

    #[inline]
    fn is_known_by(&self, cutoff: i128) -> bool {
        self.known.into() <= cutoff
    }
}

/// What has been found on one side of the probes. Its lists are empty until they are needed.
#[derive(Default)]
struct Found<W, const BEHIND: bool> {
    /// For each probe, the best row that it and all probes after it in the walk know.
    shared: Vec<Candidate<W>>,
    /// For each probe, the best of the rows that have waited.
    own: Vec<Candidate<W>>,
    /// Rows, each with the step of the walk at which it is passed.
    waiting: Vec<(u32, Candidate<W>)>,
}

impl<W: Tick, const BEHIND: bool> Found<W, BEHIND> {
    /// The walk goes with time for rows behind the probes, and against it for rows ahead.
    fn walk(group: Range<usize>) -> impl Iterator<Item = usize> {
        (0..group.len()).map(move |at| if BEHIND { group.start + at } else { group.end - 1 - at })
    }

    /// A number that rises along the walk.
    fn step(probe: usize) -> u32 {
        if BEHIND { probe as u32 } else { !(probe as u32) }
    }

    fn offer_waiting(&mut self, probes: &KnownProbes) {
        if self.waiting.is_empty() {
            return;
        }
        self.waiting.sort_unstable();
        self.own.resize(probes.len(), Candidate::NONE);
        let mut stack: Vec<&Candidate<W>> = Vec::new();
        for (_, group) in probes.groups() {
            let Some(first) = Self::walk(group.clone()).next() else { continue };
            let from = self.waiting.partition_point(|(step, _)| *step < Self::step(first));
            let mut rows = self.waiting[from..].iter().peekable();
            stack.clear();
            for probe in Self::walk(group) {
                while let Some((_, row)) = rows.next_if(|(step, _)| *step == Self::step(probe)) {
                    while stack.last().is_some_and(|worse| worse.known >= row.known) {
                        stack.pop();
                    }
                    stack.push(row);
                }
                let known = stack.partition_point(|row| row.is_known_by(probes.cutoffs[probe]));
                if let Some(best) = stack[..known].last() {
                    self.own[probe].improve(best);
                }
            }
        }
        self.waiting.clear();
    }

    /// Makes [`Self::best`] true of all rows seen.
    fn settle(&mut self, probes: &KnownProbes) {
        self.offer_waiting(probes);
        if self.shared.is_empty() {
            return;
        }
        for (_, group) in probes.groups() {
            let mut best = Candidate::NONE;
            for probe in Self::walk(group) {
                match self.shared[probe] < best {
                    true => self.shared[probe] = best,
                    false => best = self.shared[probe],
                }
            }
        }
    }

    /// The time and the rank of a probe's best row, if it has one.
    #[inline]
    fn best(&self, probe: usize) -> Option<(i128, u64)> {
        let best = self.shared.get(probe).max(self.own.get(probe)).filter(|it| it.rank != 0)?;
        let time = if BEHIND { best.closeness } else { !best.closeness };
        Some((time.into(), best.rank))
    }

    fn absorb(&mut self, mut other: Self) {
        self.waiting.append(&mut other.waiting);
        for (ours, theirs) in [(&mut self.shared, other.shared), (&mut self.own, other.own)] {
            match ours.is_empty() {
                true => *ours = theirs,
                false => ours.iter_mut().zip(&theirs).for_each(|(ours, it)| ours.improve(it)),
            }
        }
    }
}

/// Where the last row of a key was offered.
#[derive(Clone, Copy, Default)]
struct Cursor<W> {
    /// No row between these two times can be the best behind any probe.
    beaten: (W, W),
    /// Which of the key's probes the row was behind.
    next: u32,
}

/// One pass of right rows over a chunk's probes and their cutoffs.
pub struct KnownSweep(Passes);

enum Passes {
    Narrow(Pass<i64>),
    Wide(Pass<i128>),
}

/// Evaluates an expression on the pass, whichever width it has.
macro_rules! pass {
    ($passes:expr, $pass:ident => $value:expr) => {
        match $passes {
            Passes::Narrow($pass) => $value,
            Passes::Wide($pass) => $value,
        }
    };
}

struct Pass<W> {
    probes: Arc<KnownProbes>,
    /// For each probe, the least cutoff from it to the last of its key. Empty if that is its own.
    floors: Arc<[i128]>,
    behind: Found<W, true>,
    ahead: Found<W, false>,
    cursors: Vec<Cursor<W>>,
    is_settled: bool,
}

impl KnownSweep {
    /// A sweep that has seen no right row.
    pub fn new(probes: &Arc<KnownProbes>) -> Self {
        let mut floors = Vec::new();
        if !probes.groups().all(|(_, group)| probes.cutoffs[group].is_sorted()) {
            floors.clone_from(&probes.cutoffs);
            for (_, group) in probes.groups() {
                for probe in group.rev().skip(1) {
                    floors[probe] = floors[probe].min(floors[probe + 1]);
                }
            }
        }
        Self::blank(probes.clone(), floors.into())
    }

    /// Another sweep over the same probes, which has seen no right row.
    pub fn fork(&self) -> Self {
        pass!(&self.0, pass => Self::blank(pass.probes.clone(), pass.floors.clone()))
    }

    fn blank(probes: Arc<KnownProbes>, floors: Arc<[i128]>) -> Self {
        Self(match probes.axis().is_wide() || probes.ranking.is_wide() {
            true => Passes::Wide(Pass::new(probes, floors)),
            false => Passes::Narrow(Pass::new(probes, floors)),
        })
    }

    /// A plain sweep that has found the same rows. It must not be fed.
    pub fn finish(self) -> Sweep {
        pass!(self.0, pass => pass.finish())
    }
}

impl Search for KnownSweep {
    fn feed(&mut self, ranges: &[RowRange], right: &Events, columns: &[ArrayRef]) -> Result<()> {
        pass!(&mut self.0, pass => pass.feed(ranges, right, columns))
    }

    fn absorb(self, other: Self) -> Self {
        Self(match (self.0, other.0) {
            (Passes::Narrow(ours), Passes::Narrow(theirs)) => Passes::Narrow(ours.absorb(theirs)),
            (Passes::Wide(ours), Passes::Wide(theirs)) => Passes::Wide(ours.absorb(theirs)),
            _ => unreachable!("the probes decide the width"),
        })
    }

    fn needed(&mut self, index: &SummaryIndex, round: u32) -> Option<Vec<RowRange>> {
        pass!(&mut self.0, pass => pass.needed(index, round))
    }
}

impl<W: Tick> Pass<W> {
    fn new(probes: Arc<KnownProbes>, floors: Arc<[i128]>) -> Self {
        let (behind, ahead, cursors) = Default::default();
        Self { probes, floors, behind, ahead, cursors, is_settled: true }
    }

    fn finish(mut self) -> Sweep {
        self.settle();
        match &self.probes.probes.0 {
            Width::Narrow(probes) => Sweep::narrow(probes, self.candidates(probes)),
            Width::Wide(probes) => Sweep::wide(probes, self.candidates(probes)),
        }
    }

    fn candidates<T: Tick>(&self, probes: &Sorted<T>) -> Candidates<T> {
        let mut found = Candidates::settled(probes);
        let is_latest = probes.rule.tie_break == TieBreak::Latest;
        let position = |rank: u64| if is_latest { rank - 1 } else { !rank };
        for probe in 0..probes.times.len() {
            if let Some((time, rank)) = self.behind.best(probe) {
                found.offer::<true>(probes.slot(probe), T::from_wide(time), position(rank));
            }
            if let Some((time, rank)) = self.ahead.best(probe) {
                found.offer::<false>(probes.slot(probe), T::from_wide(time), position(rank));
            }
        }
        found
    }

    fn settle(&mut self) {
        if !std::mem::replace(&mut self.is_settled, true) {
            self.behind.settle(&self.probes);
            self.ahead.settle(&self.probes);
        }
    }

    fn feed_ticks<T: Tick>(
        &mut self,
        probes: &Sorted<T>,
        ranges: &[RowRange],
        right: &Events,
        ranks: &Ranks,
    ) -> Result<()> {
        let ticks = probes.axis.read::<T>(Side::Right, &right.times)?;
        let mut ids = RowRange::key_ids(ranges, right, &probes.keys)?;
        mask(&mut ids, ticks.nulls.as_ref());
        let (rule, count, times) = (probes.rule, probes.times.len(), &ticks.values[..]);
        self.behind.shared.resize(if rule.looks_back() { count } else { 0 }, Candidate::NONE);
        self.ahead.shared.resize(if rule.looks_ahead() { count } else { 0 }, Candidate::NONE);
        self.cursors.resize(probes.groups.len(), Cursor::default());

        let mut end = ids.len();
        // Of rows in time order the last before a probe then comes first, and beats the others.
        for range in ranges.iter().rev() {
            let start = end - (range.rows.end - range.rows.start) as usize;
            for at in (start..end).rev() {
                let (key, time) = (ids[at], times[at]);
                let Some(cursor) = self.cursors.get(key as usize) else { continue };
                let (closeness, (after, before)) = (W::from_wide(time.into()), cursor.beaten);
                let is_open = rule.looks_back() && (closeness <= after || closeness >= before);
                if !is_open && !rule.looks_ahead() {
                    continue;
                }
                let Some(known) = ranks.known(at) else { continue };
                let (known, tie) = (W::from_wide(known), W::from_wide(ranks.tie(at)));
                let position = range.rows.start + (at - start) as u64;
                let (tie, rank) = match rule.tie_break {
                    TieBreak::Latest => (tie, position + 1),
                    TieBreak::Earliest => (!tie, !position),
                };
                let row = Candidate { closeness, known, tie, rank };
                if is_open {
                    self.offer_behind(probes, key, time, row);
                }
                if rule.looks_ahead() {
                    let row = Candidate { closeness: !row.closeness, ..row };
                    self.offer_ahead(probes, key, time, row);
                }
            }
            end = start;
        }
        Ok(())
    }

    #[inline]
    fn offer_behind<T: Tick>(&mut self, probes: &Sorted<T>, key: u32, time: T, row: Candidate<W>) {
        let (group, is_rising) = (probes.group(key), self.floors.is_empty());
        if group.is_empty() {
            return;
        }
        let (cursor, pass_equal) =
            (&mut self.cursors[key as usize], !probes.rule.allow_exact_match);
        let next = match shortly_before(&probes.times[group.clone()], cursor.next, time) {
            Some(next) => group.start + next,
            None => probes.grid().locate(&probes.times, key, time, pass_equal),
        };
        cursor.next = (next - group.start) as u32;
        let floors = if is_rising { &self.probes.cutoffs[..] } else { &self.floors[..] };
        let floors = &floors[next..group.end];
        let earlier = probes.times[group.start..next].last();
        let after = earlier.map_or(W::MIN, |&it| W::from_wide(it.into()));
        match floors.first() {
            None => cursor.beaten = (after, !W::MIN),
            Some(&floor) if row.is_known_by(floor) => {
                self.behind.shared[next].improve(&row);
                cursor.beaten = (after, row.closeness);
            }
            Some(_) => {
                let knowing = next + floors.partition_point(|&floor| !row.is_known_by(floor));
                if knowing < group.end {
                    self.behind.shared[knowing].improve(&row);
                }
                if !is_rising {
                    self.behind.waiting.push((Found::<W, true>::step(next), row));
                }
            }
        }
    }

    #[inline]
    fn offer_ahead<T: Tick>(&mut self, probes: &Sorted<T>, key: u32, time: T, row: Candidate<W>) {
        let (group, cutoffs) = (probes.group(key), &self.probes.cutoffs);
        let next = probes.grid().locate(&probes.times, key, time, probes.rule.allow_exact_match);
        let Some(last) = (group.start..next).next_back() else { return };
        let is_rising = self.floors.is_empty();
        if row.is_known_by(if is_rising { cutoffs[group.start] } else { self.floors[group.start] })
        {
            self.ahead.shared[last].improve(&row);
        } else if !is_rising || row.is_known_by(cutoffs[last]) {
            self.ahead.waiting.push((Found::<W, false>::step(last), row));
        }
    }

    /// The times in which the rows of a probe must lie, to judge by those seen.
    #[inline]
    fn reach(&self, probe: usize) -> (i128, i128) {
        let (time, rule) = (self.probes.time(probe), self.probes.rule());
        let (low, high) = self.probes.axis().reach(time);
        let min = self.behind.best(probe).map_or(low, |(seen, _)| seen.max(low));
        let max = self.ahead.best(probe).map_or(high, |(seen, _)| seen.min(high));
        (if rule.looks_back() { min } else { time }, if rule.looks_ahead() { max } else { time })
    }
}

impl<W: Tick> Search for Pass<W> {
    fn feed(&mut self, ranges: &[RowRange], right: &Events, columns: &[ArrayRef]) -> Result<()> {
        let all = self.probes.clone();
        let ranks = all.ranking.read(columns)?;
        self.is_settled = false;
        match &all.probes.0 {
            Width::Narrow(probes) => self.feed_ticks(probes, ranges, right, &ranks)?,
            Width::Wide(probes) => self.feed_ticks(probes, ranges, right, &ranks)?,
        }
        if self.behind.waiting.len() + self.ahead.waiting.len() > all.len() + SPARE_ROWS {
            self.behind.offer_waiting(&all);
            self.ahead.offer_waiting(&all);
        }
        Ok(())
    }

    fn absorb(mut self, other: Self) -> Self {
        self.behind.absorb(other.behind);
        self.ahead.absorb(other.ahead);
        Self { is_settled: false, ..self }
    }

    fn needed(&mut self, index: &SummaryIndex, round: u32) -> Option<Vec<RowRange>> {
        self.settle();
        let probes = &*self.probes;
        if round == 0 {
            // With nothing seen, reaches rise with the probes, so few of them need be looked at.
            let reach = |probe: usize, witnesses: &[i128]| {
                let ((min, max), (low, high)) =
                    (self.reach(probe), within_round(witnesses, probes.time(probe), 0));
                (min.max(low), max.min(high))
            };
            return Some(index.within_reach(probes.keys(), |key| probes.group(key), reach));
        }
        let mut doubts = Doubts::new(index, probes.keys(), round);
        for (key, group) in probes.groups() {
            group.for_each(|probe| doubts.add(key, probes.time(probe), self.reach(probe)));
        }
        doubts.finish()
    }
}

/// The first of `probes` that is later than `time`, if it is one of the few up to `last` and none
/// is at that time. This finds nearly every row that is walked against time.
#[inline]
fn shortly_before<T: Tick>(probes: &[T], last: u32, time: T) -> Option<usize> {
    const NEAR: usize = 4;
    let near = probes.get(..=last as usize)?.last_chunk::<NEAR>()?;
    let earlier = near.iter().filter(|&&probe| probe < time).count();
    (earlier > 0 && *near.get(earlier)? > time).then(|| last as usize + 1 - NEAR + earlier)
}
