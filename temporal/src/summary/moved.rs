//! The summary of times that clocks have moved, made from that of the stored times.

use super::{Interval, Summary};
use crate::clock::Clocks;
use crate::time::Stamps;

impl Summary {
    /// This summary of `stamps`, as one of what [`Clocks::moved`] makes of them. `None` if rounding
    /// could let a clock swap two times.
    pub fn moved(mut self, clocks: &Clocks, stamps: &Stamps) -> Option<Self> {
        let is_open = |times: Interval| times.is_empty() || times == Interval::ALL;
        let nanos = |times: Interval| [times.min, times.max].map(|raw| stamps.nanos(raw));
        let widened = |times: Interval, shifts: Interval| {
            let [min, max] = nanos(times);
            let [min, max] = [min.saturating_add(shifts.min), max.saturating_add(shifts.max)];
            Interval { min: stamps.fine(min), max: stamps.fine(max) }
        };
        // How far any row is moved. A clock's shift is greatest and least at the ends of a span.
        let mut all = Interval::EMPTY;
        for span in self.spans.iter_mut().filter(|span| !is_open(span.times)) {
            let ends = nanos(span.times);
            let mut shifts = Interval::EMPTY;
            let mut cover = |shift: i128| shifts.cover(Interval { min: shift, max: shift });
            if let Some(key) = span.key {
                let clock = clocks.of(&self.keys[key as usize]);
                ends.iter().all(|&end| clock.keeps_order_at(end)).then_some(())?;
                ends.iter().for_each(|&end| cover(clock.shift(end)));
                let [min, max] = ends.map(|end| stamps.fine(clock.moved(end)));
                span.times = Interval { min, max };
            } else {
                clocks.all().flat_map(|clock| ends.map(|end| clock.shift(end))).for_each(cover);
                span.times = widened(span.times, shifts);
            }
            all.cover(shifts);
        }
        for zone in self.zones.iter_mut().filter(|zone| !is_open(**zone)) {
            *zone = if all.is_empty() { Interval::EMPTY } else { widened(*zone, all) };
        }
        Some(self)
    }
}
