//! The changes that an edit is made of. Each is performed anew in every attempt.

use std::sync::Arc;

use futures::FutureExt;

use super::delete::Deletion;
use super::describe::Detail;
use super::draft::Draft;
use super::materialize::Materialization;
use super::optimize::Optimization;
use super::write::MemberWrite;
use crate::model::entry::Entry;
use crate::{At, Check, LanceGroup, MemberSource, Relationship, Result, Spec, View};

pub(super) enum Step {
    AddMember(MemberSource),
    AddRelationship(Relationship),
    AddView(View),
    AddCheck(Check),
    Drop(String),
    Describe(Detail),
    /// `None` is every member.
    Repin(Option<Vec<String>>),
    Apply(Arc<Spec>),
    Restore(At),
    MigrateFieldIds(String),
    Write(MemberWrite),
    Delete(Deletion),
    Optimize(Optimization),
    /// Takes the definitions of another group, whose members were written already.
    CopyEntries(LanceGroup),
    Materialize(Box<Materialization>),
}

impl Step {
    /// Whether it can be performed again after it has failed.
    pub fn can_repeat(&self) -> bool {
        !matches!(self, Self::Write(write) if write.has_lost_rows())
    }

    pub async fn perform(&mut self, draft: &mut Draft) -> Result<()> {
        match self {
            Self::AddMember(source) => {
                draft.check_free("member", &source.name)?;
                draft.pin_sources(vec![source.normalized()?]).boxed().await
            }
            Self::AddRelationship(relationship) => {
                relationship.check_complete()?;
                draft.add(Entry::Relationship(relationship.normalized()))
            }
            Self::AddView(view) => {
                view.check_complete()?;
                draft.add(Entry::View(view.clone()))
            }
            Self::AddCheck(check) => {
                check.check_complete()?;
                draft.add(Entry::Check(check.clone()))
            }
            Self::Drop(name) => draft.remove(name),
            Self::Describe(detail) => draft.describe(detail),
            Self::Repin(members) => draft.repin(members.as_deref()).boxed().await,
            Self::Apply(spec) => draft.apply(spec).boxed().await,
            Self::Restore(at) => draft.restore(at).boxed().await,
            Self::MigrateFieldIds(member) => draft.migrate_field_ids(member).boxed().await,
            Self::Write(write) => {
                let related = draft.open_related(write.name());
                futures::join!(write.perform(draft).boxed(), related).0
            }
            Self::Delete(deletion) => deletion.perform(draft).boxed().await,
            Self::Optimize(optimization) => optimization.perform(draft).boxed().await,
            Self::CopyEntries(source) => draft.copy_entries(source),
            Self::Materialize(materialization) => materialization.perform(draft).boxed().await,
        }
    }
}
