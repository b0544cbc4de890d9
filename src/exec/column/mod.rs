//! A column of a chunk, which need not have been read yet.
//!
//! Operators rearrange and combine columns without touching their values. Those are read, and
//! multiplied where many rows match one, only as [`Batches`] of a bounded number of bytes.

mod batches;
mod bytes;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{nullif, take};
use arrow::datatypes::{DataType, UInt32Type};
use futures::future::{BoxFuture, try_join_all};
use lance_temporal::offsets::lists;

pub(crate) use batches::{Batches, Form};
pub(crate) use bytes::{RowBytes, cut_by_bytes, value_bytes};

use super::leaf::StoredColumn;
use super::positions::Positions;
use crate::store::read::nested_field;
use crate::{Error, Result};

/// Makes a value for each of some rows out of that row's values in other columns.
pub(crate) type Function = Arc<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Column {
    Ready(ArrayRef),
    /// A member's values, which are still to be read.
    Stored(Arc<StoredColumn>, Positions),
    /// The rows of another column at some indices, and NULL for each that is NULL.
    Picked(Arc<Self>, UInt32Array),
    /// A list of some rows of another column for each row.
    Lists(Arc<Self>, Spans),
    /// That many rows of a function of other columns.
    Mapped(Vec<Self>, usize, Function),
}

/// Which items each list has. One without any is NULL.
#[derive(Clone)]
pub(crate) struct Spans {
    starts: ScalarBuffer<u32>,
    ends: ScalarBuffer<u32>,
    /// Whether each list begins where the one before it ends, and the first at the first item.
    /// `starts` and `ends` then count from the first list's start.
    is_packed: bool,
}

impl Spans {
    /// Lists of any items, which may overlap.
    pub fn new(spans: impl Iterator<Item = Range<usize>>) -> Self {
        let (starts, ends): (Vec<u32>, Vec<u32>) =
            spans.map(|span| (span.start as u32, span.end as u32)).unzip();
        Self { starts: starts.into(), ends: ends.into(), is_packed: false }
    }

    /// Lists of `lengths`, one after the other.
    pub fn packed(lengths: impl Iterator<Item = usize>) -> Self {
        let ends = lengths.scan(0, |end, length| {
            *end += length as u32;
            Some(*end)
        });
        let offsets: ScalarBuffer<u32> = std::iter::once(0).chain(ends).collect();
        let rows = offsets.len() - 1;
        Self { starts: offsets.slice(0, rows), ends: offsets.slice(1, rows), is_packed: true }
    }

    fn each(&self) -> impl Iterator<Item = Range<usize>> {
        let first = self.starts.first().copied().filter(|_| self.is_packed).unwrap_or(0);
        let spans = self.starts.iter().zip(self.ends.iter());
        spans.map(move |(start, end)| (start - first) as usize..(end - first) as usize)
    }

    fn get(&self, row: usize) -> Range<usize> {
        let first = if self.is_packed { self.starts[0] } else { 0 };
        (self.starts[row] - first) as usize..(self.ends[row] - first) as usize
    }
}

impl Column {
    /// `values`, in `order` if there is one.
    pub fn ordered(values: ArrayRef, order: Option<UInt32Array>) -> Self {
        match order {
            Some(order) => Self::Picked(Arc::new(Self::Ready(values)), order),
            None => Self::Ready(values),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ready(values) => values.len(),
            Self::Stored(_, positions) => positions.len(),
            Self::Picked(_, indices) => indices.len(),
            Self::Lists(_, spans) => spans.starts.len(),
            Self::Mapped(_, rows, _) => *rows,
        }
    }

    /// The rows at `indices`. It takes no time, whatever their number.
    pub fn take(&self, indices: &UInt32Array) -> Self {
        Self::Picked(Arc::new(self.clone()), indices.clone())
    }

    /// The field that `path` leads to through this column's structs.
    pub fn field(self, path: &[String]) -> Self {
        if path.is_empty() {
            return self;
        }
        let (rows, path) = (self.len(), path.to_vec());
        let extract = move |values: &[ArrayRef], _: usize| nested_field(values[0].clone(), &path);
        Self::Mapped(vec![self], rows, Arc::new(extract))
    }

    /// Some consecutive rows. In them, only values that are ready are still picked from.
    fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let (first, length) = (rows.start, rows.len());
        Ok(match self {
            Self::Ready(values) => Self::Ready(values.slice(first, length)),
            Self::Stored(column, positions) => Self::Stored(column.clone(), positions.slice(rows)),
            Self::Picked(inner, indices) => inner.pick(indices.slice(first, length))?,
            Self::Lists(items, spans) => {
                let [starts, ends] = [&spans.starts, &spans.ends].map(|it| it.slice(first, length));
                let items = match spans.is_packed {
                    false => items.clone(),
                    true if length == 0 => Arc::new(items.slice(0..0)?),
                    true => {
                        Arc::new(items.slice(spans.get(first).start..spans.get(rows.end - 1).end)?)
                    }
                };
                Self::Lists(items, Spans { starts, ends, is_packed: spans.is_packed })
            }
            Self::Mapped(inputs, _, function) => {
                let inputs = inputs.iter().map(|input| input.slice(rows.clone()));
                Self::Mapped(inputs.collect::<Result<_>>()?, length, function.clone())
            }
        })
    }

    /// Like [`Self::take`], with the indices handed down to where the values are.
    fn pick(&self, indices: UInt32Array) -> Result<Self> {
        Ok(match self {
            Self::Ready(_) => Self::Picked(Arc::new(self.clone()), indices),
            Self::Stored(column, positions) => {
                Self::Stored(column.clone(), positions.take(&indices))
            }
            Self::Picked(inner, earlier) => {
                let composed = taken(earlier, &indices)?;
                inner.pick(composed.as_primitive::<UInt32Type>().clone())?
            }
            Self::Lists(items, spans) => {
                let span = |row: Option<u32>| row.map_or(0..0, |row| spans.get(row as usize));
                Self::Lists(items.clone(), Spans::new(indices.iter().map(span)))
            }
            Self::Mapped(inputs, _, function) => {
                let inputs = inputs.iter().map(|input| input.pick(indices.clone()));
                let rows = indices.len();
                let mapped = Self::Mapped(inputs.collect::<Result<_>>()?, rows, function.clone());
                let Some(nulls) = indices.nulls().filter(|nulls| nulls.null_count() > 0) else {
                    return Ok(mapped);
                };
                // A function of NULLs need not be NULL.
                let missing = Self::Ready(Arc::new(BooleanArray::new(!nulls.inner(), None)));
                let hide =
                    |values: &[ArrayRef], _: usize| hidden(&values[0], values[1].as_boolean());
                Self::Mapped(vec![mapped, missing], rows, Arc::new(hide))
            }
        })
    }

    /// Whether [`Self::values`] needs no reading, if this is a slice.
    fn is_loaded(&self) -> bool {
        match self {
            Self::Ready(_) => true,
            Self::Stored(..) => false,
            Self::Picked(inner, _) => inner.is_loaded(),
            Self::Lists(items, spans) => spans.is_packed && items.is_loaded(),
            Self::Mapped(inputs, ..) => inputs.iter().all(Self::is_loaded),
        }
    }

    /// A slice, one step closer to its values: lists get items of their own, or else what is stored
    /// is read, each row once.
    fn advance(self, form: Form, workers: usize) -> BoxFuture<'static, Result<Self>> {
        Box::pin(async move {
            Ok(match self {
                Self::Ready(_) | Self::Picked(..) => self,
                Self::Stored(column, positions) => column.load(&positions, form, workers).await?,
                Self::Lists(items, spans) if spans.is_packed => {
                    let items = Arc::unwrap_or_clone(items).advance(Form::Output, workers).await?;
                    Self::Lists(Arc::new(items), spans)
                }
                Self::Lists(items, spans) => {
                    let indices = spans.each().flatten().map(|item| item as u32);
                    let items = items.pick(UInt32Array::from_iter_values(indices))?;
                    Self::Lists(Arc::new(items), Spans::packed(spans.each().map(|span| span.len())))
                }
                Self::Mapped(inputs, rows, function) => {
                    let inputs = inputs.into_iter().map(|it| it.advance(Form::Output, workers));
                    Self::Mapped(try_join_all(inputs).await?, rows, function)
                }
            })
        })
    }

    /// This column, with the narrow values that it takes from members read now. They are then read
    /// once for the whole chunk, in their member's order.
    pub fn settled(self, workers: usize) -> BoxFuture<'static, Result<Self>> {
        Box::pin(async move {
            let inner = async |inner: Arc<Self>| {
                Arc::unwrap_or_clone(inner).settled(workers).await.map(Arc::new)
            };
            Ok(match self {
                Self::Ready(_) => self,
                Self::Stored(column, positions) => match column.is_narrow(&positions).await? {
                    true => column.load(&positions, Form::Output, workers).await?,
                    false => Self::Stored(column, positions),
                },
                Self::Picked(column, indices) => Self::Picked(inner(column).await?, indices),
                Self::Lists(items, spans) => Self::Lists(inner(items).await?, spans),
                Self::Mapped(inputs, rows, function) => {
                    let inputs = inputs.into_iter().map(|input| input.settled(workers));
                    Self::Mapped(try_join_all(inputs).await?, rows, function)
                }
            })
        })
    }

    /// The values of a slice that is loaded.
    fn values(&self) -> Result<ArrayRef> {
        match self {
            Self::Ready(values) => Ok(values.clone()),
            Self::Picked(inner, indices) => taken(&inner.values()?, indices),
            Self::Lists(items, spans) => {
                let lengths: Vec<usize> = spans.each().map(|span| span.len()).collect();
                Ok(lists(items.values()?, &lengths)?)
            }
            Self::Mapped(inputs, rows, function) => {
                function(&inputs.iter().map(Self::values).collect::<Result<Vec<_>>>()?, *rows)
            }
            Self::Stored(..) => Err(Error::Internal("a column was not read".into())),
        }
    }

    /// All values of `columns` at once, which the caller knows to be few or narrow.
    pub async fn read(columns: &[Self], form: Form, workers: usize) -> Result<Vec<ArrayRef>> {
        let read = |column: &Self| {
            let sliced = column.slice(0..column.len());
            async move {
                let mut column = sliced?;
                while !column.is_loaded() {
                    column = column.advance(form, workers).await?;
                }
                form.values(&column)
            }
        };
        try_join_all(columns.iter().map(read).collect::<Vec<_>>()).await
    }
}

/// The `values` at `indices`. There may be none, if every index is NULL.
pub(crate) fn taken(values: &dyn Array, indices: &UInt32Array) -> Result<ArrayRef> {
    match values.is_empty() {
        true => Ok(new_null_array(values.data_type(), indices.len())),
        false => Ok(take(values, indices, None)?),
    }
}

/// `values`, with NULL in the rows that are `missing`.
pub(crate) fn hidden(values: &ArrayRef, missing: &BooleanArray) -> Result<ArrayRef> {
    match values.data_type() {
        DataType::Null => Ok(values.clone()),
        _ => Ok(nullif(values, missing)?),
    }
}
