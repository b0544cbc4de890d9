//! From entries to the YAML of a spec.

use std::fmt::Write;

use crate::base::options::Value;
use crate::model::entry::Entry;

/// Words that some YAML reader takes for something other than text.
const RESERVED: &[&str] = &["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

pub(crate) fn body(entry: &Entry) -> String {
    let mut pairs = entry.definition();
    // The version is the pin. The tag that chose it may have moved since.
    if pairs.iter().any(|(key, _)| *key == "version") {
        pairs.retain(|(key, _)| *key != "tag");
    }
    match pairs.as_slice() {
        [("uri", Value::Text(uri)), ("version", Value::Number(version))] => {
            text(&format!("{uri}@v{version}"))
        }
        _ => flow_map(&pairs),
    }
}

/// A YAML mapping on one line.
pub(crate) fn flow_map(pairs: &[(&str, Value)]) -> String {
    let pairs = pairs.iter().map(|(key, value)| format!("{}: {}", text(key), flow(value)));
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
}

fn flow(value: &Value) -> String {
    match value {
        Value::Text(it) => text(it),
        Value::List(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) => {
            flow_map(&entries.iter().map(|(key, it)| (&**key, it.clone())).collect::<Vec<_>>())
        }
        other => other.to_string(),
    }
}

/// `text` bare where every YAML reader takes it for that text, and else in quotes.
pub(crate) fn text(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./@:".contains(c);
    let starts_as_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || "_/".contains(c));
    let is_duration =
        text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(['s', 'm', 'h']);
    if (starts_as_word || is_duration)
        && text.chars().all(is_plain)
        && !text.ends_with(':')
        && !RESERVED.contains(&text.to_lowercase().as_str())
    {
        return text.to_string();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}') => {
                _ = write!(quoted, "\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
