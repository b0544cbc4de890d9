//! Runs an edit: attempts until one wins, and tidies up after those that did not.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures::FutureExt;
use lance::Dataset;

use super::draft::Draft;
use super::turn::{self, Presence, Turn};
use super::{Commit, Edit, Existence};
use crate::base::location::Location;
use crate::catalog::manifest::{MESSAGE_PROPERTY, Manifest, Table};
use crate::catalog::namespace::Place;
use crate::catalog::pin::{Hold, Owner, protect_versions};
use crate::edit::history;
use crate::plan::summaries;
use crate::store::unlisted::Unlisted;
use crate::store::{durable, storage};
use crate::{Error, LanceGroup, Result, ResultExt};

/// How often a commit starts over because another writer was first.
pub(super) const MAX_ATTEMPTS: u32 = 200;

/// How often it starts over because a file was gone, as when a cleanup takes a version just read.
const MAX_VANISHED: u32 = 4;

/// Waits for a random time that grows with each lost race.
pub(super) async fn back_off(attempt: u32) {
    let longest = 10u64 << attempt.min(6);
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..longest))).await;
}

pub(super) fn contended(place: &Location) -> Error {
    let problem = format!("was changed by other writers {MAX_ATTEMPTS} times in a row");
    Error::conflict(format!("'{place}'"), problem)
}

pub(super) struct Run {
    pub edit: Edit,
    place: Place,
    /// Tells this commit from others, and becomes the id of a group that has none yet.
    id: String,
    patience: Duration,
    /// Taken once the first attempt has written its rows, and held to the end.
    turn: Option<Turn>,
    /// Keeps a vacuum from taking the files that no version lists yet.
    presence: Option<Presence>,
    /// The latest version when the first attempt began.
    first_version: Option<u64>,
    /// The tags that we wrote and that no version of ours needs yet.
    created: HashSet<Hold>,
    /// The members whose datasets may end in a write that does not count.
    unsettled: BTreeSet<String>,
    /// Whether the running attempt has begun the group's compare-and-swap.
    is_swapping: bool,
}

impl Run {
    pub async fn new(edit: Edit) -> Result<Self> {
        durable::is_on(&edit.context)?;
        let patience = turn::patience(&edit.context)?;
        let may_create = edit.existence != Existence::Required;
        let place = Place::resolve(&edit.group, &edit.context, may_create).boxed().await?;
        place.folder.check_atomic_commits()?;
        let id = uuid::Uuid::new_v4().to_string();
        let (turn, presence, first_version, created, unsettled, is_swapping) = Default::default();
        Ok(Self {
            edit,
            place,
            id,
            patience,
            turn,
            presence,
            first_version,
            created,
            unsettled,
            is_swapping,
        })
    }

    /// Attempts the commit until it wins or fails.
    pub async fn finish(mut self) -> Result<Commit> {
        let (mut outcome, mut vanished) = (Err(contended(&self.place.folder)), 0);
        for attempt in 0..MAX_ATTEMPTS {
            let had_turn = self.turn.is_some();
            match self.attempt().boxed().await.transpose() {
                Some(Err(error)) if vanished < MAX_VANISHED && self.may_pass(&error) => {
                    tracing::info!("the commit to '{}' starts over: {error}", self.place);
                    vanished += 1;
                }
                Some(result) => {
                    outcome = result;
                    break;
                }
                // Falling behind while waiting for its turn is no race that a writer lost.
                None if !had_turn => {}
                None => back_off(attempt).await,
            }
        }
        let may_have_landed = outcome.as_ref().is_err_and(
            |error| matches!(error.root(), Error::Lance(error) if error.is_commit_status_unknown()),
        );
        // Nothing depends on tidying up: no later commit takes a version that this one left behind.
        if !may_have_landed && let Err(error) = self.tidy_up().boxed().await {
            tracing::warn!("could not tidy up after a commit to '{}': {error}", self.place);
        }
        if outcome.is_ok() {
            self.place.announce().await;
        }
        outcome
    }

    /// Whether `error` can come of a cleanup, and another attempt is safe.
    fn may_pass(&self, error: &Error) -> bool {
        matches!(error.root(), Error::Lance(error) if error.is_not_found())
            && !self.is_swapping
            && self.edit.steps.iter().all(super::Step::can_repeat)
    }

    /// The latest version with the edit's steps performed.
    pub async fn latest_draft(&mut self) -> Result<Draft> {
        for _ in 0..MAX_ATTEMPTS {
            if let Some(draft) = self.draft().boxed().await? {
                return Ok(draft);
            }
        }
        Err(contended(&self.place.folder))
    }

    /// `None` if another writer was first.
    async fn attempt(&mut self) -> Result<Option<Commit>> {
        self.is_swapping = false;
        let Some(mut draft) = self.draft().boxed().await? else { return Ok(None) };
        let base = draft.base.clone();
        if self.turn.is_none() {
            self.turn = Some(Turn::take(base.table(), self.patience).boxed().await?);
            if !base.table().is_latest().await? {
                return Ok(None);
            }
        }
        draft.validate(self.edit.rebind).boxed().await?;
        let owner = draft.sign();
        let repins = self.edit.steps.iter().any(|step| matches!(step, super::Step::Repin(..)));
        summaries::refresh(&draft.snapshot(), &base, repins).boxed().await;

        if draft.written().next().is_some() {
            self.wait_for_rival(&draft).await?;
            if !draft.is_current().boxed().await? {
                return Ok(None);
            }
            let is_held = |it: &Dataset| draft.written().any(|working| working.pending.holds(it));
            let held = draft.pinned.iter().filter(|(_, dataset)| is_held(dataset));
            self.unsettled.extend(held.map(|(name, _)| name.clone()));
            if !draft.publish().boxed().await? {
                return Ok(None);
            }
        }
        let holds = draft.protect(&owner, &mut self.created).boxed().await?;
        if !draft.is_built_on().boxed().await? {
            return Ok(None);
        }

        let next = draft.snapshot();
        let changes = history::changes(&base, &next);
        let is_restore = draft.origin.version() != base.version();
        let restores_other_rows = is_restore
            && draft.origin.manifest().unknown_parts()? != base.manifest().unknown_parts()?;
        if changes.is_empty() && !restores_other_rows {
            self.created.retain(|hold| !holds.contains_key(hold));
            return Ok(Some(Commit { group: base, changes }));
        }

        let mut properties = HashMap::from([history::changes_property(&changes)]);
        properties.extend(self.edit.message.clone().map(|it| (MESSAGE_PROPERTY.to_string(), it)));
        draft.unlisted.keep();
        self.is_swapping = true;
        let committed = base.table().commit(next.manifest(), properties).boxed().await;
        let about = || format!("committing to group '{}'", base.location());
        let Some((table, manifest)) = committed.context(about)? else { return Ok(None) };

        let group = LanceGroup::assemble(table, next.version(), manifest);
        self.unsettled = changes.iter().filter(|_| is_restore).map(|it| it.name.clone()).collect();
        for (hold, member) in holds {
            self.created.remove(&hold);
            // An expiry may have taken the tag for a stray one before the commit showed. The
            // commit stands either way, so it is not reported as failed.
            if let Err(error) = hold.ensure(group.storage(), &draft.pinned[&member]).boxed().await {
                tracing::warn!("the pin of '{member}' may have lost its protection: {error}");
            }
        }
        Ok(Some(Commit { group, changes }))
    }

    /// The latest version with the edit's steps performed. `None` if it is the latest no more.
    async fn draft(&mut self) -> Result<Option<Draft>> {
        let is_stored_here = |it: &LanceGroup| {
            *it.location() == self.place.folder && it.version() == it.table().version()
        };
        let base = match self.edit.opened.take().filter(is_stored_here) {
            Some(opened) if opened.table().is_latest().await? => opened,
            _ => self.latest().await?,
        };
        self.first_version.get_or_insert(base.version());
        self.edit.check_existence(&base).boxed().await?;
        self.edit.check_version(&base)?;
        adopt(&base).boxed().await?;
        if self.presence.is_none() {
            self.presence = Presence::announce(base.table()).await;
        }

        let mut draft = Draft::new(base, &self.id, self.edit.unlisted.clone());
        for step in &mut self.edit.steps {
            match step.perform(&mut draft).boxed().await {
                Err(error) if error.is_conflict() && !draft.base.table().is_latest().await? => {
                    return Ok(None);
                }
                outcome => outcome?,
            }
        }
        Ok(Some(draft))
    }

    /// Where turns cannot keep other processes out, gives one that has published its member
    /// versions the time to commit them.
    async fn wait_for_rival(&self, draft: &Draft) -> Result<()> {
        let Some(age) = draft.rival().filter(|_| !self.has_exclusive_turn()) else { return Ok(()) };
        let (start, mut round) = (std::time::Instant::now(), 0);
        while age + start.elapsed() < self.patience && draft.base.table().is_latest().await? {
            back_off(round).await;
            round += 1;
        }
        Ok(())
    }

    /// The latest version, or an empty version 0.
    async fn latest(&self) -> Result<LanceGroup> {
        let table = Table::locate(self.place.clone(), &self.edit.context).boxed().await?;
        match table.open(None).boxed().await? {
            Some(latest) => LanceGroup::read(latest).boxed().await,
            None => Ok(LanceGroup::assemble(table, 0, Manifest::default())),
        }
    }

    async fn tidy_up(&self) -> Result<()> {
        let settled = self.settle_datasets().boxed().await;
        self.release_tags().boxed().await.and(settled)
    }

    /// Makes the latest versions of the datasets show the rows that count, for those who read them
    /// without the group, and before another tool builds on the others.
    async fn settle_datasets(&self) -> Result<()> {
        if self.unsettled.is_empty() {
            return Ok(());
        }
        for attempt in 0..MAX_ATTEMPTS {
            let mut draft = Draft::new(self.latest().await?, &self.id, Unlisted::default());
            for name in &self.unsettled {
                if draft.manifest.member(name).is_some_and(|it| draft.key(it).is_some())
                    && let Err(error) = draft.repin(Some(std::slice::from_ref(name))).boxed().await
                {
                    tracing::warn!("the dataset of member '{name}' was left as it is: {error}");
                }
            }
            if draft.written().next().is_none()
                || (draft.rival().is_some() && !self.has_exclusive_turn())
                || (draft.is_current().boxed().await? && draft.publish().boxed().await?)
            {
                break;
            }
            back_off(attempt).await;
        }
        Ok(())
    }

    fn has_exclusive_turn(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::is_exclusive)
    }

    /// Takes back the tags that ended up in no version of the group.
    async fn release_tags(&self) -> Result<()> {
        if self.created.is_empty() {
            return Ok(());
        }
        let latest = self.latest().await?;
        // Another writer that pins the same version relies on the tag that we wrote.
        let owner = Owner::of(&latest);
        let needed: HashSet<_> =
            latest.pins().filter_map(|it| owner.as_ref()?.hold(latest.location(), &it)).collect();
        for hold in self.created.difference(&needed) {
            hold.release(latest.storage()).boxed().await?;
        }
        let latest = self.latest().await?;
        let since = self.first_version.unwrap_or(0) + 1..=latest.version();
        protect_versions(&latest, since.collect(), false).boxed().await
    }
}

/// Gives a group that was copied or moved its own tags for all that its original protects.
pub(crate) async fn adopt(group: &LanceGroup) -> Result<()> {
    match (Owner::of(group), group.manifest().header()) {
        (Some(owner), Some(header)) if owner.place != header.state.place => {
            let versions = storage::versions(group.table().dataset()?).await?;
            protect_versions(group, versions, true).boxed().await
        }
        _ => Ok(()),
    }
}
