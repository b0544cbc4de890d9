//! A JSON record as a tree whose numbers are still text, so that none passes through a double.

use std::borrow::Cow;

/// How deep lists and objects may nest.
pub const MAX_DEPTH: usize = 32;

/// One JSON value.
pub struct Json<'a> {
    /// The value as it is written.
    pub raw: &'a str,
    pub kind: Kind<'a>,
}

/// What a value is, with its parts.
pub enum Kind<'a> {
    Null,
    /// A number or a boolean; also `NaN` and `Infinity`, which Python writes.
    Word,
    String(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// Reads the whole of `text`. Gives `None` if it is not JSON or nests too deeply.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parser = Parser(text);
        let value = parser.value(0)?;
        parser.0.trim_ascii().is_empty().then_some(value)
    }

    /// A string's content, or any other value as it is written.
    pub fn text(&self) -> &str {
        match &self.kind {
            Kind::String(text) => text,
            _ => self.raw,
        }
    }
}

/// The text that is still to be read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn eat(&mut self, mark: char) -> bool {
        self.0.trim_ascii_start().strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        (depth <= MAX_DEPTH).then_some(())?;
        self.0 = self.0.trim_ascii_start();
        let start = self.0;
        let kind = if self.eat('[') {
            Kind::List(self.items(']', |parser| parser.value(depth + 1))?)
        } else if self.eat('{') {
            Kind::Object(self.items('}', |parser| {
                let key = parser.string()?;
                parser.eat(':').then_some(())?;
                Some((key, parser.value(depth + 1)?))
            })?)
        } else if start.starts_with('"') {
            Kind::String(self.string()?)
        } else {
            let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            let (word, rest) = start.split_at(start.bytes().take_while(in_word).count());
            self.0 = rest;
            match word {
                "" => return None,
                "null" => Kind::Null,
                _ => Kind::Word,
            }
        };
        Some(Json { raw: &start[..start.len() - self.0.len()], kind })
    }

    /// The items up to `close`. As in DuckDB, a comma may follow the last.
    fn items<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            (self.eat(',') || self.0.trim_ascii_start().starts_with(close)).then_some(())?;
        }
        Some(items)
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        let text = self.0.trim_ascii_start();
        text.starts_with('"').then_some(())?;
        let (mut end, mut escaped) = (1, false);
        loop {
            match text.as_bytes().get(end)? {
                b'"' => break,
                b'\\' => (end, escaped) = (end + 2, true),
                _ => end += 1,
            }
        }
        self.0 = &text[end + 1..];
        match escaped {
            true => serde_json::from_str(&text[..=end]).ok().map(Cow::Owned),
            false => Some(Cow::Borrowed(&text[1..end])),
        }
    }
}
