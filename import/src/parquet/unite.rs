//! The type that holds a column's values in all files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

/// `field` with a type that holds the values of `other` too. If there is none, it keeps its own,
/// and the first value that does not fit is refused.
pub fn wider_field(field: &Field, other: &Field) -> Field {
    field.clone().with_data_type(wider(field.data_type(), other.data_type()))
}

fn wider(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    let child = |a: &FieldRef, b: &FieldRef| Arc::new(wider_field(a, b));
    match (a, b) {
        (Null, only) | (only, Null) => only.clone(),
        _ if a == b => a.clone(),
        (FixedSizeList(a, n), FixedSizeList(b, m)) if n == m => FixedSizeList(child(a, b), *n),
        (
            List(a) | LargeList(a) | FixedSizeList(a, _),
            List(b) | LargeList(b) | FixedSizeList(b, _),
        ) => List(child(a, b)),
        (Map(a, _), Map(b, _)) => Map(child(a, b), false),
        (Struct(a), Struct(b)) => {
            let known =
                a.iter().map(|it| b.find(it.name()).map_or(it.clone(), |(_, b)| child(it, b)));
            Struct(
                known.chain(b.iter().filter(|it| a.find(it.name()).is_none()).cloned()).collect(),
            )
        }
        (Timestamp(a, zone), Timestamp(b, _)) => Timestamp(*a.max(b), zone.clone()),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Time32(x) | Time64(x), Time32(y) | Time64(y)) => if x < y { b } else { a }.clone(),
        (Date32, Timestamp(..)) | (Boolean, _) | (_, Utf8 | LargeUtf8) => b.clone(),
        _ if a.is_numeric() && b.is_numeric() => wider_number(a, b),
        _ => a.clone(),
    }
}

fn wider_number(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    let bytes = |it: &DataType| it.primitive_width().unwrap_or(0);
    let (narrow, wide) = if bytes(a) <= bytes(b) { (a, b) } else { (b, a) };
    // How many whole digits and decimals an integer or a decimal has.
    let digits = |it: &DataType| match *it {
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            (i16::from(digits) - i16::from(scale), scale)
        }
        _ => ([3, 5, 10, 20][bytes(it).ilog2() as usize], 0),
    };
    if a.is_floating() || b.is_floating() {
        let is_single = |it: &DataType| *it == Float32 || bytes(it) <= 2;
        return if is_single(a) && is_single(b) { Float32 } else { Float64 };
    }
    if a.is_integer() && b.is_integer() {
        let holds = wide.is_signed_integer() == narrow.is_signed_integer()
            || (wide.is_signed_integer() && bytes(wide) > bytes(narrow));
        return match bytes(wide) {
            _ if holds => wide.clone(),
            1 => Int16,
            2 => Int32,
            4 => Int64,
            _ => Decimal128(38, 0),
        };
    }
    let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a), digits(b));
    let scale = a_scale.max(b_scale);
    let precision = a_whole.max(b_whole) + i16::from(scale);
    match wide {
        Decimal256(..) => Decimal256(precision.min(76) as u8, scale),
        _ => Decimal128(precision.min(38) as u8, scale),
    }
}
