//! Columns that may be nested: what their values look like, and how they are read as a type.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field};

use super::profile::{MarkRule, Profile};
use super::target::{Origin, Target};
use super::{Place, is_boolean, quoted};
use crate::json::{Json, Kind};
use crate::{Error, ImportOptions, MAX_COLUMNS, Result, conform};

/// A nested object with more different keys than this is a map, and is kept as JSON text.
const MAX_STRUCT_FIELDS: usize = 200;

static UNSEEN: LazyLock<Shape> = LazyLock::new(Shape::default);

/// All the values at one path of the records. A column of a text file has only a profile.
#[derive(Default)]
pub struct Shape {
    pub profile: Profile,
    /// The keys of the objects, in order of appearance, and where each is in that list.
    pub keys: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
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
            return Err(Error::too_many_columns(place));
        }
        Ok(())
    }

    /// Adds the records of a later chunk. Gives `false` if they have too many keys together.
    pub fn merge(&mut self, later: Self) -> bool {
        self.merge_values(later, MAX_COLUMNS);
        !self.is_map
    }

    fn merge_values(&mut self, later: Self, max_keys: usize) {
        self.profile.merge(later.profile);
        self.has_scalars |= later.has_scalars;
        self.has_objects |= later.has_objects;
        if later.is_map {
            self.become_map();
        }
        if let Some(item) = later.item {
            self.item.get_or_insert_default().merge_values(*item, MAX_STRUCT_FIELDS);
        }
        for (at, (key, later)) in later.keys.into_iter().enumerate() {
            let Some(shape) = self.key(&key, at, max_keys) else { break };
            shape.merge_values(later, MAX_STRUCT_FIELDS);
        }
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
                for (at, (key, value)) in entries.iter().enumerate() {
                    let visit = self.visits;
                    let Some(shape) = self.key(key, at, max_keys) else { break };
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

    /// Where `key` is among the keys. Records mostly list them in one order, so it is `likely` known.
    pub fn position(&self, key: &str, likely: usize) -> Option<usize> {
        let is_there = self.keys.get(likely).is_some_and(|(other, _)| other == key);
        if is_there { Some(likely) } else { self.positions.get(key).copied() }
    }

    fn key(&mut self, key: &str, likely: usize, max_keys: usize) -> Option<&mut Self> {
        if let Some(at) = self.position(key, likely) {
            return Some(&mut self.keys[at].1);
        }
        if self.is_map || self.keys.len() == max_keys {
            self.become_map();
            return None;
        }
        self.positions.insert(key.to_string(), self.keys.len());
        self.keys.push((key.to_string(), Self::default()));
        self.keys.last_mut().map(|(_, shape)| shape)
    }

    fn become_map(&mut self) {
        (self.is_map, self.keys, self.positions) = (true, Vec::new(), HashMap::new());
    }

    /// The type that holds every value. Values of several shapes are kept as text.
    pub fn data_type(&self, column: &str, rule: MarkRule) -> Result<DataType> {
        // No option reaches into a nested value, so what is in doubt there stays text.
        let nested = |name: &str, shape: &Self| {
            let data_type = shape.data_type(column, rule).ok();
            let readable = |found: &DataType| {
                Reading::new(column, found, shape, rule, Origin::Inferred).is_ok()
            };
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
pub struct Reading {
    pub data_type: DataType,
    /// The plainest type with the same values, which is built first and then converted.
    pub built: DataType,
    /// `None` for a nested type.
    pub target: Option<Target>,
    pub children: Vec<Reading>,
}

impl Reading {
    /// The reading of values of `shape` as `data_type`.
    pub fn new(
        column: &str,
        data_type: &DataType,
        shape: &Shape,
        rule: MarkRule,
        origin: Origin,
    ) -> Result<Self> {
        let built = plainest(data_type);
        let children = conform::children(&built).iter().map(|field| {
            let shape = match built {
                DataType::List(_) => shape.item.as_deref(),
                DataType::Struct(_) => {
                    shape.positions.get(field.name()).map(|at| &shape.keys[*at].1)
                }
                _ => None,
            };
            let shape = shape.unwrap_or(&UNSEEN);
            Self::new(column, field.data_type(), shape, MarkRule::Given('.'), origin)
        });
        let children = children.collect::<Result<Vec<_>>>()?;
        let target = || Target::new(column, &built, &shape.profile, rule, origin);
        let target = children.is_empty().then(target).transpose()?;
        Ok(Self { data_type: data_type.clone(), built, target, children })
    }

    /// The reading of a type that is not nested by `target`.
    pub fn by(target: Target, data_type: &DataType) -> Self {
        let (built, data_type) = (plainest(data_type), data_type.clone());
        Self { data_type, built, target: Some(target), children: Vec::new() }
    }

    /// How many items each list has, if the type says so.
    pub fn length(&self) -> Option<usize> {
        let DataType::FixedSizeList(_, length) = self.data_type else { return None };
        usize::try_from(length).ok()
    }

    /// For how many values a row takes room, even if it is NULL.
    pub fn values(&self) -> usize {
        let children = self.children.iter().map(Self::values).fold(0, usize::saturating_add);
        children.max(1).saturating_mul(self.length().unwrap_or(1)).min(u32::MAX as usize)
    }
}

fn plainest(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => plainest(values),
        Null | LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Float16 => Float32,
        Date64 => Date32,
        LargeList(item) | FixedSizeList(item, _) => List(item.clone()),
        plain => plain.clone(),
    }
}
