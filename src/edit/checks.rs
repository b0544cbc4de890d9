//! Holds a version of a group against its checks.

use std::collections::HashMap;
use std::ops::Range;

use arrow::datatypes::DataType;
use futures::{FutureExt, TryStreamExt};

use super::keys::{KeySet, show_row};
use super::step::Step;
use crate::base::options::JoinOptions;
use crate::model::entry::Entry;
use crate::store::read::{Reader, count};
use crate::{Check, Edit, Error, LanceGroup, Plan, Query, Relationship, Result, ResultExt};

/// How many columns of a row an error shows.
const SHOWN_COLUMNS: usize = 8;

impl Edit {
    /// Adds a check. The rows that are there must pass it.
    pub fn add_check(self, check: Check) -> Self {
        self.then(Step::AddCheck(check))
    }
}

/// Fails if `after` breaks a check. It reads only what may differ from `before`, which passed.
pub(super) async fn enforce(before: &LanceGroup, after: &LanceGroup) -> Result<()> {
    for check in after.checks().collect::<Vec<_>>() {
        let is_new = !before.checks().any(|old| old == check);
        if is_new || differs(before, after, &check.target) {
            evaluate(after, check, Some(before).filter(|_| !is_new)).boxed().await?;
        }
    }
    Ok(())
}

/// Whether the rows of the entry called `name` may differ.
fn differs(before: &LanceGroup, after: &LanceGroup, name: &str) -> bool {
    let is_rows = |name: &str| !matches!(after.manifest().get(name), Some(Entry::Relationship(_)));
    match (before.manifest().get(name), after.manifest().get(name)) {
        (Some(Entry::Member(old)), Some(Entry::Member(new))) => !old.has_pin_of(new),
        (Some(Entry::View(old)), Some(Entry::View(new))) => {
            let lineages = before.lineage(old).ok().zip(after.lineage(new).ok());
            lineages.is_none_or(|(old, new)| old != new)
        }
        (Some(old), Some(new @ Entry::Relationship(Relationship { left, right, .. }))) => {
            old.definition() != new.definition()
                || [left, right].iter().any(|side| !is_rows(side) || differs(before, after, side))
        }
        (old, new) => old != new,
    }
}

/// Fails unless `group` passes `check`. The rows that it has in common with `passed` are trusted.
pub(super) async fn evaluate(
    group: &LanceGroup,
    check: &Check,
    passed: Option<&LanceGroup>,
) -> Result<()> {
    let found = violation(group, check, passed).boxed().await;
    match found.context(|| format!("check '{}' cannot be evaluated", check.name))? {
        Some(problem) => Err(Error::invalid(
            format!("check '{}'", check.name),
            format!("fails: {problem}"),
            "correct the rows, or drop the check",
        )),
        None => Ok(()),
    }
}

async fn violation(
    group: &LanceGroup,
    check: &Check,
    passed: Option<&LanceGroup>,
) -> Result<Option<String>> {
    check.check_complete()?;
    let (target, resources) = (&check.target, group.context().resources);
    let (query, relationship) = match group.manifest().get(target) {
        Some(Entry::Member(_)) => (group.scan(target), None),
        Some(Entry::View(_)) => (group.read_view(target), None),
        Some(Entry::Relationship(it)) => (join(group, it, "left_outer")?, Some(it)),
        _ => {
            return Err(group.manifest().missing(
                "entry",
                target,
                &format!("group '{}'", group.name()),
            ));
        }
    };
    let new = match passed {
        Some(passed) => new_rows(passed, group, target).await,
        None => None,
    };
    if new.as_ref().is_some_and(Vec::is_empty) {
        return Ok(None);
    }

    if let Some(condition) = &check.condition {
        // On its own first, so that it cannot reach out of the parentheses.
        query.clone().result_filter(condition).plan().await?;
        let failing = query.clone().result_filter(&format!("NOT ({condition}\n)")).plan().await?;
        let failing = new.map_or_else(|| failing.clone(), |rows| failing.within(&rows));
        let rows = failing.positions(resources).await?;
        if let Some(first) = rows.first() {
            let (count, example) = (count(&rows), example(&failing, first.start, group).await?);
            return Ok(Some(format!(
                "{condition} is false for {count} of the rows of '{target}', such as {example}"
            )));
        }
    }
    if let Some(key) = &check.unique_key
        && let Some((count, example)) = repeats(&query.plan().await?, key, group, target).await?
    {
        return Ok(Some(format!(
            "{count} of the rows of '{target}' repeat a key, such as {example}"
        )));
    }
    match (check.min_match_rate, relationship) {
        (Some(rate), Some(relationship)) => unmatched(group, relationship, rate).boxed().await,
        (Some(_), None) => Err(Error::invalid(
            "min_match_rate",
            format!("is about a relationship, and '{target}' is none"),
            "make a relationship the target",
        )),
        (None, _) => Ok(None),
    }
}

fn join(group: &LanceGroup, it: &Relationship, output: &str) -> Result<Query> {
    let join = group.align().base(&it.left).with(&it.right).relationship(&it.name);
    Ok(join.options(JoinOptions::default().with("output", output)?).query())
}

/// The rows of a member that `before` may not have had. `None` stands for all.
async fn new_rows(
    before: &LanceGroup,
    after: &LanceGroup,
    member: &str,
) -> Option<Vec<Range<u64>>> {
    let (old, new) = (before.dataset(member).await.ok()?, after.dataset(member).await.ok()?);
    let new = Reader::open(member, new, after.context().access.clone()).await.ok()?;
    let same_place = before.member(member).ok()?.uri == after.member(member).ok()?.uri;
    if !same_place || old.schema() != new.dataset().schema() {
        return None;
    }
    let old: HashMap<_, _> = old.iter_fragments().map(|it| (it.id, it)).collect();
    let mut rows = Vec::new();
    for (index, fragment) in new.dataset().iter_fragments().enumerate() {
        let was_there = old.get(&fragment.id).is_some_and(|old| {
            (&old.files, &old.overlays) == (&fragment.files, &fragment.overlays)
                && (old.deletion_file.is_none() || old.deletion_file == fragment.deletion_file)
        });
        rows.extend((!was_there).then(|| new.fragment_rows(index)));
    }
    Some(rows)
}

/// How many rows have the key of an earlier one, and the first such key.
async fn repeats(
    plan: &Plan,
    key: &[String],
    group: &LanceGroup,
    target: &str,
) -> Result<Option<(usize, String)>> {
    let schema = plan.schema();
    let position = |name: &String| {
        let existing = schema.fields().iter().map(|field| field.name());
        schema
            .index_of(name)
            .map_err(|_| Error::not_found("column", name, format!("'{target}'"), existing))
    };
    let columns = key.iter().map(position).collect::<Result<Vec<_>>>()?;
    let mut seen = KeySet::new(columns.iter().map(|&at| schema.field(at).data_type()))?;
    let mut batches =
        plan.execute(&columns, group.context().resources).await?.cursor().into_stream();
    let mut found = None;
    while let Some(batch) = batches.try_next().await? {
        let repeated = seen.insert(batch.columns())?;
        if let Some(&first) = repeated.first() {
            found.get_or_insert_with(|| (0, show_row(&batch, first))).0 += repeated.len();
        }
    }
    Ok(found)
}

async fn unmatched(group: &LanceGroup, it: &Relationship, rate: f64) -> Result<Option<String>> {
    let resources = group.context().resources;
    let all = join(group, it, "left_outer")?.plan().await?;
    let rows = all.positions(resources).await?;
    let matched = join(group, it, "inner")?.plan().await?.positions(resources).await?;
    let (total, hits) = (count(&rows), count(&matched));
    if total == 0 || hits as f64 / total as f64 >= rate {
        return Ok(None);
    }
    let mut matched = matched.into_iter().flatten();
    let first = rows.into_iter().flatten().find(|row| matched.next() != Some(*row));
    let example = example(&all, first.unwrap_or(0), group).await?;
    Ok(Some(format!(
        "{} of the {total} rows of '{}' have no match, such as {example}, so the match rate is {:.4} \
         and not {rate}",
        total - hits,
        it.left,
        hits as f64 / total as f64,
    )))
}

/// The first narrow columns of the row at `position`.
async fn example(plan: &Plan, position: u64, group: &LanceGroup) -> Result<String> {
    let schema = plan.schema();
    let is_narrow = |at: &usize| {
        let data_type = schema.field(*at).data_type();
        !data_type.is_nested() && !matches!(data_type, DataType::Binary | DataType::LargeBinary)
    };
    let columns: Vec<_> =
        (0..schema.fields().len()).filter(is_narrow).take(SHOWN_COLUMNS).collect();
    let row = plan.within(std::slice::from_ref(&(position..position + 1)));
    let rows = row.execute(&columns, group.context().resources).await?.cursor().into_stream();
    let batches: Vec<_> = rows.try_collect().await?;
    let batch = batches.iter().find(|batch| batch.num_rows() > 0);
    Ok(format!("row {position} {}", batch.map(|batch| show_row(batch, 0)).unwrap_or_default()))
}
