//! Changing a group. An [`Edit`] collects changes and commits them as one version.
//!
//! An attempt reads the latest version and performs the steps on a draft. Rows go into data files,
//! and the member versions that list them are made in memory. The draft is then validated. Only
//! now are those versions published and tagged, and the group is committed by compare-and-swap.
//! If another writer came first, the attempt starts over from that writer's version.
//!
//! That swap alone decides whether a write counts. Until it succeeds, a published member version
//! is one that no other commit will pin or build on: see `settle`.

mod apply;
mod calibrate;
mod checks;
mod checksums;
mod claim;
mod column_uses;
mod commit;
mod commit_table;
mod copy_target;
mod delete;
mod describe;
mod draft;
mod export;
mod export_group;
mod files;
pub(crate) mod history;
mod keys;
mod mark;
mod materialize;
mod merge;
mod optimize;
mod plan_rows;
mod publish;
mod rebind;
mod refresh;
mod rows;
mod settle;
mod sort;
mod step;
mod transaction;
mod turn;
mod unique;
mod validate;
pub(crate) mod verify;
mod widen;
mod working;
mod write;

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use futures::FutureExt;
use futures::future::BoxFuture;

pub use checksums::Checksummed;
pub(crate) use commit::adopt;
pub use transaction::Transaction;
pub(crate) use validate::{check_relationship, check_view};
pub use write::{WriteMode, WriteOptions};

use crate::base::options::Value;
use crate::store::unlisted::Unlisted;
use crate::{
    At, Change, Context, Error, LanceGroup, MemberSource, Relationship, Result, Spec, View,
};
use step::Step;
use write::MemberWrite;

/// Changes to a group that are committed together, or not at all.
///
/// ```no_run
/// # use lance_group::{Context, Edit, MemberSource, Relationship, View};
/// # async fn example() -> lance_group::Result<()> {
/// let commit = Edit::new("runs/001", &Context::default())
///     .create()
///     .add_member(MemberSource::new("camera", "camera.lance"))
///     .add_member(MemberSource::new("imu", "s3://logs/imu.lance@v17"))
///     .add_relationship(Relationship::between("near", "camera", "imu").with("tolerance", "5ms")?)
///     .add_view(View::aligning("camera_with_imu", "camera", &["imu"]))
///     .commit()
///     .await?;
/// assert_eq!(commit.group.version(), 1);
/// # Ok(()) }
/// ```
#[must_use = "nothing changes until `commit` is awaited"]
pub struct Edit {
    group: String,
    context: Context,
    message: Option<String>,
    expect_version: Option<u64>,
    existence: Existence,
    rebind: bool,
    steps: Vec<Step>,
    /// The files that the steps have written.
    unlisted: Unlisted,
    /// A version that the caller has open, and that may still be the latest.
    opened: Option<LanceGroup>,
}

/// Whether the group has to be there already.
#[derive(Clone, Copy, PartialEq)]
enum Existence {
    Required,
    Forbidden,
    Either,
}

/// The outcome of an [`Edit`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The group with the changes made.
    pub group: LanceGroup,
    /// What changed. If nothing did, no version was written.
    pub changes: Vec<Change>,
}

impl Edit {
    /// The options that every edit takes.
    pub const NAMES: &[&str] = &["message", "expect_version"];

    /// No changes yet to the group called `group`.
    pub fn new(group: &str, context: &Context) -> Self {
        Self {
            group: group.to_string(),
            context: context.clone(),
            message: None,
            expect_version: None,
            existence: Existence::Required,
            rebind: false,
            steps: Vec::new(),
            unlisted: Unlisted::default(),
            opened: None,
        }
    }

    /// Sets one of [`Self::NAMES`]. NULL changes nothing.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, value) {
            (_, Value::Null) => {}
            ("message", _) => self.message = Some(value.text(name)?),
            ("expect_version", _) => self.expect_version = Some(value.unsigned(name)?),
            _ => return Err(Error::not_found("option", name, "a commit", Self::NAMES)),
        }
        Ok(())
    }

    /// Spares reading the group again if `latest`, which was opened with the same context for this
    /// very change, is still its latest version.
    #[doc(hidden)]
    pub fn after_opening(self, latest: Option<LanceGroup>) -> Self {
        Self { opened: latest, ..self }
    }

    /// Says in the group's history why the change was made.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Fails unless `version` is the latest. 0 expects that the group does not exist.
    pub fn expect_version(self, version: u64) -> Self {
        Self { expect_version: Some(version), ..self }
    }

    /// Creates the group, and fails if it exists.
    pub fn create(self) -> Self {
        Self { existence: Existence::Forbidden, ..self }
    }

    /// Creates the group unless it exists.
    pub fn create_if_missing(self) -> Self {
        if self.existence == Existence::Forbidden {
            return self;
        }
        Self { existence: Existence::Either, ..self }
    }

    /// Lets relationships and views take a re-pinned member's column by its name, where it is
    /// not provably the column that they were bound to.
    pub fn rebind(self, rebind: bool) -> Self {
        Self { rebind, ..self }
    }

    /// Pins a dataset as a new member.
    pub fn add_member(self, source: MemberSource) -> Self {
        self.then(Step::AddMember(source))
    }

    /// Adds a relationship.
    pub fn add_relationship(self, relationship: Relationship) -> Self {
        self.then(Step::AddRelationship(relationship))
    }

    /// Adds a view.
    pub fn add_view(self, view: View) -> Self {
        self.then(Step::AddView(view))
    }

    /// Removes an entry. A member's data stays.
    pub fn drop(self, name: impl Into<String>) -> Self {
        self.then(Step::Drop(name.into()))
    }

    /// Moves the named members to the latest versions of their branches.
    pub fn repin(self, members: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.then(Step::Repin(Some(members.into_iter().map(Into::into).collect())))
    }

    /// Moves every member to the latest version of its branch.
    pub fn repin_all(self) -> Self {
        self.then(Step::Repin(None))
    }

    /// Makes the group equal to `spec`, creating it if need be.
    pub fn apply(self, spec: Spec) -> Self {
        self.create_if_missing().then(Step::Apply(Arc::new(spec)))
    }

    /// Makes the group what it was at `version`, as a new version.
    pub fn restore(self, version: u64) -> Self {
        self.restore_at(At::Version(version))
    }

    /// Like [`Self::restore`], for a version that may also be given by its tag or its time.
    pub fn restore_at(self, at: At) -> Self {
        self.then(Step::Restore(at))
    }

    /// Turns on Lance's stable field ids for a member's dataset, and pins the version that has
    /// them. It cannot be undone, and writers older than that feature must be retired first.
    pub fn migrate_field_ids(self, member: impl Into<String>) -> Self {
        self.then(Step::MigrateFieldIds(member.into()))
    }

    /// Writes `rows` as `<name>.lance` in the group's folder and pins the result. The rows are
    /// pulled during [`Self::commit`], on another thread.
    pub fn write_member(
        self,
        name: impl Into<String>,
        rows: impl RecordBatchReader + Send + 'static,
        mode: WriteMode,
    ) -> Self {
        self.then(Step::Write(MemberWrite::new(name.into(), Box::new(rows), mode)))
    }

    /// Like [`Self::write_member`] in the mode `Append`, except that the member's rows with the same
    /// values in the columns `key` are deleted. A key with a NULL equals no other. It is an error
    /// if `rows` have a key twice.
    pub fn merge_member(
        self,
        name: impl Into<String>,
        rows: impl RecordBatchReader + Send + 'static,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let key = Some(key.into_iter().map(Into::into).collect());
        self.write_member_with(name, rows, WriteOptions { mode: WriteMode::Append, key })
    }

    /// [`Self::write_member`] or [`Self::merge_member`], as `options` say.
    pub fn write_member_with(
        self,
        name: impl Into<String>,
        rows: impl RecordBatchReader + Send + 'static,
        options: WriteOptions,
    ) -> Self {
        let write = MemberWrite::new(name.into(), Box::new(rows), options.mode);
        self.then(Step::Write(write.merging_on(options.key)))
    }

    /// Like [`Self::write_member`] with [`WriteMode::Append`], for rows whose columns may differ
    /// from the member's. A column or a nested field that only one side has is NULL on the other.
    pub fn append_widening(
        self,
        name: impl Into<String>,
        rows: impl RecordBatchReader + Send + 'static,
    ) -> Self {
        self.then(Step::Write(MemberWrite::widening(name.into(), Box::new(rows))))
    }

    /// Makes all the changes as one new version, unless they change nothing.
    pub fn commit(self) -> BoxFuture<'static, Result<Commit>> {
        async { commit::Run::new(self).boxed().await?.finish().await }.boxed()
    }

    /// Opens the latest version for a call that changes no entry, minding `expect_version`.
    pub(crate) async fn open(&self) -> Result<LanceGroup> {
        let group = LanceGroup::open_at(&self.group, At::Latest, &self.context).await?;
        group.location().check_atomic_commits()?;
        self.check_version(&group)?;
        Ok(group)
    }

    pub(crate) fn given_message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    fn check_version(&self, latest: &LanceGroup) -> Result<()> {
        match self.expect_version {
            Some(expected) if expected != latest.version() => Err(Error::conflict(
                format!("group '{}'", latest.uri()),
                format!("is at version {}, but expect_version is {expected}", latest.version()),
            )),
            _ => Ok(()),
        }
    }

    async fn check_existence(&self, base: &LanceGroup) -> Result<()> {
        let object = format!("group '{}'", base.table().place);
        match (self.existence, base.version()) {
            (Existence::Required, 0) => base.table().latest().await.map(drop),
            (Existence::Forbidden, version @ 1..) => Err(Error::AlreadyExists {
                object,
                remedy: format!(
                    "it is at version {version}, so add to it or choose another folder"
                ),
            }),
            (_, 0) => base.table().check_not_a_dataset(),
            _ => Ok(()),
        }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
