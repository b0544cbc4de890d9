//! Reads a pinned member by row position, one column at a time.
//!
//! A *position* counts the live rows of the pinned version in scan order, so nothing above this
//! module knows of fragments or deleted rows.

mod ahead;
mod blob;
mod column;
mod deleted;
mod fetch;
mod file;
mod files;
mod footer;
mod fragment;
mod local;
mod numbers;
mod plain;
mod remembered;
mod remote;
mod sizes;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::try_join_all;
use lance::Dataset;
use lance::dataset::fragment::FileFragment;
use lance_temporal::asof::Events;

use ahead::{MAX_FRAGMENTS_AHEAD, ReadAhead};
pub(crate) use column::{Column, EventColumns, Input, fixed_width, nested_field};
pub(crate) use fetch::WIDE_BYTES;
use files::Files;
use fragment::OpenFragment;
pub(crate) use remembered::Remembered;
use sizes::Sizes;

use crate::store::storage::contained;
use crate::{Access, Error, Result, ResultExt};

/// How many fragments one read works on at a time, and how many keep their file metadata and
/// deleted rows in memory. In an object store, more are kept for reading ahead.
const FRAGMENTS_AT_ONCE: usize = 64;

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
    files: Arc<Files>,
    columns: Vec<Arc<Column>>,
    /// The position of each fragment's first row, and the number of rows at the end.
    starts: Vec<u64>,
    open: Mutex<VecDeque<(usize, Arc<OpenFragment>)>>,
    /// The sizes of a field's values in a whole fragment, by the fragment's index and the field's id.
    fragment_sizes: Mutex<HashMap<(usize, i32), Arc<Sizes>>>,
    ahead: ReadAhead,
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
            columns: dataset
                .schema()
                .fields
                .iter()
                .map(|field| Column::new(field.clone()))
                .collect(),
            files: Arc::new(Files::new(dataset, access).await?),
            starts,
            open: Mutex::default(),
            fragment_sizes: Mutex::default(),
            ahead: ReadAhead::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn dataset(&self) -> &Arc<Dataset> {
        &self.files.dataset
    }

    /// The bytes of data files that have been read since it was opened, and in how many requests.
    pub fn io(&self) -> (u64, u64) {
        self.files.io()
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

    /// The column at `index`, or the field that the names in `path` lead to in it.
    pub fn input_at(&self, index: usize, path: &[String]) -> Result<Input> {
        Input::at(self.dataset().schema(), index, path)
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
                let index = self.fragment_of(start);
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
        self.read_ahead(column, rows);
        let mut arrays = Vec::new();
        for parts in self.by_fragment(rows).chunks(FRAGMENTS_AT_ONCE) {
            let mut reads = Vec::new();
            for (index, ranges) in parts {
                let fragment = self.fragment(*index);
                reads.push(async move { fragment.read(column, ranges, form).await }.boxed());
            }
            arrays.extend(contained(try_join_all(reads)).await.context(|| self.reading(column))?);
        }
        column.concatenated(arrays)
    }

    /// The index of the fragment that holds the row at `position`.
    fn fragment_of(&self, position: u64) -> usize {
        self.starts.partition_point(|&first| first <= position) - 1
    }

    fn fragment(&self, index: usize) -> Arc<OpenFragment> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, fragment)) = open.iter().find(|(known, _)| *known == index) {
            return fragment.clone();
        }
        let fragment = Arc::new(OpenFragment::new(self.files.clone(), index));
        let ahead = if self.files.is_remote { 2 * MAX_FRAGMENTS_AHEAD } else { 0 };
        open.truncate(FRAGMENTS_AT_ONCE + ahead - 1);
        open.push_front((index, fragment.clone()));
        fragment
    }

    fn reading(&self, column: &Column) -> String {
        let (column, version) = (column.field.name(), self.dataset().manifest.version);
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
