//! The columns that hold the values of many schemas without loss.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::{Error, Result};

const EXTENSION_NAME: &str = "ARROW:extension:name";

/// A column that no one type can hold. Only a query that reads it fails.
pub(in crate::plan) struct Clash {
    pub column: usize,
    name: String,
    problem: String,
}

impl Clash {
    pub fn error(&self) -> Error {
        let remedy = "no type holds both without loss, so choose one with 'types', or leave it out";
        self.with_remedy(remedy)
    }

    fn with_remedy(&self, remedy: &str) -> Error {
        Error::invalid(format!("column '{}'", self.name), &self.problem, remedy)
    }
}

/// The columns of all `schemas`, each with its group's URI, in the order of first appearance. One
/// whose types clash has the type that it had until then.
pub(super) fn columns(schemas: &[(&str, &SchemaRef)]) -> (Vec<FieldRef>, Vec<Clash>) {
    let (mut united, mut clashes) = (Vec::<FieldRef>::new(), Vec::<Clash>::new());
    let mut places = HashMap::new();
    for (done, (uri, schema)) in schemas.iter().enumerate() {
        for new in schema.fields() {
            let column = *places.entry(new.name()).or_insert(united.len());
            let Some(old) = united.get_mut(column) else {
                united.push(nullable(new));
                continue;
            };
            match field(old, new) {
                Some(both) => *old = both,
                None if clashes.iter().any(|known| known.column == column) => {}
                None => {
                    let problem = clash(&schemas[..done], uri, new);
                    clashes.push(Clash { column, name: new.name().clone(), problem });
                }
            }
        }
    }
    (united, clashes)
}

/// Like [`columns`], where a clash is an error.
pub(in crate::plan) fn united_columns(schemas: &[(&str, &SchemaRef)]) -> Result<Schema> {
    let (fields, clashes) = columns(schemas);
    let remedy = "no type holds both without loss, so cast it in a view";
    clashes.first().map_or(Ok(Schema::new(fields)), |clash| Err(clash.with_remedy(remedy)))
}

/// Names the first earlier group after which `new` no longer fits, with the type it has there.
fn clash(earlier: &[(&str, &SchemaRef)], uri: &str, new: &FieldRef) -> String {
    let mut united = Some(new.clone());
    let others =
        earlier.iter().filter_map(|(uri, schema)| Some((uri, schema.fields().find(new.name())?.1)));
    let mut culprit = (&uri, new);
    for other in others {
        culprit = other;
        united = united.and_then(|united| field(&united, other.1));
        if united.is_none() {
            break;
        }
    }
    let describe = |field: &Field| match extension(field) {
        Some(extension) => format!("{} ({extension})", field.data_type()),
        None => field.data_type().to_string(),
    };
    let (theirs, ours) = (describe(culprit.1), describe(new));
    format!("is {theirs} in group '{}' but {ours} in group '{uri}'", culprit.0)
}

fn extension(field: &Field) -> Option<&String> {
    field.metadata().get(EXTENSION_NAME)
}

fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_nullable(true))
}

/// The field that holds the values of both, with the name of `a`.
fn field(a: &FieldRef, b: &FieldRef) -> Option<FieldRef> {
    let united = match (a.data_type(), b.data_type()) {
        (_, DataType::Null) => a.as_ref().clone(),
        (DataType::Null, _) => b.as_ref().clone().with_name(a.name()),
        _ if extension(a) != extension(b) => return None,
        (x, y) => a.as_ref().clone().with_data_type(data_type(x, y)?),
    };
    Some(Arc::new(united.with_nullable(true)))
}

fn data_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Dictionary(_, a), b) => data_type(a, b)?,
        (a, Dictionary(_, b)) => data_type(a, b)?,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => LargeUtf8,
        (
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
        ) => LargeBinary,
        (Timestamp(a, zone), Timestamp(b, other)) if zone == other => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Timestamp(a, Some(_)), Timestamp(b, Some(_))) => {
            Timestamp(*a.max(b), Some("+00:00".into()))
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Time32(a), Time32(b)) => Time32(*a.max(b)),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => Time64(*a.max(b)),
        (FixedSizeList(a, length), FixedSizeList(b, other)) => {
            // Vectors of two lengths are different things, though a list could hold both.
            FixedSizeList(field(a, b).filter(|_| length == other)?, *length)
        }
        (List(a) | FixedSizeList(a, _), List(b) | FixedSizeList(b, _)) => List(field(a, b)?),
        (
            List(a) | LargeList(a) | FixedSizeList(a, _),
            List(b) | LargeList(b) | FixedSizeList(b, _),
        ) => LargeList(field(a, b)?),
        (Struct(a), Struct(b)) => Struct(fields(a, b)?),
        (Map(a, _), Map(b, _)) => {
            let (Struct(x), Struct(y)) = (a.data_type(), b.data_type()) else { return None };
            let key = Arc::unwrap_or_clone(field(x.first()?, y.first()?)?).with_nullable(false);
            let pair = [Arc::new(key), field(x.get(1)?, y.get(1)?)?];
            Map(Arc::new(Field::new_struct(a.name(), pair, false)), false)
        }
        _ => number(a, b)?,
    })
}

fn fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let shared = a.iter().map(|own| match b.find(own.name()) {
        Some((_, other)) => field(own, other),
        None => Some(nullable(own)),
    });
    let added = b.iter().filter(|other| a.find(other.name()).is_none());
    shared.chain(added.map(|other| Some(nullable(other)))).collect()
}

/// The narrowest numeric type that holds every value of both.
fn number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if a.is_floating() || b.is_floating() {
        // A float holds the integers of half its width.
        let width = |it: &DataType| match it.primitive_width()? {
            bytes if it.is_floating() => Some(bytes),
            bytes => it.is_integer().then_some(2 * bytes),
        };
        return [Float16, Float32, Float64]
            .get(width(a)?.max(width(b)?).ilog2() as usize - 1)
            .cloned();
    }
    if a.is_integer() && b.is_integer() {
        let signed = a.is_signed_integer() || b.is_signed_integer();
        let width = |it: &DataType| {
            Some(it.primitive_width()? << usize::from(signed && it.is_unsigned_integer()))
        };
        let widths =
            if signed { [Int8, Int16, Int32, Int64] } else { [UInt8, UInt16, UInt32, UInt64] };
        if let Some(integer) = widths.get(width(a)?.max(width(b)?).ilog2() as usize) {
            return Some(integer.clone());
        }
    }
    let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
    let scale = scale_a.max(scale_b);
    match whole_a.max(whole_b) + scale {
        precision @ ..=38 => Some(Decimal128(precision as u8, scale as i8)),
        precision @ ..=76 => Some(Decimal256(precision as u8, scale as i8)),
        _ => None,
    }
}

/// The decimal digits before and after the point that an exact number may have.
fn digits(number: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match number {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            (i16::from(*precision) - i16::from(*scale), i16::from(*scale))
        }
        _ => return None,
    })
}
