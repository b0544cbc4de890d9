//! Values of a fixed width.

use std::mem::MaybeUninit;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;
use lance_bitpacking::BitPackingUninit;

use crate::{Error, Part, Result, count};

/// A packed mini-block always has room for this many values.
const PACKED_VALUES: usize = 1024;

pub(crate) fn flat(parts: &[Part], width: usize, data_type: &DataType) -> Result<ArrayRef> {
    let mut values = MutableBuffer::with_capacity(count(parts) * width);
    for part in parts {
        let bytes = part.payload.get(part.rows.start * width..part.rows.end * width);
        values.extend_from_slice(bytes.ok_or(Error::Damaged("a block has too few values"))?);
    }
    array(values.into(), count(parts), data_type)
}

pub(crate) fn packed<T>(parts: &[Part], data_type: &DataType) -> Result<ArrayRef>
where
    T: ArrowNativeType + BitPackingUninit + Pod,
{
    // The spare room lets a block be unpacked in place even if only some of it is wanted.
    let mut values = Vec::<T>::with_capacity(count(parts) + PACKED_VALUES);
    let mut aligned = Vec::<T>::new();
    for part in parts {
        let words = match bytemuck::try_cast_slice(part.payload) {
            Ok(words) => words,
            Err(_) => {
                aligned.clear();
                let words = part.payload.chunks_exact(size_of::<T>());
                aligned.extend(words.map(bytemuck::pod_read_unaligned::<T>));
                &aligned[..]
            }
        };
        let word_bits = 8 * size_of::<T>();
        let sound = |(bits, packed): &(&T, &[T])| {
            bits.as_usize() <= word_bits
                && packed.len() == bits.as_usize() * PACKED_VALUES / word_bits
                && part.values <= PACKED_VALUES
        };
        let block = words.split_first().filter(sound);
        let (bits, packed) = block.ok_or(Error::Damaged("a packed block has the wrong size"))?;

        let before = values.len();
        let room: &mut [MaybeUninit<T>] = &mut values.spare_capacity_mut()[..PACKED_VALUES];
        // SAFETY: `sound` checked the bit width and the length of `packed`, and `room` holds 1,024
        // values, all of which the call writes. The wanted ones are among them.
        unsafe {
            T::unchecked_unpack_uninit(bits.as_usize(), packed, room);
            if part.rows.start > 0 {
                room.copy_within(part.rows.clone(), 0);
            }
            values.set_len(before + part.rows.len());
        }
    }
    array(Buffer::from_vec(values), count(parts), data_type)
}

fn array(values: Buffer, length: usize, data_type: &DataType) -> Result<ArrayRef> {
    Ok(make_array(ArrayData::builder(data_type.clone()).len(length).add_buffer(values).build()?))
}
