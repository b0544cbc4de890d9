//! The filters that we evaluate ourselves, with SQL's rules for NULL and DuckDB's for NaN.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{and_kleene, cast, is_null, not, or_kleene};
use arrow::datatypes::{DataType, Float64Type};
use lance_temporal::summary::Bounds;

use super::literal::Typed;
use crate::store::read::{EventColumns, Input};
use crate::{Error, Result};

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

/// A condition on a filter's inputs, which it names by their index.
#[derive(Clone, Debug)]
pub(super) enum Predicate {
    /// `value` is one value of the input's type, and not NULL.
    Compare {
        input: usize,
        comparison: Comparison,
        value: ArrayRef,
    },
    IsNull(usize),
    Not(Box<Self>),
    /// Not empty.
    All(Vec<Self>),
    /// Not empty.
    Any(Vec<Self>),
}

impl Predicate {
    /// The comparison of an input with a constant, which may lie between two of its values.
    pub fn compare(input: usize, comparison: Comparison, constant: &Typed) -> Self {
        use Comparison::*;
        let with = |comparison| Self::Compare { input, comparison, value: constant.value.clone() };
        match comparison {
            _ if !constant.rounded_down => with(comparison),
            Less | LessOrEqual => with(LessOrEqual),
            Greater | GreaterOrEqual => with(Greater),
            // False for every value, and NULL for NULL.
            Equal => Self::All(vec![with(LessOrEqual), with(Greater)]),
        }
    }

    /// The inputs that it reads, some perhaps more than once.
    pub fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Compare { input, .. } | Self::IsNull(input) => vec![*input],
            Self::Not(inner) => inner.inputs(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::inputs).collect(),
        }
    }

    /// The rows for which it is true, given the `values` of its inputs.
    pub fn passing(&self, values: &[Option<ArrayRef>]) -> Result<BooleanBuffer> {
        let (truth, nulls) = self.evaluate(values)?.into_parts();
        Ok(nulls.map_or(truth.clone(), |nulls| &truth & nulls.inner()))
    }

    fn evaluate(&self, values: &[Option<ArrayRef>]) -> Result<BooleanArray> {
        let column = |input: usize| {
            values[input]
                .as_ref()
                .ok_or_else(|| Error::Internal("a filter's input was not read".into()))
        };
        Ok(match self {
            Self::Compare { input, comparison, value } => {
                compare(column(*input)?, *comparison, value)?
            }
            Self::IsNull(input) => is_null(column(*input)?)?,
            Self::Not(inner) => not(&inner.evaluate(values)?)?,
            Self::All(parts) | Self::Any(parts) => {
                let combine = if matches!(self, Self::All(_)) { and_kleene } else { or_kleene };
                let mut result = parts[0].evaluate(values)?;
                for part in &parts[1..] {
                    result = combine(&result, &part.evaluate(values)?)?;
                }
                result
            }
        })
    }

    /// Adds to `bounds` what this demands of `columns`.
    pub fn restrict(
        &self,
        bounds: &mut Bounds,
        inputs: &[Input],
        columns: &EventColumns,
    ) -> Result<()> {
        // A summary never rules out a zone that has a NaN time.
        let bound = match self {
            Self::Any(parts) => match &parts[..] {
                [bound, other] if other.nan_input().is_some_and(|it| bound.inputs() == [it]) => {
                    bound
                }
                _ => self,
            },
            _ => self,
        };
        if let Self::Compare { input, comparison, value } = bound
            && inputs[*input].field_id == columns.time.field_id
        {
            let end = |open: Ordering| (!comparison.holds(open)).then_some(value.as_ref());
            bounds.time_between(end(Ordering::Less), end(Ordering::Greater))?;
        }
        for (position, key) in columns.keys.iter().enumerate() {
            // A NaN key has no span, though a filter can ask for it.
            if let Some(values) = self.allowed_values(inputs, key.field_id)
                && values.iter().all(|value| !value.data_type().is_floating())
            {
                bounds.key_in(position, &values)?;
            }
        }
        Ok(())
    }

    /// The input that must be NaN, if this says nothing but that.
    fn nan_input(&self) -> Option<usize> {
        match self {
            Self::All(parts) if parts.len() == 1 => parts[0].nan_input(),
            Self::Compare { input, comparison: Comparison::Equal, value }
                if value.data_type().is_floating() =>
            {
                let value = cast(value, &DataType::Float64).ok()?;
                value.as_primitive::<Float64Type>().value(0).is_nan().then_some(*input)
            }
            _ => None,
        }
    }

    /// The values of which a field must have one, if this says nothing but that.
    fn allowed_values(&self, inputs: &[Input], field_id: i32) -> Option<Vec<ArrayRef>> {
        match self {
            Self::Compare { input, comparison: Comparison::Equal, value } => {
                (inputs[*input].field_id == field_id).then(|| vec![value.clone()])
            }
            Self::Any(parts) => {
                let parts = parts.iter().map(|part| part.allowed_values(inputs, field_id));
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
