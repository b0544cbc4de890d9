//! A spec from its file, and from a group.

use std::fmt::Write;

use futures::FutureExt;

use crate::base::location::{Location, redact};
use crate::model::entry::Entry;
use crate::model::spec::{body, check_size, flow_map, text};
use crate::store::storage::{Storage, found};
use crate::{Context, Error, LanceGroup, Result, ResultExt, Spec};

impl LanceGroup {
    /// The group as a YAML spec. Applied to this version, it changes nothing.
    pub fn spec(&self) -> String {
        let mut yaml = format!("name: {}\n", text(self.name()));
        if let Some(description) = self.manifest().header().and_then(|it| it.description.as_ref()) {
            _ = writeln!(yaml, "description: {}", text(description));
        }
        let properties: Vec<_> = self.properties().map(|(key, it)| (key, it.into())).collect();
        if !properties.is_empty() {
            _ = writeln!(yaml, "properties: {}", flow_map(&properties));
        }
        let checks = self.checks().next().map(|_| "check");
        for section in ["member", "relationship", "view"].into_iter().chain(checks) {
            let entries = self.manifest().entries().filter(|entry| {
                entry.entry_type() == section && !matches!(entry, Entry::Unknown { .. })
            });
            let mut entries = entries.peekable();
            _ = writeln!(yaml, "{section}s:{}", if entries.peek().is_some() { "" } else { " {}" });
            for entry in entries {
                _ = writeln!(yaml, "  {}: {}", text(entry.name()), body(entry));
            }
        }
        yaml
    }
}

impl Spec {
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
