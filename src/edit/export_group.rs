//! Writes one version of a group as a new group that needs nothing outside its folder.

use std::collections::HashMap;

use futures::FutureExt;

use super::delete::filtered;
use super::draft::Draft;
use super::step::Step;
use super::write::MemberWrite;
use crate::model::entry::{Entry, Header, JoinState};
use crate::{Commit, Edit, LanceGroup, Member, Result, View};

impl LanceGroup {
    /// Creates the group that `destination` is an edit of, with a copy of each member's rows and
    /// with this version's relationships, views and checks. `filter` keeps rows of the members that
    /// have its columns, and the others are copied whole.
    pub async fn export(&self, destination: Edit, filter: Option<&str>) -> Result<Commit> {
        let mut plans: HashMap<_, _> = match filter {
            Some(filter) => filtered(self, filter).boxed().await?.into_iter().collect(),
            None => HashMap::new(),
        };
        let mut edit = destination.create();
        for Member { name, .. } in self.members().collect::<Vec<_>>() {
            let plan = match plans.remove(name) {
                Some(plan) => plan,
                None => self.scan(name).plan().await?,
            };
            edit = edit.then(Step::Write(MemberWrite::of_plan(name.clone(), plan)));
        }
        edit.then(Step::CopyEntries(self.clone())).commit().await
    }
}

impl Draft {
    /// Takes over all that `source` defines, for members that were written already.
    pub(super) fn copy_entries(&mut self, source: &LanceGroup) -> Result<()> {
        for entry in source.manifest().entries() {
            match entry.clone() {
                Entry::Group(header) => self.edit_header(|own| {
                    *own = Header { name: own.name.clone(), state: own.state.clone(), ..header };
                }),
                Entry::Member(Member { name, description, .. }) => {
                    let member = Member { description, ..self.member(&name)?.clone() };
                    self.manifest.put(Entry::Member(member));
                }
                Entry::View(view) => self.add(Entry::View(View {
                    materialized_uri: None,
                    materialized_version: None,
                    state: JoinState::default(),
                    ..view
                }))?,
                entry @ (Entry::Relationship(_) | Entry::Check(_)) => self.add(entry)?,
                Entry::Unknown { entry_type, name } => {
                    tracing::warn!(
                        "{entry_type} '{name}' is of an unknown type, and is not exported"
                    );
                }
            }
        }
        Ok(())
    }
}
