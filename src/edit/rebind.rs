//! Keeps relationships and views on the same columns when their members are re-pinned.

use std::collections::HashMap;
use std::collections::hash_map::Entry as MapEntry;

use futures::FutureExt;

use super::column_uses::{ColumnUse, column_uses, rename};
use super::draft::Draft;
use crate::catalog::pin::{Binding, Fate, Lineage};
use crate::model::entry::{Entry, JoinState};
use crate::{Error, Member, Result};

impl Draft {
    /// Follows renamed columns, refuses replaced ones unless `by_name`, and records the columns
    /// of each entry that is new or whose members moved.
    pub(super) async fn rebind(&mut self, by_name: bool) -> Result<()> {
        // Names are traced through the views as they are before any of them is rewritten.
        let (unrenamed, mut lineages, mut affected) = (self.snapshot(), HashMap::new(), Vec::new());
        for entry in unrenamed.manifest().entries() {
            let uses = column_uses(entry, &unrenamed);
            let is_new = self.origin.manifest().get(entry.name()) != Some(entry);
            if uses.iter().any(|it| is_new || self.moved(&it.member).is_some()) {
                let renamed = self.follow(entry, uses, &mut lineages, by_name).boxed().await?;
                let mut entry = entry.clone();
                rename(&mut entry, &unrenamed, &renamed);
                self.manifest.put(entry.clone());
                affected.push(entry);
            }
        }
        let renamed = self.snapshot();
        for mut entry in affected {
            let mut columns = Vec::new();
            for ColumnUse { member, name } in column_uses(&entry, &renamed) {
                // Validation names a member that is missing or broken, and says who needs it.
                if self.manifest.member(&member).is_none() {
                    continue;
                }
                let Ok(dataset) = self.dataset(&member).await else { continue };
                let binding = Binding::of(&member, &name, &dataset);
                columns.extend(binding.filter(|binding| !columns.contains(binding)));
            }
            if let Some(state) = state_of(&mut entry) {
                state.columns = columns;
            }
            self.manifest.put(entry);
        }
        Ok(())
    }

    /// A member before and after, if its pin moved.
    pub(super) fn moved(&self, name: &str) -> Option<(&Member, &Member)> {
        match (self.origin.manifest().get(name)?, self.manifest.get(name)?) {
            (Entry::Member(old), Entry::Member(new)) if !old.has_pin_of(new) => Some((old, new)),
            _ => None,
        }
    }

    /// Whether this edit writes the member of `column`, which still has its name, id and type.
    async fn writes_like(&self, column: &Binding) -> bool {
        let Ok(dataset) = self.dataset(&column.member).await else { return false };
        let is_like =
            |now: Binding| (now.field_id, &now.data_type) == (column.field_id, &column.data_type);
        self.written().any(|working| working.pending.holds(&dataset))
            && Binding::of(&column.member, &column.name, &dataset).is_some_and(is_like)
    }

    /// The new name of each of the `uses` of `entry` that has one.
    async fn follow(
        &self,
        entry: &Entry,
        mut uses: Vec<ColumnUse>,
        lineages: &mut HashMap<String, Lineage>,
        by_name: bool,
    ) -> Result<HashMap<ColumnUse, String>> {
        // A column that the entry did not name before is the user's choice among the new ones.
        let before = self.origin.manifest().get(entry.name());
        let before = before.map(|old| column_uses(old, &self.origin)).unwrap_or_default();
        uses.retain(|it| before.contains(it));
        let user = format!("{} '{}'", entry.entry_type(), entry.name());
        let recorded =
            state_of(&mut entry.clone()).map(|it| it.columns.clone()).unwrap_or_default();
        let mut renamed = HashMap::new();
        for ColumnUse { member, name } in uses {
            let Some(pins) = self.moved(&member) else { continue };
            let lineage = match lineages.entry(member.clone()) {
                MapEntry::Occupied(known) => known.into_mut(),
                MapEntry::Vacant(place) => {
                    let (storage, folder) = (self.base.storage(), self.base.location());
                    let new = self.dataset(&member).await?;
                    place.insert(Lineage::between(storage, folder, pins, new).boxed().await?)
                }
            };
            let binding = match &lineage.old {
                Some(old) => Binding::of(&member, &name, old),
                None => recorded.iter().find(|it| it.member == member && it.name == name).cloned(),
            };
            let Some(binding) = binding else { continue };
            match lineage.trace(&binding).boxed().await? {
                Fate::Kept(path) if path != name => {
                    _ = renamed.insert(ColumnUse { member, name }, path)
                }
                Fate::Kept(_) => {}
                _ if by_name => {}
                // A write goes by the names of the columns anyway, and must outlast housekeeping.
                Fate::Unproven if self.writes_like(&binding).await => {
                    tracing::warn!("taking column '{name}' of member '{member}' by its name");
                }
                fate => return Err(refusal(&user, &binding, &fate)),
            }
        }
        Ok(renamed)
    }
}

fn refusal(user: &str, column: &Binding, fate: &Fate) -> Error {
    const REBIND: &str = "pass rebind => true to use the column that has this name now";
    let (problem, remedy) = match fate {
        Fate::Retyped(new) => (format!("was cast from {} to {new}", column.data_type), REBIND),
        Fate::Replaced => ("was dropped and re-added, so it is another column".into(), REBIND),
        Fate::Unproven => (
            "has an unproven identity, since cleanup removed the versions between the pins".into(),
            REBIND,
        ),
        Fate::Dropped | Fate::Kept(_) => {
            ("was dropped".into(), "drop or redefine what uses it, or keep the old pin")
        }
    };
    let Binding { name, member, .. } = column;
    Error::invalid(
        format!("column '{name}' of member '{member}', which {user} uses,"),
        problem,
        remedy,
    )
}

fn state_of(entry: &mut Entry) -> Option<&mut JoinState> {
    match entry {
        Entry::Relationship(it) => Some(&mut it.state),
        Entry::View(it) => Some(&mut it.state),
        _ => None,
    }
}
