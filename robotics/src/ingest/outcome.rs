//! What an ingest tells the user.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_schema::{ArrowError, SchemaRef};
use futures::FutureExt;
use lance_group::{Commit, Direction, LanceGroup, Relationship, Result};

use super::derive::{self, Derivation};
use super::known::Skipped;
use super::ledger::{counts, texts};
use super::members::{self, Member};
use super::preset::{self, VIEW};
use super::rows::LOG_TIME;
use super::stream::Stream;
use super::survey::Recording;
use super::{columns, matches};

/// A topic gets a note if fewer than this many in a hundred rows of the base have a match in it.
const FEW_MATCHES_PERCENT: u64 = 80;

/// How many columns a note names.
const LISTED_COLUMNS: usize = 10;

/// The outcome of an [`Ingest`](super::Ingest).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ingested {
    /// The group with the recordings in it, and what changed.
    pub commit: Commit,
    /// A row for each topic of each recording. A row without a topic is about a whole recording.
    pub topics: RecordBatch,
}

/// What an ingest wrote.
#[derive(Default)]
pub(super) struct Written<'a> {
    pub recordings: Vec<&'a Recording>,
    pub skipped: Vec<Skipped>,
    pub topics: Vec<Member>,
    pub derived: Vec<Member>,
}

#[derive(Default)]
struct Row<'a> {
    session_id: &'a str,
    stream: Option<&'a Stream>,
    member: Option<&'a str>,
    derived: Vec<&'a str>,
    alignment: Option<String>,
    lost_bytes: Option<u64>,
    notes: Vec<String>,
}

impl Ingested {
    /// The schema of [`Self::topics`].
    pub fn schema() -> SchemaRef {
        table(&[], 0).expect("empty columns have one length").schema()
    }

    pub(super) async fn new(commit: Commit, written: &Written<'_>) -> Result<Self> {
        let matches = count_matches(&commit.group, written).boxed().await;
        let (group, mut rows) = (&commit.group, Vec::new());
        for Skipped { session_id, note } in &written.skipped {
            rows.push(Row { session_id, notes: vec![note.clone()], ..Row::default() });
        }
        for recording in &written.recordings {
            let session_id = &recording.source.session_id;
            for stream in &recording.streams {
                let mut row = topic_row(group, written, stream);
                let mut names = row.member.iter().chain(&row.derived);
                let counted = names.find_map(|member| matches.get(*member)?.get(session_id));
                if let Some((matched, all)) =
                    counted.filter(|(some, all)| some * 100 < all * FEW_MATCHES_PERCENT)
                {
                    row.notes.push(format!(
                        "only {matched} of the base's {all} rows have a match in it"
                    ));
                }
                rows.push(row);
            }
            let notes = recording_notes(group, written, recording);
            if !notes.is_empty() {
                let lost_bytes = Some(recording.lost_bytes);
                rows.push(Row { session_id, lost_bytes, notes, ..Row::default() });
            }
        }
        Ok(Self { topics: table(&rows, group.version())?, commit })
    }
}

/// For each member that the view joins to its base, the counts of each session.
async fn count_matches(
    group: &LanceGroup,
    written: &Written<'_>,
) -> HashMap<String, HashMap<String, (u64, u64)>> {
    let mut all = HashMap::new();
    let members: Vec<&Member> = written.topics.iter().chain(&written.derived).collect();
    for relationship in joins(group) {
        let Some(member) = members.iter().find(|it| it.name == relationship.right) else {
            continue;
        };
        let sessions: Vec<_> = member.streams().map(|it| it.session_id.as_str()).collect();
        match matches::count(group, relationship, &sessions).await {
            Ok(counts) => _ = all.insert(member.name.clone(), counts),
            // The recordings are committed, so this must not fail the ingest.
            Err(error) => {
                tracing::warn!("the matches of '{}' were not counted: {error}", member.name)
            }
        }
    }
    all
}

fn topic_row<'a>(group: &LanceGroup, written: &'a Written, stream: &'a Arc<Stream>) -> Row<'a> {
    let derived: Vec<_> =
        written.derived.iter().filter(|it| it.feed_of(stream).is_some()).collect();
    let mut row = Row {
        session_id: &stream.session_id,
        stream: Some(stream),
        derived: derived.iter().map(|it| it.name.as_str()).collect(),
        notes: stream.notes.clone(),
        ..Row::default()
    };
    let Some(member) = members::holding(&written.topics, stream) else { return row };
    row.member = Some(&member.name);
    let stand_ins = derived.iter().copied().filter(|it| it.stands_for.is_some());
    row.alignment = stand_ins.chain([member]).find_map(|it| alignment(group, &it.name));

    if let Some(sibling) = &member.sibling {
        let note = "its columns differ from those that it has in member";
        row.notes.push(format!("{note} '{sibling}', and do not fit there"));
    }
    let own = member.feed_of(stream).map(|it| it.schema.fields().clone()).unwrap_or_default();
    if let Some(lacking) = listed(columns::missing(&member.fields, &own)) {
        row.notes.push(format!("it lacks {lacking}, so its rows are NULL there"));
    }
    let is_new = member.earlier_fields.is_empty();
    if let Some(added) = listed(columns::missing(&own, &member.earlier_fields)).filter(|_| !is_new)
    {
        row.notes.push(format!("it adds {added}, so earlier rows are NULL there"));
    }

    let by_name = derived.iter().find_map(|it| match &it.feed_of(stream)?.derivation {
        Some(Derivation::Joints(order)) => Some((it, order)),
        _ => None,
    });
    if derive::has_mixed_joints(member) {
        let remedy = by_name.map(|(it, _)| format!("; member '{}' has them in one order", it.name));
        row.notes.push(format!(
            "its messages list different joints, or list them in different orders, so one position \
             in its lists is not always the same joint{}",
            remedy.unwrap_or_default()
        ));
    }
    if let Some((member, order)) = by_name
        && let Some(own) = &stream.profile.joints
        && let Some(absent) =
            listed(order.iter().filter(|it| !own.contains(*it)).cloned().collect())
    {
        row.notes
            .push(format!("it lacks the joints {absent}, which are NULL in '{}'", member.name));
    }
    row
}

fn listed(names: Vec<String>) -> Option<String> {
    let shown: Vec<_> = names.iter().take(LISTED_COLUMNS).map(|it| format!("'{it}'")).collect();
    match names.len() - shown.len() {
        0 => (!shown.is_empty()).then(|| shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

fn recording_notes(group: &LanceGroup, written: &Written, recording: &Recording) -> Vec<String> {
    let mut notes = recording.notes.clone();
    if recording.streams.is_empty() {
        notes.push("there are no topics".into());
    }
    if preset::has_several_clocks(recording) {
        notes.push(format!("the topics are on different clocks, {}", clock_advice(group)));
    }
    let Ok(view) = group.view(VIEW) else { return notes };
    // The user may have put other views between it and a member.
    let views = std::iter::successors(Some(view), |view| group.view(&view.base).ok());
    let base = &views.take(group.views().count()).last().unwrap_or(view).base;
    let members = written.topics.iter().chain(&written.derived).filter(|it| it.name == *base);
    let mut streams = members.flat_map(Member::streams);
    if !streams.any(|it| it.session_id == recording.source.session_id && it.spooled.rows > 0) {
        notes.push(format!(
            "it adds no row to the view '{VIEW}', because it has none in the base '{base}'"
        ));
    }
    notes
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
    let mut derived = ListBuilder::new(StringBuilder::new());
    for row in rows {
        derived.append_option(row.stream.map(|_| row.derived.iter().map(Some)));
    }
    let columns: [(&str, ArrayRef); _] = [
        ("group_version", counts(rows.iter().map(|_| Some(version)))),
        ("session_id", texts(rows.iter().map(|row| Some(row.session_id)))),
        ("topic", texts(streams().map(|it| Some(&it?.spooled.channel.topic)))),
        ("member", texts(rows.iter().map(|row| row.member))),
        ("type", texts(streams().map(|it| Some(&it?.spooled.channel.schema.name)))),
        ("num_rows", counts(streams().map(|it| Some(it?.spooled.rows)))),
        ("rate_hz", Arc::new(Float64Array::from_iter(rates))),
        ("time_source", texts(streams().map(|it| Some(it?.clock.source.as_str())))),
        ("alignment", texts(rows.iter().map(|row| row.alignment.as_ref()))),
        ("lost_bytes", counts(rows.iter().map(|row| row.lost_bytes))),
        ("note", texts(rows.iter().map(note))),
        ("derived_members", Arc::new(derived.finish())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
}
