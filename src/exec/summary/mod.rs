//! Keeps block summaries with a group, in its `_summaries` folder.
//!
//! A summary is a pure function of a pinned version and some of its columns, and only ever saves
//! work. One that is missing, damaged or made for another pin is ignored.

mod derived;
mod file;
mod frames;

use std::sync::Arc;

use futures::FutureExt;
use lance::Dataset;
use lance_temporal::summary::{Summary, SummaryBuilder};

pub(crate) use derived::Summarized;
pub(crate) use file::Folder;
use file::Purpose;

use crate::Result;
use crate::base::parallel::fold_in_parallel;
use crate::store::read::{EventColumns, Reader, pieces};

/// A member with at most this many rows is read whole in less time than a summary would save.
pub(crate) const FEW_ROWS: u64 = 1 << 14;
/// Zones summarized in one step.
const ZONES_PER_READ: u64 = 16;

/// The stored summaries of a member's fragments, if there are any.
pub(crate) async fn load(
    folder: &Folder,
    reader: &Reader,
    columns: &EventColumns,
) -> Option<Vec<Summary>> {
    load_for(folder, reader, columns, Purpose::Use).await
}

async fn load_for(
    folder: &Folder,
    reader: &Reader,
    columns: &EventColumns,
    purpose: Purpose,
) -> Option<Vec<Summary>> {
    if reader.rows() <= FEW_ROWS {
        return None;
    }
    let files = file::read(folder, reader.dataset(), columns, purpose).await;
    let summaries = reader.dataset().fragments().iter().map(|fragment| files.summary(fragment));
    let summaries: Vec<Summary> = summaries.collect::<Option<_>>()?;
    let rows = (0..reader.dataset().fragments().len()).map(|index| reader.fragment_rows(index));
    let fits = summaries.iter().map(|s| u64::from(s.rows())).eq(rows.map(|r| r.end - r.start));
    fits.then_some(summaries)
}

/// Summarizes each fragment, except those whose summary is in `known`, by their index.
async fn compute(
    reader: &Arc<Reader>,
    columns: &EventColumns,
    zone_rows: u32,
    known: Vec<(usize, Summary)>,
    workers: usize,
) -> Result<Vec<Summary>> {
    let mut missing = vec![true; reader.dataset().fragments().len()];
    known.iter().for_each(|(index, _)| missing[*index] = false);
    let missing: Vec<usize> = (0..missing.len()).filter(|&index| missing[index]).collect();
    let (count, job) = (missing.len(), Arc::new((reader.clone(), columns.clone(), missing)));
    let summarize = move |mut done: Vec<(usize, Summary)>, task: usize| {
        let job = job.clone();
        async move {
            let (reader, columns, missing) = &*job;
            let mut builder = SummaryBuilder::new(zone_rows);
            let step = u64::from(zone_rows) * ZONES_PER_READ;
            for rows in pieces(reader.fragment_rows(missing[task]), step) {
                builder.push(&reader.read_events(columns, &[rows], true).await?)?;
                tokio::task::yield_now().await;
            }
            done.push((missing[task], builder.finish()));
            Ok(done)
        }
        .boxed()
    };
    let computed = fold_in_parallel(count, workers, Vec::new, summarize).await?;
    let mut all: Vec<_> = computed.into_iter().flatten().chain(known).collect();
    all.sort_unstable_by_key(|(index, _)| *index);
    Ok(all.into_iter().map(|(_, summary)| summary).collect())
}

/// Stores the summaries of `reader` by `columns`, unless they are there. Fragments that `earlier`,
/// another version of the dataset, has a summary of are not read.
pub(crate) async fn store(
    folder: &Folder,
    reader: &Arc<Reader>,
    columns: &EventColumns,
    earlier: Option<&Dataset>,
    workers: usize,
) -> Result<()> {
    let earlier = async {
        let Some(dataset) = earlier else { return file::Files::default() };
        file::read(folder, dataset, columns, Purpose::Check).await
    };
    let (present, files) =
        futures::join!(load_for(folder, reader, columns, Purpose::Check), earlier);
    if reader.rows() <= FEW_ROWS || present.is_some() {
        return Ok(());
    }
    let fragments = reader.dataset().fragments().iter().enumerate();
    let known = fragments.filter_map(|(index, it)| Some((index, files.summary(it)?))).collect();
    let summaries = compute(reader, columns, SummaryBuilder::ZONE_ROWS, known, workers).await?;
    file::write(folder, reader.dataset(), columns, &summaries, files).await
}
