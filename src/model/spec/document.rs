//! YAML, and so JSON, as a tree that remembers lines and cannot be made to explode.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::base::options::Value;
use crate::{Error, Result};

/// How deep collections may nest. A spec needs four levels.
const MAX_DEPTH: usize = 32;

/// How many nodes a spec may have, once its aliases are expanded.
const MAX_NODES: usize = 4_000_000;

/// How much text a spec may hold, once its aliases are expanded.
const MAX_TEXT_BYTES: usize = 2 * super::MAX_BYTES;

#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    /// An alias shares its anchor's content.
    pub content: Rc<Content>,
    /// Whether it is `<<` without quotes, which as a key merges in other mappings.
    is_merge: bool,
}

pub(super) enum Content {
    Null,
    /// Whatever its looks, a scalar is text until an option gives it a meaning.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<Pair>),
}

#[derive(Clone)]
pub(super) struct Pair {
    pub key: Rc<str>,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn value(&self) -> Value {
        match &*self.content {
            Content::Null => Value::Null,
            Content::Scalar(text) => Value::Text(text.clone()),
            Content::List(items) => Value::List(items.iter().map(Self::value).collect()),
            Content::Map(pairs) => {
                Value::Map(pairs.iter().map(|it| (it.key.to_string(), it.value.value())).collect())
            }
        }
    }
}

/// An error at `line` of the spec.
pub(super) fn error_at(line: usize, problem: impl Display, remedy: impl Display) -> Error {
    Error::invalid(format!("line {line} of the spec"), problem, remedy)
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// A collection whose end has not come yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    /// The totals before it began.
    start: Size,
    depth: usize,
}

pub(super) fn parse(text: &str) -> Result<Node> {
    // JSON allows what YAML does not, such as surrogate pairs in escapes.
    let joined = text.contains("\\u").then(|| join_surrogates(text)).flatten();
    let mut builder = Builder::default();
    for event in Parser::new_from_str(joined.as_deref().unwrap_or(text)) {
        let (event, span) = event.map_err(|error| {
            let problem = format!("is not valid YAML or JSON ({})", error.info());
            error_at(error.marker().line(), problem, "check its indentation, quotes and brackets")
        })?;
        builder.take(event, span.start.line())?;
    }
    builder.root.filter(|root| !matches!(*root.content, Content::Null)).ok_or_else(|| {
        Error::invalid("the spec", "is empty", "write {} for a group without entries")
    })
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<()> {
        let (node, size, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let size = Size { nodes: 1, bytes: text.len(), depth: 0 };
                self.count(size, line)?;
                let is_null = style == ScalarStyle::Plain
                    && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let is_merge = style == ScalarStyle::Plain && text == "<<";
                let content = if is_null { Content::Null } else { Content::Scalar(text.into()) };
                (Node { line, content: Rc::new(content), is_merge }, size, anchor)
            }
            Event::Alias(anchor) => {
                let (node, size) = self.anchors.get(&anchor).cloned().ok_or_else(|| {
                    error_at(line, "has an alias inside its own anchor", "remove the cycle")
                })?;
                self.count(size, line)?;
                (Node { line, ..node }, size, 0)
            }
            Event::SequenceStart(anchor, _) => return self.begin(line, anchor, false),
            Event::MappingStart(anchor, _) => return self.begin(line, anchor, true),
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                let size = Size {
                    nodes: self.total.nodes - open.start.nodes,
                    bytes: self.total.bytes - open.start.bytes,
                    depth: open.depth + 1,
                };
                let content = match open.is_map {
                    true => Content::Map(pairs(&open.children)?),
                    false => Content::List(open.children),
                };
                (
                    Node { line: open.line, content: Rc::new(content), is_merge: false },
                    size,
                    open.anchor,
                )
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match (self.open.last_mut(), &self.root) {
            (Some(parent), _) => {
                parent.depth = parent.depth.max(size.depth);
                parent.children.push(node);
            }
            (None, None) => self.root = Some(node),
            (None, Some(_)) if matches!(*node.content, Content::Null) => {}
            (None, Some(_)) => {
                return Err(error_at(node.line, "starts a second document", "keep one per spec"));
            }
        }
        Ok(())
    }

    fn begin(&mut self, line: usize, anchor: usize, is_map: bool) -> Result<()> {
        let start = self.total;
        self.count(Size { nodes: 1, bytes: 0, depth: 1 }, line)?;
        self.open.push(Open { line, anchor, is_map, children: Vec::new(), start, depth: 0 });
        Ok(())
    }

    fn count(&mut self, size: Size, line: usize) -> Result<()> {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
        let limit = if self.open.len() + size.depth > MAX_DEPTH {
            "32 levels of nesting"
        } else if self.total.nodes > MAX_NODES || self.total.bytes > MAX_TEXT_BYTES {
            "4 million values and 32 MiB of text, with every alias expanded"
        } else {
            return Ok(());
        };
        Err(Error::Limit {
            object: format!("the spec, at line {line},"),
            limit: limit.into(),
            remedy: "write it out more plainly".into(),
        })
    }
}

/// A mapping from its keys and values in turn. Its own keys win over those merged in by `<<`.
fn pairs(children: &[Node]) -> Result<Vec<Pair>> {
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut keys = HashSet::new();
    for [key, value] in children.as_chunks().0 {
        let Content::Scalar(text) = &*key.content else {
            return Err(error_at(key.line, "has a key that is not text", "put it in quotes"));
        };
        if !keys.insert(text.as_str()) {
            return Err(error_at(key.line, format!("has the duplicate key '{text}'"), "keep one"));
        }
        match (key.is_merge, &*value.content) {
            (true, Content::List(sources)) => merged.extend(sources),
            (true, Content::Map(_)) => merged.push(value),
            _ => {
                pairs.push(Pair { key: text.as_str().into(), line: key.line, value: value.clone() })
            }
        }
    }
    for source in merged {
        let Content::Map(more) = &*source.content else {
            return Err(error_at(
                source.line,
                "merges what is not a mapping",
                "use an alias of one",
            ));
        };
        pairs.extend(more.iter().filter(|pair| keys.insert(&pair.key)).cloned());
    }
    Ok(pairs)
}

/// If `text` is JSON: the same with each escaped surrogate pair written as its character.
fn join_surrogates(text: &str) -> Option<String> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    let (mut joined, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let pair = escape.get(..12).filter(|it| it.starts_with("\\ud") || it.starts_with("\\uD"));
        let decoded =
            pair.and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok());
        joined.push_str(before);
        match decoded {
            Some(character) => joined.push(character),
            None => joined.push_str(escape.get(..2)?),
        }
        rest = &escape[if decoded.is_some() { 12 } else { 2 }..];
    }
    Some(joined + rest)
}
