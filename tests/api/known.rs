//! Holds known-at joins, interval joins and `skip_nulls` to naive references, with tiny chunks and
//! in any order of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use lance_group::options::{ResampleOptions, Value, WindowOptions};
use lance_group::{JoinRequest, LanceGroup, Query, Relationship, WriteMode};
use rand::prelude::*;

use crate::fixtures::{Folder, reader};
use crate::random::{Choice, list, read, strained};

const SEEDS: u64 = 16;
const NULL: &str = "NULL";

/// A row of either side. `later` is a left row's cutoff, and when a right row is known or ends.
#[derive(Clone, Copy, Debug)]
struct Row {
    id: i64,
    key: Option<i64>,
    time: Option<i64>,
    later: Option<i64>,
    revision: Option<i64>,
    x: Option<f64>,
}

fn rows(rng: &mut StdRng) -> Vec<Row> {
    let (count, keys) = (*[1, 60, 500, 500].choose(rng).unwrap(), *[1, 3, 20].choose(rng).unwrap());
    let (nulls, filled) = (*[0.0, 0.1].choose(rng).unwrap(), *[0.02, 0.6].choose(rng).unwrap());
    let (late, delay) = *[(0.05, 30), (0.5, 10), (1.0, 200)].choose(rng).unwrap();
    let row = |id| {
        let time = rng.random_range(0..300);
        let later =
            time + if rng.random_bool(late) { rng.random_range(-delay / 2..delay) } else { 0 };
        let [key, time, later, revision] = [rng.random_range(0..keys), time, later, id * 7 % 3]
            .map(|value| (!rng.random_bool(nulls)).then_some(value));
        let x = rng.random_bool(filled).then_some((id * id % 17) as f64);
        Row { id, key, time, later, revision, x }
    };
    let mut rows: Vec<_> = (0..count).map(row).collect();
    match rng.random_range(0..5) {
        0 => {}
        1 => rows.sort_by_key(|row| row.time),
        2 => rows.sort_by_key(|row| (row.key, row.later)),
        _ => rows.sort_by_key(|row| (row.key, row.time)),
    }
    rows
}

fn batch(rows: &[Row]) -> RecordBatch {
    let column = |of: fn(&Row) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(of)));
    let columns: [(&str, ArrayRef); 6] = [
        ("id", column(|row| Some(row.id))),
        ("key", column(|row| row.key)),
        ("timestamp", column(|row| row.time)),
        ("later", column(|row| row.later)),
        ("revision", column(|row| row.revision)),
        ("x", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.x)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Members `a` and `b`, and a random way of joining them.
struct Case {
    folder: Folder,
    rng: StdRng,
    seed: u64,
    choice: Choice,
    /// All of `a`, all of `b`, and the rows of `b` that pass the join's filter.
    left: Vec<Row>,
    whole: Vec<Row>,
    right: Vec<Row>,
    has_known_at: bool,
    has_cutoff: bool,
    has_tie: bool,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (left, whole, is_filtered) = (rows(&mut rng), rows(&mut rng), rng.random_bool(0.3));
        let right = whole.iter().filter(|row| !is_filtered || row.id % 3 != 0).copied().collect();
        let mut choice = Choice::random(&mut rng);
        choice.tolerance = choice.tolerance.filter(|_| rng.random());
        let has_known_at = rng.random_bool(0.85);
        let (has_cutoff, has_tie) = (has_known_at && rng.random(), !has_known_at || rng.random());
        let folder = Folder::new();
        Self { folder, rng, seed, choice, left, whole, right, has_known_at, has_cutoff, has_tie }
    }

    /// The as-of relationship that was chosen.
    fn asof(&self) -> Relationship {
        let mut it = self.choice.relationship("a", "b").unwrap();
        it.options.known_at = self.has_known_at.then(|| "later".into());
        it.options.left_known_at = self.has_cutoff.then(|| "later".into());
        it.options.tie_by = self.has_tie.then(|| "revision".into());
        it
    }

    /// A relationship of another type, with the keys and the output that were chosen.
    fn other(&self, kind: &str) -> Relationship {
        let (mut it, chosen) = (Relationship::between("to_b", "a", "b"), self.asof().options);
        (it.options.by, it.options.output) = (chosen.by, chosen.output);
        it.with("type", kind).unwrap()
    }

    /// Stores both members, and `relationship` with `more` options.
    async fn store(&self, mut relationship: Relationship, more: &[(&str, Value)]) -> LanceGroup {
        for (name, value) in more {
            relationship.set(name, value).unwrap();
        }
        let is_filtered = self.right.len() < self.whole.len();
        relationship.options.right_filter = is_filtered.then(|| "id % 3 <> 0".into());
        let edit =
            self.folder.edit().write_member("a", reader(batch(&self.left)), WriteMode::Create);
        let edit = edit.write_member("b", reader(batch(&self.whole)), WriteMode::Create);
        edit.add_relationship(relationship).commit().await.unwrap().group
    }

    /// Checks `columns` of `query`. `expected` gives a left row's, and whether it has its matches.
    async fn check(
        &mut self,
        query: Query,
        columns: &[&str],
        expected: impl Fn(&Self, Row) -> (Vec<String>, bool),
    ) {
        let all = self.left.iter().map(|row| expected(self, *row));
        let kept = all.filter(|(_, is_matched)| *is_matched || !self.choice.inner);
        let rows: Vec<_> = kept.map(|(values, _)| values).collect();
        for _ in 0..2 {
            let (plan, resources) = strained(query.plan().await.unwrap(), &mut self.rng);
            let (seed, choice) = (self.seed, self.choice);
            assert_eq!(read(&plan, columns, resources).await, rows, "seed {seed}, {choice:?}");
        }
    }

    /// The right rows with the key of `left`, by position.
    fn of_key(&self, left: Row) -> Vec<Row> {
        let has_key =
            |row: &&Row| !self.choice.keyed || (left.key.is_some() && left.key == row.key);
        self.right.iter().filter(has_key).copied().collect()
    }

    /// Those of them that have a time and that `left` knows, in order.
    fn timeline(&self, left: Row) -> Vec<Row> {
        let (cutoff, mut rows) =
            (if self.has_cutoff { left.later } else { left.time }, self.of_key(left));
        let is_known = |row: &Row| row.later.zip(cutoff).is_some_and(|(known, at)| known <= at);
        rows.retain(|row| row.time.is_some() && (!self.has_known_at || is_known(row)));
        rows.sort_by_key(|row| (row.time, self.known(row), row.revision.filter(|_| self.has_tie)));
        rows
    }

    fn known(&self, row: &Row) -> Option<i64> {
        row.later.filter(|_| self.has_known_at)
    }

    /// The row of `timeline` that is closest to the time `at`.
    fn closest(&self, timeline: &[Row], at: Option<i64>, direction: &str) -> Option<Row> {
        let Choice { exact, latest, tolerance, .. } = self.choice;
        let sign = if latest { 1 } else { -1 };
        let candidates = timeline.iter().zip(0_i64..).filter_map(|(row, place)| {
            let lead = row.time? - at?;
            let allowed = direction != if lead > 0 { "backward" } else { "forward" };
            let allowed = if lead == 0 { exact } else { allowed };
            (allowed && tolerance.is_none_or(|tolerance| lead.abs() <= tolerance))
                .then_some(((-lead.abs(), sign * lead, self.known(row), sign * place), *row))
        });
        candidates.max_by_key(|(rank, _)| *rank).map(|(_, row)| row)
    }

    fn matched(&self, timeline: &[Row], at: Option<i64>) -> Option<Row> {
        self.closest(timeline, at, self.choice.direction)
    }

    /// The rows of `timeline` on both sides of `at`, and how far `at` is on the way between them.
    fn around(&self, timeline: &[Row], at: Option<i64>) -> Option<(Row, Row, f64)> {
        let [behind, ahead] = ["backward", "forward"].map(|way| self.closest(timeline, at, way));
        let (passed, whole) = (at? - behind?.time?, ahead?.time? - behind?.time?);
        Some((behind?, ahead?, if passed == 0 { 0.0 } else { passed as f64 / whole as f64 }))
    }

    fn interpolated(&self, timeline: &[Row], at: Option<i64>) -> Option<f64> {
        let (behind, ahead, weight) = self.around(timeline, at)?;
        Some(behind.x? + (ahead.x? - behind.x?) * weight)
    }
}

fn request() -> JoinRequest {
    JoinRequest { relationship: Some("to_b".into()), ..JoinRequest::default() }
}

fn number(value: Option<i64>) -> String {
    value.map_or(NULL.into(), |value| value.to_string())
}

fn id(row: Option<Row>) -> String {
    number(row.map(|row| row.id))
}

fn float(value: Option<f64>) -> String {
    value.map_or(NULL.into(), |value| format!("{:.6}", value + 1e-9))
}

/// The ids of `rows` as a list, which is NULL without any.
fn ids(rows: &[Row]) -> String {
    if rows.is_empty() { NULL.into() } else { list(rows.iter().map(|row| id(Some(*row)))) }
}

/// The ids of `matches` as a list, and whether none is missing.
fn listed(matches: Vec<Option<Row>>) -> (Vec<String>, bool) {
    (vec![list(matches.iter().copied().map(id))], matches.iter().all(Option::is_some))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_match_is_the_closest_row_that_is_known() {
    for seed in 0..3 * SEEDS {
        let mut case = Case::new(seed);
        let query = case.store(case.asof(), &[]).await.asof_join(request());
        let expected = |it: &Case, row: Row| {
            let found = it.matched(&it.timeline(row), row.time);
            (vec![id(found), number(found.and_then(|row| row.time))], found.is_some())
        };
        case.check(query, &["b_id", "b_timestamp"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn steps_count_known_rows() {
    for seed in 100..100 + 2 * SEEDS {
        let mut case = Case::new(seed);
        let all: [&[i64]; 3] = [&[-2, -1, 0], &[1, 2], &[20, -25, 0, 1]];
        let steps = *all.choose(&mut case.rng).unwrap();
        let group = case.store(case.asof(), &[("steps", steps.to_vec().into())]).await;
        let expected = |it: &Case, row: Row| {
            let timeline = it.timeline(row);
            let found = it.matched(&timeline, row.time);
            let at = found.and_then(|found| timeline.iter().position(|it| it.id == found.id));
            let step = |step: &i64| timeline.get(at?.checked_add_signed(*step as isize)?).copied();
            listed(steps.iter().map(step).collect())
        };
        case.check(group.asof_join(request()), &["b_id"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn offsets_move_the_time_and_not_the_cutoff() {
    for seed in 200..200 + SEEDS {
        let (mut case, offsets) = (Case::new(seed), [-20_i64, 0, 7]);
        let group = case.store(case.asof(), &[("offsets", offsets.to_vec().into())]).await;
        let expected = |it: &Case, row: Row| {
            let timeline = it.timeline(row);
            listed(offsets.map(|by| it.matched(&timeline, row.time.map(|at| at + by))).to_vec())
        };
        case.check(group.asof_join(request()), &["b_id"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn interpolation_is_between_known_rows() {
    for seed in 300..300 + SEEDS {
        let mut case = Case::new(seed);
        let group = case.store(case.asof(), &[("interpolate", "linear".into())]).await;
        let expected = |it: &Case, row: Row| {
            let timeline = it.timeline(row);
            let (x, found) =
                (it.interpolated(&timeline, row.time), it.matched(&timeline, row.time));
            (vec![float(x), id(found)], it.around(&timeline, row.time).is_some())
        };
        case.check(group.asof_join(request()), &["b_x", "b_id"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn windows_aggregate_known_rows() {
    for seed in 400..400 + SEEDS {
        let mut case = Case::new(seed);
        let (before, after) = (case.rng.random_range(0..60_i64), case.rng.random_range(0..9_i64));
        let aggregates = vec!["count(*)", "sum(x)", "first(id)", "last(id)", "list(id)"];
        let window = WindowOptions::default().with("aggregates", aggregates).unwrap();
        let window = window.with("before", before).unwrap().with("after", after).unwrap();
        let query = case.store(case.asof(), &[]).await.window(request(), window);
        let expected = |it: &Case, row: Row| {
            let mut rows = it.timeline(row);
            let lead = |other: &Row| Some(other.time? - row.time?);
            rows.retain(|other| lead(other).is_some_and(|it| (-before..=after).contains(&it)));
            let sum = rows.iter().filter_map(|row| row.x).reduce(|a, b| a + b);
            let (first, last) = (id(rows.first().copied()), id(rows.last().copied()));
            (vec![rows.len().to_string(), float(sum), first, last, ids(&rows)], true)
        };
        let columns = ["b_count", "b_sum_x", "b_first_id", "b_last_id", "b_list_id"];
        case.check(query, &columns, expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn each_column_skips_its_own_nulls() {
    for seed in 500..500 + SEEDS {
        let mut case = Case::new(seed);
        if seed % 2 == 0 {
            (case.has_known_at, case.has_cutoff, case.has_tie) = (false, false, false);
        }
        let is_linear = case.rng.random_bool(0.3);
        let method = if is_linear { "linear" } else { "none" };
        let more = [("skip_nulls", true.into()), ("interpolate", method.into())];
        let query = case.store(case.asof(), &more).await.asof_join(request());
        let expected = |it: &Case, row: Row| {
            let all = it.timeline(row);
            let having = |has: fn(&Row) -> bool| Vec::from_iter(all.iter().copied().filter(has));
            let (xs, revisions) = (having(|it| it.x.is_some()), having(|it| it.revision.is_some()));
            let found = it.matched(&all, row.time);
            let (x, is_matched) = match is_linear {
                true => (it.interpolated(&xs, row.time), it.around(&all, row.time).is_some()),
                false => (it.matched(&xs, row.time).and_then(|it| it.x), found.is_some()),
            };
            let revision = it.matched(&revisions, row.time).and_then(|it| it.revision);
            (vec![float(x), number(found.and_then(|it| it.time)), number(revision)], is_matched)
        };
        case.check(query, &["b_x", "b_timestamp", "b_revision"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn resampling_skips_nulls() {
    for seed in 600..600 + SEEDS / 2 {
        let case = &mut Case::new(seed);
        (case.has_known_at, case.has_cutoff, case.has_tie) = (false, false, false);
        case.right.clone_from(&case.whole);
        let Choice { tolerance, .. } = case.choice;
        case.choice = Choice { exact: true, latest: true, keyed: false, ..case.choice };
        let mut options = ResampleOptions::default().with("every", 7_i64).unwrap();
        options.set("tolerance", &tolerance.map_or(Value::Null, Value::from)).unwrap();
        let options = options.with("method", "linear").unwrap().with("skip_nulls", true).unwrap();
        let query = case.store(case.asof(), &[]).await.resample("b", options);

        let mut timeline = case.timeline(case.left[0]);
        let ends = timeline.first().zip(timeline.last()).and_then(|(a, b)| Some(a.time?..=b.time?));
        timeline.retain(|row| row.x.is_some());
        let ticks = ends.into_iter().flatten().filter(|tick| tick % 7 == 0).map(Some);
        let row = |tick| vec![number(tick), float(case.interpolated(&timeline, tick))];
        let expected: Vec<_> = ticks.map(row).collect();
        let (plan, resources) = strained(query.plan().await.unwrap(), &mut case.rng);
        assert_eq!(read(&plan, &["timestamp", "x"], resources).await, expected, "seed {seed}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_span_holds_the_times_between_its_ends() {
    for seed in 700..700 + 2 * SEEDS {
        let (mut case, is_list) = (Case::new(seed), seed % 2 == 0);
        let closed = *["left", "right", "both", "none"].choose(&mut case.rng).unwrap();
        let shift = *[0_i64, 0, -4].choose(&mut case.rng).unwrap();
        let more = [
            ("right_start", "timestamp".into()),
            ("right_end", "later".into()),
            ("closed", if closed == "left" { Value::Null } else { closed.into() }),
            ("right_offset", shift.into()),
            ("matches", if is_list { "list" } else { "one" }.into()),
            ("tie_break", if case.choice.latest { "latest" } else { "earliest" }.into()),
        ];
        let query = case.store(case.other("temporal_interval"), &more).await.asof_join(request());
        let expected = |it: &Case, row: Row| {
            let holds = |span: &Row| {
                let (at, start, end) =
                    (row.time? - shift, span.time?, span.later.unwrap_or(i64::MAX));
                let has_started = start < at || (start == at && matches!(closed, "left" | "both"));
                Some(has_started && (at < end || (at == end && matches!(closed, "right" | "both"))))
            };
            let mut spans = it.of_key(row);
            spans.retain(|span| holds(span) == Some(true));
            spans.sort_by_key(|span| span.time);
            let mut last =
                spans.iter().filter(|it| Some(it.time) == spans.last().map(|it| it.time));
            let one = if it.choice.latest { last.next_back() } else { last.next() };
            (vec![if is_list { ids(&spans) } else { id(one.copied()) }], one.is_some())
        };
        case.check(query, &["b_id"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_foreign_key_lists_all_its_rows() {
    for seed in 800..800 + SEEDS / 2 {
        let mut case = Case::new(seed);
        case.choice.keyed = true;
        let group = case.store(case.other("foreign_key"), &[("matches", "list".into())]).await;
        let expected =
            |it: &Case, row: Row| (vec![ids(&it.of_key(row))], !it.of_key(row).is_empty());
        case.check(group.asof_join(request()), &["b_id"], expected).await;
    }
}
