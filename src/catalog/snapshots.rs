//! The versions that several reads agree on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::group::{At, LanceGroup};
use super::manifest::{Manifest, Table};
use super::namespace::Place;
use super::pin::Fingerprint;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::location::Location;

/// A group, and the way in which its version was asked for.
type Request = (String, String);

/// Remembers which version each group was first opened at, and opens it there again.
///
/// The reads of one statement share one of these, so they see no commit that lands between them.
/// It also notices a group that was deleted and created again. Clones share what is remembered.
#[derive(Clone, Debug, Default)]
pub struct Snapshots(Arc<Mutex<BTreeMap<Request, Fingerprint>>>);

impl Snapshots {
    /// Like [`LanceGroup::open_at`], but `at` means the version that it meant the first time.
    pub fn open<'a>(
        &'a self,
        name: &'a str,
        at: At,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<LanceGroup>> {
        Box::pin(async move { self.open_in(Place::of(name, context).await?, at, context).await })
    }

    pub(crate) async fn open_in(
        &self,
        place: Place,
        at: At,
        context: &Context,
    ) -> Result<LanceGroup> {
        let request = (real_folder(&place.folder), format!("{at:?}"));
        loop {
            let known = self.seen().get(&request).map(|first| At::Version(first.version));
            let at = known.unwrap_or_else(|| at.clone());
            let group = LanceGroup::open_in(place.clone(), at, context).await?;
            let found = self.check(&group)?;
            // Another read may have come first while this one was opening the group.
            if self.seen().entry(request.clone()).or_insert(found).version == group.version() {
                return Ok(group);
            }
        }
    }

    /// Opens a `version` that was opened here before, and whose `manifest` the caller has kept.
    pub(crate) async fn reopen(
        &self,
        place: Place,
        (version, manifest): (u64, Manifest),
        context: &Context,
    ) -> Result<LanceGroup> {
        let table = Table::locate(place, context).boxed().await?;
        let table = table.at_version(version).boxed().await?;
        let group = LanceGroup::assemble(table, version, manifest);
        self.add(&group).map(|()| group)
    }

    /// Remembers the commit that `group` is. It is an error if another had its version number.
    pub fn add(&self, group: &LanceGroup) -> Result<()> {
        self.check(group).map(drop)
    }

    /// Takes over what `other` remembers, unless the two disagree. Returns whether it did.
    pub fn adopt(&self, other: &Self) -> bool {
        let other = other.seen().clone();
        let mut seen = self.seen();
        let agrees = other.iter().all(|(key, found)| seen.get(key).is_none_or(|it| it == found));
        if agrees {
            seen.extend(other);
        }
        agrees
    }

    /// What is remembered, in a form that [`Self::from_text`] reads in any process.
    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string(&self.seen().iter().collect::<Vec<_>>())
            .map_err(|cause| Error::Internal(cause.to_string()))
    }

    /// Reads what [`Self::to_text`] wrote.
    pub fn from_text(text: &str) -> Result<Self> {
        let seen: Vec<_> = serde_json::from_str(text).map_err(|cause| {
            let problem = format!("is malformed ({cause})");
            Error::invalid("the record of the groups' versions", problem, "open the groups again")
        })?;
        Ok(Self(Arc::new(Mutex::new(seen.into_iter().collect()))))
    }

    fn check(&self, group: &LanceGroup) -> Result<Fingerprint> {
        let (table, at) = (group.table(), format!("{:?}", At::Version(group.version())));
        let found = Fingerprint::of(table.dataset()?);
        // A dotted name or a symbolic link can also come to mean another folder.
        for name in [real_folder(&table.folder), table.place.to_string()] {
            if *self.seen().entry((name, at.clone())).or_insert_with(|| found.clone()) != found {
                return Err(Error::invalid(
                    format!("group '{}'", table.place),
                    format!("was replaced by another after version {} was opened", found.version),
                    "open it again to read the new one",
                ));
            }
        }
        Ok(found)
    }

    fn seen(&self) -> MutexGuard<'_, BTreeMap<Request, Fingerprint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn real_folder(folder: &Location) -> String {
    folder.real().as_ref().unwrap_or(folder).to_string()
}
