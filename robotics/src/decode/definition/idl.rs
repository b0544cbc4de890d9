//! The part of OMG IDL that ROS 2 generates: modules, structs, typedefs and constants. Logs hold
//! one file after the other, each after a line of `=` and a line `IDL: package/msg/Type`.

use std::collections::HashMap;

use super::{Line, NAME_CHARS, Name, Types, shorten};
use crate::decode::Problem;
use crate::limits;

/// IDL has no empty structs, so ROS 2 gives a message without fields this one.
const FILLER: &str = "structure_needs_at_least_one_member";

pub(super) fn parse(text: &str, types: &mut Types) -> Result<(), Problem> {
    let mut parser = Parser { rest: text, modules: Vec::new(), aliases: HashMap::new() };
    loop {
        match parser.next() {
            "" if parser.modules.is_empty() => return Ok(()),
            "module" if parser.modules.len() < limits::DEPTH => {
                let name = parser.identifier()?;
                parser.modules.push(name);
                parser.expect("{")?;
                continue;
            }
            "}" if !parser.modules.is_empty() => drop(parser.modules.pop()),
            "const" => {
                while !matches!(parser.peek(), ";" | "") {
                    parser.next();
                }
            }
            "typedef" => {
                let kind = parser.kind(false)?;
                let (kind, name) = parser.declarator(&kind)?;
                parser.aliases.insert((parser.package(), name), kind);
            }
            "struct" => {
                let name = Name::new(&format!("{}/{}", parser.package(), parser.identifier()?));
                types.define(name, parser.members()?);
            }
            other => return Err(unexpected(other)),
        }
        parser.expect(";")?;
    }
}

struct Parser<'a> {
    rest: &'a str,
    modules: Vec<&'a str>,
    /// What each typedef of each package stands for, as a `.msg` file writes it.
    aliases: HashMap<(&'a str, &'a str), String>,
}

impl<'a> Parser<'a> {
    fn package(&self) -> &'a str {
        self.modules.first().copied().unwrap_or_default()
    }

    fn members(&mut self) -> Result<Vec<Line>, Problem> {
        self.expect("{")?;
        let mut lines = Vec::new();
        while !self.take("}") {
            let kind = self.kind(false)?;
            loop {
                let (kind, name) = self.declarator(&kind)?;
                if lines.len() > limits::FIELDS {
                    return Err(format!("the type is over the limit of {} fields", limits::FIELDS));
                }
                lines.extend((name != FILLER).then(|| Line::new(&kind, name)));
                if !self.take(",") {
                    break;
                }
            }
            self.expect(";")?;
        }
        Ok(lines)
    }

    /// A name, and its type, which is an array of `kind` if a length follows.
    fn declarator(&mut self, kind: &str) -> Result<(String, &'a str), Problem> {
        let name = self.identifier()?;
        if !self.take("[") {
            return Ok((kind.into(), name));
        }
        let length = self.identifier()?;
        self.expect("]")?;
        Ok((array(kind, length)?, name))
    }

    /// A type, as a `.msg` file writes it.
    fn kind(&mut self, is_item: bool) -> Result<String, Problem> {
        self.take("::");
        let first = self.identifier()?;
        let plain = match first {
            "sequence" if is_item => return Err(NESTED.into()),
            "sequence" => {
                self.expect("<")?;
                let item = self.kind(true)?;
                if self.take(",") {
                    self.identifier()?;
                }
                self.expect(">")?;
                return array(&item, "");
            }
            "string" | "wstring" => {
                if self.take("<") {
                    self.identifier()?;
                    self.expect(">")?;
                }
                first
            }
            "boolean" => "bool",
            "octet" => "byte",
            "float" => "float32",
            "double" => "float64",
            "short" => "int16",
            "long" if self.take("long") => "int64",
            "long" if self.peek() == "double" => return Err(unexpected("long double")),
            "long" => "int32",
            "unsigned" if self.take("short") => "uint16",
            "unsigned" => {
                self.expect("long")?;
                if self.take("long") { "uint64" } else { "uint32" }
            }
            _ => {
                let (mut package, mut name) = (None, first);
                while self.take("::") {
                    (package, name) = (Some(first), self.identifier()?);
                }
                let alias = self.aliases.get(&(package.unwrap_or(self.package()), name));
                return Ok(match (alias, package) {
                    (Some(kind), _) => kind.clone(),
                    (None, Some(package)) => format!("{package}/{name}"),
                    // The types with a width in their name, and `char`, are called as in `.msg`.
                    (None, None) => name.into(),
                });
            }
        };
        Ok(plain.into())
    }

    /// A word or a number.
    fn identifier(&mut self) -> Result<&'a str, Problem> {
        let token = self.next();
        let is_fit = token.starts_with(is_word) && token.len() <= NAME_CHARS;
        if is_fit { Ok(token) } else { Err(unexpected(token)) }
    }

    fn expect(&mut self, token: &str) -> Result<(), Problem> {
        if self.take(token) { Ok(()) } else { Err(unexpected(self.peek())) }
    }

    fn take(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.next();
        }
        is_next
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    /// The next token that is no part of an annotation. It is empty at the end.
    fn peek(&mut self) -> &'a str {
        while self.token() == "@" {
            self.drop_token();
            self.drop_token();
            let mut open = 0usize;
            while open > 0 || self.token() == "(" {
                match self.drop_token() {
                    "(" => open += 1,
                    ")" => open -= 1,
                    "" => break,
                    _ => {}
                }
            }
        }
        self.token()
    }

    fn drop_token(&mut self) -> &'a str {
        let token = self.token();
        self.rest = &self.rest[token.len()..];
        token
    }

    /// Moves past comments, includes and the lines between files, and gives the token there.
    fn token(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            let end = match ["//", "#", "==", "IDL: "].iter().any(|it| self.rest.starts_with(it)) {
                true => "\n",
                false if self.rest.starts_with("/*") => "*/",
                false => break,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
        let rest = self.rest;
        let length = match rest.chars().next() {
            None => 0,
            Some(first) if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            Some(quote @ ('"' | '\'')) => {
                let mut is_escaped = false;
                let closes = |c: char| {
                    let is_plain = !is_escaped;
                    is_escaped = is_plain && c == '\\';
                    is_plain && c == quote
                };
                rest[1..].find(closes).map_or(rest.len(), |at| at + 2)
            }
            Some(':') if rest.starts_with("::") => 2,
            Some(other) => other.len_utf8(),
        };
        &rest[..length]
    }
}

const NESTED: &str = "arrays of arrays are not read";

fn array(item: &str, length: &str) -> Result<String, Problem> {
    if item.ends_with(']') { Err(NESTED.into()) } else { Ok(format!("{item}[{length}]")) }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn unexpected(token: &str) -> Problem {
    match token {
        "" => "the IDL ends too early".into(),
        _ => format!("the IDL has '{}' where it is not understood", shorten(token)),
    }
}
