//! Random trees of views give the rows that the same steps give one at a time, through members.

use arrow::array::RecordBatchIterator;
use lance_group::options::Value;
use lance_group::{Context, Edit, LanceGroup, MemberSource, Plan, Resources, View, WriteMode};
use rand::prelude::*;

use crate::fixtures::Folder;
use crate::random::{member, read, strained, texts};

/// The columns that every member and every view of a tree has.
const COLUMNS: [&str; 5] = ["id", "key", "timestamp", "x", "wide"];
const FILTERS: &[&str] = &["id % 3 <> 0", "key <> 'k1' AND timestamp > 40", "x < 9 OR id IS NULL"];

fn map(pairs: Vec<(&str, Value)>) -> Value {
    Value::Map(pairs.into_iter().map(|(name, value)| (name.to_string(), value)).collect())
}

fn pick(rng: &mut StdRng, choices: &[&str]) -> Value {
    (*choices.choose(rng).unwrap()).into()
}

/// A join of `source`, and expressions over its columns that give an integer and a float.
fn join(rng: &mut StdRng, name: &str, source: &str) -> (Value, [String; 2]) {
    let mut options = vec![
        ("source", source.into()),
        ("by", Vec::from_iter(rng.random_bool(0.8).then_some("key")).into()),
    ];
    options.extend(rng.random_bool(0.4).then(|| ("filter", pick(rng, FILTERS))));
    let mut values = [format!("{name}_id"), format!("{name}_x")];
    let kind = rng.random_range(0..7);
    if kind == 0 {
        options.extend([
            ("before", 20.into()),
            ("aggregates", vec!["last(id)", "max(x)", "list(id)"].into()),
        ]);
        return (map(options), [format!("{name}_last_id"), format!("{name}_max_x")]);
    }
    options.push(("columns", vec!["id", "timestamp", "x", "wide"].into()));
    options.extend(rng.random_bool(0.25).then(|| ("output", "inner".into())));
    options.push((
        "direction",
        if kind == 1 { "nearest".into() } else { pick(rng, &["backward", "forward", "nearest"]) },
    ));
    options.extend((kind == 1 || rng.random_bool(0.5)).then(|| ("tolerance", 12.into())));
    match kind {
        1 => options.push(("one_to_one", true.into())),
        2 => options.push(("interpolate", "linear".into())),
        3 | 4 => {
            options.push((if kind == 3 { "steps" } else { "offsets" }, vec![-1, 0, 2].into()));
            values = values.map(|list| format!("{list}[3]"));
        }
        _ if rng.random_bool(0.5) => values[0] = format!("{name}_timestamp"),
        _ => {}
    }
    (map(options), values)
}

/// A view over `last`, as its base or as a join's source, and over any of `sources`.
fn view(rng: &mut StdRng, name: &str, last: &str, sources: &[String]) -> View {
    let mut view = View::new(name);
    let mut set = |name: &str, value: Value| view.set(name, &value).unwrap();
    if rng.random_bool(0.3) {
        set("filter", pick(rng, FILTERS));
    }
    if rng.random_bool(0.2) {
        set("type", "temporal_resample".into());
        set("base", last.into());
        set("by", "key".into());
        set("every", 9.into());
        set("method", pick(rng, &["previous", "nearest", "linear"]));
        set("columns", COLUMNS.to_vec().into());
        return view;
    }
    let other = sources.choose(rng).unwrap().as_str();
    let (base, source) = if rng.random() { (last, other) } else { (other, last) };
    let names = [format!("{name}p"), format!("{name}q")];
    let (first, [integer, float]) = join(rng, &names[0], source);
    let (second, [_, later]) = join(rng, &names[1], other);
    set("base", base.into());
    set("joins", map(vec![(&names[0], first), (&names[1], second)]));
    if rng.random_bool(0.3) {
        set(
            "result_filter",
            format!("({float} IS NULL OR {float} > 2) AND timestamp < 280").into(),
        );
    }
    // Later levels then join by a time and filter by values that no member has.
    let time = if rng.random_bool(0.3) {
        format!("coalesce({integer}, 7) AS timestamp")
    } else {
        "timestamp".into()
    };
    let x = format!("coalesce({float}, {later}, x) AS x");
    set("columns", vec![format!("{integer} AS id"), "key".into(), time, x, "wide".into()].into());
    view
}

async fn plan(group: &LanceGroup, view: &str) -> Plan {
    group.read_view(view).plan().await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn trees_of_three_levels_equal_their_steps() {
    let mut rows_seen = 0;
    for seed in 0..24 {
        let (rng, folder) = (&mut StdRng::seed_from_u64(seed), Folder::new());
        let stepwise = || Edit::new(&folder.path("steps"), &Context::default()).create_if_missing();
        let (mut tree, mut steps, mut sources) = (folder.edit(), stepwise(), Vec::new());
        for name in ["a", "b"] {
            member(&folder, name, rng).await;
            tree = tree.add_member(MemberSource::new(name, folder.path(name)));
            steps = steps.add_member(MemberSource::new(name, folder.path(name)));
            sources.push(name.to_string());
        }
        steps.commit().await.unwrap();

        let mut expected = Vec::new();
        for name in ["u", "v", "w"] {
            let view = view(rng, name, &sources[sources.len() - 1], &sources);
            let mut step = view.clone();
            step.name = format!("step_{name}");
            let step = plan(
                &stepwise().add_view(step).commit().await.unwrap().group,
                &format!("step_{name}"),
            )
            .await;
            let batches = step.collect().await.unwrap();
            expected = texts(&batches);
            let rows = RecordBatchIterator::new(batches.into_iter().map(Ok), step.schema());
            stepwise().write_member(name, rows, WriteMode::Create).commit().await.unwrap();
            tree = tree.add_view(view);
            sources.push(name.to_string());
        }
        rows_seen += expected.len();

        let group = tree.commit().await.unwrap().group;
        let (whole, resources) = strained(plan(&group, "w").await, rng);
        assert_eq!(
            read(&whole, &COLUMNS, resources).await,
            expected,
            "seed {seed}\n{}",
            group.spec()
        );

        let mut parts = Vec::new();
        for part in whole.split(3) {
            parts.extend(read(&whole.within(&part), &COLUMNS, resources).await);
        }
        assert_eq!(parts, expected, "parts of seed {seed}");

        let rows: Vec<u64> = (0..expected.len().min(9))
            .map(|_| rng.random_range(0..expected.len() as u64))
            .collect();
        let taken = whole.take(&rows, &[0, 1, 2, 3, 4], resources).await.unwrap();
        let wanted: Vec<_> = rows.iter().map(|&row| expected[row as usize].clone()).collect();
        assert_eq!(texts(&taken), wanted, "rows {rows:?} of seed {seed}");

        let copied = *["u", "v", "w"].choose(rng).unwrap();
        let edit = folder.edit().materialize(copied, None, Resources::default());
        let stored = plan(&edit.commit().await.unwrap().group, "w").await;
        assert_eq!(read(&stored, &COLUMNS, resources).await, expected, "copy of seed {seed}");
    }
    assert!(rows_seen > 500, "the trees gave only {rows_seen} rows");
}
