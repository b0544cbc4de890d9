//! The changes that an edit is made of. Each is performed anew in every attempt.

use std::sync::Arc;

use futures::FutureExt;

use super::describe::Detail;
use super::draft::Draft;
use super::materialize::Materialization;
use super::write::MemberWrite;
use crate::model::entry::Entry;
use crate::{MemberSource, Relationship, Result, Spec, View};

pub(super) enum Step {
    AddMember(MemberSource),
    AddRelationship(Relationship),
    AddView(View),
    Drop(String),
    Describe(Detail),
    /// `None` is every member.
    Repin(Option<Vec<String>>),
    Apply(Arc<Spec>),
    Restore(u64),
    MigrateFieldIds(String),
    Write(MemberWrite),
    Materialize(Box<Materialization>),
}

impl Step {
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
            Self::Drop(name) => draft.remove(name),
            Self::Describe(detail) => draft.describe(detail),
            Self::Repin(members) => draft.repin(members.as_deref()).boxed().await,
            Self::Apply(spec) => draft.apply(spec).boxed().await,
            Self::Restore(version) => draft.restore(*version).boxed().await,
            Self::MigrateFieldIds(member) => draft.migrate_field_ids(member).boxed().await,
            Self::Write(write) => write.perform(draft).boxed().await,
            Self::Materialize(materialization) => materialization.perform(draft).boxed().await,
        }
    }
}
