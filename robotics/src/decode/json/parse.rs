//! JSON as loggers write it. `serde_json` reads only the escapes in strings here: it refuses the
//! `NaN` and `Infinity` that Python writes, and may read a float one step off.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::decode::Problem;
use crate::limits;

/// A JSON Schema takes two levels for each level of its type.
const DEPTH: usize = 2 * limits::DEPTH + 2;

/// A value, and how it was written.
pub(super) struct Json<'a> {
    pub text: &'a str,
    pub value: Value<'a>,
}

pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(BTreeMap<Cow<'a, str>, Json<'a>>),
}

impl<'a> Json<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self, Problem> {
        if data.len() > limits::JSON_BYTES {
            return Err(format!("it is over the limit of {} bytes of JSON", limits::JSON_BYTES));
        }
        let mut parser = Parser(str::from_utf8(data).or(Err("it is not UTF-8"))?);
        let json = parser.value(1).filter(|_| parser.0.trim_ascii().is_empty());
        let at = data.len() - parser.0.len();
        json.ok_or_else(|| format!("it is not JSON, or nests over {DEPTH} levels, at byte {at}"))
    }

    /// The value under `key`, which is null if there is none.
    pub fn get(&self, key: &str) -> &Self {
        static NULL: Json = Json { text: "null", value: Value::Null };
        self.entries().and_then(|entries| entries.get(key)).unwrap_or(&NULL)
    }

    pub fn entries(&self) -> Option<&BTreeMap<Cow<'a, str>, Self>> {
        if let Value::Object(entries) = &self.value { Some(entries) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        self.0 = self.0.trim_ascii_start();
        let start = self.0;
        let value = match start.as_bytes().first().filter(|_| depth <= DEPTH)? {
            b'"' => Value::Text(self.string()?),
            b'[' => {
                let mut items = Vec::new();
                self.items('[', ']', |parser| parser.value(depth + 1).map(|it| items.push(it)))?;
                Value::List(items)
            }
            b'{' => {
                let mut entries = BTreeMap::new();
                self.items('{', '}', |parser| {
                    let key = parser.string()?;
                    parser.take(':')?;
                    entries.insert(key, parser.value(depth + 1)?);
                    Some(())
                })?;
                Value::Object(entries)
            }
            _ => self.word()?,
        };
        Some(Json { text: &start[..start.len() - self.0.len()], value })
    }

    fn take(&mut self, mark: char) -> Option<()> {
        self.0 = self.0.trim_ascii_start().strip_prefix(mark)?;
        Some(())
    }

    fn items(
        &mut self,
        open: char,
        close: char,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(open)?;
        if self.take(close).is_some() {
            return Some(());
        }
        loop {
            item(self)?;
            if self.take(',').is_none() {
                return self.take(close);
            }
        }
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        let quoted = self.0.trim_ascii_start();
        let mut is_escaped = false;
        let length = quoted.strip_prefix('"')?.bytes().position(|byte| {
            let ends = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            ends
        })?;
        let (quoted, rest) = quoted.split_at(length + 2);
        self.0 = rest;
        match quoted.contains('\\') {
            true => serde_json::from_str(quoted).ok().map(Cow::Owned),
            false => Some(Cow::Borrowed(&quoted[1..=length])),
        }
    }

    fn word(&mut self) -> Option<Value<'a>> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.');
        let (word, rest) = self.0.split_at(self.0.find(|c| !is_part(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        Some(match word {
            "null" => Value::Null,
            "true" | "false" => Value::Bool(word == "true"),
            _ => {
                word.parse().map(Value::Integer).or_else(|_| word.parse().map(Value::Float)).ok()?
            }
        })
    }
}
