//! Decodes a column straight from a data file, on the calling thread.
//!
//! Lance's own readers hand I/O and decoding to other threads. Staying on one keeps each block in
//! that core's cache from the read to the join, and leaves the engine in charge of parallelism.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use futures::{FutureExt, StreamExt};
use lance_core::cache::LanceCache;
use lance_core::datatypes::{Field as LanceField, Schema};
use lance_encoding::EncodingsIo;
use lance_encoding::decoder::{
    DecodeBatchScheduler, DecoderConfig, FilterExpression, PageInfo, create_decode_stream,
};
use lance_encoding::format::metadata::MiniBlockLayout;
use lance_file::LanceEncodingsIo;
use lance_file::reader::{CachedFileMetadata, FileReader};
use lance_file::versions::reader_projection_from_field_ids;
use lance_group_pages::{Index, Page, mini_blocks};
use tokio::sync::OnceCell;

use super::local::LocalFile;
use super::{Column, Form, Reader, concatenated, count};
use crate::{Error, Result, ResultExt};

/// Each read here sets up every page of its column, so longer columns are left to Lance.
const MOST_PAGES: usize = 128;

pub(super) struct DataFile {
    metadata: CachedFileMetadata,
    /// The file's column for each field id that has one.
    column_indices: BTreeMap<u32, u32>,
    io: Arc<dyn EncodingsIo>,
    pages: Arc<LanceCache>,
    /// For each of the file's columns, the index of each plain page that has been read from.
    indexes: Vec<Vec<OnceCell<Index>>>,
}

impl DataFile {
    /// Whether `file` is in the dataset's own folder, of format 2.1 or 2.2, and has all of `column`.
    pub fn can_hold(file: &lance_table::format::DataFile, column: &Column) -> bool {
        fn complete(field: &LanceField, ids: &[i32]) -> bool {
            if field.children.is_empty() || field.is_packed_struct() {
                return ids.contains(&field.id);
            }
            field.children.iter().all(|child| complete(child, ids))
        }
        matches!((file.file_major_version, file.file_minor_version), (2, 1 | 2))
            && file.base_id.is_none()
            && complete(&column.stored.fields[0], &file.fields)
    }

    pub async fn open(reader: &Reader, file: &lance_table::format::DataFile) -> Result<Self> {
        let path = reader.dataset.data_dir().join(file.path.as_str());
        let store = reader.dataset.object_store(None).await?;
        let scheduler = reader.scheduler().await?;
        let opening = async {
            let open = || LocalFile::open(&path, file.file_size_bytes.get().map(u64::from));
            let local = store.has_direct_local_paths().then(open).transpose()?;
            let opened = match &local {
                Some(local) => scheduler.open_reader(Arc::new(local.clone())),
                None => scheduler.open_file(&path, &file.file_size_bytes).await?,
            };
            let metadata = FileReader::read_all_metadata(&opened).await?;
            lance::Result::Ok((local, opened, metadata))
        };
        let (local, opened, metadata) =
            opening.await.context(|| format!("data file '{}'", file.path))?;
        let indices = file.fields.iter().zip(file.column_indices.iter());
        let indices = indices.filter(|(_, index)| **index >= 0);
        let column_indices: BTreeMap<_, _> =
            indices.map(|(&id, &at)| (id as u32, at as u32)).collect();
        if column_indices.values().any(|&index| index as usize >= metadata.column_infos.len()) {
            let object = format!("data file '{}'", file.path);
            let problem = "has fewer columns than its manifest lists";
            return Err(Error::invalid(object, problem, "restore the dataset from a copy"));
        }
        let cells = |pages: &[PageInfo]| pages.iter().map(|_| OnceCell::new()).collect();
        Ok(Self {
            indexes: metadata.column_infos.iter().map(|column| cells(&column.page_infos)).collect(),
            metadata,
            column_indices,
            io: match local {
                Some(local) => Arc::new(local),
                // Every read is bounded and awaited at once, so there is nothing to hold back.
                None => Arc::new(LanceEncodingsIo::new(opened.with_bypass_backpressure())),
            },
            pages: Arc::new(reader.pages.with_key_prefix(&file.path)),
        })
    }

    /// Whether [`Self::read`] is the better way to read `column`.
    pub fn suits(&self, column: &Column) -> bool {
        self.leaves(column).all(|pages| pages.len() <= MOST_PAGES)
    }

    /// About how many bytes a decoded value of `column` takes, in the page where it takes most.
    pub fn width(&self, column: &Column) -> u64 {
        let width = |page: &PageInfo| {
            let stored: u64 = page.buffer_offsets_and_sizes.iter().map(|(_, bytes)| bytes).sum();
            // A dictionary is a page's third buffer, and each row repeats one of its entries.
            let entry = dictionary(page).zip(page.buffer_offsets_and_sizes.get(2));
            let entry = entry.map_or(0, |(layout, (_, bytes))| {
                bytes / layout.num_dictionary_items.max(1)
                    * layout.num_items.div_ceil(page.num_rows.max(1))
            });
            stored / page.num_rows.max(1) + entry + size_of::<u64>() as u64
        };
        self.leaves(column).map(|pages| pages.iter().map(width).max().unwrap_or(0)).sum()
    }

    /// The values of `column` in the physical rows `ranges`.
    pub async fn read(
        &self,
        column: &Column,
        ranges: &[Range<u64>],
        form: Form,
    ) -> Result<ArrayRef> {
        if ranges.last().is_some_and(|range| range.end > self.metadata.num_rows) {
            let problem = "has fewer rows than its manifest lists";
            return Err(Error::invalid("a data file", problem, "restore the dataset from a copy"));
        }
        let field = &column.stored.fields[0];
        let index = self.column_indices.get(&(field.id as u32)).map(|&index| index as usize);
        let compact = form == Form::Compact && column.is_plain_text();
        let simple = column.is_plain_text() || column.is_numeric();
        let Some(index) = index.filter(|_| simple) else {
            return column.decode(self.decode(&column.stored, ranges).await?);
        };

        // Each page of a column has an encoding of its own.
        let (mut arrays, mut start) = (Vec::new(), 0);
        let pages = self.metadata.column_infos[index].page_infos.iter();
        for (page, cell) in pages.zip(&self.indexes[index]) {
            let all = start..start + page.num_rows;
            start = all.end;
            let from = ranges.partition_point(|range| range.end <= all.start);
            let rows = ranges[from..].iter().take_while(|range| range.start < all.end);
            let rows: Vec<_> =
                rows.map(|rows| rows.start.max(all.start)..rows.end.min(all.end)).collect();
            if rows.is_empty() || all.is_empty() {
                continue;
            }
            let plain = Page::new(page, column.field.data_type());
            let spelled_out = column.is_plain_text() && !compact;
            arrays.push(match plain.filter(|plain| !spelled_out || plain.has_dictionary()) {
                Some(plain) if spelled_out => {
                    let coded = self.decode_plain(plain, cell, all.start, &rows, None).await?;
                    expanded(&coded, column.field.data_type())?
                }
                Some(plain) => self.decode_plain(plain, cell, all.start, &rows, None).await?,
                None => match self.decode_coded(column, page, &rows).await {
                    Some(coded) if compact => coded,
                    Some(coded) => expanded(&coded, column.field.data_type())?,
                    None => column.decode(self.decode(&column.stored, &rows).await?)?,
                },
            });
        }
        column.concatenated(arrays)
    }

    /// The values at the ordered `picks` among `rows`, if those all lie in one plain page of numbers.
    pub async fn pick(
        &self,
        column: &Column,
        rows: &[Range<u64>],
        picks: &UInt32Array,
    ) -> Option<Result<ArrayRef>> {
        let data_type = Some(column.field.data_type()).filter(|_| column.is_numeric())?;
        let index = *self.column_indices.get(&(column.stored.fields[0].id as u32))? as usize;
        let (wanted, mut start) = (rows.first()?.start..rows.last()?.end, 0);
        let pages = self.metadata.column_infos[index].page_infos.iter();
        for (page, cell) in pages.zip(&self.indexes[index]) {
            if start <= wanted.start && wanted.end <= start + page.num_rows {
                let plain = Page::new(page, data_type)?;
                return Some(self.decode_plain(plain, cell, start, rows, Some(picks)).await);
            }
            start += page.num_rows;
        }
        None
    }

    /// Decodes `rows` of a page that starts at row `first`.
    async fn decode_plain(
        &self,
        page: Page<'_>,
        index: &OnceCell<Index>,
        first: u64,
        rows: &[Range<u64>],
        picks: Option<&UInt32Array>,
    ) -> Result<ArrayRef> {
        let load = || async {
            Result::<_>::Ok(page.index(&self.io.submit_request(page.index_bytes(), first).await?)?)
        };
        let index = index.get_or_try_init(load).await?;
        let rows: Vec<_> = rows.iter().map(|rows| rows.start - first..rows.end - first).collect();
        let buffers = self.io.submit_request(index.requests(&rows), first).await?;
        Ok(page.decode(index, &rows, &buffers, picks)?)
    }

    /// Decodes `rows` of a page that has a dictionary, keeping that: Lance expands one slowly.
    /// Numbers come as their bits. `None` leaves the page, and any error in it, to a plain read.
    async fn decode_coded(
        &self,
        column: &Column,
        page: &PageInfo,
        rows: &[Range<u64>],
    ) -> Option<ArrayRef> {
        dictionary(page)?;
        let values = match column.fixed_width {
            None => column.field.data_type().clone(),
            Some(4) => DataType::UInt32,
            Some(8) => DataType::UInt64,
            Some(_) => return None,
        };
        let coded = DataType::Dictionary(Box::new(DataType::Int32), Box::new(values));
        let mut field = LanceField::try_from(&Field::new(column.field.name(), coded, true)).ok()?;
        field.id = column.stored.fields[0].id;
        self.decode(&Schema { fields: vec![field], metadata: Default::default() }, rows).await.ok()
    }

    async fn decode(&self, schema: &Schema, ranges: &[Range<u64>]) -> Result<ArrayRef> {
        let (rows, all) = (count(ranges), FilterExpression::no_filter());
        let projection =
            reader_projection_from_field_ids(self.metadata.version, schema, &self.column_indices)?;
        let mut scheduler = DecodeBatchScheduler::try_new(
            schema,
            &projection.column_indices,
            &self.metadata.column_infos,
            &Vec::new(),
            self.metadata.num_rows,
            Arc::default(),
            self.io.clone(),
            self.pages.clone(),
            &all,
            &DecoderConfig::default(),
        )
        .boxed()
        .await?;
        let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
        scheduler.schedule_ranges(ranges, &all, sender, self.io.clone());

        let (structural, validate, spawn) = (true, false, false);
        let mut batches = create_decode_stream(
            schema,
            rows,
            rows as u32,
            structural,
            validate,
            spawn,
            receiver,
            None,
        )?;
        let mut arrays = Vec::new();
        while let Some(batch) = batches.next().await {
            arrays.push(batch.task.await?.column(0).clone());
        }
        concatenated(&arrays)
    }

    /// The pages of each of the file's columns that `column` is stored in.
    fn leaves(&self, column: &Column) -> impl Iterator<Item = &[PageInfo]> + Send {
        let ids = column.stored.field_ids().into_iter();
        let indices = ids.filter_map(|id| self.column_indices.get(&(id as u32)));
        indices.map(|&index| &*self.metadata.column_infos[index as usize].page_infos)
    }
}

/// The values that a dictionary stands for, whose numbers may come as their bits.
fn expanded(coded: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let coded = coded.as_any_dictionary();
    let values = coded.values().to_data().into_builder().data_type(data_type.clone()).build()?;
    Ok(take(&make_array(values), coded.keys(), None)?)
}

/// The layout of a page whose values are indices into a dictionary.
fn dictionary(page: &PageInfo) -> Option<&MiniBlockLayout> {
    mini_blocks(page).filter(|layout| layout.dictionary.is_some())
}
