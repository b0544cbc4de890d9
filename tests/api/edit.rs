//! Edits: several changes as one version, and writing members.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator};
use arrow::error::ArrowError;
use lance_group::{Access, At, Context, Edit, LanceGroup, MemberSource, WriteMode};

use crate::fixtures::{Folder, assert_fails, column, integers, reader};

#[tokio::test]
async fn many_changes_make_one_version() {
    let folder = Folder::new();
    folder.robot().await;
    let group = folder.group().await;
    assert_eq!((group.name(), group.version()), ("g", 1));
    assert_eq!(group.member("imu").unwrap().uri, "imu.lance");
    assert_eq!(group.member("imu").unwrap().num_rows(), Some(3));
    assert_eq!(column(&group, "imu", "ax").await, [90, 190, 290]);
    assert_fails(group.view("near"), "view 'near' does not exist in group 'g' at version 1");
}

#[tokio::test]
async fn one_bad_change_refuses_all() {
    let folder = Folder::new();
    folder.robot().await;
    let edit = folder.edit().add_member(MemberSource::new("again", "imu.lance")).drop("camera");
    assert_fails(edit.commit().await, "the change would break relationship 'near'");
    assert_eq!(folder.group().await.version(), 1);
}

#[tokio::test]
async fn a_source_that_fails_leaves_no_trace_and_a_retry_works() {
    let folder = Folder::new();
    let rows = integers(&[("x", &[1, 2])]);
    let torn = [Ok(rows.clone()), Err(ArrowError::CsvError("line 3 is torn".into()))];
    let torn = RecordBatchIterator::new(torn, rows.schema());
    let failed = folder.edit().write_member("a", torn, WriteMode::Create).commit().await;
    assert_fails(failed, "writing member 'a': Csv error: line 3 is torn");
    assert_fails(LanceGroup::open(&folder.path("g")).await, "does not exist");

    folder.edit().write_member("a", reader(rows), WriteMode::Create).commit().await.unwrap();
    assert_eq!(column(&folder.group().await, "a", "x").await, [1, 2]);
}

#[tokio::test]
async fn a_refused_write_is_not_picked_up_later() {
    let folder = Folder::new();
    folder.robot().await;
    let timeless = reader(integers(&[("ax", &[1])]));
    let refused = folder.edit().write_member("imu", timeless, WriteMode::Overwrite).commit().await;
    assert_fails(refused, "column 'timestamp' of member 'imu'");

    let repinned = folder.edit().repin_all().commit().await.unwrap().group;
    assert_eq!(column(&repinned, "imu", "ax").await, [90, 190, 290]);
}

#[tokio::test]
async fn an_append_builds_on_the_pin_and_on_what_others_wrote() {
    let folder = Folder::new();
    let append = async |x: i64| {
        let rows = reader(integers(&[("x", &[x])]));
        let commit = folder.edit().write_member("a", rows, WriteMode::Append).commit().await;
        column(&commit.unwrap().group, "a", "x").await
    };
    assert_eq!(append(1).await, [1]);
    assert_eq!(append(2).await, [1, 2]);
    folder.edit().restore(1).commit().await.unwrap();
    assert_eq!(append(3).await, [1, 3]);

    let mut dataset = lance::Dataset::open(&folder.path("g/a.lance")).await.unwrap();
    dataset.append(reader(integers(&[("x", &[4])])), None).await.unwrap();
    assert_eq!(append(5).await, [1, 3, 4, 5]);
}

#[tokio::test]
async fn an_append_converts_only_what_keeps_its_value() {
    let folder = Folder::new();
    folder.robot().await;
    let append = |rows| folder.edit().write_member("imu", reader(rows), WriteMode::Append).commit();
    let floats = |ax: f64| {
        let array = |value| Arc::new(Float64Array::from(vec![value])) as ArrayRef;
        RecordBatch::try_from_iter([("ax", array(ax)), ("timestamp", array(39.0))]).unwrap()
    };
    assert_fails(append(floats(0.5)).await, "Float64 value in column 'ax' that its type Int64");
    assert_fails(append(integers(&[("ax", &[1])])).await, "lack the member's column 'timestamp'");
    assert_fails(append(integers(&[("ay", &[1])])).await, "column 'ay' that the member lacks");
    let group = append(floats(390.0)).await.unwrap().group;
    assert_eq!(column(&group, "imu", "ax").await, [90, 190, 290, 390]);
}

#[tokio::test]
async fn a_write_stays_in_the_folder_and_spares_other_datasets() {
    let folder = Folder::new();
    let write = |name| {
        folder
            .edit()
            .write_member(name, reader(integers(&[("x", &[1])])), WriteMode::Create)
            .commit()
    };
    for name in ["../out", "a/b", "..", "_group", "/tmp/x"] {
        assert_fails(write(name).await, "cannot name a dataset in the group's folder");
    }
    folder.dataset("g/theirs.lance", integers(&[("x", &[7])])).await;
    assert_fails(write("theirs").await, "already exists");
    for name in ["a b#c%20d?", "~", "größe"] {
        write(name).await.unwrap();
        assert_eq!(column(&folder.group().await, name, "x").await, [1]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn links_and_clones_do_not_lead_out_of_the_allowed_folders() {
    let folder = Folder::new();
    let mut secret = folder.dataset("secret.lance", integers(&[("x", &[1])])).await;
    secret.shallow_clone(&folder.path("g/clone.lance"), 1, None).await.unwrap();
    std::os::unix::fs::symlink(folder.path("secret.lance"), folder.path("g/link.lance")).unwrap();
    folder.robot().await;

    let access = Access::only([folder.path("g")], [""; 0]);
    let context = Context { access, ..Context::default() };
    let group = LanceGroup::open_at(&folder.path("g"), At::Latest, &context).await.unwrap();
    assert_eq!(column(&group, "camera", "frame").await, [1, 2]);
    for uri in ["link.lance", "clone.lance", "../secret.lance", "../g2/x.lance"] {
        let edit = Edit::new(&folder.path("g"), &context).add_member(MemberSource::new("x", uri));
        assert_fails(edit.commit().await, "is not allowed");
    }
}

#[tokio::test]
async fn a_store_without_atomic_commits_is_refused() {
    let edit = Edit::new("hf://datasets/a/b", &Context::default()).create();
    assert_fails(edit.commit().await, "has no atomic commits");
}
