//! JSON messages. A JSON Schema may be missing, partial or wrong, so the columns come from the
//! schema and from every message, and no key is dropped.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lance_group_import::json::{self, Json};

use super::column::{Column, Fuel, Kind, Scalar};
use super::{Extent, Problem, Schema, check_size};
use crate::limits;

/// A JSON Schema takes two levels for each level of its type.
const DEPTH: usize = 2 * limits::DEPTH + 2;

/// The largest integer that a float holds exactly, along with all below it.
const EXACT_IN_FLOAT: u128 = 1 << 53;

/// The narrowest type that holds all the JSON messages seen so far.
#[derive(Clone, Debug, Default)]
pub struct JsonShape {
    root: Shape,
    fields: usize,
}

#[derive(Clone, Debug, Default)]
enum Shape {
    /// Nothing but nulls so far.
    #[default]
    Unknown,
    Bool,
    Number(Numbers),
    Text,
    Base64,
    List(Box<Shape>),
    Object(BTreeMap<String, Shape>),
    /// Values of several shapes, which are kept as JSON text.
    Mixed,
}

/// What sorts of number there are.
#[derive(Clone, Copy, Debug, Default)]
struct Numbers {
    float: bool,
    negative: bool,
    beyond_float: bool,
    beyond_signed: bool,
}

impl Numbers {
    /// The type that changes none of them.
    fn scalar(self) -> Option<Scalar> {
        match self {
            Self { float: true, beyond_float, .. } => (!beyond_float).then_some(Scalar::F64),
            Self { beyond_signed: true, negative, .. } => (!negative).then_some(Scalar::U64),
            _ => Some(Scalar::I64),
        }
    }
}

impl JsonShape {
    /// What `schema` declares, as far as it can be read.
    pub fn declared(schema: &Schema) -> Self {
        let mut extent = Extent::default();
        let declared = check_size(schema).ok().and_then(|()| parse(&schema.data).ok());
        match declared.and_then(|it| Shape::declared(&it, 1, &mut extent).ok()) {
            Some(root) => Self { root, fields: extent.0 },
            None => Self::default(),
        }
    }

    /// Whether `message` is JSON at all.
    pub fn is_json(message: &[u8]) -> bool {
        parse(message).is_ok()
    }

    /// Widens the type to hold `message`.
    pub fn observe(&mut self, message: &[u8]) -> Result<(), Problem> {
        let mut extent = Extent(self.fields);
        let outcome = self.root.observe(&parse(message)?, 1, &mut extent);
        self.fields = extent.0;
        outcome
    }

    /// Messages that are not objects go into the one column `value`.
    pub(super) fn row_kind(&self) -> Kind {
        match &self.root {
            Shape::Object(fields) => Kind::Struct(kinds(fields)),
            other => Kind::Struct(vec![("value".into(), other.kind())]),
        }
    }

    pub(super) fn read(
        &self,
        data: &[u8],
        root: &mut Column,
        fuel: &mut Fuel,
    ) -> Result<(), Problem> {
        let (message, columns) = (parse(data)?, root.push_struct());
        match &self.root {
            Shape::Object(fields) => push_fields(fields, &entries(&message), columns, fuel),
            other => other.push(&message, &mut columns[0], fuel),
        }
    }
}

fn parse(data: &[u8]) -> Result<Json<'_>, Problem> {
    if data.len() > limits::JSON_BYTES {
        return Err(format!("it is over the limit of {} bytes of JSON", limits::JSON_BYTES));
    }
    Json::parse(str::from_utf8(data).or(Err("it is not UTF-8"))?, DEPTH - 1)
        .map_err(|at| format!("it is not JSON, or nests over {DEPTH} levels, at byte {at}"))
}

/// What a [`Json`] stands for. Of a key that comes twice, the last value counts.
enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
    List(&'a [Json<'a>]),
    Object(Entries<'a>),
}

type Entries<'a> = BTreeMap<&'a str, &'a Json<'a>>;

impl<'a> Value<'a> {
    fn of(json: &'a Json<'a>) -> Self {
        match &json.kind {
            json::Kind::Null => Self::Null,
            json::Kind::Word if matches!(json.raw, "true" | "false") => {
                Self::Bool(json.raw == "true")
            }
            json::Kind::Word => {
                let float = |_| Self::Float(json.raw.parse().unwrap_or(f64::NAN));
                json.raw.parse().map_or_else(float, Self::Integer)
            }
            json::Kind::String(text) => Self::Text(text),
            json::Kind::List(items) => Self::List(items),
            json::Kind::Object(_) => Self::Object(entries(json)),
        }
    }
}

/// The entries of an object; none for any other value.
fn entries<'a>(json: &'a Json<'a>) -> Entries<'a> {
    let json::Kind::Object(entries) = &json.kind else { return Entries::new() };
    entries.iter().map(|(key, value)| (key.as_ref(), value)).collect()
}

fn kinds(fields: &BTreeMap<String, Shape>) -> Vec<(String, Kind)> {
    fields.iter().map(|(name, shape)| (name.clone(), shape.kind())).collect()
}

fn push_fields(
    fields: &BTreeMap<String, Shape>,
    object: &Entries,
    columns: &mut [Column],
    fuel: &mut Fuel,
) -> Result<(), Problem> {
    let mut fields = fields.iter().zip(columns);
    let get = |name: &str| object.get(name).copied().unwrap_or(Json::NULL);
    fields.try_for_each(|((name, shape), column)| shape.push(get(name), column, fuel))
}

impl Shape {
    fn declared(schema: &Json, depth: usize, extent: &mut Extent) -> Result<Self, Problem> {
        extent.add_field(depth)?;
        let schema = entries(schema);
        let get = |key: &str| schema.get(key).copied().unwrap_or(Json::NULL);
        let types = match Value::of(get("type")) {
            Value::List(types) => types,
            _ => std::slice::from_ref(get("type")),
        };
        Ok(match types.iter().map(Json::text).find(|name| *name != "null") {
            Some("boolean") => Self::Bool,
            Some("integer") => Self::Number(Numbers::default()),
            Some("number") => Self::Number(Numbers { float: true, ..Numbers::default() }),
            Some("string") if get("contentEncoding").text() == "base64" => Self::Base64,
            Some("string") => Self::Text,
            Some("array") => Self::List(Self::declared(get("items"), depth + 1, extent)?.into()),
            Some("object") => {
                let mut fields = BTreeMap::new();
                for (name, field) in entries(get("properties")) {
                    fields.insert(name.to_string(), Self::declared(field, depth + 1, extent)?);
                }
                Self::Object(fields)
            }
            _ => Self::Unknown,
        })
    }

    fn observe(&mut self, value: &Json, depth: usize, extent: &mut Extent) -> Result<(), Problem> {
        let value = Value::of(value);
        if matches!(self, Self::Unknown) {
            *self = match value {
                Value::Null => return Ok(()),
                Value::Bool(_) => Self::Bool,
                Value::Integer(_) | Value::Float(_) => Self::Number(Numbers::default()),
                Value::Text(_) => Self::Text,
                Value::List(_) => {
                    extent.add_field(depth)?;
                    Self::List(Box::default())
                }
                Value::Object(_) => Self::Object(BTreeMap::new()),
            };
        }
        match (&mut *self, &value) {
            (_, Value::Null) | (Self::Bool, Value::Bool(_)) | (Self::Text, Value::Text(_)) => {}
            (Self::Base64, Value::Text(text)) => {
                if BASE64_STANDARD.decode(text).is_err() {
                    *self = Self::Text;
                }
            }
            (Self::Number(seen), Value::Float(_)) => seen.float = true,
            (Self::Number(seen), Value::Integer(number))
                if number.unsigned_abs() <= u128::from(u64::MAX) =>
            {
                seen.negative |= *number < 0;
                seen.beyond_float |= number.unsigned_abs() > EXACT_IN_FLOAT;
                seen.beyond_signed |= i64::try_from(*number).is_err();
            }
            (Self::List(item), Value::List(values)) => {
                values.iter().try_for_each(|value| item.observe(value, depth + 1, extent))?;
            }
            (Self::Object(fields), Value::Object(values)) => {
                for (name, value) in values {
                    if !fields.contains_key(*name) {
                        extent.add_field(depth)?;
                        fields.insert(name.to_string(), Self::Unknown);
                    }
                    if let Some(field) = fields.get_mut(*name) {
                        field.observe(value, depth + 1, extent)?;
                    }
                }
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Bool => Kind::Scalar(Scalar::Bool),
            Self::Number(numbers) => numbers.scalar().map_or(Kind::Text, Kind::Scalar),
            Self::Unknown | Self::Text | Self::Mixed => Kind::Text,
            Self::Base64 => Kind::Bytes,
            Self::List(item) => Kind::List(Box::new(item.kind())),
            Self::Object(fields) => Kind::nested(kinds(fields)),
        }
    }

    fn push(&self, value: &Json, column: &mut Column, fuel: &mut Fuel) -> Result<(), Problem> {
        const UNSEEN: &str = "it differs from the messages that its type was taken from";
        fuel.burn()?;
        let (json, value) = (value, Value::of(value));
        match (self, &value) {
            (_, Value::Null) => column.push_null(fuel)?,
            (Self::Bool, Value::Bool(value)) => column.push_bytes(&[(*value).into()]),
            (Self::Number(numbers), Value::Integer(_) | Value::Float(_)) => {
                column.push_bytes(&match (numbers.scalar(), &value) {
                    (None, _) => return Self::Mixed.push(json, column, fuel),
                    (Some(Scalar::F64), Value::Float(number)) => number.to_ne_bytes(),
                    (Some(Scalar::F64), Value::Integer(number)) => (*number as f64).to_ne_bytes(),
                    // Signed or not, these are the bits.
                    (_, Value::Integer(number)) => (*number as u64).to_ne_bytes(),
                    _ => return Err(UNSEEN.into()),
                });
            }
            (Self::Text, Value::Text(text)) => column.push_bytes(text.as_bytes()),
            (Self::Base64, Value::Text(text)) => {
                column.push_bytes(&BASE64_STANDARD.decode(text).or(Err(UNSEEN))?);
            }
            (Self::List(shape), Value::List(values)) => column
                .push_list(|item| values.iter().try_for_each(|it| shape.push(it, item, fuel)))?,
            (Self::Object(fields), Value::Object(_)) if fields.is_empty() => {
                column.push_bytes(&[1])
            }
            (Self::Object(fields), Value::Object(entries)) => {
                push_fields(fields, entries, column.push_struct(), fuel)?;
            }
            (Self::Mixed, _) => column.push_bytes(json.raw.as_bytes()),
            _ => return Err(UNSEEN.into()),
        }
        Ok(())
    }
}
