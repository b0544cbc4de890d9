//! Everything that decides a view's rows: its definition, those of the views and relationships
//! under it, and its members' pins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::entry::Entry;
use crate::model::entry::stored::{Json, to_json};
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

    /// Why rows made from this lineage may not be those of `now`.
    pub fn difference(&self, now: &Self) -> Option<String> {
        if self.view != now.view {
            return Some("the view's definition changed".into());
        }
        if let Some((name, _)) = now.views.iter().find(|(it, new)| self.views.get(*it) != Some(new))
        {
            return Some(format!("the definition of view '{name}' changed"));
        }
        if self.relationships != now.relationships {
            return Some("a relationship that the view uses changed".into());
        }
        let (name, new) =
            now.members.iter().find(|(it, new)| self.members.get(*it) != Some(new))?;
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
