//! Lists, maps and the fields of computed structs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DynComparator, Int32Array, Int64Array, LargeListArray,
    UInt64Array, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, is_null, nullif, take};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Fields, Int64Type};

use super::cast::{aligned, cast, cast_all, convert, unified};
use super::compare::order;
use super::term::{Term, conform, place, rows};
use super::types::{self, canonical, element, list_of};
use super::{exact, library, logic, text, unsupported};
use crate::{Error, Result};

pub(super) fn call(name: &str, arguments: &[Term]) -> Result<Option<Term>> {
    if matches!(name, "list_value" | "make_array" | "make_list") {
        return list(arguments).map(Some);
    }
    let Some((first, rest)) = arguments.split_first() else { return Ok(None) };
    let own = match (&first.data_type, name, rest) {
        (Struct(fields), "[]" | "struct_extract", [name]) => {
            return name.as_text().map(|name| field(first, fields, name)).transpose();
        }
        (Map(entries, _), "[]", [key]) => return entry(first, entries, key),
        (Map(..), "cardinality", []) => return length(first).map(Some),
        (other, ..) => element(other),
    };
    let Some(own) = own else { return Ok(None) };
    // DuckDB has these functions under both prefixes.
    let short = name.strip_prefix("list_").or(name.strip_prefix("array_"));
    let are_whole = rest.iter().all(Term::is_whole);
    let with_numbers = || Result::<_>::Ok([vec![first.clone()], cast_all(rest, &Int64)?].concat());
    Ok(Some(match (short.unwrap_or(name), rest) {
        ("length" | "len" | "cardinality", []) => length(first)?,
        ("length", [dimension]) if exact::constant(dimension) == Some(1) => length(first)?,
        ("[]" | "extract" | "element", [_]) if are_whole => {
            Term::apply(&with_numbers()?, own, |arrays| {
                let lists = Lists::of(&arrays[0])?;
                let places = (0..rows(arrays)).map(|row| {
                    let range = lists.range(row)?;
                    Some((range.start + text::index(number(&arrays[1], row)?, range.len())?) as u64)
                });
                Ok(take(&lists.values, &places.collect::<UInt64Array>(), None)?)
            })?
        }
        ("[:]" | "slice", [_, _]) if are_whole => {
            Term::apply(&with_numbers()?, list_of(own), slice)?
        }
        ("contains" | "has", [value]) => {
            search::<BooleanArray, _>(first, &own, value, Boolean, |search, list, value| {
                (search.is_valid(value) || list.is_empty())
                    .then(|| search.find(list, value).is_some())
            })?
        }
        (_, [value]) if name.ends_with(" ANY") => {
            // For an element below the value, equal to it and above it, whether it counts.
            let counts = ['>', '=', '<'].map(|sign| name.contains(sign));
            // A list that is NULL counts as empty.
            let first = logic::coalesce(&[first.clone(), list(&[])?])?;
            search::<BooleanArray, _>(&first, &own, value, Boolean, move |search, list, value| {
                let is_known = |at: usize| search.is_valid(value) && search.has(at);
                let passes = |at: usize| counts[((search.order)(at, value) as i8 + 1) as usize];
                let is_found = list.clone().any(|at| is_known(at) && passes(at));
                (is_found || list.clone().all(is_known)).then_some(is_found)
            })?
        }
        ("||", [other]) if element(&other.data_type).is_some() => {
            let has_null = logic::any(&[logic::is_null(first)?, logic::is_null(other)?])?;
            logic::case(&[
                has_null,
                Term::null(&Null),
                library::planned("array_concat", arguments)?,
            ])?
        }
        ("position" | "indexof", [value]) if short.is_some() => {
            search::<Int32Array, _>(first, &own, value, Int32, |search, list, value| {
                Some((search.find(list.clone(), value)? - list.start + 1) as i32)
            })?
        }
        ("has_any" | "has_all", [other]) if element(&other.data_type).is_some() => {
            overlap(first, other, name.ends_with("all"))?
        }
        _ => return Ok(None),
    }))
}

/// The lists or maps of an array of any kind, with the elements that they hold between them.
pub(super) struct Lists {
    offsets: Vec<i64>,
    nulls: Option<NullBuffer>,
    values: ArrayRef,
}

impl Lists {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let widened = |offsets: &[i32]| offsets.iter().map(|&it| i64::from(it)).collect();
        let (mut offsets, values): (Vec<i64>, ArrayRef) = match array.data_type() {
            List(_) => {
                (widened(array.as_list::<i32>().offsets()), array.as_list::<i32>().values().clone())
            }
            LargeList(_) => {
                (array.as_list::<i64>().offsets().to_vec(), array.as_list::<i64>().values().clone())
            }
            FixedSizeList(_, size) => (
                (0..=array.len() as i64).map(|row| row * i64::from(*size)).collect(),
                array.as_fixed_size_list().values().clone(),
            ),
            Map(..) => {
                (widened(array.as_map().offsets()), Arc::new(array.as_map().entries().clone()))
            }
            other => return Err(Error::Internal(format!("{other} is not a list"))),
        };
        let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
        offsets.iter_mut().for_each(|offset| *offset -= start);
        let values = values.slice(start as usize, (end - start) as usize);
        Ok(Self { offsets, nulls: array.nulls().cloned(), values })
    }

    pub fn elements(&self) -> Result<ArrayRef> {
        conform(&self.values, &canonical(self.values.data_type()))
    }

    /// Which elements the list of `row` has, unless it is NULL.
    pub fn range(&self, row: usize) -> Option<Range<usize>> {
        let row = if self.offsets.len() == 2 { 0 } else { row };
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    pub fn with_elements(self, elements: ArrayRef) -> Result<ArrayRef> {
        lists(self.offsets, self.nulls, elements)
    }
}

fn lists(offsets: Vec<i64>, nulls: Option<NullBuffer>, elements: ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(LargeListArray::try_new(field, offsets, elements, nulls)?))
}

fn number(array: &ArrayRef, row: usize) -> Option<i128> {
    let row = place(array, row);
    array.is_valid(row).then(|| array.as_primitive::<Int64Type>().value(row).into())
}

/// `[a, b, c]`
fn list(terms: &[Term]) -> Result<Term> {
    let (terms, element) = unified(terms)?;
    let element = types::handed_out(&element);
    if terms.is_empty() {
        let empty = lists(vec![0, 0], None, new_empty_array(&Null))?;
        return Ok(Term::constant(conform(&empty, &list_of(Null))?));
    }
    Term::apply(&cast_all(&terms, &element)?, list_of(element), |arrays| {
        let row = |row| arrays.iter().enumerate().map(move |(at, array)| (at, place(array, row)));
        let picks: Vec<_> = (0..rows(arrays)).flat_map(row).collect();
        let values = interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?;
        let offsets = (0..=rows(arrays)).map(|row| (row * arrays.len()) as i64).collect();
        lists(offsets, None, values)
    })
}

fn length(list: &Term) -> Result<Term> {
    Term::apply(std::slice::from_ref(list), Int64, |arrays| {
        let lists = Lists::of(&arrays[0])?;
        let lengths = (0..rows(arrays)).map(|row| Some(lists.range(row)?.len() as i64));
        Ok(Arc::new(lengths.collect::<Int64Array>()))
    })
}

/// `list[first:last]`
fn slice(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = Lists::of(&arrays[0])?;
    let (mut offsets, mut valid, mut places) = (vec![0], Vec::new(), Vec::new());
    for row in 0..rows(arrays) {
        let part = lists.range(row).zip(number(&arrays[1], row).zip(number(&arrays[2], row)));
        valid.push(part.is_some());
        if let Some((list, (first, last))) = part {
            let part = text::clamped(text::slice(first, last, list.len() as i128), list.len());
            places.extend(part.map(|at| (list.start + at) as u64));
        }
        offsets.push(places.len() as i64);
    }
    let values = take(&lists.values, &UInt64Array::from(places), None)?;
    self::lists(offsets, Some(valid.into()), values)
}

/// Where the field that a user calls `name` is.
pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

fn field(parent: &Term, fields: &Fields, name: &str) -> Result<Term> {
    let missing =
        || Error::not_found("field", name, "the struct", fields.iter().map(|it| it.name()));
    let at = position(fields, name).ok_or_else(missing)?;
    Term::apply(std::slice::from_ref(parent), canonical(fields[at].data_type()), move |arrays| {
        let values = arrays[0].as_struct().column(at);
        Ok(if *values.data_type() == Null {
            values.clone()
        } else {
            nullif(values, &is_null(&arrays[0])?)?
        })
    })
}

/// The elements of lists, and values of their type to look for.
struct Search {
    elements: Option<NullBuffer>,
    values: Option<NullBuffer>,
    order: DynComparator,
}

impl Search {
    fn new(elements: &ArrayRef, values: &ArrayRef) -> Result<Self> {
        let elements = conform(elements, &canonical(elements.data_type()))?;
        let elements = convert(&elements, values.data_type(), false)?;
        let order = order(&elements, values)?;
        Ok(Self { elements: elements.logical_nulls(), values: values.logical_nulls(), order })
    }

    /// Whether the element at that place is not NULL.
    fn has(&self, at: usize) -> bool {
        self.elements.as_ref().is_none_or(|it| it.is_valid(at))
    }

    fn is_valid(&self, value: usize) -> bool {
        self.values.as_ref().is_none_or(|it| it.is_valid(value))
    }

    fn find(&self, mut list: Range<usize>, value: usize) -> Option<usize> {
        list.find(|&at| (self.order)(at, value).is_eq())
    }
}

/// `value` in the type in which it is compared with elements of the type `element`.
fn sought(value: &Term, element: &DataType) -> Result<Term> {
    let (terms, common) = aligned(&[Term::null(element), value.clone()])?;
    if common.is_nested() {
        return Err(unsupported(format!("searching for a value of type {}", types::name(&common))));
    }
    cast(&terms[1], &common)
}

/// What `answer` says of each list that is not NULL and the place of its row's `value`.
fn search<A: FromIterator<Option<T>> + Array + 'static, T: 'static>(
    list: &Term,
    element: &DataType,
    value: &Term,
    data_type: DataType,
    answer: impl Fn(&Search, Range<usize>, usize) -> Option<T> + Send + Sync + 'static,
) -> Result<Term> {
    Term::apply(&[list.clone(), sought(value, element)?], data_type, move |arrays| {
        let lists = Lists::of(&arrays[0])?;
        let search = Search::new(&lists.values, &arrays[1])?;
        let answer = |row| answer(&search, lists.range(row)?, place(&arrays[1], row));
        Ok(Arc::new((0..rows(arrays)).map(answer).collect::<A>()))
    })
}

/// Whether `list` has all, or any, of the elements of `other` that are not NULL.
fn overlap(list: &Term, other: &Term, needs_all: bool) -> Result<Term> {
    let (terms, common) = unified(&[list.clone(), other.clone()])?;
    sought(&Term::null(&Null), &element(&common).unwrap_or(Null))?;
    Term::apply(&terms, Boolean, move |arrays| {
        let (lists, others) = (Lists::of(&arrays[0])?, Lists::of(&arrays[1])?);
        let search = Search::new(&lists.values, &others.elements()?)?;
        let answers = (0..rows(arrays)).map(|row| {
            let list = lists.range(row)?;
            let values = others.range(row)?.filter(|&value| search.is_valid(value));
            let mut found = values.map(|value| search.find(list.clone(), value).is_some());
            Some(if needs_all { found.all(|it| it) } else { found.any(|it| it) })
        });
        Ok(Arc::new(answers.collect::<BooleanArray>()))
    })
}

/// `map[key]`
fn entry(map: &Term, entries: &Field, key: &Term) -> Result<Option<Term>> {
    let Struct(fields) = entries.data_type() else { return Ok(None) };
    let terms = [map.clone(), sought(key, &canonical(fields[0].data_type()))?];
    let term = Term::apply(&terms, canonical(fields[1].data_type()), |arrays| {
        let maps = Lists::of(&arrays[0])?;
        let entries = maps.values.as_struct();
        let search = Search::new(entries.column(0), &arrays[1])?;
        let find = |row| Some(search.find(maps.range(row)?, place(&arrays[1], row))? as u64);
        Ok(take(entries.column(1), &(0..rows(arrays)).map(find).collect::<UInt64Array>(), None)?)
    });
    term.map(Some)
}
