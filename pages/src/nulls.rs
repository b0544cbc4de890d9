//! Which values are NULL, and which of the structs around them.
//!
//! Each row has a *definition level*. It is 0 for a value, and otherwise says how far out the NULL
//! is: 1 in the innermost layer that can be NULL, 2 in the next such layer, and so on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use lance_encoding::compression::{DecompressionStrategy, DefaultDecompressionStrategy};
use lance_encoding::format::metadata::{CompressiveEncoding, MiniBlockLayout, RepDefLayer};

use crate::{Error, Part, Result, count};

/// Whether every layer is a value or a struct, and none a list.
pub(crate) fn has_no_lists(layout: &MiniBlockLayout) -> bool {
    let items = [RepDefLayer::RepdefAllValidItem as i32, RepDefLayer::RepdefNullableItem as i32];
    layout.rep_compression.is_none() && layout.layers.iter().all(|layer| items.contains(layer))
}

/// The NULLs of each layer, from the values outwards. A pick that is NULL is so in every layer.
pub(crate) fn of_layers(
    layout: &MiniBlockLayout,
    parts: &[Part],
    picks: Option<&UInt32Array>,
) -> Result<Vec<Option<NullBuffer>>> {
    let unpicked = picks.and_then(|picks| picks.nulls());
    let Some(codec) = &layout.def_compression else {
        return Ok(vec![unpicked.cloned(); layout.layers.len()]);
    };
    // Lance's codecs panic on some damage.
    let levels = catch_unwind(AssertUnwindSafe(|| levels(codec, parts))).ok().flatten();
    let mut levels = levels.ok_or(Error::Damaged("its definition levels cannot be decoded"))?;
    if let Some(picks) = picks {
        levels = picks.values().iter().map(|&pick| levels[pick as usize]).collect();
    }
    let mut inner = 0;
    let of_layer = |layer: &i32| {
        if *layer != RepDefLayer::RepdefNullableItem as i32 {
            return unpicked.cloned();
        }
        let valid = BooleanBuffer::collect_bool(levels.len(), |row| levels[row] <= inner);
        inner += 1;
        NullBuffer::union(unpicked, Some(&valid.into())).filter(|nulls| nulls.null_count() > 0)
    };
    Ok(layout.layers.iter().map(of_layer).collect())
}

fn levels(codec: &CompressiveEncoding, parts: &[Part]) -> Option<Vec<u16>> {
    let codec = DefaultDecompressionStrategy::default().create_block_decompressor(codec).ok()?;
    let mut levels = Vec::with_capacity(count(parts));
    for part in parts {
        let block = codec.decompress(Some(Buffer::from(part.levels).into()), part.values as u64);
        let block = block.ok()?.as_fixed_width()?;
        if (block.bits_per_value, block.data.len()) != (16, 2 * part.values) {
            return None;
        }
        levels.extend_from_slice(&block.data.borrow_to_typed_slice::<u16>()[part.rows.clone()]);
    }
    Some(levels)
}
