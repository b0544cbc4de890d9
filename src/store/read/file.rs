//! Decodes a column straight from a data file, on the calling thread.
//!
//! Lance's own readers hand I/O and decoding to other threads. Staying on one keeps each block in
//! that core's cache from the read to the join, and leaves the engine in charge of parallelism.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arrow::array::ArrayRef;
use futures::{FutureExt, StreamExt};
use lance_core::cache::LanceCache;
use lance_core::datatypes::{Field as LanceField, Schema};
use lance_encoding::EncodingsIo;
use lance_encoding::decoder::{
    DecoderConfig, FilterExpression, PageInfo, RequestedRows, SchedulerDecoderConfig,
    schedule_and_decode,
};
use lance_file::reader::CachedFileMetadata;
use lance_file::versions::reader_projection_from_field_ids;
use lance_group_pages::mini_blocks;
use lance_io::object_store::ObjectStore;
use lance_table::format::DataFile as Listed;
use object_store::path::Path;
use tokio::sync::OnceCell;

use super::blob::LastDescriptors;
use super::files::Files;
use super::footer::Footer;
use super::plain::PlainState;
use super::sizes::Sizes;
use super::{Column, concatenated, count};
use crate::{Error, Result, ResultExt};

/// How far a guess of where rows lie in a buffer is widened on each side.
const MARGIN_BYTES: u64 = 16 << 10;
/// The most that one read downloads on such a guess.
const MAX_GUESSED_BYTES: u64 = 8 << 20;

/// A data file of format 2.0, 2.1 or 2.2.
pub(super) struct DataFile {
    pub store: Arc<ObjectStore>,
    /// The folder that it lies in, and its path from there.
    pub folder: Path,
    pub name: String,
    pub io: Arc<dyn EncodingsIo>,
    pub metadata: Arc<CachedFileMetadata>,
    /// The file's column for each field id that has one.
    column_indices: BTreeMap<u32, u32>,
    cache: Arc<LanceCache>,
    /// What is known of each page of each of the file's columns.
    states: Vec<Vec<PageState>>,
    pub descriptors: LastDescriptors,
}

#[derive(Default)]
pub(super) struct PageState {
    pub plain: PlainState,
    pub sizes: OnceCell<Sizes>,
    was_read: AtomicBool,
}

/// Some rows of one page.
pub(super) struct PageRows<'a> {
    pub info: &'a PageInfo,
    pub state: &'a PageState,
    /// The page's first row.
    pub first: u64,
    pub rows: Vec<Range<u64>>,
}

impl DataFile {
    pub fn can_open(file: &Listed) -> bool {
        // Early files of format 2.0 are listed as 0.3.
        matches!((file.file_major_version, file.file_minor_version), (0, 3) | (2, 0..=2))
            && !file.column_indices.is_empty()
    }

    /// Whether `file` has all of `column`.
    pub fn holds(file: &Listed, column: &Column) -> bool {
        fn complete(field: &LanceField, ids: &[i32]) -> bool {
            if field.children.is_empty() || field.is_packed_struct() || field.is_blob() {
                return ids.contains(&field.id);
            }
            field.children.iter().all(|child| complete(child, ids))
        }
        complete(column.stored(), &file.fields)
    }

    pub async fn open(files: &Files, file: &Listed) -> Result<Self> {
        let object = || format!("data file '{}'", file.path);
        let (store, folder) = files.data_folder(file.base_id).await.context(object)?;
        let path = folder.clone().join(file.path.as_str());
        let opening = async {
            let length = match file.file_size_bytes.get() {
                Some(length) => length.get(),
                None => store.size(&path).await?,
            };
            let io = files.open(&store, &path, Some(length)).await?;
            let footer =
                Footer { path: path.clone(), length, store: store.clone(), io: io.clone() };
            lance::Result::Ok((io, footer.read(&files.dataset).await?))
        };
        let (io, metadata) = opening.await.context(object)?;
        let indices = file.fields.iter().zip(file.column_indices.iter());
        let indices = indices.filter(|(_, index)| **index >= 0);
        let column_indices: BTreeMap<_, _> =
            indices.map(|(&id, &at)| (id as u32, at as u32)).collect();
        if column_indices.values().any(|&index| index as usize >= metadata.column_infos.len()) {
            let problem = "has fewer columns than its manifest lists";
            return Err(Error::invalid(object(), problem, "restore the dataset from a copy"));
        }
        let states = |pages: &[PageInfo]| pages.iter().map(|_| PageState::default()).collect();
        Ok(Self {
            states: metadata.column_infos.iter().map(|it| states(&it.page_infos)).collect(),
            cache: Arc::new(files.pages.with_key_prefix(path.as_ref())),
            name: file.path.clone(),
            store,
            folder,
            io,
            metadata,
            column_indices,
            descriptors: LastDescriptors::default(),
        })
    }

    /// The pages of the field with this id, if it has a column of its own.
    pub fn pages(&self, id: i32) -> Option<&[PageInfo]> {
        let index = *self.column_indices.get(&(id as u32))?;
        Some(&self.metadata.column_infos[index as usize].page_infos)
    }

    /// The pages of a field that hold any of `ranges`, which are ordered and disjoint.
    pub fn pages_with(&self, id: i32, ranges: &[Range<u64>]) -> Vec<PageRows<'_>> {
        let Some(&index) = self.column_indices.get(&(id as u32)) else { return Vec::new() };
        let (mut found, mut end) = (Vec::new(), 0_u64);
        let infos = self.metadata.column_infos[index as usize].page_infos.iter();
        for (info, state) in infos.zip(&self.states[index as usize]) {
            let first = end;
            end = end.saturating_add(info.num_rows);
            let from = ranges.partition_point(|range| range.end <= first);
            let rows = ranges[from..].iter().take_while(|range| range.start < end);
            let rows: Vec<_> = rows.map(|rows| rows.start.max(first)..rows.end.min(end)).collect();
            if !rows.is_empty() && first < end {
                found.push(PageRows { info, state, first, rows });
            }
        }
        found
    }

    /// `ranges` of the file's rows as ranges of the rows of a field's pages. Where a row has
    /// several of those, as in a list of format 2.0, each is taken to have equally many.
    pub fn scaled(&self, id: i32, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let own: u128 = self.pages(id).into_iter().flatten().map(|it| it.num_rows as u128).sum();
        let scale = |row: u64| (row as u128 * own / self.metadata.num_rows.max(1) as u128) as u64;
        ranges.iter().map(|range| scale(range.start)..scale(range.end)).collect()
    }

    /// The bytes that these fields take in the file.
    pub fn stored_bytes(&self, ids: &[i32]) -> u64 {
        ids.iter().filter_map(|&id| self.pages(id)).flatten().map(stored_bytes).sum()
    }

    /// Starts to download what `ranges` of these fields probably need, as far as `budget` lasts.
    pub fn request(&self, ids: &[i32], ranges: &[Range<u64>], budget: &AtomicU64) {
        self.request_where(ids, ranges, budget, |_| true);
    }

    /// The first read of a page of mini-blocks has to wait for its index. This asks for the likely
    /// blocks meanwhile, which spares a second wait.
    pub fn request_with_indexes(&self, column: &Column, ranges: &[Range<u64>]) {
        let is_new = |page: &PageRows| {
            mini_blocks(page.info).is_some() && !page.state.was_read.swap(true, Ordering::Relaxed)
        };
        let budget = AtomicU64::new(MAX_GUESSED_BYTES);
        self.request_where(&column.stored.field_ids(), ranges, &budget, is_new);
    }

    /// The rows of a page are taken to be spread evenly over each of its buffers.
    fn request_where(
        &self,
        ids: &[i32],
        ranges: &[Range<u64>],
        budget: &AtomicU64,
        is_wanted: impl Fn(&PageRows) -> bool,
    ) {
        if self.store.has_direct_local_paths() {
            return;
        }
        let mut wanted = Vec::new();
        let pages = ids.iter().flat_map(|&id| self.pages_with(id, &self.scaled(id, ranges)));
        for page in pages.filter(is_wanted) {
            for &(start, length) in page.info.buffer_offsets_and_sizes.iter() {
                let share = |row: u64| (row - page.first) as f64 / page.info.num_rows as f64;
                let offset = |row: u64| (share(row) * length as f64) as u64;
                let mut to = 0;
                for rows in &page.rows {
                    let from = offset(rows.start).saturating_sub(MARGIN_BYTES).max(to);
                    to = length.min(offset(rows.end).saturating_add(MARGIN_BYTES)).max(from);
                    let spend = |left: u64| left.checked_sub(to - from);
                    if budget.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok() {
                        wanted.push(start.saturating_add(from)..start.saturating_add(to));
                    }
                }
            }
        }
        drop(self.io.submit_request(wanted, 0));
    }

    /// Fails unless the file has the physical rows `ranges`.
    pub fn check_rows(&self, ranges: &[Range<u64>]) -> Result<()> {
        if ranges.last().is_none_or(|range| range.end <= self.metadata.num_rows) {
            return Ok(());
        }
        Err(Error::invalid(
            format!("data file '{}'", self.name),
            "has fewer rows than its manifest lists",
            "restore the dataset from a copy",
        ))
    }

    /// The physical rows `ranges` of the one column of `schema`, by Lance's decoder.
    pub async fn decode(&self, schema: &Schema, ranges: &[Range<u64>]) -> Result<ArrayRef> {
        let projection =
            reader_projection_from_field_ids(self.metadata.version, schema, &self.column_indices)?;
        let config = SchedulerDecoderConfig {
            decoder_plugins: Arc::default(),
            batch_size: count(ranges) as u32,
            io: self.io.clone(),
            cache: self.cache.clone(),
            decoder_config: DecoderConfig {
                inline_scheduling: Some(true),
                ..DecoderConfig::default()
            },
            batch_size_bytes: None,
        };
        // Lance decodes ranges on another thread, and indices on this one.
        let mut indices = Vec::with_capacity(count(ranges) as usize);
        ranges.iter().for_each(|range| indices.extend(range.clone()));
        let mut batches = schedule_and_decode(
            self.metadata.column_infos.clone(),
            RequestedRows::Indices(indices),
            FilterExpression::no_filter(),
            projection.column_indices,
            projection.schema,
            config,
        )
        .boxed()
        .await?;
        let mut arrays = Vec::new();
        while let Some(batch) = batches.next().await {
            arrays.push(batch.task.await?.column(0).clone());
        }
        concatenated(&arrays)
    }
}

/// The bytes that a page takes in its file.
pub(super) fn stored_bytes(page: &PageInfo) -> u64 {
    page.buffer_offsets_and_sizes.iter().fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
}
