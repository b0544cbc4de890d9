//! What an operator is given to work with, and what it tells the scheduler in return.

use std::ops::Range;
use std::sync::Arc;

use super::column::{Batches, Column, Form};
use super::join::Side;
use super::summary::FEW_ROWS;
use crate::store::read::pieces;
use crate::{Error, Resources};

pub(super) const MAX_BLOCK_ROWS: u64 = 1 << 16;
pub(super) const MAX_BATCH_BYTES: u64 = 16 << 20;

/// The sizes that one run of a tree works in.
pub(crate) struct Sizes {
    pub resources: Resources,
    /// Scales every size down to about this many rows, for tests.
    pub grain: Option<u64>,
    /// How many blocks the rows are cut into.
    pub blocks: usize,
    /// Whether other runs read other parts of the same tree.
    pub is_part: bool,
    /// Whether so few of the tree's rows are wanted that no pass over a whole side pays.
    pub is_slice: bool,
    /// A right side with at most this many rows needs no summary.
    pub few_rows: u64,
    /// Rows fed to the kernel at once.
    pub read_rows: u64,
    pub batch_bytes: u64,
}

impl Sizes {
    /// The sizes for a run that has no blocks yet.
    pub fn new(mut resources: Resources, grain: Option<u64>) -> Self {
        resources.threads = resources.threads.max(1);
        let per_thread = resources.memory_limit / 3 / resources.threads as u64;
        Self {
            resources,
            grain,
            blocks: 0,
            is_part: false,
            is_slice: false,
            few_rows: grain.unwrap_or(FEW_ROWS),
            read_rows: grain.map_or(MAX_BLOCK_ROWS, |rows| 3 * rows),
            batch_bytes: grain.map_or(MAX_BATCH_BYTES.min(per_thread / 2), |rows| 16 * rows),
        }
    }
}

/// The making of one chunk.
#[derive(Clone)]
pub(crate) struct Task {
    pub sizes: Arc<Sizes>,
    /// How many threads it may use.
    pub workers: usize,
    /// The chunk's share of the root's rows, if it could be tried again larger.
    pub share: Option<f64>,
    /// Whether it is one of many that read a side for the same chunk.
    pub is_nested: bool,
}

impl Task {
    /// A task that may not give up.
    pub fn new(sizes: Arc<Sizes>, workers: usize) -> Self {
        Self { sizes, workers, share: None, is_nested: false }
    }

    /// Gives up if `needed` of `right` rows are far more than a chunk of `rows` should need, since
    /// later chunks would read them again.
    pub fn check_share(&self, rows: usize, needed: u64, right: u64) -> Step<()> {
        let allowed = |share: f64| 2 * ((share * right as f64) as u64 + rows as u64);
        match self.share.filter(|&share| needed > allowed(share) + self.sizes.few_rows) {
            Some(_) => Err(Stop::TooSmall { share: needed as f64 / right as f64 }),
            None => Ok(()),
        }
    }

    /// A task on one thread for a batch of a side, which is read whatever that takes.
    pub fn nested(&self) -> Self {
        Self { is_nested: true, ..Self::new(self.sizes.clone(), 1) }
    }

    /// The values of `rows` rows of `columns`, to be compared, a batch at a time.
    pub fn compared(&self, columns: Vec<Column>, rows: usize) -> Batches {
        let runs = pieces(0..rows as u64, self.sizes.read_rows);
        let runs = runs.map(|Range { start, end }| start as usize..end as usize);
        Batches::new(columns, runs, self.sizes.batch_bytes, Form::Compared, self.workers)
    }
}

/// Why a chunk was not made.
pub(crate) enum Stop {
    /// It needs far more than its share of a right side: `share` of all its rows.
    TooSmall {
        share: f64,
    },
    Failed(Error),
}

pub(crate) type Step<T> = Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Stop {
    /// The error of a task that may not give up.
    pub fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::TooSmall { .. } => {
                Error::Internal("a chunk that cannot grow was put back".into())
            }
        }
    }
}

/// What making a chunk takes, from which the scheduler chooses its size.
#[derive(Default)]
pub(crate) struct Demand {
    /// The bytes for each row that stay until the chunk is emitted.
    pub held: u64,
    /// The most bytes for each row that one join takes while it runs.
    pub working: u64,
    /// The most values that one column gathers for each row.
    pub copies: u64,
    /// The bytes of the widest value that is gathered for a whole chunk.
    pub widest: u64,
    /// The right sides that are swept.
    pub sides: Vec<Arc<Side>>,
    /// The rows of the longest right side.
    pub longest: u64,
    pub has_joins: bool,
}

impl Demand {
    /// Adds what another part of the tree takes, for each of `copies` values for a row.
    pub fn add(&mut self, other: Self, copies: u64) {
        self.held += other.held * copies;
        self.working = self.working.max(other.working * copies);
        self.copies = self.copies.max(other.copies.max(1) * copies);
        self.widest = self.widest.max(other.widest);
        self.sides.extend(other.sides);
        self.longest = self.longest.max(other.longest);
        self.has_joins |= other.has_joins;
    }
}
