//! The sizes in files of the first format, which compresses nothing and stores rows in batches.

use std::ops::Range;

use lance_file::versions::v1::page_table::PageTable;
use lance_file::versions::v1::reader::FileReader;
use lance_table::format::DataFile;

use super::{Leaf, OFFSET_BYTES, Sizes};
use crate::Result;
use crate::store::read::files::Files;

/// Where the page of each field in each batch lies.
pub(in crate::store::read) struct Batches {
    /// The first row of each, and the number of rows at the end.
    starts: Vec<u64>,
    pages: PageTable,
    /// The positions of all pages, in order.
    positions: Vec<usize>,
}

impl Batches {
    pub async fn load(files: &Files, file: &DataFile) -> Result<Self> {
        let (store, folder) = files.data_folder(file.base_id).await?;
        let reader = store.open(&folder.join(file.path.as_str())).await?;
        let metadata = FileReader::read_metadata(reader.as_ref(), None).await?;
        let first = file.fields.first().copied().unwrap_or(0);
        let last = file.fields.iter().copied().max().unwrap_or(0);
        let (position, count) = (metadata.page_table_position, metadata.num_batches() as i32);
        let pages = PageTable::load(reader.as_ref(), position, first, last, count).await?;
        let all = (first..=last).flat_map(|id| (0..count).map(move |batch| (id, batch)));
        let mut positions: Vec<_> =
            all.filter_map(|(id, batch)| Some(pages.get(id, batch)?.position)).collect();
        positions.sort_unstable();
        let starts = metadata.batch_offsets.iter().map(|&row| row as u64).collect();
        Ok(Self { starts, pages, positions })
    }

    /// The mean size of `leaf` in each batch that holds any of the physical rows `ranges`.
    pub fn sizes(&self, leaf: &Leaf, ranges: &[Range<u64>]) -> Sizes {
        let mut sizes = Sizes::default();
        for (batch, ends) in (0..).zip(self.starts.windows(2)) {
            let next = ranges.get(ranges.partition_point(|range| range.end <= ends[0]));
            let page = next.filter(|it| it.start < ends[1]).and(self.pages.get(leaf.id, batch));
            let Some(page) = page else { continue };
            // Values of a variable size lie between the page before and their own offsets.
            let before =
                &self.positions[..self.positions.partition_point(|&it| it < page.position)];
            let bytes = match leaf.fixed_width {
                Some(width) => width.saturating_mul(page.length as u64),
                None => (page.position - before.last().unwrap_or(&0)) as u64,
            };
            let rows = ends[1].saturating_sub(ends[0]);
            sizes.add(rows, (bytes / rows.max(1)).saturating_add(OFFSET_BYTES));
        }
        sizes
    }
}
