//! Column builders that every encoding shares.

use std::collections::HashSet;
use std::mem::{replace, take};
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, LargeBinaryArray, ListArray, PrimitiveArray,
    StringArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, TimeUnit};

use super::Problem;

/// The longest name that a field keeps.
const NAME_CHARS: usize = 200;

/// A type of fixed width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// Nanoseconds since 1970.
    Time,
    /// Nanoseconds.
    Duration,
    /// A message without fields, which is `true` where it is present.
    Empty,
}

impl Scalar {
    pub fn width(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 | Self::Empty => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Time | Self::Duration => 8,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Bool | Self::Empty => DataType::Boolean,
            Self::I8 => DataType::Int8,
            Self::I16 => DataType::Int16,
            Self::I32 => DataType::Int32,
            Self::I64 => DataType::Int64,
            Self::U8 => DataType::UInt8,
            Self::U16 => DataType::UInt16,
            Self::U32 => DataType::UInt32,
            Self::U64 => DataType::UInt64,
            Self::F32 => DataType::Float32,
            Self::F64 => DataType::Float64,
            Self::Time => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::Duration => DataType::Duration(TimeUnit::Nanosecond),
        }
    }

    fn array(self, bytes: &[u8], nulls: Option<NullBuffer>) -> ArrayRef {
        fn numbers<T: ArrowPrimitiveType>(bytes: &[u8], nulls: Option<NullBuffer>) -> ArrayRef {
            // The copy is aligned, which a vector of bytes need not be.
            Arc::new(PrimitiveArray::<T>::new(Buffer::from_slice_ref(bytes).into(), nulls))
        }
        match self {
            Self::Bool | Self::Empty => {
                let bits = BooleanBuffer::collect_bool(bytes.len(), |at| bytes[at] != 0);
                Arc::new(BooleanArray::new(bits, nulls))
            }
            Self::I8 => numbers::<Int8Type>(bytes, nulls),
            Self::I16 => numbers::<Int16Type>(bytes, nulls),
            Self::I32 => numbers::<Int32Type>(bytes, nulls),
            Self::I64 => numbers::<Int64Type>(bytes, nulls),
            Self::U8 => numbers::<UInt8Type>(bytes, nulls),
            Self::U16 => numbers::<UInt16Type>(bytes, nulls),
            Self::U32 => numbers::<UInt32Type>(bytes, nulls),
            Self::U64 => numbers::<UInt64Type>(bytes, nulls),
            Self::F32 => numbers::<Float32Type>(bytes, nulls),
            Self::F64 => numbers::<Float64Type>(bytes, nulls),
            Self::Time => numbers::<TimestampNanosecondType>(bytes, nulls),
            Self::Duration => numbers::<DurationNanosecondType>(bytes, nulls),
        }
    }
}

/// The type of a field.
#[derive(Clone, Debug)]
pub(super) enum Kind {
    Scalar(Scalar),
    Text,
    Bytes,
    List(Box<Kind>),
    /// A list whose length is part of its type, and is not 0.
    Array(Box<Kind>, i32),
    Struct(Vec<(String, Kind)>),
}

impl Kind {
    /// A message inside another. Neither Lance nor DuckDB has a use for a struct without fields.
    pub fn nested(fields: Vec<(String, Kind)>) -> Self {
        if fields.is_empty() { Self::Scalar(Scalar::Empty) } else { Self::Struct(fields) }
    }
}

/// How many more values a message may decode to.
pub(super) struct Fuel(pub usize);

impl Fuel {
    #[inline]
    pub fn burn(&mut self) -> Result<(), Problem> {
        let over = || "it is over the limit on the values that one message decodes to".to_string();
        self.0 = self.0.checked_sub(1).ok_or_else(over)?;
        Ok(())
    }
}

/// The values of one field so far. Whoever adds to `values` also counts the row in `rows`.
pub(super) struct Column {
    pub values: Values,
    pub rows: usize,
    /// The rows that are NULL, which most columns have none of.
    nulls: Vec<usize>,
}

pub(super) enum Values {
    /// In the machine's byte order.
    Scalar(Scalar, Vec<u8>),
    Bytes {
        is_text: bool,
        ends: Vec<i64>,
        data: Vec<u8>,
    },
    List {
        field: FieldRef,
        ends: Vec<i64>,
        item: Box<Column>,
    },
    Array {
        field: FieldRef,
        size: i32,
        item: Box<Column>,
    },
    Struct(Fields, Vec<Column>),
}

impl Column {
    pub fn new(kind: &Kind) -> Self {
        let item = |kind: &Kind| {
            let item = Box::new(Self::new(kind));
            (Arc::new(Field::new_list_field(item.data_type(), true)), item)
        };
        let values = match kind {
            Kind::Scalar(scalar) => Values::Scalar(*scalar, Vec::new()),
            Kind::Text | Kind::Bytes => {
                Values::Bytes { is_text: matches!(kind, Kind::Text), ends: vec![0], data: vec![] }
            }
            Kind::List(kind) => {
                let (field, item) = item(kind);
                Values::List { field, ends: vec![0], item }
            }
            Kind::Array(kind, size) => {
                let (field, item) = item(kind);
                Values::Array { field, size: *size, item }
            }
            Kind::Struct(kinds) => {
                let columns: Vec<_> = kinds.iter().map(|(_, kind)| Self::new(kind)).collect();
                let mut taken = HashSet::new();
                let fields = kinds.iter().zip(&columns).map(|((name, _), column)| {
                    Field::new(storable_name(name, &mut taken), column.data_type(), true)
                });
                Values::Struct(fields.collect(), columns)
            }
        };
        Self { values, rows: 0, nulls: Vec::new() }
    }

    /// The fields of a struct column.
    pub fn fields(&self) -> Fields {
        match &self.values {
            Values::Struct(fields, _) => fields.clone(),
            _ => Fields::empty(),
        }
    }

    fn data_type(&self) -> DataType {
        match &self.values {
            Values::Scalar(scalar, _) => scalar.data_type(),
            Values::Bytes { is_text: true, .. } => DataType::Utf8,
            Values::Bytes { .. } => DataType::LargeBinary,
            Values::Array { field, size, item } if item.fits_fixed_list() => {
                DataType::FixedSizeList(field.clone(), *size)
            }
            Values::List { field, .. } | Values::Array { field, .. } => {
                DataType::List(field.clone())
            }
            Values::Struct(fields, _) => DataType::Struct(fields.clone()),
        }
    }

    /// Lance cannot store a fixed-size list of strings.
    fn fits_fixed_list(&self) -> bool {
        !matches!(self.values, Values::Bytes { .. })
    }

    /// Adds a row to a column of scalars or byte strings.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.rows += 1;
        match &mut self.values {
            Values::Scalar(_, data) => data.extend_from_slice(bytes),
            Values::Bytes { ends, data, .. } => {
                data.extend_from_slice(bytes);
                ends.push(data.len() as i64);
            }
            _ => {}
        }
    }

    /// Adds a row to a column of text. What is not UTF-8 is an error, unless it `may_be_latin1`.
    #[inline]
    pub fn push_text(&mut self, bytes: &[u8], may_be_latin1: bool) -> Result<(), Problem> {
        match str::from_utf8(bytes) {
            Ok(_) => self.push_bytes(bytes),
            Err(_) if may_be_latin1 => self
                .push_bytes(bytes.iter().copied().map(char::from).collect::<String>().as_bytes()),
            Err(_) => return Err("it has a string that is not UTF-8".into()),
        }
        Ok(())
    }

    /// Adds a row to a struct column, and gives the fields, each of which then needs a value.
    pub fn push_struct(&mut self) -> &mut [Column] {
        self.rows += 1;
        match &mut self.values {
            Values::Struct(_, columns) => columns,
            _ => &mut [],
        }
    }

    /// Adds a row to a list column, with the items that `fill` adds.
    pub fn push_list(
        &mut self,
        fill: impl FnOnce(&mut Column) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if let Values::List { ends, item, .. } = &mut self.values {
            fill(item)?;
            ends.push(item.rows as i64);
            self.rows += 1;
        }
        Ok(())
    }

    pub fn push_null(&mut self, fuel: &mut Fuel) -> Result<(), Problem> {
        fuel.burn()?;
        self.nulls.push(self.rows);
        self.rows += 1;
        match &mut self.values {
            Values::Scalar(scalar, data) => data.resize(data.len() + scalar.width(), 0),
            Values::Bytes { ends, data, .. } => ends.push(data.len() as i64),
            Values::List { ends, item, .. } => ends.push(item.rows as i64),
            Values::Array { size, item, .. } => {
                (0..*size).try_for_each(|_| item.push_null(fuel))?
            }
            Values::Struct(_, columns) => {
                columns.iter_mut().try_for_each(|it| it.push_null(fuel))?
            }
        }
        Ok(())
    }

    /// Forgets all after the first `rows`, also what a row that failed halfway left behind.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        self.nulls.truncate(self.nulls.partition_point(|row| *row < rows));
        match &mut self.values {
            Values::Scalar(scalar, data) => data.truncate(rows * scalar.width()),
            Values::Bytes { ends, data, .. } => {
                ends.truncate(rows + 1);
                data.truncate(ends[rows] as usize);
            }
            Values::List { ends, item, .. } => {
                ends.truncate(rows + 1);
                item.truncate(ends[rows] as usize);
            }
            Values::Array { size, item, .. } => item.truncate(rows * *size as usize),
            Values::Struct(_, columns) => columns.iter_mut().for_each(|it| it.truncate(rows)),
        }
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let rows = take(&mut self.rows);
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(rows);
            valid.append_n(rows, true);
            self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        Ok(match &mut self.values {
            Values::Scalar(scalar, data) => {
                let array = scalar.array(data, nulls);
                data.clear();
                array
            }
            Values::Bytes { is_text, ends, data } => {
                let (ends, data) = (replace(ends, vec![0]), Buffer::from_vec(take(data)));
                match is_text {
                    true => Arc::new(StringArray::try_new(narrow(ends)?, data, nulls)?),
                    false => {
                        let ends = OffsetBuffer::new(ends.into());
                        Arc::new(LargeBinaryArray::try_new(ends, data, nulls)?)
                    }
                }
            }
            Values::List { field, ends, item } => {
                let ends = narrow(replace(ends, vec![0]))?;
                Arc::new(ListArray::try_new(field.clone(), ends, item.finish()?, nulls)?)
            }
            Values::Array { field, size, item } if item.fits_fixed_list() => {
                Arc::new(FixedSizeListArray::try_new(field.clone(), *size, item.finish()?, nulls)?)
            }
            Values::Array { field, size, item } => {
                let ends = narrow((0..=rows as i64).map(|row| row * i64::from(*size)).collect())?;
                Arc::new(ListArray::try_new(field.clone(), ends, item.finish()?, nulls)?)
            }
            Values::Struct(fields, columns) => {
                let arrays = columns.iter_mut().map(Self::finish).collect::<Result<_, _>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), arrays, nulls, rows)?)
            }
        })
    }
}

fn narrow(ends: Vec<i64>) -> Result<OffsetBuffer<i32>, ArrowError> {
    let ends: Result<Vec<i32>, _> = ends.into_iter().map(i32::try_from).collect();
    Ok(OffsetBuffer::new(ends.or(Err(ArrowError::OffsetOverflowError(usize::MAX)))?.into()))
}

/// `name` without the characters that Lance reads as a path, and unlike those in `taken`.
fn storable_name(name: &str, taken: &mut HashSet<String>) -> String {
    let plain = |c: char| if c == '.' || c == '`' || c.is_control() { '_' } else { c };
    let mut name: String = name.chars().take(NAME_CHARS).map(plain).collect();
    if name.is_empty() {
        name.push('_');
    }
    while !taken.insert(name.to_lowercase()) {
        name = format!("{name}_{}", taken.len());
    }
    name
}
