//! Finds the slot of each right row, and the *place* where a scan keeps that slot's folds.
//!
//! Slots lie key after key, so rows of interleaved keys would touch a page of memory for each key
//! and aggregate. Places are given out as slots get their first rows, which keeps those in use
//! together, and spends nothing on slots whose rows go to other threads.

use super::Windows;
use super::fold::Fold;
use crate::time::Tick;

/// The place of no slot.
pub(super) const NOWHERE: u32 = 0;

/// The slot of a key's last row.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// Its times, as far as 64 bits hold them.
    from: i64,
    to: i64,
    /// How many of the key's cuts are before its end.
    passed: u32,
    place: u32,
}

pub(super) struct Places {
    cursors: Vec<Cursor>,
    /// For each slot, its place or [`NOWHERE`].
    of_slots: Vec<u32>,
    /// For each place, its slot.
    pub slots: Vec<u32>,
}

impl Places {
    pub fn new(windows: &Windows) -> Self {
        Self {
            cursors: vec![Cursor::default(); windows.groups.len()],
            of_slots: vec![NOWHERE; windows.slots()],
            slots: vec![windows.cuts.len() as u32],
        }
    }

    /// The place of each right row.
    pub fn of_rows<T: Tick>(&mut self, windows: &Windows, ids: &[u32], times: &[T]) -> Vec<u32> {
        let place = |(&id, &time): (&u32, &T)| {
            let Some(cursor) = self.cursors.get(id as usize) else { return NOWHERE };
            match i64::try_from(Into::<i128>::into(time)) {
                Ok(time) if (cursor.from..cursor.to).contains(&time) => cursor.place,
                _ => self.seek(windows, id as usize, time.into()),
            }
        };
        ids.iter().zip(times).map(place).collect()
    }

    /// Moves the cursor of `key` to the slot of `time`, and gives its place.
    #[inline]
    fn seek(&mut self, windows: &Windows, key: usize, time: i128) -> u32 {
        const NEAR: usize = 3;
        let (group, last) = (&windows.groups[key], self.cursors[key].passed as usize);
        let cuts = &windows.cuts[group.clone()];
        // Rows in time order pass a few cuts at most, which are counted without a branch.
        let passed = match cuts[last..].first_chunk::<NEAR>() {
            Some(near) if near[NEAR - 1] > time && (last == 0 || cuts[last - 1] <= time) => {
                last + usize::from(near[0] <= time) + usize::from(near[1] <= time)
            }
            _ => cuts.partition_point(|&cut| cut <= time),
        };
        let narrow = |cut: &i128| (*cut).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let (from, place) = match passed.checked_sub(1) {
            Some(slot) => (narrow(&cuts[slot]), self.of_slot((group.start + slot) as u32)),
            None => (i64::MIN, NOWHERE),
        };
        let to = cuts.get(passed).map_or(i64::MAX, narrow);
        self.cursors[key] = Cursor { from, to, passed: passed as u32, place };
        place
    }

    /// The place of `slot`, which gets the next one if it has none.
    #[inline]
    pub fn of_slot(&mut self, slot: u32) -> u32 {
        let place = &mut self.of_slots[slot as usize];
        if *place == NOWHERE {
            *place = self.slots.len() as u32;
            self.slots.push(slot);
        }
        *place
    }

    /// The fold of each slot, from those of the places.
    pub fn by_slot<F: Fold>(&self, mut folds: Vec<F>) -> Vec<F> {
        folds.resize(self.slots.len(), F::default());
        folds[NOWHERE as usize] = F::default();
        self.of_slots.iter().map(|&place| folds[place as usize].clone()).collect()
    }
}
