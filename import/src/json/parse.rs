//! JSON as loggers write it, as a tree whose numbers are still text. `serde_json` reads only the
//! escapes in strings here: it refuses the `NaN` and `Infinity` that Python writes.

use std::borrow::Cow;

/// One JSON value.
pub struct Json<'a> {
    /// The value as it is written.
    pub raw: &'a str,
    pub kind: Kind<'a>,
}

/// What a value is, with its parts.
pub enum Kind<'a> {
    Null,
    /// A number, `NaN`, `Infinity` or a boolean.
    Word,
    String(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// What stands for a key that is missing.
    pub const NULL: &'static Json<'static> = &Json { raw: "null", kind: Kind::Null };

    /// Reads the whole of `text`. If it is not JSON, or has a value inside more than `max_depth`
    /// lists and objects, the error is the byte at which that shows.
    pub fn parse(text: &'a str, max_depth: usize) -> Result<Self, usize> {
        let mut parser = Parser(text);
        let value = parser.value(max_depth + 1).filter(|_| parser.0.trim_ascii().is_empty());
        value.ok_or(text.len() - parser.0.len())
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

    fn value(&mut self, levels: usize) -> Option<Json<'a>> {
        let levels = levels.checked_sub(1)?;
        self.0 = self.0.trim_ascii_start();
        let start = self.0;
        let kind = if self.eat('[') {
            Kind::List(self.items(']', |parser| parser.value(levels))?)
        } else if self.eat('{') {
            Kind::Object(self.items('}', |parser| {
                let key = parser.string()?;
                parser.eat(':').then_some(())?;
                Some((key, parser.value(levels)?))
            })?)
        } else if start.starts_with('"') {
            Kind::String(self.string()?)
        } else {
            let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            let (word, rest) = start.split_at(start.bytes().take_while(in_word).count());
            self.0 = rest;
            match word {
                "null" => Kind::Null,
                "true" | "false" => Kind::Word,
                _ => word.parse::<f64>().map(|_| Kind::Word).ok()?,
            }
        };
        Some(Json { raw: &start[..start.len() - self.0.len()], kind })
    }

    /// The items up to `close`. A comma may follow the last.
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
