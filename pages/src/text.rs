//! Text as a dictionary. Equal compressed bytes are equal text, so rows are told apart while still
//! compressed, and only one of each is decompressed and checked for UTF-8.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow::buffer::OffsetBuffer;

use crate::distinct::{Distinct, short_tag};
use crate::{Error, Part, Result, count};

/// No FSST symbol is longer.
const LONGEST_SYMBOL: usize = 8;

pub(crate) fn dictionary(parts: &[Part], symbols: Option<&[u8]>) -> Result<ArrayRef> {
    const MISPLACED: Error = Error::Damaged("a text lies outside its block");
    let mut distinct = Distinct::new();
    let mut indices = vec![0; count(parts)];
    let mut free = &mut indices[..];
    for part in parts {
        // The payload is one more offset than there are values, then the bytes that they point to.
        let offsets = part.payload.as_chunks::<4>().0.get(part.rows.start..=part.rows.end);
        let (first, ends) = offsets.and_then(<[_]>::split_first).ok_or(MISPLACED)?;
        let mut start = u32::from_le_bytes(*first) as usize;
        for (end, index) in ends.iter().zip(free.split_off_mut(..ends.len()).unwrap_or_default()) {
            let end = u32::from_le_bytes(*end) as usize;
            let ahead = part.payload.get(start..).and_then(<[u8]>::first_chunk);
            let short = ahead.zip(Some(end.wrapping_sub(start)).filter(|&length| length < 8));
            *index =
                match short.and_then(|(ahead, length)| distinct.find(short_tag(*ahead, length))) {
                    Some(index) => index,
                    None => match part.payload.get(start..end) {
                        Some(value) => distinct.index_of(value),
                        None => return Err(MISPLACED),
                    },
                };
            start = end;
        }
    }

    let (mut bytes, mut offsets) = distinct.into_parts();
    if let Some(symbols) = symbols {
        let mut plain = (vec![0; bytes.len() * LONGEST_SYMBOL], vec![0; offsets.len()]);
        fsst::fsst::decompress(symbols, &bytes, &offsets, &mut plain.0, &mut plain.1)
            .map_err(|_| Error::Damaged("its text cannot be decompressed"))?;
        plain.1.truncate(offsets.len());
        (bytes, offsets) = plain;
    }
    let values = StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
    Ok(Arc::new(DictionaryArray::try_new(Int32Array::from(indices), Arc::new(values))?))
}
