//! Runs an edit: attempts until one wins, and tidies up after those that did not.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::FutureExt;

use super::draft::Draft;
use super::validate::validate;
use super::{Commit, Edit, Existence, Step};
use crate::base::location::Location;
use crate::catalog::manifest::{MESSAGE_PROPERTY, Manifest, Table};
use crate::catalog::namespace::Place;
use crate::catalog::pin::{Hold, Owner, Protection, protect_versions};
use crate::edit::history;
use crate::exec::summary;
use crate::model::entry::{Entry, Header};
use crate::store::storage::{self, concurrently};
use crate::{Error, LanceGroup, Member, Result, ResultExt};

/// How often a commit starts over because another writer was first.
pub(super) const MAX_ATTEMPTS: u32 = 200;

pub(super) async fn run(edit: Edit) -> Result<Commit> {
    let may_create = edit.existence != Existence::Required;
    let place = Place::resolve(&edit.group, &edit.context, may_create).boxed().await?;
    let folder = place.folder.clone();
    folder.check_atomic_commits()?;
    let new_id = uuid::Uuid::new_v4().to_string();
    let mut run = Run { edit, place, folder, new_id, first_version: None, created: HashSet::new() };
    let mut outcome = Err(contended(&run.folder));
    for attempt in 0..MAX_ATTEMPTS {
        match run.attempt().boxed().await.transpose() {
            Some(result) => {
                outcome = result;
                break;
            }
            None => back_off(attempt).await,
        }
    }
    let may_have_landed = outcome.as_ref().is_err_and(
        |error| matches!(error.root(), Error::Lance(error) if error.is_commit_status_unknown()),
    );
    if !may_have_landed {
        // What is left if this fails too is harmless: spare tags and unpinned member versions.
        _ = run.tidy_up(outcome.is_err()).boxed().await;
    }
    if outcome.is_ok() {
        run.place.announce().await;
    }
    outcome
}

/// Waits for a random time that grows with each lost race.
pub(super) async fn back_off(attempt: u32) {
    let longest = 10u64 << attempt.min(6);
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..longest))).await;
}

pub(super) fn contended(place: &Location) -> Error {
    let problem = format!("was changed by other writers {MAX_ATTEMPTS} times in a row");
    Error::invalid(format!("'{place}'"), problem, "try again when fewer are writing")
}

struct Run {
    edit: Edit,
    place: Place,
    folder: Location,
    /// The group's id, if it has none yet.
    new_id: String,
    /// The latest version when the first attempt began.
    first_version: Option<u64>,
    /// The tags that we wrote and that no version of ours needs yet.
    created: HashSet<Hold>,
}

impl Run {
    /// `None` if another writer was first.
    async fn attempt(&mut self) -> Result<Option<Commit>> {
        let base = self.latest().await?;
        self.first_version.get_or_insert(base.version());
        self.check_existence(&base).boxed().await?;
        self.edit.check_version(&base)?;
        adopt(&base).boxed().await?;

        let mut draft = Draft::new(base.clone());
        for step in &mut self.edit.steps {
            perform(step, &mut draft).boxed().await?;
        }
        draft.manifest.check_size()?;
        draft.rebind(self.edit.rebind).boxed().await?;
        validate(&draft.origin, &draft.snapshot()).boxed().await?;
        let owner = self.sign(&mut draft);
        let holds = self.protect(&mut draft, &owner).boxed().await?;

        let next = draft.snapshot();
        let changes = history::changes(&base, &next);
        let restores_other_rows = draft.origin.version() != base.version()
            && draft.origin.manifest().unknown_parts()? != base.manifest().unknown_parts()?;
        if changes.is_empty() && !restores_other_rows {
            self.created.retain(|hold| !holds.contains_key(hold));
            return Ok(Some(Commit { group: base, changes }));
        }
        summary::refresh(&next, Some(&base)).boxed().await;

        let mut properties = HashMap::from([history::changes_property(&changes)]);
        properties.extend(self.edit.message.clone().map(|it| (MESSAGE_PROPERTY.to_string(), it)));
        let committed = base.table().commit(next.manifest(), properties).boxed().await;
        let about = || format!("committing to group '{}'", self.folder);
        let Some((table, manifest)) = committed.context(about)? else { return Ok(None) };

        let group = LanceGroup::assemble(table, next.version(), manifest);
        for (hold, member) in holds {
            self.created.remove(&hold);
            // An expiry may have taken the tag for a stray one before the commit showed. The
            // commit stands either way, so it is not reported as failed.
            _ = hold.ensure(group.storage(), &draft.pinned[&member]).boxed().await;
        }
        Ok(Some(Commit { group, changes }))
    }

    /// The latest version, or an empty version 0.
    async fn latest(&self) -> Result<LanceGroup> {
        let table = Table::locate(self.place.clone(), &self.edit.context).boxed().await?;
        match table.open(None).boxed().await? {
            Some(latest) => LanceGroup::read(latest).boxed().await,
            None => Ok(LanceGroup::assemble(table, 0, Manifest::default())),
        }
    }

    async fn check_existence(&self, base: &LanceGroup) -> Result<()> {
        let object = format!("group '{}'", self.place);
        match (self.edit.existence, base.version()) {
            (Existence::Required, 0) => base.table().latest().await.map(drop),
            (Existence::Forbidden, version @ 1..) => Err(Error::AlreadyExists {
                object,
                remedy: format!(
                    "it is at version {version}, so add to it or choose another folder"
                ),
            }),
            (_, 0) => base.table().check_not_a_dataset(),
            _ => Ok(()),
        }
    }

    /// Gives the draft a `group` row with the group's id and present place.
    fn sign(&self, draft: &mut Draft) -> Owner {
        let unnamed = || Header { name: self.place.default_name(), ..Header::default() };
        let mut header = draft.manifest.header().cloned().unwrap_or_else(unnamed);
        let id = draft.base.manifest().header().map(|header| &header.state.id);
        header.state.id = id.filter(|id| !id.is_empty()).unwrap_or(&self.new_id).clone();
        let owner = Owner::new(&header.state.id, &self.folder);
        header.state.place = owner.place.clone();
        draft.manifest.put(Entry::Group(header));
        owner
    }

    /// Tags the draft's new pins, and gives each tag with a member that needs it.
    async fn protect(&mut self, draft: &mut Draft, owner: &Owner) -> Result<HashMap<Hold, String>> {
        let pinned = draft.manifest.entries().filter(|it| draft.pinned.contains_key(it.name()));
        let hold = |it: &Member| owner.hold(&self.folder, it).filter(|_| it.protect);
        let members: Vec<_> =
            pinned.filter_map(Entry::pin).map(|pin| (pin.clone(), hold(&pin))).collect();
        let mut holds: HashMap<Hold, String> = members
            .iter()
            .filter_map(|(it, hold)| Some((hold.clone()?, it.name.clone())))
            .collect();

        let mut tasks = Vec::new();
        for (hold, name) in &holds {
            let (storage, dataset) = (draft.base.storage(), &draft.pinned[name]);
            let task = async move {
                let outcome = hold.ensure(storage, dataset).boxed().await;
                Ok((hold.clone(), outcome.context(|| format!("protecting member '{name}'"))))
            };
            tasks.push(task.boxed());
        }
        let outcomes = concurrently(tasks).await?;
        let mut failure = None;
        for (hold, outcome) in outcomes {
            match outcome {
                Ok(Protection::Created) => _ = self.created.insert(hold),
                Ok(Protection::Existing) => {}
                Ok(Protection::Impossible) => _ = holds.remove(&hold),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)?;
        for (mut member, hold) in members {
            member.state.protected = hold.is_some_and(|hold| holds.contains_key(&hold));
            let entry = match draft.manifest.get(&member.name).cloned() {
                Some(Entry::View(mut view)) => {
                    view.record(member, None);
                    Entry::View(view)
                }
                _ => Entry::Member(member),
            };
            draft.manifest.put(entry);
        }
        Ok(holds)
    }

    /// Takes back the tags and member versions that ended up in no version of the group.
    async fn tidy_up(&self, failed: bool) -> Result<()> {
        let written = self.edit.steps.iter().filter_map(|step| match step {
            Step::Write(write) if failed && write.has_written() => Some(write),
            _ => None,
        });
        let written: Vec<_> = written.collect();
        if written.is_empty() && self.created.is_empty() {
            return Ok(());
        }
        let latest = self.latest().await?;
        // Another writer that pins the same version relies on the tag that we wrote.
        let owner = Owner::of(&latest);
        let needed: HashSet<_> =
            latest.pins().filter_map(|it| owner.as_ref()?.hold(&self.folder, &it)).collect();
        for hold in self.created.difference(&needed) {
            hold.release(latest.storage()).boxed().await?;
        }
        let latest = self.latest().await?;
        let since = self.first_version.unwrap_or(0) + 1..=latest.version();
        protect_versions(&latest, since.collect(), false).boxed().await?;
        for write in written {
            write.undo(&latest).boxed().await?;
        }
        Ok(())
    }
}

async fn perform(step: &mut Step, draft: &mut Draft) -> Result<()> {
    match step {
        Step::AddMember(source) => {
            draft.check_free("member", &source.name)?;
            draft.pin_sources(vec![source.normalized()?]).boxed().await
        }
        Step::AddRelationship(relationship) => {
            relationship.check_complete()?;
            draft.add(Entry::Relationship(relationship.normalized()))
        }
        Step::AddView(view) => {
            view.check_complete()?;
            draft.add(Entry::View(view.clone()))
        }
        Step::Drop(name) => draft.remove(name),
        Step::Describe(detail) => draft.describe(detail),
        Step::Repin(members) => draft.repin(members.as_deref()).boxed().await,
        Step::Apply(spec) => draft.apply(spec).boxed().await,
        Step::Restore(version) => draft.restore(*version).boxed().await,
        Step::MigrateFieldIds(member) => draft.migrate_field_ids(member).boxed().await,
        Step::Write(write) => write.perform(draft).boxed().await,
        Step::Materialize(materialization) => materialization.perform(draft).boxed().await,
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
