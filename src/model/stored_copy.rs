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

    /// Records `copy` as the stored one, and `lineage` if it is given.
    pub(crate) fn record(&mut self, copy: Member, lineage: Option<Lineage>) {
        (self.materialized_uri, self.materialized_version) = (Some(copy.uri), copy.version);
        let record = self.state.materialized.get_or_insert_default();
        record.pin = copy.state;
        if let Some(lineage) = lineage {
            record.lineage = lineage;
        }
    }
}
