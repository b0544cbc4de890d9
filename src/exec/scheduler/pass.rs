//! One pass over every position of a relation, in order, for kernels that number rows themselves.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::{Batch, Scheduler, Worker};
use crate::Result;
use crate::exec::column::{Form, taken};
use crate::exec::positions::places;
use crate::exec::task::Sizes;
use crate::exec::{ColumnPath, Relation};

pub(crate) struct Pass {
    worker: Worker,
    types: Vec<DataType>,
    /// The rows that have been read and not yet given.
    pending: Option<Batch>,
    /// The next position, the number of positions, and the most that one step gives.
    at: u64,
    end: u64,
    step: u64,
}

impl Pass {
    /// A pass over `columns` of `relation`, to compare them.
    pub async fn over(relation: &Relation, columns: &[ColumnPath], outer: &Sizes) -> Result<Self> {
        let (sizes, rows) = (Sizes::new(outer.resources, outer.grain), relation.candidates());
        let run =
            Scheduler::start(relation, &rows, columns.to_vec(), Form::Compared, sizes).await?;
        let types = columns.iter().map(|it| relation.attribute(it).field.data_type().clone());
        let (end, step) = (relation.extent(), outer.read_rows);
        Ok(Self { worker: run.worker(), types: types.collect(), pending: None, at: 0, end, step })
    }

    /// For each of the next positions whether it has a row, and its values or else NULL.
    pub async fn next(&mut self) -> Result<Option<(BooleanBuffer, Vec<ArrayRef>)>> {
        // Local reads never wait, so this is where a cancellation gets its chance.
        tokio::task::yield_now().await;
        if self.pending.is_none() {
            self.pending = self.worker.next().await?;
        }
        let ahead = self.pending.as_ref().map_or(self.end..self.end, |(rows, _)| rows.extent());
        let start = self.at;
        let Some((rows, values)) = self.pending.take_if(|_| ahead.start < start + self.step) else {
            self.at = ahead.start.min(start + self.step);
            let gap = (self.at - start) as usize;
            let nulls = self.types.iter().map(|data_type| new_null_array(data_type, gap));
            return Ok((gap > 0).then(|| (BooleanBuffer::new_unset(gap), nulls.collect())));
        };
        if ahead.end - start == rows.len() as u64 {
            self.at = ahead.end;
            return Ok(Some((BooleanBuffer::new_set(rows.len()), values)));
        }

        self.at = ahead.end.min(start + self.step);
        let (given, all) = (rows.rank(self.at), rows.len());
        let order =
            places(std::slice::from_ref(&(start..self.at)), &rows.slice(0..given).to_list());
        let spread = values.iter().map(|values| taken(values, &order)).collect::<Result<_>>()?;
        if given < all {
            let rest = values.iter().map(|values| values.slice(given, all - given)).collect();
            self.pending = Some((rows.slice(given..all), rest));
        }
        let has_row = BooleanBuffer::collect_bool(order.len(), |row| order.is_valid(row));
        Ok(Some((has_row, spread)))
    }
}
