//! Everything that decides a view's rows: its definition, its relationships and its members' pins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::entry::Entry;
use crate::model::entry::stored::{Json, to_json};
use crate::model::fingerprint::Fingerprint;
use crate::plan::query;
use crate::{Error, LanceGroup, Result, View};

/// It is stored, so equal definitions must give equal values in every release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lineage {
    view: Json,
    /// In the order of the joins, with the view's overrides applied.
    relationships: Vec<Json>,
    members: BTreeMap<String, Input>,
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
    /// The lineage of `view` in `group`. It opens nothing.
    pub fn of(group: &LanceGroup, view: &View) -> Result<Self> {
        let mut lineage = Self { view: definition(Entry::View(view.clone())), ..Self::default() };
        let mut names: Vec<String> = view.member_names().map(str::to_string).collect();
        for relationship in query::relationships_of(group, view)? {
            names.extend([relationship.left.clone(), relationship.right.clone()]);
            let foreign = relationship.foreign.then(|| ("foreign".to_string(), true.into()));
            let mut options = definition(Entry::Relationship(relationship));
            options.extend(foreign);
            lineage.relationships.push(options);
        }
        for name in names {
            let member = group.member(&name)?.clone();
            member.check_usable()?;
            let Some(version) = member.version else {
                let problem = "is not pinned, so its rows can change unnoticed";
                return Err(Error::invalid(format!("member '{name}'"), problem, "re-pin it"));
            };
            let (uri, branch, fingerprint) = (member.uri, member.branch, member.state.fingerprint);
            lineage.members.insert(name, Input { uri, branch, version, fingerprint });
        }
        Ok(lineage)
    }

    /// Why rows made from this lineage may not be those of `now`.
    pub fn difference(&self, now: &Self) -> Option<String> {
        if self.view != now.view {
            return Some("the view's definition changed".into());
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
