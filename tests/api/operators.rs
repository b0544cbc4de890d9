//! Holds each operator to a naive reference, with tiny chunks, in any order of rows, and with and
//! without filters on either side.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use lance_group::options::{JoinOptions, ResampleOptions, Value, WindowOptions};
use lance_group::{JoinRequest, LanceGroup, MemberSource, Query, Relationship, WriteMode};
use rand::prelude::*;

use crate::fixtures::{Folder, reader};
use crate::random::{Choice, Row, list, member, payload, read, strained};

const SEEDS: u64 = 16;
const NULL: &str = "NULL";

/// Members `a` and `b`, and random ways of joining them.
struct Case {
    folder: Folder,
    group: LanceGroup,
    rng: StdRng,
    seed: u64,
    choice: Choice,
    /// All of `a`, and the rows of `b` that pass the join's filter.
    left: Vec<Row>,
    right: Vec<Row>,
    right_filter: Option<&'static str>,
}

impl Case {
    async fn new(seed: u64) -> Self {
        let (mut rng, folder) = (StdRng::seed_from_u64(seed), Folder::new());
        let left = member(&folder, "a", &mut rng).await;
        let mut right = member(&folder, "b", &mut rng).await;
        let right_filter = rng.random_bool(0.5).then_some("id % 3 <> 0");
        right.retain(|row| right_filter.is_none() || row.id % 3 != 0);
        let source = |name| MemberSource::new(name, folder.path(name));
        let by_id = Relationship::between("by_id", "a", "b").with("type", "foreign_key").unwrap();
        let edit = folder.edit().add_member(source("a")).add_member(source("b"));
        let edit = edit.add_relationship(by_id.with("by", "id").unwrap());
        let (group, choice) = (edit.commit().await.unwrap().group, Choice::random(&mut rng));
        Self { folder, group, rng, seed, choice, left, right, right_filter }
    }

    /// The join of `b` to `a` as it was chosen, and with `more` options.
    async fn join(&mut self, more: &[(&str, Value)]) -> JoinRequest {
        let mut near = self.choice.relationship("a", "b").unwrap();
        for (name, value) in more {
            near.set(name, value).unwrap();
        }
        near.options.right_filter = self.right_filter.map(str::to_string);
        self.group = self.folder.edit().add_relationship(near).commit().await.unwrap().group;
        JoinRequest { relationship: Some("to_b".into()), ..JoinRequest::default() }
    }

    /// Checks `columns` of `query`, with and without a filter. `expected` gives those of a left row
    /// at a position, unless it is left out.
    async fn check(
        &mut self,
        query: Query,
        columns: &[&str],
        expected: impl Fn(&Self, usize, Row) -> Option<Vec<String>>,
    ) {
        for is_filtered in [false, true] {
            let left =
                self.left.iter().enumerate().filter(|(_, row)| !is_filtered || row.id % 4 == 1);
            let rows: Vec<_> = left.filter_map(|(at, row)| expected(self, at, *row)).collect();
            let query =
                if is_filtered { query.clone().filter("id % 4 = 1") } else { query.clone() };
            let (plan, resources) = strained(query.plan().await.unwrap(), &mut self.rng);
            let (seed, choice) = (self.seed, self.choice);
            assert_eq!(read(&plan, columns, resources).await, rows, "seed {seed}, {choice:?}");
        }
    }

    /// The right rows that have a time and the key of `left`, in (time, position) order.
    fn timeline(&self, left: Row) -> Vec<Row> {
        let has_key =
            |row: &&Row| !self.choice.keyed || (left.key.is_some() && left.key == row.key);
        let mut rows: Vec<_> = self.right.iter().filter(has_key).copied().collect();
        rows.retain(|row| row.time.is_some());
        rows.sort_by_key(|row| row.time);
        rows
    }

    /// The ids and the wide values of `matches` as lists, unless an inner join lacks one of them.
    fn listed(&self, matches: &[Option<Row>]) -> Option<Vec<String>> {
        let is_kept = !self.choice.inner || matches.iter().all(Option::is_some);
        is_kept.then(|| [id, wide].map(|of| list(matches.iter().copied().map(of))).to_vec())
    }

    /// The id and the wide value of `found`, unless an inner join lacks it.
    fn single(&self, found: Option<Row>) -> Option<Vec<String>> {
        (found.is_some() || !self.choice.inner).then(|| vec![id(found), wide(found)])
    }

    /// The float of `b` at the time and the key of `left`, if it has rows on both sides of that.
    fn interpolated(&self, left: Row) -> Option<f64> {
        let side = |direction| Choice { direction, ..self.choice }.naive(Some(left), &self.right);
        let (behind, ahead) = (side("backward")?, side("forward")?);
        let (passed, whole) = (left.time? - behind.time?, ahead.time? - behind.time?);
        let weight = if passed == 0 { 0.0 } else { passed as f64 / whole as f64 };
        Some(behind.x() + (ahead.x() - behind.x()) * weight)
    }
}

fn id(row: Option<Row>) -> String {
    row.map_or(NULL.into(), |row| row.id.to_string())
}

fn wide(row: Option<Row>) -> String {
    row.map_or(NULL.into(), |row| payload(row.id))
}

fn float(value: Option<f64>) -> String {
    value.map_or(NULL.into(), |value| format!("{:.6}", value + 1e-9))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_match_sees_only_the_right_rows_that_pass() {
    for seed in 0..SEEDS {
        let mut case = Case::new(seed).await;
        let request = case.join(&[]).await;
        let expected = |it: &Case, _, row| it.single(it.choice.naive(Some(row), &it.right));
        case.check(case.group.asof_join(request), &["b_id", "b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn steps_count_rows_from_the_match() {
    for seed in 100..100 + 2 * SEEDS {
        let mut case = Case::new(seed).await;
        let all: [&[i64]; 4] = [&[0], &[-2, -1, 0], &[0, 1, 2, 3], &[40, -25, 1, 1]];
        let steps = *all.choose(&mut case.rng).unwrap();
        let request = case.join(&[("steps", steps.to_vec().into())]).await;
        let expected = |it: &Case, _, row| {
            let (timeline, found) = (it.timeline(row), it.choice.naive(Some(row), &it.right));
            let at = found.and_then(|found| timeline.iter().position(|it| it.id == found.id));
            let step = |step: &i64| timeline.get(at?.checked_add_signed(*step as isize)?).copied();
            it.listed(&steps.iter().map(step).collect::<Vec<_>>())
        };
        case.check(case.group.asof_join(request), &["b_id", "b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn offsets_match_at_each_distance() {
    for seed in 200..200 + SEEDS {
        let (mut case, offsets) = (Case::new(seed).await, [-20_i64, 0, 7]);
        let request = case.join(&[("offsets", offsets.to_vec().into())]).await;
        let expected = |it: &Case, _, row: Row| {
            let moved = |offset| Row { time: row.time.map(|time| time + offset), ..row };
            it.listed(&offsets.map(|offset| it.choice.naive(Some(moved(offset)), &it.right)))
        };
        case.check(case.group.asof_join(request), &["b_id", "b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn interpolation_takes_the_line_between_two_rows() {
    for seed in 300..300 + SEEDS {
        let mut case = Case::new(seed).await;
        let request = case.join(&[("interpolate", "linear".into())]).await;
        let expected = |it: &Case, _, row| {
            let (x, found) = (it.interpolated(row), it.choice.naive(Some(row), &it.right));
            (x.is_some() || !it.choice.inner).then(|| vec![float(x), wide(found)])
        };
        case.check(case.group.asof_join(request), &["b_x", "b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn pairs_are_taken_closest_first_among_all_left_rows() {
    for seed in 400..400 + SEEDS {
        let mut case = Case::new(seed).await;
        let tolerance = *[0, 3, 10].choose(&mut case.rng).unwrap();
        case.choice = Choice { direction: "nearest", tolerance: Some(tolerance), ..case.choice };
        let request = case.join(&[("one_to_one", true.into())]).await;

        let (Choice { keyed, exact, latest, .. }, mut pairs) = (case.choice, Vec::new());
        for (l, a) in (0_i64..).zip(&case.left) {
            for (r, b) in (0_i64..).zip(&case.right) {
                let Some((from, to)) = a.time.zip(b.time) else { continue };
                let (lag, sign) = ((from - to).abs(), if latest { -1 } else { 1 });
                if lag <= tolerance
                    && (exact || lag > 0)
                    && (!keyed || (a.key.is_some() && a.key == b.key))
                {
                    pairs.push((
                        [lag, sign * to, sign * from, sign * r, sign * l],
                        l as usize,
                        r as usize,
                    ));
                }
            }
        }
        pairs.sort_unstable();
        let (mut partners, mut used) = (vec![None; case.left.len()], vec![false; case.right.len()]);
        for (_, l, r) in pairs {
            if partners[l].is_none() && !used[r] {
                (partners[l], used[r]) = (Some(case.right[r]), true);
            }
        }
        let expected = |it: &Case, at: usize, _| it.single(partners[at]);
        case.check(case.group.asof_join(request), &["b_id", "b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn windows_aggregate_the_rows_around() {
    for seed in 500..500 + SEEDS {
        let mut case = Case::new(seed).await;
        let (before, after) = (case.rng.random_range(0..30_i64), case.rng.random_range(0..5_i64));
        let aggregates =
            vec!["count(*)", "sum(x)", "max(wide)", "first(id)", "last(wide)", "list(id)"];
        let window =
            WindowOptions::default().with("before", before).unwrap().with("after", after).unwrap();
        let (request, window) =
            (case.join(&[]).await, window.with("aggregates", aggregates).unwrap());
        let expected = |it: &Case, _, row: Row| {
            let mut rows = it.timeline(row);
            rows.retain(|it| {
                it.time.zip(row.time).is_some_and(|(t, at)| (-before..=after).contains(&(t - at)))
            });
            let ids = (!rows.is_empty()).then(|| list(rows.iter().map(|row| id(Some(*row)))));
            Some(vec![
                rows.len().to_string(),
                float(rows.iter().map(Row::x).reduce(|a, b| a + b)),
                wide(rows.iter().copied().max_by_key(|row| payload(row.id))),
                id(rows.first().copied()),
                wide(rows.last().copied()),
                ids.unwrap_or(NULL.into()),
            ])
        };
        let columns =
            ["b_count", "b_sum_x", "b_max_wide", "b_first_id", "b_last_wide", "b_list_id"];
        case.check(case.group.window(request, window), &columns, expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_lookup_finds_the_row_with_the_key() {
    for seed in 600..600 + SEEDS {
        let mut case = Case::new(seed).await;
        let output = if case.choice.inner { "inner" } else { "left_outer" };
        let mut options = JoinOptions::default().with("output", output).unwrap();
        options.right_filter = case.right_filter.map(str::to_string);
        let request =
            JoinRequest { relationship: Some("by_id".into()), options, ..Default::default() };
        let expected = |it: &Case, _, row: Row| {
            let found = it.right.iter().find(|it| it.id == row.id).copied();
            it.single(found).map(|values| values[1..].to_vec())
        };
        case.check(case.group.asof_join(request), &["b_wide"], expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn resampling_matches_each_tick() {
    for seed in 700..700 + SEEDS {
        let mut case = Case::new(seed).await;
        let methods = [
            ("previous", "backward"),
            ("next", "forward"),
            ("nearest", "nearest"),
            ("linear", "backward"),
        ];
        let (method, direction) = *methods.choose(&mut case.rng).unwrap();
        case.choice = Choice { direction, exact: true, ..case.choice };
        let (Choice { keyed, latest, tolerance, .. }, every) =
            (case.choice, case.rng.random_range(2..20_i64));
        let mut options = ResampleOptions::default();
        for (name, value) in [
            ("every", every.into()),
            ("method", method.into()),
            ("by", Vec::from_iter(keyed.then_some("key")).into()),
            ("tie_break", if latest { "latest" } else { "earliest" }.into()),
            ("tolerance", tolerance.map_or(Value::Null, Value::from)),
        ] {
            options.set(name, &value).unwrap();
        }

        let (mut seen, mut expected) = (Vec::new(), Vec::new());
        for first in &case.right {
            let (key, timeline) = (first.key.filter(|_| keyed), case.timeline(*first));
            if timeline.is_empty() || seen.contains(&key) {
                continue;
            }
            seen.push(key);
            let [from, to] = [0, timeline.len() - 1].map(|at| timeline[at].time.unwrap());
            for time in (from..=to).filter(|time| time % every == 0) {
                let tick = Row { time: Some(time), ..*first };
                let found = case.choice.naive(Some(tick), &case.right);
                let x = if method == "linear" {
                    case.interpolated(tick)
                } else {
                    found.map(|it| it.x())
                };
                expected.push(vec![time.to_string(), float(x), wide(found)]);
            }
        }
        let query = case.group.resample("b", options);
        let query = case.right_filter.map_or(query.clone(), |sql| query.filter(sql));
        let (plan, resources) = strained(query.plan().await.unwrap(), &mut case.rng);
        assert_eq!(
            read(&plan, &["timestamp", "x", "wide"], resources).await,
            expected,
            "seed {seed}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn bars_aggregate_the_rows_up_to_the_next_tick() {
    for seed in 800..800 + SEEDS {
        let mut case = Case::new(seed).await;
        let every = case.rng.random_range(2..40_i64);
        let fill = *["none", "null", "previous"].choose(&mut case.rng).unwrap();
        let mut options = ResampleOptions::default();
        for (name, value) in [
            ("every", Value::from(every)),
            ("fill", fill.into()),
            ("by", Vec::from_iter(case.choice.keyed.then_some("key")).into()),
            ("aggregates", vec!["count(*) AS n", "sum(x * 2) AS s", "last(wide) AS w"].into()),
        ] {
            options.set(name, &value).unwrap();
        }

        let (mut seen, mut expected) = (Vec::new(), Vec::new());
        for first in &case.right {
            let (key, timeline) = (first.key.filter(|_| case.choice.keyed), case.timeline(*first));
            if timeline.is_empty() || seen.contains(&key) {
                continue;
            }
            seen.push(key);
            let (bar, mut shown) = (|row: &Row| row.time.unwrap() / every, Vec::new());
            for tick in bar(&timeline[0])..=bar(&timeline[timeline.len() - 1]) {
                let rows: Vec<_> = timeline.iter().filter(|it| bar(it) == tick).copied().collect();
                let count = rows.len();
                if count > 0 || fill != "previous" {
                    shown = rows;
                }
                let sum = float(shown.iter().map(|row| row.x() * 2.0).reduce(|a, b| a + b));
                let last = wide(shown.last().copied());
                let row = vec![(tick * every).to_string(), count.to_string(), sum, last];
                expected.extend((count > 0 || fill != "none").then_some(row));
            }
        }
        let query = case.group.resample("b", options);
        let query = case.right_filter.map_or(query.clone(), |sql| query.filter(sql));
        let (plan, resources) = strained(query.plan().await.unwrap(), &mut case.rng);
        let found = read(&plan, &["timestamp", "n", "s", "w"], resources).await;
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_prevailing_row_belongs_to_the_window() {
    for seed in 900..900 + SEEDS {
        let mut case = Case::new(seed).await;
        let before = case.rng.random_range(0..30_i64);
        let window = WindowOptions::default().with("before", before).unwrap();
        let window = window.with("prevailing", true).unwrap();
        let window = window.with("aggregates", vec!["count(*)", "median(x)", "first(id)"]).unwrap();
        let request = case.join(&[]).await;
        let expected = |it: &Case, _, row: Row| {
            let mut rows = it.timeline(row);
            rows.retain(|it| row.time.is_some() && it.time <= row.time);
            let earlier = rows.iter().filter(|it| it.time.map(|t| t + before) < row.time).count();
            let rows = &rows[earlier.saturating_sub(1)..];
            let mut sorted: Vec<_> = rows.iter().map(Row::x).collect();
            sorted.sort_by(f64::total_cmp);
            let median = (!sorted.is_empty())
                .then(|| (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0);
            Some(vec![rows.len().to_string(), float(median), id(rows.first().copied())])
        };
        let columns = ["b_count", "b_median_x", "b_first_id"];
        case.check(case.group.window(request, window), &columns, expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_clock_moves_the_times_of_its_key() {
    for seed in 1000..1000 + SEEDS {
        let mut case = Case::new(seed).await;
        case.choice.keyed = true;
        let offsets: Vec<i64> = (0..2).map(|_| case.rng.random_range(-50..50)).collect();
        let columns: [(&str, ArrayRef); 2] = [
            ("key", Arc::new(StringArray::from(vec!["k0", "k1"]))),
            ("offset_seconds", Arc::new(Int64Array::from(offsets.clone()))),
        ];
        let rows = reader(RecordBatch::try_from_iter(columns).unwrap());
        case.folder.edit().write_member("clock", rows, WriteMode::Create).commit().await.unwrap();
        for row in &mut case.right {
            let offset = row.key.and_then(|key| offsets.get(key as usize)).unwrap_or(&0);
            row.time = row.time.map(|time| time + offset);
        }
        let request = case.join(&[("clock", "clock".into()), ("time_unit", "s".into())]).await;
        let expected = |it: &Case, _, row| it.single(it.choice.naive(Some(row), &it.right));
        case.check(case.group.asof_join(request), &["b_id", "b_wide"], expected).await;
    }
}
