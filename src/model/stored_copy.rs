//! Stored copies of views, and what is recorded about one.
//!
//! A copy is a pin like a member's, under the view's name, so it is opened, protected, verified and
//! expired by the same code. It is *fresh* while its recorded lineage is the view's present one.

use serde::{Deserialize, Serialize};

use super::lineage::Lineage;
use crate::model::entry::MemberState;
use crate::{Member, View};

/// What a view's row records about its stored copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Materialized {
    pub pin: MemberState,
    pub lineage: Lineage,
    /// The revision of the engine's rules that made it.
    pub rules: u32,
    /// The position in the view's tree at which each of its fragments begins.
    pub starts: Vec<u64>,
    /// How many of its rows were kept from the copy before it.
    pub rows_reused: u64,
    /// Why none were.
    pub rewrite_reason: Option<String>,
}

impl Materialized {
    /// The present revision of the engine's rules. It grows with each corrected result.
    pub const RULES: u32 = 1;

    /// Why its rows may be wrong, if the view uses a rule that was corrected in `revision`.
    pub fn outdated(&self, revision: u32) -> Option<String> {
        (self.rules < revision || self.rules > Self::RULES)
            .then(|| "another release made the copy, by other rules for this view".into())
    }
}

impl View {
    /// The pin of the stored copy, unless another tool recorded it.
    pub(crate) fn copy(&self) -> Option<Member> {
        let state = &self.state.materialized.as_ref()?.pin;
        let version = state.fingerprint.as_ref()?.version;
        (self.materialized_version == Some(version)).then_some(Member {
            name: self.name.clone(),
            kind: Member::LANCE_DATASET.into(),
            uri: self.materialized_uri.clone()?,
            version: Some(version),
            protect: true,
            state: state.clone(),
            ..Member::default()
        })
    }

    /// Records `copy` as the stored one, and how it was `made` if that is given.
    pub(crate) fn record(&mut self, copy: Member, made: Option<Materialized>) {
        (self.materialized_uri, self.materialized_version) = (Some(copy.uri), copy.version);
        let record = self.state.materialized.get_or_insert_default();
        if let Some(made) = made {
            **record = made;
        }
        record.pin = copy.state;
    }
}
