//! A group's entries as flat tables, for connectors to hand out.

mod columns;
mod fields;
pub(crate) mod report;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;

pub(crate) use columns::Columns;

use crate::base::location::redact;
use crate::catalog::pin;
use crate::model::entry::stored::{Json, write_options};
use crate::store::storage::concurrently;
use crate::{LanceGroup, Member, Relationship, Result};

impl LanceGroup {
    /// The schema of [`Self::members_table`].
    pub fn members_schema() -> SchemaRef {
        member_columns(&[]).schema()
    }

    /// One row per member. It looks at each member's tags to tell whether the pin is protected.
    pub async fn members_table(&self) -> Result<RecordBatch> {
        let mut rows = Vec::new();
        for member in self.members() {
            let row = async move {
                let location = self.location().resolve(&member.uri).ok();
                let is_tagged = pin::is_protected(self, member).await.ok();
                let protected = is_tagged.map(|it| it && member.state.cloned_from.is_none());
                Ok(MemberRow { member, location: location.map(|at| at.to_string()), protected })
            };
            rows.push(row.boxed());
        }
        member_columns(&concurrently(rows).await?).batch()
    }

    /// The schema of [`Self::relationships_table`].
    pub fn relationships_schema() -> SchemaRef {
        relationship_columns(&[]).schema()
    }

    /// One row per relationship.
    pub fn relationships_table(&self) -> Result<RecordBatch> {
        let rows: Vec<_> = self.relationships().map(Relationship::normalized).collect();
        relationship_columns(&rows).batch()
    }

    /// One row per check.
    pub fn checks_table(&self) -> Result<RecordBatch> {
        Columns::of(&self.checks().collect::<Vec<_>>())
            .text("name", |row| Some(&row.name))
            .text("target", |row| Some(&row.target))
            .text("condition", |row| row.condition.as_ref())
            .texts("unique_key", |row| row.unique_key.as_deref())
            .float("min_match_rate", |row| row.min_match_rate)
            .text("description", |row| row.description.as_ref())
            .batch()
    }

    /// The manifest's rows, with the entries and columns that this release does not know. Its
    /// schema therefore depends on the group.
    pub fn manifest_table(&self) -> Result<RecordBatch> {
        self.manifest().listing()
    }
}

struct MemberRow<'a> {
    member: &'a Member,
    location: Option<String>,
    /// `None` if the member's storage cannot be reached.
    protected: Option<bool>,
}

fn member_columns<'a>(rows: &'a [MemberRow<'a>]) -> Columns<'a, MemberRow<'a>> {
    Columns::of(rows)
        .text("name", |row| Some(&row.member.name))
        .text("kind", |row| Some(&row.member.kind))
        .text("uri", |row| Some(redact(&row.member.uri)))
        .text("namespace", |row| row.member.namespace.as_deref().map(redact))
        .unsigned("version", |row| row.member.version)
        .text("tag", |row| row.member.tag.as_ref())
        .text("branch", |row| row.member.branch.as_ref())
        .text("description", |row| row.member.description.as_ref())
        .unsigned("num_rows", |row| row.member.num_rows())
        .boolean("pinned", |row| Some(row.member.version.is_some()))
        .boolean("protected", |row| row.protected)
        .text("location", |row| row.location.as_ref())
}

fn relationship_columns(rows: &[Relationship]) -> Columns<'_, Relationship> {
    const OWN_COLUMN: &[&str] = &[
        "by",
        "right_by",
        "left_time",
        "right_time",
        "direction",
        "tolerance",
        "allow_exact_match",
        "tie_break",
    ];
    let other_options = |row: &Relationship| {
        let mut options = write_options(&row.options, &Json::new());
        options.retain(|name, _| !OWN_COLUMN.contains(&name.as_str()));
        options.extend(row.unknown_options.clone());
        json_text(options)
    };
    Columns::of(rows)
        .text("name", |row| Some(&row.name))
        .text("type", |row| Some(&row.kind))
        .text("left", |row| Some(&row.left))
        .text("right", |row| Some(&row.right))
        .texts("by", |row| Some(row.options.left_keys()))
        .texts("right_by", |row| Some(row.options.right_keys()))
        .text("left_time", |row| row.options.left_time.as_ref())
        .text("right_time", |row| row.options.right_time.as_ref())
        .text("direction", |row| row.options.direction.map(|it| it.to_string()))
        .text("tolerance", |row| row.options.tolerance.map(|it| it.to_string()))
        .signed("tolerance_ns", |row| row.options.tolerance?.nanos())
        .boolean("allow_exact_match", |row| row.options.allow_exact_match)
        .text("tie_break", |row| row.options.tie_break.map(|it| it.to_string()))
        .text("options", other_options)
        .text("description", |row| row.description.as_ref())
}

/// A JSON object as text, unless it is empty.
pub(crate) fn json_text(object: Json) -> Option<String> {
    (!object.is_empty()).then(|| serde_json::Value::Object(object).to_string())
}
