//! The transforms in `/tf` and `/tf_static`, as the edges of a tree of frames.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, Float64Array, ListArray, StringArray,
    UInt32Array, new_empty_array,
};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use lance_group::{Error, Result};

use crate::ingest::stream::Batch;

/// The transforms of some messages.
pub(in crate::ingest) struct Edges<'a> {
    pub messages: &'a ListArray,
    stamps: &'a ArrayRef,
    parents: &'a StringArray,
    children: &'a StringArray,
    /// The translation's x, y and z, then the rotation's x, y, z and w.
    numbers: Vec<&'a Float64Array>,
}

/// Whether messages of this type are lists of stamped transforms.
pub(in crate::ingest) fn is_tf(type_name: &str, fields: &Fields) -> bool {
    let empty = |field: &Arc<Field>| new_empty_array(field.data_type());
    let batch = || Batch { columns: fields.iter().map(empty).collect(), ..Batch::default() };
    type_name.eq_ignore_ascii_case("TFMessage")
        && fields.len() == 1
        && Edges::of(&batch(), fields).is_some()
}

impl<'a> Edges<'a> {
    pub fn of(batch: &'a Batch, fields: &Fields) -> Option<Self> {
        let messages = batch.column(fields, "transforms")?.as_list_opt::<i32>()?;
        let at = |path: &[&str]| {
            path.iter()
                .try_fold(messages.values(), |it, name| it.as_struct_opt()?.column_by_name(name))
        };
        let number = |part, axis| at(&["transform", part, axis])?.as_primitive_opt::<Float64Type>();
        let translation = ["x", "y", "z"].map(|axis| number("translation", axis));
        let rotation = ["x", "y", "z", "w"].map(|axis| number("rotation", axis));
        Some(Self {
            messages,
            stamps: at(&["header", "stamp"]).filter(|it| *it.data_type() == STAMP)?,
            parents: at(&["header", "frame_id"])?.as_string_opt()?,
            children: at(&["child_frame_id"])?.as_string_opt()?,
            numbers: translation.into_iter().chain(rotation).collect::<Option<_>>()?,
        })
    }

    /// Like [`Self::of`], for a stream that the survey found to have transforms.
    pub(super) fn surveyed(batch: &'a Batch, fields: &Fields) -> Result<Self> {
        Self::of(batch, fields).ok_or_else(|| Error::Internal("a topic has no transforms".into()))
    }

    pub fn count(&self) -> usize {
        self.children.len()
    }

    /// The edges in the message at `row`.
    pub(super) fn within(&self, row: usize) -> Range<usize> {
        let ends = self.messages.value_offsets();
        ends[row] as usize..ends[row + 1] as usize
    }

    pub fn child(&self, edge: usize) -> &'a str {
        frame(self.children.value(edge))
    }

    pub(super) fn parent(&self, edge: usize) -> &'a str {
        frame(self.parents.value(edge))
    }

    pub(super) fn numbers(&self, edge: usize) -> [f64; 7] {
        std::array::from_fn(|part| self.numbers[part].value(edge))
    }
}

/// tf2 ignores the slash that ROS 1 often has before a frame.
fn frame(name: &str) -> &str {
    name.strip_prefix('/').unwrap_or(name)
}

const STAMP: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

pub(super) fn fields() -> Fields {
    let vector = |size| DataType::new_fixed_size_list(DataType::Float64, size, true);
    let columns = [
        ("stamp", STAMP),
        ("parent_frame", DataType::Utf8),
        ("child_frame", DataType::Utf8),
        ("is_static", DataType::Boolean),
        ("translation", vector(3)),
        ("rotation", vector(4)),
    ];
    columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(super) fn rows(batch: &Batch, fields: &Fields, is_static: bool) -> Result<Batch> {
    let edges = Edges::surveyed(batch, fields)?;
    let all = || 0..edges.count();
    let vector = |parts: Range<usize>| -> Result<ArrayRef> {
        let numbers = &edges.numbers[parts];
        let values = all().flat_map(|edge| numbers.iter().map(move |it| it.value(edge)));
        let values = Arc::new(Float64Array::from_iter_values(values));
        let item = Arc::new(Field::new_list_field(DataType::Float64, true));
        Ok(Arc::new(FixedSizeListArray::try_new(item, numbers.len() as i32, values, None)?))
    };
    let columns: Vec<ArrayRef> = vec![
        edges.stamps.clone(),
        Arc::new(StringArray::from_iter_values(all().map(|edge| edges.parent(edge)))),
        Arc::new(StringArray::from_iter_values(all().map(|edge| edges.child(edge)))),
        Arc::new(BooleanArray::from(vec![is_static; edges.count()])),
        vector(0..3)?,
        vector(3..7)?,
    ];
    let rows = (0..edges.messages.len()).flat_map(|row| edges.within(row).map(move |_| row as u32));
    Ok(super::with_times(batch, &UInt32Array::from_iter_values(rows), columns))
}
