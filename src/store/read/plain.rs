//! Reads numbers and text page by page, so that the plainest pages go to our own decoder.
//!
//! That decoder never has the last word. A page in which it meets anything unexpected is left to
//! Lance's, which then gives the values or the error.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, UInt32Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use futures::future::try_join_all;
use lance_core::datatypes::{Field as LanceField, Schema};
use lance_group_pages::{Decoded, Index, Page, is_constant, mini_blocks};
use tokio::sync::OnceCell;

use super::file::{DataFile, PageRows};
use super::{Column, Form, count};
use crate::Result;
use crate::store::storage::panic_text;

/// What our decoder knows of a page.
#[derive(Default)]
pub(super) struct PlainState {
    index: OnceCell<Option<Index>>,
    is_left_to_lance: AtomicBool,
    /// The one value of a constant page of text.
    constant: OnceCell<ArrayRef>,
}

/// Whether `page` is one text, repeated.
fn is_repeated(column: &Column, page: &PageRows) -> bool {
    column.is_plain_text() && is_constant(page.info)
}

impl DataFile {
    /// The values of `column` in the physical rows `ranges`.
    pub async fn read(
        &self,
        column: &Column,
        ranges: &[Range<u64>],
        form: Form,
    ) -> Result<ArrayRef> {
        self.check_rows(ranges)?;
        self.request_with_indexes(column, ranges);
        if matches!(column.field.data_type(), DataType::Struct(_))
            && let Some(values) = self.numbers(column, ranges, None).await?
        {
            return Ok(values);
        }
        let is_simple = column.is_plain_text() || column.is_numeric();
        let pages = if is_simple { self.pages_with(column.stored().id, ranges) } else { vec![] };
        // Each page of a column has an encoding of its own.
        if pages.iter().all(|page| mini_blocks(page.info).is_none() && !is_repeated(column, page)) {
            return column.decode(self.decode(&column.stored, ranges).await?);
        }
        let mut reads = Vec::new();
        for page in &pages {
            reads.push(self.read_page(column, page, form));
        }
        column.concatenated(try_join_all(reads).await?)
    }

    /// The values at the ordered `picks` among `rows`, if those all lie in plain pages of numbers,
    /// one for each field.
    pub async fn pick(
        &self,
        column: &Column,
        rows: &[Range<u64>],
        picks: &UInt32Array,
    ) -> Result<Option<ArrayRef>> {
        self.check_rows(rows)?;
        self.request_with_indexes(column, rows);
        self.numbers(column, rows, Some(picks)).await
    }

    async fn read_page(
        &self,
        column: &Column,
        page: &PageRows<'_>,
        form: Form,
    ) -> Result<ArrayRef> {
        let data_type = column.field.data_type();
        let is_compact = form == Form::Compact && column.is_plain_text();
        let is_spelled_out = column.is_plain_text() && !is_compact;
        let plain = Page::new(page.info, data_type);
        if let Some(plain) = plain.filter(|plain| !is_spelled_out || plain.has_dictionary())
            && let Some(Decoded { values, .. }) = self.decode_plain(plain, page, None).await?
        {
            return if is_spelled_out { expanded(&values, data_type) } else { Ok(values) };
        }
        let coded = match is_repeated(column, page) {
            true => Some(self.repeated(column, page).await?),
            false => self.decode_coded(column, page).await,
        };
        match coded {
            Some(coded) if is_compact => Ok(coded),
            Some(coded) => expanded(&coded, data_type),
            None => column.decode(self.decode(&column.stored, &page.rows).await?),
        }
    }

    /// Decodes the rows with our own decoder. `None` leaves them to Lance's.
    pub(super) async fn decode_plain(
        &self,
        plain: Page<'_>,
        page: &PageRows<'_>,
        picks: Option<&UInt32Array>,
    ) -> Result<Option<Decoded>> {
        let (state, first) = (&page.state.plain, page.first);
        if state.is_left_to_lance.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let load = || async {
            let buffers = self.io.submit_request(plain.index_bytes(), first).await?;
            Result::<_>::Ok(self.attempt(page, || plain.index(&buffers)).flatten())
        };
        let Some(index) = state.index.get_or_try_init(load).await? else { return Ok(None) };
        let rows: Vec<_> = page.rows.iter().map(|it| it.start - first..it.end - first).collect();
        let buffers = self.io.submit_request(index.requests(&rows), first).await?;
        Ok(self.attempt(page, || plain.decode(index, &rows, &buffers, picks)))
    }

    /// The result of a step of our decoder. If that fails, the page is Lance's from now on.
    fn attempt<T>(
        &self,
        page: &PageRows<'_>,
        step: impl FnOnce() -> Result<T, lance_group_pages::Error>,
    ) -> Option<T> {
        let reason = match catch_unwind(AssertUnwindSafe(step)) {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => panic_text(&*panic).to_string(),
        };
        if !page.state.plain.is_left_to_lance.swap(true, Ordering::Relaxed) {
            let (file, row) = (&self.name, page.first);
            tracing::info!(
                "Lance's slower decoder reads the page at row {row} of data file '{file}': {reason}"
            );
        }
        None
    }

    /// The rows of a constant page, as a dictionary of its first value. Lance would copy that value
    /// for each row.
    async fn repeated(&self, column: &Column, page: &PageRows<'_>) -> Result<ArrayRef> {
        let first = page.first..page.first + 1;
        let load = || async {
            column.decode(self.decode(&column.stored, std::slice::from_ref(&first)).await?)
        };
        let value = page.state.plain.constant.get_or_try_init(load).await?.clone();
        let indices = Int32Array::from(vec![0; count(&page.rows) as usize]);
        Ok(Arc::new(DictionaryArray::try_new(indices, value)?))
    }

    /// Decodes the rows of a page that has a dictionary, keeping that: Lance expands one slowly.
    /// Numbers come as their bits. `None` leaves the page, and any error in it, to a plain read.
    async fn decode_coded(&self, column: &Column, page: &PageRows<'_>) -> Option<ArrayRef> {
        mini_blocks(page.info)?.dictionary.as_ref()?;
        let values = match column.field.data_type().primitive_width() {
            _ if column.is_plain_text() => column.field.data_type().clone(),
            Some(4) => DataType::UInt32,
            Some(8) => DataType::UInt64,
            _ => return None,
        };
        let coded = DataType::Dictionary(Box::new(DataType::Int32), Box::new(values));
        let mut field = LanceField::try_from(&Field::new(column.field.name(), coded, true)).ok()?;
        field.id = column.stored().id;
        let schema = Schema { fields: vec![field], metadata: Default::default() };
        self.decode(&schema, &page.rows).await.ok()
    }
}

/// The values that a dictionary stands for, whose numbers may come as their bits.
fn expanded(coded: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let coded = coded.as_any_dictionary();
    let values = coded.values().to_data().into_builder().data_type(data_type.clone()).build()?;
    Ok(take(&make_array(values), coded.keys(), None)?)
}
