//! Brings the arrays that DuckDB exports into the types that are stored, changing no value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, DurationNanosecondType, FieldRef,
    IntervalMonthDayNano, IntervalMonthDayNanoType, SchemaRef, TimeUnit,
};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use lance_group::{Error, Result};

use super::values::quoted;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The type in which Lance holds what DuckDB exports as `exported`.
pub fn storable(column: &str, exported: &DataType) -> Result<DataType> {
    use DataType::*;
    let child = |field: &FieldRef, name: &str| -> Result<FieldRef> {
        let data_type = storable(column, field.data_type())?;
        Ok(Arc::new(arrow::datatypes::Field::new(name, data_type, field.is_nullable())))
    };
    Ok(match exported {
        Interval(_) => Duration(TimeUnit::Microsecond),
        // DuckDB labels an instant with the session's zone, which says nothing about the data.
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("UTC".into())),
        Dictionary(_, values) => storable(column, values)?,
        List(item) => List(child(item, "item")?),
        FixedSizeList(item, length) => FixedSizeList(child(item, "item")?, *length),
        Map(entries, sorted) => Map(child(entries, entries.name())?, *sorted),
        Struct(fields) => {
            Struct(fields.iter().map(|field| child(field, field.name())).collect::<Result<_>>()?)
        }
        Union(..) => {
            let remedy = "save it as a STRUCT or as JSON";
            return Err(Error::invalid(
                format!("column '{column}'"),
                "is a UNION, which Lance lacks",
                remedy,
            ));
        }
        plain => plain.clone(),
    })
}

/// Refuses to take instants for local times, or local times for instants.
pub fn check_zones(column: &str, from: &DataType, to: &DataType) -> Result<()> {
    let is_zoned = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    if from.is_temporal() && is_zoned(from) != is_zoned(to) {
        return Err(Error::invalid(
            format!("column '{column}'"),
            format!("has the type {from}, but is stored as {to}"),
            "times with and without a zone do not mix; convert them first",
        ));
    }
    Ok(())
}

/// `arrays` as a batch of `schema`.
pub fn batch(arrays: &[ArrayRef], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = arrays.iter().zip(schema.fields()).map(|(source, field)| {
        array(source, field.data_type()).map_err(|reason| {
            Error::invalid(
                format!("column '{}'", field.name()),
                format!("cannot be stored as {} ({reason})", field.data_type()),
                "convert it first, to text if need be, or import it as a member of its own",
            )
        })
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

fn array(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    use DataType::*;
    let relabel = |data_type: &DataType, children: Vec<ArrayRef>| {
        let children = children.iter().map(Array::to_data).collect();
        let data =
            source.to_data().into_builder().data_type(data_type.clone()).child_data(children);
        data.build().map(make_array).map_err(reason)
    };
    let child = || make_array(source.to_data().child_data()[0].clone());
    match (source.data_type(), to) {
        // A HUGEINT comes labelled with 38 digits, but may have 39.
        (Decimal128(38, _), _) if source.data_type() == to => {
            source
                .as_primitive::<Decimal128Type>()
                .validate_decimal_precision(38)
                .map_err(reason)?;
            Ok(source.clone())
        }
        (from, _) if from == to => Ok(source.clone()),
        _ if source.logical_null_count() == source.len() => Ok(new_null_array(to, source.len())),
        (Timestamp(unit, from), Timestamp(_, zone)) if from != zone => {
            array(&relabel(&Timestamp(*unit, zone.clone()), Vec::new())?, to)
        }
        (Interval(_), Duration(_)) => array(&durations(source, to)?, to),
        (Dictionary(_, values), _) => array(&cast(source, values)?, to),
        (List(_), List(item)) | (Map(..), Map(item, _)) => {
            relabel(to, vec![array(&child(), item.data_type())?])
        }
        (List(_), LargeList(item) | FixedSizeList(item, _)) => {
            cast(&array(source, &List(item.clone()))?, to)
        }
        (FixedSizeList(_, from), FixedSizeList(item, length)) if from == length => {
            relabel(to, vec![array(&child(), item.data_type())?])
        }
        (Struct(from), Struct(fields)) => {
            let parts = source.as_struct();
            if let Some(extra) = from.iter().find(|field| fields.find(field.name()).is_none()) {
                return Err(format!("it has the field '{}'", extra.name()));
            }
            let children = fields.iter().map(|field| match parts.column_by_name(field.name()) {
                Some(part) => array(part, field.data_type()),
                None => Ok(new_null_array(field.data_type(), source.len())),
            });
            relabel(to, children.collect::<Result<_, _>>()?)
        }
        (from, _) if from.is_nested() || to.is_nested() => Err(format!("it has the type {from}")),
        // Parquet holds a duration as a bare count, but a count is no timestamp or date.
        (from, _) if from.is_numeric() && to.is_temporal() && !matches!(to, Duration(_)) => {
            Err(format!("it has the type {from}"))
        }
        (from, _) if from.is_temporal() && to.is_numeric() => {
            Err(format!("it has the type {from}"))
        }
        _ => cast_exactly(source, to),
    }
}

fn reason(error: ArrowError) -> String {
    error.to_string()
}

fn cast(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    cast_with_options(source, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(reason)
}

/// A cast is exact if casting back gives the same values.
fn cast_exactly(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    let result = cast(source, to)?;
    let back = cast(&result, source.data_type())?;
    if back.to_data() == source.to_data() {
        return Ok(result);
    }
    let differs = |row: &usize| back.slice(*row, 1).to_data() != source.slice(*row, 1).to_data();
    let row = (0..source.len()).find(differs).unwrap_or(0);
    Err(format!("{} would change", quoted(&array_value_to_string(source, row).map_err(reason)?)))
}

/// Intervals as durations, with a day of 24 hours.
fn durations(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    let intervals =
        source.as_primitive_opt::<IntervalMonthDayNanoType>().ok_or("it counts months")?;
    let length = |interval: IntervalMonthDayNano, per_micro: i64| {
        if interval.months != 0 {
            return Err("an INTERVAL with months has no fixed length".to_string());
        }
        let days = i64::from(interval.days).checked_mul(MICROS_PER_DAY * per_micro);
        let total =
            days.and_then(|days| days.checked_add(interval.nanoseconds / (1000 / per_micro)));
        total.ok_or_else(|| "an INTERVAL is too long".to_string())
    };
    Ok(match to {
        DataType::Duration(TimeUnit::Nanosecond) => Arc::new(
            intervals.try_unary::<_, DurationNanosecondType, _>(|value| length(value, 1000))?,
        ),
        _ => Arc::new(
            intervals.try_unary::<_, DurationMicrosecondType, _>(|value| length(value, 1))?,
        ),
    })
}
