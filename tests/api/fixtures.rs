//! Small groups and datasets in temporary folders.

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchIterator};
use arrow::datatypes::Int64Type;
use lance::Dataset;
use lance::dataset::WriteParams;
use lance_group::{Context, Edit, LanceGroup, Relationship, View, WriteMode};
use tempfile::TempDir;

/// A temporary folder, in which the group under test is `g`.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// An edit of the group, which creates it if need be.
    pub fn edit(&self) -> Edit {
        Edit::new(&self.path("g"), &Context::default()).create_if_missing()
    }

    pub async fn group(&self) -> LanceGroup {
        LanceGroup::open(&self.path("g")).await.unwrap()
    }

    /// Writes a dataset with Lance alone, over whatever is there.
    pub async fn dataset(&self, name: &str, batch: RecordBatch) -> Dataset {
        let mode = lance::dataset::WriteMode::Overwrite;
        let params = WriteParams { mode, ..WriteParams::default() };
        Dataset::write(reader(batch), &self.path(name), Some(params)).await.unwrap()
    }

    /// Version 1 of a group with `camera`, `imu`, the relationship `near` and the view `aligned`.
    pub async fn robot(&self) -> LanceGroup {
        let camera = integers(&[("timestamp", &[10, 20]), ("frame", &[1, 2])]);
        let imu = integers(&[("timestamp", &[9, 19, 29]), ("ax", &[90, 190, 290])]);
        let edit = self
            .edit()
            .write_member("camera", reader(camera), WriteMode::Create)
            .write_member("imu", reader(imu), WriteMode::Create)
            .add_relationship(Relationship::between("near", "camera", "imu"))
            .add_view(View::aligning("aligned", "camera", &["imu"]));
        edit.commit().await.unwrap().group
    }
}

/// A batch of 64-bit integer columns.
pub fn integers(columns: &[(&str, &[i64])]) -> RecordBatch {
    let array = |values: &[i64]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let columns = columns.iter().map(|(name, values)| (name, array(values), true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn reader(batch: RecordBatch) -> impl RecordBatchReader + Send + 'static {
    let schema = batch.schema();
    RecordBatchIterator::new([Ok(batch)], schema)
}

/// A column of a member at its pin, as Lance reads it.
pub async fn column(group: &LanceGroup, member: &str, name: &str) -> Vec<i64> {
    let batch = group.dataset(member).await.unwrap().scan().try_into_batch().await.unwrap();
    batch[name].as_primitive::<Int64Type>().values().to_vec()
}

/// Asserts that `result` is an error whose message contains `expected`.
#[track_caller]
pub fn assert_fails<T>(result: lance_group::Result<T>, expected: &str) {
    let Err(error) = result else { panic!("no error, though '{expected}' was expected") };
    assert!(error.to_string().contains(expected), "'{expected}' is not in: {error}");
}
