//! A pinned dataset as a relation. Its positions count its live rows, in scan order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::buffer::ScalarBuffer;
use lance_temporal::gather::distinct;
use lance_temporal::summary::{Summary, SummaryBuilder};

use super::index;
use crate::Result;
use crate::exec::column::{Column, Form, RowBytes};
use crate::exec::explain::Counters;
use crate::exec::filter::Predicate;
use crate::exec::positions::{Positions, extend, intersect};
use crate::exec::relation::Node;
use crate::exec::summary::{self, Folder};
use crate::exec::task::Demand;
use crate::exec::{Attribute, ColumnPath, Relation};
use crate::store::read::{self, EventColumns, Reader, WIDE_BYTES, count};

/// How many stored summaries a filter looks at.
const MAX_SUMMARIES: usize = 4;
/// An index is not worth its setup where a summary has left no more rows than this.
const MIN_INDEXED_ROWS: u64 = 64 * summary::FEW_ROWS;
/// The most bytes of one column that are gathered into one array, whose offsets have 32 bits.
const MAX_ARRAY_BYTES: u64 = 1 << 30;
const BLOCK_ROWS: u64 = SummaryBuilder::ZONE_ROWS as u64;

pub(crate) struct Table {
    reader: Arc<Reader>,
    /// Where its summaries are stored, unless it is no part of a group.
    folder: Option<Folder>,
    /// The choices of a time column and keys by which it may have a summary, the likeliest first.
    summarized: Mutex<Vec<Vec<ColumnPath>>>,
    /// What it is in a plan's explanation.
    pub(in crate::exec) kind: &'static str,
    /// The rows that were fetched from it, and the time that reading took.
    pub(in crate::exec) counters: Counters,
    /// Whether each block was read from, once that is measured.
    blocks: OnceLock<Vec<AtomicBool>>,
}

/// A column of a table, or a field nested in one.
pub(crate) struct StoredColumn {
    table: Arc<Table>,
    input: read::Input,
}

impl Relation {
    /// The rows of `reader`, which is the `title`, such as a member, of its name.
    pub fn of_table(
        reader: Arc<Reader>,
        folder: Option<Folder>,
        title: &'static str,
        kind: &'static str,
    ) -> Self {
        let attribute = |it: &Arc<read::Column>| Attribute {
            field: it.field.clone(),
            stored: Some(it.clone()),
        };
        let (columns, name) =
            (reader.columns().iter().map(attribute).collect(), reader.name().into());
        let (summarized, counters, blocks) = Default::default();
        let table = Table { reader, folder, summarized, kind, counters, blocks };
        Self::new((title, name), columns, Node::Table(Arc::new(table)))
    }

    /// Notes that its leaf may have a stored summary by `columns`: a time, and then keys.
    pub fn expect_summary(&self, columns: &[ColumnPath], is_likeliest: bool) {
        let Some((table, columns)) = self.trace_to_table(columns) else { return };
        let mut all = table.summarized.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|known| !is_likeliest || *known != columns);
        if !all.contains(&columns) {
            let at = if is_likeliest { 0 } else { all.len() };
            all.insert(at, columns);
            all.truncate(MAX_SUMMARIES);
        }
    }
}

impl Table {
    pub fn reader(&self) -> &Arc<Reader> {
        &self.reader
    }

    pub(in crate::exec) fn input(&self, path: &ColumnPath) -> Result<read::Input> {
        self.reader.input_at(path.index, &path.fields)
    }

    /// The time column and the keys at `paths`.
    pub fn events(&self, paths: &[ColumnPath]) -> Result<EventColumns> {
        let keys = paths[1..].iter().map(|path| self.input(path)).collect::<Result<_>>()?;
        Ok(EventColumns { time: self.input(&paths[0])?, keys })
    }

    /// The stored summaries of its fragments by the time column and the keys at `paths`.
    pub async fn summaries(&self, paths: &[ColumnPath]) -> Option<Vec<Summary>> {
        summary::load(self.folder.as_ref()?, &self.reader, &self.events(paths).ok()?).await
    }

    pub(in crate::exec) fn column(
        self: &Arc<Self>,
        path: &ColumnPath,
    ) -> Result<Arc<StoredColumn>> {
        Ok(Arc::new(StoredColumn { table: self.clone(), input: self.input(path)? }))
    }

    /// The `wanted` columns at `matches`. Narrow ones are read now, and together.
    pub(in crate::exec) async fn fetch(
        self: &Arc<Self>,
        matches: &ScalarBuffer<u64>,
        wanted: &[ColumnPath],
        workers: usize,
    ) -> Result<Vec<Column>> {
        self.counters.add_rows(matches.len());
        let positions = Positions::Listed(matches.clone());
        let (mut columns, mut narrow) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (at, path) in wanted.iter().enumerate() {
            let column = self.column(path)?;
            if column.is_narrow(&positions).await? {
                narrow[usize::from(column.is_small())].push((at, column.clone()));
            }
            columns.push(Column::Stored(column, positions.clone()));
        }
        for alike in narrow {
            let (places, alike): (Vec<_>, Vec<_>) = alike.into_iter().unzip();
            for (at, column) in places.into_iter().zip(self.gather(&alike, matches, workers).await?)
            {
                columns[at] = column;
            }
        }
        Ok(columns)
    }

    /// Reads `columns` at `positions`. Unless all values are small, each row is held only once.
    async fn gather(
        &self,
        columns: &[Arc<StoredColumn>],
        positions: &ScalarBuffer<u64>,
        workers: usize,
    ) -> Result<Vec<Column>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let _timer = self.counters.timer();
        let (positions, repeats) = match columns.iter().all(|column| column.is_small()) {
            true => (positions.clone(), None),
            false => {
                let (once, repeats) = distinct(positions);
                (once.into(), repeats)
            }
        };
        self.mark(positions.iter().map(|&at| at..at.saturating_add(1)));
        let (listed, mut width) = (Positions::Listed(positions.clone()), 1);
        for column in columns {
            width = width.max(column.width(&listed).await?);
        }
        let stored = columns.iter().map(|column| column.input.column.clone()).collect();
        let gathered = self.reader.fetch(stored, width, &positions, workers).await?;
        let mut read = Vec::new();
        for (column, gathered) in columns.iter().zip(gathered) {
            let (values, order) = gathered.into_parts();
            let order = order.or_else(|| repeats.clone());
            read.push(Column::ordered(column.input.extract(values)?, order));
        }
        Ok(read)
    }

    /// What [`Self::fetch`] holds for each row.
    pub(in crate::exec) async fn demand(self: &Arc<Self>, wanted: &[ColumnPath]) -> Result<Demand> {
        let mut demand = Demand::default();
        let first = Positions::of(Some(0..self.reader.rows().min(BLOCK_ROWS)));
        for path in wanted {
            let width = self.column(path)?.width(&first).await?;
            let narrow = if width < WIDE_BYTES { width } else { 0 };
            (demand.held, demand.widest) = (demand.held + narrow, demand.widest.max(narrow));
        }
        Ok(demand)
    }

    /// The most rows of a chunk for which values of `width` can be gathered.
    pub fn max_gathered(width: u64) -> u64 {
        MAX_ARRAY_BYTES / width.max(1)
    }

    /// The fewest rows that summaries and indices leave, if they say anything about `predicates`.
    pub(in crate::exec) async fn prune(
        &self,
        predicates: &[Predicate],
    ) -> Result<Option<Vec<Range<u64>>>> {
        let summarized = self.summarized.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut fewest: Option<Vec<Range<u64>>> = None;
        for columns in summarized {
            let bounds = Predicate::bounds(predicates, &columns)?;
            if !bounds.restricts() {
                continue;
            }
            let Some(summaries) = self.summaries(&columns).await else { continue };
            let mut rows = Vec::new();
            for (fragment, summary) in summaries.iter().enumerate() {
                let first = self.reader.fragment_rows(fragment).start;
                for local in summary.rows_within(&bounds) {
                    extend(&mut rows, first + u64::from(local.start)..first + u64::from(local.end));
                }
            }
            if fewest.as_ref().is_none_or(|known| count(&rows) < count(known)) {
                fewest = Some(rows);
            }
        }
        if fewest.as_ref().is_some_and(|rows| count(rows) <= MIN_INDEXED_ROWS) {
            return Ok(fewest);
        }
        Ok(match (index::search(self, predicates).await?, fewest) {
            (Some(found), Some(fewest)) => Some(intersect(&found, &fewest)),
            (found, fewest) => found.or(fewest),
        })
    }

    /// From now on, notes which blocks are read from.
    pub(in crate::exec) fn measure(&self) {
        let blocks = self.reader.rows().div_ceil(BLOCK_ROWS);
        self.blocks.get_or_init(|| (0..blocks).map(|_| AtomicBool::new(false)).collect());
    }

    /// How many blocks were read from, and how many there are.
    pub(in crate::exec) fn blocks_read(&self) -> Option<(u64, u64)> {
        let blocks = self.blocks.get()?;
        let read = blocks.iter().filter(|block| block.load(Ordering::Relaxed)).count();
        Some((read as u64, blocks.len() as u64))
    }

    fn mark(&self, rows: impl Iterator<Item = Range<u64>>) {
        let Some(blocks) = self.blocks.get() else { return };
        for block in rows.flat_map(|rows| rows.start / BLOCK_ROWS..rows.end.div_ceil(BLOCK_ROWS)) {
            blocks.get(block as usize).inspect(|it| it.store(true, Ordering::Relaxed));
        }
    }
}

impl StoredColumn {
    /// Whether every value is so small that a copy of it costs no more than an index to it would.
    fn is_small(&self) -> bool {
        self.input.column.fixed_width.is_some_and(|width| width < WIDE_BYTES)
    }

    /// The bytes to allow for each value at `positions`. A blob counts as wide, whatever its size.
    pub async fn width(&self, positions: &Positions) -> Result<u64> {
        let (reader, column) = (&self.table.reader, &self.input.column);
        match (column.fixed_width, positions) {
            _ if column.has_blobs => Ok(WIDE_BYTES),
            (Some(bytes), _) => Ok(bytes),
            (None, Positions::Ranges(ranges)) => reader.width_in(column, ranges).await,
            (None, Positions::Listed(listed)) => reader.width_at(column, listed).await,
        }
    }

    /// Whether its values at `positions` are read for a whole chunk at once.
    pub async fn is_narrow(&self, positions: &Positions) -> Result<bool> {
        let width = self.width(positions).await?;
        Ok(width < WIDE_BYTES && positions.len() as u64 <= Table::max_gathered(width))
    }

    /// What reading each of `positions` takes.
    pub async fn bytes(&self, positions: &Positions) -> Result<RowBytes> {
        if !self.input.column.has_blobs {
            return Ok(RowBytes::uniform(self.width(positions).await?));
        }
        let sizes = self.table.reader.blob_bytes(&self.input.column, &positions.to_list()).await?;
        Ok(RowBytes::listed(sizes.into_iter().map(|size| size + WIDE_BYTES).collect()))
    }

    /// Its values at `positions`.
    pub async fn load(
        self: &Arc<Self>,
        positions: &Positions,
        form: Form,
        workers: usize,
    ) -> Result<Column> {
        let (table, input) = (&self.table, &self.input);
        let ranges = match positions {
            Positions::Ranges(ranges) => ranges,
            Positions::Listed(listed) => {
                return Ok(table
                    .gather(std::slice::from_ref(self), listed, workers)
                    .await?
                    .remove(0));
            }
        };
        let _timer = table.counters.timer();
        table.mark(ranges.iter().cloned());
        Ok(Column::Ready(match form {
            Form::Compared => table.reader.read_input(input, ranges).await?,
            Form::Output => input.extract(table.reader.read(&input.column, ranges).await?)?,
        }))
    }
}
