//! Stored copies of views: what is recorded about one, and when it may stand in for its view.
//!
//! A copy is a pin like a member's, under the view's name, so it is opened, protected, verified and
//! expired by the same code. It is *fresh* while its recorded lineage is the view's present one.

use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::lineage::Lineage;
use crate::model::entry::MemberState;
use crate::{LanceGroup, Member, View};

/// What a view's row records about its stored copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Materialized {
    pub pin: MemberState,
    pub lineage: Lineage,
}

/// Whether a view is read from its stored copy.
pub(crate) enum Freshness {
    NoCopy,
    Fresh(Box<Member>),
    /// With the reason.
    Stale(String),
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

impl LanceGroup {
    /// Everything that this version pins: its members, and the stored copies of its views.
    pub(crate) fn pins(&self) -> impl Iterator<Item = Member> {
        self.manifest().entries().filter_map(crate::model::entry::Entry::pin)
    }

    /// Compares the lineage, and opens the copy if that is the same.
    pub(crate) async fn freshness(&self, view: &View) -> Freshness {
        let (Some(copy), Some(record)) = (view.copy(), &view.state.materialized) else {
            return match view.materialized_uri {
                Some(_) => Freshness::Stale("what the copy was made from is not recorded".into()),
                None => Freshness::NoCopy,
            };
        };
        match Lineage::of(self, view).map(|now| record.lineage.difference(&now)) {
            Ok(None) => {}
            Ok(Some(reason)) => return Freshness::Stale(reason),
            Err(error) => return Freshness::Stale(error.to_string()),
        }
        match self.pinned(&copy).boxed().await {
            Ok(_) => Freshness::Fresh(Box::new(copy)),
            Err(error) => Freshness::Stale(format!("the copy cannot be opened: {error}")),
        }
    }
}
