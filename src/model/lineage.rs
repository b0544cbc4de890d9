//! Everything that decides a view's rows: its definition, those of the views and relationships
//! under it, and its members' pins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::entry::stored::{Json, to_json};
use crate::model::entry::{Entry, MemberState};
use crate::model::fingerprint::Fingerprint;
use crate::{Error, Member, Relationship, Result, View};

/// It is stored, so equal definitions must give equal values in every release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lineage {
    view: Json,
    /// In the order of the joins, with the view's overrides applied.
    relationships: Vec<Json>,
    members: BTreeMap<String, Input>,
    /// The definition of each view under it, at any depth.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    views: BTreeMap<String, Json>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Input {
    uri: String,
    branch: Option<String>,
    version: u64,
    fingerprint: Option<Fingerprint>,
}

impl Lineage {
    /// The lineage of `view`, to which what it is made of is still to be added.
    pub fn new(view: &View) -> Self {
        Self { view: definition(Entry::View(view.clone())), ..Self::default() }
    }

    /// Adds a view that lies under it.
    pub fn add_view(&mut self, view: &View) {
        self.views.insert(view.name.clone(), definition(Entry::View(view.clone())));
    }

    pub fn add_relationship(&mut self, relationship: Relationship) {
        let foreign = relationship.foreign.then(|| ("foreign".to_string(), true.into()));
        let mut options = definition(Entry::Relationship(relationship));
        options.extend(foreign);
        self.relationships.push(options);
    }

    pub fn add_member(&mut self, member: &Member) -> Result<()> {
        member.check_usable()?;
        let Member { name, uri, branch, version, state, .. } = member.clone();
        let Some(version) = version else {
            let problem = "is not pinned, so its rows can change unnoticed";
            return Err(Error::invalid(format!("member '{name}'"), problem, "re-pin it"));
        };
        self.members.insert(name, Input { uri, branch, version, fingerprint: state.fingerprint });
        Ok(())
    }

    /// `member` at the pin that this lineage has for it, if it has one.
    pub fn pin_of(&self, member: &Member) -> Option<Member> {
        let Input { uri, branch, version, fingerprint } = self.members.get(&member.name)?.clone();
        let state = MemberState { fingerprint, ..MemberState::default() };
        Some(Member { uri, branch, version: Some(version), state, ..member.clone() })
    }

    /// The members that have another pin in `now`.
    pub fn moved_members<'a>(&'a self, now: &'a Self) -> impl Iterator<Item = &'a String> {
        now.members.iter().filter(|(name, new)| self.members.get(*name) != Some(new)).map(|it| it.0)
    }

    /// How `now` differs from this lineage, apart from the pins.
    pub fn difference_in_definition(&self, now: &Self) -> Option<String> {
        if self.view != now.view {
            return Some("the view's definition changed".into());
        }
        if let Some((name, _)) = now.views.iter().find(|(it, new)| self.views.get(*it) != Some(new))
        {
            return Some(format!("the definition of view '{name}' changed"));
        }
        let is_relinked = self.relationships != now.relationships;
        is_relinked.then(|| "a relationship that the view uses changed".into())
    }

    /// Why rows made from this lineage may not be those of `now`.
    pub fn difference(&self, now: &Self) -> Option<String> {
        if let Some(reason) = self.difference_in_definition(now) {
            return Some(reason);
        }
        let name = self.moved_members(now).next()?;
        let new = &now.members[name];
        Some(match self.members.get(name).filter(|old| old.version != new.version) {
            Some(old) => {
                format!("member '{name}' moved from version {} to {}", old.version, new.version)
            }
            None => format!("member '{name}' was pinned anew"),
        })
    }
}

/// What the user chose, except for what cannot change a row.
fn definition(entry: Entry) -> Json {
    let pairs = entry.definition().into_iter().filter(|(key, _)| *key != "description");
    pairs.map(|(key, value)| (key.to_string(), to_json(&value))).collect()
}
