//! Stored copies, plans written to Lance, and the report.

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use lance_group::{JoinRequest, Resources, WriteMode};

use crate::fixtures::Folder;

#[tokio::test]
async fn a_copy_gives_the_schema_and_rows_of_its_view() {
    let folder = Folder::new();
    let live = folder.robot().await;
    let edit = folder.edit().materialize("aligned", None, Resources::default());
    let stored = edit.commit().await.unwrap().group;
    assert_eq!(stored.view("aligned").unwrap().materialized_version, Some(1));
    let rows =
        async |query: lance_group::Query| query.plan().await.unwrap().collect().await.unwrap();
    let [live, stored] = [live, stored].map(|group| group.read_view("aligned"));
    assert_eq!(rows(stored.clone()).await, rows(live.clone()).await);
    assert_eq!(rows(stored.filter("frame = 2")).await, rows(live.filter("frame = 2")).await);
}

#[tokio::test]
async fn a_plan_is_written_in_each_mode() {
    let folder = Folder::new();
    let plan = folder.robot().await.read_view("aligned").plan().await.unwrap();
    let (path, columns) = (folder.path("out"), [plan.schema().index_of("imu_ax").unwrap()]);
    let write = async |mode| plan.write_lance(&path, mode, &columns, Resources::default()).await;
    for (mode, expected) in [
        (WriteMode::Create, &[90, 190][..]),
        (WriteMode::Append, &[90, 190, 90, 190]),
        (WriteMode::Overwrite, &[90, 190]),
    ] {
        let rows = write(mode).await.unwrap().scan().try_into_batch().await.unwrap();
        assert_eq!(rows["imu_ax"].as_primitive::<Int64Type>().values(), expected);
    }
    let refusal = write(WriteMode::Create).await.unwrap_err().to_string();
    assert!(refusal.contains("already exists"), "{refusal}");
}

#[tokio::test]
async fn a_report_has_the_schema_that_it_announces() {
    let folder = Folder::new();
    let request = JoinRequest { relationship: Some("near".into()), ..JoinRequest::default() };
    let report = folder.robot().await.asof_join(request).report().await.unwrap();
    let rows = report.run(Resources::default()).await.unwrap();
    assert_eq!(rows.schema(), report.schema());
    assert_eq!(rows["lag_max"].as_primitive::<Float64Type>().values(), &[1.0]);
}
