//! Holds whole queries to a naive reference, over options, orders, fragment layouts, file formats,
//! filters, block sizes, threads and memory limits.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use lance_group::{MemberSource, Plan, Resources};
use rand::prelude::*;

use crate::fixtures::Folder;
use crate::random::{Choice, Row, member, payload, strained};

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
            let (plan, resources) = strained(query.plan().await.unwrap(), rng);
            assert_eq!(run(&plan, resources, 1).await, expected, "seed {seed}");

            let mut shared = run(&plan, resources, 3).await;
            shared.sort_unstable();
            expected.sort_unstable();
            assert_eq!(shared, expected, "seed {seed}");
        }
    }
}
