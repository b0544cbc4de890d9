//! Operators on numbers, timestamps and intervals. Floats follow IEEE 754; all else is checked.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum, Float64Array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Float64Type, TimeUnit};
use arrow::error::ArrowError;

use super::cast::{cast, cast_or, convert};
use super::exact::{self, failure};
use super::term::{Term, pairwise, rows, spread};
use super::time;
use super::types::{self, HUGEINT, INTERVAL, MAX_DIGITS, MONTHS, NANOSECONDS, is_integer};
use crate::Result;

/// The digits of a decimal that DuckDB stores in 64 bits.
const SHORT_DIGITS: u8 = 18;

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    let operator = match name {
        "mod" => "%",
        "+" | "-" | "*" | "/" | "//" | "%" | "&" | "|" | "xor" | "<<" | ">>" | "~" => name,
        _ => return Ok(None),
    };
    match arguments {
        [operand] => unary(operator, operand),
        [left, right] if left.is_number() && right.is_number() => {
            numbers(operator, &[number(left)?, number(right)?])
        }
        [left, right] => match times(operator, left, right)? {
            None if matches!(operator, "+" | "*") => times(operator, right, left),
            term => Ok(term),
        },
        _ => Ok(None),
    }
}

/// A term that [`Term::is_number`], in a numeric type or NULL's.
pub(super) fn number(term: &Term) -> Result<Term> {
    if term.data_type == NANOSECONDS { cast(term, &Int64) } else { Ok(term.clone()) }
}

fn unary(operator: &str, operand: &Term) -> Result<Option<Term>> {
    let own = operand.data_type.clone();
    Ok(Some(match (operator, &own) {
        ("+" | "-" | "~", Null) => Term::null(&Int64),
        ("+", _) if operand.is_number() => cast(operand, &own)?,
        ("-", Float32 | Float64 | Interval(_)) => {
            Term::apply(std::slice::from_ref(operand), own, |it| Ok(numeric::neg(&it[0])?))?
        }
        ("-", _) if matches!(own, Duration(_)) || types::digits(&own).is_some() => {
            exact::unary(operand, own, i128::checked_neg)?
        }
        ("~", _) if is_integer(&own) => {
            let all_ones = exact::range(&own).map_or(-1, |it| it.start() + it.end());
            exact::unary(operand, own, move |it| Some(it ^ all_ones))?
        }
        _ => return Ok(None),
    }))
}

/// The type in which DuckDB computes with two integers.
fn integer_type([left, right]: &[Term; 2]) -> Result<DataType> {
    let (a, b) = (&left.data_type, &right.data_type);
    if !left.is_literal && types::adopts(right, a) {
        return Ok(a.clone());
    }
    let common = types::common_of([left, right])?;
    Ok(if common == *a || common == *b || common == HUGEINT { common } else { Int64 })
}

fn numbers(operator: &str, terms: &[Term; 2]) -> Result<Option<Term>> {
    let both = |to: &DataType| Result::<_>::Ok([cast(&terms[0], to)?, cast(&terms[1], to)?]);
    let common = match types::common_of(terms)? {
        Null => Int64,
        _ if terms.iter().all(Term::is_whole) => integer_type(terms)?,
        Decimal256(..) => Float64,
        common => common,
    };
    let by = |kernel: Kernel, to: DataType| {
        Term::apply(&both(&to)?, to.clone(), move |arrays| {
            pairwise(arrays, kernel).map_err(|error| failure(error, &to))
        })
    };
    let each = |function: fn(i128, i128) -> Option<i128>| {
        exact::binary(&both(&common)?, common.clone(), function)
    };
    let float = if common == Float32 { Float32 } else { Float64 };
    let (is_whole, is_native) = (is_integer(&common), !matches!(common, Decimal128(..)));
    Ok(Some(match operator {
        "/" => by(numeric::div, float)?,
        "//" if !is_whole => by(divide_by_nonzero, float)?,
        "+" if is_native => by(numeric::add, common.clone())?,
        "-" if is_native => by(numeric::sub, common.clone())?,
        "*" if is_native => by(numeric::mul, common.clone())?,
        "//" if is_native => by(numeric::div, common.clone())?,
        "%" if is_native => by(numeric::rem, common.clone())?,
        _ if !is_whole => return decimals(operator, terms),
        "+" => each(i128::checked_add)?,
        "-" => each(i128::checked_sub)?,
        "*" => each(i128::checked_mul)?,
        "//" => each(i128::checked_div)?,
        "%" => each(i128::checked_rem)?,
        "&" => each(|a, b| Some(a & b))?,
        "|" => each(|a, b| Some(a | b))?,
        "xor" => each(|a, b| Some(a ^ b))?,
        "<<" => each(|a, b| match (a, b) {
            (0, 0..) => Some(0),
            (1.., 0..127) => a.checked_mul(1 << b),
            _ => None,
        })?,
        ">>" => {
            let bits = 8 * common.primitive_width().unwrap_or_default() as i128;
            let shift = move |a, b| Some(if (0..bits).contains(&b) { a >> b } else { 0 });
            exact::binary(&both(&common)?, common.clone(), shift)?
        }
        _ => return Ok(None),
    }))
}

/// `//` on floats does not round, but refuses zero.
fn divide_by_nonzero(left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
    let quotients = numeric::div(left, right)?;
    let divisors = arrow::compute::cast(right.get().0, &Float64)?;
    let divisors = divisors.as_primitive::<Float64Type>();
    let is_zero = |row: usize| divisors.value(super::term::place(divisors, row)) == 0.0;
    if (0..quotients.len()).any(|row| is_zero(row) && quotients.is_valid(row)) {
        return Err(ArrowError::DivideByZero);
    }
    Ok(quotients)
}

fn decimals(operator: &str, terms: &[Term; 2]) -> Result<Option<Term>> {
    let digits = |at: usize| match terms[at].data_type {
        Null => types::digits(&terms[1 - at].data_type),
        _ => types::digits(&terms[at].data_type),
    };
    let (Some(a), Some(b)) = (digits(0), digits(1)) else { return Ok(None) };
    let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
    let in_types = |left: DataType, right: DataType| {
        Result::<_>::Ok([cast(&terms[0], &left)?, cast(&terms[1], &right)?])
    };
    let aligned = |to: DataType, function: fn(i128, i128) -> Option<i128>| {
        exact::binary(&in_types(to.clone(), to.clone())?, to, function)
    };
    Ok(Some(match operator {
        "+" => aligned(types::decimal(whole + 1, scale), i128::checked_add)?,
        "-" => aligned(types::decimal(whole + 1, scale), i128::checked_sub)?,
        "%" if whole + scale > MAX_DIGITS => return numbers("%", &in_types(Float64, Float64)?),
        "%" => aligned(types::decimal(whole, scale), i128::checked_rem)?,
        "*" if a.1 + b.1 <= MAX_DIGITS => {
            let (longer, scale) = ((a.0 + a.1).max(b.0 + b.1), a.1 + b.1);
            let most = if longer <= SHORT_DIGITS && scale < SHORT_DIGITS {
                SHORT_DIGITS
            } else {
                MAX_DIGITS
            };
            let product = Decimal128((a.0 + b.0 + scale).min(most), scale as i8);
            let factors = in_types(types::decimal(a.0, a.1), types::decimal(b.0, b.1))?;
            exact::binary(&factors, product, i128::checked_mul)?
        }
        _ => return Ok(None),
    }))
}

fn times(operator: &str, left: &Term, right: &Term) -> Result<Option<Term>> {
    let sum = if operator == "+" { i128::checked_add } else { i128::checked_sub };
    let (own, other) = (&left.data_type, &right.data_type);
    let is_instant = types::is_instant(own);
    Ok(Some(match (operator, own, other) {
        ("+" | "-", Duration(_) | Timestamp(..) | Date32 | Date64, Utf8) if right.is_literal => {
            return times(operator, left, &cast(right, &INTERVAL)?);
        }
        ("+" | "-" | "*" | "/", _, Null) if own.is_temporal() => Term::null(own),
        ("-", Null, _) if other.is_temporal() => Term::null(&INTERVAL),
        ("+" | "-", Date32 | Date64, _) if is_integer(other) => {
            exact::binary(&[cast(left, &Date32)?, right.clone()], Date32, sum)?
        }
        ("-", Date32 | Date64, Date32 | Date64) => {
            exact::binary(&[cast(left, &Date32)?, cast(right, &Date32)?], Int64, sum)?
        }
        ("-", _, _) if is_instant && types::is_instant(other) => {
            let micros = [cast(left, &types::TIMESTAMP)?, cast(right, &types::TIMESTAMP)?];
            exact::binary(&micros, INTERVAL, sum)?
        }
        ("+" | "-", _, Duration(unit)) if is_instant || matches!(own, Duration(_)) => {
            let to = finer(own, *unit);
            let length =
                Duration(if exact::nanos(&to) == Some(1) { TimeUnit::Nanosecond } else { *unit });
            exact::binary(&[cast(left, &to)?, cast(right, &length)?], to, sum)?
        }
        ("+", _, &MONTHS) if is_instant => {
            time::add_months(&cast(left, &finer(own, TimeUnit::Microsecond))?, right)?
        }
        ("-", _, &MONTHS) if is_instant => match unary("-", right)? {
            Some(negated) => return times("+", left, &negated),
            None => return Ok(None),
        },
        ("+" | "-", Duration(_) | Interval(_), Duration(_) | Interval(_)) => {
            let kernel = if operator == "+" { numeric::add } else { numeric::sub };
            let terms = [cast(left, &MONTHS)?, cast(right, &MONTHS)?];
            Term::apply(&terms, MONTHS, move |arrays| Ok(pairwise(arrays, kernel)?))?
        }
        ("*", Duration(_), _) if is_integer(other) => {
            exact::binary(&[left.clone(), right.clone()], own.clone(), i128::checked_mul)?
        }
        ("*" | "/", Duration(_), _) if other.is_numeric() => scaled(left, right, operator == "/")?,
        _ => return Ok(None),
    }))
}

/// A timestamp or interval type that has room for both `own` and `unit`.
fn finer(own: &DataType, unit: TimeUnit) -> DataType {
    match own {
        Timestamp(own, zone) => Timestamp(unit.max(*own), zone.clone()),
        Duration(own) => Duration(unit.max(*own)),
        _ => Timestamp(unit, None),
    }
}

/// An interval times a float, or divided by it.
fn scaled(interval: &Term, factor: &Term, divides: bool) -> Result<Term> {
    let to = interval.data_type.clone();
    let terms = [interval.clone(), cast_or(factor, &Float64, false)?];
    Term::apply(&terms, to.clone(), move |arrays| {
        let ticks = convert(&exact::retyped(&arrays[0], &Int64)?, &Float64, false)?;
        let (ticks, factors) = (spread(&ticks, rows(arrays))?, spread(&arrays[1], rows(arrays))?);
        let floats = [ticks.as_primitive::<Float64Type>(), factors.as_primitive()];
        let scale = |ticks: f64, factor: f64| match divides {
            true if factor == 0.0 => Err(ArrowError::DivideByZero),
            true => Ok(ticks / factor),
            false => Ok(ticks * factor),
        };
        let scaled: Float64Array =
            try_binary(floats[0], floats[1], scale).map_err(|error| failure(error, &to))?;
        let scaled: ArrayRef = Arc::new(scaled);
        exact::retyped(&convert(&scaled, &Int64, false)?, &to)
    })
}
