//! Writes the data files of rows that have only numbers, vectors, booleans and text.
//!
//! Lance's writer takes no page encoder but its own. So the pages are encoded here, by
//! [`lance_group_pages::encode`] or else by Lance, and Lance's writer adds the rest of each file.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lance::dataset::WriteParams;
use lance_core::datatypes::Schema;
use lance_encoding::buffer::LanceBuffer;
use lance_encoding::decoder::{ColumnInfo, PageEncoding, PageInfo};
use lance_encoding::encoder::{
    BatchEncoder, EncodedColumn, EncodingOptions, FieldEncoder, OutOfLineBuffers,
};
use lance_encoding::repdef::RepDefBuilder;
use lance_file::version::ConcreteFileVersion;
use lance_file::versions::v2_1;
use lance_file::writer::FileWriter;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use object_store::path::Path;
use uuid::Uuid;

use crate::Result;

pub(super) type Rows = BoxStream<'static, RecordBatch>;

/// Where and how the files of one version are written.
pub(super) struct FlatFiles {
    pub store: Arc<ObjectStore>,
    /// The dataset's folder of data files.
    pub folder: Path,
    pub page_bytes: u64,
}

impl FlatFiles {
    /// Whether no column asks Lance for an encoding of its own, or for a conversion as JSON does.
    pub fn suit(schema: &arrow::datatypes::Schema) -> bool {
        let mut keys = schema.fields().iter().flat_map(|field| field.metadata().keys());
        !keys.any(|key| key.starts_with("lance") || key.starts_with("ARROW:"))
    }

    /// Writes `batches` as fragments of Lance's usual size. A failure removes them again.
    pub async fn write(&self, schema: &Schema, batches: Rows) -> Result<Vec<Fragment>> {
        let mut fragments = Vec::new();
        let Err(error) = self.write_into(schema, batches, &mut fragments).boxed().await else {
            return Ok(fragments);
        };
        for file in fragments.iter().flat_map(|fragment| &fragment.files) {
            _ = self.store.delete(&self.folder.clone().join(&*file.path)).boxed().await;
        }
        Err(error)
    }

    async fn write_into(
        &self,
        schema: &Schema,
        mut batches: Rows,
        fragments: &mut Vec<Fragment>,
    ) -> Result<()> {
        let WriteParams { max_rows_per_file, max_bytes_per_file, .. } = WriteParams::default();
        let mut open = None;
        while let Some(mut batch) = batches.next().await {
            while batch.num_rows() > 0 {
                let mut file = match open.take() {
                    Some(file) => file,
                    None => File::create(self, schema).boxed().await?,
                };
                let count = batch.num_rows().min(max_rows_per_file - file.rows);
                file.push(&batch.slice(0, count), self.page_bytes).boxed().await?;
                batch = batch.slice(count, batch.num_rows() - count);
                let bytes = file.writer.tell().boxed().await?;
                if file.rows < max_rows_per_file && bytes < max_bytes_per_file as u64 {
                    open = Some(file);
                } else {
                    fragments.push(file.finish(schema).boxed().await?);
                }
            }
        }
        if let Some(file) = open {
            fragments.push(file.finish(schema).boxed().await?);
        }
        Ok(())
    }
}

/// A data file, which appears under its name only once it is finished.
struct File {
    name: String,
    writer: FileWriter,
    columns: Vec<Column>,
    rows: usize,
}

impl File {
    async fn create(files: &FlatFiles, schema: &Schema) -> Result<Self> {
        let strategy = v2_1::encoding_strategy(Default::default());
        // Lance's encoders hold what they are given until they are flushed.
        let options = EncodingOptions { cache_bytes_per_column: u64::MAX, ..Default::default() };
        let encoders = BatchEncoder::try_new(schema, &*strategy, &options)?.field_encoders;
        let name = format!("{}.lance", Uuid::new_v4().simple());
        let output = files.store.create(&files.folder.clone().join(&*name)).await?;
        let writer = v2_1::create_lazy_writer(output, Default::default()).into();
        Ok(Self { name, writer, columns: encoders.into_iter().map(Column::new).collect(), rows: 0 })
    }

    async fn push(&mut self, batch: &RecordBatch, page_bytes: u64) -> Result<()> {
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            column.waiting_bytes += array.to_data().get_slice_memory_size()? as u64;
            column.waiting.push(array.clone());
            if column.waiting_bytes >= page_bytes {
                column.flush(&mut self.writer).await?;
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    async fn finish(self, schema: &Schema) -> Result<Fragment> {
        let Self { name, mut writer, columns, rows } = self;
        let mut infos = Vec::new();
        for (index, mut column) in (0..).zip(columns) {
            column.flush(&mut writer).await?;
            let encoding = EncodedColumn::default().encoding;
            infos.push(Arc::new(ColumnInfo::new(index, column.pages.into(), Vec::new(), encoding)));
        }
        // This pads the file, so that the schema starts where readers require.
        writer.write_external_buffer(&[]).await?;
        writer.initialize_with_external_columns(schema.clone(), &infos, rows as u64)?;
        let bytes = NonZero::new(writer.finish().await?.size_bytes);
        let (fields, indices) = v2_1::data_file_columns(schema);
        let mut fragment = Fragment { physical_rows: Some(rows), ..Fragment::new(0) };
        fragment.add_file(name, fields, indices, ConcreteFileVersion::V2_1, bytes);
        Ok(fragment)
    }
}

struct Column {
    lance: Box<dyn FieldEncoder>,
    /// The values of the next page.
    waiting: Vec<ArrayRef>,
    waiting_bytes: u64,
    pages: Vec<PageInfo>,
}

impl Column {
    fn new(lance: Box<dyn FieldEncoder>) -> Self {
        Self { lance, waiting: Vec::new(), waiting_bytes: 0, pages: Vec::new() }
    }

    async fn flush(&mut self, writer: &mut FileWriter) -> Result<()> {
        let arrays = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        if let Some(page) = lance_group_pages::encode(&arrays) {
            let rows = arrays.iter().map(|array| array.len() as u64).sum();
            return self.write(writer, page.buffers, page.encoding, rows).await;
        }
        // Only blobs have buffers outside their pages.
        let (mut outside, mut tasks) = (OutOfLineBuffers::new(0, 1), Vec::new());
        let mut first = self.rows();
        for array in arrays {
            let (rows, levels) = (array.len() as u64, RepDefBuilder::default());
            tasks.extend(self.lance.maybe_encode(array, &mut outside, levels, first, rows)?);
            first += rows;
        }
        tasks.extend(self.lance.flush(&mut outside)?);
        for task in tasks {
            let page = task.await?;
            self.write(writer, page.data, page.description, page.num_rows).await?;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        writer: &mut FileWriter,
        buffers: Vec<LanceBuffer>,
        encoding: PageEncoding,
        num_rows: u64,
    ) -> Result<()> {
        let mut places = Vec::new();
        for buffer in buffers {
            places.push(writer.write_external_buffer(&buffer).boxed().await?);
        }
        let (priority, buffer_offsets_and_sizes) = (self.rows(), places.into());
        self.pages.push(PageInfo { num_rows, priority, encoding, buffer_offsets_and_sizes });
        Ok(())
    }

    fn rows(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.priority + page.num_rows)
    }
}
