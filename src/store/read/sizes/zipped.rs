//! The sizes in "full zip" pages, where each row's bytes lie together and an index gives their place.

use std::collections::BTreeMap;
use std::ops::Range;

use lance_encoding::decoder::PageInfo;
use lance_encoding::format::metadata::compressive_encoding::Compression;
use lance_encoding::format::metadata::full_zip_layout::Details;
use lance_encoding::format::metadata::{CompressiveEncoding, FullZipLayout, General};
use lance_group_pages::decompressed_length;

use super::{OFFSET_BYTES, Sizes, lengths, numbers};
use crate::Result;
use crate::store::read::file::DataFile;

/// No symbol of FSST stands for more bytes.
const FSST_EXPANSION: u64 = 8;
/// The most that LZ4 gains, which is assumed for compressed bytes that do not tell their length.
const UNKNOWN_EXPANSION: u64 = 255;
/// A compressed page of at most this size is read whole. Of a larger one, some rows are.
const WHOLE_PAGE_BYTES: u64 = 1 << 20;
/// One row in this many is sampled, and at most this many of each size.
const SAMPLING: usize = 32;
/// Enough for a value's levels, its stored length and the length that it decompresses to.
const HEADER_BYTES: u64 = 4 + 8 + 8;

/// The most bytes that a byte stored by `codec` decodes to, unless there is no useful limit.
pub(super) fn expansion(codec: &CompressiveEncoding) -> Option<u64> {
    match codec.compression.as_ref()? {
        Compression::General(_) => None,
        Compression::Fsst(_) => Some(FSST_EXPANSION),
        Compression::VariablePackedStruct(packed) => {
            let mut fields = packed.fields.iter().filter_map(|field| field.value.as_ref());
            fields.try_fold(1, |most, field| Some(expansion(field)?.max(most)))
        }
        _ => Some(1),
    }
}

pub(super) async fn page(
    file: &DataFile,
    page: &PageInfo,
    layout: &FullZipLayout,
) -> Result<Option<Sizes>> {
    let (Some(codec), &[(start, stored), (_, index_bytes)]) =
        (&layout.value_compression, &page.buffer_offsets_and_sizes[..])
    else {
        return Ok(None);
    };
    let width = (index_bytes / (page.num_rows + 1)) as usize;
    if !(1..=8).contains(&width) {
        return Ok(None);
    }
    let index = file.buffer(page, 1).await?;
    let offsets = || numbers(&index, width);
    let mut sizes = Sizes::default();
    let mut add = |bytes: u64| sizes.add(1, bytes.saturating_add(OFFSET_BYTES));

    let Some(values) = Compressed::of(layout, codec) else {
        let expansion = expansion(codec).unwrap_or(UNKNOWN_EXPANSION);
        lengths(offsets()).for_each(|bytes| add(bytes.saturating_mul(expansion)));
        return Ok(Some(sizes));
    };
    let rows = || offsets().zip(offsets().skip(1)).map(|(start, end)| start..end.max(start));
    if stored <= WHOLE_PAGE_BYTES {
        let data = file.buffer(page, 0).await?;
        let bytes = |row: Range<u64>| data.get(row.start as usize..row.end as usize);
        rows().filter_map(bytes).for_each(|row| add(values.decoded_bytes(row)));
        return Ok(Some(sizes));
    }

    // Rows of a similar stored size are taken to have shrunk as much as any that is sampled.
    let samples = samples(rows());
    let wanted = |row: &Range<u64>| {
        let end = if layout.bits_rep > 0 { row.end } else { row.end.min(row.start + HEADER_BYTES) };
        start.saturating_add(row.start)..start.saturating_add(end)
    };
    let wanted: Vec<_> = samples.iter().map(wanted).collect();
    let read = file.io.submit_request(wanted, 0).await?;
    let mut expansions = [1.0_f64; u64::BITS as usize];
    for (row, bytes) in samples.iter().zip(read) {
        let expansion = values.decoded_bytes(&bytes) as f64 / (row.end - row.start).max(1) as f64;
        expansions[class(row)] = expansion.max(expansions[class(row)]);
    }
    rows().for_each(|row| add(((row.end - row.start) as f64 * expansions[class(&row)]) as u64));
    Ok(Some(sizes))
}

/// The power of two of a row's stored size.
fn class(row: &Range<u64>) -> usize {
    (row.end - row.start).max(1).ilog2() as usize
}

/// Some rows of each class, in order: its smallest, and others at no regular step.
fn samples(rows: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let mut classes = BTreeMap::<usize, Vec<Range<u64>>>::new();
    rows.for_each(|row| classes.entry(class(&row)).or_default().push(row));
    let mut samples = Vec::new();
    for rows in classes.values() {
        samples.extend(rows.iter().min_by_key(|row| row.end - row.start).cloned());
        for step in 1..=(rows.len() / SAMPLING).clamp(1, SAMPLING) {
            let share = (step as f64 * GOLDEN_RATIO).fract();
            samples.push(rows[(share * rows.len() as f64) as usize].clone());
        }
    }
    samples.sort_unstable_by_key(|row| (row.start, row.end));
    samples.dedup();
    samples
}

/// Values that are compressed one by one.
struct Compressed<'a> {
    general: &'a General,
    level_bytes: usize,
    definition_mask: u64,
    length_bytes: usize,
}

impl<'a> Compressed<'a> {
    fn of(layout: &FullZipLayout, codec: &'a CompressiveEncoding) -> Option<Self> {
        let (Compression::General(general), &Details::BitsPerOffset(bits @ (32 | 64))) =
            (codec.compression.as_ref()?, layout.details.as_ref()?)
        else {
            return None;
        };
        let level_bytes = match layout.bits_rep.checked_add(layout.bits_def)? {
            0 => 0,
            1..=8 => 1,
            9..=16 => 2,
            17..=32 => 4,
            _ => return None,
        };
        let (definition_mask, length_bytes) = ((1 << layout.bits_def) - 1, bits as usize / 8);
        Some(Self { general, level_bytes, definition_mask, length_bytes })
    }

    /// The decoded size of the items that start in `row`. Each has its levels, and then, unless
    /// it is NULL, its stored length and its bytes.
    fn decoded_bytes(&self, mut row: &[u8]) -> u64 {
        fn number(row: &mut &[u8], width: usize) -> Option<u64> {
            Some(numbers(row.split_off(..width)?, width.max(1)).next().unwrap_or(0))
        }
        let mut total = 0_u64;
        while !row.is_empty()
            && let Some(levels) = number(&mut row, self.level_bytes)
        {
            if levels & self.definition_mask == 0 {
                let Some(stored) = number(&mut row, self.length_bytes) else { break };
                let value = row.split_off(..row.len().min(stored as usize)).unwrap_or_default();
                let decoded = decompressed_length(self.general, value);
                total = total
                    .saturating_add(decoded.unwrap_or(stored.saturating_mul(UNKNOWN_EXPANSION)));
            }
        }
        total
    }
}
