//! Topics whose messages stand until they are replaced.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::interleave;
use arrow_array::{Array, ArrayRef, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{Field, Fields};
use lance_group::Result;

use super::edges::Edges;
use crate::ingest::stream::Batch;

/// The static transforms so far. Each publisher sends only its own, and a child frame has one.
#[derive(Default)]
pub(super) struct Merged {
    /// The place of each child frame, with its parent and the bits of its numbers.
    known: HashMap<String, (usize, String, [u64; 7])>,
    /// The transforms after the last batch.
    last: Option<ArrayRef>,
}

impl Merged {
    pub fn rows(&mut self, batch: &Batch, fields: &Fields) -> Result<Batch> {
        let edges = Edges::surveyed(batch, fields)?;
        let new = edges.messages.values();
        let old = self.last.clone().unwrap_or_else(|| new.slice(0, 0));
        // Each transform as its array, which is `old` or `new`, and its position in that.
        let mut current: Vec<_> = (0..old.len()).map(|at| (0, at)).collect();
        let (mut rows, mut lengths, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..edges.messages.len() {
            let mut is_changed = false;
            for edge in edges.within(row) {
                let (child, parent) = (edges.child(edge), edges.parent(edge));
                let place = self.known.get(child).map_or(current.len(), |known| known.0);
                let now = (place, parent.to_string(), edges.numbers(edge).map(f64::to_bits));
                if self.known.get(child) != Some(&now) {
                    self.known.insert(child.into(), now);
                    current.resize(self.known.len(), (1, edge));
                    (current[place], is_changed) = ((1, edge), true);
                }
            }
            if is_changed {
                rows.push(row as u32);
                lengths.push(current.len());
                picks.extend(&current);
            }
        }
        let gather = |picks: &[(usize, usize)]| interleave(&[old.as_ref(), new.as_ref()], picks);
        self.last = Some(gather(&current)?);
        let item = Arc::new(Field::new_list_field(new.data_type().clone(), true));
        let lists =
            ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), gather(&picks)?, None)?;
        Ok(super::with_times(batch, &UInt32Array::from(rows), vec![Arc::new(lists)]))
    }
}
