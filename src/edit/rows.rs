//! The rows of a member write on their way to Lance: fitted to the member's columns when they are
//! appended, and with the source's own error kept.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchReader, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;

use crate::store::write::{as_bytes, relabel};
use crate::{Error, Result};

pub(super) struct Rows {
    source: Box<dyn RecordBatchReader + Send>,
    schema: SchemaRef,
    /// When appending: for each of the member's columns, its position in the source.
    positions: Option<Vec<usize>>,
    failure: Failure,
}

/// Where [`Rows`] leaves its error.
#[derive(Clone, Default)]
pub(super) struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    pub fn check(&self) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl Rows {
    pub fn new(source: Box<dyn RecordBatchReader + Send>) -> Self {
        Self { schema: source.schema(), source, positions: None, failure: Failure::default() }
    }

    /// The rows with the order and types of `member`'s columns. The names must be the same, and
    /// no value may change on the way.
    pub fn fitted(source: Box<dyn RecordBatchReader + Send>, member: &Schema) -> Result<Self> {
        let given = source.schema();
        if let Some(extra) = given.fields().iter().find(|it| member.index_of(it.name()).is_err()) {
            return Err(mismatch(format!(
                "have a column '{}' that the member lacks (it has {})",
                extra.name(),
                member.fields().iter().map(|it| it.name().as_str()).collect::<Vec<_>>().join(", ")
            )));
        }
        let (mut positions, mut fields) = (Vec::new(), Vec::new());
        for wanted in member.fields() {
            let Some((position, field)) = given.column_with_name(wanted.name()) else {
                return Err(mismatch(format!("lack the member's column '{}'", wanted.name())));
            };
            let is_extension = |field: &Field| field.extension_type_name().is_some();
            positions.push(position);
            // Lance itself converts what it stores differently, such as JSON and blobs.
            fields.push(if is_extension(wanted) && is_extension(field) {
                Arc::new(field.clone())
            } else if is_convertible(field.data_type(), wanted.data_type())
                || is_convertible(field.data_type(), &as_bytes(wanted))
            {
                wanted.clone()
            } else {
                return Err(mismatch(format!(
                    "have type {} in column '{}', where the member has {}",
                    field.data_type(),
                    field.name(),
                    wanted.data_type()
                )));
            });
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { schema, positions: Some(positions), ..Self::new(source) })
    }

    pub fn failure(&self) -> Failure {
        self.failure.clone()
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let batch = match self.source.next().transpose() {
            Ok(batch) => batch,
            Err(ArrowError::ExternalError(cause)) => {
                let other = |cause| ArrowError::ExternalError(cause).into();
                return Err(cause.downcast::<Error>().map_or_else(other, |ours| *ours));
            }
            Err(other) => return Err(other.into()),
        };
        let (Some(batch), Some(positions)) = (&batch, &self.positions) else { return Ok(batch) };
        let columns = positions.iter().zip(self.schema.fields());
        let columns = columns.map(|(at, field)| convert(batch.column(*at), field));
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?))
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = catch_unwind(AssertUnwindSafe(|| self.read()))
            .unwrap_or_else(|_| Err(Error::Internal("the source of the rows panicked".into())));
        let keep = |error: Error| {
            let message = error.to_string();
            *self.failure.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            ArrowError::ExternalError(message.into())
        };
        read.map_err(keep).transpose()
    }
}

impl RecordBatchReader for Rows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// Whether both types hold the same sort of value, so that each value either fits or does not.
fn is_convertible(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) => true,
        (Dictionary(_, from), to) => is_convertible(from, to),
        (from, Dictionary(_, to)) => is_convertible(from, to),
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (Timestamp(_, from), Timestamp(_, to)) => from.is_some() == to.is_some(),
        (Duration(_), Duration(_)) => true,
        (
            List(from) | LargeList(from) | FixedSizeList(from, _),
            List(to) | LargeList(to) | FixedSizeList(to, _),
        ) => is_convertible(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| {
                    from.name() == to.name() && is_convertible(from.data_type(), to.data_type())
                })
        }
        _ => from.equals_datatype(to) || (from.is_numeric() && to.is_numeric()),
    }
}

fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (name, from, to) = (field.name(), array.data_type(), field.data_type());
    if !field.is_nullable() && array.logical_null_count() > 0 {
        return Err(mismatch(format!("have a NULL in column '{name}', which allows none")));
    }
    if from == to {
        return Ok(array.clone());
    }
    let bytes = as_bytes(field);
    if bytes != *to && !is_convertible(from, to) {
        let bytes = convert(array, &Field::new(name, bytes, true))?;
        return relabel(bytes.to_data(), to).map(make_array);
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let is_exact = |cast: &ArrayRef| {
        *from == DataType::Null
            || cast_with_options(cast, from, &strict).is_ok_and(|back| &back == array)
    };
    cast_with_options(array, to, &strict).ok().filter(is_exact).ok_or_else(|| {
        mismatch(format!("have a {from} value in column '{name}' that its type {to} cannot hold"))
    })
}

fn mismatch(problem: String) -> Error {
    let remedy = "make the schemas match, or use the mode 'overwrite'";
    Error::invalid("the rows to append", problem, remedy)
}
