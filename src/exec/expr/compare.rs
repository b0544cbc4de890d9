//! Comparisons and `IN`. NaN is the largest float and equals itself, and the two zeros are equal.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, DynComparator, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::{cmp, zip::zip};
use arrow::compute::{SortOptions, is_null};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type};
use lance_temporal::Decimal;

use super::cast::{aligned, cast_all, cast_or, convert, unified};
use super::nested::Lists;
use super::parse::IS_DISTINCT_FROM;
use super::term::{Term, pairwise, rows, spread};
use super::{exact, logic, types, unsupported};
use crate::Result;
use crate::base::options::Value;
use crate::exec::filter::Comparison::{self, *};
use crate::exec::filter::Condition;

/// Up to this many constants of an `IN` list are compared one by one; more are searched.
const FEW_ITEMS: usize = 4;

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    let ordered = |comparison| {
        let (terms, common) = aligned(arguments)?;
        compare(&terms[0], comparison, &terms[1], &common)
    };
    Ok(Some(match (name, arguments) {
        ("=", [left, right]) => equal(left, right)?,
        ("<", [_, _]) => ordered(Less)?,
        ("<=", [_, _]) => ordered(LessOrEqual)?,
        (">", [_, _]) => ordered(Greater)?,
        (">=", [_, _]) => ordered(GreaterOrEqual)?,
        (IS_DISTINCT_FROM, [_, _]) => distinct(arguments)?,
        ("BETWEEN", [value, _, _]) => {
            value.check_repeatable(name)?;
            let (terms, common) = aligned(arguments)?;
            let low = compare(&terms[0], GreaterOrEqual, &terms[1], &common)?;
            logic::all(&[low, compare(&terms[0], LessOrEqual, &terms[2], &common)?])?
        }
        ("IN", [value]) => Term::apply(std::slice::from_ref(value), Boolean, |arrays| {
            let never = BooleanBuffer::new_unset(arrays[0].len());
            Ok(Arc::new(BooleanArray::new(never, arrays[0].logical_nulls())))
        })?,
        ("IN", [_, ..]) => is_in(arguments)?,
        ("greatest", [_, ..]) => extreme(arguments, Greater)?,
        ("least", [_, ..]) => extreme(arguments, Less)?,
        _ => return Ok(None),
    }))
}

pub(super) fn equal(left: &Term, right: &Term) -> Result<Term> {
    is_in(&[left.clone(), right.clone()])
}

/// Like [`aligned`]. To test for equality, DuckDB also casts computed text to the others' type.
fn equatable(terms: &[Term]) -> Result<(Vec<Term>, DataType)> {
    let is_text = |term: &Term| term.data_type == Utf8;
    let others = types::common_of(terms.iter().filter(|term| !is_text(term)))?;
    let typed =
        terms.iter().map(|term| match is_text(term) && !term.is_literal && others != Null {
            true => cast_or(term, &others, false),
            false => Ok(term.clone()),
        });
    aligned(&typed.collect::<Result<Vec<_>>>()?)
}

/// The type in which values of `common` are put in order.
fn comparable(common: &DataType) -> Result<DataType> {
    match common {
        Null => Ok(Boolean),
        Interval(_) => Ok(types::INTERVAL),
        _ if !types::element(common).as_ref().unwrap_or(common).is_nested() => Ok(common.clone()),
        _ => Err(unsupported(format!("comparing values of type {}", types::name(common)))),
    }
}

fn compare(left: &Term, comparison: Comparison, right: &Term, common: &DataType) -> Result<Term> {
    if left.as_constant().is_some() && right.as_constant().is_none() {
        return compare(right, comparison.mirrored(), left, common);
    }
    if let Some((low, high)) = equal_ticks(&left.data_type, right, common)? {
        return match comparison {
            Less | GreaterOrEqual => with_ticks(left, comparison, low),
            LessOrEqual | Greater => with_ticks(left, comparison, high),
            Equal if low == high => with_ticks(left, Equal, low),
            Equal if low > high => with_ticks(left, Less, i128::MIN),
            Equal => logic::all(&[
                with_ticks(left, GreaterOrEqual, low)?,
                with_ticks(left, LessOrEqual, high)?,
            ]),
        };
    }
    let mut common = comparable(common)?;
    let right = cast_or(right, &common, false)?;
    // Staying with single precision changes nothing here, and lets the column be pruned by.
    if left.data_type == Float32 && float(&right).is_some_and(|it| f64::from(it as f32) == it) {
        common = Float32;
    }
    in_one_type(&cast_all(&[left.clone(), right], &common)?, comparison)
}

fn float(term: &Term) -> Option<f64> {
    let value = term.as_constant().filter(|it| it.data_type().is_floating())?;
    convert(value, &Float64, false).ok()?.as_primitive::<Float64Type>().iter().next()?
}

/// The lowest and the highest ticks of `data_type` that equal `constant` in the type `common`.
/// If none does, they are the next above it and the next below it.
fn equal_ticks(
    data_type: &DataType,
    constant: &Term,
    common: &DataType,
) -> Result<Option<(i128, i128)>> {
    if !common.is_floating() {
        let ratio = exact::ratio(&constant.data_type, data_type);
        return Ok(exact::constant(constant).zip(ratio).map(|(ticks, (factor, divisor))| {
            let ticks = ticks.saturating_mul(factor);
            let below = ticks.div_euclid(divisor);
            (below + i128::from(ticks % divisor != 0), below)
        }));
    }
    let (true, Some(range), Some(_)) =
        (data_type.is_integer(), exact::range(data_type), constant.as_constant())
    else {
        return Ok(None);
    };
    let Some(value) = float(&cast_or(constant, common, false)?) else { return Ok(None) };
    let rounded =
        |ticks: i128| if *common == Float32 { f64::from(ticks as f32) } else { ticks as f64 };
    let first = |is_past: &dyn Fn(f64) -> bool| {
        let (mut low, mut high) = (*range.start(), *range.end() + 1);
        while low < high {
            let middle = (low + high).div_euclid(2);
            (low, high) = if is_past(rounded(middle)) { (low, middle) } else { (middle + 1, high) };
        }
        low
    };
    Ok(Some((first(&|it| it >= value), first(&|it| it > value) - 1)))
}

/// Compares in the type of `left`, although that may be unable to hold `ticks`.
fn with_ticks(left: &Term, comparison: Comparison, ticks: i128) -> Result<Term> {
    let range = exact::range(&left.data_type).unwrap_or(ticks..=ticks);
    let (comparison, ticks) = match comparison {
        _ if range.contains(&ticks) => (comparison, ticks),
        _ if comparison.holds(0.cmp(&ticks)) => (LessOrEqual, *range.end()),
        _ => (Greater, *range.end()),
    };
    in_one_type(&[left.clone(), exact::constant_of(ticks, &left.data_type)?], comparison)
}

fn in_one_type(terms: &[Term], comparison: Comparison) -> Result<Term> {
    let term = Term::apply(terms, Boolean, move |it| Ok(Arc::new(compared(it, comparison)?)))?;
    Ok(term.implying(implied(&terms[0], comparison, &terms[1])))
}

/// The comparison as a condition, if it is one of a column with a constant of its type.
fn implied(left: &Term, comparison: Comparison, right: &Term) -> Condition {
    let value = || {
        let nanos = || exact::constant(right)?.checked_mul(exact::nanos(&right.data_type)?);
        Some(match &right.data_type {
            Boolean => Value::Bool(right.as_constant()?.as_boolean().iter().next()??),
            Utf8 => Value::Text(right.as_text()?.to_string()),
            Float32 | Float64 => {
                Value::Number(float(right).filter(|it| it.is_finite())?.to_string())
            }
            Duration(_) => Value::Interval { months: 0, days: 0, nanos: nanos()? },
            instant if types::is_instant(instant) => Value::Timestamp(nanos()?),
            number => {
                let scale = types::digits(number)?.1.into();
                Value::Number(Decimal { digits: exact::constant(right)?, scale }.to_string())
            }
        })
    };
    let compare = |column: &str| {
        Some(Condition::Compare { column: column.to_string(), comparison, value: value()? })
    };
    left.column.as_deref().and_then(compare).unwrap_or(Condition::Unknown)
}

/// Compares two arrays of one type.
fn compared(arrays: &[ArrayRef], comparison: Comparison) -> Result<BooleanArray> {
    let kernel = match (arrays[0].data_type(), comparison) {
        (Float32, _) => return floats::<Float32Type>(arrays, comparison),
        (Float64, _) => return floats::<Float64Type>(arrays, comparison),
        (list, _) if list.is_nested() => return lists(arrays, comparison),
        (_, Equal) => cmp::eq,
        (_, Less) => cmp::lt,
        (_, LessOrEqual) => cmp::lt_eq,
        (_, Greater) => cmp::gt,
        (_, GreaterOrEqual) => cmp::gt_eq,
    };
    Ok(pairwise(arrays, kernel)?)
}

fn floats<T: ArrowPrimitiveType<Native: PartialOrd>>(
    arrays: &[ArrayRef],
    comparison: Comparison,
) -> Result<BooleanArray> {
    fn each<T: ArrowPrimitiveType>(
        arrays: &[ArrayRef],
        test: impl Fn(T::Native, T::Native) -> bool,
    ) -> Result<BooleanArray> {
        let left = spread(&arrays[0], rows(arrays))?;
        let (left, right) = (left.as_primitive::<T>(), arrays[1].as_primitive::<T>());
        Ok(match right.values()[..] {
            [_] if right.is_null(0) => BooleanArray::new_null(left.len()),
            [right] => BooleanArray::from_unary(left, |left| test(left, right)),
            _ => BooleanArray::from_binary(left, right, test),
        })
    }
    let is_nan = |x: T::Native| x.partial_cmp(&x).is_none();
    match comparison {
        Equal => each::<T>(arrays, |a, b| (a == b) | (is_nan(a) & is_nan(b))),
        Less => each::<T>(arrays, |a, b| (a < b) | (!is_nan(a) & is_nan(b))),
        LessOrEqual => each::<T>(arrays, |a, b| (a <= b) | is_nan(b)),
        Greater => each::<T>(arrays, |a, b| (a > b) | (is_nan(a) & !is_nan(b))),
        GreaterOrEqual => each::<T>(arrays, |a, b| (a >= b) | is_nan(a)),
    }
}

fn lists(arrays: &[ArrayRef], comparison: Comparison) -> Result<BooleanArray> {
    let (left, right) = (Lists::of(&arrays[0])?, Lists::of(&arrays[1])?);
    let order = order(&left.elements()?, &right.elements()?)?;
    let truths = (0..rows(arrays)).map(|row| {
        let (left, right) = (left.range(row)?, right.range(row)?);
        let by_length = left.len().cmp(&right.len());
        let differing = left.zip(right).map(|(a, b)| order(a, b)).find(|order| order.is_ne());
        Some(comparison.holds(differing.unwrap_or(by_length)))
    });
    Ok(truths.collect())
}

/// Orders a value of `left` against one of `right`, which has its type. NULL is the largest.
pub(super) fn order(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    let options = SortOptions { descending: false, nulls_first: false };
    Ok(make_comparator(&normalized(left)?, &normalized(right)?, options)?)
}

/// Floats with one zero and one NaN, so that Arrow's order of their bits is ours.
fn normalized(array: &ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_floating() {
        return Ok(array.clone());
    }
    let doubles = convert(array, &Float64, false)?;
    let one = |x: f64| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 };
    Ok(Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(one)))
}

pub(super) fn distinct(terms: &[Term]) -> Result<Term> {
    let (terms, common) = equatable(terms)?;
    Term::apply(&cast_all(&terms, &comparable(&common)?)?, Boolean, |arrays| {
        let nulls = |at: usize| Result::<_>::Ok(is_null(&spread(&arrays[at], rows(arrays))?)?);
        let (left, right, equal) = (nulls(0)?, nulls(1)?, compared(arrays, Equal)?);
        let (one, both) = (left.values() | right.values(), left.values() & right.values());
        Ok(Arc::new(BooleanArray::new(!&(&(equal.values() & &!&one) | &both), None)))
    })
}

/// Whether the first of `terms` equals one of the others.
fn is_in(terms: &[Term]) -> Result<Term> {
    let (terms, common) = equatable(terms)?;
    let (value, items) = (&terms[0], &terms[1..]);
    if items.len() > 1 {
        value.check_repeatable("IN")?;
    }
    let is_searched = |item: &&Term| {
        let is_value = item.as_constant().is_some_and(|it| it.logical_null_count() == 0);
        is_value && items.len() > FEW_ITEMS && !common.is_nested()
    };
    let (searched, others): (Vec<_>, Vec<_>) = items.iter().partition(is_searched);
    let parts = others.into_iter().map(|item| compare(value, Equal, item, &common));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    if !searched.is_empty() {
        parts.push(search(value, &searched, &common)?);
    }
    logic::any(&parts)
}

/// Whether `value` is among `constants`, none of which is NULL.
fn search(value: &Term, constants: &[&Term], common: &DataType) -> Result<Term> {
    let own = &value.data_type;
    let is_exact = exact::ratio(common, own).is_some();
    let to = if is_exact { own.clone() } else { comparable(common)? };
    let (value, mut items) = (cast_or(value, &to, false)?, Vec::new());
    for constant in constants {
        match equal_ticks(own, constant, common)?.filter(|_| is_exact) {
            None => items.push(cast_or(constant, &to, false)?),
            Some((low, high)) if low == high && exact::holds(own, low) => {
                items.push(exact::constant_of(low, own)?)
            }
            Some(_) => {}
        }
    }
    if items.is_empty() {
        return with_ticks(&value, Less, i128::MIN);
    }
    let implied = Condition::Any(items.iter().map(|item| implied(&value, Equal, item)).collect());
    let items: Vec<&dyn Array> =
        items.iter().filter_map(Term::as_constant).map(AsRef::as_ref).collect();
    let sorted = arrow::compute::sort(&normalized(&arrow::compute::concat(&items)?)?, None)?;
    let term = Term::apply(&[value], Boolean, move |arrays| {
        let (values, order) = (&arrays[0], order(&sorted, &arrays[0])?);
        let is_found = |row: usize| {
            let (mut low, mut high) = (0, sorted.len());
            while low < high {
                let middle = low.midpoint(high);
                match order(middle, row) {
                    Ordering::Less => low = middle + 1,
                    Ordering::Equal => return true,
                    Ordering::Greater => high = middle,
                }
            }
            false
        };
        let found = BooleanBuffer::collect_bool(values.len(), is_found);
        Ok(Arc::new(BooleanArray::new(found, values.logical_nulls())))
    })?;
    Ok(term.implying(implied))
}

/// `greatest` or `least`, which pass over NULL.
fn extreme(terms: &[Term], beats: Comparison) -> Result<Term> {
    let (terms, common) = unified(terms)?;
    let order = comparable(&common)?;
    Term::apply(&terms, common, move |arrays| {
        let mut best = spread(&arrays[0], rows(arrays))?;
        for next in &arrays[1..] {
            let next = spread(next, best.len())?;
            let pair = [convert(&next, &order, false)?, convert(&best, &order, false)?];
            let (wins, valid) = compared(&pair, beats)?.into_parts();
            let wins = valid.as_ref().map(NullBuffer::inner).map_or(wins.clone(), |it| &wins & it);
            best = zip(&BooleanArray::new(&wins | is_null(&best)?.values(), None), &next, &best)?;
        }
        Ok(best)
    })
}
