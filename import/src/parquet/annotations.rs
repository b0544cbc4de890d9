//! The Parquet types that the `parquet` crate reads as bare bytes, or with a loss.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray, make_array};
use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::variant;
use crate::conform;
use crate::values::target::{DAY, tick, ticks};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;

#[derive(Clone, Copy, PartialEq)]
enum Annotation {
    Uuid,
    /// The crate would drop its months.
    Interval,
    /// A 96-bit timestamp, which the crate would let overflow.
    LegacyTimestamp(TimeUnit),
    /// A timestamp that does not say whether it has a zone. Other readers take it to have none.
    LocalTimestamp,
    /// The first column of a VARIANT.
    Variant,
}

/// What is still to be done to a file's arrays, by the number of the leaf column.
pub struct Annotations(HashMap<usize, Annotation>);

impl Annotations {
    /// The annotations in `schema`, and the schema to read the file with so that they can apply.
    pub fn of(
        schema: &SchemaDescriptor,
        legacy_unit: TimeUnit,
    ) -> Result<(Self, SchemaDescriptor), ParquetError> {
        let mut annotations = Self(HashMap::new());
        let root = annotations.visit(&schema.root_schema_ptr(), &mut 0, legacy_unit)?;
        Ok((annotations, SchemaDescriptor::new(root)))
    }

    fn visit(
        &mut self,
        node: &TypePtr,
        leaf: &mut usize,
        legacy_unit: TimeUnit,
    ) -> Result<TypePtr, ParquetError> {
        let info = node.get_basic_info();
        if node.is_group() {
            if matches!(info.logical_type_ref(), Some(LogicalType::Variant { .. })) {
                self.0.insert(*leaf, Annotation::Variant);
            }
            let fields = node.get_fields().iter().map(|it| self.visit(it, leaf, legacy_unit));
            let fields = fields.collect::<Result<_, _>>()?;
            return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
        }
        let retyped = |physical| {
            Type::primitive_type_builder(node.name(), physical).with_repetition(info.repetition())
        };
        let twelve_bytes = || Some(retyped(PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(12));
        let (annotation, plain) = match (info.logical_type_ref(), info.converted_type()) {
            _ if node.get_physical_type() == PhysicalType::INT96 => {
                (Some(Annotation::LegacyTimestamp(legacy_unit)), twelve_bytes())
            }
            (_, ConvertedType::INTERVAL) => (Some(Annotation::Interval), twelve_bytes()),
            (Some(LogicalType::Uuid), _) => (Some(Annotation::Uuid), None),
            (Some(LogicalType::Enum), _) | (_, ConvertedType::ENUM) => (
                None,
                Some(retyped(PhysicalType::BYTE_ARRAY).with_converted_type(ConvertedType::UTF8)),
            ),
            (None, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS) => {
                (Some(Annotation::LocalTimestamp), None)
            }
            _ => (None, None),
        };
        self.0.extend(annotation.map(|annotation| (*leaf, annotation)));
        *leaf += 1;
        plain.map_or_else(|| Ok(node.clone()), |plain| plain.build().map(Arc::new))
    }

    /// Whether any column holds 96-bit timestamps.
    pub fn has_legacy_timestamps(&self) -> bool {
        self.0.values().any(|it| matches!(it, Annotation::LegacyTimestamp(_)))
    }

    /// Each of a file's columns with its annotations applied, or the reason that a value is lost.
    pub fn apply(&self, columns: &[ArrayRef]) -> Vec<Result<ArrayRef, String>> {
        let mut leaf = 0;
        columns.iter().map(|column| self.convert(column, &mut leaf)).collect()
    }

    fn convert(&self, array: &ArrayRef, leaf: &mut usize) -> Result<ArrayRef, String> {
        let (fields, annotation) = (conform::children(array.data_type()), self.0.get(leaf));
        if self.0.is_empty() || fields.is_empty() {
            *leaf += 1;
            return annotation.map_or_else(|| Ok(array.clone()), |it| it.convert(array));
        }
        let data = array.to_data();
        let children =
            data.child_data().iter().map(|it| self.convert(&make_array(it.clone()), leaf));
        // Every child is visited before any error is given, which keeps the count of leaves right.
        let children = children.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, _>>()?;
        let retyped = fields.iter().zip(&children).map(|(field, child)| {
            Arc::new(field.as_ref().clone().with_data_type(child.data_type().clone()))
        });
        let data_type = conform::with_children(array.data_type(), retyped.collect());
        let array = conform::relabel(array, &data_type, &children)?;
        let is_variant =
            annotation == Some(&Annotation::Variant) && !fields[0].data_type().is_nested();
        match array.as_struct_opt().filter(|_| is_variant) {
            Some(variants) => variant::to_json(variants),
            None => Ok(array),
        }
    }
}

impl Annotation {
    fn convert(self, array: &ArrayRef) -> Result<ArrayRef, String> {
        match (self, array.data_type()) {
            (Self::Uuid, DataType::FixedSizeBinary(16)) => {
                let text = |bytes| uuid::Uuid::from_slice(bytes).ok().map(|it| it.to_string());
                let texts = array.as_fixed_size_binary().iter().map(|bytes| text(bytes?));
                Ok(Arc::new(texts.collect::<StringArray>()))
            }
            (Self::Interval, DataType::FixedSizeBinary(12)) => {
                times(array, DataType::Duration(TimeUnit::Microsecond), |[months, days, millis]| {
                    let nanos = i128::from(days) * DAY + i128::from(millis) * 1_000_000;
                    (months == 0)
                        .then_some(nanos)
                        .ok_or("an INTERVAL with months has no fixed length")
                })
            }
            (Self::LegacyTimestamp(unit), DataType::FixedSizeBinary(12)) => {
                times(array, DataType::Timestamp(unit, None), |[low, high, day]| {
                    let nanos = (i128::from(high as i32) << 32) + i128::from(low);
                    Ok((i128::from(day as i32) - JULIAN_DAY_OF_1970) * DAY + nanos)
                })
            }
            (Self::LocalTimestamp, DataType::Timestamp(unit, _)) => {
                conform::relabel(array, &DataType::Timestamp(*unit, None), &[])
            }
            _ => Ok(array.clone()),
        }
    }
}

/// Values of three 32-bit words as the temporal type `to`, given the `nanos` of each.
fn times(
    array: &ArrayRef,
    to: DataType,
    nanos: impl Fn([u32; 3]) -> Result<i128, &'static str>,
) -> Result<ArrayRef, String> {
    let count = |bytes: &[u8]| {
        let words = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
        let count =
            ticks(nanos(words)?, tick(&to)).map_err(|why| format!("it has a time {why}"))?;
        Ok(count as i64)
    };
    let counts = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(count).transpose());
    let counts: ArrayRef = Arc::new(counts.collect::<Result<Int64Array, String>>()?);
    conform::relabel(&counts, &to, &[])
}
