//! The member `episodes`, with a row for each recording: when it ran, and what its metadata says.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder, StructBuilder};
use arrow_array::{ArrayRef, RecordBatch, TimestampNanosecondArray};
use arrow_schema::{DataType, Field, Fields};
use lance_group::Result;

use super::ledger::{counts, texts};
use super::members::member_name;
use super::survey::Recording;

pub(super) const NAME: &str = "episodes";

/// The columns that come before those of the metadata's keys.
pub(super) const COLUMNS: [&str; 5] =
    ["session_id", "start_time", "end_time", "num_messages", "metadata"];

/// The most columns that keys of metadata add. All entries are in the column `metadata`.
const MAX_KEY_COLUMNS: usize = 256;

/// The rows for `recordings`, after a bare one for each of the `earlier` sessions. `known` are the
/// columns that the member has.
pub(super) fn rows(
    earlier: &[&str],
    recordings: &[&Recording],
    known: &Fields,
) -> Result<RecordBatch> {
    let all = || earlier.iter().map(|_| None).chain(recordings.iter().copied().map(Some));
    let sessions =
        earlier.iter().copied().chain(recordings.iter().map(|it| &*it.source.session_id));
    let times = |end: fn((i64, i64)) -> i64| -> ArrayRef {
        Arc::new(TimestampNanosecondArray::from_iter(all().map(|it| it?.span().map(end))))
    };
    let messages = all().map(|it| Some(it?.streams.iter().map(|it| it.spooled.rows).sum()));

    let parts = ["name", "key", "value"].map(|name| Field::new(name, DataType::Utf8, true));
    let mut entries = ListBuilder::new(StructBuilder::from_fields(parts.to_vec(), 0));
    for recording in all() {
        for ((name, key), value) in recording.iter().flat_map(|it| &it.metadata) {
            for (at, text) in [name, key, value].into_iter().enumerate() {
                let part = entries.values().field_builder::<StringBuilder>(at);
                part.into_iter().for_each(|part| part.append_value(text));
            }
            entries.values().append(true);
        }
        entries.append(recording.is_some());
    }
    let fixed: [ArrayRef; _] = [
        texts(sessions.map(Some)),
        times(|span| span.0),
        times(|span| span.1),
        counts(messages),
        Arc::new(entries.finish()),
    ];
    let mut columns: Vec<_> = COLUMNS.map(String::from).into_iter().zip(fixed).collect();

    let values: Vec<_> =
        all().map(|it| it.map(|it| by_column(it, known)).unwrap_or_default()).collect();
    let mut room = (MAX_KEY_COLUMNS + COLUMNS.len()).saturating_sub(known.len().max(COLUMNS.len()));
    let mut seen = HashSet::new();
    for name in values.iter().flat_map(BTreeMap::keys).filter(|name| seen.insert(*name)) {
        if known.find(name).is_none() {
            let Some(less) = room.checked_sub(1) else { continue };
            room = less;
        }
        columns.push((name.clone(), texts(values.iter().map(|row| row.get(name)))));
    }
    let columns = columns.into_iter().map(|(name, column)| (name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// A recording's metadata by column. That is called like the key, with the record's name in front
/// if two records have the key, or if the name is that of a column that cannot take the value.
fn by_column<'a>(recording: &'a Recording, known: &Fields) -> BTreeMap<String, &'a str> {
    let plain = |text: &str| member_name(text).to_lowercase();
    let is_unfit = |name: &str| {
        let clashes = |it: &Arc<Field>| {
            let is_text = matches!(it.data_type(), DataType::Utf8 | DataType::LargeUtf8);
            it.name().to_lowercase() == name && !(is_text && it.name() == name)
        };
        COLUMNS.contains(&name) || known.iter().any(clashes)
    };
    let mut uses: HashMap<String, usize> = HashMap::new();
    recording.metadata.keys().for_each(|(_, key)| *uses.entry(plain(key)).or_default() += 1);
    let columns = recording.metadata.iter().map(|((record, key), value)| {
        let name = Some(plain(key)).filter(|name| uses[name] == 1 && !is_unfit(name));
        (name.unwrap_or_else(|| plain(&format!("{record}_{key}"))), value.as_str())
    });
    columns.filter(|(name, _)| !is_unfit(name)).collect()
}
