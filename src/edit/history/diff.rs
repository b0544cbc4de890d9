//! What differs between two versions of a group.

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance_core::datatypes::Field;

use crate::catalog::listing::Columns;
use crate::catalog::pin::{Binding, Fate, Lineage, column_paths};
use crate::model::entry::{Entry, Header};
use crate::model::spec::flow_map;
use crate::{LanceGroup, Result};

/// One difference between two versions of a group.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// `group`, `member`, `relationship`, `view`, `column`, or a type that another tool defines.
    pub entry_type: String,
    /// For a column, `member.column`.
    pub name: String,
    pub kind: ChangeKind,
    /// An entry as a spec would give it, or a column's name and type.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The rows of a member or of a view's stored copy, if they were recorded.
    pub rows_before: Option<u64>,
    pub rows_after: Option<u64>,
}

/// What happened to an entry or a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
    /// A member is at another version.
    Repinned,
    /// A view has a new stored copy.
    Materialized,
    /// A column has another name.
    Renamed,
    /// A column was dropped, and another took its name.
    Replaced,
    /// A member's columns cannot be compared, because one of its pins is broken.
    Unknown,
}

impl ChangeKind {
    /// The word that listings show.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
            Self::Repinned => "repinned",
            Self::Materialized => "materialized",
            Self::Renamed => "renamed",
            Self::Replaced => "replaced",
            Self::Unknown => "unknown",
        }
    }
}

impl LanceGroup {
    /// What differs from this version to version `to`, the columns of re-pinned members included.
    pub async fn diff(&self, to: u64) -> Result<Vec<Change>> {
        let other = Self::read(self.table().at_version(to).boxed().await?).await?;
        let mut all = Vec::new();
        for change in changes(self, &other) {
            let member = (change.kind == ChangeKind::Repinned).then(|| change.name.clone());
            all.push(change);
            if let Some(member) = member {
                all.extend(column_changes(self, &other, &member).boxed().await?);
            }
        }
        Ok(all)
    }

    /// The schema of [`Self::diff_table`].
    pub fn diff_schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// [`Self::diff`] as a table.
    pub async fn diff_table(&self, to: u64) -> Result<RecordBatch> {
        columns(&self.diff(to).await?).batch()
    }
}

fn columns(rows: &[Change]) -> Columns<'_, Change> {
    Columns::of(rows)
        .text("entry_type", |row| Some(&row.entry_type))
        .text("name", |row| Some(&row.name))
        .text("change", |row| Some(row.kind.as_str()))
        .text("before", |row| row.before.as_ref())
        .text("after", |row| row.after.as_ref())
        .unsigned("rows_before", |row| row.rows_before)
        .unsigned("rows_after", |row| row.rows_after)
}

/// The entries that differ. A version 0 is a group that does not exist yet.
pub(crate) fn changes(before: &LanceGroup, after: &LanceGroup) -> Vec<Change> {
    // A manifest without a `group` row means the same as one that names the folder.
    let header = |group: &LanceGroup| {
        let Header { description, properties, .. } =
            group.manifest().header().cloned().unwrap_or_default();
        let header =
            Header { name: group.name().to_string(), description, properties, ..Header::default() };
        (group.version() > 0).then_some(Entry::Group(header))
    };
    let mut changes = Vec::from_iter(compare(header(before).as_ref(), header(after).as_ref()));

    let mut old: HashMap<_, _> = keyed(before).collect();
    changes.extend(keyed(after).filter_map(|(key, new)| compare(old.remove(&key), Some(new))));
    let removed = keyed(before).filter(|(key, _)| old.contains_key(key));
    changes.extend(removed.filter_map(|(_, entry)| compare(Some(entry), None)));
    changes
}

/// The entries by type, name and a count, since names of unknown types may repeat.
fn keyed(group: &LanceGroup) -> impl Iterator<Item = ((&str, &str, usize), &Entry)> {
    let mut counts: HashMap<_, usize> = HashMap::new();
    let entries = group.manifest().entries().filter(|entry| !matches!(entry, Entry::Group(_)));
    entries.map(move |entry| {
        let (entry_type, name) = (entry.entry_type(), entry.name());
        let count = counts.entry((entry_type, name)).and_modify(|count| *count += 1).or_default();
        ((entry_type, name, *count), entry)
    })
}

fn compare(old: Option<&Entry>, new: Option<&Entry>) -> Option<Change> {
    let kind = match (old, new) {
        _ if old == new => return None,
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        (Some(Entry::Member(old)), Some(Entry::Member(new))) if !old.has_pin_of(new) => {
            ChangeKind::Repinned
        }
        (Some(old @ Entry::View(_)), Some(new))
            if new.pin().is_some_and(|new| old.pin().is_none_or(|old| !old.has_pin_of(&new))) =>
        {
            ChangeKind::Materialized
        }
        _ => ChangeKind::Changed,
    };
    if kind == ChangeKind::Changed && old.map(without_bindings) == new.map(without_bindings) {
        return None;
    }
    let entry = new.or(old)?;
    let describe = |entry: &Entry| flow_map(&entry.definition());
    Some(Change {
        entry_type: entry.entry_type().to_string(),
        name: entry.name().to_string(),
        kind,
        before: old.map(describe),
        after: new.map(describe),
        rows_before: old.and_then(Entry::pin).and_then(|pin| pin.num_rows()),
        rows_after: new.and_then(Entry::pin).and_then(|pin| pin.num_rows()),
    })
}

/// Bindings follow the pins, whose changes are listed on their own.
fn without_bindings(entry: &Entry) -> Entry {
    let mut entry = entry.clone();
    match &mut entry {
        Entry::Relationship(relationship) => relationship.state.columns.clear(),
        Entry::View(view) => view.state.columns.clear(),
        _ => {}
    }
    entry
}

async fn column_changes(
    before: &LanceGroup,
    after: &LanceGroup,
    name: &str,
) -> Result<Vec<Change>> {
    let describe = |path: &str, field: &Field| format!("{path} {}", field.logical_type);
    let change = |path: &str, kind, before, after| Change {
        entry_type: "column".into(),
        name: format!("{name}.{path}"),
        kind,
        before,
        after,
        rows_before: None,
        rows_after: None,
    };
    let (Ok(old), Ok(new)) = (before.dataset(name).await, after.dataset(name).await) else {
        return Ok(vec![change("*", ChangeKind::Unknown, None, None)]);
    };
    let pins = (before.member(name)?, after.member(name)?);
    let lineage = Lineage::between(after.storage(), after.location(), pins, new.clone());
    let mut lineage = lineage.boxed().await?;
    let new_columns = column_paths(new.schema());

    let mut fates = Vec::new();
    for (path, field) in column_paths(old.schema()) {
        let fate = match Binding::of(name, &path, &old) {
            Some(binding) => lineage.trace(&binding).boxed().await?,
            None => Fate::Unproven,
        };
        fates.push((path, field, fate));
    }
    // A column that was renamed has first claim on its new name.
    fates.sort_by_key(|(_, _, fate)| !matches!(fate, Fate::Kept(_)));
    let (mut changes, mut claimed) = (Vec::new(), HashSet::new());
    for (path, field, fate) in &fates {
        let new_path = if let Fate::Kept(new_path) = fate { new_path } else { path };
        let now = new_columns.iter().find(|(path, _)| path == new_path);
        let now = now.filter(|(path, _)| claimed.insert(path));
        let kind = match now {
            None => ChangeKind::Removed,
            Some((_, now)) if now.logical_type != field.logical_type => ChangeKind::Changed,
            Some((_, now)) if now.name != field.name => ChangeKind::Renamed,
            Some(_) if *fate == Fate::Replaced => ChangeKind::Replaced,
            Some(_) => continue,
        };
        let after = now.map(|(path, field)| describe(path, field));
        changes.push(change(path, kind, Some(describe(path, field)), after));
    }
    for (path, field) in new_columns.iter().filter(|(path, _)| !claimed.contains(path)) {
        changes.push(change(path, ChangeKind::Added, None, Some(describe(path, field))));
    }
    Ok(changes)
}
