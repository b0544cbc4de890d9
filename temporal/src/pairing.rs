//! One-to-one matching: pairs are taken closest first, and no row is used twice.
//!
//! Whether a left row gets its nearest right row depends on its neighbours, and theirs on others,
//! so a chunk is paired together with the rows of both sides in a margin around it. More right
//! rows never make a left row's match worse, and more left rows never make it better. So the true
//! match lies between two that the margin alone decides: one with the right rows of a wider margin,
//! and one with the left rows of it. Where the two agree they are right; if not, the margin grows.

use crate::asof::{Probes, Sorted, Width};
use crate::time::{Axis, Length, Tick};
use crate::window::{Covered, Frame};
use crate::{NO_ROW, TieBreak};

/// How far around a chunk's rows the pairing looks.
#[derive(Clone, Copy, Debug)]
pub struct Margin(Length);

impl Margin {
    /// The margin to try first, on an axis that has a tolerance.
    pub fn first(axis: &Axis) -> Self {
        Self(axis.tolerance().times(4))
    }

    /// The margin to try next.
    pub fn wider(self) -> Self {
        Self(self.0.times(16))
    }

    /// The windows whose rows [`pair`] needs of both sides.
    pub fn frame(self) -> Frame {
        Frame::within(self.0.times(2))
    }
}

/// The partner of each left row, whose own positions are `positions`; `None` if the margin is too
/// narrow to tell. `sides` are the left and the right rows in the margin's frame.
pub fn pair(
    probes: &Probes,
    positions: &[u64],
    margin: Margin,
    sides: [&Covered; 2],
) -> Option<Vec<u64>> {
    match &probes.0 {
        Width::Narrow(probes) => pair_keys(probes, positions, margin, sides),
        Width::Wide(probes) => pair_keys(probes, positions, margin, sides),
    }
}

fn pair_keys<T: Tick>(
    probes: &Sorted<T>,
    positions: &[u64],
    margin: Margin,
    sides: [&Covered; 2],
) -> Option<Vec<u64>> {
    let mut matches = vec![NO_ROW; probes.left_rows];
    let inner = Frame::within(margin.0);
    for key in 0..probes.groups.len() {
        let group = probes.group(key as u32);
        let [left, right] = sides.map(|side| &side.times[side.keys[key].clone()]);
        let [left_rows, right_rows] = sides.map(|side| &side.positions[side.keys[key].clone()]);
        let places = [places(left, right), places(right, left)];
        let all = |side: usize| Free::new([left, right][side], &places[side], |_| true);
        let near = |side: usize| {
            let mut windows = probes.times[group.clone()].iter().map(|&it| inner.around(it.into()));
            let mut window = windows.next();
            Free::new([left, right][side], &places[side], |time| {
                while window.as_ref().is_some_and(|window| window.end <= time) {
                    window = windows.next();
                }
                window.as_ref().is_some_and(|window| window.start <= time)
            })
        };
        let [near_left, near_right] = [near(0), near(1)];
        // Without a row in the outer margin, the two pairings are one.
        let worst = (!near_left.is_whole || !near_right.is_whole)
            .then(|| closest_first(probes, [all(0), near_right]));
        let best = closest_first(probes, [near_left, all(1)]);
        let (worst, mut equal) = (worst.as_ref().unwrap_or(&best), 0..0);
        for probe in group.clone() {
            let (row, time): (_, i128) = (probes.left_row(probe), probes.times[probe].into());
            equal.start += left[equal.start..].iter().take_while(|&&it| it < time).count();
            equal.end += left[equal.end..].iter().take_while(|&&it| it <= time).count();
            let Ok(at) = left_rows[equal.clone()].binary_search(&positions[row]) else { continue };
            if best[equal.start + at] != worst[equal.start + at] {
                return None;
            }
            matches[row] = right_rows.get(best[equal.start + at] as usize).map_or(NO_ROW, |it| *it);
        }
    }
    Some(matches)
}

/// The index of a row among those of its key and side.
type Row = u32;
const UNPAIRED: Row = Row::MAX;

/// For each of `times`, how many of `others` are not later.
fn places(times: &[i128], others: &[i128]) -> Vec<Row> {
    let mut passed = 0;
    let place = |time: &i128| {
        passed += others[passed..].iter().take_while(|other| *other <= time).count();
        passed as Row
    };
    times.iter().map(place).collect()
}

/// The partner of each left row. Two rows that are each other's best would be paired before either
/// is wanted elsewhere, and going from any row to its best, and on from there, ends at such a pair.
fn closest_first<T: Tick>(probes: &Sorted<T>, mut sides: [Free; 2]) -> Vec<Row> {
    let mut partners = vec![UNPAIRED; sides[0].times.len()];
    let longest = sides[0].times.len() + sides[1].times.len();
    let mut chain = Vec::new();
    for start in 0..partners.len() as Row {
        if sides[0].is_free(start) {
            chain.push(start);
        }
        while let Some(&row) = chain.last() {
            // Left and right rows alternate, and the first is a left one.
            let side = (chain.len() - 1) % 2;
            let (time, place) = (sides[side].times[row as usize], sides[side].places[row as usize]);
            let is_free = sides[side].is_free(row);
            match is_free.then(|| sides[1 - side].best(probes, time, place)).flatten() {
                None => _ = chain.pop(),
                // Only the rounding of float distances can lead a chain in a circle.
                Some(best) if chain.iter().nth_back(1) == Some(&best) || chain.len() > longest => {
                    let (left, right) = if side == 0 { (row, best) } else { (best, row) };
                    partners[left as usize] = right;
                    sides[0].take(left);
                    sides[1].take(right);
                    chain.truncate(chain.len() - 2);
                }
                Some(best) => chain.push(best),
            }
        }
    }
    partners
}

/// One side's rows in order, with links that skip those that are taken.
struct Free<'a> {
    times: &'a [i128],
    /// Where each row falls among those of the other side, as [`places`] gives it.
    places: &'a [Row],
    /// Leads from a row to the first free one that is not before it.
    later: Vec<Row>,
    /// Leads from a row to one past the last free one that is before it.
    earlier: Vec<Row>,
    /// Whether no row has been taken.
    is_whole: bool,
}

impl<'a> Free<'a> {
    fn new(times: &'a [i128], places: &'a [Row], mut takes_part: impl FnMut(i128) -> bool) -> Self {
        assert!(times.len() < UNPAIRED as usize, "one key has too many rows to be paired at once");
        let links: Vec<Row> = (0..=times.len() as Row).collect();
        let mut free = Self { times, places, later: links.clone(), earlier: links, is_whole: true };
        (0..).zip(times).filter(|it| !takes_part(*it.1)).for_each(|(row, _)| free.take(row));
        free
    }

    fn take(&mut self, row: Row) {
        (self.later[row as usize], self.earlier[row as usize + 1]) = (row + 1, row);
        self.is_whole = false;
    }

    fn is_free(&self, row: Row) -> bool {
        self.later[row as usize] == row
    }

    fn from(&mut self, row: Row) -> Option<Row> {
        Some(follow(&mut self.later, row)).filter(|&free| (free as usize) < self.times.len())
    }

    fn before(&mut self, row: Row) -> Option<Row> {
        follow(&mut self.earlier, row).checked_sub(1)
    }

    /// How many rows have a time that `is_passed`. Unless times repeat, that is the `guess`.
    fn count(&self, guess: Row, is_passed: impl Fn(i128) -> bool) -> Row {
        let (before, after) = self.times.split_at(guess as usize);
        if before.last().is_none_or(|&it| is_passed(it))
            && after.first().is_none_or(|&it| !is_passed(it))
        {
            return guess;
        }
        self.times.partition_point(|&it| is_passed(it)) as Row
    }

    /// The free row that a row of the other side would match, given its `time` and its `place`.
    fn best<T: Tick>(&mut self, probes: &Sorted<T>, time: i128, place: Row) -> Option<Row> {
        let (times, axis, exact) = (self.times, &probes.axis, probes.rule.allow_exact_match);
        let at = |row: Row| times[row as usize];
        let end = if exact { place } else { self.count(place, |it| it < time) };
        let behind = self.before(end).map(|row| (axis.distance(at(row), time), row));
        let ahead = self.from(place).map(|row| (axis.distance(time, at(row)), row));
        let latest = probes.rule.tie_break == TieBreak::Latest;
        let (distance, row) = match (behind, ahead) {
            (Some(behind), Some(ahead))
                if ahead.0 < behind.0 || (latest && ahead.0 == behind.0) =>
            {
                ahead
            }
            _ => behind.or(ahead)?,
        };
        if !axis.tolerates(distance) {
            return None;
        }
        match latest {
            true => self.before(self.count(row + 1, |it| it <= at(row))),
            false => self.from(self.count(row, |it| it < at(row))),
        }
    }
}

/// The end of the links from `at`, which are shortened on the way.
fn follow(links: &mut [Row], mut at: Row) -> Row {
    while links[at as usize] != at {
        links[at as usize] = links[links[at as usize] as usize];
        at = links[at as usize];
    }
    at
}
