//! Reads one fragment, hiding its deleted rows and the way its columns are spread over files.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array, new_null_array};
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use tokio::sync::OnceCell;

use super::deleted::{exact_ranges, physical_ranges, without};
use super::file::DataFile;
use super::files::Files;
use super::remote::SMALL_FILE_BYTES;
use super::sizes::{Batches, Leaf, OFFSET_BYTES, Sizes};
use super::{Column, Form, blob, check_length, concatenated, count};
use crate::Result;

/// What a value is assumed to take where the files do not say.
const UNKNOWN_WIDTH: u64 = 1024;
/// Deleted values of up to this many bytes are decoded with the others, and then dropped.
const MAX_DROPPED_BYTES: u64 = 4 << 20;

pub(super) struct OpenFragment {
    files: Arc<Files>,
    fragment: FileFragment,
    /// The physical offsets of deleted rows, in order.
    deleted: OnceCell<Vec<u32>>,
    opened: Vec<OnceCell<DataFile>>,
    /// In place of `opened`, for files of the first format.
    batches: Vec<OnceCell<Batches>>,
}

impl OpenFragment {
    /// The `index`th fragment of the dataset.
    pub fn new(files: Arc<Files>, index: usize) -> Self {
        let metadata = files.dataset.fragments()[index].clone();
        let opened = metadata.files.iter().map(|_| OnceCell::new()).collect();
        let batches = metadata.files.iter().map(|_| OnceCell::new()).collect();
        let fragment = FileFragment::new(files.dataset.clone(), metadata);
        Self { files, fragment, deleted: OnceCell::new(), opened, batches }
    }

    /// The values of `column` in `live`, ordered ranges of offsets among the live rows.
    pub async fn read(&self, column: &Column, live: &[Range<u64>], form: Form) -> Result<ArrayRef> {
        if self.lacks(column) {
            return Ok(new_null_array(column.field.data_type(), count(live) as usize));
        }
        let (deleted, file) = futures::try_join!(self.deleted(), self.file_of(column))?;
        let mut physical = physical_ranges(live, deleted);
        let dropped = count(&physical) - count(live);
        let is_cheap = column.fixed_width.is_some_and(|it| it * dropped <= MAX_DROPPED_BYTES);
        if !is_cheap {
            physical = exact_ranges(&physical, deleted);
        }
        let array = match file {
            _ if column.has_blobs => {
                let blobs = blob::read(&self.files, &self.fragment, file, column, &physical);
                column.conform(blobs.boxed().await?)?
            }
            Some(file) if is_cheap => {
                without(file.read(column, &physical, form).await?, &physical, deleted)?
            }
            Some(file) => file.read(column, &physical, form).await?,
            None => column.decode(self.read_through_lance(column, physical).boxed().await?)?,
        };
        check_length(array, count(live))
    }

    /// The values at the ordered `picks` among `live`, if they can be had without the others.
    pub async fn pick(
        &self,
        column: &Column,
        live: &[Range<u64>],
        picks: &UInt32Array,
    ) -> Result<Option<ArrayRef>> {
        if column.fixed_width.is_none() || self.fragment.metadata().deletion_file.is_some() {
            return Ok(None);
        }
        let Some(file) = self.file_of(column).await? else { return Ok(None) };
        file.pick(column, live, picks).await
    }

    /// The size of the blobs in each row of `live`.
    pub async fn blob_bytes(&self, column: &Column, live: &[Range<u64>]) -> Result<ArrayRef> {
        if self.lacks(column) {
            return Ok(Arc::new(UInt64Array::from_value(0, count(live) as usize)));
        }
        let (deleted, file) = futures::try_join!(self.deleted(), self.file_of(column))?;
        let physical = exact_ranges(&physical_ranges(live, deleted), deleted);
        let sizes = blob::sizes(&self.files, &self.fragment, file, column, &physical);
        check_length(sizes.boxed().await?, count(live))
    }

    /// The decoded sizes of `leaf` in and around the rows `live`.
    pub async fn sizes(&self, leaf: &Leaf, live: &[Range<u64>]) -> Result<Sizes> {
        let holding = self.files_with(&[leaf.id]).first().copied();
        let Some(index) = holding.filter(|_| leaf.fixed_width.is_none() || !leaf.lists.is_empty())
        else {
            return Ok(Sizes::of(count(live), leaf.fixed_width.unwrap_or(OFFSET_BYTES)));
        };
        let listed = &self.fragment.metadata().files[index];
        if is_format_1(listed) {
            let load = || Batches::load(&self.files, listed).boxed();
            let batches = self.batches[index].get_or_try_init(load).await?;
            return Ok(batches.sizes(leaf, &physical_ranges(live, self.deleted().await?)));
        }
        if !DataFile::can_open(listed) {
            return Ok(Sizes::of(count(live), self.file_width(index)));
        }
        let (deleted, file) = futures::try_join!(self.deleted(), self.file(index))?;
        file.sizes(leaf, &physical_ranges(live, deleted)).await
    }

    /// About how many bytes are downloaded for each row of these fields. It opens no file.
    pub fn stored_width(&self, ids: &[i32]) -> u64 {
        let width = |index: usize| match self.opened[index].get() {
            Some(file) if file.metadata.file_size() > SMALL_FILE_BYTES => {
                file.stored_bytes(ids).div_ceil(file.metadata.num_rows.max(1))
            }
            _ => self.file_width(index),
        };
        self.files_with(ids).into_iter().map(width).sum()
    }

    /// Starts to download what reading these fields in `live` will need, as far as `budget` lasts.
    pub async fn request(
        &self,
        ids: &[i32],
        live: &[Range<u64>],
        budget: &AtomicU64,
    ) -> Result<()> {
        for index in self.files_with(ids) {
            if DataFile::can_open(&self.fragment.metadata().files[index]) {
                let (deleted, file) = futures::try_join!(self.deleted(), self.file(index))?;
                file.request(ids, &physical_ranges(live, deleted), budget);
            }
        }
        Ok(())
    }

    pub async fn live_offsets(&self, mut offsets: Vec<u32>) -> Result<Vec<u32>> {
        let deleted = self.deleted().await?;
        if !deleted.is_empty() {
            for offset in &mut offsets {
                *offset -= deleted.partition_point(|gone| gone < offset) as u32;
            }
        }
        Ok(offsets)
    }

    async fn deleted(&self) -> Result<&[u32]> {
        if self.fragment.metadata().deletion_file.is_none() {
            return Ok(&[]);
        }
        let load = || async {
            let vector = self.fragment.get_deletion_vector().boxed().await?;
            Result::<_>::Ok(
                vector.map_or_else(Vec::new, |vector| vector.to_sorted_iter().collect()),
            )
        };
        Ok(self.deleted.get_or_try_init(load).await?)
    }

    /// The indices of the files that hold any of these fields.
    fn files_with(&self, ids: &[i32]) -> Vec<usize> {
        let files = self.fragment.metadata().files.iter().enumerate();
        let holding = files.filter(|(_, file)| file.fields.iter().any(|id| ids.contains(id)));
        holding.map(|(index, _)| index).collect()
    }

    /// Whether `column` was added later without values, so that it is NULL in every row.
    fn lacks(&self, column: &Column) -> bool {
        self.files_with(&column.stored.field_ids()).is_empty()
            && self.fragment.metadata().overlays.is_empty()
    }

    /// The bytes of the `index`th file for each of its rows.
    fn file_width(&self, index: usize) -> u64 {
        let metadata = self.fragment.metadata();
        let known = metadata.files[index].file_size_bytes.get().zip(metadata.physical_rows);
        known.map_or(UNKNOWN_WIDTH, |(bytes, rows)| bytes.get().div_ceil(rows.max(1) as u64))
    }

    async fn file(&self, index: usize) -> Result<&DataFile> {
        let open = || DataFile::open(&self.files, &self.fragment.metadata().files[index]).boxed();
        self.opened[index].get_or_try_init(open).await
    }

    /// The file that alone holds all of `column`, if there is one that we can read ourselves.
    async fn file_of(&self, column: &Column) -> Result<Option<&DataFile>> {
        let metadata = self.fragment.metadata();
        let [index] = self.files_with(&column.stored.field_ids())[..] else { return Ok(None) };
        let file = &metadata.files[index];
        let is_ours = self.files.is_direct
            && metadata.overlays.is_empty()
            && DataFile::can_open(file)
            && DataFile::holds(file, column);
        if is_ours { self.file(index).await.map(Some) } else { Ok(None) }
    }

    /// The general way, for the first format and for columns that are spread over several files.
    async fn read_through_lance(
        &self,
        column: &Column,
        physical: Vec<Range<u64>>,
    ) -> Result<ArrayRef> {
        let config = FragReadConfig::default().with_scan_scheduler(self.files.scheduler());
        let lance = self.fragment.open(&column.stored, config).boxed().await?;
        let rows = count(&physical) as u32;
        let legacy = self.fragment.metadata().files.iter().any(is_format_1);
        let tasks = match &physical[..] {
            [only] => lance.take_range(only.start as u32..only.end as u32, rows).boxed().await?,
            // The first file format cannot read several ranges at once.
            _ if legacy => {
                let offsets: Vec<u32> =
                    physical.into_iter().flatten().map(|at| at as u32).collect();
                lance.take(&offsets, rows, None).boxed().await?
            }
            _ => lance.read_ranges(Arc::from(physical), rows).boxed().await?,
        };
        let batches: Vec<RecordBatch> = tasks.buffered(1).try_collect().await?;
        concatenated(&batches.iter().map(|batch| batch.column(0).clone()).collect::<Vec<_>>())
    }
}

fn is_format_1(file: &lance_table::format::DataFile) -> bool {
    file.file_major_version < 2 && file.file_minor_version < 3
}
