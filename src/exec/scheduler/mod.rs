//! Shares a tree's work between threads, in chunks whose size follows the data's order.
//!
//! A chunk starts as one block. Where the two sides are in a similar order it needs only its share
//! of the right rows, so each worker matches chunks of its own in a few megabytes. A chunk that
//! needs many more is put back and tried again larger. At the largest size that the memory limit
//! allows, all threads sweep the right side for one chunk together, and the join runs in passes.

mod pass;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};
use tokio::sync::Mutex;

pub(crate) use pass::Pass;

use super::column::{Batches, Form};
use super::leaf::Table;
use super::positions::{Positions, cut};
use super::relation::Chunk;
use super::task::{MAX_BATCH_BYTES, MAX_BLOCK_ROWS, Sizes, Step, Stop, Task};
use super::{ColumnPath, Relation};
use crate::base::parallel::spawned;
use crate::store::read::count;
use crate::{Resources, Result};

/// The rows of a block are a multiple of this, the size of DuckDB's vectors, unless it is smaller.
const BLOCK_STEP: u64 = 2048;
const MIN_BLOCK_ROWS: u64 = 256;
/// About how many right rows one block should stand for.
const RIGHT_ROWS_PER_BLOCK: u64 = 1 << 18;
/// The kernel numbers a chunk's rows, and twice as many buckets, in 32 bits.
const MAX_CHUNK_ROWS: u64 = 1 << 29;
/// A run of less than this share of a tree's rows is a slice.
const SLICE_SHARE: u64 = 8;

/// Positions whose rows are made and emitted together, as ordered ranges.
type Block = Vec<Range<u64>>;

/// Some rows, and their values in the columns that are wanted.
type Batch = (Positions, Vec<ArrayRef>);

/// One run of a tree. Rows are read only while a worker is polled.
#[derive(Clone)]
pub(crate) struct Scheduler(Arc<Shared>);

struct Shared {
    root: Relation,
    wanted: Vec<ColumnPath>,
    form: Form,
    sizes: Arc<Sizes>,
    /// The most blocks in a chunk, and in one that a worker makes alone.
    max_blocks: usize,
    max_own_blocks: usize,
    queue: Mutex<Queue>,
    workers: AtomicUsize,
    /// How many blocks have been emitted.
    emitted: AtomicUsize,
    /// The summaries that are loaded while the first left rows are read.
    _loading: Vec<RemoteHandle<()>>,
}

/// The work that no worker has taken yet.
struct Queue {
    blocks: VecDeque<Block>,
    /// Made, and free for any worker to emit.
    pieces: VecDeque<Piece>,
    /// Blocks per chunk.
    chunk_blocks: usize,
    /// Whether a chunk of that size has worked. Until one has, workers wait for the one that tries.
    settled: bool,
}

/// One block's rows of a chunk.
struct Piece {
    chunk: Arc<Chunk>,
    rows: Range<usize>,
    /// Which of the run's blocks it is.
    number: u64,
}

impl Scheduler {
    /// Begins to read the `wanted` columns of the rows of `root` in the ordered `rows`.
    pub fn start<'a>(
        root: &'a Relation,
        rows: &'a [Range<u64>],
        wanted: Vec<ColumnPath>,
        form: Form,
        mut sizes: Sizes,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let (threads, budget) = (sizes.resources.threads, sizes.resources.memory_limit / 3);
            let demand = root.demand(&wanted, false, threads as u64).await?;
            let row_bytes = (demand.held + demand.working).max(1);
            let block_rows = sizes.grain.unwrap_or_else(|| {
                let matching =
                    RIGHT_ROWS_PER_BLOCK.saturating_mul(root.extent()) / demand.longest.max(1);
                let fitting = (budget / threads as u64).min(2 * MAX_BATCH_BYTES) / row_bytes;
                let rows = matching.min(fitting).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS);
                if rows > BLOCK_STEP { rows - rows % BLOCK_STEP } else { rows }
            });
            let blocks = VecDeque::from(cut(rows, block_rows));
            let max_values = MAX_CHUNK_ROWS.min(Table::max_gathered(2 * demand.widest));
            let max_rows = (budget / row_bytes).min(max_values / demand.copies.max(1));
            let max_blocks = (max_rows / block_rows).max(1) as usize;
            sizes.blocks = blocks.len();
            sizes.is_slice = count(rows) < root.extent() / SLICE_SHARE && !sizes.is_part;
            root.check(&sizes).await?;

            let is_parallel = threads > 1 && !blocks.is_empty();
            let sides = demand.sides.into_iter().filter(|_| is_parallel);
            let _loading = sides.map(|side| spawned(side.load_summary())).collect();
            let max_own_blocks = (max_blocks.min(blocks.len() / 2) / threads).max(1);
            let (pieces, settled) = (VecDeque::new(), !demand.has_joins);
            Ok(Self(Arc::new(Shared {
                root: root.clone(),
                wanted,
                form,
                sizes: Arc::new(sizes),
                max_blocks,
                max_own_blocks,
                queue: Mutex::new(Queue { blocks, pieces, chunk_blocks: 1, settled }),
                workers: AtomicUsize::new(0),
                emitted: AtomicUsize::new(0),
                _loading,
            })))
        })
    }

    /// For each of some narrow `columns` of `root`, its values in `rows`, in batches.
    pub async fn collect(
        root: &Relation,
        rows: &[Range<u64>],
        columns: &[ColumnPath],
        resources: Resources,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let sizes = Sizes::new(resources, None);
        let run = Self::start(root, rows, columns.to_vec(), Form::Compared, sizes).await?;
        let (mut worker, mut all) = (run.worker(), vec![Vec::new(); columns.len()]);
        while let Some((_, values)) = worker.next().await? {
            all.iter_mut().zip(values).for_each(|(all, more)| all.push(more));
        }
        Ok(all)
    }

    /// Whether the first block needs no more than its share of each right side. Parts of the rows
    /// then read about as much between them as the whole would.
    pub async fn is_in_step(&self) -> Result<bool> {
        let first = self.0.queue.lock().await.blocks.front().cloned();
        match self.0.make(first.as_slice(), 1, true).await {
            Err(Stop::Failed(error)) => Err(error),
            made => Ok(made.is_ok()),
        }
    }

    /// How many workers can be kept busy.
    pub fn max_workers(&self) -> usize {
        self.0.sizes.blocks.clamp(1, self.0.sizes.resources.threads)
    }

    /// The share of the work that is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match self.0.sizes.blocks {
            0 => 1.0,
            blocks => self.0.emitted.load(Ordering::Relaxed) as f64 / blocks as f64,
        }
    }

    /// One more consumer. Workers share the rows; if there is only one, it gets them in order.
    pub fn worker(&self) -> Worker {
        self.0.workers.fetch_add(1, Ordering::Relaxed);
        Worker { shared: self.0.clone(), own: VecDeque::new(), emitting: None, number: 0 }
    }
}

impl Shared {
    /// Makes one chunk of `blocks` on up to `workers` threads. If `may_grow`, gives up rather than
    /// read many right rows that later chunks would read again.
    async fn make(&self, blocks: &[Block], workers: usize, may_grow: bool) -> Step<Chunk> {
        let rows = Positions::of(blocks.iter().flatten().cloned());
        let share = may_grow.then(|| rows.len() as f64 / self.root.extent().max(1) as f64);
        let task = Task { share, ..Task::new(self.sizes.clone(), workers) };
        self.root.scan(&task, rows, &self.wanted).await
    }

    /// Asks for larger chunks, after one of `size` blocks needed `share` of a right side.
    fn grow(&self, queue: &mut Queue, size: usize, share: f64) {
        // A chunk that needs most of the right side will go on needing it.
        let larger = if share > 0.5 { self.max_blocks } else { self.max_blocks.min(4 * size) };
        let passes = self.sizes.blocks.div_ceil(self.max_blocks);
        if share > 0.5 && passes > 1 && queue.chunk_blocks < larger {
            tracing::warn!(
                "the sides of a join on {} are in no common order, so the right is read {passes} \
                 times; raise memory_limit, or store both by key and time",
                self.root.label()
            );
        }
        queue.chunk_blocks = queue.chunk_blocks.max(larger);
        queue.settled = false;
    }
}

/// One consumer of a run's rows.
pub(crate) struct Worker {
    shared: Arc<Shared>,
    /// The pieces of a chunk that it made alone.
    own: VecDeque<Piece>,
    emitting: Option<(Arc<Chunk>, Batches)>,
    number: u64,
}

impl Worker {
    /// Which block the last batch is of.
    pub fn block(&self) -> u64 {
        self.number
    }

    /// The next rows, which are not empty, and their values. The work is done inside this future,
    /// on the thread that polls it.
    pub fn next(&mut self) -> BoxFuture<'_, Result<Option<Batch>>> {
        Box::pin(async move {
            loop {
                if let Some((chunk, batches)) = &mut self.emitting
                    && let Some((rows, values)) = batches.next().boxed().await?
                {
                    return Ok(Some((chunk.positions.slice(rows), values)));
                }
                if self.emitting.take().is_some() {
                    self.shared.emitted.fetch_add(1, Ordering::Relaxed);
                }
                let Some(Piece { chunk, rows, number }) = self.next_piece().boxed().await? else {
                    return Ok(None);
                };
                if rows.is_empty() {
                    // A filter can pass nothing for long, and local reads never wait.
                    tokio::task::yield_now().await;
                }
                let (bytes, form) = (self.shared.sizes.batch_bytes, self.shared.form);
                let batches = Batches::new(chunk.columns.clone(), Some(rows), bytes, form, 1);
                (self.number, self.emitting) = (number, Some((chunk, batches)));
            }
        })
    }

    async fn next_piece(&mut self) -> Result<Option<Piece>> {
        let shared = &*self.shared;
        let sizes = &shared.sizes;
        loop {
            if let Some(piece) = self.own.pop_front() {
                return Ok(Some(piece));
            }
            let mut queue = shared.queue.lock().await;
            if let Some(piece) = queue.pieces.pop_front() {
                return Ok(Some(piece));
            }
            let size = queue.chunk_blocks.min(queue.blocks.len());
            if size == 0 {
                return Ok(None);
            }
            let first = sizes.blocks - queue.blocks.len();
            let blocks: Vec<Block> = queue.blocks.drain(..size).collect();
            let may_grow = size < shared.max_blocks && !queue.blocks.is_empty();

            // While the queue is held the other workers wait, so their threads can be used here.
            let together = !queue.settled || size > shared.max_own_blocks;
            let mut held = together.then_some(queue);
            let sharers = if together { 1 } else { shared.workers.load(Ordering::Relaxed) };
            let threads = (sizes.resources.threads / sharers).max(1);
            let mut made = shared.make(&blocks, threads, may_grow).await;
            if let Err(Stop::TooSmall { share }) = made {
                let mut queue = match held.take() {
                    Some(queue) => queue,
                    None => shared.queue.lock().await,
                };
                shared.grow(&mut queue, size, share);
                if first + size + queue.blocks.len() == sizes.blocks {
                    blocks.into_iter().rev().for_each(|block| queue.blocks.push_front(block));
                    drop(queue);
                    tokio::task::yield_now().await;
                    continue;
                }
                // Later blocks have been taken, and no worker may go back to these.
                drop(queue);
                made = shared.make(&blocks, threads, false).await;
            }

            let chunk = Arc::new(made.map_err(Stop::into_error)?);
            let (mut pieces, mut start) = (Vec::new(), 0);
            for (number, block) in (first as u64..).zip(&blocks) {
                let end = block.last().map_or(start, |rows| chunk.positions.rank(rows.end));
                pieces.push(Piece { chunk: chunk.clone(), rows: start..end, number });
                start = end;
            }
            match held {
                Some(mut queue) => {
                    queue.pieces.extend(pieces);
                    queue.settled = true;
                }
                None => self.own.extend(pieces),
            }
        }
    }
}
