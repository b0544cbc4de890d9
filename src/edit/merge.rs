//! A merge is an append that also deletes the rows whose keys the new rows have.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use futures::StreamExt;

use super::keys::{KeySet, READ_ROWS, inputs, show_row};
use crate::store::read::{Reader, pieces};
use crate::store::write::Source;
use crate::{Error, Result};

/// The keys of the rows that a merge writes.
pub(super) struct MergeKeys {
    names: Vec<String>,
    keys: Arc<Mutex<KeySet>>,
}

impl MergeKeys {
    /// Has `source` note the columns `names` of its rows, and fail at a key that it had before.
    pub fn collect(source: &mut Source, names: &[String]) -> Result<Self> {
        let schema = &source.schema;
        let position = |name: &String| {
            let existing = schema.fields().iter().map(|field| field.name());
            schema
                .index_of(name)
                .map_err(|_| Error::not_found("column", name, "the rows to merge", existing))
        };
        let positions = names.iter().map(position).collect::<Result<Vec<_>>>()?;
        let keys = KeySet::new(positions.iter().map(|&at| schema.field(at).data_type()))?;
        let keys = Arc::new(Mutex::new(keys));
        for part in std::mem::take(&mut source.parts) {
            let (keys, positions) = (keys.clone(), positions.clone());
            let note = move |batch: Result<RecordBatch>| {
                let batch = batch?;
                let key = batch.project(&positions)?;
                let mut keys = keys.lock().unwrap_or_else(PoisonError::into_inner);
                match keys.insert(key.columns())?.first() {
                    Some(&row) => Err(Error::invalid(
                        "the rows to merge",
                        format!("have the key {} more than once", show_row(&key, row)),
                        "keep one row for each key",
                    )),
                    None => Ok(batch),
                }
            };
            source.parts.push(part.map(note).boxed());
        }
        Ok(Self { names: names.to_vec(), keys })
    }

    /// The rows of `member` that have one of the keys, in order.
    pub async fn find(&self, member: &Reader) -> Result<Vec<Range<u64>>> {
        let inputs = inputs(member, &self.names)?;
        let mut found: Vec<Range<u64>> = Vec::new();
        for rows in pieces(0..member.rows(), READ_ROWS) {
            let columns = member.read_inputs(&inputs, std::slice::from_ref(&rows)).await?;
            let keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
            for row in keys.find(&columns)?.into_iter().map(|at| rows.start + at as u64) {
                match found.last_mut() {
                    Some(last) if last.end == row => last.end += 1,
                    _ => found.push(row..row + 1),
                }
            }
        }
        Ok(found)
    }
}
