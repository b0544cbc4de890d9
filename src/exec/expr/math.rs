//! Mathematical functions. Outside its domain, a function of floats gives NaN or an infinity.

use std::f64::consts::PI;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Float32Type, Float64Type, Int8Type};

use super::arithmetic::number;
use super::cast::{cast, cast_all};
use super::exact::{self, divide_rounding, power};
use super::term::{Term, rows, spread};
use super::types::{self, HUGEINT};
use super::unsupported;
use crate::Result;

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    if !arguments.iter().all(Term::is_number) {
        return Ok(None);
    }
    Ok(Some(match (name, arguments) {
        ("pi", []) => Term::constant(Arc::new(Float64Array::from(vec![PI]))),
        ("sqrt", [x]) => unary(&cast(x, &Float64)?, f64::sqrt)?,
        ("^" | "pow" | "power", [_, _]) => binary(arguments, f64::powf)?,
        ("atan2", [_, _]) => binary(arguments, f64::atan2)?,
        ("log", [_, _]) => binary(arguments, |base, x| x.log10() / base.log10())?,
        ("isnan", [x]) => test(x, f64::is_nan)?,
        ("isinf", [x]) => test(x, f64::is_infinite)?,
        ("isfinite", [x]) => test(x, f64::is_finite)?,
        ("sign", [x]) => Term::apply(&[cast(x, &Float64)?], Int8, |arrays| {
            let sign = |x: f64| i8::from(x > 0.0) - i8::from(x < 0.0);
            Ok(Arc::new(doubles(&arrays[0]).unary::<_, Int8Type>(sign)))
        })?,
        ("abs", [x]) => match plain(x)? {
            x if x.data_type.is_floating() => unary(&x, f64::abs)?,
            x => exact::unary(&x, x.data_type.clone(), i128::checked_abs)?,
        },
        ("floor", [x]) => to_whole(x, f64::floor, i128::div_euclid)?,
        ("ceil" | "ceiling", [x]) => to_whole(x, f64::ceil, |x, one| -(-x).div_euclid(one))?,
        ("round", [x, places @ ..]) if places.len() <= 1 => {
            let x = match plain(x)? {
                x if x.data_type == UInt64 => cast(&x, &HUGEINT)?,
                x if x.data_type.is_unsigned_integer() => cast(&x, &Int64)?,
                x => x,
            };
            rounded(&x, self::places(name, places)?, f64::round, divide_rounding)?
        }
        ("trunc", [x, places @ ..]) if places.len() <= 1 => {
            rounded(&plain(x)?, self::places(name, places)?, f64::trunc, |x, one| x / one)?
        }
        (_, [x]) => match of_double(name) {
            Some(function) => unary(&cast(x, &Float64)?, function)?,
            None => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

fn of_double(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "cbrt" => f64::cbrt,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log" | "log10" => f64::log10,
        "log2" => f64::log2,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "cot" => |x| 1.0 / x.tan(),
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => f64::asinh,
        "acosh" => f64::acosh,
        "atanh" => f64::atanh,
        "degrees" => |x| x * (180.0 / PI),
        "radians" => |x| x * (PI / 180.0),
        _ => return None,
    })
}

/// A number as a float, or in a type that is made of ticks.
fn plain(x: &Term) -> Result<Term> {
    match x.data_type {
        Null => cast(x, &Int64),
        Decimal256(..) => cast(x, &Float64),
        _ => number(x),
    }
}

fn doubles(array: &ArrayRef) -> &Float64Array {
    array.as_primitive()
}

/// `function` of a float, in the float's own type.
fn unary(x: &Term, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Term> {
    Term::apply(std::slice::from_ref(x), x.data_type.clone(), move |arrays| {
        Ok(match arrays[0].as_primitive_opt::<Float32Type>() {
            Some(singles) => {
                Arc::new(singles.unary::<_, Float32Type>(|x| function(x.into()) as f32))
            }
            None => Arc::new(doubles(&arrays[0]).unary::<_, Float64Type>(&function)),
        })
    })
}

fn binary(terms: &[Term], function: fn(f64, f64) -> f64) -> Result<Term> {
    Term::apply(&cast_all(terms, &Float64)?, Float64, move |arrays| {
        let (a, b) = (spread(&arrays[0], rows(arrays))?, spread(&arrays[1], rows(arrays))?);
        let results: Float64Array = arrow::compute::binary(doubles(&a), doubles(&b), function)?;
        Ok(Arc::new(results))
    })
}

fn test(x: &Term, holds: fn(f64) -> bool) -> Result<Term> {
    Term::apply(&[cast(x, &Float64)?], Boolean, move |arrays| {
        Ok(Arc::new(BooleanArray::from_unary(doubles(&arrays[0]), holds)))
    })
}

fn places(name: &str, places: &[Term]) -> Result<i32> {
    let Some(places) = places.first() else { return Ok(0) };
    let constant = exact::constant(places).filter(|_| places.is_whole());
    let places = constant.and_then(|places| i16::try_from(places).ok());
    places
        .map(i32::from)
        .ok_or_else(|| unsupported(format!("{name} to a computed number of places")))
}

/// `floor` or `ceil`, which make a double of an integer.
fn to_whole(x: &Term, float: fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> Result<Term> {
    let x = if x.is_whole() { cast(x, &Float64)? } else { plain(x)? };
    rounded(&x, 0, float, divide)
}

/// `x` with `places` digits after the point, where a negative number clears some before it.
fn rounded(
    x: &Term,
    places: i32,
    float: fn(f64) -> f64,
    divide: fn(i128, i128) -> i128,
) -> Result<Term> {
    let Some((whole, scale)) = types::digits(&x.data_type) else {
        let factor = 10_f64.powf(places.abs().into());
        return unary(x, move |x| {
            let result = match places {
                0 => float(x),
                1.. => float(x * factor) / factor,
                _ => float(x / factor) * factor,
            };
            match result.is_finite() {
                true => result,
                false if places < 0 && x.is_finite() => 0.0,
                false => x,
            }
        });
    };
    let kept = places.clamp(0, scale.into()) as u8;
    let to: DataType = match types::is_integer(&x.data_type) {
        true => x.data_type.clone(),
        false => Decimal128(whole + scale, kept as i8),
    };
    let cleared = (-places).clamp(0, 39) as u8;
    let (divisor, factor) = (power(scale - kept + cleared), power(cleared));
    exact::unary(x, to, move |ticks| divide(ticks, divisor).checked_mul(factor))
}
