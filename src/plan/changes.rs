//! The rows of a member or view that differ between two versions of a group.
//!
//! Only the positions that a [`Delta`] cannot vouch for are read. Their rows are compared by a hash
//! of 128 bits, and the result is a plan over the rows that are left, in the two trees.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, StringArray, make_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use futures::FutureExt;
use futures::future::BoxFuture;
use xxhash_rust::xxh3::xxh3_128;

use super::Plan;
use super::branch::Branch;
use super::many::{conformed, united_columns};
use super::route::Route;
use super::tree::{Call, Planner};
use crate::exec::column::Form;
use crate::exec::delta::{Delta, NEW, OLD};
use crate::exec::positions::{intersect, merged};
use crate::exec::project::Output;
use crate::exec::scheduler::Scheduler;
use crate::exec::task::{Sizes, Task};
use crate::exec::{Attribute, ColumnPath, Relation};
use crate::model::lineage::Lineage;
use crate::store::read::count;
use crate::{Error, LanceGroup, Resources, Result, ResultExt};

/// Each kind of change, and the tree that its rows are from.
const KINDS: [(&str, usize); 4] =
    [("delete", OLD), ("update_before", OLD), ("update_after", NEW), ("insert", NEW)];

/// A row's key and its values, as hashes, and its position.
type Hashed = (u128, u128, u64);

/// What is the same in two `trees` of a view with the `lineages`, or else why that is not known.
pub(crate) async fn compare(
    trees: [&Relation; 2],
    lineages: [&Lineage; 2],
    resources: Resources,
) -> Result<Result<Delta, String>> {
    if let Some(reason) = lineages[OLD].difference_in_definition(lineages[NEW]) {
        return Ok(Err(reason));
    }
    if trees[OLD].schema() != trees[NEW].schema() {
        return Ok(Err("its columns changed".into()));
    }
    // Even a short side is summarized, since the left rows that it spares can be wide.
    let sizes = Sizes { is_part: true, is_slice: true, few_rows: 0, ..Sizes::new(resources, None) };
    let (task, mut compared) = (Task::new(Arc::new(sizes), resources.threads), HashSet::new());
    let delta = Delta::between(trees, &task, &mut compared).await?;
    Ok(match lineages[OLD].moved_members(lineages[NEW]).find(|name| !compared.contains(*name)) {
        Some(name) => Err(format!("member '{name}' changed, and any row can depend on it")),
        None => Ok(delta),
    })
}

impl LanceGroup {
    /// The rows by which the member or view `name` differs from what it was in `earlier`, another
    /// version of this group. Equal rows count as often as they occur.
    ///
    /// The first column, `change`, is `delete` or `insert`. Where a deleted and an inserted row have
    /// the same values in the columns `key`, it is `update_before` and `update_after` instead.
    /// Planning reads the rows that can differ.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
        name: &'a str,
        key: &'a [String],
    ) -> BoxFuture<'a, Result<Plan>> {
        Box::pin(async move {
            let (groups, resources) = ([earlier, self], self.context().resources);
            if earlier.source(name).is_err() {
                self.source(name)?;
            }
            let mut trees = [None, None];
            for (tree, group) in
                trees.iter_mut().zip(groups).filter(|(_, it)| it.source(name).is_ok())
            {
                let (planner, route) = (Planner::new(group).with_copies(false), Route::of(name));
                let planned = planner.plan(&route, Call::default()).boxed().await;
                *tree = Some(planned.context(|| format!("at version {}", group.version()))?);
            }
            let rows = candidates(groups, name, &trees, resources).boxed().await?;

            // A version that lacks it has no rows, and the other's columns.
            let [old, new] = [0, 1].map(|side| trees[side].clone().or(trees[1 - side].clone()));
            let (old, new) =
                old.zip(new).ok_or_else(|| Error::Internal("nothing to compare".into()))?;
            let versions =
                groups.map(|group| format!("{} at version {}", group.name(), group.version()));
            let schema =
                united_columns(&[(&versions[NEW], new.schema()), (&versions[OLD], old.schema())])?;
            let trees = [old, new].map(|tree| tree.project(conformed(&tree, &schema)));
            let keys =
                trees[NEW].inputs(key)?.into_iter().map(|input| input.path).collect::<Vec<_>>();
            let found = differing(&trees, &rows, &keys, resources).boxed().await?;
            Ok(self.plan_of_changes(&trees, &schema, found))
        })
    }

    fn plan_of_changes(
        &self,
        trees: &[Relation; 2],
        rows: &Schema,
        found: [Vec<Range<u64>>; 4],
    ) -> Plan {
        let mut name = "change".to_string();
        while rows.fields().iter().any(|field| field.name().eq_ignore_ascii_case(&name)) {
            name.insert(0, '_');
        }
        let field = Arc::new(Field::new(name, DataType::Utf8, false));
        let (mut branches, mut start) = (Vec::new(), 0);
        for ((kind, side), positions) in KINDS.into_iter().zip(found) {
            let column = Attribute { field: field.clone(), stored: None };
            let constant = move |_: &[ArrayRef], rows| {
                Ok(Arc::new(StringArray::new_repeated(kind, rows)) as _)
            };
            let outputs =
                [vec![Output::computed(column, Vec::new(), constant)], Output::all(&trees[side])];
            branches.push(Branch::of_rows(trees[side].project(outputs.concat()), positions, start));
            start += trees[side].extent();
        }
        let fields: Vec<_> = std::iter::once(field).chain(rows.fields().iter().cloned()).collect();
        let schema: SchemaRef = Arc::new(Schema::new(fields));
        Plan::new(schema, self.storage().clone(), branches, Vec::new())
    }
}

/// The positions in each tree at which a row can differ.
async fn candidates(
    groups: [&LanceGroup; 2],
    name: &str,
    trees: &[Option<Relation>; 2],
    resources: Resources,
) -> Result<[Vec<Range<u64>>; 2]> {
    let all =
        trees.each_ref().map(|tree| tree.as_ref().map(Relation::candidates).unwrap_or_default());
    let lineage = |group: &LanceGroup| match group.view(name) {
        Ok(view) => group.lineage(view).ok(),
        Err(_) => Some(Lineage::default()),
    };
    let ([Some(old), Some(new)], [Some(before), Some(after)]) = (trees, groups.map(lineage)) else {
        return Ok(all);
    };
    Ok(match compare([old, new], [&before, &after], resources).await? {
        Ok(delta) => [OLD, NEW].map(|side| intersect(&delta.changed(side), &all[side])),
        Err(reason) => {
            tracing::info!("all rows of '{name}' are compared, since {reason}");
            all
        }
    })
}

/// The positions of each of the [`KINDS`] of change, among the `rows` of two `trees`.
async fn differing(
    trees: &[Relation; 2],
    rows: &[Vec<Range<u64>>; 2],
    keys: &[ColumnPath],
    resources: Resources,
) -> Result<[Vec<Range<u64>>; 4]> {
    // Where the hashes do not all fit in memory, each pass takes a share of the keys.
    let bytes = (count(&rows[OLD]) + count(&rows[NEW])) * 2 * size_of::<Hashed>() as u64;
    let passes = u128::from(bytes.div_ceil((resources.memory_limit / 3).max(1 << 20)));
    let mut found: [Vec<u64>; 4] = Default::default();
    for pass in 0..passes {
        let is_wanted = move |key: u128| key % passes == pass;
        let mut old = hashed(&trees[OLD], &rows[OLD], keys, is_wanted, resources).await?;
        let mut new = hashed(&trees[NEW], &rows[NEW], keys, is_wanted, resources).await?;
        let deleted = unmatched(&old, &new);
        (old, new) = (deleted, unmatched(&new, &old));
        for (rows, others, [alone, updated]) in [(&old, &new, [0, 1]), (&new, &old, [3, 2])] {
            for (key, _, position) in rows {
                let is_update =
                    !keys.is_empty() && others.binary_search_by_key(key, |it| it.0).is_ok();
                found[if is_update { updated } else { alone }].push(*position);
            }
        }
    }
    Ok(found.map(|positions| merged(positions.into_iter().map(|at| at..at + 1).collect())))
}

/// Those of the ordered `rows` that are left once each of the ordered `others` has taken its equal.
fn unmatched(rows: &[Hashed], others: &[Hashed]) -> Vec<Hashed> {
    let mut others = others.iter().map(|it| (it.0, it.1)).peekable();
    let is_left = |row: &&Hashed| {
        while others.next_if(|other| *other < (row.0, row.1)).is_some() {}
        others.next_if_eq(&(row.0, row.1)).is_none()
    };
    rows.iter().filter(is_left).copied().collect()
}

/// The rows of `tree` in `rows` whose key `is_wanted`, in the order of their hashes. Without `keys`,
/// a whole row is its key.
async fn hashed(
    tree: &Relation,
    rows: &[Range<u64>],
    keys: &[ColumnPath],
    is_wanted: impl Fn(u128) -> bool,
    resources: Resources,
) -> Result<Vec<Hashed>> {
    let wanted = keys.iter().cloned().chain((0..tree.columns().len()).map(ColumnPath::whole));
    let sizes = Sizes::new(resources, None);
    let run = Scheduler::start(tree, rows, wanted.collect(), Form::Output, sizes).await?;
    let (mut worker, mut all) = (run.worker(), Vec::new());
    while let Some((positions, values)) = worker.next().await? {
        let (keys, values) = values.split_at(keys.len());
        let rows = hashes(values)?;
        let keys = if keys.is_empty() { rows.clone() } else { hashes(keys)? };
        let found = keys.into_iter().zip(rows).zip(positions.to_list().to_vec());
        all.extend(found.map(|((key, row), at)| (key, row, at)).filter(|it| is_wanted(it.0)));
        tokio::task::yield_now().await;
    }
    all.sort_unstable();
    Ok(all)
}

fn hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let columns = columns.iter().map(|column| without_maps(column.to_data()).map(make_array));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    Ok(rows.iter().map(|row| xxh3_128(row.as_ref())).collect())
}

/// `data` with each map as the list of its entries, which Arrow can encode as a row.
fn without_maps(data: ArrayData) -> Result<ArrayData> {
    let children =
        data.child_data().iter().cloned().map(without_maps).collect::<Result<Vec<_>>>()?;
    let field = |at: usize, field: &Field| {
        Arc::new(field.clone().with_data_type(children[at].data_type().clone()))
    };
    let data_type = match data.data_type() {
        DataType::Map(item, _) | DataType::List(item) => DataType::List(field(0, item)),
        DataType::LargeList(item) => DataType::LargeList(field(0, item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(0, item), *size),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(|(at, it)| field(at, it)).collect())
        }
        _ => return Ok(data),
    };
    if data_type == *data.data_type() {
        return Ok(data);
    }
    Ok(data.into_builder().data_type(data_type).child_data(children).build()?)
}
