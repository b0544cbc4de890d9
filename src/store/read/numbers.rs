//! Puts a column of numbers, or of structs of them, together from the plain pages of its fields.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder, StructArray, UInt32Array};
use arrow::datatypes::DataType;
use futures::future::{BoxFuture, try_join_all};
use lance_core::datatypes::Field;
use lance_group_pages::{Decoded, Page};

use super::column::is_numeric;
use super::file::DataFile;
use super::{Column, concatenated, count};
use crate::Result;

/// Ordered ranges of a file's rows, and the ordered places among them that are wanted, if not all.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    rows: &'a [Range<u64>],
    picks: Option<&'a UInt32Array>,
}

impl DataFile {
    /// The values of `column` in `rows`, or at the `picks` among them. `None` leaves all of it to
    /// Lance's decoder.
    pub(super) async fn numbers(
        &self,
        column: &Column,
        rows: &[Range<u64>],
        picks: Option<&UInt32Array>,
    ) -> Result<Option<ArrayRef>> {
        let (wanted, data_type) = (Wanted { rows, picks }, column.field.data_type());
        if rows.is_empty() || !self.is_plain(column.stored(), data_type, wanted) {
            return Ok(None);
        }
        let decoded = self.field(column.stored(), data_type, wanted).await?;
        Ok(decoded.filter(|it| it.structs.is_empty()).map(|it| it.values))
    }

    /// Whether `field` has only numbers, in structs or not, and all in plain pages. Picks have to
    /// lie in one page of each.
    fn is_plain(&self, field: &Field, data_type: &DataType, wanted: Wanted) -> bool {
        let DataType::Struct(fields) = data_type else {
            let pages = self.pages_with(field.id, wanted.rows);
            return is_numeric(data_type)
                && (pages.len() == 1 || wanted.picks.is_none())
                && pages.iter().map(|page| count(&page.rows)).sum::<u64>() == count(wanted.rows)
                && pages.iter().all(|page| Page::new(page.info, data_type).is_some());
        };
        let mut children = field.children.iter().zip(fields);
        !fields.is_empty()
            && fields.len() == field.children.len()
            && !field.is_packed_struct()
            && children.all(|(child, own)| self.is_plain(child, own.data_type(), wanted))
    }

    /// The values of a field that [`Self::is_plain`].
    fn field<'a>(
        &'a self,
        field: &'a Field,
        data_type: &'a DataType,
        wanted: Wanted<'a>,
    ) -> BoxFuture<'a, Result<Option<Decoded>>> {
        Box::pin(async move {
            let DataType::Struct(fields) = data_type else {
                let mut parts = Vec::new();
                for page in &self.pages_with(field.id, wanted.rows) {
                    let Some(plain) = Page::new(page.info, data_type) else { return Ok(None) };
                    parts.push(self.decode_plain(plain, page, wanted.picks).await?);
                }
                return parts.into_iter().collect::<Option<_>>().map_or(Ok(None), joined);
            };
            let mut reads = Vec::new();
            for (child, own) in field.children.iter().zip(fields) {
                reads.push(self.field(child, own.data_type(), wanted));
            }
            let children: Option<Vec<_>> = try_join_all(reads).await?.into_iter().collect();
            Ok(children.and_then(|children| {
                // Every field records the NULLs of the structs around it.
                let (nulls, structs) = children[0].structs.split_first()?;
                let values = children.iter().map(|child| child.values.clone()).collect();
                let values = StructArray::try_new(fields.clone(), values, nulls.clone()).ok()?;
                Some(Decoded { values: Arc::new(values), structs: structs.to_vec() })
            }))
        })
    }
}

/// The values of consecutive pages as one, if they agree on how deep their field lies.
fn joined(mut parts: Vec<Decoded>) -> Result<Option<Decoded>> {
    if parts.len() <= 1 {
        return Ok(parts.pop());
    }
    let depth = parts[0].structs.len();
    if parts.iter().any(|part| part.structs.len() != depth) {
        return Ok(None);
    }
    let values = concatenated(&parts.iter().map(|part| part.values.clone()).collect::<Vec<_>>())?;
    let nulls_at = |layer: usize| {
        let mut nulls = NullBufferBuilder::new(values.len());
        for part in &parts {
            match &part.structs[layer] {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(part.values.len()),
            }
        }
        nulls.finish()
    };
    Ok(Some(Decoded { structs: (0..depth).map(nulls_at).collect(), values }))
}
