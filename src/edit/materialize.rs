//! Writes a view's rows as a Lance dataset, and records that in the draft.
//!
//! The new version of the copy is committed before the group's. Until then the group pins the
//! earlier one, which its tag protects, so a run that stops anywhere changes nothing for readers.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::Operation;
use lance_core::datatypes::Schema;
use lance_file::version::LanceFileVersion;
use lance_table::format::Fragment;

use super::commit::{MAX_ATTEMPTS, back_off, contended};
use super::copy_target::Target;
use super::draft::Draft;
use super::plan_rows::{self, Given};
use super::refresh::{self, Reuse};
use super::write::commit_with;
use crate::catalog::pin;
use crate::exec::Relation;
use crate::exec::positions::{cumulative, nth};
use crate::model::entry::Entry;
use crate::model::lineage::Lineage;
use crate::model::stored_copy::Materialized;
use crate::plan::route::Route;
use crate::plan::stored::Freshness;
use crate::plan::tree::{Call, Planner};
use crate::store::unlisted::Unlisted;
use crate::store::write::{Onto, stage_in_files};
use crate::{Edit, LanceGroup, Member, Plan, Resources, Result, ResultExt, View};

pub(super) struct Materialization {
    view: String,
    uri: Option<String>,
    resources: Resources,
    /// What an attempt that lost the race for the group wrote, and where.
    written: Option<(Materialized, String, Arc<Dataset>)>,
}

impl Edit {
    /// Writes a view as a Lance dataset, which reads of the view then use for as long as its
    /// definition and its members' pins stay the same. A copy that is fresh is left alone, and of
    /// one that is stale only the parts that can have changed are written again.
    ///
    /// `uri` defaults to the place of the view's last copy, or else `<view>.lance`. A relative one
    /// starts at the group's folder. Nothing but this view's own copy is ever overwritten.
    pub fn materialize(
        self,
        view: impl Into<String>,
        uri: Option<&str>,
        resources: Resources,
    ) -> Self {
        let (view, uri) = (view.into(), uri.map(str::to_string));
        self.then(super::Step::Materialize(Box::new(Materialization {
            view,
            uri,
            resources,
            written: None,
        })))
    }
}

impl Materialization {
    pub async fn perform(&mut self, draft: &mut Draft) -> Result<()> {
        let group = draft.snapshot();
        let mut view = group.view(&self.view)?.clone();
        let target = Target::new(&group, &view, self.uri.as_deref())?;
        if let Some(dataset) = intact_copy(&group, &view, &target).boxed().await {
            // Pinning it again restores a tag that someone removed.
            draft.pinned.insert(view.name, dataset);
            return Ok(());
        }

        let about = || format!("materializing view '{}'", view.name);
        let lineage = group.lineage(&view).context(about)?;
        let (made, dataset) = match self.written.take() {
            Some((made, uri, dataset)) if made.lineage == lineage && uri == target.uri => {
                (made, dataset)
            }
            _ => self.write(&group, &view, &target, lineage).boxed().await.context(about)?,
        };
        self.written = Some((made.clone(), target.uri.clone(), dataset.clone()));

        let mut copy = Member { uri: target.uri, ..Member::default() };
        pin::pin_at(&mut copy, &dataset).await?;
        view.record(copy, Some(made));
        draft.pinned.insert(view.name.clone(), dataset);
        draft.manifest.put(Entry::View(view));
        Ok(())
    }

    async fn write(
        &self,
        group: &LanceGroup,
        view: &View,
        target: &Target,
        lineage: Lineage,
    ) -> Result<(Materialized, Arc<Dataset>)> {
        let Target { storage, location, .. } = target;
        let (planner, route) = (Planner::new(group).with_copies(false), Route::view(group, view)?);
        let tree = planner.plan(&route, Call::default()).boxed().await?;
        let latest = target.claim().boxed().await?;
        let reuse = refresh::reuse(group, view, (&tree, &lineage), target, self.resources);
        let reuse = reuse.boxed().await?;
        let mut made =
            Materialized { lineage, rules: Materialized::RULES, ..Materialized::default() };
        // Blobs and some nested types need this format.
        let mut format = Some(LanceFileVersion::V2_2);
        let (schema, parts) = match reuse {
            Ok(Reuse { copy, fragments }) => {
                made.rows_reused = fragments.iter().map(|(_, it)| rows_of(it)).sum();
                let (mut parts, mut next) = (Vec::new(), 0);
                let kept = fragments.into_iter().map(|(rows, fragment)| (rows, Some(fragment)));
                for (rows, fragment) in kept.chain(Some((tree.extent()..tree.extent(), None))) {
                    if next < rows.start {
                        let (onto, gap) = (Onto::Append(copy.clone()), Some(next..rows.start));
                        parts.extend(self.stage(group, &tree, gap, target, onto).boxed().await?.1);
                    }
                    parts.extend(fragment.map(|fragment| (rows.start, fragment)));
                    next = rows.end;
                }
                let stored = copy.manifest().data_storage_format.lance_file_format();
                format = Some(stored.to_selector());
                (copy.schema().clone(), parts)
            }
            Err(reason) => {
                tracing::info!("the copy of view '{}' is written whole, since {reason}", view.name);
                made.rewrite_reason = Some(reason);
                let onto = Onto::Overwrite { latest, format };
                self.stage(group, &tree, None, target, onto).boxed().await?
            }
        };
        let fragments;
        (made.starts, fragments) = parts.into_iter().unzip();
        let operation = Operation::Overwrite {
            fragments,
            schema,
            config_upsert_values: None,
            initial_bases: None,
        };
        for attempt in 0..MAX_ATTEMPTS {
            // Someone may have written there while the rows were.
            let (latest, properties) =
                (target.claim().boxed().await?, target.properties(&made.lineage)?);
            let committed =
                commit_with(storage, location, latest, operation.clone(), properties, format);
            match committed.boxed().await? {
                Some(dataset) => return Ok((made, dataset)),
                None => back_off(attempt).await,
            }
        }
        Err(contended(location))
    }

    /// Writes the `rows` of `tree`, or all, as fragments, each with the position where it begins.
    async fn stage(
        &self,
        group: &LanceGroup,
        tree: &Relation,
        rows: Option<Range<u64>>,
        target: &Target,
        onto: Onto,
    ) -> Result<(Schema, Vec<(u64, Fragment)>)> {
        let (whole, given) = (Plan::of(tree.clone(), group.storage()), Given::default());
        let plan =
            rows.as_ref().map_or(whole.clone(), |rows| whole.within(std::slice::from_ref(rows)));
        let all: Vec<usize> = (0..tree.columns().len()).collect();
        let source = plan_rows::noting(&plan, &all, self.resources, Some(&given)).await?;
        let most = refresh::fragment_rows(tree) as usize;
        let staged =
            stage_in_files(source, &target.storage, &target.location, onto, most).boxed().await?;
        let records = Unlisted::default();
        super::checksums::record_staged(group, &target.uri, &staged, &records).boxed().await?;
        records.keep();

        let (positions, mut row) = (given.positions(), 0);
        let ends = cumulative(&positions);
        let placed = staged.fragments.into_iter().filter(|it| rows_of(it) > 0).map(|fragment| {
            let start = match row {
                0 => rows.as_ref().map_or(0, |rows| rows.start),
                _ => nth(&positions, &ends, row),
            };
            row += rows_of(&fragment);
            (start, fragment)
        });
        Ok((staged.schema, placed.collect()))
    }
}

fn rows_of(fragment: &Fragment) -> u64 {
    fragment.num_rows().unwrap_or(0) as u64
}

/// The view's copy, if it is fresh, lies at `target` and has all its files.
async fn intact_copy(group: &LanceGroup, view: &View, target: &Target) -> Option<Arc<Dataset>> {
    let Freshness::Fresh(copy) = group.freshness(view).await else { return None };
    refresh::intact(group, &copy, target).await
}
