//! A `WHERE` clause as an engine hands it over, and the part of it that can be tested early.

use super::literal::Literal;
use super::predicate::{Comparison, Predicate};
use crate::base::options::Value;
use crate::exec::Relation;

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
    fn implied(&self, negated: bool, relation: &Relation) -> Option<Predicate> {
        let signed = |inner| if negated { Predicate::Not(Box::new(inner)) } else { inner };
        // Testing a blob would read it twice.
        let input = |name: &str| {
            let input = relation.input(name).ok()?;
            let stored = &relation.columns()[input.path.index].stored;
            stored.as_ref().is_none_or(|column| !column.has_blobs).then_some(input)
        };
        match self {
            Self::Compare { column, comparison, value } => {
                let input = input(column)?;
                let constant = Literal::given(value)?.typed(&input.data_type)?;
                Some(signed(Predicate::compare(input.path, *comparison, &constant)))
            }
            Self::IsNull(column) => Some(signed(Predicate::IsNull(input(column)?.path))),
            Self::Not(inner) => inner.implied(!negated, relation),
            Self::All(parts) | Self::Any(parts) => {
                let implied = parts.iter().map(|part| part.implied(negated, relation));
                match matches!(self, Self::All(_)) != negated {
                    true => Predicate::all(implied),
                    false => Predicate::any(implied),
                }
            }
            Self::Unknown => None,
        }
    }
}

impl Predicate {
    /// Predicates that each row of `relation` passes for which all `conditions` are true. None is
    /// a conjunction.
    pub fn implied_by(conditions: &[Condition], relation: &Relation) -> Vec<Self> {
        let mut pending: Vec<_> =
            conditions.iter().rev().filter_map(|it| it.implied(false, relation)).collect();
        let mut conjuncts = Vec::new();
        while let Some(predicate) = pending.pop() {
            match predicate {
                Self::All(parts) => pending.extend(parts.into_iter().rev()),
                other => conjuncts.push(other),
            }
        }
        conjuncts
    }
}
