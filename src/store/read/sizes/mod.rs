//! How large values are once decoded, which their size in a file says little about.
//!
//! The sizes come from the indexes, dictionaries and length prefixes of the pages, so no value is
//! decoded to learn them.

mod blocks;
mod format_1;
mod format_2_0;
mod zipped;

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use arrow::datatypes::DataType;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::try_join_all;
use lance_core::datatypes::Field;
use lance_encoding::constants::{STRUCTURAL_ENCODING_META_KEY, STRUCTURAL_ENCODING_MINIBLOCK};
use lance_encoding::decoder::{PageEncoding, PageInfo};
use lance_encoding::format::metadata::page_layout::Layout;
use lance_temporal::NO_ROW;
use lance_temporal::gather::extent;

pub(super) use format_1::Batches;

use super::column::fixed_width;
use super::fetch::{WIDE_BYTES, gap_rows};
use super::file::{DataFile, PageRows, stored_bytes};
use super::{Column, FRAGMENTS_AT_ONCE, Reader, count};
use crate::store::storage::contained;
use crate::{Result, ResultExt};

/// By how much the values of one read may be larger in all than their width says.
const SLACK_BYTES: u64 = 16 << 20;
/// What an array holds for each value of a variable size, beside its bytes.
pub(super) const OFFSET_BYTES: u64 = 8;
/// For more positions than this, the pages between them are looked at too.
const MAX_SORTED_POSITIONS: usize = 4096;

/// The decoded sizes of some rows, grouped by their power of two.
#[derive(Clone, Debug, Default)]
pub(super) struct Sizes(Vec<Class>);

#[derive(Clone, Copy, Debug, Default)]
struct Class {
    rows: u64,
    bytes: u64,
    largest: u64,
}

impl Sizes {
    /// `rows` rows of `each` bytes.
    pub fn of(rows: u64, each: u64) -> Self {
        let mut sizes = Self::default();
        sizes.add(rows, each);
        sizes
    }

    fn add(&mut self, rows: u64, each: u64) {
        self.include(Class { rows, bytes: rows.saturating_mul(each), largest: each });
    }

    fn include(&mut self, more: Class) {
        if more.rows == 0 {
            return;
        }
        let index = more.largest.max(1).ilog2() as usize;
        if self.0.len() <= index {
            self.0.resize(index + 1, Class::default());
        }
        let class = &mut self.0[index];
        class.rows = class.rows.saturating_add(more.rows);
        class.bytes = class.bytes.saturating_add(more.bytes);
        class.largest = class.largest.max(more.largest);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|class| self.include(*class));
    }

    /// A size that the rows exceed by at most `slack` bytes in all, and at least their mean.
    fn width(&self, slack: u64) -> u64 {
        let (mut rows, mut bytes, mut width) = (0_u64, 0_u64, 0);
        for class in self.0.iter().rev() {
            rows = rows.saturating_add(class.rows);
            bytes = bytes.saturating_add(class.bytes);
            if bytes > slack {
                width = width.max(class.largest);
            }
        }
        width.max(bytes.div_ceil(rows.max(1)))
    }
}

/// A field that has values of its own.
pub(super) struct Leaf {
    pub id: i32,
    /// The bytes of one value, if all have the same.
    pub fixed_width: Option<u64>,
    /// The ids of the lists around it, the outermost first.
    pub lists: Vec<i32>,
    /// Whether the writer was told to use mini-blocks, which otherwise hold only short values.
    is_forced_into_blocks: bool,
}

/// Adds the leaves of `field`, which lies in `lists`. Blobs have their own way to tell their sizes.
fn add_leaves(field: &Field, mut lists: Vec<i32>, leaves: &mut Vec<Leaf>) {
    let data_type = field.data_type();
    let fixed_width = fixed_width(&data_type);
    let is_whole = fixed_width.is_some() && lists.is_empty();
    if field.is_blob() {
        return;
    }
    if is_whole || field.children.is_empty() || field.is_packed_struct() {
        let layout = field.metadata.get(STRUCTURAL_ENCODING_META_KEY);
        let is_forced_into_blocks =
            layout.is_some_and(|it| it.eq_ignore_ascii_case(STRUCTURAL_ENCODING_MINIBLOCK));
        leaves.push(Leaf { id: field.id, fixed_width, lists, is_forced_into_blocks });
    } else {
        lists.extend((!matches!(data_type, DataType::Struct(_))).then_some(field.id));
        field.children.iter().for_each(|child| add_leaves(child, lists.clone(), leaves));
    }
}

impl Reader {
    /// Like [`Self::width_in`], for `positions` in any order. It looks only at the pages that they
    /// lie in, if they are few.
    pub async fn width_at(&self, column: &Column, positions: &[u64]) -> Result<u64> {
        if let Some(bytes) = column.fixed_width {
            return Ok(bytes);
        }
        if positions.len() > MAX_SORTED_POSITIONS {
            return self.width_in(column, &[extent(positions)]).await;
        }
        let mut rows: Vec<u64> = positions.iter().copied().filter(|&row| row != NO_ROW).collect();
        rows.sort_unstable();
        rows.dedup();
        let ranges = |gap: u64| -> Vec<_> {
            let runs = rows.chunk_by(|a, b| b - a <= gap + 1);
            runs.map(|run| run[0]..run[run.len() - 1] + 1).collect()
        };
        match self.width_in(column, &ranges(0)).await? {
            // Narrow values are fetched together with those between them.
            width if width < WIDE_BYTES => {
                Ok(width.max(self.width_in(column, &ranges(gap_rows(width))).await?))
            }
            width => Ok(width),
        }
    }

    /// The bytes to allow for each decoded value of `column` in `rows`, blobs aside. A read of up
    /// to 65,536 of those rows exceeds that by no more than about 16 MiB in all.
    pub async fn width_in(&self, column: &Column, rows: &[Range<u64>]) -> Result<u64> {
        if let Some(bytes) = column.fixed_width {
            return Ok(bytes);
        }
        let mut leaves = Vec::new();
        add_leaves(column.stored(), Vec::new(), &mut leaves);
        let mut totals = vec![Sizes::default(); leaves.len()];
        for parts in self.by_fragment(rows).chunks(FRAGMENTS_AT_ONCE) {
            let mut tasks = Vec::new();
            for (index, rows) in parts {
                tasks.extend(leaves.iter().map(|leaf| self.sizes(*index, leaf, rows).boxed()));
            }
            let found = contained(try_join_all(tasks)).await.context(|| self.reading(column))?;
            for (at, sizes) in found.iter().enumerate() {
                totals[at % leaves.len()].merge(sizes);
            }
        }
        let slack = SLACK_BYTES / leaves.len().max(1) as u64;
        // Sums of widths must not overflow, whatever a damaged file says.
        Ok(totals.iter().map(|it| it.width(slack).min(u32::MAX.into())).sum::<u64>().max(1))
    }

    /// The sizes of whole fragments are kept, so that asking again does not open them again.
    async fn sizes(&self, index: usize, leaf: &Leaf, live: &[Range<u64>]) -> Result<Arc<Sizes>> {
        let (key, all) = ((index, leaf.id), self.fragment_rows(index));
        let known = || self.fragment_sizes.lock().unwrap_or_else(PoisonError::into_inner);
        let is_whole = count(live) == all.end - all.start;
        if let Some(sizes) = known().get(&key).filter(|_| is_whole).cloned() {
            return Ok(sizes);
        }
        let sizes = Arc::new(self.fragment(index).sizes(leaf, live).await?);
        if is_whole {
            known().insert(key, sizes.clone());
        }
        Ok(sizes)
    }
}

impl DataFile {
    /// The sizes of `leaf` in the pages that hold any of the physical rows `ranges`.
    pub async fn sizes(&self, leaf: &Leaf, ranges: &[Range<u64>]) -> Result<Sizes> {
        let first = self.pages(leaf.id).and_then(<[PageInfo]>::first);
        if first.is_some_and(|page| matches!(page.encoding, PageEncoding::Legacy(_))) {
            return format_2_0::sizes(self, leaf, ranges).await;
        }
        let sizes = self.sizes_of_pages(leaf, leaf.id, &self.scaled(leaf.id, ranges)).await?;
        // In a fixed-size list of structs, each row has several of the pages' rows.
        let copies = count(&self.scaled(leaf.id, std::slice::from_ref(&(0..1))));
        if copies <= 1 {
            return Ok(sizes);
        }
        Ok(Sizes::of(count(ranges), sizes.width(SLACK_BYTES).saturating_mul(copies)))
    }

    /// The sizes in the pages of the field `id`, which is `leaf` or a list around it.
    async fn sizes_of_pages(&self, leaf: &Leaf, id: i32, ranges: &[Range<u64>]) -> Result<Sizes> {
        let mut tasks = Vec::new();
        for PageRows { info, state, .. } in self.pages_with(id, ranges) {
            tasks.push(state.sizes.get_or_try_init(move || self.measure(leaf, info).boxed()));
        }
        let mut total = Sizes::default();
        try_join_all(tasks).await?.into_iter().for_each(|sizes| total.merge(sizes));
        Ok(total)
    }

    async fn measure(&self, leaf: &Leaf, page: &PageInfo) -> Result<Sizes> {
        let sizes = match &page.encoding {
            PageEncoding::Legacy(encoding) => format_2_0::page(self, leaf, page, encoding).await?,
            PageEncoding::Structural(layout) => match &layout.layout {
                Some(Layout::MiniBlockLayout(it)) => blocks::page(self, leaf, page, it).await?,
                Some(Layout::ConstantLayout(it)) => blocks::constant(self, leaf, page, it).await?,
                Some(Layout::FullZipLayout(it)) => zipped::page(self, page, it).await?,
                _ => None,
            },
            PageEncoding::Planar(_) => None,
        };
        let stored = || stored_bytes(page) / page.num_rows + OFFSET_BYTES;
        Ok(sizes.unwrap_or_else(|| Sizes::of(page.num_rows, leaf.fixed_width.unwrap_or(stored()))))
    }

    /// The `index`th buffer of a page. It is empty if there is none.
    async fn buffer(&self, page: &PageInfo, index: usize) -> Result<Bytes> {
        let Some(&(start, length)) = page.buffer_offsets_and_sizes.get(index) else {
            return Ok(Bytes::new());
        };
        Ok(self.io.submit_single(start..start.saturating_add(length), 0).await?)
    }
}

/// The little-endian numbers of `width` bytes each that `bytes` hold.
fn numbers(bytes: &[u8], width: usize) -> impl Iterator<Item = u64> + Clone {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, &it| (sum << 8) | u64::from(it));
    bytes.chunks_exact(width).map(number)
}

/// The differences between consecutive `offsets`.
fn lengths(offsets: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> + Clone {
    offsets.clone().zip(offsets.skip(1)).map(|(start, end)| end.saturating_sub(start))
}
