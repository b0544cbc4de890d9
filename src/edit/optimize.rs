//! Compacts members, and sorts them if asked to.
//!
//! Lance orders fragments by their ids, so its own compaction moves the rewritten rows to the end,
//! which changes how ties are matched. Here every fragment after a rewritten one gets a new id too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use futures::FutureExt;
use lance::Dataset;
use lance_table::format::Fragment;

use super::draft::Draft;
use super::keys::{KeySet, READ_ROWS, inputs};
use super::step::Step;
use super::working::{anew, update};
use super::{plan_rows, sort};
use crate::plan::route::Route;
use crate::store::read::{Input, Reader, pieces};
use crate::store::write::Onto;
use crate::{Edit, Error, LanceGroup, Member, Result, ResultExt};

/// As the only column of `order_by`, it stands for the keys and the time of a relationship.
const AUTO: &str = "auto";
/// A fragment with fewer rows and fewer bytes is worth joining with its neighbours.
const SMALL_ROWS: usize = 1 << 19;
const SMALL_BYTES: u64 = 256 << 20;

pub(super) struct Optimization {
    members: Option<Vec<String>>,
    order_by: Vec<String>,
    /// For each member that an attempt has worked on, the fragments that it wrote.
    written: HashMap<String, Vec<Rewrite>>,
}

/// The rows of consecutive fragments in new files.
struct Rewrite {
    old: Vec<Fragment>,
    new: Vec<Fragment>,
}

impl Edit {
    /// Joins the small files of the named members, or of all that the group can write, and drops
    /// their deleted rows. The rows keep their order unless `order_by` names columns to sort by;
    /// `["auto"]` takes the keys and time of each member's relationships. No match changes.
    pub fn optimize(self, members: Option<Vec<String>>, order_by: Vec<String>) -> Self {
        self.then(Step::Optimize(Optimization { members, order_by, written: HashMap::new() }))
    }
}

impl Optimization {
    pub async fn perform(&mut self, draft: &mut Draft) -> Result<()> {
        let members: Vec<Member> = match &self.members {
            Some(names) => {
                names.iter().map(|it| draft.member(it).cloned()).collect::<Result<_>>()?
            }
            None => {
                draft.members().filter(|it| draft.check_writable(it).is_ok()).cloned().collect()
            }
        };
        for member in members {
            // Members that share a dataset have one writer, which the last may have become.
            if self.members.is_some() || draft.check_writable(&member).is_ok() {
                let about = format!("optimizing member '{}'", member.name);
                self.optimize(draft, member).boxed().await.context(|| about)?;
            }
        }
        Ok(())
    }

    async fn optimize(&mut self, draft: &mut Draft, member: Member) -> Result<()> {
        let group = draft.working_snapshot(&member).boxed().await?;
        let reader = draft.working_reader(&member).await?;
        let (dataset, fragments) = (reader.dataset(), &reader.dataset().fragments()[..]);
        if let Err(error) = check_rewritable(dataset) {
            tracing::warn!("member '{}' is not optimized: {error}", member.name);
            return self.members.as_ref().map_or(Ok(()), |_| Err(error));
        }
        // Fragments that came while an attempt was writing are left for the next time.
        let is_intact =
            |it: &Vec<Rewrite>| it.iter().all(|it| position(fragments, &it.old).is_some());
        let mut rewrites = match self.written.remove(&member.name).filter(is_intact) {
            Some(rewrites) => rewrites,
            None => self.rewrite(draft, &group, &member, &reader).boxed().await?,
        };

        let first = rewrites.first().and_then(|first| position(fragments, &first.old));
        let (mut at, mut new) = (first.unwrap_or(fragments.len()), Vec::new());
        let removed: Vec<u64> = fragments[at..].iter().map(|fragment| fragment.id).collect();
        while let Some(fragment) = fragments.get(at) {
            if let Some(rewrite) = rewrites.iter().find(|it| fragments[at..].starts_with(&it.old)) {
                new.extend(rewrite.new.iter().cloned());
                at += rewrite.old.len();
            } else if can_move(fragment) {
                new.push(anew(fragment.clone()));
                at += 1;
            } else {
                let rewrite = copy(draft, &group, &member, &reader, at..at + 1, Vec::new());
                rewrites.push(rewrite.boxed().await?);
            }
        }
        self.written.insert(member.name.clone(), rewrites);
        if removed.is_empty() {
            return Ok(());
        }
        if dataset.manifest().index_section.is_some() {
            tracing::warn!(
                "the indices of member '{}' do not cover its rewritten rows until Lance's \
                 optimize_indices is run",
                member.name
            );
        }
        let (working, change) =
            (draft.working(&member, false).await?, update(removed, vec![], new));
        // Order settles ties, so a sort that failed or was rolled back must stay out like any write.
        match self.order_by.is_empty() {
            true => working.compact(change).await?,
            false => working.write(change).await?,
        }
        draft.pin_written(member).boxed().await
    }

    /// Writes the new files, in the order of their rows.
    async fn rewrite(
        &self,
        draft: &Draft,
        group: &LanceGroup,
        member: &Member,
        reader: &Arc<Reader>,
    ) -> Result<Vec<Rewrite>> {
        let fragments = reader.dataset().fragments();
        let keys = self.sort_keys(group, member, reader)?;
        if !keys.is_empty() && !sort::is_sorted(reader, &keys).await? {
            check_ties(group, member, reader, &keys).boxed().await?;
            let all = 0..fragments.len();
            return Ok(vec![copy(draft, group, member, reader, all, keys).boxed().await?]);
        }
        let is_wanted = |fragment: &Fragment| is_small(fragment) || !can_move(fragment);
        let runs: Vec<_> = fragments.chunk_by(|a, b| is_wanted(a) && is_wanted(b)).collect();
        let (mut rewrites, mut start) = (Vec::new(), 0);
        for run in runs {
            let range = start..start + run.len();
            start = range.end;
            if run.len() > 1 || !can_move(&run[0]) {
                rewrites.push(copy(draft, group, member, reader, range, Vec::new()).boxed().await?);
            }
        }
        Ok(rewrites)
    }

    fn sort_keys(
        &self,
        group: &LanceGroup,
        member: &Member,
        reader: &Reader,
    ) -> Result<Vec<Input>> {
        let names = match &self.order_by[..] {
            [only] if only == AUTO => sides(group, member).into_iter().next().unwrap_or_default().1,
            names => names.to_vec(),
        };
        inputs(reader, &names)
    }
}

/// Writes the rows of some fragments again, sorted by `keys`.
async fn copy(
    draft: &Draft,
    group: &LanceGroup,
    member: &Member,
    reader: &Arc<Reader>,
    fragments: std::ops::Range<usize>,
    keys: Vec<Input>,
) -> Result<Rewrite> {
    let (dataset, resources) = (reader.dataset(), group.context().resources);
    let rows =
        reader.fragment_rows(fragments.start).start..reader.fragment_rows(fragments.end - 1).end;
    let plan = group.scan(&member.name).plan().await?.within(std::slice::from_ref(&rows));
    let columns: Vec<usize> = (0..plan.schema().fields().len()).collect();
    // One thread, because each would write a file of its own.
    let mut source =
        plan_rows::of(&plan, &columns, crate::Resources { threads: 1, ..resources }).await?;
    if !keys.is_empty() {
        source = sort::sorted(source, reader.clone(), keys, resources.memory_limit).boxed().await?;
    }
    let new = draft.stage(member, source, Onto::Append(dataset.clone())).await?.fragments;
    let written: usize = new.iter().filter_map(|fragment| fragment.physical_rows).sum();
    if written as u64 != rows.end - rows.start {
        return Err(Error::Internal(format!("{written} rows were written in place of {rows:?}")));
    }
    Ok(Rewrite { old: dataset.fragments()[fragments].to_vec(), new })
}

/// The keys and the time of `member` in each temporal join that the group stores, right sides first.
/// Each comes with what defines the join, if the order of its ties decides a match.
fn sides(group: &LanceGroup, member: &Member) -> Vec<(Option<String>, Vec<String>)> {
    let mut joins: Vec<_> = group
        .relationships()
        .map(|it| (format!("relationship '{}'", it.name), it.clone()))
        .collect();
    for view in group.views() {
        let links = Route::view(group, view).map(|route| route.links).unwrap_or_default();
        joins
            .extend(links.into_iter().map(|it| (format!("view '{}'", view.name), it.relationship)));
    }
    let (mut rights, mut lefts) = (Vec::new(), Vec::new());
    for (name, it) in joins.into_iter().filter(|(_, it)| it.is_temporal()) {
        let (options, name) = (&it.options, Some(name));
        let with_time = |keys: &[String], time: &str| [keys, &[time.to_string()]].concat();
        if it.right == member.name {
            rights
                .push((name.clone(), with_time(options.right_keys(), options.right_time_column())));
        }
        if it.left == member.name {
            let name = name.filter(|_| options.one_to_one == Some(true));
            lefts.push((name, with_time(options.left_keys(), options.left_time_column())));
        }
    }
    [rights, lefts].concat()
}

/// Fails if sorting by `keys` could reorder rows that a join tells apart by position.
async fn check_ties(
    group: &LanceGroup,
    member: &Member,
    reader: &Reader,
    keys: &[Input],
) -> Result<()> {
    for (join, names) in sides(group, member) {
        let Some(join) = join else { continue };
        let tied = inputs(reader, &names)?;
        if keys.iter().all(|key| tied.iter().any(|it| it.field_id == key.field_id)) {
            continue;
        }
        let mut seen = KeySet::new(tied.iter().map(|input| &input.data_type))?;
        for rows in pieces(0..reader.rows(), READ_ROWS) {
            if !seen.insert(&reader.read_inputs(&tied, &[rows]).await?)?.is_empty() {
                return Err(Error::invalid(
                    "this order",
                    format!(
                        "could change the matches of {join}, because rows \
                         with the same {} are told apart by their position",
                        names.join(" and ")
                    ),
                    "sort by those columns only",
                ));
            }
        }
    }
    Ok(())
}

/// Lance joins the dictionaries of neighbouring batches, which narrow indices may not hold.
fn check_rewritable(dataset: &Dataset) -> Result<()> {
    let is_narrow = |it: &DataType| matches!(it, DataType::Dictionary(index, _) if index.primitive_width() < Some(4));
    match dataset.schema().fields_pre_order().find(|field| is_narrow(&field.data_type())) {
        Some(field) => Err(Error::invalid(
            format!("column '{}'", field.name),
            "is a dictionary with narrow indices, which a larger file could outgrow",
            "overwrite the member with its own rows, which widens them",
        )),
        None => Ok(()),
    }
}

fn position(fragments: &[Fragment], run: &[Fragment]) -> Option<usize> {
    fragments.windows(run.len()).position(|window| window == run)
}

/// Whether the fragment's files alone hold its rows, so that it can get another id.
fn can_move(fragment: &Fragment) -> bool {
    fragment.deletion_file.is_none() && fragment.overlays.is_empty()
}

fn is_small(fragment: &Fragment) -> bool {
    let sizes = fragment.files.iter().filter_map(|file| file.file_size_bytes.get());
    fragment.physical_rows.is_none_or(|rows| rows < SMALL_ROWS)
        && sizes.map(u64::from).sum::<u64>() < SMALL_BYTES
}
