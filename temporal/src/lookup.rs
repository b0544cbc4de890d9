//! Foreign-key lookup: the one right row with the same key.

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;

use crate::keys::{KeyTable, NO_KEY, reduce};
use crate::{Error, NO_ROW, Result};

/// The row position of each right key. It holds every key, and none of the other columns.
#[derive(Debug, Default)]
pub struct Lookup {
    keys: KeyTable,
    positions: Vec<u64>,
    rows: u64,
}

impl Lookup {
    /// Adds the next `rows` right rows. A key that was seen before is an error; NULL is no key.
    pub fn push(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        let ids = reduce(keys, rows, |key| self.keys.intern(key))?;
        self.positions.resize(self.keys.len(), NO_ROW);
        for (row, id) in ids.into_iter().enumerate().filter(|(_, id)| *id != NO_KEY) {
            let position = &mut self.positions[id as usize];
            if std::mem::replace(position, self.rows + row as u64) != NO_ROW {
                let parts = keys.iter().map(|column| array_value_to_string(column, row));
                let parts = parts.collect::<Result<Vec<_>, _>>()?;
                return Err(Error::DuplicateKey { key: format!("'{}'", parts.join("', '")) });
            }
        }
        self.rows += rows as u64;
        Ok(())
    }

    /// The right position for each of `rows` left rows, or [`NO_ROW`].
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
        let ids = reduce(keys, rows, |key| self.keys.find(key))?;
        let position = |id: u32| self.positions.get(id as usize).copied().unwrap_or(NO_ROW);
        Ok(ids.into_iter().map(position).collect())
    }
}
