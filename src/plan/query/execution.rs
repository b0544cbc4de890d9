//! Shares a plan's work between threads, in chunks whose size follows the data's order.
//!
//! A chunk starts as one block. Where the two sides are in a similar order it needs only its share
//! of the right rows, so each cursor matches chunks of its own in a few megabytes. A chunk that
//! needs many more is put back and tried again larger. At the largest size that the memory limit
//! allows, all threads sweep the right side for one chunk together, and the join runs in passes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::{BoxFuture, RemoteHandle};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lance_temporal::Direction;
use lance_temporal::summary::SummaryBuilder;
use tokio::sync::Mutex;

use super::chunk::{self, Block, Outcome};
use super::emit::{Emitter, Piece};
use super::join::Method;
use super::plan::{Bound, Output, Plan};
use crate::base::parallel::spawned;
use crate::exec::summary;
use crate::store::read::{WIDE_BYTES, count};
use crate::{Resources, Result};

/// The rows of a block are a multiple of this, the size of DuckDB's vectors, unless it is smaller.
const BLOCK_STEP: u64 = 2048;
const FEWEST_BLOCK_ROWS: u64 = 256;
const MOST_BLOCK_ROWS: u64 = 1 << 16;
/// About how many right rows one block should stand for.
const RIGHT_ROWS_PER_BLOCK: u64 = 1 << 18;
/// The kernel numbers a chunk's rows, and twice as many buckets, in 32 bits.
const MOST_CHUNK_ROWS: u64 = 1 << 29;
/// What the kernel holds per left row, apart from the candidates of each thread.
const PROBE_BYTES: u64 = 80;
const CANDIDATE_BYTES: u64 = 16;
const MOST_BATCH_BYTES: u64 = 16 << 20;

/// The sizes that an execution works in.
pub(super) struct Sizes {
    pub threads: usize,
    /// How many blocks the base is cut into.
    pub blocks: usize,
    /// Whether other executions read other parts of the same plan.
    pub is_part: bool,
    /// The most blocks in a chunk, and in one that a cursor matches alone.
    most_blocks: usize,
    most_own_blocks: usize,
    /// A right side with at most this many rows needs no summary.
    pub few_rows: u64,
    pub zone_rows: u32,
    /// Right rows fed to the kernel at once.
    pub read_rows: u64,
    pub batch_bytes: u64,
}

impl Sizes {
    /// Whether `needed` of `right` rows are too many for a chunk of `rows` of `left` rows.
    pub fn is_wasteful(&self, rows: u64, left: u64, needed: u64, right: u64) -> bool {
        let share = (rows as f64 / left as f64 * right as f64) as u64;
        needed > 2 * (share + rows) + self.few_rows
    }
}

/// What all cursors of an execution share and never change.
pub(super) struct Job {
    pub bound: Arc<Bound>,
    pub schema: SchemaRef,
    /// The projected columns.
    pub outputs: Vec<Output>,
    /// For each join, whether the result depends on it.
    pub joined: Vec<bool>,
    pub sizes: Sizes,
}

/// The work that no cursor has taken yet.
struct Queue {
    blocks: VecDeque<Block>,
    /// Matched, and free for any cursor to emit.
    pieces: VecDeque<Piece>,
    /// Blocks per chunk.
    chunk_blocks: usize,
    /// Whether a chunk of that size has worked. Until one has, cursors wait for the one that tries.
    settled: bool,
}

struct Shared {
    job: Job,
    queue: Mutex<Queue>,
    cursors: AtomicUsize,
    /// How many blocks have been emitted, or had no rows left.
    emitted: AtomicUsize,
    /// The summaries that are loaded while the first base rows are read.
    _loading: Vec<RemoteHandle<()>>,
}

/// One run of a plan. Rows are read only while a cursor is polled.
pub struct Execution(Arc<Shared>);

impl Execution {
    pub(super) async fn start(
        plan: &Plan,
        projection: &[usize],
        resources: Resources,
    ) -> Result<Self> {
        let bound = plan.bound.clone();
        let schema = Arc::new(bound.schema.project(projection)?);
        let outputs: Vec<Output> = projection.iter().map(|&at| bound.outputs[at].clone()).collect();
        let mut joined = vec![false; bound.joins.len()];
        for (index, join) in bound.joins.iter().enumerate().rev() {
            joined[index] |= join.inner || outputs.iter().any(|output| output.source == index + 1);
            if let Some(earlier) = join.left_source.checked_sub(1) {
                joined[earlier] |= joined[index];
            }
        }

        let threads = resources.threads.max(1);
        let budget = resources.memory_limit / 3;
        let row_bytes = row_bytes(&bound, &outputs, &joined, threads).await?;
        let rights = bound.joins.iter().zip(&joined).filter(|(_, joined)| **joined);
        let longest = rights.map(|(join, _)| join.right.rows()).max().unwrap_or(0);
        let per_thread = (budget / threads as u64).min(2 * MOST_BATCH_BYTES);
        let block_rows = plan.grain.unwrap_or_else(|| {
            let matching = RIGHT_ROWS_PER_BLOCK.saturating_mul(bound.rows()) / longest.max(1);
            let rows =
                matching.min(per_thread / row_bytes).clamp(FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS);
            if rows > BLOCK_STEP { rows - rows % BLOCK_STEP } else { rows }
        });
        let blocks = cut(plan.candidates(), block_rows);
        let copies = bound.joins.iter().filter_map(|join| join.offsets()).max().unwrap_or(1) as u64;
        let most_blocks =
            ((budget / row_bytes).min(MOST_CHUNK_ROWS / copies) / block_rows).max(1) as usize;
        let sizes = Sizes {
            threads,
            blocks: blocks.len(),
            is_part: plan.part.is_some(),
            most_blocks,
            most_own_blocks: (most_blocks.min(blocks.len() / 2) / threads).max(1),
            few_rows: plan.grain.unwrap_or(summary::FEW_ROWS),
            zone_rows: plan.grain.map_or(SummaryBuilder::ZONE_ROWS, |rows| rows as u32),
            read_rows: plan.grain.map_or(MOST_BLOCK_ROWS, |rows| 3 * rows),
            batch_bytes: plan.grain.map_or(per_thread / 2, |rows| 16 * rows),
        };
        // A duplicate key is an error even where no column of the lookup is asked for.
        for join in bound.joins.iter() {
            if let Method::ForeignKey(foreign) = &join.method {
                foreign.lookup(&join.right, &sizes).await?;
            }
        }
        let queue = Queue {
            blocks,
            pieces: VecDeque::new(),
            chunk_blocks: 1,
            settled: !joined.contains(&true),
        };
        let is_parallel = threads > 1 && sizes.blocks > 0;
        let used = (0..joined.len()).filter(|&index| is_parallel && joined[index]);
        let _loading =
            used.map(|index| spawned(load_summary(bound.clone(), index).boxed())).collect();
        let job = Job { bound, schema, outputs, joined, sizes };
        Ok(Self(Arc::new(Shared {
            job,
            queue: Mutex::new(queue),
            cursors: AtomicUsize::new(0),
            emitted: AtomicUsize::new(0),
            _loading,
        })))
    }

    /// Whether the first block needs no more than its share of each right side. Parts of the plan
    /// then read about as much between them as the whole would.
    pub(crate) async fn is_in_step(&self) -> Result<bool> {
        let first = self.0.queue.lock().await.blocks.front().cloned();
        let outcome = chunk::prepare(&self.0.job, first.as_slice(), 1, true).boxed().await?;
        Ok(matches!(outcome, Outcome::Matched(_)))
    }

    /// How many cursors can be kept busy.
    pub fn max_cursors(&self) -> usize {
        let sizes = &self.0.job.sizes;
        sizes.blocks.clamp(1, sizes.threads)
    }

    /// The share of the work that is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match self.0.job.sizes.blocks {
            0 => 1.0,
            blocks => self.0.emitted.load(Ordering::Relaxed) as f64 / blocks as f64,
        }
    }

    /// One more consumer. Cursors share the rows; if there is only one, it gets them in order.
    pub fn cursor(&self) -> Cursor {
        self.0.cursors.fetch_add(1, Ordering::Relaxed);
        Cursor { shared: self.0.clone(), own: VecDeque::new(), emitter: None, position: 0 }
    }
}

async fn load_summary(bound: Arc<Bound>, join: usize) {
    let join = &bound.joins[join];
    if let Method::AsOf(asof) = &join.method {
        asof.load_summary(&bound.group, &join.right).await;
    }
}

/// The memory that one base row takes while its chunk is matched.
async fn row_bytes(
    bound: &Bound,
    outputs: &[Output],
    joined: &[bool],
    threads: usize,
) -> Result<u64> {
    let both_ways = |method: &Method| matches!(method, Method::AsOf(asof) if asof.rule.direction == Direction::Nearest);
    let sides = if bound.joins.iter().any(|join| both_ways(&join.method)) { 2 } else { 1 };
    let joins = joined.iter().filter(|joined| **joined).count() as u64;
    let mut bytes =
        PROBE_BYTES + CANDIDATE_BYTES * sides * threads as u64 + joins * size_of::<u64>() as u64;
    for output in outputs.iter().filter(|output| output.source > 0 && !output.column.has_blobs) {
        let width = bound.reader(output.source).width(&output.column, 0..1).await?;
        bytes += if width < WIDE_BYTES { width } else { 0 };
    }
    let joins = bound.joins.iter().zip(joined).filter(|(_, joined)| **joined);
    Ok(joins.map(|(join, _)| join.row_bytes(bytes, threads as u64)).fold(bytes, u64::max))
}

/// The base's candidate rows in blocks of `block_rows`.
pub(super) fn cut(candidates: Vec<Range<u64>>, block_rows: u64) -> VecDeque<Block> {
    let mut blocks: VecDeque<Block> = VecDeque::new();
    let mut room = 0;
    for mut rows in candidates {
        while !rows.is_empty() {
            if room == 0 {
                blocks.push_back(Vec::new());
                room = block_rows;
            }
            let taken = room.min(count(std::slice::from_ref(&rows)));
            let last = blocks.len() - 1;
            blocks[last].push(rows.start..rows.start + taken);
            (rows.start, room) = (rows.start + taken, room - taken);
        }
    }
    blocks
}

/// One consumer of an execution's rows.
pub struct Cursor {
    shared: Arc<Shared>,
    /// The pieces of a chunk that this cursor matched alone.
    own: VecDeque<Piece>,
    emitter: Option<Emitter>,
    position: u64,
}

impl Cursor {
    /// Where the last batch belongs: a stable sort of all cursors' batches by this gives the order
    /// of a lone cursor. It never decreases, and no two cursors give batches at one position.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next batch, which is never empty. The work is done inside this future, on the thread
    /// that polls it. A future that is dropped early loses its rows, so that must end the query.
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot be awaited")]
    pub fn next(&mut self) -> BoxFuture<'_, Result<Option<RecordBatch>>> {
        Box::pin(async move {
            loop {
                if let Some(emitter) = &mut self.emitter
                    && let Some(batch) = emitter.next(&self.shared.job).boxed().await?
                {
                    return Ok(Some(batch));
                }
                if self.emitter.take().is_some() {
                    self.shared.emitted.fetch_add(1, Ordering::Relaxed);
                }
                let Some(piece) = self.next_piece().boxed().await? else { return Ok(None) };
                self.position = piece.number;
                self.emitter = Some(Emitter::new(&self.shared.job, piece).boxed().await?);
            }
        })
    }

    pub(crate) fn into_stream(self) -> BoxStream<'static, Result<RecordBatch>> {
        let next = |mut cursor: Self| async { Ok(cursor.next().await?.map(|it| (it, cursor))) };
        futures::stream::try_unfold(self, next).boxed()
    }

    pub(super) async fn next_piece(&mut self) -> Result<Option<Piece>> {
        let Shared { job, queue: shared, cursors, emitted, .. } = &*self.shared;
        let sizes = &job.sizes;
        loop {
            if let Some(piece) = self.own.pop_front() {
                return Ok(Some(piece));
            }
            let mut queue = shared.lock().await;
            if let Some(piece) = queue.pieces.pop_front() {
                return Ok(Some(piece));
            }
            let size = queue.chunk_blocks.min(queue.blocks.len());
            if size == 0 {
                return Ok(None);
            }
            let first = sizes.blocks - queue.blocks.len();
            let blocks: Vec<Block> = queue.blocks.drain(..size).collect();
            let may_grow = size < sizes.most_blocks && !queue.blocks.is_empty();

            // While the queue is held the other cursors wait, so their threads can be used here.
            let together = !queue.settled || size > sizes.most_own_blocks;
            let mut held = together.then_some(queue);
            let sharers = if together { 1 } else { cursors.load(Ordering::Relaxed) };
            let workers = (sizes.threads / sharers).max(1);
            let mut outcome = chunk::prepare(job, &blocks, workers, may_grow).boxed().await?;
            if let Outcome::TooSmall { share } = outcome {
                let mut queue = match held.take() {
                    Some(queue) => queue,
                    None => shared.lock().await,
                };
                // A chunk that needs most of the right side will go on needing it.
                let larger =
                    if share > 0.5 { sizes.most_blocks } else { sizes.most_blocks.min(4 * size) };
                queue.chunk_blocks = queue.chunk_blocks.max(larger);
                queue.settled = false;
                if first + size + queue.blocks.len() == sizes.blocks {
                    blocks.into_iter().rev().for_each(|block| queue.blocks.push_front(block));
                } else {
                    // Later blocks have been taken, and no cursor may go back to these.
                    drop(queue);
                    outcome = chunk::prepare(job, &blocks, workers, false).boxed().await?;
                }
            }
            if let Outcome::Matched(chunk) = outcome {
                emitted.fetch_add(size - chunk.blocks.len(), Ordering::Relaxed);
                let chunk = Arc::new(chunk);
                let pieces = (0..chunk.blocks.len()).map(|block| Piece {
                    chunk: chunk.clone(),
                    block,
                    number: (first + block) as u64,
                });
                match held {
                    Some(mut queue) => {
                        queue.pieces.extend(pieces);
                        queue.settled = true;
                    }
                    None => self.own.extend(pieces),
                }
            }
            if self.own.is_empty() {
                // A filter can pass nothing for long, and local reads never wait.
                tokio::task::yield_now().await;
            }
        }
    }
}
