//! Rows that the caller has handed over, in their order. They are held in memory.

use arrow::array::{RecordBatch, UInt32Array};

use crate::exec::column::Column;
use crate::exec::positions::Positions;
use crate::exec::relation::Node;
use crate::exec::{Attribute, ColumnPath, Relation};

impl Relation {
    /// The rows of `batch`, which are fewer than 2^32.
    pub fn of_rows(batch: RecordBatch) -> Self {
        let fields = batch.schema_ref().fields().iter();
        let columns =
            fields.map(|field| Attribute { field: field.clone(), stored: None }).collect();
        Self::new(("the argument", "rows".into()), columns, Node::Rows(batch))
    }
}

pub(in crate::exec) fn column(batch: &RecordBatch, rows: &Positions, path: &ColumnPath) -> Column {
    let values = batch.column(path.index);
    let column = match rows {
        Positions::Ranges(ranges) if ranges.len() == 1 => {
            Column::Ready(values.slice(ranges[0].start as usize, rows.len()))
        }
        _ => {
            let order = UInt32Array::from_iter_values(rows.to_list().iter().map(|&at| at as u32));
            Column::ordered(values.clone(), Some(order))
        }
    };
    column.field(&path.fields)
}
