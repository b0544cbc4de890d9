//! `AND`, `OR`, `NOT`, tests for NULL, and choices among values.
//!
//! An operand that has no value in some row, such as a division by zero, is an error only if the
//! other operands leave that row undecided.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, interleave, is_not_null, or_kleene};
use arrow::datatypes::DataType::{Boolean, Null};
use datafusion::physical_expr::expressions::{IsNullExpr, NotExpr};

use super::cast::{cast, unified};
use super::term::{Term, place, spread};
use super::{compare, types};
use crate::base::options::Value;
use crate::exec::filter::{Comparison, Condition};
use crate::{Error, Result};

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("AND", _) => all(arguments)?,
        ("OR", _) => any(arguments)?,
        ("NOT", [operand]) => not(operand)?,
        ("IS NULL", [operand]) => is_null(operand)?,
        ("is_valid", [operand]) => not(&is_null(operand)?)?,
        ("IS TRUE", [operand]) => is_true(&condition(operand)?)?,
        ("IS FALSE", [operand]) => is_true(&not(operand)?)?,
        ("CASE", [_, _, _, ..]) | ("if", [_, _, _]) => case(arguments)?,
        ("CASE OF", [operand, branches @ ..]) => {
            operand.check_repeatable("WHEN")?;
            let mut branches = branches.to_vec();
            for branch in branches.chunks_exact_mut(2) {
                branch[0] = compare::equal(operand, &branch[0])?;
            }
            case(&branches)?
        }
        ("coalesce", [_, ..]) | ("ifnull" | "nvl", [_, _]) => coalesce(arguments)?,
        ("nullif", [value, other]) => {
            value.check_repeatable("nullif")?;
            case(&[compare::equal(value, other)?, Term::null(&Null), value.clone()])?
        }
        _ => return Ok(None),
    }))
}

/// `term` where a truth value is needed.
pub(super) fn condition(term: &Term) -> Result<Term> {
    if !term.is(|it| *it == Boolean) {
        let problem = format!("is of type {}", types::name(&term.data_type));
        return Err(Error::invalid("a condition", problem, "compare it with a value"));
    }
    let cast = cast(term, &Boolean)?;
    Ok(match &cast.column {
        Some(column) => {
            let (column, value) = (column.to_string(), Value::Bool(true));
            cast.implying(Condition::Compare { column, comparison: Comparison::Equal, value })
        }
        None => cast,
    })
}

pub(super) fn not(operand: &Term) -> Result<Term> {
    let operand = condition(operand)?;
    let implied = Condition::Not(Box::new(operand.implied()));
    let negation = Arc::new(NotExpr::new(operand.physical()));
    Ok(Term::computed(negation, Boolean, &[operand])?.implying(implied))
}

pub(super) fn is_null(operand: &Term) -> Result<Term> {
    let implied = operand.column.as_ref().map(|column| Condition::IsNull(column.to_string()));
    let test = Arc::new(IsNullExpr::new(operand.physical()));
    let term = Term::computed(test, Boolean, std::slice::from_ref(operand))?;
    Ok(term.implying(implied.unwrap_or(Condition::Unknown)))
}

fn is_true(operand: &Term) -> Result<Term> {
    Term::apply(std::slice::from_ref(operand), Boolean, |arrays| {
        Ok(Arc::new(BooleanArray::new(having(arrays[0].as_boolean(), true), None)))
    })
}

/// The rows that have the value `truth`.
fn having(values: &BooleanArray, truth: bool) -> BooleanBuffer {
    let bits = if truth { values.values().clone() } else { !values.values() };
    values.nulls().map_or(bits.clone(), |valid| &bits & valid.inner())
}

pub(super) fn all(parts: &[Term]) -> Result<Term> {
    connect(parts, true, |known| !&having(known, false))
}

/// Like [`all`], where NULL is as good as false and so decides a row too.
pub(super) fn all_true(parts: &[Term]) -> Result<Term> {
    connect(parts, true, |known| having(known, true))
}

pub(super) fn any(parts: &[Term]) -> Result<Term> {
    connect(parts, false, |known| !&having(known, true))
}

fn connect(
    parts: &[Term],
    is_and: bool,
    undecided: fn(&BooleanArray) -> BooleanBuffer,
) -> Result<Term> {
    let parts = parts.iter().map(condition).collect::<Result<Vec<_>>>()?;
    match &parts[..] {
        [] => return Ok(Term::constant(Arc::new(BooleanArray::from(vec![is_and])))),
        [only] => return Ok(only.clone()),
        _ => {}
    }
    let implied = parts.iter().map(Term::implied).collect();
    let term = Term::guarding(&parts, Boolean, move |parts, batch| {
        let rows = batch.num_rows();
        let combine = |known: &BooleanArray, part: ArrayRef| {
            let kernel = if is_and { and_kleene } else { or_kleene };
            Result::<_>::Ok(kernel(known, spread(&part, rows)?.as_boolean())?)
        };
        let start = if is_and { BooleanBuffer::new_set } else { BooleanBuffer::new_unset };
        let (mut known, mut failed) = (BooleanArray::new(start(rows), None), Vec::new());
        for part in parts {
            if undecided(&known).count_set_bits() == 0 {
                break;
            }
            match part.attempt(batch) {
                Some(values) => known = combine(&known, values)?,
                None => failed.push(part),
            }
        }
        for part in failed {
            known = combine(&known, part.values_in(batch, &undecided(&known))?)?;
        }
        Ok(Arc::new(known))
    })?;
    Ok(term.implying(if is_and { Condition::All(implied) } else { Condition::Any(implied) }))
}

pub(super) fn coalesce(arguments: &[Term]) -> Result<Term> {
    let (values, data_type) = unified(arguments)?;
    Term::guarding(&values, data_type, |values, batch| choose(values.chunks(1), batch))
}

/// `arguments` are pairs of a condition and a value, and then the value for all other rows.
pub(super) fn case(arguments: &[Term]) -> Result<Term> {
    // DuckDB settles the type starting from the last value.
    let mut values: Vec<_> = arguments.chunks(2).filter_map(<[_]>::last).cloned().collect();
    values.rotate_right(1);
    let (mut values, data_type) = unified(&values)?;
    values.rotate_left(1);
    let mut operands = Vec::new();
    for (branch, value) in arguments.chunks(2).zip(values) {
        if let [when, _] = branch {
            operands.push(condition(when)?);
        }
        operands.push(value);
    }
    Term::guarding(&operands, data_type, |operands, batch| choose(operands.chunks(2), batch))
}

/// Each row's value from the first of `branches` that takes it. A condition and a value take the
/// rows where the condition is true, a value alone those where it is not NULL, and the last all.
fn choose(mut branches: std::slice::Chunks<Term>, batch: &RecordBatch) -> Result<ArrayRef> {
    let rows = batch.num_rows();
    let values = |term: &Term, selected: &BooleanBuffer| {
        term.attempt(batch).map_or_else(|| term.values_in(batch, selected), Ok)
    };
    let (mut open, mut picks) = (BooleanBuffer::new_set(rows), vec![(0, 0); rows]);
    let mut results: Vec<ArrayRef> = Vec::new();
    while open.count_set_bits() > 0
        && let Some(branch) = branches.next()
    {
        let first = values(&branch[0], &open)?;
        let taken = match branch {
            [_, _] => &open & &having(spread(&first, rows)?.as_boolean(), true),
            _ if branches.len() == 0 => open.clone(),
            _ => &open & is_not_null(&spread(&first, rows)?)?.values(),
        };
        if taken.count_set_bits() > 0 {
            let result = branch.get(1).map_or(Ok(first), |value| values(value, &taken))?;
            taken.set_indices().for_each(|row| picks[row] = (results.len(), place(&result, row)));
            results.push(result);
            open = &open & &!&taken;
        }
    }
    Ok(interleave(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
}
