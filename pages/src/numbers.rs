//! Values of a fixed width.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, FixedSizeListArray, UInt32Array, make_array};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;
use lance_bitpacking::BitPacking;

use crate::{Error, PACKED_VALUES, Part, Result, count};

pub(crate) fn flat(parts: &[Part], width: usize, data_type: &DataType) -> Result<ArrayRef> {
    let mut values = MutableBuffer::with_capacity(count(parts) * width);
    for part in parts {
        values.extend_from_slice(flat_bytes(part, width)?);
    }
    array(values.into(), count(parts), None, data_type)
}

pub(crate) fn vectors(
    parts: &[Part],
    picks: Option<&UInt32Array>,
    item_width: usize,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let DataType::FixedSizeList(item, size) = data_type else {
        return Err(Error::Damaged("it holds vectors, and its column does not"));
    };
    let width = *size as usize * item_width;
    let mut values =
        MutableBuffer::with_capacity(picks.map_or_else(|| count(parts), Array::len) * width);
    let (mut waiting, mut first) = (picks.map(|picks| picks.values().iter().peekable()), 0);
    for part in parts {
        let (bytes, end) = (flat_bytes(part, width)?, first + part.rows.len());
        match &mut waiting {
            None => values.extend_from_slice(bytes),
            Some(waiting) => {
                while let Some(&pick) = waiting.next_if(|&&pick| (pick as usize) < end) {
                    values.extend_from_slice(&bytes[(pick as usize - first) * width..][..width]);
                }
            }
        }
        first = end;
    }
    let (length, nulls) = (values.len(), picks.and_then(|picks| picks.nulls().cloned()));
    let items = array(values.into(), length / item_width, None, item.data_type())?;
    Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls)?))
}

fn flat_bytes<'a>(part: &Part<'a>, width: usize) -> Result<&'a [u8]> {
    let bytes = part.payload.get(part.rows.start * width..part.rows.end * width);
    bytes.ok_or(Error::Damaged("a block has too few values"))
}

pub(crate) fn runs<T>(parts: &[Part], data_type: &DataType) -> Result<ArrayRef>
where
    T: ArrowNativeType + Pod,
{
    let mut values = Vec::<T>::with_capacity(count(parts));
    for part in parts {
        let mut end = 0;
        for (value, &length) in part.payload.chunks_exact(size_of::<T>()).zip(part.lengths) {
            let start = end.max(part.rows.start);
            end += usize::from(length);
            let wanted = end.min(part.rows.end).saturating_sub(start);
            values.resize(values.len() + wanted, bytemuck::pod_read_unaligned(value));
        }
        if end != part.values {
            return Err(Error::Damaged("the runs of a block do not add up"));
        }
    }
    array(Buffer::from_vec(values), count(parts), None, data_type)
}

pub(crate) fn packed<T>(
    parts: &[Part],
    picks: Option<&UInt32Array>,
    data_type: &DataType,
) -> Result<ArrayRef>
where
    T: ArrowNativeType + BitPacking + Pod,
{
    let mut block = [T::default(); PACKED_VALUES];
    let mut values = Vec::<T>::with_capacity(picks.map_or_else(|| count(parts), Array::len));
    let (mut waiting, mut first) = (picks.map(|picks| &picks.values()[..]), 0);
    for part in parts {
        unpack(part, &mut block)?;
        // Picking while the block is in the nearest cache spares writing out the rest.
        let rows = &block[part.rows.clone()];
        match &mut waiting {
            None => values.extend_from_slice(rows),
            Some(waiting) => {
                let end = first + rows.len();
                let near = &waiting[..waiting.len().min(PACKED_VALUES)];
                let mut due = near.partition_point(|&pick| (pick as usize) < end);
                if due == near.len() {
                    due = waiting.partition_point(|&pick| (pick as usize) < end);
                }
                values.extend(waiting[..due].iter().map(|&pick| rows[pick as usize - first]));
                (*waiting, first) = (&waiting[due..], end);
            }
        }
    }
    let (length, nulls) = (values.len(), picks.and_then(|picks| picks.nulls().cloned()));
    array(Buffer::from_vec(values), length, nulls, data_type)
}

fn unpack<T>(part: &Part, block: &mut [T; PACKED_VALUES]) -> Result<()>
where
    T: ArrowNativeType + BitPacking + Pod,
{
    let words: Cow<[T]> = bytemuck::try_cast_slice(part.payload).map_or_else(
        |_| part.payload.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(),
        Cow::Borrowed,
    );
    let word_bits = 8 * size_of::<T>();
    let sound = |(bits, packed): &(&T, &[T])| {
        bits.as_usize() <= word_bits
            && packed.len() == bits.as_usize() * PACKED_VALUES / word_bits
            && part.values <= PACKED_VALUES
    };
    let found = words.split_first().filter(sound);
    let (bits, packed) = found.ok_or(Error::Damaged("a packed block has the wrong size"))?;
    // SAFETY: `sound` checked the bit width and the length of `packed`; `block` holds 1,024 values.
    unsafe { T::unchecked_unpack(bits.as_usize(), packed, block) };
    Ok(())
}

fn array(
    values: Buffer,
    length: usize,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(length).add_buffer(values).nulls(nulls);
    Ok(make_array(data.build()?))
}
