//! What each version that we write into a member says about itself.
//!
//! The mark is table metadata, so the versions that other tools commit on top inherit it. Any
//! version thus tells which write of ours is the last in it, even after compaction and cleanup.

use std::collections::HashMap;
use std::ops::Range;

use lance::Dataset;
use serde::{Deserialize, Serialize};

use crate::LanceGroup;
use crate::catalog::pin::Owner;
use crate::store::pending::Labels;

/// The key of the mark in the table's metadata. Every release also sets it as a property of the
/// transaction, and the first release set only that.
pub(super) const KEY: &str = "lance_group.write";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Mark {
    pub group: String,
    /// Where the group lay, if it had no id yet: the commit that would have given it one may fail.
    pub place: Option<String>,
    /// The version of the group that the commit builds on.
    pub group_version: u64,
    /// Drawn for each commit.
    pub writer: String,
    /// The version that was written with this mark.
    pub version: u64,
    /// The versions after this one, up to `version`, are all ours.
    pub after: u64,
    /// The version in which we last changed the rows, or 0. It is `version` itself unless this
    /// version only compacts, or takes other writes back.
    pub write: u64,
    /// For a write, the write before it.
    pub previous: u64,
    /// For a write that only added fragments, their ids.
    pub appended: Option<Range<u64>>,
    /// The earlier version that this one is a copy of.
    pub restores: Option<u64>,
}

impl Mark {
    pub fn labels(&self) -> Labels {
        let json = serde_json::to_string(self).unwrap_or_default();
        let properties = HashMap::from([(KEY.to_string(), "true".to_string())]);
        Labels { properties, metadata: HashMap::from([(KEY.to_string(), json)]), format: None }
    }

    /// The mark that `dataset` has or inherited, whichever group wrote it.
    pub fn of(dataset: &Dataset) -> Option<Self> {
        serde_json::from_str(dataset.metadata().get(KEY)?).ok()
    }
}

/// One attempt at a commit, as the marks that it writes describe it.
#[derive(Clone)]
pub(super) struct Author {
    pub group: String,
    pub writer: String,
    pub group_version: u64,
    place: String,
    has_id: bool,
}

impl Author {
    /// `writer` also becomes the id of a group that has none.
    pub fn new(base: &LanceGroup, writer: &str) -> Self {
        let id = base.manifest().header().map(|header| header.state.id.as_str());
        let id = id.filter(|id| !id.is_empty());
        Self {
            group: id.unwrap_or(writer).to_string(),
            writer: writer.to_string(),
            group_version: base.version(),
            place: Owner::new(writer, base.location()).place,
            has_id: id.is_some(),
        }
    }

    /// A mark that says who wrote it, and nothing else yet.
    pub fn mark(&self) -> Mark {
        Mark {
            group: self.group.clone(),
            place: (!self.has_id).then(|| self.place.clone()),
            group_version: self.group_version,
            writer: self.writer.clone(),
            ..Mark::default()
        }
    }

    /// The mark of `dataset`, if this group wrote it. Another group is just another tool.
    pub fn mark_of(&self, dataset: &Dataset) -> Option<Mark> {
        Mark::of(dataset)
            .filter(|it| it.group == self.group || it.place.as_ref() == Some(&self.place))
    }

    /// Like [`Self::mark_of`], but not a mark that `dataset` only inherited.
    pub fn own_mark(&self, dataset: &Dataset) -> Option<Mark> {
        self.mark_of(dataset).filter(|mark| mark.version == dataset.version_id())
    }

    /// The version that `dataset` is our copy of, or else its own.
    pub fn original(&self, dataset: &Dataset) -> u64 {
        self.own_mark(dataset).and_then(|mark| mark.restores).unwrap_or(dataset.version_id())
    }
}
