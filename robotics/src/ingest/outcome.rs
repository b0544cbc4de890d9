//! What an ingest tells the user.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_schema::{ArrowError, SchemaRef};
use lance_group::{Commit, Direction, LanceGroup, Relationship, Result};

use super::ledger::{counts, texts};
use super::members::{self, Member};
use super::preset::{self, VIEW};
use super::rows::LOG_TIME;
use super::survey::{Recording, Stream};

/// The outcome of an [`Ingest`](super::Ingest).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ingested {
    /// The group with the recordings in it, and what changed.
    pub commit: Commit,
    /// A row for each topic of each recording. A row without a topic is about a whole recording.
    pub topics: RecordBatch,
}

struct Row<'a> {
    recording: &'a Recording,
    stream: Option<&'a Stream>,
    member: Option<&'a str>,
    alignment: Option<String>,
    notes: Vec<String>,
}

impl Ingested {
    /// The schema of [`Self::topics`].
    pub fn schema() -> SchemaRef {
        table(&[], 0).expect("empty columns have one length").schema()
    }

    pub(super) fn new(
        commit: Commit,
        recordings: &[Recording],
        members: &[Member],
    ) -> Result<Self> {
        let (group, mut rows) = (&commit.group, Vec::new());
        for recording in recordings {
            for stream in &recording.streams {
                let member = members::holding(members, stream);
                let mut notes = stream.notes.clone();
                if let Some(sibling) = member.and_then(|member| member.sibling.as_ref()) {
                    notes.push(format!(
                        "its columns differ from those that it has in member '{sibling}'"
                    ));
                }
                let member = member.map(|member| member.name.as_str());
                let alignment = member.and_then(|member| alignment(group, member));
                rows.push(Row { recording, stream: Some(stream), member, alignment, notes });
            }
            let mut notes = recording.notes.clone();
            if recording.streams.is_empty() {
                notes.push("there are no topics".into());
            }
            if preset::has_several_clocks(recording) {
                notes.push(format!("the topics are on different clocks, {}", clock_advice(group)));
            }
            if !notes.is_empty() {
                rows.push(Row { recording, stream: None, member: None, alignment: None, notes });
            }
        }
        Ok(Self { topics: table(&rows, group.version())?, commit })
    }
}

fn joins(group: &LanceGroup) -> impl Iterator<Item = &Relationship> {
    let names = group.view(VIEW).into_iter().flat_map(|view| &view.relationships);
    names.filter_map(|name| group.relationship(name).ok())
}

/// A member's part in the view, in words.
fn alignment(group: &LanceGroup, member: &str) -> Option<String> {
    if group.view(VIEW).ok()?.base == member {
        return Some("base".into());
    }
    let options = &joins(group).find(|it| it.right == member)?.options;
    let (direction, time) = (options.direction.unwrap_or_default(), options.right_time_column());
    Some(match (direction, options.tolerance) {
        (_, Some(tolerance)) => format!("{direction} {time} within {tolerance}"),
        (Direction::Backward, None) => format!("{direction} {time}, until replaced"),
        (_, None) => format!("{direction} {time}"),
    })
}

fn clock_advice(group: &LanceGroup) -> String {
    let on_log_time = joins(group).all(|it| it.options.right_time_column() == LOG_TIME);
    if group.view(VIEW).is_ok() && on_log_time {
        return format!("so the view '{VIEW}' joins on {LOG_TIME}");
    }
    format!(
        "so their timestamps cannot be compared; join on {LOG_TIME}, or ingest with time_source => 'log'"
    )
}

fn table(rows: &[Row], version: u64) -> Result<RecordBatch, ArrowError> {
    let streams = || rows.iter().map(|row| row.stream);
    let rates = streams().map(|stream| Some(1e9 / stream?.clock.cadence.period()?));
    let note = |row: &Row| (!row.notes.is_empty()).then(|| row.notes.join("; "));
    let lost = |row: &Row| row.stream.is_none().then_some(row.recording.lost_bytes);
    let columns: [(&str, ArrayRef); _] = [
        ("group_version", counts(rows.iter().map(|_| Some(version)))),
        ("session_id", texts(rows.iter().map(|row| Some(&row.recording.source.session_id)))),
        ("topic", texts(streams().map(|it| Some(&it?.spooled.channel.topic)))),
        ("member", texts(rows.iter().map(|row| row.member))),
        ("type", texts(streams().map(|it| Some(&it?.spooled.channel.schema.name)))),
        ("num_rows", counts(streams().map(|it| Some(it?.spooled.rows)))),
        ("rate_hz", Arc::new(Float64Array::from_iter(rates))),
        ("time_source", texts(streams().map(|it| Some(it?.clock.source.as_str())))),
        ("alignment", texts(rows.iter().map(|row| row.alignment.as_ref()))),
        ("lost_bytes", counts(rows.iter().map(lost))),
        ("note", texts(rows.iter().map(note))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
}
