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
    let compared =
        |comparison, value| Some(Condition::Compare { column: column(left)?, comparison, value });
    let number = match constant {
        ScalarValue::Float32(number) => f64::from((*number)?),
        ScalarValue::Float64(number) => (*number)?,
        _ => return compared(comparison, value(constant)?),
    };

    // DataFusion orders floats by their bits: it tells the two zeros apart, and puts a NaN with a
    // sign before all numbers. A plan does neither, so such rows are left for DataFusion to judge.
    if number.is_nan() || number == 0.0 {
        return None;
    }
    let float = |number: f64| Value::Number(format!("{number:e}"));
    let exact = compared(comparison, float(number))?;
    let nan = compared(Comparison::Equal, float(f64::NAN))?;
    Some(match comparison {
        Comparison::Equal => exact,
        Comparison::Greater | Comparison::GreaterOrEqual => {
            let sure = Condition::Any(vec![Condition::Not(Box::new(nan)), Condition::Unknown]);
            Condition::All(vec![exact, sure])
        }
        Comparison::Less | Comparison::LessOrEqual => {
            Condition::Any(vec![exact, Condition::All(vec![nan, Condition::Unknown])])
        }
    })
}

fn column(expr: &Expr) -> Option<String> {
    expr.try_as_col().map(|column| column.name.clone())
}

fn value(constant: &ScalarValue) -> Option<Value> {
    use ScalarValue::*;
    let instant = |count: i64, nanos: i128| Value::Timestamp(i128::from(count) * nanos);
    let length = |count: i64, nanos: i128| Value::Interval {
        months: 0,
        days: 0,
        nanos: i128::from(count) * nanos,
    };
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
        DurationSecond(Some(count)) => length(*count, 1_000_000_000),
        DurationMillisecond(Some(count)) => length(*count, 1_000_000),
        DurationMicrosecond(Some(count)) => length(*count, 1_000),
        DurationNanosecond(Some(count)) => length(*count, 1),
        Decimal128(Some(digits), _, scale) => Value::Number(format!("{digits}e{}", -scale)),
        _ if constant.data_type().is_integer() => Value::Number(constant.to_string()),
        _ => return None,
    })
}
