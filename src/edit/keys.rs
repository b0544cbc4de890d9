//! The keys of a member's rows, of any types.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::model::binding::{column_paths, find};
use crate::store::read::{Input, Reader};
use crate::{Error, Result};

/// Rows whose keys are read in one step.
pub(super) const READ_ROWS: u64 = 1 << 16;
/// How many characters of a value an error shows.
const SHOWN_CHARS: usize = 60;

/// The columns or nested fields of `member` that are called `names`.
pub(super) fn inputs(member: &Reader, names: &[String]) -> Result<Vec<Input>> {
    let schema = member.dataset().schema();
    let locate = |name: &str| {
        let ancestry = schema.field_ancestry_by_id(find(&schema.fields, name)?.id)?;
        let index = schema.fields.iter().position(|column| column.id == ancestry[0].id)?;
        Some((index, ancestry[1..].iter().map(|field| field.name.clone()).collect::<Vec<_>>()))
    };
    let input = |name: &String| match locate(name) {
        Some((index, path)) => member.input_at(index, &path),
        None => {
            let existing = column_paths(schema).into_iter().map(|(path, _)| path);
            Err(Error::not_found("column", name, format!("member '{}'", member.name()), existing))
        }
    };
    names.iter().map(input).collect()
}

/// A key with a NULL in it equals no other, so the set never holds one.
pub(super) struct KeySet {
    encoder: KeyEncoder,
    keys: HashSet<Box<[u8]>>,
}

impl KeySet {
    pub fn new<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<Self> {
        Ok(Self { encoder: KeyEncoder::new(types)?, keys: HashSet::new() })
    }

    /// Adds the keys in `columns`, and gives the rows whose key was there already.
    pub fn insert(&mut self, columns: &[ArrayRef]) -> Result<Vec<usize>> {
        let rows = self.encoder.encode(columns)?;
        Ok(whole_keys(columns)
            .filter(|&at| !self.keys.insert(rows.row(at).data().into()))
            .collect())
    }

    /// The rows of `columns` whose key is in the set.
    pub fn find(&self, columns: &[ArrayRef]) -> Result<Vec<usize>> {
        let rows = self.encoder.encode(columns)?;
        Ok(whole_keys(columns).filter(|&at| self.keys.contains(rows.row(at).data())).collect())
    }
}

/// Turns keys into bytes that compare as the keys do, with NULL first.
pub(super) struct KeyEncoder {
    types: Vec<DataType>,
    converter: RowConverter,
}

impl KeyEncoder {
    pub fn new<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<Self> {
        let plain = |data_type: &DataType| match data_type {
            DataType::Dictionary(_, values) => DataType::clone(values),
            other => other.clone(),
        };
        let types: Vec<_> = types.map(plain).collect();
        let converter = RowConverter::new(types.iter().cloned().map(SortField::new).collect())?;
        Ok(Self { types, converter })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let plain = columns.iter().zip(&self.types).map(|(column, to)| cast(column, to));
        Ok(self.converter.convert_columns(&plain.collect::<Result<Vec<_>, _>>()?)?)
    }
}

/// The rows that have no NULL.
fn whole_keys(columns: &[ArrayRef]) -> impl Iterator<Item = usize> + use<> {
    let nulls = columns.iter().fold(None, |nulls: Option<NullBuffer>, column| {
        NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref())
    });
    let rows = 0..columns.first().map_or(0, |column| column.len());
    rows.filter(move |&at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)))
}

/// One row as `(a = 1, b = x)`.
pub(super) fn show_row(batch: &RecordBatch, row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let show = |column: &ArrayRef| {
        let text = ArrayFormatter::try_new(column, &options).map(|it| it.value(row).to_string());
        text.unwrap_or_else(|_| "?".into()).chars().take(SHOWN_CHARS).collect::<String>()
    };
    let pairs = batch.schema_ref().fields().iter().zip(batch.columns());
    let pairs: Vec<_> =
        pairs.map(|(it, values)| format!("{} = {}", it.name(), show(values))).collect();
    format!("({})", pairs.join(", "))
}
