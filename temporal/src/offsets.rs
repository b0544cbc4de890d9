//! Training windows: one match for each of several offsets from a left row's time.
//!
//! A left row becomes one probe per offset, so the right rows are still swept only once.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::Field;

use crate::asof::Events;
use crate::{Error, Result};

/// `left` with each row `copies` times in a row, as an axis with that many offsets reads it.
pub fn repeat(left: &Events, copies: usize) -> Result<Events> {
    let rows = (0..left.times.len() as u32).flat_map(|row| std::iter::repeat_n(row, copies));
    let rows = UInt32Array::from_iter_values(rows);
    let keys = left.keys.iter().map(|key| take(key, &rows, None)).collect::<Result<_, _>>()?;
    Ok(Events { times: take(&left.times, &rows, None)?, keys })
}

/// `values` cut into lists of `lengths`. A list without items is NULL.
pub fn lists(values: ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    if i32::try_from(values.len()).is_err() {
        let problem = "has more than 2 billion items; choose a shorter window";
        return Err(Error::unfit("a list", values.data_type(), problem));
    }
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    let filled: NullBuffer = lengths.iter().map(|&length| length > 0).collect();
    Ok(Arc::new(ListArray::try_new(item, offsets, values, Some(filled))?))
}
