//! Reads a pinned member by row position, one column at a time.
//!
//! A *position* counts the live rows of the pinned version in scan order, so nothing above this
//! module knows of fragments or deleted rows.

mod blob;
mod column;
mod fetch;
mod file;
mod fragment;
mod local;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::try_join_all;
use lance::Dataset;
use lance::dataset::fragment::FileFragment;
use lance_core::cache::LanceCache;
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use lance_temporal::asof::Events;

pub(crate) use column::{Column, EventColumns, Input};
pub(crate) use fetch::WIDE_BYTES;
use fragment::OpenFragment;

use crate::store::storage::cache_of;
use crate::{Access, Error, Result, ResultExt};

/// How many fragments keep their file metadata and deleted rows in memory.
const OPEN_FRAGMENTS: usize = 64;
/// Memory for the page indexes and dictionaries of a member's files.
const PAGE_CACHE_BYTES: usize = 16 << 20;
/// Bytes that may be on their way from an object store for one member.
const IO_BUFFER_BYTES: u64 = 64 << 20;

/// How values are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// In the column's type.
    Output,
    /// As a dictionary where the file has one, which spares decoding each row's text.
    Compact,
}

/// One member at its pin.
pub(crate) struct Reader {
    name: String,
    dataset: Arc<Dataset>,
    access: Access,
    columns: Vec<Arc<Column>>,
    /// The position of each fragment's first row, and the number of rows at the end.
    starts: Vec<u64>,
    open: Mutex<VecDeque<(usize, Arc<OpenFragment>)>>,
    pages: LanceCache,
    scheduler: OnceLock<Arc<ScanScheduler>>,
}

impl Reader {
    /// `member` is what errors call the dataset, and `access` says where its blobs may lie.
    pub async fn open(member: &str, dataset: Arc<Dataset>, access: Access) -> Result<Arc<Self>> {
        let mut starts = vec![0];
        for metadata in dataset.fragments().iter() {
            // Early releases of Lance wrote row counts that cannot be trusted.
            let rows =
                match metadata.num_rows().filter(|_| dataset.manifest.writer_version.is_some()) {
                    Some(rows) => rows,
                    None => {
                        let fragment = FileFragment::new(dataset.clone(), metadata.clone());
                        let counted = fragment.count_rows(None).boxed().await;
                        counted.context(|| format!("counting the rows of member '{member}'"))?
                    }
                };
            starts.push(starts[starts.len() - 1] + rows as u64);
        }
        Ok(Arc::new(Self {
            name: member.to_string(),
            access,
            columns: dataset
                .schema()
                .fields
                .iter()
                .map(|field| Column::new(field.clone()))
                .collect(),
            dataset,
            starts,
            open: Mutex::default(),
            pages: LanceCache::with_backend(cache_of(PAGE_CACHE_BYTES)),
            scheduler: OnceLock::new(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dataset(&self) -> &Arc<Dataset> {
        &self.dataset
    }

    pub fn columns(&self) -> &[Arc<Column>] {
        &self.columns
    }

    pub fn rows(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The positions of the rows of the `index`th fragment.
    pub fn fragment_rows(&self, index: usize) -> Range<u64> {
        self.starts[index]..self.starts[index + 1]
    }

    /// The column or nested field that a user calls `name`.
    pub fn input(&self, name: &str) -> Result<Input> {
        Input::resolve(self.dataset.schema(), name, &self.name)
    }

    /// The values of `column` in `rows`, which are ordered and disjoint.
    pub async fn read(&self, column: &Column, rows: &[Range<u64>]) -> Result<ArrayRef> {
        self.read_as(column, rows, Form::Output).await
    }

    /// The values of `input` in `rows`, to be compared: text may come as a dictionary.
    pub async fn read_input(&self, input: &Input, rows: &[Range<u64>]) -> Result<ArrayRef> {
        input.extract(self.read_as(&input.column, rows, Form::Compact).await?)
    }

    /// The values of several inputs in `rows`.
    pub async fn read_inputs(
        &self,
        inputs: &[Input],
        rows: &[Range<u64>],
    ) -> Result<Vec<ArrayRef>> {
        try_join_all(inputs.iter().map(|input| self.read_input(input, rows))).await
    }

    /// The times and, if `with_keys`, the keys of `rows`.
    pub async fn read_events(
        &self,
        columns: &EventColumns,
        rows: &[Range<u64>],
        with_keys: bool,
    ) -> Result<Events> {
        let keys = self.read_inputs(if with_keys { &columns.keys } else { &[] }, rows);
        let (times, keys) = futures::try_join!(self.read_input(&columns.time, rows), keys)?;
        Ok(Events { times, keys })
    }

    /// About how many bytes a value of `column` takes, in the fragment of `rows` where it takes most.
    pub async fn width(&self, column: &Column, rows: Range<u64>) -> Result<u64> {
        if let Some(bytes) = column.fixed_width {
            return Ok(bytes);
        }
        let mut widest = 1;
        for (index, _) in self.by_fragment(std::slice::from_ref(&rows)) {
            let width = self.fragment(index).width(self, column).await;
            widest = widest.max(width.context(|| self.reading(column))?);
        }
        Ok(widest)
    }

    /// The live-row offsets, within the `index`th fragment, of ordered physical `offsets`.
    pub async fn live_offsets(&self, index: usize, offsets: Vec<u32>) -> Result<Vec<u32>> {
        self.fragment(index).live_offsets(offsets).await
    }

    /// `rows` cut at fragment boundaries: each fragment's index, and offsets from its first row.
    pub fn by_fragment(&self, rows: &[Range<u64>]) -> Vec<(usize, Vec<Range<u64>>)> {
        let mut parts: Vec<(usize, Vec<Range<u64>>)> = Vec::new();
        for range in rows {
            let (mut start, end) = (range.start, range.end.min(self.rows()));
            while start < end {
                let index = self.starts.partition_point(|&first| first <= start) - 1;
                let all = self.fragment_rows(index);
                let local = start - all.start..end.min(all.end) - all.start;
                start = end.min(all.end);
                match parts.last_mut().filter(|(open, _)| *open == index) {
                    Some((_, ranges)) => match ranges.last_mut().filter(|r| r.end == local.start) {
                        Some(adjacent) => adjacent.end = local.end,
                        None => ranges.push(local),
                    },
                    None => parts.push((index, vec![local])),
                }
            }
        }
        parts
    }

    async fn read_as(&self, column: &Column, rows: &[Range<u64>], form: Form) -> Result<ArrayRef> {
        let mut arrays = Vec::new();
        for (index, ranges) in self.by_fragment(rows) {
            let read = self.fragment(index).read(self, column, &ranges, form).await;
            arrays.push(read.context(|| self.reading(column))?);
        }
        column.concatenated(arrays)
    }

    fn fragment(&self, index: usize) -> Arc<OpenFragment> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, fragment)) = open.iter().find(|(known, _)| *known == index) {
            return fragment.clone();
        }
        let metadata = self.dataset.fragments()[index].clone();
        let fragment =
            Arc::new(OpenFragment::new(FileFragment::new(self.dataset.clone(), metadata)));
        open.truncate(OPEN_FRAGMENTS - 1);
        open.push_front((index, fragment.clone()));
        fragment
    }

    async fn scheduler(&self) -> Result<Arc<ScanScheduler>> {
        let store = self.dataset.object_store(None).await?;
        let config = || SchedulerConfig::new(IO_BUFFER_BYTES).with_lite_scheduler();
        Ok(self.scheduler.get_or_init(|| ScanScheduler::new(store, config())).clone())
    }

    fn reading(&self, column: &Column) -> String {
        let (column, version) = (column.field.name(), self.dataset.manifest.version);
        format!("reading column '{column}' of member '{}' at version {version}", self.name)
    }
}

/// How many rows `ranges` hold.
pub(crate) fn count(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// `rows` in pieces of at most `length`.
pub(crate) fn pieces(rows: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    let end = rows.end;
    rows.step_by(length as usize).map(move |start| start..end.min(start + length))
}

fn concatenated(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Values of a different number than asked for would pair up with the wrong rows.
fn check_length(array: ArrayRef, expected: u64) -> Result<ArrayRef> {
    if array.len() as u64 == expected {
        return Ok(array);
    }
    let problem = format!("gave {} rows where its manifest promises {expected}", array.len());
    Err(Error::invalid("a data file", problem, "restore the dataset from a copy"))
}
