//! What became of a column between two pins of a member.
//!
//! A bare field id proves nothing: Lance reuses one after a drop, and renumbers on an overwrite.
//! The proofs, cheapest first, are stable field ids, a data file that both versions share, and a
//! walk over every version in between. Across an overwrite a column is its name and type.

use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Schema;

use super::{Binding, Fingerprint};
use crate::base::location::Location;
use crate::model::binding::{find, path_of};
use crate::store::storage::{self, Storage, guarded};
use crate::{Member, Result};

#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    /// It is still there, at this path.
    Kept(String),
    /// It is gone, and so is its name.
    Dropped,
    /// Another column of the same type has its name.
    Replaced,
    /// A column of this other type has its name.
    Retyped(String),
    /// The versions that would tell were cleaned up.
    Unproven,
}

/// The way from a member's old pin to its new one.
pub(crate) struct Lineage {
    /// The old pin, if it can still be opened.
    pub old: Option<Dataset>,
    /// `None` if the new pin is of another dataset altogether.
    start: Option<Position>,
    new: Arc<Dataset>,
    route: Option<Route>,
}

/// A branch and a version on it.
type Position = (Option<String>, u64);

#[derive(Default)]
struct Route {
    steps: Vec<Step>,
    /// Whether the beginning is missing.
    has_gap: bool,
}

struct Step {
    /// The schema that this step leads to.
    schema: Schema,
    is_overwrite: bool,
}

impl Lineage {
    pub async fn between(
        storage: &Storage,
        folder: &Location,
        (before, after): (&Member, &Member),
        new: Arc<Dataset>,
    ) -> Result<Self> {
        let place = |member: &Member| folder.resolve(&member.uri).ok()?.real();
        let mut lineage = Self { old: None, start: None, new, route: None };
        let Some(version) = before.version else { return Ok(lineage) };
        if place(before) != place(after) {
            lineage.old = super::open(storage, folder, before).boxed().await.ok();
            return Ok(lineage);
        }
        // An old pin that is damaged must not stand in the way of moving on from it.
        let old = storage::checkout(&lineage.new, before.branch.as_deref(), version).await;
        let old = old.ok().flatten();
        let was_recreated = match (&old, &before.state.fingerprint) {
            (Some(old), Some(pinned)) => !pinned.is_same_commit(&Fingerprint::of(old)),
            (Some(_), None) => false,
            (None, _) => {
                before.branch == after.branch && lineage.new.latest_version_id().await? < version
            }
        };
        if !was_recreated {
            (lineage.old, lineage.start) = (old, Some((before.branch.clone(), version)));
        }
        Ok(lineage)
    }

    pub async fn trace(&mut self, column: &Binding) -> Result<Fate> {
        let new = self.new.clone();
        let (schema, manifest) = (new.schema(), new.manifest());
        let by_name = || match find(&schema.fields, &column.name) {
            None => Fate::Dropped,
            Some(field) if field.logical_type.to_string() != column.data_type => {
                Fate::Retyped(field.logical_type.to_string())
            }
            Some(_) => Fate::Kept(column.name.clone()),
        };
        let lost = || match by_name() {
            Fate::Kept(_) => Fate::Replaced,
            other => other,
        };
        let Some(start) = self.start.clone() else { return Ok(by_name()) };

        // Ids handed out after a fork mean different things on each branch.
        let is_comparable = manifest.uses_non_reusable_field_ids() && start.0 == manifest.branch;
        let mark = column.max_field_id.filter(|_| is_comparable);
        let mut files = manifest.fragments.iter().flat_map(|fragment| &fragment.files);
        let shares_file = files.any(|file| {
            Some(&file.path) == column.file.as_ref() && file.fields.contains(&column.field_id)
        });
        if (mark.is_some() || shares_file) && schema.field_by_id(column.field_id).is_some() {
            return Ok(kept(schema, column.field_id, column));
        }

        let route = match self.route.take() {
            Some(route) => self.route.insert(route),
            None => self.route.insert(route(self.old.as_ref(), start, &new).boxed().await?),
        };
        let mut steps = route.steps.as_slice();
        if route.has_gap {
            match (steps.iter().position(|step| step.is_overwrite), mark) {
                (Some(first), _) => steps = &steps[first..],
                // Only an overwrite gives every column a fresh id.
                (None, Some(mark)) if schema.fields.iter().all(|field| field.id > mark) => {
                    return Ok(by_name());
                }
                (None, Some(_)) => return Ok(lost()),
                (None, None) => return Ok(Fate::Unproven),
            }
        }
        Ok(follow(steps, column).map_or_else(lost, |id| kept(schema, id, column)))
    }
}

/// Keeps the user's spelling for as long as it names the field.
fn kept(schema: &Schema, id: i32, column: &Binding) -> Fate {
    if find(&schema.fields, &column.name).is_some_and(|field| field.id == id) {
        return Fate::Kept(column.name.clone());
    }
    path_of(schema, id).map_or(Fate::Dropped, Fate::Kept)
}

/// The column's id after `steps`, if it lives through each.
fn follow(steps: &[Step], column: &Binding) -> Option<i32> {
    let (mut id, mut path) = (column.field_id, column.name.clone());
    for step in steps {
        let field = match step.is_overwrite {
            true => find(&step.schema.fields, &path)?,
            false => step.schema.field_by_id(id)?,
        };
        if field.logical_type.to_string() != column.data_type {
            return None;
        }
        (id, path) = (field.id, path_of(&step.schema, field.id)?);
    }
    Some(id)
}

/// Walks back from both pins, always from the later one, until the two meet.
async fn route(old: Option<&Dataset>, start: Position, new: &Dataset) -> Result<Route> {
    let mut ends = [start, (new.manifest().branch.clone(), new.version_id())];
    let (mut down, mut up) = (Vec::new(), Vec::new());
    let mut has_gap = false;
    while ends[0] != ends[1] {
        let from_old = match ends[0].1.cmp(&ends[1].1) {
            std::cmp::Ordering::Equal => {
                // A branch starts with the number of the version that it forks from.
                let parent = visit(new, &ends[0]).await?.map(|visit| visit.parent);
                parent.is_some_and(|parent| parent.1 == ends[0].1)
            }
            order => order.is_gt(),
        };
        let end = &mut ends[usize::from(!from_old)];
        let Some(Visit { step, parent }) = visit(new, end).await? else {
            has_gap = true;
            break;
        };
        if from_old {
            let earlier = storage::checkout(new, parent.0.as_deref(), parent.1).await?;
            let Some(earlier) = earlier.filter(|_| old.is_some()) else {
                has_gap = true;
                break;
            };
            down.push(Step { schema: earlier.schema().clone(), ..step });
        } else {
            up.push(step);
        }
        *end = parent;
    }
    if has_gap {
        down.clear();
    }
    down.extend(up.into_iter().rev());
    Ok(Route { steps: down, has_gap })
}

struct Visit {
    /// How this version came from its parent.
    step: Step,
    parent: Position,
}

async fn visit(dataset: &Dataset, (branch, version): &Position) -> Result<Option<Visit>> {
    let Some(at) = storage::checkout(dataset, branch.as_deref(), *version).await? else {
        return Ok(None);
    };
    let read = guarded(at.read_version_transaction(*version).boxed()).await;
    let Some(transaction) = read.ok().and_then(|read| read.transaction) else { return Ok(None) };
    let parent = match &transaction.operation {
        Operation::Restore { version: restored } if restored < version => {
            (branch.clone(), *restored)
        }
        Operation::Clone { ref_name, ref_version, .. }
            if branch.is_some() && ref_name != branch =>
        {
            (ref_name.clone().filter(|name| name != "main"), *ref_version)
        }
        Operation::Restore { .. } | Operation::Clone { .. } | Operation::Unknown { .. } => {
            return Ok(None);
        }
        _ => (branch.clone(), version.saturating_sub(1)),
    };
    let is_overwrite = matches!(transaction.operation, Operation::Overwrite { .. });
    Ok(Some(Visit { step: Step { schema: at.schema().clone(), is_overwrite }, parent }))
}
