//! Random members and join options, the naive as-of join, and rows as text to compare them by.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Float64Type;
use arrow::util::display::array_value_to_string;
use lance::Dataset;
use lance::dataset::WriteParams;
use lance_file::version::LanceFileVersion;
use lance_group::options::JoinOptions;
use lance_group::{Plan, Relationship, Resources};
use rand::prelude::*;

use crate::fixtures::{Folder, reader};

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub id: i64,
    pub key: Option<i64>,
    pub time: Option<i64>,
}

impl Row {
    /// Its value in the column of floats.
    pub fn x(&self) -> f64 {
        (self.id * self.id % 17) as f64
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub direction: &'static str,
    pub exact: bool,
    pub latest: bool,
    pub tolerance: Option<i64>,
    pub keyed: bool,
    pub inner: bool,
}

impl Choice {
    pub fn random(rng: &mut StdRng) -> Self {
        Self {
            direction: ["backward", "forward", "nearest"].choose(rng).unwrap(),
            exact: rng.random(),
            latest: rng.random(),
            tolerance: *[None, Some(0), Some(3), Some(40)].choose(rng).unwrap(),
            keyed: rng.random_bool(0.8),
            inner: rng.random_bool(0.3),
        }
    }

    pub fn relationship(self, left: &str, right: &str) -> lance_group::Result<Relationship> {
        let mut relationship = Relationship::between(&format!("to_{right}"), left, right);
        relationship.options = JoinOptions::default()
            .with("direction", self.direction)?
            .with("allow_exact_match", self.exact)?
            .with("tie_break", if self.latest { "latest" } else { "earliest" })?
            .with("output", if self.inner { "inner" } else { "left_outer" })?
            .with("by", Vec::from_iter(self.keyed.then_some("key")))?;
        if let Some(tolerance) = self.tolerance {
            relationship.options.set("tolerance", &tolerance.into())?;
        }
        Ok(relationship)
    }

    pub fn naive(self, left: Option<Row>, right: &[Row]) -> Option<Row> {
        let (left, sign) = (left?, if self.latest { -1 } else { 1 });
        let at = left.time?;
        let candidates = right.iter().zip(0_i64..).filter_map(|(row, position)| {
            let lag = at - row.time?;
            let allowed = (!self.keyed || (left.key.is_some() && left.key == row.key))
                && !(self.direction == "backward" && lag < 0
                    || self.direction == "forward" && lag > 0)
                && (self.exact || lag != 0)
                && self.tolerance.is_none_or(|tolerance| lag.abs() <= tolerance);
            allowed.then_some(((lag.abs(), -sign * lag, sign * position), *row))
        });
        candidates.min_by_key(|(rank, _)| *rank).map(|(_, row)| row)
    }
}

/// A wide value that names its row.
pub fn payload(id: i64) -> String {
    let mut rng = StdRng::seed_from_u64(id as u64);
    (0..600).map(|_| rng.random_range('!'..='~')).collect()
}

/// Writes a random member, deletes some of it, and returns its live rows.
pub async fn member(folder: &Folder, name: &str, rng: &mut StdRng) -> Vec<Row> {
    let (count, keys) = (*[1, 40, 400].choose(rng).unwrap(), *[1, 3, 30].choose(rng).unwrap());
    let versions = [LanceFileVersion::V2_0, LanceFileVersion::V2_1, LanceFileVersion::V2_2];
    let nulls = *[0.0, 0.1].choose(rng).unwrap();
    let mut value = |limit: i64| (!rng.random_bool(nulls)).then(|| rng.random_range(0..limit));
    let mut rows: Vec<_> =
        (0..count).map(|id| Row { id, key: value(keys), time: value(300) }).collect();
    match rng.random_range(0..4) {
        0 => {}
        1 => rows.sort_by_key(|row| row.time),
        _ => rows.sort_by_key(|row| (row.key, row.time)),
    }
    let keys: StringArray = rows.iter().map(|row| row.key.map(|key| format!("k{key}"))).collect();
    let columns: [(&str, ArrayRef); 5] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id)))),
        ("key", Arc::new(keys)),
        ("timestamp", Arc::new(rows.iter().map(|row| row.time).collect::<Int64Array>())),
        ("x", Arc::new(Float64Array::from_iter_values(rows.iter().map(Row::x)))),
        ("wide", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| payload(row.id))))),
    ];
    let params = WriteParams {
        max_rows_per_file: *[33, 150, 1000].choose(rng).unwrap(),
        data_storage_version: Some(*versions.choose(rng).unwrap()),
        ..WriteParams::default()
    };
    let batch = reader(RecordBatch::try_from_iter(columns).unwrap());
    let mut dataset = Dataset::write(batch, &folder.path(name), Some(params)).await.unwrap();
    if rng.random_bool(0.3) {
        dataset.delete("id % 5 = 0 OR id BETWEEN 10 AND 20").await.unwrap();
        rows.retain(|row| row.id % 5 != 0 && !(10..=20).contains(&row.id));
    }
    rows
}

/// `plan` with tiny chunks, and some threads and a memory limit to run it with.
pub fn strained(plan: Plan, rng: &mut StdRng) -> (Plan, Resources) {
    let resources = Resources {
        threads: rng.random_range(1..=3),
        memory_limit: *[1, 40_000, 1 << 30].choose(rng).unwrap(),
    };
    (plan.with_grain(*[8, 50, 1000].choose(rng).unwrap()), resources)
}

/// A value as text. Floats are rounded, since their sums depend on their order in the last bit.
fn text(values: &dyn Array, row: usize) -> String {
    if values.is_null(row) {
        return "NULL".into();
    }
    if let Some(lists) = values.as_list_opt::<i32>() {
        let items = lists.value(row);
        return list((0..items.len()).map(|item| text(&items, item)));
    }
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) => format!("{:.6}", floats.value(row) + 1e-9),
        None => array_value_to_string(values, row).unwrap(),
    }
}

/// `items` as [`texts`] shows a list.
pub fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// Each row of `batches`, with each value as text.
pub fn texts(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let row = |batch: &RecordBatch, row| batch.columns().iter().map(|it| text(it, row)).collect();
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))).collect()
}

/// The `columns` of `plan` as text, from all its cursors, in the order of their positions.
pub async fn read(plan: &Plan, columns: &[&str], resources: Resources) -> Vec<Vec<String>> {
    let projection: Vec<_> = columns.iter().map(|it| plan.schema().index_of(it).unwrap()).collect();
    let execution = plan.execute(&projection, resources).await.unwrap();
    let drain = |mut cursor: lance_group::Cursor| async move {
        let mut batches = Vec::new();
        while let Some(batch) = cursor.next().await.unwrap() {
            batches.push((cursor.position(), batch));
        }
        batches
    };
    let tasks = (0..execution.max_cursors()).map(|_| tokio::spawn(drain(execution.cursor())));
    let mut batches = futures::future::try_join_all(tasks).await.unwrap().concat();
    batches.sort_by_key(|(position, _)| *position);
    texts(&batches.into_iter().map(|(_, batch)| batch).collect::<Vec<_>>())
}
