//! Brings arrays into the types that are stored, changing no value.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, FieldRef, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, SchemaRef,
};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;

use crate::values::quoted;
use crate::values::target::{DAY, tick, ticks};
use crate::{Error, Result};

/// The fields of a nested type, in the order of an array's children.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => fields,
        _ => &[],
    }
}

/// `data_type` with other [`children`].
pub fn with_children(data_type: &DataType, mut fields: Vec<FieldRef>) -> DataType {
    use DataType::*;
    match data_type {
        List(_) => List(fields.remove(0)),
        LargeList(_) => LargeList(fields.remove(0)),
        FixedSizeList(_, length) => FixedSizeList(fields.remove(0), *length),
        Map(_, sorted) => Map(fields.remove(0), *sorted),
        Struct(_) => Struct(fields.into()),
        other => other.clone(),
    }
}

/// The buffers of `source` under another type, and with other children.
pub(crate) fn relabel(
    source: &ArrayRef,
    to: &DataType,
    children: &[ArrayRef],
) -> Result<ArrayRef, String> {
    let children = children.iter().map(Array::to_data).collect();
    let data = source.to_data().into_builder().data_type(to.clone()).child_data(children);
    data.build().map(make_array).map_err(reason)
}

/// Refuses to take instants for local times, or local times for instants.
pub(crate) fn check_zones(column: &str, from: &DataType, to: &DataType) -> Result<()> {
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

/// Columns of `origin` as a batch of `schema`. A column may instead be the reason that there is none.
pub fn batch(
    origin: impl Display,
    arrays: impl Iterator<Item = Result<ArrayRef, String>>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let columns = arrays.zip(schema.fields()).map(|(source, field)| {
        source.and_then(|source| array(&source, field.data_type())).map_err(|reason| {
            Error::invalid(
                format!("column '{}' of {origin}", field.name()),
                format!("cannot be stored as {} ({reason})", field.data_type()),
                "convert it first, to text if need be, or import it as a member of its own",
            )
        })
    });
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(|error| {
        Error::invalid(&origin, format!("does not fit the member ({error})"), "fill in the NULLs")
    })
}

/// `source` as the type `to`, or the reason that a value would change.
pub(crate) fn array(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    use DataType::*;
    match (source.data_type(), to) {
        // DuckDB labels a HUGEINT with 38 digits, but it may have 39.
        (Decimal128(38, _), _) if source.data_type() == to => {
            let decimals = source.as_primitive::<Decimal128Type>();
            decimals.validate_decimal_precision(38).map(|()| source.clone()).map_err(reason)
        }
        (from, _) if from == to => Ok(source.clone()),
        _ if source.logical_null_count() == source.len() => Ok(new_null_array(to, source.len())),
        (Timestamp(unit, from), Timestamp(_, zone)) if from != zone => {
            array(&relabel(source, &Timestamp(*unit, zone.clone()), &[])?, to)
        }
        (Interval(IntervalUnit::MonthDayNano), Duration(_)) => {
            let count = |IntervalMonthDayNano { months, days, nanoseconds }| {
                (months == 0).then_some(()).ok_or("an INTERVAL with months has no fixed length")?;
                let count = ticks(i128::from(days) * DAY + i128::from(nanoseconds), tick(to));
                count.map(|count| count as i64).map_err(|why| format!("it has an INTERVAL {why}"))
            };
            let intervals = source.as_primitive::<IntervalMonthDayNanoType>();
            let counts: ArrayRef = Arc::new(intervals.try_unary::<_, Int64Type, _>(count)?);
            relabel(&counts, to, &[])
        }
        (Dictionary(_, values), _) => array(&cast(source, values)?, to),
        (ListView(item) | LargeListView(item), _) => array(&cast(source, &List(item.clone()))?, to),
        (
            from @ (List(_) | LargeList(_) | FixedSizeList(..)),
            List(item) | LargeList(item) | FixedSizeList(item, _),
        )
        | (from @ Map(..), Map(item, _)) => {
            let items = make_array(source.to_data().child_data()[0].clone());
            let same_layout = with_children(from, vec![item.clone()]);
            cast(&relabel(source, &same_layout, &[array(&items, item.data_type())?])?, to)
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
            relabel(source, to, &children.collect::<Result<Vec<_>, _>>()?)
        }
        // A duration is often kept as a bare count, but a count is no timestamp or date.
        (Duration(_), Int64) | (Int64, Duration(_)) => cast(source, to),
        (from, _)
            if from.is_nested()
                || to.is_nested()
                || (from.is_numeric() && to.is_temporal() && !matches!(to, Duration(_)))
                || (from.is_temporal() && to.is_numeric()) =>
        {
            Err(format!("it has the type {from}"))
        }
        _ => cast_exactly(source, to),
    }
}

/// An error of Arrow's as the reason in one of ours.
pub(crate) fn reason(error: ArrowError) -> String {
    error.to_string()
}

/// `source` as the type `to`, where no value may turn into NULL.
pub(crate) fn cast(source: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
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
