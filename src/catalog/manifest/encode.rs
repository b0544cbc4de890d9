//! From entries to the manifest's rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Fields, Schema};
use serde::Serialize;

use super::{FORMAT, FORMAT_KEY, Manifest, OPTIONS_COLUMN, Row, STATE_COLUMN, Stored};
use crate::base::location::redact;
use crate::catalog::listing::{Columns, json_text};
use crate::model::entry::Entry;
use crate::model::entry::stored::{Json, write_options};
use crate::{Error, Member, Relationship, Result, View};

impl Manifest {
    /// The rows to store. `now` is in microseconds.
    pub(super) fn encode(&self, now: i64) -> Result<RecordBatch> {
        let mut rows: Vec<&Row> = self.rows.iter().flatten().collect();
        rows.sort_by_key(|row| !matches!(*row.entry, Entry::Group(_)));
        let edited: Vec<&Row> = rows.iter().copied().filter(|row| row.edited).collect();
        let mut table = known_columns(&edited, now)?;
        let mut metadata = std::collections::HashMap::new();
        if let Some(stored) = &self.stored {
            metadata = stored.batch.schema().metadata().clone();
            let stored = StructArray::from(stored.batch.clone());
            let sources: UInt32Array = edited.iter().map(|row| row.source).collect();
            let edited = with_unknown_columns(&table, &stored, &sources)?;
            let mut after_stored = stored.len() as u32..;
            let order: UInt32Array = rows
                .iter()
                .map(|row| if row.edited { after_stored.next() } else { row.source })
                .collect();
            table = take(&concat(&[&stored, &edited])?, &order, None)?.as_struct().clone();
        }
        metadata.insert(FORMAT_KEY.to_string(), FORMAT.to_string());
        let (fields, columns, _) = table.into_parts();
        // The times are required, unless another tool left some out.
        let fields = fields.iter().zip(&columns).map(|(field, column)| {
            let is_time = ["created_at", "updated_at"].contains(&field.name().as_str());
            let nullable = if is_time { column.null_count() > 0 } else { field.is_nullable() };
            field.as_ref().clone().with_nullable(nullable)
        });
        let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), metadata);
        Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
    }

    /// The stored values that no entry stands for: unknown columns, and rows of unknown types.
    pub fn unknown_parts(&self) -> Result<Vec<ArrayRef>> {
        let Some(Stored { batch, .. }) = &self.stored else { return Ok(Vec::new()) };
        let known = known_fields()?;
        let mut parts = batch.columns()[known.len()..].to_vec();
        for (field, column) in known.iter().zip(batch.columns()) {
            if let DataType::Struct(children) = field.data_type() {
                parts.extend_from_slice(&column.as_struct().columns()[children.len()..]);
            }
        }
        let rows = self.rows.iter().flatten();
        let unknown = rows.filter(|row| matches!(*row.entry, Entry::Unknown { .. }));
        let unknown: UInt32Array = unknown.map(|row| row.source).collect();
        parts.push(take(&StructArray::from(batch.clone()), &unknown, None)?);
        Ok(parts)
    }

    /// The stored rows, without any credentials that another tool put in a URI.
    pub fn listing(&self) -> Result<RecordBatch> {
        let stored = self.stored.as_ref();
        let stored = stored.ok_or_else(|| Error::Internal("the manifest is not stored".into()))?;
        let schema = stored.batch.schema();
        let mut columns = stored.batch.columns().to_vec();
        for (parent, child) in [("member", "uri"), ("view", "materialized_uri")] {
            let column = &mut columns[schema.index_of(parent)?];
            let (fields, mut children, nulls) = column.as_struct().clone().into_parts();
            if let Some((at, _)) = fields.find(child) {
                let uris = children[at].as_string::<i32>().iter();
                children[at] = Arc::new(uris.map(|uri| uri.map(redact)).collect::<StringArray>());
            }
            *column = Arc::new(StructArray::try_new(fields, children, nulls)?);
        }
        let is_stored = |at: &usize| stored.columns.contains(schema.field(*at).name());
        let shown: Vec<usize> = (0..columns.len()).filter(is_stored).collect();
        Ok(RecordBatch::try_new(schema, columns)?.project(&shown)?)
    }
}

/// The columns that this release knows.
pub(super) fn known_fields() -> Result<Fields> {
    Ok(known_columns(&[], 0)?.fields().clone())
}

/// `known`, followed at each level by the further columns of `stored`, at the rows `sources`.
fn with_unknown_columns(
    known: &StructArray,
    stored: &StructArray,
    sources: &UInt32Array,
) -> Result<StructArray> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for (at, old) in stored.columns().iter().enumerate() {
        columns.push(match known.columns().get(at) {
            None => take(old, sources, None)?,
            Some(new) => match new.as_struct_opt() {
                Some(new) => Arc::new(with_unknown_columns(new, old.as_struct(), sources)?),
                None => new.clone(),
            },
        });
    }
    Ok(StructArray::try_new(stored.fields().clone(), columns, known.nulls().cloned())?)
}

fn known_columns(rows: &[&Row], now: i64) -> Result<StructArray> {
    let (mut members, mut relationships, mut views) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let entry = &*row.entry;
        members.push(if let Entry::Member(it) = entry { Some(it) } else { None });
        relationships.push(if let Entry::Relationship(it) = entry { Some(it) } else { None });
        views.push(if let Entry::View(it) = entry { Some(it) } else { None });
    }
    let (fields, arrays) = Columns::of(rows)
        .text("entry_type", |row| Some(row.entry.entry_type()))
        .required()
        .text("name", |row| Some(row.entry.name()))
        .required()
        .text("description", |row| description(&row.entry))
        .array("member", member_struct(&members)?)
        .array("relationship", relationship_struct(&relationships)?)
        .array("view", view_struct(&views)?)
        .timestamp("created_at", |row| row.created_at.or(Some(now)))
        .timestamp("updated_at", |row| row.updated_at.or(Some(now)))
        .text(OPTIONS_COLUMN, |row| json_text(further_options(&row.entry)))
        .text(STATE_COLUMN, |row| json_text(state(&row.entry)))
        .into_parts();
    Ok(StructArray::try_new(fields, arrays, None)?)
}

fn member_struct(rows: &[Option<&Member>]) -> Result<ArrayRef> {
    let columns = Columns::of(rows)
        .text("kind", |row| Some(row.map_or("", |it| &it.kind)))
        .required()
        .text("uri", |row| Some(row.map_or("", |it| &it.uri)))
        .required()
        .text("namespace", |row| row.and_then(|it| it.namespace.as_ref()))
        .unsigned("version", |row| row.and_then(|it| it.version))
        .text("tag", |row| row.and_then(|it| it.tag.as_ref()))
        .text("branch", |row| row.and_then(|it| it.branch.as_ref()));
    nullable_struct(rows, columns.into_parts())
}

fn relationship_struct(rows: &[Option<&Relationship>]) -> Result<ArrayRef> {
    let options = |row: &Option<&Relationship>, name: &str| {
        let stored = row.map(|it| write_options(&it.options, &it.unknown_options))?;
        stored.get(name)?.as_str().map(str::to_string)
    };
    let columns = Columns::of(rows)
        .text("type", |row| Some(row.map_or("", |it| &it.kind)))
        .required()
        .text("left", |row| Some(row.map_or("", |it| &it.left)))
        .required()
        .text("right", |row| Some(row.map_or("", |it| &it.right)))
        .required()
        .texts("by", |row| Some(row.map_or(&[], |it| it.options.left_keys())))
        .required()
        .text("left_time", |row| row.and_then(|it| it.options.left_time.as_ref()))
        .text("right_time", |row| row.and_then(|it| it.options.right_time.as_ref()))
        .text("direction", |row| options(row, "direction"))
        .signed("tolerance_ns", |row| row.and_then(|it| it.options.tolerance?.nanos()))
        .boolean("allow_exact_match", |row| row.and_then(|it| it.options.allow_exact_match))
        .text("tie_break", |row| options(row, "tie_break"));
    nullable_struct(rows, columns.into_parts())
}

fn view_struct(rows: &[Option<&View>]) -> Result<ArrayRef> {
    let columns = Columns::of(rows)
        .text("type", |row| Some(row.map_or("", |it| &it.kind)))
        .required()
        .text("base", |row| Some(row.map_or("", |it| &it.base)))
        .required()
        .texts("include", |row| Some(row.map_or(&[], |it| &it.include)))
        .required()
        .text("relationship", |row| row.and_then(View::sole_relationship))
        .text("materialized_uri", |row| row.and_then(|it| it.materialized_uri.as_ref()))
        .unsigned("materialized_version", |row| row.and_then(|it| it.materialized_version));
    nullable_struct(rows, columns.into_parts())
}

fn nullable_struct<T>(rows: &[Option<T>], parts: (Fields, Vec<ArrayRef>)) -> Result<ArrayRef> {
    let nulls: NullBuffer = rows.iter().map(Option::is_some).collect();
    Ok(Arc::new(StructArray::try_new(parts.0, parts.1, Some(nulls))?))
}

fn description(entry: &Entry) -> Option<&String> {
    match entry {
        Entry::Group(header) => header.description.as_ref(),
        Entry::Member(member) => member.description.as_ref(),
        Entry::Relationship(relationship) => relationship.description.as_ref(),
        Entry::View(view) => view.description.as_ref(),
        Entry::Check(check) => check.description.as_ref(),
        Entry::Unknown { .. } => None,
    }
}

/// The options that have no column of their own.
fn further_options(entry: &Entry) -> Json {
    const OWN_COLUMN: &[&str] =
        &["by", "left_time", "right_time", "direction", "allow_exact_match", "tie_break"];
    match entry {
        Entry::Group(header) => {
            let mut options = header.unknown_options.clone();
            if !header.properties.is_empty() {
                options
                    .insert("properties".into(), header.properties.clone().into_iter().collect());
            }
            options
        }
        Entry::Member(member) => {
            let mut options = member.unknown_options.clone();
            options.extend((!member.protect).then(|| ("protect".into(), false.into())));
            options
        }
        Entry::Relationship(it) => {
            let mut options = write_options(&it.options, &it.unknown_options);
            options.retain(|name, _| !OWN_COLUMN.contains(&name.as_str()));
            if it.options.tolerance.is_some_and(|tolerance| tolerance.nanos().is_some()) {
                options.remove("tolerance");
            }
            options
        }
        Entry::View(view) => {
            let mut options = view.stored_options();
            if view.relationships.len() > 1 {
                options.insert("relationships".into(), view.relationships.clone().into());
            }
            options
        }
        Entry::Check(check) => check.stored_options(),
        Entry::Unknown { .. } => Json::new(),
    }
}

fn state(entry: &Entry) -> Json {
    fn object(state: &impl Serialize) -> Json {
        match serde_json::to_value(state) {
            Ok(serde_json::Value::Object(object)) => object,
            _ => unreachable!("every state is a struct with text keys"),
        }
    }
    match entry {
        Entry::Group(header) => object(&header.state),
        Entry::Member(member) => object(&member.state),
        Entry::Relationship(relationship) => {
            let mut state = object(&relationship.state);
            state.extend(relationship.foreign.then(|| ("foreign".into(), true.into())));
            state
        }
        Entry::View(view) => object(&view.state),
        Entry::Check(_) | Entry::Unknown { .. } => Json::new(),
    }
}
