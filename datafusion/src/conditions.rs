//! DataFusion's filters as conditions that narrow a plan.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use lance_group::options::Value;
use lance_group::{Comparison, Condition};

/// What `filter` says in the forms that a plan knows.
pub fn condition(filter: &Expr) -> Condition {
    known(filter).unwrap_or(Condition::Unknown)
}

fn known(filter: &Expr) -> Option<Condition> {
    let not = |negated: bool, inner| if negated { Condition::Not(Box::new(inner)) } else { inner };
    Some(match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => Condition::All(vec![condition(left), condition(right)]),
            Operator::Or => Condition::Any(vec![condition(left), condition(right)]),
            _ => compare(left, *op, right).or_else(|| compare(right, op.swap()?, left))?,
        },
        Expr::Not(inner) => not(true, known(inner)?),
        Expr::IsNull(inner) => Condition::IsNull(column(inner)?),
        Expr::IsNotNull(inner) => not(true, Condition::IsNull(column(inner)?)),
        Expr::InList(test) => {
            let equal = test.list.iter().map(|item| compare(&test.expr, Operator::Eq, item));
            not(test.negated, Condition::Any(equal.collect::<Option<_>>()?))
        }
        _ => return None,
    })
}

fn compare(left: &Expr, operator: Operator, right: &Expr) -> Option<Condition> {
    let comparison = match operator {
        Operator::Eq => Comparison::Equal,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        Operator::NotEq => {
            return Some(Condition::Not(Box::new(compare(left, Operator::Eq, right)?)));
        }
        _ => return None,
    };
    let Expr::Literal(constant, _) = right else { return None };
    Some(Condition::Compare { column: column(left)?, comparison, value: value(constant)? })
}

fn column(expr: &Expr) -> Option<String> {
    expr.try_as_col().map(|column| column.name.clone())
}

/// Floats are left out: DataFusion orders the zeros and NaNs by their bits, and a plan does not.
fn value(constant: &ScalarValue) -> Option<Value> {
    use ScalarValue::*;
    let instant = |count: i64, nanos: i128| Value::Timestamp(i128::from(count) * nanos);
    Some(match constant {
        _ if constant.is_null() => return None,
        Dictionary(_, inner) => value(inner)?,
        Boolean(Some(flag)) => Value::Bool(*flag),
        Utf8(Some(text)) | LargeUtf8(Some(text)) | Utf8View(Some(text)) => {
            Value::Text(text.clone())
        }
        TimestampSecond(Some(count), _) => instant(*count, 1_000_000_000),
        TimestampMillisecond(Some(count), _) => instant(*count, 1_000_000),
        TimestampMicrosecond(Some(count), _) => instant(*count, 1_000),
        TimestampNanosecond(Some(count), _) => instant(*count, 1),
        Date32(Some(days)) => instant(i64::from(*days), 86_400_000_000_000),
        _ if constant.data_type().is_integer() => Value::Number(constant.to_string()),
        _ => return None,
    })
}
