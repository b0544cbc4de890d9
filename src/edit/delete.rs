//! Deletes rows of members. The rows stay in their files, and Lance lists them as deleted.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use lance::dataset::fragment::FileFragment;
use lance_core::utils::deletion::OffsetMapper;
use lance_table::format::Fragment;

use super::checksums;
use super::draft::Draft;
use super::files::RowFile;
use super::step::Step;
use super::working::update;
use crate::store::storage::guarded;
use crate::{Edit, Error, LanceGroup, Member, Plan, Result, ResultExt};

/// In place of a list of members, it stands for each that has the filter's columns.
const EVERY_MEMBER: &str = "*";

pub(super) struct Deletion {
    members: Vec<String>,
    filter: String,
}

impl Edit {
    /// Deletes the rows of `members` for which `filter` is true. `["*"]` stands for every member
    /// that has the filter's columns. Earlier versions of the group keep the rows.
    pub fn delete(
        self,
        members: impl IntoIterator<Item = impl Into<String>>,
        filter: impl Into<String>,
    ) -> Self {
        let members = members.into_iter().map(Into::into).collect();
        self.then(Step::Delete(Deletion { members, filter: filter.into() }))
    }
}

impl Deletion {
    pub async fn perform(&self, draft: &mut Draft) -> Result<()> {
        if self.filter.trim().is_empty() {
            let remedy = "give filter => 'true' to delete every row";
            return Err(Error::invalid("the delete", "has no filter", remedy));
        }
        let resources = draft.base.context().resources;
        let mut names = self.members.clone();
        if names == [EVERY_MEMBER] {
            names.clear();
            for (name, plan) in filtered(&draft.snapshot(), &self.filter).boxed().await? {
                // One that cannot be written is in the way only if it has such rows.
                let is_writable = draft.check_writable(draft.member(&name)?).is_ok();
                if is_writable || !plan.positions(resources).await?.is_empty() {
                    names.push(name);
                }
            }
        }
        for name in names {
            let member = draft.member(&name)?.clone();
            let group = draft.working_snapshot(&member).boxed().await?;
            let rows = group.scan(&name).filter(&self.filter).plan().await?;
            let rows = rows.positions(resources).await?;
            if !rows.is_empty() {
                let deleted = draft.replace_rows(&member, &rows, Vec::new()).boxed().await;
                deleted.context(|| format!("deleting from member '{name}'"))?;
                draft.pin_written(member).boxed().await?;
            }
        }
        Ok(())
    }
}

/// The rows that pass `filter`, for each member that has its columns. There must be one.
pub(super) async fn filtered(group: &LanceGroup, filter: &str) -> Result<Vec<(String, Plan)>> {
    let (mut plans, mut lack) = (Vec::new(), None);
    let is_dataset = |member: &&Member| member.kind == Member::LANCE_DATASET;
    for member in group.members().filter(is_dataset).collect::<Vec<_>>() {
        match group.scan(&member.name).filter(filter).plan().await {
            Err(error) if matches!(error.root(), Error::NotFound { kind: "column", .. }) => {
                lack.get_or_insert(error);
            }
            plan => plans.push((member.name.clone(), plan?)),
        }
    }
    match lack.filter(|_| plans.is_empty()) {
        Some(error) => Err(error).context(|| "no member has all columns of the filter"),
        None => Ok(plans),
    }
}

impl Draft {
    /// Adds a version to the dataset of `member` without the ordered `rows`, and with `new` at its end.
    pub(super) async fn replace_rows(
        &mut self,
        member: &Member,
        rows: &[Range<u64>],
        new: Vec<Fragment>,
    ) -> Result<()> {
        let (group, reader) = (self.base.clone(), self.working_reader(member).await?);
        let working = self.working(member, false).await?;
        let (mut removed, mut updated) = (Vec::new(), Vec::new());
        for (index, ranges) in reader.by_fragment(rows) {
            let (dataset, old) = (reader.dataset(), &reader.dataset().fragments()[index]);
            let fragment = FileFragment::new(Arc::clone(dataset), old.clone());
            let deleted = guarded(fragment.get_deletion_vector().boxed()).await?;
            let mut physical = OffsetMapper::new(deleted.unwrap_or_default());
            let offsets = ranges.into_iter().flatten().map(|row| physical.map_offset(row as u32));
            let offsets: Vec<u32> = offsets.collect();
            let Some(rest) = guarded(fragment.extend_deletions(offsets).boxed()).await? else {
                removed.push(old.id);
                continue;
            };
            if let Some(file) = RowFile::deletions(dataset, rest.metadata()).await? {
                working.pending.files.add(&file.store, [file.path()]);
                let record = checksums::record(&group, &member.uri, &file).await?;
                working.pending.files.add(&group.folder().0, [record]);
            }
            updated.push(rest.metadata().clone());
        }
        working.write(update(removed, updated, new)).await
    }
}
