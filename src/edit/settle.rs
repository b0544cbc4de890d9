//! Finds the rows that count in a dataset that the group writes.
//!
//! They are those of the *anchor*, a version that the group accepted, with whatever other tools
//! have committed since. Our own writes after the anchor do not count: the group's commit never
//! followed them, or a restore rolled them back. Each write and each re-pin starts from here.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance_table::format::Fragment;

use super::mark::{Author, KEY, Mark};
use super::working::anew;
use crate::Result;
use crate::store::storage::{self, guarded};

/// The rows that count: those of `dataset`, without some fragments and with others.
pub(super) struct Settled {
    pub dataset: Arc<Dataset>,
    pub without: Vec<u64>,
    pub with: Vec<Fragment>,
    /// The last write of ours among those rows.
    pub write: u64,
}

impl Settled {
    /// Whether `dataset` has just these rows.
    pub fn is(&self, dataset: &Dataset) -> bool {
        self.dataset.version_id() == dataset.version_id()
            && self.without.is_empty()
            && self.with.is_empty()
    }
}

/// `None` if other tools have built on a write that does not count, so that it cannot be taken out
/// without undoing their work. With `unmarked`, writes of the first release are looked for too.
pub(super) async fn settle(
    latest: &Arc<Dataset>,
    anchor: u64,
    author: &Author,
    unmarked: bool,
) -> Result<Option<Settled>> {
    let mut history = History { latest, author, anchor, write: None, unmarked: BTreeMap::new() };
    if latest.version_id() <= anchor {
        return Ok(Some(history.whole(latest.clone())));
    }
    let accepted = history.open(anchor).await?;
    let mark = accepted.as_ref().and_then(|it| author.mark_of(it));
    history.write = accepted.as_ref().map(|_| mark.as_ref().map_or(0, |mark| mark.write));
    if unmarked && mark.is_none() {
        history.find_unmarked().boxed().await?;
    }
    history.walk_back(accepted).boxed().await
}

struct History<'a> {
    latest: &'a Arc<Dataset>,
    author: &'a Author,
    anchor: u64,
    /// The last write in the anchor, unless the anchor was cleaned up.
    write: Option<u64>,
    /// The marks that the first release would have given its versions after the anchor.
    unmarked: BTreeMap<u64, Mark>,
}

impl History<'_> {
    /// Goes back from the latest version, over our own versions and over compactions, until it
    /// finds one whose rows count or can be made to.
    async fn walk_back(&self, accepted: Option<Arc<Dataset>>) -> Result<Option<Settled>> {
        // The versions that may be missing, because we know what they did.
        let (mut known, mut fallback) = (0..0, None);
        // The versions that can be ours, going by the last mark.
        let mut ours = 0..u64::MAX;
        for version in (self.anchor + 1..=self.latest.version_id()).rev() {
            // A slow writer of ours can publish into a gap that a cleanup left. Nothing builds on that.
            let is_ancestor = |it: &Arc<Dataset>| ours.contains(&version) || !self.is_ours(it);
            let Some(dataset) = self.open(version).await?.filter(is_ancestor) else {
                if known.contains(&version) {
                    continue;
                }
                return Ok(fallback);
            };
            let Some(mark) = self.mark(&dataset).filter(|mark| !self.counts(mark)) else {
                return Ok(Some(self.whole(dataset)));
            };
            ours = mark.after + 1..mark.version + 1;
            known = ours.clone();
            if mark.version == version {
                if fallback.is_none() {
                    fallback = self.separate(&dataset, &mark).boxed().await?;
                }
                continue;
            }
            if self.was_replaced(mark.version + 1, version).await? {
                return Ok(Some(self.whole(dataset)));
            }
            if let Some(settled) = self.separate(&dataset, &mark).boxed().await? {
                return Ok(Some(settled));
            }
            match transaction(&dataset).await?.map(|it| it.operation) {
                // The one version between our write and its compaction reserved the new ids.
                Some(Operation::Rewrite { .. }) if mark.version + 2 == version => known.end += 1,
                Some(Operation::Rewrite { .. } | Operation::ReserveFragments { .. }) => {}
                _ => return Ok(fallback),
            }
        }
        Ok(accepted.map(|dataset| self.whole(dataset)).or(fallback))
    }

    /// Whether a version with `mark` has the anchor's writes and no others. A mark from before the
    /// anchor got there by the owner's own restore.
    fn counts(&self, mark: &Mark) -> bool {
        mark.version <= self.anchor
            || self.write.map_or(mark.write <= self.anchor, |write| mark.write == write)
    }

    /// Whether we wrote this very version.
    fn is_ours(&self, dataset: &Dataset) -> bool {
        self.author.own_mark(dataset).is_some()
    }

    /// Whether another tool overwrote or restored the dataset in the versions `first` to `last`.
    /// The rows are then its own choice.
    async fn was_replaced(&self, first: u64, last: u64) -> Result<bool> {
        for version in (first..=last).rev() {
            if let Some(dataset) = self.open(version).await?.filter(|it| !self.is_ours(it))
                && let Some(Transaction { operation, .. }) = transaction(&dataset).await?
                && matches!(operation, Operation::Overwrite { .. } | Operation::Restore { .. })
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes out the fragments of appends that do not count, if they are still as we wrote them.
    async fn separate(&self, dataset: &Arc<Dataset>, mark: &Mark) -> Result<Option<Settled>> {
        let Some(wanted) = self.write else { return Ok(None) };
        let mut settled = Settled { write: wanted, ..self.whole(dataset.clone()) };
        let mut write = mark.write;
        while write > self.anchor {
            let written = match mark.version == write {
                true => Some(mark.clone()),
                false => self.written_at(write).await?,
            };
            let Some(written) = written.filter(|it| it.previous < write) else { return Ok(None) };
            let Some(fragments) = untouched(dataset, &written) else { return Ok(None) };
            settled.without.extend(fragments.iter().map(|fragment| fragment.id));
            write = written.previous;
        }
        if write == wanted {
            return Ok(Some(settled));
        }
        // A rival took the anchor's own append for a failed one, just before it was committed.
        let (Some(accepted), Some(written)) =
            (self.open(self.anchor).await?, self.written_at(wanted).await?)
        else {
            return Ok(None);
        };
        let fits = written.previous == write && accepted.schema().fields == dataset.schema().fields;
        let missing = untouched(&accepted, &written).filter(|_| fits);
        Ok(missing.map(|it| Settled { with: it.into_iter().map(anew).collect(), ..settled }))
    }

    async fn find_unmarked(&mut self) -> Result<()> {
        for version in self.anchor + 1..=self.latest.version_id() {
            let Some(dataset) = self.open(version).await? else { continue };
            if Mark::of(&dataset).is_some() {
                continue;
            }
            let Some(transaction) = transaction(&dataset).await? else { continue };
            if !transaction.transaction_properties.is_some_and(|it| it.contains_key(KEY)) {
                continue;
            }
            let write_in = |version| {
                self.unmarked.range(..=version).next_back().map_or(0, |(_, mark)| mark.write)
            };
            let mut mark = Mark { version, after: version - 1, write: version, ..Mark::default() };
            match transaction.operation {
                Operation::Restore { version } if version >= self.anchor => {
                    mark.write = write_in(version);
                }
                Operation::Append { fragments } => {
                    let end = dataset.fragments().last().map_or(0, |last| last.id + 1);
                    mark.previous = write_in(version);
                    mark.appended = Some(end.saturating_sub(fragments.len() as u64)..end);
                }
                _ => {}
            }
            self.unmarked.insert(version, mark);
        }
        Ok(())
    }

    /// The mark that `dataset` has or inherited.
    fn mark(&self, dataset: &Dataset) -> Option<Mark> {
        let unmarked = self.unmarked.range(..=dataset.version_id()).next_back();
        let marks = self.author.mark_of(dataset).into_iter().chain(unmarked.map(|it| it.1.clone()));
        marks.max_by_key(|mark| mark.version)
    }

    /// The mark of the write that made `version`.
    async fn written_at(&self, version: u64) -> Result<Option<Mark>> {
        let mark = self.open(version).await?.and_then(|dataset| self.mark(&dataset));
        Ok(mark.filter(|mark| (mark.version, mark.write) == (version, version)))
    }

    fn whole(&self, dataset: Arc<Dataset>) -> Settled {
        let write = self.author.mark_of(&dataset).map_or(0, |mark| mark.write);
        Settled { dataset, without: Vec::new(), with: Vec::new(), write }
    }

    async fn open(&self, version: u64) -> Result<Option<Arc<Dataset>>> {
        if version == self.latest.version_id() {
            return Ok(Some(self.latest.clone()));
        }
        let branch = self.latest.manifest().branch.as_deref();
        Ok(storage::checkout(self.latest, branch, version).await?.map(Arc::new))
    }
}

/// The fragments that `write` appended, if `dataset` has them all and no row of them is deleted.
fn untouched(dataset: &Dataset, write: &Mark) -> Option<Vec<Fragment>> {
    let ids = write.appended.as_ref()?;
    let whole = |it: &&Fragment| ids.contains(&it.id) && it.deletion_file.is_none();
    let fragments: Vec<_> = dataset.iter_fragments().filter(whole).cloned().collect();
    (fragments.len() as u64 == ids.end.saturating_sub(ids.start)).then_some(fragments)
}

/// The transaction that made this version, if it is known.
pub(super) async fn transaction(dataset: &Dataset) -> Result<Option<Transaction>> {
    Ok(guarded(dataset.read_version_transaction(dataset.version_id()).boxed()).await?.transaction)
}
