//! Builds a small table column by column. Built from no rows, it gives the schema.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListBuilder, RecordBatch, StringArray,
    StringBuilder, TimestampMicrosecondArray, UInt64Array,
};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};

use crate::Result;

/// Columns over `rows`, each given by a name and a function of a row.
pub(crate) struct Columns<'a, T> {
    rows: &'a [T],
    fields: Vec<Field>,
    arrays: Vec<ArrayRef>,
}

impl<'a, T> Columns<'a, T> {
    pub fn of(rows: &'a [T]) -> Self {
        Self { rows, fields: Vec::new(), arrays: Vec::new() }
    }

    pub fn text<S: AsRef<str>>(self, name: &str, get: impl Fn(&'a T) -> Option<S>) -> Self {
        let array: StringArray = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    pub fn texts(self, name: &str, get: impl Fn(&'a T) -> Option<&'a [String]>) -> Self {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(self.rows.iter().map(|row| get(row).map(|items| items.iter().map(Some))));
        self.array(name, Arc::new(lists.finish()))
    }

    pub fn unsigned(self, name: &str, get: impl Fn(&'a T) -> Option<u64>) -> Self {
        let array: UInt64Array = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    pub fn signed(self, name: &str, get: impl Fn(&'a T) -> Option<i64>) -> Self {
        let array: Int64Array = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    pub fn float(self, name: &str, get: impl Fn(&'a T) -> Option<f64>) -> Self {
        let array: Float64Array = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    pub fn boolean(self, name: &str, get: impl Fn(&'a T) -> Option<bool>) -> Self {
        let array: BooleanArray = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    /// Microseconds since the Unix epoch, in UTC.
    pub fn timestamp(self, name: &str, get: impl Fn(&'a T) -> Option<i64>) -> Self {
        let array: TimestampMicrosecondArray = self.rows.iter().map(get).collect();
        self.array(name, Arc::new(array))
    }

    pub fn array(mut self, name: &str, array: ArrayRef) -> Self {
        self.fields.push(Field::new(name, array.data_type().clone(), true));
        self.arrays.push(array);
        self
    }

    /// Declares that the column added last has no NULLs.
    pub fn required(mut self) -> Self {
        if let Some(field) = self.fields.last_mut() {
            field.set_nullable(false);
        }
        self
    }

    pub fn into_parts(self) -> (Fields, Vec<ArrayRef>) {
        (self.fields.into(), self.arrays)
    }

    pub fn schema(self) -> SchemaRef {
        Arc::new(Schema::new(self.fields))
    }

    pub fn batch(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(Arc::new(Schema::new(self.fields)), self.arrays)?)
    }
}
