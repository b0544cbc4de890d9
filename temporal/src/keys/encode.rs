//! The canonical bytes of a key. Summaries store them, so a change here needs a new summary format.

use arrow::array::{Array, ArrayRef, AsArray, downcast_dictionary_array};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType};

use super::{KeyTable, NO_KEY, mask};
use crate::time::{Raw, RawTimes, raw_to_float};
use crate::{Decimal, Error, Result, Unit};

/// Types whose values can equal each other.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Text,
    Binary,
    Boolean,
    /// Integers, and decimals without a fraction.
    Whole,
    Fractional,
    Float,
    Instant {
        zoned: bool,
    },
    Elapsed,
    /// Arrow's null type, whose values are all NULL.
    Nothing,
}

fn family(data_type: &DataType) -> Option<Family> {
    use DataType::*;
    Some(match data_type {
        Dictionary(_, values) => return family(values),
        Utf8 | LargeUtf8 | Utf8View => Family::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Family::Binary,
        Boolean => Family::Boolean,
        Timestamp(_, zone) => Family::Instant { zoned: zone.is_some() },
        Date32 | Date64 => Family::Instant { zoned: false },
        Duration(_) | Time32(_) | Time64(_) => Family::Elapsed,
        Null => Family::Nothing,
        other if other.is_floating() => Family::Float,
        other if other.is_numeric() && number_scale(other).1 <= 0 => Family::Whole,
        other if other.is_numeric() => Family::Fractional,
        _ => return None,
    })
}

/// Checks that two key columns, each a label for errors and a type, can be compared by value.
pub fn check_comparable(left: (&str, &DataType), right: (&str, &DataType)) -> Result<()> {
    let [a, b] = [left, right].map(|(column, data_type)| {
        family(data_type)
            .ok_or_else(|| Error::NotAKey { column: column.into(), data_type: data_type.clone() })
    });
    let (a, b) = (a?, b?);
    // No float equals the decimal 0.1, so only whole numbers meet both kinds of fractions.
    let meets = |one, other| match one {
        Family::Whole => matches!(other, Family::Fractional | Family::Float),
        _ => one == Family::Nothing,
    };
    if a == b || meets(a, b) || meets(b, a) {
        return Ok(());
    }
    Err(Error::Incomparable {
        left: left.0.into(),
        left_type: left.1.clone(),
        right: right.0.into(),
        right_type: right.1.clone(),
        reason: "keys must be of the same kind; cast one of them, or name another with right_by",
    })
}

/// One id per row: `id_of` the row's canonical key, or [`NO_KEY`] if any part of it is NULL.
pub(crate) fn reduce(
    columns: &[ArrayRef],
    rows: usize,
    mut id_of: impl FnMut(&[u8]) -> u32,
) -> Result<Vec<u32>> {
    if let [column] = columns {
        return reduce_column(column, &mut id_of);
    }
    // Each column refines the combinations so far, so bytes are joined once per combination.
    let mut combined = vec![0; rows];
    let mut keys = vec![Vec::new()];
    for column in columns {
        let (mut parts, mut pairs) = (KeyTable::default(), KeyTable::default());
        let ids = reduce_column(column, &mut |key: &[u8]| parts.intern(key))?;
        let mut longer_keys = Vec::new();
        for (so_far, id) in combined.iter_mut().zip(ids) {
            if *so_far == NO_KEY || id == NO_KEY {
                *so_far = NO_KEY;
                continue;
            }
            let pair = pairs.intern(&((u64::from(*so_far) << 32) | u64::from(id)).to_le_bytes());
            if pair as usize == longer_keys.len() {
                let (head, part) = (&keys[*so_far as usize][..], parts.key(id));
                longer_keys.push([head, &(part.len() as u32).to_le_bytes(), part].concat());
            }
            *so_far = pair;
        }
        keys = longer_keys;
    }
    let ids: Vec<u32> = keys.iter().map(|key| id_of(key)).collect();
    combined.iter_mut().for_each(|id| *id = ids.get(*id as usize).copied().unwrap_or(NO_KEY));
    Ok(combined)
}

/// The canonical bytes of column `index` within a key of `columns` columns.
pub(crate) fn part(mut key: &[u8], index: usize, columns: usize) -> Option<&[u8]> {
    if columns == 1 {
        return Some(key);
    }
    let mut next = || {
        let (length, rest) = key.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        key = rest;
        Some(part)
    };
    std::iter::from_fn(&mut next).nth(index)
}

fn reduce_column(array: &dyn Array, id_of: &mut impl FnMut(&[u8]) -> u32) -> Result<Vec<u32>> {
    use DataType::*;
    macro_rules! bytes {
        ($array:expr) => {{
            let array = $array;
            let values = (0..array.len()).map(|row| AsRef::<[u8]>::as_ref(array.value(row)));
            per_run(values, |key| id_of(key))
        }};
    }
    let mut ids = match array.data_type() {
        Null => vec![NO_KEY; array.len()],
        Dictionary(_, value_type) => downcast_dictionary_array!(
            array => if array.values().len() > array.len() {
                return reduce_column(&cast(array, value_type)?, id_of);
            } else {
                let ids = reduce_column(array.values(), id_of)?;
                let id = |index: usize| ids.get(index).copied().unwrap_or(NO_KEY);
                array.keys().values().iter().map(|index| id(index.as_usize())).collect()
            },
            _ => vec![NO_KEY; array.len()],
        ),
        Utf8 => bytes!(array.as_string::<i32>()),
        LargeUtf8 => bytes!(array.as_string::<i64>()),
        Utf8View => bytes!(array.as_string_view()),
        Binary => bytes!(array.as_binary::<i32>()),
        LargeBinary => bytes!(array.as_binary::<i64>()),
        BinaryView => bytes!(array.as_binary_view()),
        FixedSizeBinary(_) => bytes!(array.as_fixed_size_binary()),
        other => {
            let raw = RawTimes::read(array)?;
            let (factor, scale) = number_scale(other);
            let is_float = other.is_floating();
            let id_of = |value: i128| match is_float {
                true => float_id(raw_to_float(value as i64), id_of),
                false => number_id(value.saturating_mul(factor), scale, id_of),
            };
            let mut ids = match &raw.values {
                Raw::Narrow(values) => remembered(values, id_of),
                Raw::Wide(values) => per_run(values.iter().copied(), id_of),
            };
            mask(&mut ids, raw.nulls.as_ref());
            ids
        }
    };
    mask(&mut ids, array.nulls());
    Ok(ids)
}

/// Maps `values` through `id_of`, calling it once for each run of equal ones.
#[inline]
fn per_run<V: PartialEq + Copy>(
    values: impl Iterator<Item = V>,
    mut id_of: impl FnMut(V) -> u32,
) -> Vec<u32> {
    let mut last = None;
    let id = |value| match last {
        Some((previous, id)) if previous == value => id,
        _ => last.insert((value, id_of(value))).1,
    };
    values.map(id).collect()
}

/// Maps `values` through `id_of`, which is spared most of those that it has seen, in runs or not.
fn remembered(values: &[i64], mut id_of: impl FnMut(i128) -> u32) -> Vec<u32> {
    const PLACES: usize = 1024;
    let Some(&first) = values.first() else { return Vec::new() };
    let mut known = [(first, id_of(first.into())); PLACES];
    let id = |&value: &i64| {
        let place = &mut known[value as usize % PLACES];
        if place.0 != value {
            *place = (value, id_of(value.into()));
        }
        place.1
    };
    values.iter().map(id).collect()
}

/// What a raw value is multiplied by, and its decimals, so that equal values agree across types.
fn number_scale(data_type: &DataType) -> (i128, i32) {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => {
            (Unit::from(*unit).nanos(), 0)
        }
        Date32 => (86_400_000_000_000, 0),
        Date64 => (1_000_000, 0),
        Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => (1, (*s).into()),
        _ => (1, 0),
    }
}

/// The canonical bytes of `key`, in which each column that `is_float` is 8 bytes of a raw value.
pub(crate) fn from_raw_floats(key: &[u8], is_float: &[bool]) -> Option<Vec<u8>> {
    let mut whole = Vec::new();
    for (index, &float) in is_float.iter().enumerate() {
        let mut append = |part: &[u8]| {
            if is_float.len() > 1 {
                whole.extend((part.len() as u32).to_le_bytes());
            }
            whole.extend_from_slice(part);
            0
        };
        let part = part(key, index, is_float.len())?;
        match float {
            true => float_id(raw_to_float(i64::from_le_bytes(part.try_into().ok()?)), &mut append),
            false => append(part),
        };
    }
    Some(whole)
}

/// A whole float is the same key as that integer. Any other is 9 bytes, which no exact number is.
#[inline]
fn float_id(value: f64, id_of: &mut impl FnMut(&[u8]) -> u32) -> u32 {
    if value.fract() == 0.0 && value.abs() < i128::MAX as f64 {
        return number_id(value as i128, 0, id_of);
    }
    let mut key = [0; 9];
    key[..8].copy_from_slice(&value.to_le_bytes());
    id_of(&key)
}

/// A number is 8 bytes if it is whole and fits them, else 16 bytes and its decimals.
#[inline]
fn number_id(digits: i128, scale: i32, id_of: &mut impl FnMut(&[u8]) -> u32) -> u32 {
    let shortest = if scale == 0 { None } else { Decimal::new(digits, scale) };
    let (digits, scale) = shortest.map_or((digits, scale), |n| (n.digits, n.scale as i32));
    match i64::try_from(digits) {
        Ok(whole) if scale == 0 => id_of(&whole.to_le_bytes()),
        _ => {
            let mut key = [scale as u8; 17];
            key[..16].copy_from_slice(&digits.to_le_bytes());
            id_of(&key)
        }
    }
}
