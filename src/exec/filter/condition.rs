//! A `WHERE` clause as an engine hands it over, and the part of it that can be tested early.

use super::literal::Literal;
use super::parse::Binder;
use super::predicate::{Comparison, Predicate};
use crate::base::options::Value;

/// A condition on a plan's columns, with SQL's rules for NULL.
///
/// Floats compare as in DuckDB and Spark: the two zeros are equal, and NaN is the largest value
/// and equal to itself. Text compares by its bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// A column against a constant. Beside a float column the constant is rounded to its type;
    /// every other comparison is exact.
    Compare {
        column: String,
        comparison: Comparison,
        value: Value,
    },
    IsNull(String),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// Anything else. It may be true for any row.
    Unknown,
}

impl Condition {
    /// This condition, with all that it says of columns other than the `usable` ones unknown.
    pub(crate) fn only_on(&self, usable: &dyn Fn(&str) -> bool) -> Self {
        let each = |parts: &[Self]| parts.iter().map(|part| part.only_on(usable)).collect();
        match self {
            Self::Compare { column, .. } | Self::IsNull(column) if usable(column) => self.clone(),
            Self::Not(inner) => Self::Not(Box::new(inner.only_on(usable))),
            Self::All(parts) => Self::All(each(parts)),
            Self::Any(parts) => Self::Any(each(parts)),
            _ => Self::Unknown,
        }
    }

    /// Whether it says anything of a column.
    pub(crate) fn has_columns(&self) -> bool {
        match self {
            Self::Compare { .. } | Self::IsNull(_) => true,
            Self::Not(inner) => inner.has_columns(),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::has_columns),
            Self::Unknown => false,
        }
    }

    /// Its truth in every row whose column `name` is `text`, if that settles it.
    pub(crate) fn truth_given(&self, name: &str, text: &str) -> Option<bool> {
        match self {
            Self::Compare { column, comparison, value: Value::Text(value) } if column == name => {
                Some(comparison.holds(text.cmp(value)))
            }
            Self::IsNull(column) if column == name => Some(false),
            Self::Not(inner) => inner.truth_given(name, text).map(|truth| !truth),
            Self::All(parts) | Self::Any(parts) => {
                let decisive = matches!(self, Self::Any(_));
                let truths: Vec<_> =
                    parts.iter().map(|part| part.truth_given(name, text)).collect();
                if truths.contains(&Some(decisive)) {
                    return Some(decisive);
                }
                (!truths.contains(&None)).then_some(!decisive)
            }
            _ => None,
        }
    }

    /// A predicate that is true wherever this is, or, if `negated`, wherever this is false.
    fn implied(&self, negated: bool, binder: &mut Binder) -> Option<Predicate> {
        let signed = |inner| if negated { Predicate::Not(Box::new(inner)) } else { inner };
        match self {
            Self::Compare { column, comparison, value } => {
                let (literal, input) = (Literal::given(value)?, binder.named(column).ok()??);
                binder.compare_input(input, *comparison, &literal).map(signed)
            }
            Self::IsNull(column) => Some(signed(Predicate::IsNull(binder.named(column).ok()??))),
            Self::Not(inner) => inner.implied(!negated, binder),
            Self::All(parts) | Self::Any(parts) => {
                let implied = parts.iter().map(|part| part.implied(negated, binder));
                let some = |parts: Vec<_>| Some(parts).filter(|parts| !parts.is_empty());
                // A conjunction still holds without some of its parts, unlike a disjunction.
                if matches!(self, Self::All(_)) != negated {
                    some(implied.flatten().collect()).map(Predicate::All)
                } else {
                    some(implied.collect::<Option<_>>()?).map(Predicate::Any)
                }
            }
            Self::Unknown => None,
        }
    }
}

/// Predicates that each row passes for which all `conditions` are true. None is a conjunction.
pub(super) fn bind(conditions: &[Condition], binder: &mut Binder) -> Vec<Predicate> {
    let mut pending: Vec<_> =
        conditions.iter().rev().filter_map(|it| it.implied(false, binder)).collect();
    let mut conjuncts = Vec::new();
    while let Some(predicate) = pending.pop() {
        match predicate {
            Predicate::All(parts) => pending.extend(parts.into_iter().rev()),
            other => conjuncts.push(other),
        }
    }
    conjuncts
}
