//! Writes a view's rows as a Lance dataset, and records that in the draft.
//!
//! The new version of the copy is committed before the group's. Until then the group pins the
//! earlier one, which its tag protects, so a run that stops anywhere changes nothing for readers.

use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance_file::version::LanceFileVersion;

use super::commit::{MAX_ATTEMPTS, back_off, contended};
use super::copy_target::Target;
use super::draft::Draft;
use super::plan_rows;
use super::write::commit_with;
use crate::catalog::pin;
use crate::edit::verify;
use crate::model::entry::Entry;
use crate::model::lineage::Lineage;
use crate::plan::route::Route;
use crate::plan::stored::Freshness;
use crate::plan::tree::{Call, Planner};
use crate::store::unlisted::Unlisted;
use crate::store::write::{Onto, stage};
use crate::{Edit, LanceGroup, Member, Resources, Result, ResultExt, View};

pub(super) struct Materialization {
    view: String,
    uri: Option<String>,
    resources: Resources,
    /// What an attempt that lost the race for the group wrote, and where.
    written: Option<(Lineage, String, Arc<Dataset>)>,
}

impl Edit {
    /// Writes a view as a Lance dataset, which reads of the view then use for as long as its
    /// definition and its members' pins stay the same. A copy that is fresh is left alone.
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
        let dataset = match self.written.take() {
            Some((from, uri, dataset)) if from == lineage && uri == target.uri => dataset,
            _ => self.write(&group, &view, &target, &lineage).boxed().await.context(about)?,
        };
        self.written = Some((lineage.clone(), target.uri.clone(), dataset.clone()));

        let mut copy = Member { uri: target.uri, ..Member::default() };
        pin::pin_at(&mut copy, &dataset).await?;
        view.record(copy, Some(lineage));
        draft.pinned.insert(view.name.clone(), dataset);
        draft.manifest.put(Entry::View(view));
        Ok(())
    }

    async fn write(
        &self,
        group: &LanceGroup,
        view: &View,
        target: &Target,
        lineage: &Lineage,
    ) -> Result<Arc<Dataset>> {
        let Target { storage, location, .. } = target;
        let route = Route::view(group, view)?;
        let tree = Planner::new(group).plan(&route, Call::default()).boxed().await?;
        let plan = crate::Plan::of(tree, group.storage());
        let latest = target.claim().boxed().await?;
        let all: Vec<usize> = (0..plan.schema().fields().len()).collect();
        let source = plan_rows::of(&plan, &all, self.resources).await?;
        // Blobs and some nested types need this format, whichever the last copy had.
        let format = Some(LanceFileVersion::V2_2);
        let staged = stage(source, storage, location, Onto::Overwrite { latest, format });
        let staged = staged.boxed().await?;
        let records = Unlisted::default();
        super::checksums::record_staged(group, &target.uri, &staged, &records).boxed().await?;
        records.keep();
        let operation = staged.operation();
        for attempt in 0..MAX_ATTEMPTS {
            // Someone may have written there while the rows were.
            let (latest, properties) = (target.claim().boxed().await?, target.properties(lineage)?);
            match commit_with(storage, location, latest, operation.clone(), properties, format)
                .boxed()
                .await?
            {
                Some(dataset) => return Ok(dataset),
                None => back_off(attempt).await,
            }
        }
        Err(contended(location))
    }
}

/// The view's copy, if it is fresh, lies at `target` and has all its files.
async fn intact_copy(group: &LanceGroup, view: &View, target: &Target) -> Option<Arc<Dataset>> {
    let Freshness::Fresh(copy) = group.freshness(view).await else { return None };
    let is_there = group.location().resolve(&copy.uri).ok()?.real() == target.location.real();
    let is_intact = is_there && verify::member_problems(group, &copy, false).await.ok()?.is_empty();
    group.pinned(&copy).await.ok().filter(|_| is_intact)
}
