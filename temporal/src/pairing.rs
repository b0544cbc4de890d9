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
        let near = |times| {
            let mut windows = probes.times[group.clone()].iter().map(|&it| inner.around(it.into()));
            let mut window = windows.next();
            Free::new(times, |time| {
                while window.as_ref().is_some_and(|window| window.end <= time) {
                    window = windows.next();
                }
                window.as_ref().is_some_and(|window| window.start <= time)
            })
        };
        let [near_left, near_right] = [near(left), near(right)];
        // Without a row in the outer margin, the two pairings are one.
        let worst = (!near_left.is_whole || !near_right.is_whole)
            .then(|| closest_first(probes, [Free::new(left, |_| true), near_right]));
        let best = closest_first(probes, [near_left, Free::new(right, |_| true)]);
        let (worst, mut equal) = (worst.as_ref().unwrap_or(&best), 0..0);
        for probe in group.clone() {
            let (row, time): (_, i128) = (probes.left_row(probe), probes.times[probe].into());
            equal.start += left[equal.start..].iter().take_while(|&&it| it < time).count();
            equal.end += left[equal.end..].iter().take_while(|&&it| it <= time).count();
            let Ok(at) = left_rows[equal.clone()].binary_search(&positions[row]) else { continue };
            if best[equal.start + at] != worst[equal.start + at] {
                return None;
            }
            matches[row] = best[equal.start + at].map_or(NO_ROW, |partner| right_rows[partner]);
        }
    }
    Some(matches)
}

/// The partner of each left row. Two rows that are each other's best would be paired before either
/// is wanted elsewhere, and going from any row to its best, and on from there, ends at such a pair.
fn closest_first<T: Tick>(probes: &Sorted<T>, mut sides: [Free; 2]) -> Vec<Option<usize>> {
    let mut partners = vec![None; sides[0].times.len()];
    let longest = sides[0].times.len() + sides[1].times.len();
    let mut chain = Vec::new();
    for start in 0..partners.len() {
        if sides[0].from(start) == Some(start) {
            chain.push(start);
        }
        while let Some(&row) = chain.last() {
            // Left and right rows alternate, and the first is a left one.
            let side = (chain.len() - 1) % 2;
            let (time, is_free) = (sides[side].times[row], sides[side].from(row) == Some(row));
            match is_free.then(|| sides[1 - side].best(probes, time)).flatten() {
                None => _ = chain.pop(),
                // Only the rounding of float distances can lead a chain in a circle.
                Some(best) if chain.iter().nth_back(1) == Some(&best) || chain.len() > longest => {
                    let (left, right) = if side == 0 { (row, best) } else { (best, row) };
                    partners[left] = Some(right);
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
    /// Leads from a row to the first free one that is not before it.
    later: Vec<usize>,
    /// Leads from a row to one past the last free one that is before it.
    earlier: Vec<usize>,
    /// Whether no row has been taken.
    is_whole: bool,
    /// Where the last search by time ended. The next one is nearly always close to it.
    hint: usize,
}

impl<'a> Free<'a> {
    fn new(times: &'a [i128], mut takes_part: impl FnMut(i128) -> bool) -> Self {
        let links: Vec<usize> = (0..=times.len()).collect();
        let mut free =
            Self { times, later: links.clone(), earlier: links, is_whole: true, hint: 0 };
        (0..times.len()).filter(|&row| !takes_part(times[row])).for_each(|row| free.take(row));
        free
    }

    fn take(&mut self, row: usize) {
        (self.later[row], self.earlier[row + 1]) = (row + 1, row);
        self.is_whole = false;
    }

    fn from(&mut self, row: usize) -> Option<usize> {
        Some(follow(&mut self.later, row)).filter(|&free| free < self.times.len())
    }

    fn before(&mut self, row: usize) -> Option<usize> {
        follow(&mut self.earlier, row).checked_sub(1)
    }

    /// How many rows have a time that `is_passed`.
    fn count(&mut self, is_passed: impl Fn(i128) -> bool) -> usize {
        const NEAR: usize = 4;
        let near = self.hint.saturating_sub(NEAR)..self.times.len().min(self.hint + NEAR);
        let is_near = self.times[..near.start].last().is_none_or(|&it| is_passed(it))
            && self.times.get(near.end).is_none_or(|&it| !is_passed(it));
        let rows = if is_near { near } else { 0..self.times.len() };
        self.hint = rows.start + self.times[rows].partition_point(|&it| is_passed(it));
        self.hint
    }

    /// The free row that a row of the other side at `time` would match.
    fn best<T: Tick>(&mut self, probes: &Sorted<T>, time: i128) -> Option<usize> {
        let (times, axis, exact) = (self.times, &probes.axis, probes.rule.allow_exact_match);
        let past = self.count(|it| it <= time);
        let end = if exact { past } else { self.count(|it| it < time) };
        let behind = self.before(end).map(|row| (axis.distance(times[row], time), row));
        let ahead = self.from(past).map(|row| (axis.distance(time, times[row]), row));
        let latest = probes.rule.tie_break == TieBreak::Latest;
        let sides = if latest { [ahead, behind] } else { [behind, ahead] };
        let (distance, row) = sides.into_iter().flatten().min_by_key(|(distance, _)| *distance)?;
        if !axis.tolerates(distance) {
            return None;
        }
        let edge = self.count(|it| it < times[row] || (latest && it == times[row]));
        if latest { self.before(edge) } else { self.from(edge) }
    }
}

/// The end of the links from `at`, which are shortened on the way.
fn follow(links: &mut [usize], mut at: usize) -> usize {
    while links[at] != at {
        links[at] = links[links[at]];
        at = links[at];
    }
    at
}
