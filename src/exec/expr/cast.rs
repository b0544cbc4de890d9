//! Casts, with DuckDB's rounding.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array, new_null_array};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    TimeUnit,
};
use arrow::util::display::array_value_to_string;

use super::exact::{self, NANOS_PER_DAY, from_ticks, ticks};
use super::nested::Lists;
use super::term::Term;
use super::types::{self, NANOSECONDS, is_blob, name};
use super::{excerpt, literal, unsupported};
use crate::{Error, Result};

/// `CAST(term AS to)`. A text as written keeps nanoseconds or months that `to` has no room for.
pub(super) fn cast(term: &Term, to: &DataType) -> Result<Term> {
    match term.as_text().filter(|_| term.is_literal) {
        Some(text) => cast_or(term, &literal::roomy(text, to), false),
        None => cast_or(term, to, false),
    }
}

/// `CAST`, or with `is_try`, `TRY_CAST`.
pub(super) fn cast_or(term: &Term, to: &DataType, is_try: bool) -> Result<Term> {
    if term.data_type == *to {
        let mut same = term.clone();
        same.is_literal = false;
        return Ok(same);
    }
    if let Some(value) = term.as_constant() {
        return Ok(Term::constant(convert(value, to, is_try)?));
    }
    convert(&new_empty_array(&term.data_type), to, is_try)?;
    let to = to.clone();
    Term::apply(std::slice::from_ref(term), to.clone(), move |it| convert(&it[0], &to, is_try))
}

pub(super) fn cast_all(terms: &[Term], to: &DataType) -> Result<Vec<Term>> {
    terms.iter().map(|term| cast_or(term, to, false)).collect()
}

/// `terms` with each text as written cast to the type of the others, and the type of them all.
pub(super) fn aligned(terms: &[Term]) -> Result<(Vec<Term>, DataType)> {
    let is_text = |term: &Term| term.is_literal && term.data_type == Utf8;
    let others = types::common_of(terms.iter().filter(|term| !is_text(term)))?;
    let typed = terms.iter().map(|term| match &others {
        Null | Utf8 => Ok(term.clone()),
        _ if is_text(term) => cast(term, &others),
        _ => Ok(term.clone()),
    });
    let typed = typed.collect::<Result<Vec<_>>>()?;
    let common = types::common_of(&typed)?;
    Ok((typed, common))
}

/// `terms`, all in one type.
pub(super) fn unified(terms: &[Term]) -> Result<(Vec<Term>, DataType)> {
    let (terms, common) = aligned(terms)?;
    Ok((cast_all(&terms, &common)?, common))
}

/// The values of `array` in `to`. One that has none there is NULL if `is_try`, else an error.
pub(super) fn convert(array: &ArrayRef, to: &DataType, is_try: bool) -> Result<ArrayRef> {
    let converted = convert_or_null(array, to, is_try)?;
    if !is_try
        && converted.null_count() > array.logical_null_count()
        && let Some(row) = (0..array.len()).find(|&at| array.is_valid(at) && converted.is_null(at))
    {
        let value = format!("the value '{}'", excerpt(&array_value_to_string(array, row)?));
        let problem = format!("cannot be cast from {} to {}", name(array.data_type()), name(to));
        return Err(Error::invalid(value, problem, "correct it, or use TRY_CAST to get NULL"));
    }
    Ok(converted)
}

fn convert_or_null(array: &ArrayRef, to: &DataType, is_try: bool) -> Result<ArrayRef> {
    let from = array.data_type();
    let refused = || unsupported(format!("a cast from {} to {}", name(from), name(to)));
    let through = |step: &DataType| convert_or_null(&convert(array, step, is_try)?, to, is_try);
    let map = |function: &dyn Fn(i128) -> Option<i128>| {
        from_ticks(&ticks(array)?.unary_opt(function), to)
    };
    Ok(match (from, to) {
        _ if from == to => array.clone(),
        (Null, _) => new_null_array(to, array.len()),
        (Utf8, _) => literal::parsed(array.as_string(), to)?.ok_or_else(refused)?,
        (_, Utf8) => literal::printed(array)?.ok_or_else(refused)?,
        (&NANOSECONDS, Int64) => exact::retyped(array, to)?,
        (&NANOSECONDS, _) if to.is_numeric() => through(&Int64)?,
        (Boolean, Int8) => arrow_cast(array, to)?,
        (Boolean, _) if to.is_numeric() => through(&Int8)?,
        (Float64, Boolean) => {
            Arc::new(BooleanArray::from_unary(array.as_primitive::<Float64Type>(), |x| x != 0.0))
        }
        (_, Boolean) if from.is_numeric() => through(&Float64)?,
        (Decimal256(..), _) | (_, Decimal256(..)) if from.is_numeric() && to.is_numeric() => {
            arrow_cast(array, to)?
        }
        (Float32, Float64) => {
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float64Type>(f64::from))
        }
        (Float32, _) if to.is_numeric() => through(&Float64)?,
        (Float64, Float32) => {
            let narrow = |x: f64| Some(x as f32).filter(|it| it.is_finite() == x.is_finite());
            Arc::new(array.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(narrow))
        }
        (Float64, _) => {
            let scale = exact::power(types::digits(to).ok_or_else(refused)?.1) as f64;
            let round = if types::is_integer(to) { f64::round_ties_even } else { f64::round };
            let floats = array.as_primitive::<Float64Type>();
            from_ticks(&floats.unary_opt(|x| whole(round(x * scale))), to)?
        }
        _ if from.is_integer() && (to.is_integer() || to.is_floating()) => arrow_cast(array, to)?,
        (Decimal128(_, scale), Float32 | Float64) => decimals_as_floats(array, *scale as u8, to),
        (Timestamp(unit, _), Timestamp(same, _)) if unit == same => exact::retyped(array, to)?,
        (Timestamp(..), Time64(_)) => {
            let micros = convert(array, &types::TIMESTAMP, is_try)?;
            from_ticks(&ticks(&micros)?.unary(|it| it.rem_euclid(NANOS_PER_DAY / 1000)), to)?
        }
        (Timestamp(TimeUnit::Nanosecond, _), Date32) => through(&types::TIMESTAMP)?,
        (Timestamp(..) | Date64, Date32) => {
            let (_, per_day) = exact::ratio(from, to).ok_or_else(refused)?;
            map(&|ticks| Some(ticks.div_euclid(per_day)))?
        }
        (Duration(_), Interval(_)) => {
            let tick = exact::nanos(from).ok_or_else(refused)?;
            let interval = |ticks: i128| literal::interval_of(0, ticks * tick);
            Arc::new(ticks(array)?.unary_opt::<_, IntervalMonthDayNanoType>(interval))
        }
        // A month is as long as 30 days when intervals are compared.
        (Interval(_), Duration(_)) => {
            let tick = exact::nanos(to).ok_or_else(refused)?;
            let length = |it: IntervalMonthDayNano| {
                let days = i128::from(it.months) * 30 + i128::from(it.days);
                (days * NANOS_PER_DAY + i128::from(it.nanoseconds)) / tick
            };
            from_ticks(&array.as_primitive::<IntervalMonthDayNanoType>().unary(length), to)?
        }
        _ if is_blob(from) && is_blob(to) => arrow_cast(array, to)?,
        (_, List(element) | FixedSizeList(element, _)) if types::element(from).is_some() => {
            let lists = Lists::of(array)?;
            let elements = convert(&lists.elements()?, element.data_type(), is_try)?;
            arrow_cast(&lists.with_elements(elements)?, to)?
        }
        _ => match exact::ratio(from, to).ok_or_else(refused)? {
            (factor, 1) => map(&|ticks| ticks.checked_mul(factor))?,
            (_, divisor) => map(&|ticks| Some(exact::divide_rounding(ticks, divisor)))?,
        },
    })
}

/// A float without a fraction as an integer, if there is one that large.
pub(super) fn whole(float: f64) -> Option<i128> {
    (float.abs() < i128::MAX as f64).then_some(float as i128)
}

/// The nearest floats. One division gives them where both of its operands are exact.
fn decimals_as_floats(array: &ArrayRef, scale: u8, to: &DataType) -> ArrayRef {
    let (decimals, one) = (array.as_primitive::<Decimal128Type>(), exact::power(scale));
    let fives = 5_u128.saturating_pow(scale.into());
    let is_exact = |ticks: i128, bits: u32| ticks.unsigned_abs().max(fives) <= 1 << bits;
    if *to == Float32 {
        return Arc::new(decimals.unary::<_, Float32Type>(|ticks| match ticks {
            _ if is_exact(ticks, f32::MANTISSA_DIGITS) => ticks as f32 / one as f32,
            _ => format!("{ticks}e-{scale}").parse().unwrap_or(f32::NAN),
        }));
    }
    Arc::new(decimals.unary::<_, Float64Type>(|ticks| match ticks {
        _ if scale == 0 || is_exact(ticks, f64::MANTISSA_DIGITS) => ticks as f64 / one as f64,
        _ => format!("{ticks}e-{scale}").parse().unwrap_or(f64::NAN),
    }))
}
