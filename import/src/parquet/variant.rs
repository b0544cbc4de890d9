//! Parquet's VARIANT as JSON text.
//!
//! A value is in the binary encoding (`value`), in ordinary columns (`typed_value`), or for an
//! object partly in each. The `metadata` of a row holds the keys that its binary objects refer to.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, StringArray, StructArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::display::array_value_to_string;

use crate::conform;

/// How deep lists and objects may nest.
const MAX_DEPTH: usize = 128;

/// Each of `variants` as JSON, or the reason that there is none.
pub fn to_json(variants: &StructArray) -> Result<ArrayRef, String> {
    let texts = (0..variants.len()).map(|row| {
        let Some(metadata) = bytes(variants, "metadata", row) else { return Ok(None) };
        let json = Reader { metadata, unread: 0 }.shredded(variants, row);
        let json = json.ok_or(format!("a VARIANT is damaged or has over {MAX_DEPTH} levels"))?;
        Ok(json.map(Value::text).filter(|json| json != "null"))
    });
    Ok(Arc::new(texts.collect::<Result<StringArray, String>>()?))
}

fn bytes<'a>(group: &'a StructArray, name: &str, row: usize) -> Option<&'a [u8]> {
    let column = group.column_by_name(name).filter(|it| group.is_valid(row) && it.is_valid(row))?;
    let small = column.as_binary_opt::<i32>().map(|it| it.value(row));
    let large = || column.as_binary_opt::<i64>().map(|it| it.value(row));
    small.or_else(large).or_else(|| column.as_binary_view_opt().map(|it| it.value(row)))
}

/// JSON text, or the text of each entry of an object that may still get more.
enum Value {
    Text(String),
    Object(BTreeMap<String, String>),
}

impl Value {
    fn list(items: &[String]) -> Self {
        Self::Text(format!("[{}]", items.join(",")))
    }

    fn text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}:{value}", string(key)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
        }
    }
}

/// Reads one row. Its methods give `None` for damage.
struct Reader<'a> {
    metadata: &'a [u8],
    /// How many bytes of the binary value are left. In a damaged one, many items could share the
    /// same bytes, and the text would grow without bound.
    unread: usize,
}

impl Reader<'_> {
    /// The value in a group of `value` and `typed_value`, if either has one.
    fn shredded(&mut self, group: &StructArray, row: usize) -> Option<Option<Value>> {
        let binary = match bytes(group, "value", row) {
            Some(value) => {
                self.unread = value.len();
                Some(self.binary(value, 0)?)
            }
            None => None,
        };
        let typed = group
            .column_by_name("typed_value")
            .filter(|it| group.is_valid(row) && it.is_valid(row));
        let Some(typed) = typed else { return Some(binary) };
        Some(Some(if let Some(fields) = typed.as_struct_opt() {
            let mut entries =
                if let Some(Value::Object(rest)) = binary { rest } else { BTreeMap::new() };
            for (field, column) in fields.fields().iter().zip(fields.columns()) {
                let value = self.shredded(column.as_struct_opt()?, row)?;
                entries.extend(value.map(|value| (field.name().clone(), value.text())));
            }
            Value::Object(entries)
        } else if let Some(lists) = typed.as_list_opt::<i32>() {
            let (list, mut items) = (lists.value(row), Vec::new());
            for at in 0..list.len() {
                items.push(
                    self.shredded(list.as_struct_opt()?, at)?.map_or("null".into(), Value::text),
                );
            }
            Value::list(&items)
        } else {
            Value::Text(scalar(&typed.slice(row, 1))?)
        }))
    }

    fn binary(&mut self, value: &[u8], depth: usize) -> Option<Value> {
        let (first, rest) = value.split_first().filter(|_| depth <= MAX_DEPTH)?;
        let (kind, header) = (first & 3, usize::from(first >> 2));
        if kind < 2 {
            let (text, length) = primitive(kind, header, rest)?;
            self.unread = self.unread.checked_sub(1 + length)?;
            return Some(Value::Text(text));
        }
        let is_object = kind == 2;
        let (is_large, id_bytes) =
            if is_object { (header >> 4, (header >> 2 & 3) + 1) } else { (header >> 2, 0) };
        let (count_bytes, offset_bytes) = (if is_large & 1 == 1 { 4 } else { 1 }, (header & 3) + 1);
        let count = number(rest, 0, count_bytes)?;
        let (ids, rest) = rest[count_bytes..].split_at_checked(count * id_bytes)?;
        let (offsets, values) = rest.split_at_checked((count + 1) * offset_bytes)?;
        self.unread = self.unread.checked_sub(ids.len() + offsets.len())?;
        let items = (0..count).map(|at| {
            Some(self.binary(values.get(number(offsets, at, offset_bytes)?..)?, depth + 1)?.text())
        });
        let items = items.collect::<Option<Vec<_>>>()?;
        if !is_object {
            return Some(Value::list(&items));
        }
        let entry = |(at, item)| Some((self.key(number(ids, at, id_bytes)?)?, item));
        items.into_iter().enumerate().map(entry).collect::<Option<_>>().map(Value::Object)
    }

    fn key(&self, id: usize) -> Option<String> {
        let (header, rest) = self.metadata.split_first()?;
        let width = usize::from(header >> 6) + 1;
        let count = number(rest, 0, width).filter(|count| id < *count)?;
        let range = number(rest, id + 1, width)?..number(rest, id + 2, width)?;
        String::from_utf8(rest.get((count + 2) * width..)?.get(range)?.to_vec()).ok()
    }
}

/// The little-endian number at position `at` among numbers of `width` bytes.
fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let bytes = bytes.get(at * width..(at + 1) * width)?;
    Some(bytes.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

/// The JSON of a binary value that is not nested, and how many of `bytes` it takes.
fn primitive(kind: u8, header: usize, bytes: &[u8]) -> Option<(String, usize)> {
    use DataType::*;
    use TimeUnit::{Microsecond, Nanosecond};
    let text = |bytes: &[u8]| str::from_utf8(bytes).ok().map(string);
    let scale = || bytes.first().filter(|scale| **scale <= 38).map(|scale| *scale as i8);
    let data_type = match header {
        length if kind == 1 => return Some((text(bytes.get(..length)?)?, length)),
        0..=2 => return Some((["null", "true", "false"][header].to_string(), 0)),
        3..=7 => [Int8, Int16, Int32, Int64, Float64][header - 3].clone(),
        8 => Decimal32(9, scale()?),
        9 => Decimal64(18, scale()?),
        10 => Decimal128(38, scale()?),
        11 => Date32,
        12 | 13 => Timestamp(Microsecond, (header == 12).then(|| "+00:00".into())),
        14 => Float32,
        15 | 16 => {
            let content = bytes.get(4..4 + number(bytes, 0, 4)?)?;
            return Some((
                if header == 15 { blob(content) } else { text(content)? },
                4 + content.len(),
            ));
        }
        17 => Time64(Microsecond),
        18 | 19 => Timestamp(Nanosecond, (header == 18).then(|| "+00:00".into())),
        20 => return Some((format!("\"{}\"", uuid::Uuid::from_slice(bytes.get(..16)?).ok()?), 16)),
        _ => return None,
    };
    let start = usize::from((8..=10).contains(&header));
    let end = start + data_type.primitive_width()?;
    let value = Buffer::from_slice_ref(bytes.get(start..end)?);
    let array = ArrayData::builder(data_type).len(1).add_buffer(value).build().ok()?;
    Some((scalar(&make_array(array))?, end))
}

/// The JSON of the one value in `array`. What JSON has no type for is spelled as DuckDB does.
fn scalar(array: &ArrayRef) -> Option<String> {
    let shown = |array: &ArrayRef| array_value_to_string(array, 0).ok();
    let time = |array: &ArrayRef| {
        let text = shown(array)?.replace('T', " ");
        Some(if text.contains('.') { text.trim_end_matches('0').to_string() } else { text })
    };
    Some(match array.data_type() {
        DataType::Timestamp(unit, Some(_)) => {
            let in_utc = conform::relabel(array, &DataType::Timestamp(*unit, None), &[]).ok()?;
            string(&format!("{}+00", time(&in_utc)?))
        }
        other if other.is_temporal() => string(&time(array)?),
        DataType::Binary => blob(array.as_binary::<i32>().value(0)),
        DataType::Null | DataType::Boolean => {
            Some(shown(array)?).filter(|it| !it.is_empty()).unwrap_or("null".into())
        }
        other if other.is_numeric() => shown(array)?.replace("inf", "Infinity"),
        _ => string(&shown(array)?),
    })
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn blob(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b' '..=b'~' if !b"\\'\"".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02X}"),
    });
    string(&escaped.collect::<String>())
}
