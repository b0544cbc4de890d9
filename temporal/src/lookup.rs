//! Foreign-key lookup: the one right row with the same key, or all of them.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use foldhash::fast::RandomState;
use hashbrown::HashMap;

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

/// The row positions of each right key, which may repeat. It holds every key, and a number for
/// every row.
#[derive(Debug, Default)]
pub struct ListLookup {
    keys: KeyTable,
    /// For each key, its last row. For each row, the one before it with its key, or [`NO_ROW`].
    last: Vec<u64>,
    earlier: Vec<u64>,
}

impl ListLookup {
    /// Adds the next `rows` right rows. NULL is no key.
    pub fn push(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        let ids = reduce(keys, rows, |key| self.keys.intern(key))?;
        self.last.resize(self.keys.len(), NO_ROW);
        for id in ids {
            let position = self.earlier.len() as u64;
            let last = self.last.get_mut(id as usize);
            self.earlier.push(last.map_or(NO_ROW, |last| std::mem::replace(last, position)));
        }
        Ok(())
    }

    /// The right rows that some `batches` of left keys have, each once, and for each left row where
    /// its own are among them, in the order of their positions.
    pub fn find(&self, batches: &[Vec<ArrayRef>]) -> Result<(Vec<u64>, Vec<Range<usize>>)> {
        let (mut positions, mut lists) = (Vec::new(), Vec::new());
        let mut found: HashMap<u32, Range<usize>, RandomState> = HashMap::default();
        for keys in batches {
            let rows = keys.first().map_or(0, |column| column.len());
            for id in reduce(keys, rows, |key| self.keys.find(key))? {
                let list = found.entry(id).or_insert_with(|| {
                    let from = positions.len();
                    let mut position = self.last.get(id as usize).copied().unwrap_or(NO_ROW);
                    while position != NO_ROW {
                        positions.push(position);
                        position = self.earlier[position as usize];
                    }
                    positions[from..].reverse();
                    from..positions.len()
                });
                lists.push(list.clone());
            }
        }
        Ok((positions, lists))
    }
}
