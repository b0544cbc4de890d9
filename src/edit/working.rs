//! The next versions of the datasets that an edit writes. Nobody else sees them until the edit has
//! been validated and is about to be committed.

use std::collections::HashMap;
use std::collections::btree_map::Entry as MapEntry;
use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::Operation;
use lance_table::format::Fragment;

use super::draft::Draft;
use super::mark::{Author, Mark};
use super::settle::{Settled, settle};
use crate::model::entry::Accepted;
use crate::store::pending::Pending;
use crate::store::read::Reader;
use crate::{Error, LanceGroup, Member, Result};

/// One dataset in the group's folder, with the versions that the edit has made of it so far.
pub(super) struct Working {
    pub pending: Pending,
    author: Author,
}

impl Working {
    /// The rows as the edit has left them so far.
    pub fn dataset(&self) -> Result<Arc<Dataset>> {
        let missing = || {
            let object = format!("a Lance dataset at '{}'", self.pending.location);
            Error::broken_pin(object, "does not exist")
        };
        self.pending.tip().cloned().ok_or_else(missing)
    }

    /// Adds a version that changes the rows, or their order.
    pub async fn write(&mut self, operation: Operation) -> Result<()> {
        let mut mark = self.next_mark();
        if let (Operation::Append { fragments }, Some(tip)) = (&operation, self.pending.tip()) {
            let first = tip.manifest().max_fragment_id().map_or(0, |last| last + 1);
            mark.appended = Some(first..first + fragments.len() as u64);
        }
        (mark.previous, mark.write) = (mark.write, mark.version);
        self.apply(operation, mark).await
    }

    /// Adds a version that has the same rows in other files.
    pub async fn compact(&mut self, operation: Operation) -> Result<()> {
        self.apply(operation, self.next_mark()).await
    }

    /// Adds the versions, if any, after which the dataset has just the rows that count.
    async fn settle_on(&mut self, settled: Settled) -> Result<()> {
        let Settled { dataset, without, with, write } = settled;
        let version = dataset.version_id();
        if version != self.dataset()?.version_id() {
            // Until the fragments below are dealt with, this has the writes of what it restores.
            let write = self.author.mark_of(&dataset).map_or(0, |mark| mark.write);
            let restores = Some(self.author.original(&dataset));
            let mark = Mark { write, restores, ..self.next_mark() };
            self.apply(Operation::Restore { version }, mark).await?;
        }
        if !without.is_empty() || !with.is_empty() {
            let mark = Mark { write, ..self.next_mark() };
            self.apply(update(without, Vec::new(), with), mark).await?;
        }
        Ok(())
    }

    /// The mark of a next version with the same rows.
    fn next_mark(&self) -> Mark {
        let version = self.pending.tip().map_or(0, |tip| tip.version_id());
        let last = self.pending.tip().and_then(|tip| self.author.mark_of(tip));
        Mark {
            version: version + 1,
            after: last.as_ref().filter(|it| it.version == version).map_or(version, |it| it.after),
            write: last.map_or(0, |mark| mark.write),
            ..self.author.mark()
        }
    }

    async fn apply(&mut self, operation: Operation, mark: Mark) -> Result<()> {
        self.pending.apply(operation, mark.labels()).boxed().await.map(drop)
    }
}

/// The operation that removes some fragments, gives others new deletions, and adds `new` at the end.
pub(super) fn update(removed: Vec<u64>, updated: Vec<Fragment>, new: Vec<Fragment>) -> Operation {
    Operation::Update {
        removed_fragment_ids: removed,
        updated_fragments: updated,
        new_fragments: new,
        fields_modified: Vec::new(),
        compacted_sstables: Vec::new(),
        fields_for_preserving_frag_bitmap: Vec::new(),
        update_mode: None,
        inserted_rows_filter: None,
        updated_fragment_offsets: None,
    }
}

/// The files of `fragment`, as a fragment that is yet to get its id.
pub(super) fn anew(fragment: Fragment) -> Fragment {
    Fragment { files: fragment.files, physical_rows: fragment.physical_rows, ..Fragment::new(0) }
}

impl Draft {
    /// The dataset of `member`, to be written. With `keeps_rows` it starts from the member's rows
    /// and from what other tools have added; without, from whatever is there.
    pub(super) async fn working(
        &mut self,
        member: &Member,
        keeps_rows: bool,
    ) -> Result<&mut Working> {
        let key = self.check_writable(member)?;
        let writer = self.accepted(&key).and_then(|accepted| accepted.member.as_deref());
        let is_sole_writer = writer == Some(&member.name) || self.pins_of(&key).len() < 2;
        let anchor = if is_sole_writer { member.version } else { self.anchor(&key, member) };
        if keeps_rows {
            // A broken pin is reported as such.
            let pinned = self.dataset(&member.name).await?;
            self.settle(&key, member, anchor.unwrap_or(pinned.version_id())).boxed().await?;
        }
        self.open_working(&key, member).await
    }

    /// Fails unless the group can write the dataset of `member`, whose [`Self::key`] it gives.
    pub(super) fn check_writable(&self, member: &Member) -> Result<String> {
        let key = self.own_dataset(member)?;
        let writer = self.accepted(&key).and_then(|accepted| accepted.member.as_deref());
        let other =
            writer.filter(|name| *name != member.name).and_then(|it| self.manifest.member(it));
        if let Some(other) = other.filter(|other| self.has_dataset(other, &key)) {
            return Err(Error::invalid(
                format!("member '{}'", member.name),
                format!("shares its dataset with member '{}', which writes it", other.name),
                format!("write to '{}', then re-pin this member", other.name),
            ));
        }
        Ok(key)
    }

    /// The draft as a group in which `member` has the rows that a write to it starts from.
    pub(super) async fn working_snapshot(&mut self, member: &Member) -> Result<LanceGroup> {
        let dataset = self.working(member, true).boxed().await?.dataset()?;
        let kept = (self.manifest.clone(), self.pinned.clone());
        let snapshot = self.pin(member.clone(), dataset).await.map(|()| self.snapshot());
        (self.manifest, self.pinned) = kept;
        snapshot
    }

    /// A reader of the rows that the edit has left in the dataset of `member` so far.
    pub(super) async fn working_reader(&mut self, member: &Member) -> Result<Arc<Reader>> {
        let dataset = self.working(member, false).await?.dataset()?;
        Reader::open(&member.name, dataset, self.base.context().access.clone()).await
    }

    /// Pins `member` at the rows that the edit has left in its dataset.
    pub(super) async fn pin_written(&mut self, member: Member) -> Result<()> {
        let key = self.own_dataset(&member)?;
        let tip = self.open_working(&key, &member).await?.dataset()?;
        let dataset = self.pin_if_same(&member, tip).await;
        self.accept(
            key,
            Accepted { version: dataset.version_id(), member: Some(member.name.clone()) },
        );
        self.pin(member, dataset).await
    }

    /// What a re-pin of `member` takes, where `latest` is the latest version of its dataset.
    pub(super) async fn current(
        &mut self,
        member: &Member,
        latest: Arc<Dataset>,
    ) -> Result<Arc<Dataset>> {
        let Some(key) = self.key(member) else { return Ok(latest) };
        let Some(anchor) = self.anchor(&key, member) else { return Ok(latest) };
        let mut dataset = latest;
        if self.working.contains_key(&key)
            || !self.settled(&key, member, &dataset, anchor).boxed().await?.is(&dataset)
        {
            self.settle(&key, member, anchor).boxed().await?;
            dataset = self.open_working(&key, member).await?.dataset()?;
        }
        let dataset = self.pin_if_same(member, dataset).await;
        if let Some(accepted) = self.accepted(&key).cloned() {
            self.accept(key, Accepted { version: dataset.version_id(), ..accepted });
        }
        Ok(dataset)
    }

    /// Notes how far a dataset in the folder has come, before `member` is pinned at an earlier
    /// version by name. A re-pin then moves on again, as it does not after a restore.
    pub(super) async fn note_progress(&mut self, member: &Member, chosen: &Dataset) -> Result<()> {
        let Some(key) = self.key(member).filter(|key| self.accepted(key).is_none()) else {
            return Ok(());
        };
        let version = match self.anchor(&key, member) {
            Some(version) => version,
            None => chosen.latest_version_id().await?,
        };
        if version > chosen.version_id() {
            self.accept(key, Accepted { version, member: None });
        }
        Ok(())
    }

    /// What the group records the dataset of `member` under, if it lies in the group's folder.
    pub(super) fn key(&self, member: &Member) -> Option<String> {
        let folder = self.base.location();
        let path = folder.resolve(&member.uri).ok()?.below(folder)?;
        Some(member.branch.as_ref().map_or(path.clone(), |branch| format!("{path}#{branch}")))
    }

    pub(super) fn accepted(&self, key: &str) -> Option<&Accepted> {
        self.manifest.header()?.state.accepted.get(key)
    }

    /// The [`Self::key`] of a member that is to be written.
    pub(super) fn own_dataset(&self, member: &Member) -> Result<String> {
        member.check_usable()?;
        let location = self.base.location().resolve(&member.uri)?;
        self.key(member).ok_or_else(|| {
            Error::invalid(
                format!("member '{}'", member.name),
                format!("lies outside the group's folder, at '{location}'"),
                "change that dataset with Lance, then re-pin the member",
            )
        })
    }

    fn accept(&mut self, key: String, accepted: Accepted) {
        self.edit_header(|header| _ = header.state.accepted.insert(key, accepted));
    }

    /// The members that had the dataset when the edit began.
    fn pins_of(&self, key: &str) -> &[Member] {
        let all = self.pins_by_dataset.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::new();
            for member in self.origin.members() {
                if let Some(key) = self.key(member) {
                    all.entry(key).or_default().push(member.clone());
                }
            }
            all.values_mut().for_each(|pins| pins.sort_by_key(|pin| pin.version));
            all
        });
        all.get(key).map_or(&[], Vec::as_slice)
    }

    /// The newest version of the dataset of `member` that the group has accepted.
    fn anchor(&self, key: &str, member: &Member) -> Option<u64> {
        let own = self.manifest.member(&member.name).filter(|it| self.has_dataset(it, key));
        let pins = self.pins_of(key).last().into_iter().chain(own).filter_map(|pin| pin.version);
        pins.chain(self.accepted(key).map(|accepted| accepted.version)).max()
    }

    fn has_dataset(&self, member: &Member, key: &str) -> bool {
        self.key(member).is_some_and(|it| it == key)
    }

    /// The member's present pin if `dataset` is only our copy of it, or else `dataset`.
    async fn pin_if_same(&self, member: &Member, dataset: Arc<Dataset>) -> Arc<Dataset> {
        let original = self.author.original(&dataset);
        let is_pin =
            |old: &Member| old.version == Some(original) && self.key(old) == self.key(member);
        match self.manifest.member(&member.name).filter(|old| is_pin(old)) {
            Some(_) if original != dataset.version_id() => {
                self.dataset(&member.name).await.unwrap_or(dataset)
            }
            _ => dataset,
        }
    }

    pub(super) async fn open_working(
        &mut self,
        key: &str,
        member: &Member,
    ) -> Result<&mut Working> {
        Ok(match self.working.entry(key.to_string()) {
            MapEntry::Occupied(working) => working.into_mut(),
            MapEntry::Vacant(place) => {
                let location = self.base.location().resolve(&member.uri)?;
                let pending =
                    Pending::open(self.base.storage(), &location, member.branch.as_deref());
                place.insert(Working {
                    pending: pending.boxed().await?,
                    author: self.author.clone(),
                })
            }
        })
    }

    async fn settle(&mut self, key: &str, member: &Member, anchor: u64) -> Result<()> {
        let tip = self.open_working(key, member).await?.dataset()?;
        let settled = self.settled(key, member, &tip, anchor).await?;
        self.open_working(key, member).await?.settle_on(settled).boxed().await
    }

    async fn settled(
        &self,
        key: &str,
        member: &Member,
        tip: &Arc<Dataset>,
        anchor: u64,
    ) -> Result<Settled> {
        // Further down, an unmarked write may be that of a group in a subfolder.
        let unmarked = !key.contains('/');
        if let Some(settled) = settle(tip, anchor, &self.author, unmarked).boxed().await? {
            return Ok(settled);
        }
        let object = format!("the dataset of member '{}'", member.name);
        if !self.base.table().is_latest().await? {
            return Err(Error::conflict(object, "was written by a later commit"));
        }
        Err(Error::invalid(
            object,
            format!(
                "has a write after version {anchor} that failed or was rolled back, and another \
                 tool has changed the dataset on top of it"
            ),
            format!(
                "restore the dataset with Lance to version {anchor} or to another that should \
                 count, or pin that version by its number"
            ),
        ))
    }
}
