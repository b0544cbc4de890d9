//! Which Arrow type stands for each of a member's types in DuckDB.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

const EXTENSION_NAME: &str = "ARROW:extension:name";

/// The longest ARRAY that DuckDB's SQL can declare.
const MAX_ARRAY_LENGTH: i32 = 100_000;

/// The most digits that a DECIMAL has.
const MAX_DECIMAL_DIGITS: i16 = 38;

/// The field that DuckDB is given for `source`, or the reason that there is none.
pub fn shown(source: &Field, name: &str) -> Result<FieldRef, String> {
    let extension = source.metadata().get(EXTENSION_NAME).map(String::as_str);
    let data_type = shown_type(source.data_type(), extension)?;
    // Other extension types, such as tensors, are shown as what they are stored as.
    let understood = extension.filter(|extension| match &data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => *extension == "arrow.json",
        DataType::FixedSizeBinary(16) => *extension == "arrow.uuid",
        _ => false,
    });
    let metadata = understood.map(|extension| (EXTENSION_NAME.to_string(), extension.to_string()));
    Ok(Arc::new(Field::new(name, data_type, true).with_metadata(HashMap::from_iter(metadata))))
}

fn shown_type(source: &DataType, extension: Option<&str>) -> Result<DataType, String> {
    use DataType::*;
    let item = |field: &Field| shown(field, "item");
    Ok(match source {
        Float16 => Float32,
        FixedSizeBinary(2) if extension == Some("lance.bfloat16") => Float32,
        // This is what DuckDB makes of an untyped NULL when it has to store one.
        Null => Int32,
        // An INTERVAL stops at microseconds.
        Duration(TimeUnit::Nanosecond) => Int64,
        Date64 => Date32,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => decimal(i16::from(*digits), i16::from(*scale)),
        // DuckDB would convert the whole dictionary again for every chunk.
        Dictionary(_, values) => shown_type(values, extension)?,
        FixedSizeList(field, length @ 1..=MAX_ARRAY_LENGTH) => FixedSizeList(item(field)?, *length),
        List(field) => List(item(field)?),
        LargeList(field) | FixedSizeList(field, _) => LargeList(item(field)?),
        Struct(fields) if fields.is_empty() => return Err("a STRUCT needs a field".to_string()),
        Struct(fields) => {
            let named = fields.iter().zip(distinct_names(fields));
            Struct(named.map(|(field, name)| shown(field, &name)).collect::<Result<_, _>>()?)
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                let key = Arc::unwrap_or_clone(shown(&pair[0], "key")?).with_nullable(false);
                let pair = [Arc::new(key), shown(&pair[1], "value")?];
                Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            _ => return Err("a map's entries must be pairs".to_string()),
        },
        Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) => {
            return Err("this layout is not supported".to_string());
        }
        plain => plain.clone(),
    })
}

/// A DECIMAL that holds every value of the given one, or else text.
fn decimal(digits: i16, scale: i16) -> DataType {
    let (digits, scale) = if scale < 0 { (digits - scale, 0) } else { (digits.max(scale), scale) };
    if digits > MAX_DECIMAL_DIGITS {
        return DataType::Utf8;
    }
    DataType::Decimal128(digits as u8, scale as i8)
}

/// The names of `fields`, changed where DuckDB could not tell them apart: it ignores case.
/// The first of a kind keeps its name, and the others get a suffix that no field has.
pub fn distinct_names(fields: &Fields) -> Vec<String> {
    let mut reserved: HashSet<_> = fields.iter().map(|f| f.name().to_ascii_lowercase()).collect();
    let mut seen = HashSet::new();
    let distinct = |field: &FieldRef| {
        let name = field.name().replace('\0', "\\0");
        if !name.is_empty() && seen.insert(name.to_ascii_lowercase()) {
            return name;
        }
        let mut candidates = (1..).map(|suffix| format!("{name}_{suffix}"));
        candidates
            .find(|candidate| reserved.insert(candidate.to_ascii_lowercase()))
            .unwrap_or_default()
    };
    fields.iter().map(distinct).collect()
}
