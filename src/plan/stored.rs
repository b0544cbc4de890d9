//! When a view's stored copy may stand in for it: while its lineage is the view's present one.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::route::Route;
use super::tree::{Call, Planner};
use crate::model::entry::Entry;
use crate::model::lineage::Lineage;
use crate::model::stored_copy::Materialized;
use crate::{LanceGroup, Member, Result, View};

/// Whether a view is read from its stored copy.
pub(crate) enum Freshness {
    NoCopy,
    Fresh(Box<Member>),
    /// With the reason.
    Stale(String),
}

impl LanceGroup {
    /// Everything that decides the rows of `view` in this version. It opens nothing.
    pub(crate) fn lineage(&self, view: &View) -> Result<Lineage> {
        let (own, mut lineage) = (Route::view(self, view)?, Lineage::new(view));
        let under = own.views_under(self)?;
        for (view, _) in &under {
            lineage.add_view(view);
        }
        for route in std::iter::once(&own).chain(under.iter().map(|(_, route)| route)) {
            route.relationships().for_each(|relationship| lineage.add_relationship(relationship));
            for name in route.input_names() {
                if let Entry::Member(member) = self.source(name)? {
                    lineage.add_member(member)?;
                }
            }
        }
        Ok(lineage)
    }

    /// Compares the lineage, and opens the copy if that is the same.
    pub(crate) fn freshness<'a>(&'a self, view: &'a View) -> BoxFuture<'a, Freshness> {
        self.judge(view).boxed()
    }

    async fn judge(&self, view: &View) -> Freshness {
        let (Some(copy), Some(record)) = (view.copy(), &view.state.materialized) else {
            return match view.materialized_uri {
                Some(_) => Freshness::Stale("what the copy was made from is not recorded".into()),
                None => Freshness::NoCopy,
            };
        };
        match self.lineage(view).map(|now| record.lineage.difference(&now)) {
            Ok(None) => {}
            Ok(Some(reason)) => return Freshness::Stale(reason),
            Err(error) => return Freshness::Stale(error.to_string()),
        }
        if record.rules != Materialized::RULES {
            let planned = Planner::checking(self).view(view, Call::default()).boxed().await;
            if let Some(reason) = record.outdated(planned.map_or(0, |tree| tree.revision())) {
                return Freshness::Stale(reason);
            }
        }
        match self.pinned(&copy).boxed().await {
            Ok(_) => Freshness::Fresh(Box::new(copy)),
            Err(error) => {
                let name = &view.name;
                tracing::warn!(
                    "the copy of view '{name}' cannot be opened, so it is joined anew: {error}"
                );
                Freshness::Stale(format!("the copy cannot be opened: {error}"))
            }
        }
    }
}
