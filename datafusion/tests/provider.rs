//! The shared acceptance cases through Rust and DataFusion, and what DataFusion pushes down.

use std::process::Command;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use lance_group::{Context, Edit, LanceGroup, Spec, WriteMode};
use serde_json::Value;
use tempfile::TempDir;

type Rows = Vec<Vec<Option<String>>>;

fn text(value: &Value) -> Option<String> {
    if let Some(items) = value.as_array() {
        let items: Vec<_> = items.iter().map(|item| text(item).unwrap_or_default()).collect();
        return Some(format!("[{}]", items.join(", ")));
    }
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_string))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn member(data: &Value) -> RecordBatch {
    let columns = items(&data["columns"]).enumerate().map(|(at, column)| {
        let texts: StringArray = items(&data["rows"]).map(|row| text(&row[at])).collect();
        let parsed = |to| cast(&texts, &to).unwrap();
        let (name, kind) = column.as_str().unwrap().split_once(' ').unwrap();
        let values = match kind {
            "timestamp[ns]" => {
                cast(&parsed(DataType::Int64), &DataType::Timestamp(TimeUnit::Nanosecond, None))
                    .unwrap()
            }
            "int64" => parsed(DataType::Int64),
            "uint64" => parsed(DataType::UInt64),
            "bool" => parsed(DataType::Boolean),
            "double" => parsed(DataType::Float64),
            _ => parsed(DataType::Utf8),
        };
        (name, values, true)
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn rows(batches: &[RecordBatch]) -> Rows {
    let as_text = |column: &ArrayRef| {
        let to =
            if column.data_type().is_temporal() { &DataType::Int64 } else { column.data_type() };
        cast(&cast(column, to).unwrap(), &DataType::Utf8).unwrap()
    };
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(as_text).collect();
        let cell = |column: &ArrayRef, row| {
            column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_string())
        };
        rows.extend(
            (0..batch.num_rows())
                .map(|row| columns.iter().map(|column| cell(column, row)).collect()),
        );
    }
    rows
}

async fn build(
    folder: &TempDir,
    members: Vec<(String, RecordBatch)>,
    spec: &str,
) -> (LanceGroup, SessionContext) {
    let start = || Edit::new(folder.path().to_str().unwrap(), &Context::default());
    let mut edit = start().create();
    for (name, batch) in members {
        let schema = batch.schema();
        edit = edit.write_member(
            name,
            RecordBatchIterator::new([Ok(batch)], schema),
            WriteMode::Create,
        );
    }
    edit.commit().await.unwrap();
    let group = start().apply(Spec::parse(spec).unwrap()).commit().await.unwrap().group;
    let config = SessionConfig::new().with_target_partitions(3).with_information_schema(true);
    let context = SessionContext::new_with_config(config);
    lance_group_datafusion::register(&context, "run", &group).unwrap();
    (group, context)
}

async fn query(context: &SessionContext, sql: &str) -> Rows {
    rows(&context.sql(sql).await.unwrap().collect().await.unwrap())
}

/// Unoptimized futures need more stack than a test's thread has.
fn run<F: Future<Output = ()>>(test: fn() -> F) {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.thread_stack_size(32 << 20).enable_all().build().unwrap();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(32 << 20);
        thread.spawn_scoped(scope, || runtime.block_on(test())).unwrap();
    });
}

#[test]
fn the_acceptance_cases_pass_through_rust_and_datafusion() {
    run(|| async {
        let data: Value =
            serde_json::from_str(include_str!("../../test/cases/acceptance.json")).unwrap();
        let members = data["members"].as_object().unwrap().iter();
        let members = members.map(|(name, data)| (name.clone(), member(data))).collect();
        let folder = TempDir::new().unwrap();
        let (group, context) = build(&folder, members, &data["spec"].to_string()).await;
        for case in items(&data["cases"]) {
            let expected: Rows =
                items(&case["rows"]).map(|row| items(row).map(text).collect()).collect();
            let columns: Vec<_> = items(&case["columns"]).filter_map(Value::as_str).collect();
            let (view, filter) = (case["view"].as_str().unwrap(), case["filter"].as_str());

            let all = group.read_view(view);
            let plan = filter
                .into_iter()
                .fold(all, |all, filter| all.filter(filter))
                .plan()
                .await
                .unwrap();
            let projection: Vec<_> =
                columns.iter().map(|name| plan.schema().index_of(name).unwrap()).collect();
            let batches = plan.collect().await.unwrap();
            let batches: Vec<_> =
                batches.iter().map(|batch| batch.project(&projection).unwrap()).collect();
            assert_eq!(rows(&batches), expected, "Rust: {}", case["name"]);

            let (columns, filter) = (columns.join(", "), filter.unwrap_or("true"));
            let sql = format!("SELECT {columns} FROM run.{view} WHERE {filter} ORDER BY 1");
            assert_eq!(query(&context, &sql).await, expected, "DataFusion: {}", case["name"]);
        }
    });
}

#[test]
fn projections_filters_and_limits_reach_the_plan() {
    run(|| async {
        let series = |name: &str, count: i64, step: i64, first: i64| {
            let column = |step, first| -> ArrayRef {
                Arc::new(Int64Array::from_iter_values((0..count).map(|n| first + n * step)))
            };
            let batch = RecordBatch::try_from_iter([
                ("timestamp", column(step, first)),
                ("n", column(1, 0)),
            ]);
            (name.to_string(), batch.unwrap())
        };
        let spec = "{members: {camera: camera.lance, imu: imu.lance}, relationships: {near: {left: camera, right: imu}},
            views: {aligned: {base: camera, include: [imu]}}}";
        let members = vec![series("camera", 150_000, 10, 0), series("imu", 300_000, 5, -1)];
        let folder = TempDir::new().unwrap();
        let (_, context) = build(&folder, members, spec).await;
        let row =
            |cells: &[&str]| cells.iter().map(|cell| Some(cell.to_string())).collect::<Vec<_>>();
        let check = async |sql: &str, expected: &[&str], shown: &str| {
            let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
            let explained = displayable(plan.as_ref()).indent(true).to_string();
            assert!(explained.contains(shown), "{explained}");
            assert_eq!(
                rows(&collect(plan, context.task_ctx()).await.unwrap()),
                [row(expected)],
                "{sql}"
            );
            explained
        };

        let whole = "plan=camera@v1 ASOF backward imu@v1, projection=[imu_n], base_rows=150000, partitions=3";
        check("SELECT sum(imu_n) FROM run.aligned", &["22499850000"], whole).await;
        let one = "SELECT imu_timestamp FROM run.aligned WHERE timestamp = 700000";
        assert!(
            !check(one, &["699999"], "filters=[timestamp = ").await.contains("base_rows=150000")
        );
        check("SELECT n FROM run.aligned WHERE imu_n = 14 OR n < 0", &["7"], "base_rows=150000")
            .await;
        check("SELECT imu_n FROM run.aligned LIMIT 1 OFFSET 2", &["4"], "limit=3, base_rows=3")
            .await;
        check("SELECT count(*) FROM run.aligned", &["150000"], "PlaceholderRowExec").await;
        let twice = "SELECT count(*) FROM run.aligned a JOIN run.aligned b ON a.imu_n = b.n";
        check(twice, &["75000"], "HashJoinExec").await;

        let plan = context
            .sql("SELECT n FROM run.camera")
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        for _ in 0..2 {
            let batches = collect(plan.clone(), context.task_ctx()).await.unwrap();
            assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 150_000);
        }
        // A partition gives its own rows, also when it is run alone, twice or out of turn.
        for partition in [2, 2, 0] {
            let batches = plan.execute(partition, context.task_ctx()).unwrap();
            let batches = datafusion::physical_plan::common::collect(batches).await.unwrap();
            let own = (50_000 * partition..).take(50_000).map(|n| row(&[&n.to_string()]));
            assert!(rows(&batches).into_iter().eq(own), "partition {partition}");
        }
        let tables = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'run' ORDER BY 1";
        let expected = [
            row(&["aligned", "VIEW"]),
            row(&["camera", "BASE TABLE"]),
            row(&["imu", "BASE TABLE"]),
        ];
        assert_eq!(query(&context, tables).await, expected);

        // `cargo test` builds the example, unless it is told to build certain targets.
        let example = std::env::current_exe().unwrap().with_file_name("../examples/sql");
        let output = Command::new(example).arg(folder.path()).arg(one).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("| 699999 "), "{output:?}");
    });
}

#[test]
fn pushed_down_floats_decimals_and_durations_keep_their_rows() {
    run(|| async {
        let odd = [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY];
        let seconds = (0..60_000).map(|n| match n {
            30_000..30_006 => Some(odd[n - 30_000]),
            30_006 => None,
            _ => Some(n as f64 / 4.0 - 100.0),
        });
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..60_000));
        let batch = RecordBatch::try_from_iter([
            ("timestamp", Arc::new(Float64Array::from_iter(seconds)) as ArrayRef),
            ("price", cast(&numbers, &DataType::Decimal128(12, 2)).unwrap()),
            ("lag", cast(&numbers, &DataType::Duration(TimeUnit::Millisecond)).unwrap()),
            ("n", numbers),
        ]);
        let (batch, folder) = (batch.unwrap(), TempDir::new().unwrap());
        let spec = "{members: {a: a.lance}, relationships: {near: {left: a, right: a}}}";
        let (_, context) = build(&folder, vec![("a".into(), batch.clone())], spec).await;
        context.register_batch("plain", batch).unwrap();

        let floats = ["5.25", "0.0", "-0.0", "'NaN'::DOUBLE", "'inf'::DOUBLE"];
        let others = [("price", "7.50::DECIMAL(12, 2)"), ("lag", "arrow_cast(9, 'Duration(ms)')")];
        for (column, constant) in floats.map(|it| ("timestamp", it)).into_iter().chain(others) {
            for operator in ["=", "<>", "<", "<=", ">", ">="] {
                let test = format!("{column} {operator} {constant}");
                for filter in [format!("NOT ({test} AND n <> 3)"), test] {
                    let sql =
                        |table| format!("SELECT count(*), sum(n) FROM {table} WHERE {filter}");
                    let expected = query(&context, &sql("plain")).await;
                    assert_eq!(query(&context, &sql("run.a")).await, expected, "{filter}");
                }
            }
        }

        // One zone holds the range, and one the NaNs.
        let range = "EXPLAIN SELECT n FROM run.a WHERE timestamp BETWEEN 1000.5 AND 1001.5";
        let shown = format!("{:?}", query(&context, range).await);
        assert!(shown.contains("base_rows=8192"), "{shown}");
    });
}

#[test]
fn the_manual_quotes_the_example() {
    let page = include_str!("../../docs/datafusion.md");
    let code = page.split("```rust\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(code.lines().all(|line| include_str!("../examples/sql.rs").contains(line)));
}
