//! A member's columns as we hand them out, and the fields in them that joins and filters name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use lance_arrow::json;
use lance_core::datatypes::{Field as LanceField, Schema as LanceSchema};

use crate::{Error, Result};

/// A top-level column, possibly cut down to one of its nested fields.
#[derive(Debug)]
pub(crate) struct Column {
    /// A schema of this column alone, with Lance's field ids.
    pub(super) stored: Arc<LanceSchema>,
    /// The column as it is handed out.
    pub field: FieldRef,
    /// The bytes of one value, if all have the same.
    pub fixed_width: Option<u64>,
    pub has_blobs: bool,
    has_json: bool,
}

impl Column {
    pub(super) fn new(stored: LanceField) -> Arc<Self> {
        let arrow = Field::from(&stored);
        let field = handed_out(&stored, &json::lance_json_to_arrow_json(&arrow));
        let stored = LanceSchema { fields: vec![stored], metadata: Default::default() };
        let has_blobs = stored.fields_pre_order().any(LanceField::is_blob);
        Arc::new(Self {
            fixed_width: fixed_width(field.data_type()),
            has_json: json::has_json_fields(&arrow),
            has_blobs,
            field: Arc::new(field),
            stored: Arc::new(stored),
        })
    }

    /// The column as the member stores it.
    pub fn stored(&self) -> &LanceField {
        &self.stored.fields[0]
    }

    /// Whether values come as dictionaries when the file has one and they are only compared.
    pub(super) fn is_plain_text(&self) -> bool {
        matches!(self.field.data_type(), DataType::Utf8 | DataType::LargeUtf8) && !self.has_json
    }

    /// Whether values are numbers, or vectors of numbers.
    pub(super) fn is_numeric(&self) -> bool {
        is_numeric(self.field.data_type())
    }

    /// Values as a file reader gives them, in the type that is handed out.
    pub(super) fn decode(&self, mut array: ArrayRef) -> Result<ArrayRef> {
        if self.has_json {
            let batch = RecordBatch::try_new(Arc::new(Schema::from(&*self.stored)), vec![array])?;
            array = json::convert_lance_json_to_arrow(&batch)?.column(0).clone();
        }
        self.conform(array)
    }

    /// Consecutive values as one array. Some of them may be dictionaries where others are not.
    pub(super) fn concatenated(&self, mut arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
        if arrays.len() <= 1 {
            return Ok(arrays.pop().unwrap_or_else(|| new_empty_array(self.field.data_type())));
        }
        if arrays.iter().any(|array| array.data_type() != arrays[0].data_type()) {
            arrays = arrays.into_iter().map(|array| self.conform(array)).collect::<Result<_>>()?;
        }
        super::concatenated(&arrays)
    }

    /// `array` in exactly the type that is handed out.
    pub(super) fn conform(&self, array: ArrayRef) -> Result<ArrayRef> {
        if array.data_type() == self.field.data_type() {
            return Ok(array);
        }
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        Ok(cast_with_options(&array, self.field.data_type(), &exact)?)
    }
}

pub(super) fn is_numeric(data_type: &DataType) -> bool {
    match data_type {
        DataType::FixedSizeList(item, _) => item.data_type().is_primitive(),
        other => other.is_primitive(),
    }
}

/// Blobs become their bytes. Small dictionary indices are widened, since the fragments of a member
/// can have more values between them than one of their dictionaries can number.
fn handed_out(stored: &LanceField, field: &Field) -> Field {
    if stored.is_blob() {
        return Field::new(field.name(), DataType::LargeBinary, true);
    }
    let child = |at: usize, field: &FieldRef| match stored.children.get(at) {
        Some(stored) => Arc::new(handed_out(stored, field)),
        None => field.clone(),
    };
    let data_type = match field.data_type() {
        DataType::Dictionary(index, values) if index.primitive_width() < Some(4) => {
            DataType::Dictionary(Box::new(DataType::Int32), values.clone())
        }
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().enumerate().map(|(at, field)| child(at, field)).collect(),
        ),
        DataType::List(item) => DataType::List(child(0, item)),
        DataType::LargeList(item) => DataType::LargeList(child(0, item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(child(0, item), *size),
        DataType::Map(entries, sorted) => DataType::Map(child(0, entries), *sorted),
        other => other.clone(),
    };
    // A member's primary or clustering key is not that of rows joined from it.
    let mut metadata = field.metadata().clone();
    metadata.retain(|key, _| !key.starts_with("lance-schema:unenforced-"));
    field.clone().with_data_type(data_type).with_metadata(metadata)
}

/// The bytes of one value, if all have the same.
pub(crate) fn fixed_width(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(bytes) => Some(*bytes as u64),
        DataType::FixedSizeList(item, size) => Some(fixed_width(item.data_type())? * *size as u64),
        DataType::Struct(fields) => fields.iter().map(|field| fixed_width(field.data_type())).sum(),
        other => other.primitive_width().map(|bytes| bytes as u64),
    }
    .map(|bytes| bytes.max(1))
}

/// A column, or a field nested in structs, whose values are compared.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub column: Arc<Column>,
    /// The names from the column down to the field.
    path: Vec<String>,
    pub field_id: i32,
    pub data_type: DataType,
}

impl Input {
    /// The column at `index`, or the field that the names in `path` lead to in it.
    pub(super) fn at(schema: &LanceSchema, index: usize, path: &[String]) -> Result<Self> {
        let mut chain = vec![&schema.fields[index]];
        for name in path {
            let child = chain[chain.len() - 1].children.iter().find(|child| child.name == *name);
            chain
                .push(child.ok_or_else(|| Error::Internal(format!("there is no field '{name}'")))?);
        }
        let (top, leaf) = (chain[0], chain[chain.len() - 1]);
        // The children of a packed struct are stored together and cannot be read apart.
        let whole = chain.len() == 1 || chain.iter().any(|field| field.is_packed_struct());
        let cut = (!whole).then(|| schema.project_by_ids(&[leaf.id], true).fields.pop()).flatten();
        let column = Column::new(cut.unwrap_or_else(|| top.clone()));
        let data_type = Column::new(leaf.clone()).field.data_type().clone();
        Ok(Self { column, field_id: leaf.id, data_type, path: path.to_vec() })
    }

    /// The field's values out of its column's. It is NULL wherever a struct around it is.
    pub fn extract(&self, array: ArrayRef) -> Result<ArrayRef> {
        nested_field(array, &self.path)
    }
}

/// The field that `path` leads to in `array`. It is NULL wherever a struct around it is.
pub(crate) fn nested_field(mut array: ArrayRef, path: &[String]) -> Result<ArrayRef> {
    for name in path {
        let child = array.as_struct_opt().and_then(|parent| parent.column_by_name(name));
        let child = child.ok_or_else(|| Error::Internal(format!("field '{name}' was not read")))?;
        array = if array.null_count() == 0 || *child.data_type() == DataType::Null {
            child.clone()
        } else {
            let nulls = NullBuffer::union(array.nulls(), child.nulls());
            make_array(child.to_data().into_builder().nulls(nulls).build()?)
        };
    }
    Ok(array)
}

/// The time and key columns of one side of an as-of join.
#[derive(Clone, Debug)]
pub(crate) struct EventColumns {
    pub time: Input,
    pub keys: Vec<Input>,
}

impl EventColumns {
    /// The time column, then the keys.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        std::iter::once(&self.time).chain(&self.keys)
    }

    /// The field ids of [`Self::inputs`].
    pub fn field_ids(&self) -> Vec<i32> {
        self.inputs().map(|input| input.field_id).collect()
    }
}
