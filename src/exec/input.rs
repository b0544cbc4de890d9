//! The columns of a relation, and the fields in them that joins and filters name.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::Relation;
use crate::store::read;
use crate::{Error, Result};

/// A column of a relation.
#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub field: FieldRef,
    /// The member's column whose values it holds, which says whether they are blobs.
    pub stored: Option<Arc<read::Column>>,
}

impl Attribute {
    /// A column of values that no member holds.
    pub fn computed(name: impl Into<String>, data_type: DataType) -> Self {
        Self { field: Arc::new(Field::new(name, data_type, true)), stored: None }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    /// This column, with its field as `change` makes it.
    pub fn with(&self, change: impl FnOnce(Field) -> Field) -> Self {
        Self { field: Arc::new(change(Field::clone(&self.field))), stored: self.stored.clone() }
    }
}

/// A column by its index, or a field nested in its structs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ColumnPath {
    pub index: usize,
    /// The names from the column down to the field.
    pub fields: Vec<String>,
}

impl ColumnPath {
    pub fn whole(index: usize) -> Self {
        Self { index, fields: Vec::new() }
    }

    pub fn is_whole(&self) -> bool {
        self.fields.is_empty()
    }

    /// The field that `fields` lead to from this one.
    pub fn then(&self, fields: &[String]) -> Self {
        Self { index: self.index, fields: [&self.fields[..], fields].concat() }
    }

    /// Its place in `all`, to which it is added if it is new.
    pub fn place_in(self, all: &mut Vec<Self>) -> usize {
        all.iter().position(|known| *known == self).unwrap_or_else(|| {
            all.push(self);
            all.len() - 1
        })
    }
}

impl From<&(usize, Vec<String>)> for ColumnPath {
    fn from((index, fields): &(usize, Vec<String>)) -> Self {
        Self { index: *index, fields: fields.clone() }
    }
}

/// A column or nested field that a user has named.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub path: ColumnPath,
    pub data_type: DataType,
    /// The names from the column down, as the relation spells them, with dots between.
    pub name: String,
    /// How errors name it.
    pub label: String,
}

/// The time and key columns of one side of a temporal join.
#[derive(Clone, Debug)]
pub(crate) struct EventInputs {
    pub time: Input,
    pub keys: Vec<Input>,
}

impl EventInputs {
    /// The time column, then the keys.
    pub fn paths(&self) -> Vec<ColumnPath> {
        std::iter::once(&self.time).chain(&self.keys).map(|input| input.path.clone()).collect()
    }
}

impl Relation {
    /// Finds `name`: a column of exactly that name, else a dotted path, else either in another case.
    pub fn input(&self, name: &str) -> Result<Input> {
        let fields = self.schema().fields();
        let chain = [str::eq, str::eq_ignore_ascii_case]
            .into_iter()
            .find_map(|same| chain(fields, name, same))
            .ok_or_else(|| {
                Error::not_found("column", name, self.label(), names(fields, name.contains('.')))
            })?;
        let names: Vec<String> = chain.iter().map(|(_, field)| field.name().clone()).collect();
        let name = names.join(".");
        Ok(Input {
            path: ColumnPath { index: chain[0].0, fields: names[1..].to_vec() },
            data_type: chain[chain.len() - 1].1.data_type().clone(),
            label: format!("column '{name}' of {}", self.label()),
            name,
        })
    }

    /// Finds each of `names`.
    pub fn inputs(&self, names: &[String]) -> Result<Vec<Input>> {
        names.iter().map(|name| self.input(name)).collect()
    }

    /// The column at `path`, or its nested field as a column.
    pub fn attribute(&self, path: &ColumnPath) -> Attribute {
        let column = &self.columns()[path.index];
        let field = path.fields.iter().try_fold(&column.field, |parent, name| {
            let DataType::Struct(fields) = parent.data_type() else { return None };
            fields.find(name).map(|(_, field)| field)
        });
        match field.filter(|_| !path.is_whole()) {
            Some(field) => column.with(|_| Field::clone(field).with_nullable(true)),
            None => column.clone(),
        }
    }
}

/// The fields, each with its index, from a column down to the one that `name` is the dotted path of.
fn chain<'a>(
    fields: &'a Fields,
    name: &str,
    same: fn(&str, &str) -> bool,
) -> Option<Vec<(usize, &'a FieldRef)>> {
    if let Some(found) = fields.iter().enumerate().find(|(_, field)| same(field.name(), name)) {
        return Some(vec![found]);
    }
    fields.iter().enumerate().find_map(|(index, field)| {
        let DataType::Struct(children) = field.data_type() else { return None };
        let (head, rest) = name.split_at_checked(field.name().len())?;
        let rest = rest.strip_prefix('.').filter(|_| same(field.name(), head))?;
        Some([vec![(index, field)], chain(children, rest, same)?].concat())
    })
}

/// The names that can be given, with the paths into structs if `nested`.
fn names(fields: &Fields, nested: bool) -> Vec<String> {
    let mut all = Vec::new();
    for field in fields {
        all.push(field.name().clone());
        if nested && let DataType::Struct(children) = field.data_type() {
            let children = names(children, true).into_iter();
            all.extend(children.map(|child| format!("{}.{child}", field.name())));
        }
    }
    all
}
