//! Maps of text, such as storage options. Their values may be secrets, so no error repeats one.

use std::collections::HashMap;

use super::Value;
use crate::{Error, Result};

impl Value {
    /// This value as a map of text, without its NULLs. Text is read as DuckDB prints a map or a
    /// struct, or as a JSON object.
    pub fn pairs(&self, option: &str) -> Result<HashMap<String, String>> {
        let refused = |problem: &str| {
            Error::invalid(format!("'{option}'"), problem, "write it as MAP {'key': 'value', ...}")
        };
        let entries = match self {
            Self::Null => return Ok(HashMap::new()),
            Self::Text(text) => return parse(text).ok_or_else(|| refused("is not a map")),
            Self::Map(entries) => entries,
            _ => return Err(refused("is not a map")),
        };
        let given = entries.iter().filter(|(_, value)| *value != Self::Null);
        given
            .map(|(key, value)| match value {
                Self::Text(text) | Self::Number(text) => Ok((key.clone(), text.clone())),
                Self::Bool(flag) => Ok((key.clone(), flag.to_string())),
                _ => Err(refused(&format!("has a value for '{key}' that is not text"))),
            })
            .collect()
    }
}

fn parse(text: &str) -> Option<HashMap<String, String>> {
    let mut pairs = HashMap::new();
    if text.trim().is_empty() {
        return Some(pairs);
    }
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    while !rest.is_empty() {
        let (key, after) = token(rest, '=')?;
        let after = after.strip_prefix(['=', ':'])?.trim_start();
        let (value, end) = token(after, ',')?;
        if after.starts_with(['\'', '"']) || !value.eq_ignore_ascii_case("null") {
            pairs.insert(key, value);
        }
        rest = if end.is_empty() { end } else { end.strip_prefix(',')?.trim_start() };
    }
    Some(pairs)
}

/// The quoted text at the start of `text`, or the bare text up to `end`, and what follows.
fn token(text: &str, end: char) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) else {
        let (bare, rest) = text.split_at(text.find(end).unwrap_or(text.len()));
        return (!bare.contains(['{', '}', '[', '\'', '"'])).then(|| (bare.trim().into(), rest));
    };
    let (mut token, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            '\\' => token.push(chars.next()?),
            c if c == quote => return Some((token, chars.as_str().trim_start())),
            c => token.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_gives_the_same_map() {
        let expected = [("s3://b/key", "a, 'b'="), ("n", "1")];
        let expected = HashMap::from(expected.map(|(key, value)| (key.into(), value.into())));
        for text in [
            r"{'s3://b/key'='a, \'b\'=', n=1, none=NULL}",
            r"{'s3://b/key': 'a, \'b\'=', 'n': 1}",
            r#" {"s3://b/key":"a, 'b'=", "n":1, "none":null} "#,
        ] {
            assert_eq!(parse(text).as_ref(), Some(&expected), "{text}");
        }
        for text in ["a=b", "{a}", "{a='b}", "{'a': 'b' 'c'}", "{'a': {'b': 1}}"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
