//! Reads one fragment, hiding its deleted rows and the way its columns are spread over files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::dataset::fragment::{FileFragment, FragReadConfig};
use tokio::sync::OnceCell;

use super::file::DataFile;
use super::{Column, Form, Reader, blob, check_length, concatenated, count};
use crate::Result;

/// What a value is assumed to take where the files do not say.
const UNKNOWN_WIDTH: u64 = 1024;

pub(super) struct OpenFragment {
    fragment: FileFragment,
    /// The physical offsets of deleted rows, in order.
    deleted: OnceCell<Vec<u32>>,
    files: Vec<OnceCell<DataFile>>,
}

impl OpenFragment {
    pub fn new(fragment: FileFragment) -> Self {
        let files = fragment.metadata().files.iter().map(|_| OnceCell::new()).collect();
        Self { fragment, deleted: OnceCell::new(), files }
    }

    /// The values of `column` in `live`, ordered ranges of offsets among the live rows.
    pub async fn read(
        &self,
        reader: &Reader,
        column: &Column,
        live: &[Range<u64>],
        form: Form,
    ) -> Result<ArrayRef> {
        let deleted = self.deleted().await?;
        let physical = physical_ranges(live, deleted);
        let file = self.file_of(reader, column).await?.filter(|file| file.suits(column));
        let array = match file {
            _ if column.has_blobs => {
                column.conform(blob::read(&self.fragment, column, &physical).boxed().await?)?
            }
            Some(file) => without(file.read(column, &physical, form).await?, &physical, deleted)?,
            None => {
                column.decode(self.read_through_lance(reader, column, physical).boxed().await?)?
            }
        };
        check_length(array, count(live))
    }

    /// The values at the ordered `picks` among `live`, if they can be had without the others.
    pub async fn pick(
        &self,
        reader: &Reader,
        column: &Column,
        live: &[Range<u64>],
        picks: &UInt32Array,
    ) -> Result<Option<ArrayRef>> {
        match self.file_of(reader, column).await? {
            Some(file) if self.fragment.metadata().deletion_file.is_none() => {
                file.pick(column, live, picks).await.transpose()
            }
            _ => Ok(None),
        }
    }

    /// The size of the blobs in each row of `live`.
    pub async fn blob_bytes(
        &self,
        reader: &Reader,
        column: &Column,
        live: &[Range<u64>],
    ) -> Result<ArrayRef> {
        let physical = physical_ranges(live, self.deleted().await?);
        let sizes = blob::sizes(&self.fragment, column, &physical, &reader.access).boxed().await?;
        check_length(sizes, count(live))
    }

    /// About how many bytes a value of `column` takes.
    pub async fn width(&self, reader: &Reader, column: &Column) -> Result<u64> {
        if let Some(file) = self.file_of(reader, column).await? {
            return Ok(file.width(column));
        }
        // No column takes more than the files that hold it.
        let metadata = self.fragment.metadata();
        let holding = self.files_with(column).map(|index| &metadata.files[index]);
        let bytes: Option<u64> =
            holding.map(|file| file.file_size_bytes.get().map(u64::from)).sum();
        let rows = metadata.physical_rows.map(|rows| rows.max(1) as u64);
        Ok(bytes.zip(rows).map_or(UNKNOWN_WIDTH, |(bytes, rows)| bytes / rows))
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

    /// The indices of the files that hold any field of `column`.
    fn files_with(&self, column: &Column) -> impl Iterator<Item = usize> {
        let ids = column.stored.field_ids();
        let files = self.fragment.metadata().files.iter().enumerate();
        let holding = files.filter(move |(_, file)| file.fields.iter().any(|id| ids.contains(id)));
        holding.map(|(index, _)| index)
    }

    /// The file that alone holds all of `column`, if there is one that we can decode ourselves.
    async fn file_of(&self, reader: &Reader, column: &Column) -> Result<Option<&DataFile>> {
        let metadata = self.fragment.metadata();
        let [index] = self.files_with(column).collect::<Vec<_>>()[..] else { return Ok(None) };
        let file = &metadata.files[index];
        if column.has_blobs || !metadata.overlays.is_empty() || !DataFile::can_hold(file, column) {
            return Ok(None);
        }
        Ok(Some(self.files[index].get_or_try_init(|| DataFile::open(reader, file).boxed()).await?))
    }

    /// The general way, for old formats, columns added later, and files under other base paths.
    async fn read_through_lance(
        &self,
        reader: &Reader,
        column: &Column,
        physical: Vec<Range<u64>>,
    ) -> Result<ArrayRef> {
        let config = FragReadConfig::default().with_scan_scheduler(reader.scheduler().await?);
        let lance = self.fragment.open(&column.stored, config).boxed().await?;
        let rows = count(&physical) as u32;
        let legacy = self
            .fragment
            .metadata()
            .files
            .iter()
            .any(|file| file.file_major_version < 2 && file.file_minor_version < 3);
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

/// The physical ranges that hold the live rows `live`, along with the deleted rows inside them.
fn physical_ranges(live: &[Range<u64>], deleted: &[u32]) -> Vec<Range<u64>> {
    let physical = |offset: u64| {
        // The nth deleted row has `deleted[n] - n` live rows before it.
        let (mut low, mut high) = (0, deleted.len());
        while low < high {
            let middle = low.midpoint(high);
            if u64::from(deleted[middle]) - middle as u64 <= offset {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        offset + low as u64
    };
    live.iter().map(|range| physical(range.start)..physical(range.end - 1) + 1).collect()
}

/// `array`, which holds the rows `physical`, without those that are deleted.
fn without(array: ArrayRef, physical: &[Range<u64>], deleted: &[u32]) -> Result<ArrayRef> {
    if deleted.is_empty() {
        return Ok(array);
    }
    let mut keep = BooleanBufferBuilder::new(array.len());
    for range in physical {
        let before = keep.len();
        keep.append_n((range.end - range.start) as usize, true);
        let from = deleted.partition_point(|&gone| u64::from(gone) < range.start);
        for gone in
            deleted[from..].iter().map(|&gone| u64::from(gone)).take_while(|&g| g < range.end)
        {
            keep.set_bit(before + (gone - range.start) as usize, false);
        }
    }
    let array = check_length(array, keep.len() as u64)?;
    Ok(arrow::compute::filter(&array, &BooleanArray::from(keep.finish()))?)
}
