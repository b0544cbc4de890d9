//! A result's columns as DuckDB can hold them.
//!
//! DuckDB's Arrow import refuses some types and silently changes others. [`types`] picks for each
//! an Arrow type that arrives intact, and [`arrays`] converts the values, a chunk at a time.

mod arrays;
mod types;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use lance_group::{Error, Result};

/// One column: the field it has, and the field that DuckDB sees.
#[derive(Clone)]
pub struct Column {
    source: FieldRef,
    shown: FieldRef,
    /// Why the column cannot be shown, if so. It is then listed as text, and fails if selected.
    refusal: Option<String>,
}

/// The columns of `schema`, in order, with names that DuckDB can tell apart.
pub fn of(schema: &Schema) -> Vec<Column> {
    let fields = schema.fields();
    let named = fields.iter().zip(types::distinct_names(fields));
    named
        .map(|(source, name)| {
            let source = Arc::clone(source);
            match types::shown(&source, &name) {
                Ok(shown) => Column { source, shown, refusal: None },
                Err(reason) => Column { source, shown: placeholder(&name), refusal: Some(reason) },
            }
        })
        .collect()
}

impl Column {
    /// The field that DuckDB sees.
    pub fn field(&self) -> &FieldRef {
        &self.shown
    }

    /// The column's own name, if its values are small and compare as those that DuckDB sees do.
    pub fn comparable_name(&self) -> Option<&str> {
        let own = match self.source.data_type() {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        };
        let is_plain = own.is_primitive() || own.is_string() || *own == DataType::Boolean;
        let is_same = own == self.shown.data_type() && self.shown.metadata().is_empty();
        (is_plain && is_same && self.refusal.is_none()).then(|| self.source.name().as_str())
    }

    /// This column, after DuckDB has refused its type with `error`.
    pub fn refused(self, error: &Error) -> Self {
        Self { shown: placeholder(self.shown.name()), refusal: Some(error.to_string()), ..self }
    }

    /// Fails for a column that cannot be shown.
    pub fn check_shown(&self) -> Result<()> {
        let Some(reason) = &self.refusal else { return Ok(()) };
        let name = self.shown.name();
        Err(Error::invalid(
            format!("column '{name}' of type {}", self.source.data_type()),
            format!("cannot be shown in DuckDB ({reason})"),
            format!("leave it out, as in SELECT * EXCLUDE (\"{}\")", name.replace('"', "\"\"")),
        ))
    }

    /// `array` in the type of [`Self::field`]. The cost is that of its own rows, also where it is
    /// a slice of a larger array.
    pub fn adapt(&self, array: &ArrayRef) -> Result<ArrayRef> {
        arrays::adapt(array, self.shown.data_type())
    }
}

fn placeholder(name: &str) -> FieldRef {
    Arc::new(Field::new(name, DataType::Utf8, true))
}
