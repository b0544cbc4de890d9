//! Integers, decimals and times, all as whole numbers of ticks. A tick is a type's smallest step.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, make_array};
use arrow::compute::try_binary;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type,
    UInt16Type, UInt32Type, UInt64Type,
};
use arrow::error::ArrowError;

use super::term::{Term, rows, spread};
use super::types::{self, HUGEINT};
use crate::{Error, Result};

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// The integer or decimal type that holds the ticks of `data_type`.
fn storage(data_type: &DataType) -> &DataType {
    match data_type {
        Date32 => &Int32,
        Date64 | Timestamp(..) | Time64(_) | Duration(_) => &Int64,
        other => other,
    }
}

/// The ticks that `data_type` can hold, if it is made of ticks.
pub(super) fn range(data_type: &DataType) -> Option<RangeInclusive<i128>> {
    let storage = storage(data_type);
    let bits = 8 * storage.primitive_width()?;
    match storage {
        &HUGEINT => Some(i128::MIN..=i128::MAX),
        Decimal128(digits, _) => Some(1 - power(*digits)..=power(*digits) - 1),
        _ if storage.is_signed_integer() => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
        _ if storage.is_unsigned_integer() => Some(0..=(1 << bits) - 1),
        _ => None,
    }
}

pub(super) fn holds(data_type: &DataType, ticks: i128) -> bool {
    range(data_type).is_some_and(|range| range.contains(&ticks))
}

pub(super) fn power(digits: u8) -> i128 {
    10_i128.saturating_pow(digits.into())
}

/// The nanoseconds in a tick of a time.
pub(super) fn nanos(data_type: &DataType) -> Option<i128> {
    match data_type {
        Date32 => Some(NANOS_PER_DAY),
        Date64 => Some(1_000_000),
        Timestamp(unit, _) | Time64(unit) | Duration(unit) => {
            Some(lance_temporal::Unit::from(*unit).nanos())
        }
        _ => None,
    }
}

/// What ticks of `from` are multiplied and then divided by to give ticks of `to`.
pub(super) fn ratio(from: &DataType, to: &DataType) -> Option<(i128, i128)> {
    let (from, to) = match (from, to) {
        (Time64(_), Time64(_)) | (Duration(_), Duration(_)) => (nanos(from)?, nanos(to)?),
        _ if types::is_instant(from) && types::is_instant(to) => (nanos(from)?, nanos(to)?),
        _ => (power(types::digits(to)?.1), power(types::digits(from)?.1)),
    };
    Some(((from / to).max(1), (to / from).max(1)))
}

/// `ticks / divisor`, with halves rounded away from zero.
pub(super) fn divide_rounding(ticks: i128, divisor: i128) -> i128 {
    let (quotient, rest) = (ticks / divisor, (ticks % divisor).abs());
    quotient + if rest >= divisor - rest { ticks.signum() } else { 0 }
}

/// The same bits as values of `data_type`.
pub(super) fn retyped(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type.clone()).build()?))
}

pub(super) fn ticks(array: &dyn Array) -> Result<Decimal128Array> {
    fn widened<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Decimal128Array {
        array.as_primitive::<T>().unary(Into::into)
    }
    Ok(match array.data_type() {
        Int8 => widened::<Int8Type>(array),
        Int16 => widened::<Int16Type>(array),
        Int32 => widened::<Int32Type>(array),
        Int64 => widened::<Int64Type>(array),
        UInt8 => widened::<UInt8Type>(array),
        UInt16 => widened::<UInt16Type>(array),
        UInt32 => widened::<UInt32Type>(array),
        UInt64 => widened::<UInt64Type>(array),
        Decimal128(..) => array.as_primitive::<Decimal128Type>().clone(),
        time if storage(time) != time => ticks(&retyped(array, storage(time))?)?,
        other => return Err(Error::Internal(format!("{other} has no ticks"))),
    })
}

/// `ticks` as values of `data_type`, with NULL for those that it cannot hold.
pub(super) fn from_ticks(ticks: &Decimal128Array, data_type: &DataType) -> Result<ArrayRef> {
    fn narrowed<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(ticks: &Decimal128Array) -> ArrayRef {
        Arc::new(ticks.unary_opt::<_, T>(|ticks| ticks.try_into().ok()))
    }
    Ok(match (data_type, range(data_type)) {
        (Int8, _) => narrowed::<Int8Type>(ticks),
        (Int16, _) => narrowed::<Int16Type>(ticks),
        (Int32, _) => narrowed::<Int32Type>(ticks),
        (Int64, _) => narrowed::<Int64Type>(ticks),
        (UInt8, _) => narrowed::<UInt8Type>(ticks),
        (UInt16, _) => narrowed::<UInt16Type>(ticks),
        (UInt32, _) => narrowed::<UInt32Type>(ticks),
        (UInt64, _) => narrowed::<UInt64Type>(ticks),
        (Decimal128(..), Some(range)) => {
            let held: Decimal128Array = ticks.unary_opt(|it| range.contains(&it).then_some(it));
            Arc::new(held.with_data_type(data_type.clone()))
        }
        (time, Some(_)) => retyped(&from_ticks(ticks, storage(time))?, time)?,
        (other, None) => return Err(Error::Internal(format!("{other} has no ticks"))),
    })
}

/// The ticks of a constant that is not NULL.
pub(super) fn constant(term: &Term) -> Option<i128> {
    range(&term.data_type)?;
    ticks(term.as_constant()?).ok()?.iter().next()?
}

pub(super) fn constant_of(ticks: i128, data_type: &DataType) -> Result<Term> {
    Ok(Term::constant(from_ticks(&Decimal128Array::from(vec![ticks]), data_type)?))
}

/// `function` of the ticks of one term. A row for which it has no result is an error.
pub(super) fn unary(
    term: &Term,
    data_type: DataType,
    function: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
) -> Result<Term> {
    Term::apply(std::slice::from_ref(term), data_type.clone(), move |arrays| {
        let results = from_ticks(&ticks(&arrays[0])?.unary_opt(&function), &data_type)?;
        if results.null_count() > arrays[0].null_count() {
            return Err(overflow(&data_type));
        }
        Ok(results)
    })
}

/// Like [`unary`], for two terms. To have no result for a second one of zero is to divide by it.
pub(super) fn binary(
    terms: &[Term; 2],
    data_type: DataType,
    function: impl Fn(i128, i128) -> Option<i128> + Send + Sync + 'static,
) -> Result<Term> {
    Term::apply(terms, data_type.clone(), move |arrays| {
        let side = |at: usize| ticks(&spread(&arrays[at], rows(arrays))?);
        let computed = try_binary(&side(0)?, &side(1)?, |a, b| match function(a, b) {
            Some(result) => Ok(result),
            None if b == 0 => Err(ArrowError::DivideByZero),
            None => Err(ArrowError::ArithmeticOverflow(String::new())),
        });
        let computed: Decimal128Array = computed.map_err(|error| failure(error, &data_type))?;
        let results = from_ticks(&computed, &data_type)?;
        if results.null_count() > computed.null_count() {
            return Err(overflow(&data_type));
        }
        Ok(results)
    })
}

/// Why arithmetic in `data_type` failed.
pub(super) fn failure(error: ArrowError, data_type: &DataType) -> Error {
    match error {
        ArrowError::DivideByZero => {
            Error::invalid("a row", "has a division by zero", "divide by nullif(divisor, 0)")
        }
        ArrowError::ArithmeticOverflow(_) => overflow(data_type),
        other => other.into(),
    }
}

pub(super) fn overflow(data_type: &DataType) -> Error {
    let problem = format!("overflows {}", types::name(data_type));
    Error::invalid("a result", problem, "cast an operand to a wider type")
}
