//! Publishes a draft's member versions and protects its pins, just before the group's commit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::draft::Draft;
use super::mark::Mark;
use super::working::Working;
use crate::catalog::pin::{Hold, Owner, Protection};
use crate::model::entry::Entry;
use crate::store::storage::concurrently;
use crate::{Error, Member, Result, ResultExt};

impl Draft {
    /// How long ago a rival published a version that the draft would take back, if that rival may
    /// still be about to commit it.
    pub(super) fn rival(&self) -> Option<Duration> {
        let age = |working: &Working| {
            let latest = working.pending.latest()?;
            let mark = self.author.mark_of(latest)?;
            let is_undecided =
                mark.group_version == self.base.version() && mark.writer != self.author.writer;
            let age = chrono::Utc::now() - latest.manifest().timestamp();
            (is_undecided && mark.write == mark.version).then(|| age.to_std().unwrap_or_default())
        };
        self.written().filter_map(age).min()
    }

    /// Whether nobody has committed to the group, or to a written dataset, since they were opened.
    pub(super) async fn is_current(&self) -> Result<bool> {
        let mut checks = vec![self.base.table().is_latest().boxed()];
        checks.extend(self.written().map(|it| it.pending.is_current().boxed()));
        Ok(!concurrently(checks).await?.contains(&false))
    }

    /// Publishes the member versions of a draft that [`Self::is_current`]. `false` if another writer
    /// has changed one of the datasets all the same.
    pub(super) async fn publish(&mut self) -> Result<bool> {
        self.unlisted.keep();
        let mut published = Vec::new();
        for Working { pending, .. } in self.written().collect::<Vec<_>>() {
            let about = || format!("committing to '{}'", pending.location);
            if !pending.publish().boxed().await.context(about)? {
                return Ok(false);
            }
            for (name, held) in &self.pinned {
                if pending.holds(held) {
                    let (branch, version) = (held.manifest().branch.as_deref(), held.version_id());
                    let open = self.base.storage().open(&pending.location, branch, Some(version));
                    let Some(dataset) = open.await? else { return Ok(false) };
                    published.push((name.clone(), Arc::new(dataset)));
                }
            }
        }
        self.pinned.extend(published);
        Ok(true)
    }

    /// Whether the latest version of each written dataset builds on ours. It does not if a rival
    /// took ours back, or if ours only filled a gap that a cleanup had left.
    pub(super) async fn is_built_on(&self) -> Result<bool> {
        for Working { pending, .. } in self.written().collect::<Vec<_>>() {
            let Some(tip) = pending.tip() else { continue };
            let branch = tip.manifest().branch.as_deref();
            let latest = self.base.storage().open(&pending.location, branch, None).await?;
            let is_ours =
                |mark: Mark| mark.writer == self.author.writer && mark.version == tip.version_id();
            if !latest.as_ref().and_then(Mark::of).is_some_and(is_ours) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tags the draft's new pins, and gives each tag with a member that needs it. The tags that
    /// were not there before are added to `created`.
    pub(super) async fn protect(
        &mut self,
        owner: &Owner,
        created: &mut HashSet<Hold>,
    ) -> Result<HashMap<Hold, String>> {
        let pinned = self.manifest.entries().filter(|it| self.pinned.contains_key(it.name()));
        let hold = |it: &Member| owner.hold(self.base.location(), it).filter(|_| it.protect);
        let members: Vec<_> =
            pinned.filter_map(Entry::pin).map(|pin| (pin.clone(), hold(&pin))).collect();
        let mut holds: HashMap<Hold, String> = members
            .iter()
            .filter_map(|(it, hold)| Some((hold.clone()?, it.name.clone())))
            .collect();

        let mut tasks = Vec::new();
        for (hold, name) in &holds {
            let (storage, dataset) = (self.base.storage(), &self.pinned[name]);
            let task = async move {
                let outcome = hold.ensure(storage, dataset).boxed().await;
                Ok((hold.clone(), outcome.context(|| format!("protecting member '{name}'"))))
            };
            tasks.push(task.boxed());
        }
        let outcomes = concurrently(tasks).await?;
        let mut failure: Option<Error> = None;
        for (hold, outcome) in outcomes {
            match outcome {
                Ok(Protection::Created) => _ = created.insert(hold),
                Ok(Protection::Existing) => {}
                Ok(Protection::Impossible) => {
                    tracing::warn!(
                        "'{}' cannot be tagged, so its pin is unprotected",
                        hold.dataset
                    );
                    holds.remove(&hold);
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)?;
        for (mut member, hold) in members {
            member.state.protected = hold.is_some_and(|hold| holds.contains_key(&hold));
            let entry = match self.manifest.get(&member.name).cloned() {
                Some(Entry::View(mut view)) => {
                    view.record(member, None);
                    Entry::View(view)
                }
                _ => Entry::Member(member),
            };
            self.manifest.put(entry);
        }
        Ok(holds)
    }

    /// The datasets that have versions to publish.
    pub(super) fn written(&self) -> impl Iterator<Item = &Working> {
        self.working.values().filter(|working| !working.pending.is_empty())
    }
}
