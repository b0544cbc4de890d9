//! Users' text and values inside SQL that the extension writes.

use lance_group::options::Value;

/// `text` as a string literal.
pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `name` as a quoted identifier.
pub fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// An expression that a function reads as `value` again.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_string(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(digits)
            if digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'.' | b'-')) =>
        {
            digits.clone()
        }
        Value::Number(it) | Value::Text(it) => text(it),
        Value::Interval { months, days, nanos } => {
            format!("INTERVAL '{months} months {days} days {} microseconds'", nanos / 1000)
        }
        Value::Timestamp(nanos) => format!("make_timestamp_ns({nanos})"),
        Value::List(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) if entries.is_empty() => "MAP {}".to_string(),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, it)| format!("{}: {}", text(key), literal(it)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
    }
}
