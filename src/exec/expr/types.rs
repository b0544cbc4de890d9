//! DuckDB's types as Arrow's, and the type in which values of two of them meet.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, IntervalUnit, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef};

use super::term::Term;
use super::{exact, unsupported};
use crate::{Error, Result};

/// A 128-bit integer. No column has this type, because a decimal has at most 38 digits.
pub(super) const HUGEINT: DataType = Decimal128(39, 0);
pub(super) const MAX_DIGITS: u8 = 38;
pub(super) const TIMESTAMP: DataType = Timestamp(TimeUnit::Microsecond, None);
pub(super) const TIME: DataType = Time64(TimeUnit::Microsecond);
/// An interval of a fixed length. All days have one, because all times are UTC.
pub(super) const INTERVAL: DataType = Duration(TimeUnit::Microsecond);
/// DuckDB shows it as a `BIGINT`, so it is a number among numbers and an interval among times.
pub(super) const NANOSECONDS: DataType = Duration(TimeUnit::Nanosecond);
/// An interval with months.
pub(super) const MONTHS: DataType = Interval(IntervalUnit::MonthDayNano);

/// From the narrowest to the widest.
const INTEGERS: [DataType; 9] = [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, HUGEINT];

/// Each type without parameters, with its name and then the others that it goes by.
const NAMES: [(DataType, &[&str]); 21] = [
    (Boolean, &["BOOLEAN", "BOOL"]),
    (Int8, &["TINYINT", "INT1"]),
    (Int16, &["SMALLINT", "INT2", "INT16", "SHORT"]),
    (Int32, &["INTEGER", "INT", "INT4", "INT32"]),
    (Int64, &["BIGINT", "INT8", "INT64", "LONG"]),
    (HUGEINT, &["HUGEINT", "INT128"]),
    (UInt8, &["UTINYINT", "UINT8", "TINYINT UNSIGNED"]),
    (UInt16, &["USMALLINT", "UINT16", "SMALLINT UNSIGNED"]),
    (UInt32, &["UINTEGER", "UINT32", "INT UNSIGNED", "INTEGER UNSIGNED"]),
    (UInt64, &["UBIGINT", "UINT64", "BIGINT UNSIGNED"]),
    (Float32, &["FLOAT", "REAL", "FLOAT4"]),
    (Float64, &["DOUBLE", "FLOAT8", "DOUBLE PRECISION"]),
    (Utf8, &["VARCHAR", "TEXT", "STRING", "CHAR"]),
    (LargeBinary, &["BLOB", "BYTEA", "BINARY", "VARBINARY"]),
    (Date32, &["DATE"]),
    (TIME, &["TIME"]),
    (TIMESTAMP, &["TIMESTAMP", "DATETIME", "TIMESTAMP_US", "TIMESTAMP WITHOUT TIME ZONE"]),
    (Timestamp(TimeUnit::Second, None), &["TIMESTAMP_S"]),
    (Timestamp(TimeUnit::Millisecond, None), &["TIMESTAMP_MS"]),
    (Timestamp(TimeUnit::Nanosecond, None), &["TIMESTAMP_NS"]),
    (INTERVAL, &["INTERVAL"]),
];

/// The type that operators see in a column of `data_type`.
pub(super) fn canonical(data_type: &DataType) -> DataType {
    match data_type {
        Dictionary(_, values) => canonical(values),
        Float16 => Float32,
        LargeUtf8 | Utf8View => Utf8,
        Binary | BinaryView => LargeBinary,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            match digits.saturating_add((*scale).min(0).unsigned_abs()) {
                digits @ ..=MAX_DIGITS => Decimal128(digits, (*scale).max(0)),
                _ if matches!(data_type, Decimal256(..)) => data_type.clone(),
                _ => Decimal256(76, 0),
            }
        }
        Timestamp(unit, Some(zone)) => {
            Timestamp((*unit).max(TimeUnit::Microsecond), Some(zone.clone()))
        }
        Time32(_) => TIME,
        Duration(unit) => Duration((*unit).max(TimeUnit::Microsecond)),
        Interval(_) => MONTHS,
        other => other.clone(),
    }
}

/// The type of a column that is computed as `data_type`.
pub(super) fn handed_out(data_type: &DataType) -> DataType {
    if *data_type == HUGEINT { Decimal128(MAX_DIGITS, 0) } else { data_type.clone() }
}

pub(super) fn zoned(unit: TimeUnit) -> DataType {
    Timestamp(unit, Some("UTC".into()))
}

pub(super) fn list_of(element: DataType) -> DataType {
    List(Arc::new(Field::new_list_field(element, true)))
}

/// The canonical type of the elements of a list of any kind.
pub(super) fn element(data_type: &DataType) -> Option<DataType> {
    match data_type {
        List(it) | LargeList(it) | FixedSizeList(it, _) => Some(canonical(it.data_type())),
        _ => None,
    }
}

/// The type that a cast names.
pub(super) fn written(written: &ast::DataType) -> Result<DataType> {
    let ast::DataType::Array(ArrayElemTypeDef::SquareBracket(element, size)) = written else {
        let name = written.to_string().to_uppercase();
        return named(&name).ok_or_else(|| unsupported(format!("the type {name}")));
    };
    if matches!(**element, ast::DataType::Array(_)) {
        return Err(unsupported("a cast to a list of lists"));
    }
    let element = Arc::new(Field::new_list_field(handed_out(&self::written(element)?), true));
    match size {
        None => Ok(List(element)),
        Some(size @ 1..=100_000) => Ok(FixedSizeList(element, *size as i32)),
        Some(size) => Err(unsupported(format!("an array of {size} elements"))),
    }
}

fn named(name: &str) -> Option<DataType> {
    let (name, parameters) = match name.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').collect()),
        None => (name, Vec::new()),
    };
    let parameters = parameters.iter().map(|it| it.trim().parse().ok());
    let decimal = |digits: u8, scale: u8| {
        ((1..=MAX_DIGITS).contains(&digits) && scale <= digits)
            .then_some(Decimal128(digits, scale as i8))
    };
    match (name, &parameters.collect::<Option<Vec<u8>>>()?[..]) {
        ("DECIMAL" | "NUMERIC", []) => decimal(18, 3),
        ("DECIMAL" | "NUMERIC", &[digits]) => decimal(digits, 0),
        ("DECIMAL" | "NUMERIC", &[digits, scale]) => decimal(digits, scale),
        ("TIMESTAMP" | "DATETIME", [0]) => named("TIMESTAMP_S"),
        ("TIMESTAMP" | "DATETIME", [1..=3]) => named("TIMESTAMP_MS"),
        ("TIMESTAMP" | "DATETIME", [4..=6]) => named("TIMESTAMP"),
        ("TIMESTAMP" | "DATETIME", [7..=9]) => named("TIMESTAMP_NS"),
        ("TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE", []) => Some(zoned(TimeUnit::Microsecond)),
        ("TIMESTAMPTZ_NS", []) => Some(zoned(TimeUnit::Nanosecond)),
        ("UUID", []) => Some(FixedSizeBinary(16)),
        ("VARCHAR", [_]) => Some(Utf8),
        (_, []) => NAMES.into_iter().find(|(_, names)| names.contains(&name)).map(|(it, _)| it),
        _ => None,
    }
}

/// How errors name `data_type`.
pub(super) fn name(data_type: &DataType) -> String {
    if let Some((_, names)) = NAMES.iter().find(|(known, _)| known == data_type) {
        return names[0].to_string();
    }
    match data_type {
        Null => "NULL".to_string(),
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            format!("DECIMAL({digits},{scale})")
        }
        Timestamp(..) => "TIMESTAMPTZ".to_string(),
        Interval(_) => "INTERVAL with months".to_string(),
        Struct(_) => "STRUCT".to_string(),
        Map(..) => "MAP".to_string(),
        other => element(other).map_or_else(|| other.to_string(), |it| name(&it) + "[]"),
    }
}

pub(super) fn is_integer(data_type: &DataType) -> bool {
    data_type.is_integer() || *data_type == HUGEINT
}

pub(super) fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, Timestamp(..) | Date32 | Date64)
}

pub(super) fn is_blob(data_type: &DataType) -> bool {
    matches!(data_type, LargeBinary | FixedSizeBinary(_))
}

/// The digits before and after the point of an integer or decimal type.
pub(super) fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match data_type {
        Decimal128(digits, scale) => {
            Some(((*digits).min(MAX_DIGITS).saturating_sub(*scale as u8), *scale as u8))
        }
        _ if data_type.is_integer() => Some((exact::range(data_type)?.end().ilog10() as u8 + 1, 0)),
        _ => None,
    }
}

pub(super) fn decimal(whole: u8, scale: u8) -> DataType {
    Decimal128((whole + scale).min(MAX_DIGITS), scale as i8)
}

/// The type that holds the values of both.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b { Some(a.clone()) } else { common_in_order(a, b).or_else(|| common_in_order(b, a)) }
}

fn common_in_order(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        (Null, _) => b.clone(),
        (Boolean, _) if b.is_numeric() => b.clone(),
        (&NANOSECONDS, _) if b.is_numeric() => common(&Int64, b)?,
        (Float64, _) if b.is_numeric() => Float64,
        (Float32, _) if b.is_numeric() && *b != Float64 => Float32,
        (Decimal256(_, scale), Decimal256(_, other)) => Decimal256(76, *scale.max(other)),
        (Decimal256(_, scale), _) => Decimal256(76, (*scale).max(digits(b)?.1 as i8)),
        _ if is_integer(a) && is_integer(b) => {
            let (a, b) = (exact::range(a)?, exact::range(b)?);
            let ends = [*a.start(), *a.end(), *b.start(), *b.end()];
            INTEGERS.into_iter().find(|it| ends.iter().all(|&end| exact::holds(it, end)))?
        }
        (Decimal128(..), _) => {
            let (a, b) = (digits(a)?, digits(b)?);
            decimal(a.0.max(b.0), a.1.max(b.1))
        }
        (Date32, Date64) => Date64,
        (Timestamp(..), Date32 | Date64) => a.clone(),
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) => {
            Timestamp(*unit.max(other_unit), zone.clone().or(other_zone.clone()))
        }
        (Time64(unit), Time64(other)) => Time64(*unit.max(other)),
        (Duration(unit), Duration(other)) => Duration(*unit.max(other)),
        (Interval(_), Duration(_)) => MONTHS,
        _ if is_blob(a) && is_blob(b) => LargeBinary,
        _ => list_of(handed_out(&common(&element(a)?, &element(b)?)?)),
    })
}

/// Whether `term` is a whole number as written that a value of `data_type` can be.
pub(super) fn adopts(term: &Term, data_type: &DataType) -> bool {
    term.is_literal
        && is_integer(data_type)
        && exact::constant(term).is_some_and(|value| exact::holds(data_type, value))
}

/// The type that holds the values of all `terms`, or NULL's if there are none.
pub(super) fn common_of<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Result<DataType> {
    let mut terms = terms.into_iter();
    let mut alone = terms.next();
    let mut found = alone.map_or(Null, |first| first.data_type.clone());
    for term in terms {
        let own = &term.data_type;
        found = match alone.take().filter(|first| first.is_literal) {
            Some(first) if !term.is_literal && adopts(first, own) => own.clone(),
            None if adopts(term, &found) => found,
            _ => common(&found, own).ok_or_else(|| {
                let both = format!("{} and {}", name(&found), name(own));
                Error::invalid(both, "cannot be compared or mixed", "cast one of them")
            })?,
        };
    }
    Ok(found)
}

/// Questions about a term's type, to which NULL always says yes.
impl Term {
    pub fn is(&self, test: impl Fn(&DataType) -> bool) -> bool {
        self.data_type == Null || test(&self.data_type)
    }

    pub fn is_text(&self) -> bool {
        self.is(|it| *it == Utf8)
    }

    pub fn is_number(&self) -> bool {
        self.is(|it| it.is_numeric() || *it == NANOSECONDS)
    }

    pub fn is_whole(&self) -> bool {
        self.is(|it| is_integer(it) || *it == NANOSECONDS)
    }
}
