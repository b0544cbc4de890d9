//! Holds whole queries to a naive reference, over options, orders, fragment layouts, file formats,
//! filters, block sizes, threads and memory limits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use lance::Dataset;
use lance::dataset::WriteParams;
use lance_file::version::LanceFileVersion;
use lance_group::options::JoinOptions;
use lance_group::{MemberSource, Plan, Relationship, Resources};
use rand::prelude::*;

use crate::fixtures::{Folder, reader};

#[derive(Clone, Copy, Debug)]
struct Row {
    id: i64,
    key: Option<i64>,
    time: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
struct Choice {
    direction: &'static str,
    exact: bool,
    latest: bool,
    tolerance: Option<i64>,
    keyed: bool,
    inner: bool,
}

impl Choice {
    fn random(rng: &mut StdRng) -> Self {
        Self {
            direction: ["backward", "forward", "nearest"].choose(rng).unwrap(),
            exact: rng.random(),
            latest: rng.random(),
            tolerance: *[None, Some(0), Some(3), Some(40)].choose(rng).unwrap(),
            keyed: rng.random_bool(0.8),
            inner: rng.random_bool(0.3),
        }
    }

    fn relationship(self, left: &str, right: &str) -> lance_group::Result<Relationship> {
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

    fn naive(self, left: Option<Row>, right: &[Row]) -> Option<Row> {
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
fn payload(id: i64) -> String {
    let mut rng = StdRng::seed_from_u64(id as u64);
    (0..600).map(|_| rng.random_range('!'..='~')).collect()
}

/// Writes a random member, deletes some of it, and returns its live rows.
async fn member(folder: &Folder, name: &str, rng: &mut StdRng) -> Vec<Row> {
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
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id)))),
        ("key", Arc::new(keys)),
        ("timestamp", Arc::new(rows.iter().map(|row| row.time).collect::<Int64Array>())),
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

/// Each output row's ids in the three members, after checking that its wide values go with them.
async fn run(plan: &Plan, resources: Resources, cursors: usize) -> Vec<[Option<i64>; 3]> {
    let names = ["id", "wide", "b_id", "b_wide", "c_id", "c_wide"];
    let projection = names.map(|name| plan.schema().index_of(name).unwrap());
    let execution = plan.execute(&projection, resources).await.unwrap();
    let drain = |mut cursor: lance_group::Cursor| async move {
        let mut rows = Vec::new();
        while let Some(batch) = cursor.next().await.unwrap() {
            assert!(batch.num_rows() > 0);
            rows.extend((0..batch.num_rows()).map(|row| {
                [0, 2, 4].map(|at| {
                    let (ids, wide) = (
                        batch.column(at).as_primitive::<Int64Type>(),
                        batch.column(at + 1).as_string::<i32>(),
                    );
                    let id = ids.is_valid(row).then(|| ids.value(row));
                    assert_eq!(
                        wide.is_valid(row).then(|| wide.value(row)),
                        id.map(payload).as_deref()
                    );
                    id
                })
            }));
        }
        rows
    };
    let tasks: Vec<_> = (0..cursors).map(|_| tokio::spawn(drain(execution.cursor()))).collect();
    futures::future::try_join_all(tasks).await.unwrap().concat()
}

type Filter = (&'static str, fn(&Row) -> bool);

const FILTERS: &[Filter] = &[
    ("timestamp >= 0 OR timestamp IS NULL", |_| true),
    ("key = 'k0' AND timestamp BETWEEN 50 AND 199.5", |r| {
        r.key == Some(0) && r.time.is_some_and(|t| (50..200).contains(&t))
    }),
    ("NOT (\"key\" IN ('k1', 'k2') OR 100 > timestamp)", |r| {
        r.key.is_some_and(|k| k != 1 && k != 2) && r.time >= Some(100)
    }),
    ("id % 3 = 1 AND timestamp <> 7", |r| r.id % 3 == 1 && r.time.is_some_and(|t| t != 7)),
];

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn views_equal_the_naive_join() {
    for seed in 0..40 {
        let (rng, folder) = (&mut StdRng::seed_from_u64(seed), Folder::new());
        let (mut edit, mut members) = (folder.edit(), Vec::new());
        for name in ["a", "b", "c"] {
            members.push(member(&folder, name, rng).await);
            edit = edit.add_member(MemberSource::new(name, folder.path(name)));
        }
        let (first, second, chained) = (Choice::random(rng), Choice::random(rng), rng.random());
        let edit = edit
            .add_relationship(first.relationship("a", "b").unwrap())
            .add_relationship(second.relationship(if chained { "b" } else { "a" }, "c").unwrap());
        let query =
            edit.commit().await.unwrap().group.align().base("a").with("b").with("c").query();

        for filter in [None, FILTERS.choose(rng)] {
            let passing =
                members[0].iter().filter(|row| filter.is_none_or(|(_, passes)| passes(row)));
            let joined = passing.filter_map(|&a| {
                let b = first.naive(Some(a), &members[1]);
                let c = second.naive(if chained { b } else { Some(a) }, &members[2]);
                let kept = (b.is_some() || !first.inner) && (c.is_some() || !second.inner);
                kept.then(|| [Some(a), b, c].map(|row| row.map(|row| row.id)))
            });
            let mut expected: Vec<_> = joined.collect();
            let query = filter.map_or(query.clone(), |(sql, _)| query.clone().filter(sql));
            let plan = query.plan().await.unwrap().with_grain(*[8, 50, 1000].choose(rng).unwrap());
            let resources = Resources {
                threads: rng.random_range(1..=3),
                memory_limit: *[1, 40_000, 1 << 30].choose(rng).unwrap(),
            };
            assert_eq!(run(&plan, resources, 1).await, expected, "seed {seed}");

            let mut shared = run(&plan, resources, 3).await;
            shared.sort_unstable();
            expected.sort_unstable();
            assert_eq!(shared, expected, "seed {seed}");
        }
    }
}
