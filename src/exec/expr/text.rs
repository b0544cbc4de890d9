//! Functions of text, which count in characters and from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Int64Array, LargeStringArray};
use arrow::compute::kernels::{comparison, length};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::Int64Type;
use arrow::error::ArrowError;

use super::cast::{cast, cast_all};
use super::term::{Term, pairwise, place, rows};
use super::types::is_blob;
use crate::Result;

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    // One letter for each argument: a text, a whole number, or anything else.
    let letter = |it: &Term| match it.data_type {
        Null => '0',
        Utf8 => 't',
        _ if it.is_whole() => 'n',
        _ => '?',
    };
    let takes = |wanted: &str| {
        let fits = |(given, wanted): (char, char)| given == wanted || given == '0';
        wanted.len() == arguments.len()
            && arguments.iter().map(letter).zip(wanted.chars()).all(fits)
    };
    let typed = |wanted: &str| {
        let types = wanted.chars().map(|letter| if letter == 't' { Utf8 } else { Int64 });
        arguments.iter().zip(types).map(|(it, to)| cast(it, &to)).collect::<Result<Vec<_>>>()
    };
    let test = |kernel: fn(&dyn Datum, &dyn Datum) -> Result<_, ArrowError>| {
        Term::apply(&typed("tt")?, Boolean, move |arrays| {
            let truths: arrow::array::BooleanArray = pairwise(arrays, kernel)?;
            Ok(Arc::new(truths))
        })
    };
    let is_printable =
        arguments.iter().all(|it| !is_blob(&it.data_type) && !it.data_type.is_nested());
    Ok(Some(match name {
        "starts_with" | "prefix" | "^@" if takes("tt") => test(comparison::starts_with)?,
        "ends_with" | "suffix" if takes("tt") => test(comparison::ends_with)?,
        "contains" if takes("tt") => test(comparison::contains)?,
        "length" | "len" | "char_length" | "character_length" if takes("t") => {
            count(&typed("t")?, |row| row.text(0).chars().count())?
        }
        "strlen" | "octet_length" if takes("t") => count(&typed("t")?, |row| row.text(0).len())?,
        "bit_length" if takes("t") => count(&typed("t")?, |row| 8 * row.text(0).len())?,
        "octet_length" | "length" if matches!(arguments, [it] if is_blob(&it.data_type)) => {
            Term::apply(arguments, Int64, |arrays| Ok(length::length(&arrays[0])?))?
        }
        "strpos" | "instr" if takes("tt") => count(&typed("tt")?, |row| {
            row.text(0).find(row.text(1)).map_or(0, |at| row.text(0)[..at].chars().count() + 1)
        })?,
        "lower" | "lcase" if takes("t") => map(&typed("t")?, |row| {
            row.text(0).chars().map(|it| it.to_lowercase().next().unwrap_or(it)).collect()
        })?,
        "upper" | "ucase" if takes("t") => {
            map(&typed("t")?, |row| row.text(0).chars().map(upper).collect())?
        }
        "trim" | "btrim" | "ltrim" | "rtrim" if takes("t") || takes("tt") => {
            let (start, end) = (name != "rtrim", name != "ltrim");
            map(&typed("tt")?, move |row| {
                let is_cut = |it: char| match row.arrays.len() {
                    1 => {
                        it.is_whitespace()
                            && !it.is_control()
                            && !matches!(it, '\u{2028}' | '\u{2029}')
                    }
                    _ => row.text(1).contains(it),
                };
                let text = if start { row.text(0).trim_start_matches(is_cut) } else { row.text(0) };
                if end { text.trim_end_matches(is_cut) } else { text }.to_string()
            })?
        }
        "replace" if takes("ttt") => map(&typed("ttt")?, |row| match row.text(1) {
            "" => row.text(0).to_string(),
            old => row.text(0).replace(old, row.text(2)),
        })?,
        "split_part" if takes("ttn") => map(&typed("ttn")?, |row| {
            let parts: Vec<&str> = match row.text(1) {
                "" => row.text(0).matches(|_| true).collect(),
                separator => row.text(0).split(separator).collect(),
            };
            index(row.number(2), parts.len()).map_or("", |at| parts[at]).to_string()
        })?,
        "substring" | "substr" if takes("tn") || takes("tnn") => {
            cut(&typed("tnn")?, |row, length| {
                let start = row.number(1) + if row.number(1) < 0 { length } else { -1 };
                let end =
                    start + if row.arrays.len() == 3 { row.number(2) } else { i64::MAX.into() };
                start.min(end)..start.max(end)
            })?
        }
        "left" if takes("tn") => cut(&typed("tn")?, |row, length| match row.number(1) {
            count @ 0.. => 0..count,
            count => 0..length + count,
        })?,
        "right" if takes("tn") => cut(&typed("tn")?, |row, length| match row.number(1) {
            count @ 0.. => length - count..length,
            count => -count..length,
        })?,
        "[]" if takes("tn") => cut(&typed("tn")?, |row, length| {
            index(row.number(1), length as usize).map_or(0..0, |at| at as i128..at as i128 + 1)
        })?,
        "[:]" if takes("tnn") => {
            cut(&typed("tnn")?, |row, length| slice(row.number(1), row.number(2), length))?
        }
        "||" if is_printable => {
            map(&cast_all(arguments, &Utf8)?, |row| [row.text(0), row.text(1)].concat())?
        }
        "concat" if is_printable && !arguments.is_empty() => {
            each::<LargeStringArray, _>(&cast_all(arguments, &Utf8)?, Utf8, |row| {
                Some(row.texts().flatten().collect::<String>())
            })?
        }
        "concat_ws" if is_printable && arguments.len() > 1 => {
            each::<LargeStringArray, _>(&cast_all(arguments, &Utf8)?, Utf8, |row| {
                Some(row.texts().skip(1).flatten().collect::<Vec<_>>().join(row.texts().next()??))
            })?
        }
        _ => return Ok(None),
    }))
}

/// DuckDB maps each character to one.
fn upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    match (upper.next(), upper.next()) {
        (Some(only), None) => only,
        _ if character == 'ß' => 'ẞ',
        _ => character,
    }
}

/// The offset of element `number`, which counts from 1, or from the end if it is negative.
pub(super) fn index(number: i128, length: usize) -> Option<usize> {
    let offset = number + if number < 0 { length as i128 } else { -1 };
    usize::try_from(offset).ok().filter(|&offset| offset < length)
}

/// The offsets from element `first` to element `last`. They may lie outside `0..length`.
pub(super) fn slice(first: i128, last: i128, length: i128) -> Range<i128> {
    first + if first < 0 { length } else { -1 }..last + if last < 0 { length + 1 } else { 0 }
}

/// The part of `offsets` that lies in `0..length`.
pub(super) fn clamped(offsets: Range<i128>, length: usize) -> Range<usize> {
    let start = offsets.start.clamp(0, length as i128);
    start as usize..offsets.end.clamp(start, length as i128) as usize
}

/// One row of a function's arguments.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    arrays: &'a [ArrayRef],
    row: usize,
}

impl<'a> Row<'a> {
    pub fn text(self, at: usize) -> &'a str {
        self.arrays[at].as_string::<i32>().value(place(&self.arrays[at], self.row))
    }

    fn number(self, at: usize) -> i128 {
        self.arrays[at].as_primitive::<Int64Type>().value(place(&self.arrays[at], self.row)).into()
    }

    fn is_valid(self, at: usize) -> bool {
        self.arrays[at].is_valid(place(&self.arrays[at], self.row))
    }

    fn is_complete(self) -> bool {
        (0..self.arrays.len()).all(|at| self.is_valid(at))
    }

    fn texts(self) -> impl Iterator<Item = Option<&'a str>> {
        (0..self.arrays.len()).map(move |at| self.is_valid(at).then(|| self.text(at)))
    }
}

fn each<A: FromIterator<Option<T>> + Array + 'static, T>(
    terms: &[Term],
    data_type: DataType,
    function: impl Fn(Row) -> Option<T> + Send + Sync + 'static,
) -> Result<Term> {
    Term::apply(terms, data_type, move |arrays| {
        Ok(Arc::new((0..rows(arrays)).map(|row| function(Row { arrays, row })).collect::<A>()))
    })
}

/// A text for each row that has no NULL.
pub(super) fn map(
    terms: &[Term],
    function: impl Fn(Row) -> String + Send + Sync + 'static,
) -> Result<Term> {
    each::<LargeStringArray, _>(terms, Utf8, move |row| row.is_complete().then(|| function(row)))
}

fn count(terms: &[Term], function: fn(Row) -> usize) -> Result<Term> {
    each::<Int64Array, _>(terms, Int64, move |row| row.is_complete().then(|| function(row) as i64))
}

/// The characters of the first argument at the offsets that `part` gives for their number.
fn cut(terms: &[Term], part: fn(Row, i128) -> Range<i128>) -> Result<Term> {
    map(terms, move |row| {
        let length = row.text(0).chars().count();
        let part = clamped(part(row, length as i128), length);
        row.text(0).chars().skip(part.start).take(part.len()).collect()
    })
}
