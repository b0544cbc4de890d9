//! Conditions as the Spark source writes them: `["<", column, value]`, `["null", column]`,
//! `["not", condition]` and `["any", condition...]`.

use lance_group::options::Value;
use lance_group::{Comparison, Condition};

pub fn condition(written: &Value) -> Condition {
    let [Value::Text(kind), operands @ ..] = written.items() else { return Condition::Unknown };
    let comparison = match (kind.as_str(), operands) {
        ("any", parts) => return Condition::Any(parts.iter().map(condition).collect()),
        ("not", [inner]) => return Condition::Not(Box::new(condition(inner))),
        ("null", [Value::Text(column)]) => return Condition::IsNull(column.clone()),
        ("=", _) => Comparison::Equal,
        ("<", _) => Comparison::Less,
        ("<=", _) => Comparison::LessOrEqual,
        (">", _) => Comparison::Greater,
        (">=", _) => Comparison::GreaterOrEqual,
        _ => return Condition::Unknown,
    };
    let [Value::Text(column), value] = operands else { return Condition::Unknown };
    Condition::Compare { column: column.clone(), comparison, value: value.clone() }
}
