//! Columns that may be nested: what their values look like, and how they are read as a type.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field};
use lance_group::{Error, Result};

use super::profile::{MarkRule, Profile};
use super::target::{Misfit, Target};
use super::{Place, is_boolean, quoted};
use crate::import::MAX_COLUMNS;
use crate::import::json::parse::{Json, Kind};
use crate::import::options::ImportOptions;

/// A nested object with more different keys than this is a map, and is kept as JSON text.
const MAX_STRUCT_FIELDS: usize = 200;

static UNSEEN: LazyLock<Shape> = LazyLock::new(Shape::default);

/// All the values at one path of the records. A column of a text file has only a profile.
#[derive(Default)]
pub struct Shape {
    pub profile: Profile,
    /// The keys of the objects, in order of appearance, and where each is in that list.
    pub keys: Vec<(String, Shape)>,
    pub positions: HashMap<String, usize>,
    item: Option<Box<Shape>>,
    has_scalars: bool,
    has_objects: bool,
    is_map: bool,
    /// The visit of the parent that last had this key, which shows a key that comes twice.
    seen_in: u64,
    visits: u64,
}

impl Shape {
    /// Adds a record.
    pub fn add(&mut self, place: &Place, record: &Json, options: &ImportOptions) -> Result<()> {
        self.add_value(place, record, options, MAX_COLUMNS)?;
        if self.is_map {
            return Err(crate::import::too_many_columns(place));
        }
        Ok(())
    }

    fn add_value(
        &mut self,
        place: &Place,
        value: &Json,
        options: &ImportOptions,
        max_keys: usize,
    ) -> Result<()> {
        match &value.kind {
            Kind::Null => {}
            Kind::Word | Kind::String(_) if options.is_null(value.text()) => {}
            Kind::Word | Kind::String(_) => {
                self.has_scalars = true;
                let is_word = matches!(value.kind, Kind::Word);
                if is_word && is_boolean(value.raw) {
                    self.profile.add_boolean(place, value.raw);
                } else if !(is_word && self.profile.add_number(place, value.raw)) {
                    self.profile.add_string(place, value.text());
                }
            }
            Kind::List(items) => {
                let shape = self.item.get_or_insert_default();
                for item in items {
                    shape.add_value(place, item, options, MAX_STRUCT_FIELDS)?;
                }
            }
            Kind::Object(entries) => {
                self.has_objects = true;
                self.visits += 1;
                for (key, value) in entries {
                    let visit = self.visits;
                    let Some(shape) = self.key(key, max_keys) else { break };
                    if std::mem::replace(&mut shape.seen_in, visit) == visit {
                        let problem = format!("has the key {} twice", quoted(key));
                        return Err(Error::invalid(place, problem, "keep one of the two"));
                    }
                    shape.add_value(place, value, options, MAX_STRUCT_FIELDS)?;
                }
            }
        }
        Ok(())
    }

    fn key(&mut self, key: &str, max_keys: usize) -> Option<&mut Self> {
        if !self.is_map && !self.positions.contains_key(key) {
            self.positions.insert(key.to_string(), self.keys.len());
            self.keys.push((key.to_string(), Self::default()));
        }
        if self.keys.len() > max_keys {
            (self.is_map, self.keys, self.positions) = (true, Vec::new(), HashMap::new());
        }
        Some(&mut self.keys[*self.positions.get(key)?].1)
    }

    /// The type that holds every value. Values of several shapes are kept as text.
    pub fn data_type(&self, column: &str, rule: MarkRule) -> Result<DataType> {
        // No option reaches into a nested value, so what is in doubt there stays text.
        let nested = |name: &str, shape: &Self| {
            let data_type = shape.data_type(column, rule).ok();
            let readable =
                |found: &DataType| Reading::new(column, found, shape, rule, false).is_ok();
            Field::new(name, data_type.filter(readable).unwrap_or(DataType::Utf8), true)
        };
        Ok(match (&self.item, self.has_objects, self.has_scalars) {
            (None, false, _) => {
                self.profile.check_strays(column)?;
                self.profile.data_type(column, rule)?
            }
            (Some(item), false, false) => DataType::List(nested("item", item).into()),
            (None, true, false) if self.is_struct() => {
                DataType::Struct(self.keys.iter().map(|(key, shape)| nested(key, shape)).collect())
            }
            _ => DataType::Utf8,
        })
    }

    /// Whether the keys can be a STRUCT's fields, which DuckDB tells apart without regard to case.
    fn is_struct(&self) -> bool {
        let names: HashSet<_> = self.keys.iter().map(|(key, _)| key.to_lowercase()).collect();
        let is_usable = |name: &String| !name.is_empty() && !name.contains('\0');
        !names.is_empty() && names.len() == self.keys.len() && names.iter().all(is_usable)
    }
}

/// How the values of a column, nested or not, are read as its type.
pub enum Reading {
    Scalar(Target),
    List(Box<Reading>),
    Struct(Vec<(String, Reading)>),
    Map(Box<Reading>),
}

impl Reading {
    /// The reading of values of `shape` as `data_type`; see [`Target::new`].
    pub fn new(
        column: &str,
        data_type: &DataType,
        shape: &Shape,
        rule: MarkRule,
        chose: bool,
    ) -> Result<Self> {
        let nested = |field: &Field, shape: Option<&Shape>| {
            Self::new(
                column,
                field.data_type(),
                shape.unwrap_or(&UNSEEN),
                MarkRule::Given('.'),
                chose,
            )
        };
        Ok(match data_type {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self::List(nested(item, shape.item.as_deref())?.into())
            }
            DataType::Struct(fields) => {
                let child = |name| shape.positions.get(name).map(|at| &shape.keys[*at].1);
                let read = fields
                    .iter()
                    .map(|field| Ok((field.name().clone(), nested(field, child(field.name()))?)));
                Self::Struct(read.collect::<Result<_>>()?)
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => {
                    Self::Map(nested(&pair[1], None)?.into())
                }
                _ => Self::Scalar(Target::Other),
            },
            scalar => Self::Scalar(Target::new(column, scalar, &shape.profile, rule, chose)?),
        })
    }

    /// Appends `value` as JSON in which every scalar is a string, which DuckDB casts exactly.
    pub fn spell(
        &self,
        value: &Json,
        options: &ImportOptions,
        out: &mut String,
    ) -> Result<(), Misfit> {
        let string = |text: &str| serde_json::Value::from(text).to_string();
        let spell_entries = |entries: &mut dyn Iterator<Item = (&str, &Self, Option<&Json>)>,
                             out: &mut String| {
            out.push('{');
            for (position, (key, reading, value)) in entries.enumerate() {
                out.push_str(if position == 0 { "" } else { "," });
                out.push_str(&string(key));
                out.push(':');
                reading.spell(
                    value.unwrap_or(&Json { raw: "null", kind: Kind::Null }),
                    options,
                    out,
                )?;
            }
            out.push('}');
            Ok::<_, Misfit>(())
        };
        match (self, &value.kind) {
            (_, Kind::Null) => out.push_str("null"),
            _ if options.is_null(value.text()) => out.push_str("null"),
            (Self::Scalar(target), _) => {
                let mut text = String::new();
                let is_value = target.spell(value.text(), &mut text)?;
                out.push_str(&if is_value { string(&text) } else { "null".to_string() });
            }
            (Self::List(reading), Kind::List(items)) => {
                out.push('[');
                for (position, item) in items.iter().enumerate() {
                    out.push_str(if position == 0 { "" } else { "," });
                    reading.spell(item, options, out)?;
                }
                out.push(']');
            }
            (Self::Map(reading), Kind::Object(entries)) => {
                let mut entries =
                    entries.iter().map(|(key, value)| (key.as_ref(), &**reading, Some(value)));
                spell_entries(&mut entries, out)?;
            }
            (Self::Struct(fields), Kind::Object(entries)) => {
                let find =
                    |name: &str| entries.iter().find(|(key, _)| key == name).map(|entry| &entry.1);
                if fields.iter().filter(|(name, _)| find(name).is_some()).count() < entries.len() {
                    return Err("which has a key that the type lacks");
                }
                let mut fields =
                    fields.iter().map(|(name, reading)| (name.as_str(), reading, find(name)));
                spell_entries(&mut fields, out)?;
            }
            _ => return Err("which has another shape"),
        }
        Ok(())
    }
}
