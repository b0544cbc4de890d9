//! Notices a column that is read in order from an object store, and asks for its next rows early.
//!
//! How far ahead grows with how much has been read in order, so a `LIMIT` or a slice wastes little.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use futures::FutureExt;
use futures::future::{RemoteHandle, join_all};

use super::remote::KEPT_BYTES;
use super::{Column, Reader, count};
use crate::base::parallel::spawned;

/// What all scans of a member may ask for early. The rest of the kept bytes are being read.
const AHEAD_BYTES: u64 = KEPT_BYTES / 2;
/// A scan looks ahead this many times as far as it has come.
const GROWTH: u64 = 4;
pub(super) const MAX_FRAGMENTS_AHEAD: usize = 96;
/// A scan has ended once this many reads of the member were not part of it.
const IDLE_READS: u64 = 128;
/// Threads share a scan, so one of them may be this many reads behind another.
const LAGGING_READS: u64 = 8;
const MAX_TASKS: usize = 256;

#[derive(Default)]
pub(super) struct ReadAhead(Mutex<State>);

#[derive(Default)]
struct State {
    reads: u64,
    scans: Vec<Scan>,
    /// The latest tasks that open files and start downloads. Dropping one stops it.
    tasks: VecDeque<RemoteHandle<()>>,
}

/// Reads of one column that follow each other.
struct Scan {
    field_ids: Vec<i32>,
    /// The row after the furthest that was read.
    end: u64,
    /// How many rows it has advanced since its first read.
    rows: u64,
    /// The row after the furthest that was asked for.
    horizon: u64,
    last_read: u64,
}

impl State {
    /// Takes out the scans that a read of `span` continues, as one that includes the read.
    fn continued(&mut self, field_ids: Vec<i32>, span: Range<u64>) -> Scan {
        self.reads += 1;
        let (length, last_read) = (span.end - span.start, self.reads);
        let mut joined = Scan { field_ids, end: span.end, rows: 0, horizon: span.end, last_read };
        self.scans.retain(|scan| {
            let is_continued = scan.field_ids == joined.field_ids
                && span.start <= scan.horizon + length
                && span.end + LAGGING_READS * length >= scan.end;
            if is_continued {
                joined.rows = joined.rows.max(scan.rows + span.end.saturating_sub(scan.end));
                joined.end = joined.end.max(scan.end);
                joined.horizon = joined.horizon.max(scan.horizon);
            }
            !is_continued && scan.last_read + IDLE_READS > last_read
        });
        joined
    }
}

impl Reader {
    /// Notes that `rows` of `column` are being read.
    pub(super) fn read_ahead(&self, column: &Column, rows: &[Range<u64>]) {
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return };
        let span = first.start..last.end.min(self.rows());
        let is_dense = !span.is_empty() && 4 * count(rows) >= span.end - span.start;
        if !(self.files.is_remote && self.files.is_direct && is_dense) {
            return;
        }
        let mut state = self.ahead.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scan = state.continued(column.stored.field_ids(), span.clone());
        let share = AHEAD_BYTES / (1 + state.scans.iter().filter(|it| it.rows > 0).count() as u64);
        let width = self.fragment(self.fragment_of(span.start)).stored_width(&scan.field_ids);
        let furthest = self.fragment_of(scan.end - 1) + 1 + MAX_FRAGMENTS_AHEAD;
        let furthest = self.starts[furthest.min(self.starts.len() - 1)];
        let target = furthest.min(scan.end + (GROWTH * scan.rows).min(share / width.max(1)));

        // Waiting until half is used up makes for few, large requests.
        if target > scan.horizon && 2 * (scan.horizon - scan.end) <= target - scan.end {
            let parts = self.by_fragment(std::slice::from_ref(&(scan.horizon..target)));
            let parts: Vec<_> =
                parts.into_iter().map(|(index, rows)| (self.fragment(index), rows)).collect();
            let (field_ids, budget) = (scan.field_ids.clone(), AtomicU64::new(2 * share));
            let task = async move {
                let mut requests = Vec::new();
                for (fragment, rows) in &parts {
                    requests.push(fragment.request(&field_ids, rows, &budget));
                }
                // A file that cannot be read fails the read that needs it, if one ever does.
                join_all(requests).await;
            };
            state.tasks.truncate(MAX_TASKS - 1);
            state.tasks.push_front(spawned(task.boxed()));
            scan.horizon = target;
        }
        state.scans.push(scan);
    }
}
