//! The spec: a whole group written down in YAML or JSON.

mod document;
mod parse;
mod render;

use std::collections::BTreeMap;

use futures::FutureExt;

pub(crate) use render::flow_map;

use crate::base::location::{Location, redact};
use crate::store::storage::{Storage, found};
use crate::{Check, Context, Error, MemberSource, Relationship, Result, ResultExt, View};

/// The size of the largest spec.
const MAX_BYTES: usize = 16 << 20;

/// What a group should hold. [`Edit::apply`](crate::Edit::apply) makes it so.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spec {
    pub name: Option<String>,
    pub description: Option<String>,
    pub members: Vec<MemberSource>,
    pub relationships: Vec<Relationship>,
    pub views: Vec<View>,
    pub checks: Vec<Check>,
    pub properties: BTreeMap<String, String>,
}

impl Spec {
    /// Reads a spec from YAML or JSON text.
    pub fn parse(text: &str) -> Result<Self> {
        check_size(text.len() as u64)?;
        parse::spec(&document::parse(text.trim_start_matches('\u{feff}'))?)
    }

    /// Reads a spec from `source`, which is its text or else the path or URL of its file.
    pub async fn load(source: &str, context: &Context) -> Result<Self> {
        if !is_path(source) {
            return Self::parse(source);
        }
        let bytes = read_file(source, context).await?;
        decode(&bytes)
            .and_then(|text| Self::parse(&text))
            .context(|| format!("in '{}'", redact(source)))
    }
}

/// A spec on one line is a mapping, so it has a brace, or a colon that ends a key.
fn is_path(source: &str) -> bool {
    let text = source.trim_start_matches('\u{feff}').trim();
    let is_mapping = text.starts_with('{') || text.contains(": ") || text.ends_with(':');
    !(text.is_empty() || text.len() > 4096 || text.contains('\n') || is_mapping)
}

async fn read_file(uri: &str, context: &Context) -> Result<bytes::Bytes> {
    let location = Location::parse(uri)?;
    let (store, path) = Storage::new(context).store(&location).await?;
    let Some(size) = found(store.size(&path).boxed()).await? else {
        let object = format!("the spec file '{location}'");
        return Err(Error::invalid(object, "does not exist", "give a file, or YAML or JSON text"));
    };
    check_size(size)?;
    store.read_one_all(&path).await.context(|| format!("reading the spec file '{location}'"))
}

/// Text from UTF-8, or from the UTF-16 that Windows tools save with a byte order mark.
fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    text.ok_or_else(|| Error::invalid("the spec", "is not UTF-8 text", "save it as UTF-8"))
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_BYTES as u64 {
        return Ok(());
    }
    Err(Error::Limit {
        object: format!("a spec of {bytes} bytes"),
        limit: "16 MiB".into(),
        remedy: "split the group".into(),
    })
}
