//! Topics whose messages stand until they are replaced.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::{interleave, take};
use arrow_array::{Array, ArrayRef, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{Field, Fields};
use lance_group::Result;

use super::edges::Edges;
use crate::ingest::stream::Batch;

/// The static transforms so far. Each publisher sends only its own, and a child frame has one.
pub(super) struct Merged {
    /// The place of each child frame, with its parent and the bits of its numbers.
    known: HashMap<String, (usize, String, [u64; 7])>,
    /// The transforms after the last batch.
    last: Option<ArrayRef>,
    /// The log time that rows get, until a transform is replaced.
    start: Option<i64>,
}

impl Merged {
    pub fn new(start: Option<i64>) -> Self {
        Self { known: HashMap::new(), last: None, start }
    }

    pub fn rows(&mut self, batch: &Batch, fields: &Fields) -> Result<Batch> {
        let edges = Edges::surveyed(batch, fields)?;
        let new = edges.messages.values();
        let old = self.last.clone().unwrap_or_else(|| new.slice(0, 0));
        // Each transform as its array, which is `old` or `new`, and its position in that.
        let mut current: Vec<_> = (0..old.len()).map(|at| (0, at)).collect();
        let (mut rows, mut lengths, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        let mut log_times = Vec::new();
        for row in 0..edges.messages.len() {
            let mut is_changed = false;
            for edge in edges.within(row) {
                let (child, parent) = (edges.child(edge), edges.parent(edge));
                let place = self.known.get(child).map_or(current.len(), |known| known.0);
                let now = (place, parent.to_string(), edges.numbers(edge).map(f64::to_bits));
                if self.known.get(child) != Some(&now) {
                    if self.known.insert(child.into(), now).is_some() {
                        self.start = None;
                    }
                    current.resize(self.known.len(), (1, edge));
                    (current[place], is_changed) = ((1, edge), true);
                }
            }
            if is_changed {
                rows.push(row as u32);
                log_times.push(self.start.unwrap_or(batch.log_times[row]));
                lengths.push(current.len());
                picks.extend(&current);
            }
        }
        let gather = |picks: &[(usize, usize)]| interleave(&[old.as_ref(), new.as_ref()], picks);
        self.last = Some(gather(&current)?);
        let item = Arc::new(Field::new_list_field(new.data_type().clone(), true));
        let lists =
            ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), gather(&picks)?, None)?;
        Ok(Batch { log_times, ..super::with_times(batch, &rows.into(), vec![Arc::new(lists)]) })
    }
}

/// Keeps the messages that differ from the one before in more than their stamp.
pub(super) struct Changes {
    /// The log time that the first row gets.
    start: Option<i64>,
    last: Vec<ArrayRef>,
}

impl Changes {
    pub fn new(start: i64) -> Self {
        Self { start: Some(start), last: Vec::new() }
    }

    pub fn rows(&mut self, batch: &Batch, fields: &Fields) -> Result<Batch> {
        let is_value =
            |it: &(&Arc<Field>, &ArrayRef)| !super::STAMPS.contains(&it.0.name().as_str());
        let is_change = |row: &u32| {
            let values = fields.iter().zip(&batch.columns).filter(is_value);
            let values: Vec<_> = values.map(|(_, column)| column.slice(*row as usize, 1)).collect();
            std::mem::replace(&mut self.last, values) != self.last
        };
        let rows: Vec<u32> = (0..batch.log_times.len() as u32).filter(is_change).collect();
        let rows = UInt32Array::from(rows);
        let columns = batch.columns.iter().map(|column| take(column, &rows, None));
        let mut changes = super::with_times(batch, &rows, columns.collect::<Result<_, _>>()?);
        if let Some(first) = changes.log_times.first_mut() {
            *first = self.start.take().unwrap_or(*first);
        }
        Ok(changes)
    }
}
