//! The identity of a column, as recorded when a relationship or view is bound to it.

use lance::Dataset;
use lance_core::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

/// A column at a pin, with enough to recognize it later even if the pin was cleaned up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Binding {
    pub member: String,
    /// The column's name, or the path to a nested field.
    pub name: String,
    pub field_id: i32,
    /// Lance's name of the type.
    #[serde(rename = "type")]
    pub data_type: String,
    /// A data file that holds the field. Lance never reuses an id while a file lists it.
    pub file: Option<String>,
    /// The highest id ever handed out, if the dataset has stable field ids.
    pub max_field_id: Option<i32>,
}

impl Binding {
    /// The column called `name` in `dataset`, if it has one.
    pub fn of(member: &str, name: &str, dataset: &Dataset) -> Option<Self> {
        let field = find(&dataset.schema().fields, name)?;
        let manifest = dataset.manifest();
        let mut files = manifest.fragments.iter().flat_map(|fragment| &fragment.files);
        Some(Self {
            member: member.to_string(),
            name: name.to_string(),
            field_id: field.id,
            data_type: field.logical_type.to_string(),
            file: files.find(|file| file.fields.contains(&field.id)).map(|file| file.path.clone()),
            max_field_id: manifest.uses_non_reusable_field_ids().then(|| manifest.max_field_id()),
        })
    }
}

/// The field at `path`. A name may itself contain dots, and an exact match beats one in any case.
pub(crate) fn find<'a>(fields: &'a [Field], path: &str) -> Option<&'a Field> {
    let search = |same: fn(&str, &str) -> bool| {
        fields.iter().find(|field| same(&field.name, path)).or_else(|| {
            fields.iter().find_map(|field| {
                let (name, rest) = path.split_at_checked(field.name.len())?;
                find(&field.children, rest.strip_prefix('.').filter(|_| same(&field.name, name))?)
            })
        })
    };
    search(|a, b| a == b).or_else(|| search(str::eq_ignore_ascii_case))
}

/// The dotted path of the field with `id`.
pub(crate) fn path_of(schema: &Schema, id: i32) -> Option<String> {
    let ancestry = schema.field_ancestry_by_id(id)?;
    Some(ancestry.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join("."))
}

/// Every column and every field of a struct, each with its dotted path.
pub(crate) fn column_paths(schema: &Schema) -> Vec<(String, &Field)> {
    let mut pending: Vec<_> = schema.fields.iter().rev().map(|it| (it.name.clone(), it)).collect();
    let mut paths = Vec::new();
    while let Some((path, field)) = pending.pop() {
        if field.logical_type.is_struct() && !field.is_blob() {
            let children = field.children.iter().rev();
            pending.extend(children.map(|child| (format!("{path}.{}", child.name), child)));
        }
        paths.push((path, field));
    }
    paths
}
