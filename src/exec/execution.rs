//! Runs the trees of a plan, one after the other: that of one group, or those of a union of many.
//!
//! Cursors read a large tree together, and small ones one each. None goes back to an earlier tree,
//! so that an engine can put their batches in order.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::sync::OnceCell;

use super::positions::Positions;
use super::scheduler::{Scheduler, Worker};
use crate::{Error, Result};

/// A tree with more rows than this is worth sharing.
const SHARED_ROWS: u64 = 1 << 17;
/// The positions of batches stay below this, which is within DuckDB's limit on batch indexes.
const MAX_POSITION: u64 = 1 << 43;

/// The trees that an execution reads.
pub(crate) trait Branches: Send + Sync {
    fn count(&self) -> usize;

    /// About how many rows one gives.
    fn rows(&self, branch: usize) -> u64;

    /// Opens one, and begins its run.
    fn start(&self, branch: usize) -> BoxFuture<'_, Result<Scheduler>>;

    /// `error`, with which of them it is about, if there can be several.
    fn blame(&self, branch: usize, error: Error) -> Error;
}

/// One run of a plan. Rows are read only while a cursor is polled, and dropping it and its cursors
/// stops all work.
pub struct Execution(Arc<Shared>);

struct Shared {
    branches: Box<dyn Branches>,
    schema: SchemaRef,
    threads: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// How many branches have been begun.
    begun: usize,
    /// Those of them that may have work left.
    open: Vec<Arc<Reading>>,
}

struct Reading {
    branch: usize,
    scheduler: OnceCell<Scheduler>,
}

impl Execution {
    /// A run that opens each of `branches` once a cursor reaches it.
    pub(crate) fn new(
        branches: impl Branches + 'static,
        schema: SchemaRef,
        threads: usize,
    ) -> Self {
        let (branches, threads) = (Box::new(branches), threads.max(1));
        Self(Arc::new(Shared { branches, schema, threads, queue: Mutex::default() }))
    }

    /// The run of the only branch, which is begun now, unless there are more or none.
    pub(crate) async fn sole(&self) -> Result<Option<Scheduler>> {
        let Some(reading) = (self.0.branches.count() == 1).then(|| self.0.claim(0)).flatten()
        else {
            return Ok(None);
        };
        Ok(Some(self.0.begin(&reading).await?.clone()))
    }

    /// How many cursors can be kept busy.
    pub fn max_cursors(&self) -> usize {
        let queue = self.0.queue();
        let sole = queue.open.first().filter(|_| self.0.branches.count() == 1);
        sole.and_then(|it| it.scheduler.get()).map_or(self.0.threads, Scheduler::max_workers)
    }

    /// The share of the work that is done, from 0 to 1. Each group counts the same.
    pub fn progress(&self) -> f64 {
        let queue = self.0.queue();
        let left =
            |open: &Arc<Reading>| 1.0 - open.scheduler.get().map_or(0.0, Scheduler::progress);
        match self.0.branches.count() {
            0 => 1.0,
            all => (queue.begun as f64 - queue.open.iter().map(left).sum::<f64>()) / all as f64,
        }
    }

    /// One more consumer. Cursors share the rows; if there is only one, it gets them in order.
    pub fn cursor(&self) -> Cursor {
        Cursor { shared: self.0.clone(), current: None, from: 0, position: 0 }
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first branch from `from` on that is open and large, or else the next one.
    fn claim(&self, from: usize) -> Option<Arc<Reading>> {
        let mut queue = self.queue();
        let is_last = queue.begun == self.branches.count();
        let can_join = |open: &&Arc<Reading>| {
            open.branch >= from && (is_last || self.branches.rows(open.branch) > SHARED_ROWS)
        };
        let joined = queue.open.iter().find(can_join).cloned();
        if joined.is_some() || is_last {
            return joined;
        }
        let reading = Arc::new(Reading { branch: queue.begun, scheduler: OnceCell::new() });
        queue.begun += 1;
        queue.open.push(reading.clone());
        Some(reading)
    }

    async fn begin<'a>(&self, reading: &'a Reading) -> Result<&'a Scheduler> {
        let started = reading.scheduler.get_or_try_init(|| self.branches.start(reading.branch));
        started.await.map_err(|error| self.branches.blame(reading.branch, error))
    }
}

/// One consumer of an execution's rows.
pub struct Cursor {
    shared: Arc<Shared>,
    current: Option<(usize, Worker)>,
    /// The first branch that it may still read.
    from: usize,
    position: u64,
}

/// Some rows of one branch.
pub(crate) struct Rows {
    pub branch: usize,
    pub positions: Positions,
    pub values: Vec<ArrayRef>,
}

impl Cursor {
    /// Where the last batch belongs: a stable sort of all cursors' batches by this gives the order
    /// of a lone cursor. It never decreases, and no two cursors give batches at one position.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next batch, which is never empty and comes from one group. The work is done inside this
    /// future, on the thread that polls it. A future that is dropped early loses its rows, so that
    /// must end the query.
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot be awaited")]
    pub fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async move { self.next_rows().await?.map(|rows| self.batch(rows)).transpose() })
    }

    pub(crate) fn batch(&self, rows: Rows) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows.positions.len()));
        Ok(RecordBatch::try_new_with_options(self.shared.schema.clone(), rows.values, &options)?)
    }

    pub(crate) async fn next_rows(&mut self) -> Result<Option<Rows>> {
        let shared = &*self.shared;
        loop {
            let Some((branch, worker)) = &mut self.current else {
                let Some(reading) = shared.claim(self.from) else { return Ok(None) };
                self.current = Some((reading.branch, shared.begin(&reading).await?.worker()));
                continue;
            };
            let branch = *branch;
            let next = worker.next().await.map_err(|error| shared.branches.blame(branch, error))?;
            if let Some((positions, values)) = next {
                let stride = MAX_POSITION / shared.branches.count() as u64;
                self.position = branch as u64 * stride + worker.block();
                return Ok(Some(Rows { branch, positions, values }));
            }
            shared.queue().open.retain(|open| open.branch != branch);
            (self.from, self.current) = (branch + 1, None);
        }
    }

    pub(crate) fn into_stream(self) -> BoxStream<'static, Result<RecordBatch>> {
        let next = |mut cursor: Self| async { Ok(cursor.next().await?.map(|it| (it, cursor))) };
        futures::stream::try_unfold(self, next).boxed()
    }
}
