//! JSON messages. A JSON Schema may be missing, partial or wrong, so the columns come from the
//! schema and from every message, and no key is dropped.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::column::{Column, Fuel, Kind, Scalar};
use super::{Extent, Problem, Schema, check_size};
use crate::limits;

/// The largest integer that a float holds exactly, along with all below it.
const EXACT_IN_FLOAT: u64 = 1 << 53;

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
            Shape::Object(fields) => push_fields(fields, &message, columns, fuel),
            other => other.push(&message, &mut columns[0], fuel),
        }
    }
}

fn parse(data: &[u8]) -> Result<Value, Problem> {
    if data.len() > limits::JSON_BYTES {
        return Err(format!("it is over the limit of {} bytes of JSON", limits::JSON_BYTES));
    }
    serde_json::from_slice(data).map_err(|error| format!("it is not JSON ({error})"))
}

fn kinds(fields: &BTreeMap<String, Shape>) -> Vec<(String, Kind)> {
    fields.iter().map(|(name, shape)| (name.clone(), shape.kind())).collect()
}

fn push_fields(
    fields: &BTreeMap<String, Shape>,
    object: &Value,
    columns: &mut [Column],
    fuel: &mut Fuel,
) -> Result<(), Problem> {
    let mut fields = fields.iter().zip(columns);
    fields.try_for_each(|((name, shape), column)| shape.push(&object[name], column, fuel))
}

impl Shape {
    fn declared(schema: &Value, depth: usize, extent: &mut Extent) -> Result<Self, Problem> {
        extent.add_field(depth)?;
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        Ok(match types.iter().filter_map(Value::as_str).find(|name| *name != "null") {
            Some("boolean") => Self::Bool,
            Some("integer") => Self::Number(Numbers::default()),
            Some("number") => Self::Number(Numbers { float: true, ..Numbers::default() }),
            Some("string") if schema["contentEncoding"] == "base64" => Self::Base64,
            Some("string") => Self::Text,
            Some("array") => {
                Self::List(Self::declared(&schema["items"], depth + 1, extent)?.into())
            }
            Some("object") => {
                let mut fields = BTreeMap::new();
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    fields.insert(name.clone(), Self::declared(field, depth + 1, extent)?);
                }
                Self::Object(fields)
            }
            _ => Self::Unknown,
        })
    }

    fn observe(&mut self, value: &Value, depth: usize, extent: &mut Extent) -> Result<(), Problem> {
        if matches!(self, Self::Unknown) {
            *self = match value {
                Value::Null => return Ok(()),
                Value::Bool(_) => Self::Bool,
                Value::Number(_) => Self::Number(Numbers::default()),
                Value::String(_) => Self::Text,
                Value::Array(_) => {
                    extent.add_field(depth)?;
                    Self::List(Box::default())
                }
                Value::Object(_) => Self::Object(BTreeMap::new()),
            };
        }
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Bool, Value::Bool(_)) | (Self::Text, Value::String(_)) => {}
            (Self::Base64, Value::String(text)) => {
                if BASE64_STANDARD.decode(text).is_err() {
                    *self = Self::Text;
                }
            }
            (Self::Number(seen), Value::Number(number)) => {
                let size = number.as_i64().map(i64::unsigned_abs).or(number.as_u64());
                seen.float |= size.is_none();
                seen.negative |= number.as_i64().is_some_and(i64::is_negative);
                seen.beyond_float |= size > Some(EXACT_IN_FLOAT);
                seen.beyond_signed |= size.is_some() && !number.is_i64();
            }
            (Self::List(item), Value::Array(values)) => {
                values.iter().try_for_each(|value| item.observe(value, depth + 1, extent))?;
            }
            (Self::Object(fields), Value::Object(values)) => {
                for (name, value) in values {
                    if !fields.contains_key(name) {
                        extent.add_field(depth)?;
                        fields.insert(name.clone(), Self::Unknown);
                    }
                    if let Some(field) = fields.get_mut(name) {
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

    fn push(&self, value: &Value, column: &mut Column, fuel: &mut Fuel) -> Result<(), Problem> {
        const UNSEEN: &str = "it differs from the messages that its type was taken from";
        fuel.burn()?;
        match (self, value) {
            (_, Value::Null) => column.push_null(fuel)?,
            (Self::Bool, Value::Bool(value)) => column.push_bytes(&[(*value).into()]),
            (Self::Number(numbers), Value::Number(number)) => {
                let bytes = match numbers.scalar() {
                    Some(Scalar::F64) => number.as_f64().map(f64::to_ne_bytes),
                    Some(Scalar::U64) => number.as_u64().map(u64::to_ne_bytes),
                    Some(_) => number.as_i64().map(i64::to_ne_bytes),
                    None => return Self::Mixed.push(value, column, fuel),
                };
                column.push_bytes(&bytes.ok_or(UNSEEN)?);
            }
            (Self::Text, Value::String(text)) => column.push_bytes(text.as_bytes()),
            (Self::Base64, Value::String(text)) => {
                column.push_bytes(&BASE64_STANDARD.decode(text).or(Err(UNSEEN))?);
            }
            (Self::List(shape), Value::Array(values)) => column
                .push_list(|item| values.iter().try_for_each(|it| shape.push(it, item, fuel)))?,
            (Self::Object(fields), Value::Object(_)) if fields.is_empty() => {
                column.push_bytes(&[1])
            }
            (Self::Object(fields), Value::Object(_)) => {
                push_fields(fields, value, column.push_struct(), fuel)?;
            }
            (Self::Mixed, _) => column.push_bytes(value.to_string().as_bytes()),
            _ => return Err(UNSEEN.into()),
        }
        Ok(())
    }
}
