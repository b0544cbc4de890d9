//! From the manifest's rows to entries.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType, UInt64Type};
use serde::de::DeserializeOwned;

use super::conform::conform;
use super::{Manifest, OPTIONS_COLUMN, Row, STATE_COLUMN, Stored, encode};
use crate::model::entry::stored::{Json, read_options};
use crate::model::entry::{Entry, Header, JoinState, MemberState};
use crate::{Check, Error, Member, Relationship, Result, View};

impl Manifest {
    pub(super) fn decode(stored: &RecordBatch) -> Result<Self> {
        let batch = conform(stored, &encode::known_fields()?)?;
        let table = StructArray::from(batch.clone());
        let mut manifest = Self::default();
        for at in 0..batch.num_rows() {
            let row = Record { columns: &table, at };
            let entry = entry(row)?;
            let earlier = match &entry {
                Entry::Group(_) => manifest.header.replace(at),
                Entry::Unknown { .. } => None,
                known => manifest.by_name.insert(known.name().to_string(), at),
            };
            if let Some(earlier) = earlier.and_then(|earlier| manifest.at(earlier)) {
                return Err(duplicate(earlier, &entry));
            }
            manifest.rows.push(Some(Row {
                entry: Arc::new(entry),
                source: Some(at as u32),
                edited: false,
                created_at: row.timestamp("created_at"),
                updated_at: row.timestamp("updated_at"),
            }));
        }
        manifest.check_size()?;
        let columns = stored.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Self { stored: Some(Stored { batch, columns }), ..manifest })
    }
}

fn duplicate(first: &Entry, second: &Entry) -> Error {
    let problem = match second {
        Entry::Group(_) => "has a duplicate 'group' row".to_string(),
        _ => format!(
            "has the duplicate name '{}', for a {} and a {}",
            second.name(),
            first.entry_type(),
            second.entry_type()
        ),
    };
    Error::invalid("the manifest", problem, "remove one of the rows, or read an earlier version")
}

fn entry(row: Record) -> Result<Entry> {
    let name = row.text("name").unwrap_or_default();
    let description = row.text("description");
    Ok(match row.text("entry_type").unwrap_or_default().as_str() {
        "group" => Entry::Group(Header { name, description, ..header(row)? }),
        "member" => Entry::Member(Member { name, description, ..member(row)? }),
        "relationship" => {
            Entry::Relationship(Relationship { name, description, ..relationship(row)? })
        }
        "view" => Entry::View(View { name, description, ..view(row)? }),
        // Another tool may have given this type a meaning of its own.
        "check" if row.json::<Json>(OPTIONS_COLUMN).is_ok_and(|it| it.contains_key("target")) => {
            Entry::Check(Check::from_stored(name, description, row.json(OPTIONS_COLUMN)?))
        }
        other => Entry::Unknown { entry_type: other.to_string(), name },
    })
}

fn header(row: Record) -> Result<Header> {
    let mut header = Header { state: row.json(STATE_COLUMN)?, ..Header::default() };
    header.unknown_options = row.json(OPTIONS_COLUMN)?;
    let stored = header.unknown_options.get("properties").cloned();
    // Anything but a map of text is another tool's, and is kept as it is.
    if let Some(Ok(properties)) = stored.map(serde_json::from_value) {
        header.properties = properties;
        header.unknown_options.remove("properties");
    }
    Ok(header)
}

fn member(row: Record) -> Result<Member> {
    let fields = row.child("member");
    let version = fields.unsigned("version");
    let mut unknown_options: Json = row.json(OPTIONS_COLUMN)?;
    let protect = unknown_options.remove("protect").and_then(|it| it.as_bool()).unwrap_or(true);
    let mut state: MemberState = row.json(STATE_COLUMN)?;
    // Another tool moved the pin and left behind what we knew of the old one.
    if state.fingerprint.as_ref().is_some_and(|print| Some(print.version) != version) {
        state = MemberState { unknown: state.unknown, ..MemberState::default() };
    }
    Ok(Member {
        kind: fields.filled("kind").unwrap_or_else(|| Member::LANCE_DATASET.into()),
        uri: fields.text("uri").unwrap_or_default(),
        namespace: fields.text("namespace"),
        version,
        tag: fields.filled("tag"),
        branch: fields.filled("branch").filter(|branch| branch != "main"),
        protect,
        unknown_options,
        state,
        ..Member::default()
    })
}

fn relationship(row: Record) -> Result<Relationship> {
    let fields = row.child("relationship");
    let mut stored: Json = row.json(OPTIONS_COLUMN)?;
    for name in ["left_time", "right_time", "direction", "tie_break"] {
        stored.extend(fields.filled(name).map(|text| (name.to_string(), text.into())));
    }
    let by = fields.texts("by");
    if !by.is_empty() {
        stored.insert("by".into(), by.into());
    }
    if let Some(column) = fields.value("tolerance_ns") {
        let nanos = column.as_primitive::<Int64Type>().value(row.at);
        stored.insert("tolerance".into(), format!("{nanos}ns").into());
    }
    if let Some(column) = fields.value("allow_exact_match") {
        stored.insert("allow_exact_match".into(), column.as_boolean().value(row.at).into());
    }
    let (options, unknown_options) = read_options(stored);
    let mut state: JoinState = row.json(STATE_COLUMN)?;
    let was_foreign = state.unknown.remove("foreign").is_some_and(|it| it == true);
    Ok(Relationship {
        kind: fields.filled("type").unwrap_or_else(|| Relationship::TEMPORAL_ASOF.into()),
        left: fields.text("left").unwrap_or_default(),
        right: fields.text("right").unwrap_or_default(),
        options,
        foreign: was_foreign || row.value(STATE_COLUMN).is_none(),
        unknown_options,
        state,
        ..Relationship::default()
    })
}

fn view(row: Record) -> Result<View> {
    let fields = row.child("view");
    let mut stored: Json = row.json(OPTIONS_COLUMN)?;
    let several =
        stored.get("relationships").and_then(|it| serde_json::from_value(it.clone()).ok());
    if several.is_some() {
        stored.remove("relationships");
    }
    let (options, unknown_options) = read_options(stored);
    Ok(View {
        kind: fields.filled("type").unwrap_or_else(|| View::TEMPORAL_ALIGN.into()),
        base: fields.text("base").unwrap_or_default(),
        include: fields.texts("include"),
        relationships: several.unwrap_or_else(|| Vec::from_iter(fields.filled("relationship"))),
        options,
        materialized_uri: fields.text("materialized_uri"),
        materialized_version: fields.unsigned("materialized_version"),
        unknown_options,
        state: row.json(STATE_COLUMN)?,
        ..View::default()
    }
    .with_operator_options())
}

/// One row of a conformed table, or of one of its structs.
#[derive(Clone, Copy)]
struct Record<'a> {
    columns: &'a StructArray,
    at: usize,
}

impl<'a> Record<'a> {
    /// The column called `name`, unless it is NULL here.
    fn value(self, name: &str) -> Option<&'a ArrayRef> {
        let column = self.columns.column_by_name(name)?;
        (self.columns.is_valid(self.at) && column.is_valid(self.at)).then_some(column)
    }

    fn child(self, name: &str) -> Self {
        Self { columns: self.columns[name].as_struct(), at: self.at }
    }

    fn text(self, name: &str) -> Option<String> {
        Some(self.value(name)?.as_string::<i32>().value(self.at).to_string())
    }

    /// Some writers put the empty string for NULL.
    fn filled(self, name: &str) -> Option<String> {
        self.text(name).filter(|text| !text.is_empty())
    }

    fn texts(self, name: &str) -> Vec<String> {
        let Some(lists) = self.value(name) else { return Vec::new() };
        let items = lists.as_list::<i32>().value(self.at);
        items.as_string::<i32>().iter().map(|item| item.unwrap_or_default().to_string()).collect()
    }

    fn unsigned(self, name: &str) -> Option<u64> {
        Some(self.value(name)?.as_primitive::<UInt64Type>().value(self.at))
    }

    fn timestamp(self, name: &str) -> Option<i64> {
        Some(self.value(name)?.as_primitive::<TimestampMicrosecondType>().value(self.at))
    }

    fn json<T: DeserializeOwned + Default>(self, name: &str) -> Result<T> {
        let Some(text) = self.filled(name) else { return Ok(T::default()) };
        serde_json::from_str(&text).map_err(|cause| {
            Error::invalid(
                format!("entry '{}'", self.text("name").unwrap_or_default()),
                format!("has a corrupt '{name}' ({cause})"),
                "repair the row, or read an earlier version",
            )
        })
    }
}
