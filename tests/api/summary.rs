//! Stored summaries save work, and never change an answer.

use std::fs;
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lance_group::{LanceGroup, Relationship, Resources, Retention, VacuumOptions, View, WriteMode};

use crate::fixtures::{Folder, integers, reader};

const ROWS: i64 = 40_000;

/// Four recordings, numbered from `first`, whose rows have the times `offset`, `offset + 10`...
fn recordings(first: i64, offset: i64) -> RecordBatch {
    let column = |value: &dyn Fn(i64) -> i64| (0..ROWS).map(value).collect::<Vec<_>>();
    let keys = column(&|row| first + row / (ROWS / 4));
    let times = column(&|row| row % (ROWS / 4) * 10 + offset);
    integers(&[("key", &keys), ("timestamp", &times)])
}

async fn group(folder: &Folder) -> LanceGroup {
    let relationship = Relationship::between("near", "camera", "imu").with("by", "key").unwrap();
    let edit = folder
        .edit()
        .write_member("camera", reader(recordings(0, 7)), WriteMode::Create)
        .write_member("imu", reader(recordings(0, 0)), WriteMode::Create)
        .add_relationship(relationship)
        .add_view(View::aligning("aligned", "camera", &["imu"]));
    edit.commit().await.unwrap().group
}

fn files(folder: &Folder) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(&folder.path("g")).join("_summaries")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The rows that a slice of one recording is estimated at, and the lag of each that it has.
async fn slice(group: &LanceGroup, key: i64) -> (u64, Vec<Option<i64>>) {
    let filter = format!("key = {key} AND timestamp >= 50000 AND timestamp < 50030");
    let plan = group.read_view("aligned").filter(&filter).plan().await.unwrap();
    let mut lags = Vec::new();
    for batch in plan.collect().await.unwrap() {
        let [left, right] =
            ["timestamp", "imu_timestamp"].map(|name| batch[name].as_primitive::<Int64Type>());
        lags.extend(left.iter().zip(right).map(|(left, right)| Some(left? - right?)));
    }
    (plan.row_estimate(), lags)
}

#[tokio::test]
async fn a_summary_prunes_and_a_damaged_one_only_loses_that() {
    let folder = Folder::new();
    let group = group(&folder).await;
    let (estimate, lags) = slice(&group, 2).await;
    assert!(estimate < ROWS as u64 / 4);
    assert_eq!(lags, [Some(7); 3]);

    let files = files(&folder);
    let contents: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    assert_eq!(files.len(), 2);
    let damages: [&dyn Fn(usize) -> Vec<u8>; 4] = [
        &|at| contents[at][..contents[at].len() / 2].to_vec(),
        &|at| contents[at].iter().enumerate().map(|(i, byte)| byte ^ u8::from(i == 400)).collect(),
        // Whole and valid, but made for the other member's pin.
        &|at| contents[1 - at].clone(),
        &|_| Vec::new(),
    ];
    for damage in damages {
        files.iter().enumerate().for_each(|(at, file)| fs::write(file, damage(at)).unwrap());
        assert_eq!(slice(&group, 2).await, (ROWS as u64, lags.clone()));
    }
}

#[tokio::test]
async fn a_new_pin_reads_only_its_new_fragments() {
    let folder = Folder::new();
    let old = group(&folder).await;
    let data = Path::new(&folder.path("g")).join("camera.lance/data");
    let first = fs::read_dir(data).unwrap().next().unwrap().unwrap().path();
    let aside = folder.path("aside");

    // With its only old data file away, the member can be summarized only by reuse.
    fs::rename(&first, &aside).unwrap();
    let edit = folder
        .edit()
        .write_member("camera", reader(recordings(4, 3)), WriteMode::Append)
        .write_member("imu", reader(recordings(4, 0)), WriteMode::Append);
    let new = edit.commit().await.unwrap().group;
    fs::rename(&aside, &first).unwrap();

    assert_eq!(files(&folder).len(), 4);
    for (group, key, lags) in
        [(&new, 1, vec![Some(7); 3]), (&new, 6, vec![Some(3); 3]), (&old, 6, vec![])]
    {
        let (estimate, found) = slice(group, key).await;
        assert!(estimate < ROWS as u64 / 4);
        assert_eq!(found, lags);
    }
}

#[tokio::test]
async fn the_summaries_of_many_appends_stay_small_and_survive_a_vacuum() {
    let folder = Folder::new();
    let mut latest = group(&folder).await;
    let bytes = || files(&folder).iter().map(|it| fs::metadata(it).unwrap().len()).sum::<u64>();
    let mut sizes = vec![bytes()];
    for key in 0..32 {
        let rows = reader(integers(&[("key", &[key + 10]), ("timestamp", &[0])]));
        let edit = folder.edit().write_member("camera", rows, WriteMode::Append);
        latest = edit.commit().await.unwrap().group;
        sizes.push(bytes());
    }
    // Files that each had all fragments would make the second half over twice the first.
    assert!(2 * (sizes[32] - sizes[16]) < 3 * (sizes[16] - sizes[0]), "{sizes:?}");

    folder.edit().expire(&Retention::default().with("keep_last", 1).unwrap()).await.unwrap();
    folder
        .edit()
        .vacuum(&VacuumOptions::default().with("older_than", "0s").unwrap())
        .await
        .unwrap();
    assert!(files(&folder).len() < 8);
    let (estimate, lags) = slice(&latest, 2).await;
    assert!(estimate < ROWS as u64 / 4);
    assert_eq!(lags, [Some(7); 3]);
}

#[tokio::test]
async fn a_member_without_a_relationship_and_a_stored_copy_are_sliced_by_time() {
    let folder = Folder::new();
    let times: Vec<i64> = (0..ROWS).collect();
    let edit = folder
        .edit()
        .write_member("log", reader(integers(&[("timestamp", &times)])), WriteMode::Create)
        .add_view(View::aligning("copied", "log", &[]))
        .materialize("copied", None, Resources::default());
    let (group, late) = (edit.commit().await.unwrap().group, "timestamp >= 39990");
    for query in [group.scan("log").filter(late), group.read_view("copied").result_filter(late)] {
        let plan = query.plan().await.unwrap();
        assert!(plan.row_estimate() < 4096);
        assert_eq!(
            plan.collect().await.unwrap().iter().map(RecordBatch::num_rows).sum::<usize>(),
            10
        );
    }
}
