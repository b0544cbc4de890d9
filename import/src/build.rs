//! Builds Arrow batches from the values of text and JSON records.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, NullBufferBuilder, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer};
use arrow::datatypes::{DataType, Schema};

use crate::chunks::{Chunk, Chunks, RecordReader};
use crate::json::{Json, Kind, MAX_DEPTH};
use crate::plan::Column;
use crate::values::shape::Reading;
use crate::values::target::{Misfit, Scalar};
use crate::values::{Place, is_missing, quoted};
use crate::{Error, ImportOptions, Job, Result, Rows, conform, types};

/// The most values in a batch. NULLs take no room in a file, so its bytes do not bound them.
const MAX_BATCH_VALUES: usize = 1 << 21;

const ANOTHER_SHAPE: Misfit = "which has another shape";

/// The second pass over the files: `fill` adds the records of a chunk to its batch.
pub fn rows<R: RecordReader>(
    job: Arc<Job>,
    columns: Vec<Column>,
    open: impl Fn(usize) -> Result<R> + Send + 'static,
    fill: impl Fn(&Chunk, &mut Batch) -> Result<()> + Send + Sync + 'static,
) -> Rows {
    let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
    let schema = Arc::new(Schema::new(fields));
    let inferred = columns.iter().map(|column| column.inferred.clone()).collect();
    let row_values: usize = columns.iter().map(|column| column.reading.values()).sum();
    let chunks = Chunks::second(&job, (MAX_BATCH_VALUES / row_values.max(1)).max(1), open);
    let own_schema = schema.clone();
    let batches = chunks.map_in_parallel(move |chunk| {
        let builders = columns.iter().map(|it| (it, Builder::new(&it.reading, &job.options)));
        let mut batch = Batch { job: &job, builders: builders.collect() };
        fill(&chunk, &mut batch)?;
        let arrays = batch.builders.into_iter().map(|(_, builder)| builder.finish());
        conform::batch(&job.files[chunk.file], arrays, &own_schema)
    });
    let batches =
        batches.filter(|batch| !batch.as_ref().is_ok_and(|it: &RecordBatch| it.num_rows() == 0));
    Rows { schema, inferred, batches: Box::new(batches) }
}

/// The rows of one chunk so far.
pub struct Batch<'a> {
    job: &'a Job,
    builders: Vec<(&'a Column, Builder<'a>)>,
}

impl Batch<'_> {
    /// Adds a row of a text file. `field` gives the text of a found column.
    pub fn push_row<'f>(&mut self, place: &Place, field: impl Fn(usize) -> &'f str) -> Result<()> {
        for (column, builder) in &mut self.builders {
            let text = column.source.map_or("", &field);
            builder.push_field(text).map_err(|why| misfit(self.job, place, column, text, why))?;
        }
        Ok(())
    }

    /// Adds a JSON record, given as the value of each found column.
    pub fn push_record(&mut self, place: &Place, values: &[&Json]) -> Result<()> {
        for (column, builder) in &mut self.builders {
            let value = column.source.map_or(Json::NULL, |source| values[source]);
            let refused = |why| misfit(self.job, place, column, value.text(), why);
            builder.push_json(value).map_err(refused)?;
        }
        Ok(())
    }
}

fn misfit(job: &Job, place: &Place, column: &Column, value: &str, reason: Misfit) -> Error {
    let (name, sql_type) = (column.field.name(), types::name(column.field.data_type()));
    let problem = format!("has {} in column '{name}' of type {sql_type}, {reason}", quoted(value));
    let remedy = match job.existing {
        Some(_) => {
            "appended rows keep the member's types, so correct the value, or import all files \
             again with mode => 'overwrite'"
        }
        None => "correct the value, list it in 'null_text', or give another type in 'types'",
    };
    Error::invalid(place, problem, remedy)
}

/// The buffers of one array. Which of them are used depends on its type.
struct Builder<'a> {
    reading: &'a Reading,
    options: &'a ImportOptions,
    /// The bytes of each value, if they all have the same number.
    width: Option<usize>,
    nulls: NullBufferBuilder,
    values: MutableBuffer,
    /// Where each value ends in `values`, or each list among the items.
    offsets: Vec<i32>,
    children: Vec<Self>,
}

impl<'a> Builder<'a> {
    fn new(reading: &'a Reading, options: &'a ImportOptions) -> Self {
        let is_boolean = reading.built == DataType::Boolean;
        Self {
            reading,
            options,
            width: reading.built.primitive_width().or(is_boolean.then_some(1)),
            nulls: NullBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            offsets: vec![0],
            children: reading.children.iter().map(|child| Self::new(child, options)).collect(),
        }
    }

    fn push_null(&mut self) {
        match self.width {
            Some(width) => self.values.extend_zeros(width),
            None if matches!(self.reading.built, DataType::Struct(_)) => {
                self.children.iter_mut().for_each(Self::push_null);
            }
            None => self.end_value(),
        }
        self.nulls.append_null();
    }

    fn end_value(&mut self) {
        let end = self.children.first().map_or(self.values.len(), |items| items.nulls.len());
        self.offsets.push(end as i32);
    }

    /// Adds a field of a text file, in which a nested value is written as JSON.
    fn push_field(&mut self, text: &str) -> Result<(), Misfit> {
        let is_nested = self.reading.target.is_none();
        if text.is_empty() || self.options.is_null(text) || (is_nested && is_missing(text)) {
            self.push_null();
            return Ok(());
        }
        if !is_nested {
            return self.push_scalar(text);
        }
        self.push_json(&Json::parse(text, MAX_DEPTH).or(Err("which is not written as JSON"))?)
    }

    fn push_scalar(&mut self, text: &str) -> Result<(), Misfit> {
        match self.reading.target.as_ref().ok_or(ANOTHER_SHAPE)?.read(text)? {
            Scalar::Null => {
                self.push_null();
                return Ok(());
            }
            Scalar::Bits(bits) => match self.width {
                Some(1) => self.values.push(bits as i8),
                Some(2) => self.values.push(bits as i16),
                Some(4) => self.values.push(bits as i32),
                Some(8) => self.values.push(bits as i64),
                _ => self.values.push(bits),
            },
            Scalar::Bytes(bytes) => {
                self.values.extend_from_slice(&bytes[..]);
                self.end_value();
            }
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_json(&mut self, value: &Json) -> Result<(), Misfit> {
        if matches!(value.kind, Kind::Null) || self.options.is_null(value.text()) {
            self.push_null();
            return Ok(());
        }
        let reading = self.reading;
        match (&reading.built, &value.kind) {
            (DataType::List(_), Kind::List(items)) => {
                if reading.length().is_some_and(|length| length != items.len()) {
                    return Err("which has another length");
                }
                items.iter().try_for_each(|item| self.children[0].push_json(item))?;
                self.end_value();
            }
            (DataType::Map(..), Kind::Object(entries)) => {
                let (pairs, mut keys) = (&mut self.children[0], HashSet::new());
                for (key, value) in entries {
                    keys.insert(key).then_some(()).ok_or("which has a key twice")?;
                    pairs.children[0].push_scalar(key)?;
                    pairs.children[1].push_json(value)?;
                    pairs.nulls.append_non_null();
                }
                self.end_value();
            }
            (DataType::Struct(fields), Kind::Object(entries)) => {
                let mut used = 0;
                for (field, child) in fields.iter().zip(&mut self.children) {
                    // Keys mostly come in the order of the fields, so the search starts there.
                    let (earlier, later) = entries.split_at(used.min(entries.len()));
                    let entry = later.iter().chain(earlier).find(|(key, _)| key == field.name());
                    used += usize::from(entry.is_some());
                    child.push_json(entry.map_or(Json::NULL, |(_, value)| value))?;
                }
                if used < entries.len() {
                    return Err("which has a key that the type lacks");
                }
            }
            _ => return self.push_scalar(value.text()),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// The array, in the type that its [`Reading`] asks for.
    fn finish(mut self) -> Result<ArrayRef, String> {
        let (built, length) = (&self.reading.built, self.nulls.len());
        let nulls = self.nulls.finish();
        let buffers = match built {
            DataType::Boolean => {
                let values = BooleanBuffer::collect_bool(length, |row| self.values[row] != 0);
                let array: ArrayRef = Arc::new(BooleanArray::new(values, nulls));
                return conform::array(&array, &self.reading.data_type);
            }
            DataType::Struct(_) => Vec::new(),
            DataType::List(_) | DataType::Map(..) => vec![Buffer::from_vec(self.offsets)],
            _ if self.width.is_some() => vec![self.values.into()],
            _ => vec![Buffer::from_vec(self.offsets), self.values.into()],
        };
        let children = self.children.into_iter().map(|child| Ok(child.finish()?.to_data()));
        let data = ArrayData::builder(built.clone()).len(length).nulls(nulls).buffers(buffers);
        let data = data.child_data(children.collect::<Result<_, String>>()?).build();
        conform::array(&make_array(data.map_err(conform::reason)?), &self.reading.data_type)
    }
}
