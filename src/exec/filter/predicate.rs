//! The conditions that prune, with SQL's rules for NULL and DuckDB's for NaN.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar};
use arrow::compute::kernels::cmp;
use arrow::compute::{and_kleene, cast, is_null, not, or_kleene};
use arrow::datatypes::{DataType, Float64Type};
use lance_temporal::summary::Bounds;

use super::literal::Typed;
use crate::exec::ColumnPath;
use crate::{Error, Result};

/// The most comparisons that one predicate puts each row to.
const MAX_TESTED: usize = 256;

/// How a column compares with a constant. `<>` is the negation of `Equal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// The comparison that says the same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal => Self::Equal,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub(crate) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// A condition on a relation's columns that is used to prune.
#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    /// `value` is one value of the column's type, and not NULL.
    Compare {
        column: ColumnPath,
        comparison: Comparison,
        value: ArrayRef,
    },
    /// The column equals, as a key, one of the values in these arrays.
    KeyIn(ColumnPath, Vec<ArrayRef>),
    IsNull(ColumnPath),
    /// Of a predicate on one column.
    Not(Box<Self>),
    /// Not empty.
    All(Vec<Self>),
    /// Not empty.
    Any(Vec<Self>),
}

impl Predicate {
    /// The comparison of a column with a constant, which may lie between two of its values.
    pub(super) fn compare(column: ColumnPath, comparison: Comparison, constant: &Typed) -> Self {
        use Comparison::*;
        let with = |comparison| Self::Compare {
            column: column.clone(),
            comparison,
            value: constant.value.clone(),
        };
        match comparison {
            _ if !constant.rounded_down => with(comparison),
            Less | LessOrEqual => with(LessOrEqual),
            Greater | GreaterOrEqual => with(Greater),
            // False for every value, and NULL for NULL.
            Equal => Self::All(vec![with(LessOrEqual), with(Greater)]),
        }
    }

    /// What a conjunction implies. It still holds without the parts that are not known.
    pub(super) fn all(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        Some(parts.flatten().collect::<Vec<_>>()).filter(|it| !it.is_empty()).map(Self::All)
    }

    /// What a disjunction implies, which is nothing unless all its parts are known.
    pub(super) fn any(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        parts.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()).map(Self::Any)
    }

    /// What it implies for another relation, in which `source` finds some of its columns.
    pub fn moved(&self, source: &dyn Fn(&ColumnPath) -> Option<ColumnPath>) -> Option<Self> {
        Some(match self {
            Self::Compare { column, comparison, value } => Self::Compare {
                column: source(column)?,
                comparison: *comparison,
                value: value.clone(),
            },
            Self::KeyIn(column, values) => Self::KeyIn(source(column)?, values.clone()),
            Self::IsNull(column) => Self::IsNull(source(column)?),
            Self::Not(inner) => Self::Not(Box::new(inner.moved(source)?)),
            Self::All(parts) => Self::all(parts.iter().map(|part| part.moved(source)))?,
            Self::Any(parts) => Self::any(parts.iter().map(|part| part.moved(source)))?,
        })
    }

    /// The comparisons and tests that it is made of.
    fn atoms(&self) -> Vec<&Self> {
        match self {
            Self::Not(inner) => inner.atoms(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::atoms).collect(),
            atom => vec![atom],
        }
    }

    /// The columns that it reads, each once.
    pub fn inputs(&self) -> Vec<ColumnPath> {
        let mut inputs = Vec::new();
        for atom in self.atoms() {
            if let Self::Compare { column, .. } | Self::KeyIn(column, _) | Self::IsNull(column) =
                atom
            {
                column.clone().place_in(&mut inputs);
            }
        }
        inputs
    }

    /// Whether testing each row is worth it. A long list only prunes blocks.
    pub fn is_cheap(&self) -> bool {
        let atoms = self.atoms();
        atoms.len() <= MAX_TESTED && !atoms.iter().any(|atom| matches!(atom, Self::KeyIn(..)))
    }

    /// Whether it is sure not to be true of a row that is NULL in every column.
    pub fn rejects_nulls(&self) -> bool {
        match self {
            Self::Compare { .. } | Self::KeyIn(..) | Self::Not(_) => true,
            Self::IsNull(_) => false,
            Self::All(parts) => parts.iter().any(Self::rejects_nulls),
            Self::Any(parts) => parts.iter().all(Self::rejects_nulls),
        }
    }

    /// Its truth in each row, if it is cheap, given the `values` of its `inputs`.
    pub(super) fn evaluate(
        &self,
        inputs: &[ColumnPath],
        values: &[ArrayRef],
    ) -> Result<BooleanArray> {
        let untestable = || Error::Internal("a predicate cannot be tested".into());
        let values_of = |column| {
            inputs
                .iter()
                .position(|input| input == column)
                .map(|at| &values[at])
                .ok_or_else(untestable)
        };
        Ok(match self {
            Self::Compare { column, comparison, value } => {
                compare(values_of(column)?, *comparison, value)?
            }
            Self::KeyIn(..) => return Err(untestable()),
            Self::IsNull(column) => is_null(values_of(column)?)?,
            Self::Not(inner) => not(&inner.evaluate(inputs, values)?)?,
            Self::All(parts) | Self::Any(parts) => {
                let combine = if matches!(self, Self::All(_)) { and_kleene } else { or_kleene };
                let mut result = parts[0].evaluate(inputs, values)?;
                for part in &parts[1..] {
                    result = combine(&result, &part.evaluate(inputs, values)?)?;
                }
                result
            }
        })
    }

    /// What `predicates` demand of a time column and of some keys, which follow it in `columns`.
    pub fn bounds(predicates: &[Self], columns: &[ColumnPath]) -> Result<Bounds> {
        let mut bounds = Bounds::new(columns.len() - 1);
        for predicate in predicates {
            if let Self::Compare { column, comparison, value } = predicate.without_nan()
                && *column == columns[0]
            {
                let end = |open: Ordering| (!comparison.holds(open)).then_some(value.as_ref());
                bounds.time_between(end(Ordering::Less), end(Ordering::Greater))?;
            }
            for (position, key) in columns[1..].iter().enumerate() {
                // A NaN key has no span, though a filter can ask for it.
                if let Some(values) = predicate.allowed_values(key)
                    && values.iter().all(|value| !value.data_type().is_floating())
                {
                    bounds.key_in(position, &values)?;
                }
            }
        }
        Ok(bounds)
    }

    /// The bound in "a bound, or NaN". A summary never rules out a zone that has a NaN time.
    fn without_nan(&self) -> &Self {
        let Self::Any(parts) = self else { return self };
        match &parts[..] {
            [bound, other] if other.asks_for_nan() && bound.inputs() == other.inputs() => bound,
            _ => self,
        }
    }

    fn asks_for_nan(&self) -> bool {
        match self {
            Self::All(parts) if parts.len() == 1 => parts[0].asks_for_nan(),
            Self::Compare { comparison: Comparison::Equal, value, .. } => {
                let is_nan =
                    |value: ArrayRef| value.as_primitive::<Float64Type>().value(0).is_nan();
                value.data_type().is_floating() && cast(value, &DataType::Float64).is_ok_and(is_nan)
            }
            _ => false,
        }
    }

    /// The values of which `key` must have one, if this says nothing but that.
    fn allowed_values(&self, key: &ColumnPath) -> Option<Vec<ArrayRef>> {
        match self {
            Self::Compare { column, comparison: Comparison::Equal, value } => {
                (column == key).then(|| vec![value.clone()])
            }
            Self::KeyIn(column, values) => (column == key).then(|| values.clone()),
            Self::Any(parts) => {
                let parts = parts.iter().map(|part| part.allowed_values(key));
                Some(parts.collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }
}

fn compare(column: &ArrayRef, comparison: Comparison, value: &ArrayRef) -> Result<BooleanArray> {
    if value.data_type().is_floating() {
        // Arrow's total order tells the two zeros apart and puts some NaNs first.
        let (column, value) = (cast(column, &DataType::Float64)?, cast(value, &DataType::Float64)?);
        let value = value.as_primitive::<Float64Type>().value(0);
        let order =
            |x: f64| x.partial_cmp(&value).unwrap_or_else(|| x.is_nan().cmp(&value.is_nan()));
        let column = column.as_primitive::<Float64Type>();
        return Ok(BooleanArray::from_unary(column, |x| comparison.holds(order(x))));
    }
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
    };
    Ok(kernel(column, &Scalar::new(value))?)
}
