//! Turns rows of a chunk's columns into arrays of a bounded number of bytes.
//!
//! The rows are measured, cut, and advanced one step, and that is repeated until they are loaded.
//! The first measure is what reading each row would take. The last is exact, and so covers a value
//! that is read once and then repeated by a join.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray};
use arrow::datatypes::DataType;
use futures::future::try_join_all;

use super::Column;
use super::bytes::RowBytes;
use crate::Result;

/// How values are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// In the column's type.
    Output,
    /// Only to be compared, so that text may come as a dictionary.
    Compared,
}

impl Form {
    /// The values of a column that is loaded.
    pub(super) fn values(self, column: &Column) -> Result<ArrayRef> {
        if let (Self::Compared, Column::Picked(inner, indices)) = (self, column)
            && let Column::Ready(values) = &**inner
            && matches!(values.data_type(), DataType::Utf8 | DataType::LargeUtf8)
            && (1..indices.len()).contains(&values.len())
        {
            return Ok(Arc::new(DictionaryArray::try_new(indices.clone(), values.clone())?));
        }
        column.values()
    }
}

/// The batches that are still to come of some columns.
pub(crate) struct Batches {
    /// Each is a part of the one before it, advanced one step further.
    levels: Vec<Level>,
    max_bytes: u64,
    form: Form,
    workers: usize,
}

struct Level {
    /// The number of its first row in the whole columns.
    first: usize,
    columns: Vec<Column>,
    /// The runs of its rows that are still to come.
    runs: VecDeque<Range<usize>>,
}

impl Batches {
    /// The `runs` of rows of `columns`, each cut further if it takes more than about `max_bytes`.
    pub fn new(
        columns: Vec<Column>,
        runs: impl IntoIterator<Item = Range<usize>>,
        max_bytes: u64,
        form: Form,
        workers: usize,
    ) -> Self {
        let runs = runs.into_iter().filter(|run| !run.is_empty()).collect();
        Self { levels: vec![Level { first: 0, columns, runs }], max_bytes, form, workers }
    }

    /// The next rows, which are not empty, and their values.
    pub async fn next(&mut self) -> Result<Option<(Range<usize>, Vec<ArrayRef>)>> {
        loop {
            let is_measured = self.levels.len() > 1;
            let Some(level) = self.levels.last_mut() else { return Ok(None) };
            let Some(run) = level.runs.pop_front() else {
                self.levels.pop();
                continue;
            };
            let (first, rows) = (level.first + run.start, run.len());
            let columns = level.columns.iter().map(|column| column.slice(run.clone()));
            let mut columns = columns.collect::<Result<Vec<_>>>()?;
            if is_measured && columns.iter().all(Column::is_loaded) {
                let values = columns.iter().map(|column| self.form.values(column));
                return Ok(Some((first..first + rows, values.collect::<Result<_>>()?)));
            }
            if is_measured {
                let (form, workers) = (self.form, self.workers);
                let advanced = columns.into_iter().map(|column| column.advance(form, workers));
                columns = try_join_all(advanced.collect::<Vec<_>>()).await?;
            }

            let mut bytes = RowBytes::default();
            let measured: Vec<_> = columns.iter().map(Column::bytes).collect();
            try_join_all(measured).await?.into_iter().for_each(|more| bytes.add(more));
            // Rows that were cut to size are not cut again for being a little larger than expected.
            let runs = match is_measured && bytes.of(0..rows) <= self.max_bytes.saturating_mul(2) {
                true => VecDeque::from_iter(Some(0..rows)),
                false => bytes.cut(rows, self.max_bytes),
            };
            self.levels.push(Level { first, columns, runs });
        }
    }
}
