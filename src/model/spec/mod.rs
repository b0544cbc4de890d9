//! The spec: a whole group written down in YAML or JSON.

mod document;
mod parse;
mod render;

use std::collections::BTreeMap;

pub(crate) use render::{body, flow_map, text};

use crate::{Check, Error, MemberSource, Relationship, Result, View};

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
}

pub(crate) fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_BYTES as u64 {
        return Ok(());
    }
    Err(Error::Limit {
        object: format!("a spec of {bytes} bytes"),
        limit: "16 MiB".into(),
        remedy: "split the group".into(),
    })
}
