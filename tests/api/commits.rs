//! Commits that race, and writers that fall behind.

use std::sync::mpsc;

use arrow::array::RecordBatchIterator;
use futures::future::join_all;
use lance_group::{Context, Edit, LanceGroup, MemberSource, WriteMode};

use crate::fixtures::{Folder, assert_fails, column, integers, reader};

#[tokio::test(flavor = "multi_thread")]
async fn one_of_several_creators_wins() {
    let folder = Folder::new();
    let outcomes = join_all((0..6).map(|_| tokio::spawn(folder.edit().create().commit()))).await;
    let (won, lost): (Vec<_>, Vec<_>) =
        outcomes.into_iter().map(Result::unwrap).partition(Result::is_ok);
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|outcome| assert_fails(outcome, "already exists"));
    assert_eq!(folder.group().await.version(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_appends_each_land_once() {
    let folder = Folder::new();
    for group in [folder.path("g"), "shared-memory://racing-appends/g".to_string()] {
        let append = |x| {
            let edit = Edit::new(&group, &Context::default()).create_if_missing();
            let rows = reader(integers(&[("x", &[x])]));
            tokio::spawn(edit.write_member("a", rows, WriteMode::Append).commit())
        };
        for outcome in join_all((0..6).map(append)).await {
            outcome.unwrap().unwrap();
        }
        let group = LanceGroup::open(&group).await.unwrap();
        let mut values = column(&group, "a", "x").await;
        values.sort_unstable();
        assert_eq!((group.version(), values), (6, vec![0, 1, 2, 3, 4, 5]));
    }
}

/// Starts a write of member `late`, which has read the group and waits until the sender drops.
fn stalled_write(
    folder: &Folder,
) -> (mpsc::Sender<()>, tokio::task::JoinHandle<lance_group::Result<lance_group::Commit>>) {
    let ((started, has_started), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    let batch = integers(&[("x", &[1])]);
    let schema = batch.schema();
    let rows = std::iter::once_with(move || {
        started.send(()).unwrap();
        _ = resumed.recv();
        Ok(batch)
    });
    let rows = RecordBatchIterator::new(rows, schema);
    let task = tokio::spawn(folder.edit().write_member("late", rows, WriteMode::Create).commit());
    has_started.recv().unwrap();
    (resume, task)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_writer_does_not_commit_into_a_gap_left_by_cleanup() {
    let folder = Folder::new();
    folder.robot().await;
    let (resume, task) = stalled_write(&folder);
    for name in ["a", "b"] {
        folder.edit().add_member(MemberSource::new(name, "imu.lance")).commit().await.unwrap();
    }
    let table = lance::Dataset::open(&folder.path("g/_group.lance")).await.unwrap();
    let removed = table.cleanup_old_versions(chrono::Duration::zero(), None, None).await.unwrap();
    assert_eq!(removed.old_versions, 2);

    drop(resume);
    assert_eq!(task.await.unwrap().unwrap().group.version(), 4);
    let names: Vec<_> = folder.group().await.members().map(|it| it.name.clone()).collect();
    assert_eq!(names, ["camera", "imu", "a", "b", "late"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_writer_does_not_bring_back_a_deleted_group() {
    let folder = Folder::new();
    folder.robot().await;
    let (resume, task) = stalled_write(&folder);
    std::fs::remove_dir_all(folder.path("g/_group.lance")).unwrap();
    folder.edit().create().commit().await.unwrap();

    drop(resume);
    task.await.unwrap().unwrap();
    let names: Vec<_> = folder.group().await.members().map(|it| it.name.clone()).collect();
    assert_eq!(names, ["late"]);
}
