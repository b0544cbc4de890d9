//! The types that are stored, and their SQL names: what `types` takes, and what messages show.

use arrow::datatypes::{DataType, Field, TimeUnit};

use crate::json::MAX_DEPTH;
use crate::values::target::TextKind;
use crate::{conform, plan};

/// The longest ARRAY that DuckDB's SQL can declare.
const MAX_ARRAY_LENGTH: i32 = 100_000;

/// Each type without parameters, and its names, of which the first is shown.
fn plain_types() -> [(DataType, &'static str); 25] {
    use DataType::*;
    use TimeUnit::*;
    [
        (Boolean, "BOOLEAN,BOOL,LOGICAL"),
        (Int8, "TINYINT,INT1"),
        (Int16, "SMALLINT,INT2,INT16,SHORT"),
        (Int32, "INTEGER,INT,INT4,INT32,SIGNED,INTEGRAL"),
        (Int64, "BIGINT,INT8,INT64,LONG,OID"),
        (UInt8, "UTINYINT,UINT8"),
        (UInt16, "USMALLINT,UINT16"),
        (UInt32, "UINTEGER,UINT32"),
        (UInt64, "UBIGINT,UINT64"),
        (Decimal128(38, 0), "HUGEINT,INT128,UHUGEINT,UINT128"),
        (Decimal128(18, 3), "DECIMAL,DEC,NUMERIC"),
        (Float32, "FLOAT,FLOAT4,REAL"),
        (Float64, "DOUBLE,FLOAT8,DOUBLE PRECISION"),
        (
            Utf8,
            "VARCHAR,TEXT,STRING,CHAR,BPCHAR,NVARCHAR,CHARACTER,CHARACTER VARYING,UUID,GUID,JSON",
        ),
        (Binary, "BLOB,BYTEA,BINARY,VARBINARY"),
        (Date32, "DATE"),
        (Time64(Microsecond), "TIME,TIME WITHOUT TIME ZONE"),
        (Time64(Nanosecond), "TIME_NS"),
        (Timestamp(Second, None), "TIMESTAMP_S"),
        (Timestamp(Millisecond, None), "TIMESTAMP_MS"),
        (
            Timestamp(Microsecond, None),
            "TIMESTAMP,TIMESTAMP_US,DATETIME,TIMESTAMP WITHOUT TIME ZONE",
        ),
        (Timestamp(Nanosecond, None), "TIMESTAMP_NS"),
        (Timestamp(Microsecond, Some("UTC".into())), "TIMESTAMPTZ,TIMESTAMP WITH TIME ZONE"),
        (Timestamp(Nanosecond, Some("UTC".into())), "TIMESTAMPTZ_NS"),
        (Duration(Microsecond), "INTERVAL"),
    ]
}

/// The SQL name of `data_type`, or Arrow's if it has none.
pub fn name(data_type: &DataType) -> String {
    match data_type {
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision},{scale})"),
        DataType::List(item) => format!("{}[]", name(item.data_type())),
        DataType::FixedSizeList(item, length) => format!("{}[{length}]", name(item.data_type())),
        DataType::Struct(fields) => {
            let field = |it: &Field| {
                format!("\"{}\" {}", it.name().replace('"', "\"\""), name(it.data_type()))
            };
            format!("STRUCT({})", fields.iter().map(|it| field(it)).collect::<Vec<_>>().join(", "))
        }
        _ => {
            let known = plain_types().into_iter().find(|(plain, _)| plain == data_type);
            let known = known.and_then(|(_, names)| names.split(',').next());
            known.map_or_else(|| data_type.to_string(), str::to_string)
        }
    }
}

/// The type that stores the SQL type `text` and, if that is text, which values it takes.
pub fn parse(text: &str) -> Option<(DataType, TextKind)> {
    let mut rest = Rest(text);
    rest.data_type(0).filter(|_| rest.0.trim().is_empty())
}

/// `field` as Lance can store it. Of its metadata, a unit and a tensor's shape are kept.
pub fn stored_field(field: &Field) -> Field {
    let is_tensor = field.extension_type_name() == Some("arrow.fixed_shape_tensor");
    let mut metadata = field.metadata().clone();
    metadata
        .retain(|key, _| key == plan::UNIT || (is_tensor && key.starts_with("ARROW:extension:")));
    Field::new(field.name(), stored_type(field.data_type()), true).with_metadata(metadata)
}

fn stored_type(data_type: &DataType) -> DataType {
    use DataType::*;
    let item = |field: &Field| stored_field(field).with_name("item");
    match data_type {
        // Each batch may have a dictionary of its own, and together they may outgrow the indices.
        Dictionary(_, values) => stored_type(values),
        Utf8View => Utf8,
        BinaryView => Binary,
        Date64 => Date32,
        Interval(_) => Duration(TimeUnit::Microsecond),
        Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(*digits, *scale),
        List(field) | ListView(field) | LargeListView(field) => List(item(field).into()),
        LargeList(field) => LargeList(item(field).into()),
        FixedSizeList(field, length) => list_of(item(field), Some(*length)),
        Struct(fields) => Struct(fields.iter().map(|field| stored_field(field)).collect()),
        Map(entries, _) => match conform::children(entries.data_type()) {
            [key, value] => map_of(stored_type(key.data_type()), stored_type(value.data_type())),
            _ => data_type.clone(),
        },
        plain => plain.clone(),
    }
}

/// A list of `item`, of `length` if there is one and Lance can store such items that way.
fn list_of(item: Field, length: Option<i32>) -> DataType {
    let is_flat = |it: &DataType| {
        it.is_primitive() || matches!(it, DataType::Boolean | DataType::FixedSizeList(..))
    };
    match length.filter(|length| *length > 0 && is_flat(item.data_type())) {
        Some(length) => DataType::FixedSizeList(item.into(), length),
        None => DataType::List(item.into()),
    }
}

/// A map from `key` to `value`.
fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Field::new_struct("entries", pair, false).into(), false)
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn eat(&mut self, mark: char) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(mark)?;
        Some(())
    }

    fn word(&mut self) -> Option<String> {
        let text = self.0.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        self.0 = &text[end..];
        (end > 0).then(|| text[..end].to_string())
    }

    fn number(&mut self) -> Option<i32> {
        self.word()?.parse().ok()
    }

    /// The text between two `quote`s, in which a doubled one stands for itself.
    fn quoted(&mut self, quote: char) -> Option<String> {
        self.eat(quote)?;
        let mut text = String::new();
        loop {
            let (part, rest) = self.0.split_once(quote)?;
            text.push_str(part);
            self.0 = rest;
            let Some(rest) = rest.strip_prefix(quote) else { return Some(text) };
            text.push(quote);
            self.0 = rest;
        }
    }

    /// The items in parentheses; none if no parenthesis follows.
    fn arguments<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.eat(if items.is_empty() { '(' } else { ',' }).is_some() {
            items.push(item(self)?);
        }
        (items.is_empty() || self.eat(')').is_some()).then_some(items)
    }

    fn data_type(&mut self, mut depth: usize) -> Option<(DataType, TextKind)> {
        (depth <= MAX_DEPTH).then_some(())?;
        let name = std::iter::from_fn(|| self.word()).collect::<Vec<_>>().join(" ").to_uppercase();
        if let Some(item) = name.strip_suffix(" ARRAY") {
            return Some((DataType::new_list(plain(item, &[])?, true), TextKind::Any));
        }
        let mut kind = match name.as_str() {
            "UUID" | "GUID" => TextKind::Uuid,
            "JSON" => TextKind::Json,
            "ENUM" => TextKind::OneOf(self.arguments(|rest| rest.quoted('\''))?),
            _ => TextKind::Any,
        };
        let mut data_type = match name.as_str() {
            "ENUM" => DataType::Utf8,
            "STRUCT" | "ROW" => {
                let fields = self.arguments(|rest| {
                    let name = rest.quoted('"').or_else(|| rest.word())?;
                    Some(Field::new(name, rest.data_type(depth + 1)?.0, true))
                })?;
                (!fields.is_empty()).then(|| DataType::Struct(fields.into()))?
            }
            "MAP" => {
                let pair = self.arguments(|rest| Some(rest.data_type(depth + 1)?.0))?;
                let [key, value] = <[DataType; 2]>::try_from(pair).ok()?;
                map_of(key, value)
            }
            _ => plain(&name, &self.arguments(Self::number)?)?,
        };
        while self.eat('[').is_some() {
            let length =
                if self.0.trim_start().starts_with(']') { None } else { Some(self.number()?) };
            depth += 1;
            self.eat(']').filter(|()| depth <= MAX_DEPTH && length <= Some(MAX_ARRAY_LENGTH))?;
            (data_type, kind) =
                (list_of(Field::new_list_field(data_type, true), length), TextKind::Any);
        }
        Some((data_type, kind))
    }
}

/// A type that is not nested, with the numbers in parentheses after its name.
fn plain(name: &str, numbers: &[i32]) -> Option<DataType> {
    use DataType::*;
    let is_named = |(_, names): &(DataType, &str)| names.split(',').any(|known| known == name);
    Some(match (plain_types().into_iter().find(is_named)?.0, numbers) {
        (plain, []) | (plain @ Utf8, [_]) => plain,
        (Decimal128(18, _), &[precision @ 1..=38]) => Decimal128(precision as u8, 0),
        (Decimal128(18, _), &[precision @ 1..=38, scale]) if scale <= precision => {
            Decimal128(precision as u8, scale as i8)
        }
        (Float32, [1..=24]) => Float32,
        (Float32, [25..=53]) => Float64,
        (Timestamp(_, None), [0]) => Timestamp(TimeUnit::Second, None),
        (Timestamp(_, None), [1..=3]) => Timestamp(TimeUnit::Millisecond, None),
        (Timestamp(_, None), [4..=6]) => Timestamp(TimeUnit::Microsecond, None),
        (Timestamp(_, None), [7..=9]) => Timestamp(TimeUnit::Nanosecond, None),
        _ => return None,
    })
}
