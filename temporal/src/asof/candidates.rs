//! The best right row that each probe has been offered, and the matches that follow from them.

use super::Sorted;
use crate::interpolate::Around;
use crate::time::Tick;
use crate::{Direction, NO_ROW, TieBreak};

/// A right row, encoded so that the better of two is the greater.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Candidate<T> {
    /// The row's time; complemented, which reverses its order, if it lies ahead of the probe.
    closeness: T,
    /// The row's position plus one, or its complement where the earliest wins. Zero for no row.
    rank: u64,
}

impl<T: Tick> Candidate<T> {
    const NONE: Self = Self { closeness: T::MIN, rank: 0 };

    #[inline]
    fn improve(&mut self, other: Self) {
        let better = (other.closeness > self.closeness)
            | ((other.closeness == self.closeness) & (other.rank > self.rank));
        *self = std::hint::select_unpredictable(better, other, *self);
    }
}

/// One candidate per probe for each side that the rule looks to; empty for the other side.
pub(super) struct Candidates<T> {
    behind: Vec<Candidate<T>>,
    ahead: Vec<Candidate<T>>,
    latest: bool,
    /// Whether each probe is offered its best row itself, which its neighbours may not have.
    is_settled: bool,
}

impl<T: Tick> Candidates<T> {
    pub fn new(probes: &Sorted<T>) -> Self {
        let side = |used| vec![Candidate::NONE; if used { probes.times.len() } else { 0 }];
        Self {
            behind: side(probes.rule.looks_back()),
            ahead: side(probes.rule.looks_ahead()),
            latest: probes.rule.tie_break == TieBreak::Latest,
            is_settled: false,
        }
    }

    /// Candidates that are not handed on.
    pub fn settled(probes: &Sorted<T>) -> Self {
        Self { is_settled: true, ..Self::new(probes) }
    }

    #[inline]
    fn rank(&self, position: u64) -> u64 {
        if self.latest { position + 1 } else { !position }
    }

    #[inline]
    fn position(&self, candidate: Candidate<T>) -> u64 {
        if self.latest { candidate.rank.wrapping_sub(1) } else { !candidate.rank }
    }

    /// Offers the probe of `slot` a right row that lies behind it, or else ahead of it.
    #[inline]
    pub fn offer<const BEHIND: bool>(&mut self, slot: usize, time: T, position: u64) {
        let rank = self.rank(position);
        if BEHIND {
            self.behind[slot].improve(Candidate { closeness: time, rank });
        } else {
            self.ahead[slot].improve(Candidate { closeness: !time, rank });
        }
    }

    /// Starts loading what [`Self::offer`] will need.
    #[inline]
    pub fn prefetch<const BEHIND: bool>(&self, slot: usize) {
        super::grid::prefetch(if BEHIND { &self.behind } else { &self.ahead }, slot);
    }

    /// Takes in what another sweep over the same probes found.
    pub fn absorb(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.behind, &other.behind), (&mut self.ahead, &other.ahead)] {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.improve(*theirs));
        }
    }

    /// The matched position of each left row.
    pub fn resolve(mut self, probes: &Sorted<T>) -> Vec<u64> {
        self.hand_on(probes);
        in_left_order(probes, self.choose(probes), NO_ROW)
    }

    /// Like [`Self::resolve`], and the time of each match, or zero.
    pub fn resolve_with_times(mut self, probes: &Sorted<T>) -> (Vec<u64>, Vec<T>) {
        self.hand_on(probes);
        let matches = self.choose(probes);
        let mut times = vec![T::default(); matches.len()];
        for (side, is_ahead) in [(&self.behind, false), (&self.ahead, true)] {
            for ((found, &chosen), time) in side.iter().zip(&matches).zip(&mut times) {
                let is_it = (self.position(*found) == chosen) & (chosen != NO_ROW);
                let its = if is_ahead { !found.closeness } else { found.closeness };
                *time = std::hint::select_unpredictable(is_it, its, *time);
            }
        }
        (in_left_order(probes, matches, NO_ROW), in_left_order(probes, times, T::default()))
    }

    /// The matched position of each slot, once candidates have been handed on.
    fn choose(&self, probes: &Sorted<T>) -> Vec<u64> {
        let axis = &probes.axis;
        // A missing candidate has the position NO_ROW, so its distance never matters.
        let behind = |(found, time): (&Candidate<T>, &T)| {
            (axis.distance(found.closeness, *time), self.position(*found))
        };
        let ahead = |(found, time): (&Candidate<T>, &T)| {
            (axis.distance(*time, !found.closeness), self.position(*found))
        };
        let tolerated = |(distance, position)| {
            std::hint::select_unpredictable(axis.tolerates(distance), position, NO_ROW)
        };
        let nearer = |(behind, ahead): ((u128, u64), (u128, u64))| {
            let closer = ahead.0 < behind.0 || (ahead.0 == behind.0 && self.latest);
            if behind.1 == NO_ROW || (ahead.1 != NO_ROW && closer) { ahead } else { behind }
        };
        let times = probes.timeline.as_ref().map_or(&probes.times, |timeline| &timeline.times);
        let behind = self.behind.iter().zip(times).map(behind);
        let ahead = self.ahead.iter().zip(times).map(ahead);
        match (probes.rule.looks_back(), probes.rule.looks_ahead()) {
            (true, true) => behind.zip(ahead).map(nearer).map(tolerated).collect(),
            (true, false) => behind.map(tolerated).collect(),
            (false, _) => ahead.map(tolerated).collect(),
        }
    }

    /// The match in `direction` of each left row, and the rows around it. The rule looks both ways.
    pub fn around(mut self, probes: &Sorted<T>, direction: Direction) -> (Vec<u64>, Around) {
        self.hand_on(probes);
        let (axis, rows) = (&probes.axis, probes.left_rows);
        let mut matches = vec![NO_ROW; rows];
        let mut around = Around { pairs: vec![NO_ROW; 2 * rows], weights: vec![f64::NAN; rows] };
        for (probe, &time) in probes.times.iter().enumerate() {
            let (slot, row) = (probes.slot(probe), probes.left_row(probe));
            let (from, to) = (self.behind[slot].closeness, !self.ahead[slot].closeness);
            let (back, forth) = (axis.distance(from, time), axis.distance(time, to));
            let [behind, ahead] =
                [(back, self.behind[slot]), (forth, self.ahead[slot])].map(|(far, found)| {
                    if axis.tolerates(far) { self.position(found) } else { NO_ROW }
                });
            (around.pairs[2 * row], around.pairs[2 * row + 1]) = (behind, ahead);
            let both = behind != NO_ROW && ahead != NO_ROW;
            if both {
                around.weights[row] = axis.fraction(from.into(), time.into(), to.into());
            }
            matches[row] = match direction {
                Direction::Backward => behind,
                Direction::Forward => ahead,
                Direction::Nearest if !both => behind.min(ahead),
                Direction::Nearest if forth < back || (forth == back && self.latest) => ahead,
                Direction::Nearest => behind,
            };
        }
        (matches, around)
    }

    /// A row behind one probe is behind all later ones of its key, and likewise ahead.
    fn hand_on(&mut self, probes: &Sorted<T>) {
        fn carry<'a, T: Tick>(candidates: impl Iterator<Item = &'a mut Candidate<T>>) {
            let mut best = Candidate::NONE;
            for candidate in candidates {
                best.improve(*candidate);
                *candidate = best;
            }
        }
        fn carry_by_key<'a, T: Tick>(
            candidates: impl Iterator<Item = (&'a mut Candidate<T>, &'a u32)>,
            keys: usize,
        ) {
            let mut best = vec![Candidate::NONE; keys];
            for (candidate, &key) in candidates {
                best[key as usize].improve(*candidate);
                *candidate = best[key as usize];
            }
        }
        if self.is_settled {
            return;
        }
        if let Some(timeline) = &probes.timeline {
            carry_by_key(self.behind.iter_mut().zip(&timeline.keys), probes.groups.len());
            carry_by_key(self.ahead.iter_mut().zip(&timeline.keys).rev(), probes.groups.len());
            return;
        }
        for key in 0..probes.groups.len() as u32 {
            if let Some(behind) = self.behind.get_mut(probes.group(key)) {
                carry(behind.iter_mut());
            }
            if let Some(ahead) = self.ahead.get_mut(probes.group(key)) {
                carry(ahead.iter_mut().rev());
            }
        }
    }
}

/// One value per slot as one per left row, which is `otherwise` for a row that is no probe.
fn in_left_order<T, V: Copy>(probes: &Sorted<T>, by_slot: Vec<V>, otherwise: V) -> Vec<V> {
    let Some(rows) = &probes.rows else { return by_slot };
    let mut by_row = vec![otherwise; probes.left_rows];
    rows.iter().zip(by_slot).for_each(|(&row, value)| by_row[row as usize] = value);
    by_row
}
