//! JSON messages. A JSON Schema may be missing, partial or wrong, so the columns come from the
//! schema and from every message, and no key is dropped.

mod parse;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use self::parse::{Json, Value};
use super::column::{Column, Fuel, Kind, Scalar};
use super::{Extent, Problem, Schema, check_size};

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
        let declared = check_size(schema).ok().and_then(|()| Json::parse(&schema.data).ok());
        match declared.and_then(|it| Shape::declared(&it, 1, &mut extent).ok()) {
            Some(root) => Self { root, fields: extent.0 },
            None => Self::default(),
        }
    }

    /// Widens the type to hold `message`.
    pub fn observe(&mut self, message: &[u8]) -> Result<(), Problem> {
        let mut extent = Extent(self.fields);
        let outcome = self.root.observe(&Json::parse(message)?, 1, &mut extent);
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
        let (message, columns) = (Json::parse(data)?, root.push_struct());
        match &self.root {
            Shape::Object(fields) => push_fields(fields, &message, columns, fuel),
            other => other.push(&message, &mut columns[0], fuel),
        }
    }
}

fn kinds(fields: &BTreeMap<String, Shape>) -> Vec<(String, Kind)> {
    fields.iter().map(|(name, shape)| (name.clone(), shape.kind())).collect()
}

fn push_fields(
    fields: &BTreeMap<String, Shape>,
    object: &Json,
    columns: &mut [Column],
    fuel: &mut Fuel,
) -> Result<(), Problem> {
    let mut fields = fields.iter().zip(columns);
    fields.try_for_each(|((name, shape), column)| shape.push(object.get(name), column, fuel))
}

impl Shape {
    fn declared(schema: &Json, depth: usize, extent: &mut Extent) -> Result<Self, Problem> {
        extent.add_field(depth)?;
        let types = match &schema.get("type").value {
            Value::List(types) => types,
            _ => std::slice::from_ref(schema.get("type")),
        };
        Ok(match types.iter().filter_map(Json::as_str).find(|name| *name != "null") {
            Some("boolean") => Self::Bool,
            Some("integer") => Self::Number(Numbers::default()),
            Some("number") => Self::Number(Numbers { float: true, ..Numbers::default() }),
            Some("string") if schema.get("contentEncoding").as_str() == Some("base64") => {
                Self::Base64
            }
            Some("string") => Self::Text,
            Some("array") => {
                Self::List(Self::declared(schema.get("items"), depth + 1, extent)?.into())
            }
            Some("object") => {
                let mut fields = BTreeMap::new();
                for (name, field) in schema.get("properties").entries().into_iter().flatten() {
                    fields.insert(name.to_string(), Self::declared(field, depth + 1, extent)?);
                }
                Self::Object(fields)
            }
            _ => Self::Unknown,
        })
    }

    fn observe(&mut self, value: &Json, depth: usize, extent: &mut Extent) -> Result<(), Problem> {
        if matches!(self, Self::Unknown) {
            *self = match value.value {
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
        match (&mut *self, &value.value) {
            (_, Value::Null) | (Self::Bool, Value::Bool(_)) | (Self::Text, Value::Text(_)) => {}
            (Self::Base64, Value::Text(text)) => {
                if BASE64_STANDARD.decode(&**text).is_err() {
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
                    if !fields.contains_key(&**name) {
                        extent.add_field(depth)?;
                        fields.insert(name.to_string(), Self::Unknown);
                    }
                    if let Some(field) = fields.get_mut(&**name) {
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
        match (self, &value.value) {
            (_, Value::Null) => column.push_null(fuel)?,
            (Self::Bool, Value::Bool(value)) => column.push_bytes(&[(*value).into()]),
            (Self::Number(numbers), Value::Integer(_) | Value::Float(_)) => {
                column.push_bytes(&match (numbers.scalar(), &value.value) {
                    (None, _) => return Self::Mixed.push(value, column, fuel),
                    (Some(Scalar::F64), Value::Float(number)) => number.to_ne_bytes(),
                    (Some(Scalar::F64), Value::Integer(number)) => (*number as f64).to_ne_bytes(),
                    // Signed or not, these are the bits.
                    (_, Value::Integer(number)) => (*number as u64).to_ne_bytes(),
                    _ => return Err(UNSEEN.into()),
                });
            }
            (Self::Text, Value::Text(text)) => column.push_bytes(text.as_bytes()),
            (Self::Base64, Value::Text(text)) => {
                column.push_bytes(&BASE64_STANDARD.decode(&**text).or(Err(UNSEEN))?);
            }
            (Self::List(shape), Value::List(values)) => column
                .push_list(|item| values.iter().try_for_each(|it| shape.push(it, item, fuel)))?,
            (Self::Object(fields), Value::Object(_)) if fields.is_empty() => {
                column.push_bytes(&[1])
            }
            (Self::Object(fields), Value::Object(_)) => {
                push_fields(fields, value, column.push_struct(), fuel)?;
            }
            (Self::Mixed, _) => column.push_bytes(value.text.as_bytes()),
            _ => return Err(UNSEEN.into()),
        }
        Ok(())
    }
}
