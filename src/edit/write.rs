//! Writes a member's rows into the group's folder.
//!
//! The rows go into data files once. Each attempt at the commit then makes a version with them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatchReader;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance::Dataset;
use lance::dataset::transaction::Operation;
use lance_file::version::LanceFileVersion;

use super::draft::Draft;
use super::merge::MergeKeys;
use super::rows::Rows;
use super::{checksums, plan_rows, widen};
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::base::options::Value;
use crate::catalog::pin::Fingerprint;
use crate::store::pending::{Labels, Pending};
use crate::store::storage::Storage;
use crate::store::write::{Onto, Source, Staged, stage};
use crate::{Error, Member, Plan, Result, ResultExt};

lance_temporal::keywords! {
    /// What writing a member does if it exists. If it does not, every mode creates it.
    #[derive(Default)]
    pub enum WriteMode {
        /// It fails.
        #[default]
        Create = "create",
        /// It adds the rows to the member's.
        Append = "append",
        /// It replaces the rows. Earlier versions of the group keep theirs.
        Overwrite = "overwrite",
    }
}

/// The options `mode` and `key` of a write, as users give them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WriteOptions {
    /// `Append` for a merge.
    pub mode: WriteMode,
    /// The key columns of a merge.
    pub key: Option<Vec<String>>,
}

impl WriteOptions {
    /// `mode` is a [`WriteMode`] or `merge`, which alone takes a `key`. Either may be NULL.
    pub fn read(mode: &Value, key: &Value) -> Result<Self> {
        let is_merge = mode.text("mode").is_ok_and(|it| it.trim().eq_ignore_ascii_case("merge"));
        let unknown = |_| mode.rejected("mode", "expected one of create, append, overwrite, merge");
        match (mode, key) {
            (_, Value::Null) if is_merge => Err(keyless()),
            (_, _) if is_merge => {
                Ok(Self { mode: WriteMode::Append, key: Some(key.texts("key")?) })
            }
            (Value::Null, Value::Null) => Ok(Self::default()),
            (_, Value::Null) => Ok(Self { mode: mode.parse("mode").map_err(unknown)?, key: None }),
            _ => Err(key.rejected("key", "only mode => 'merge' takes one")),
        }
    }
}

fn keyless() -> Error {
    Error::invalid("the merge", "has no key", "name the columns that identify a row in 'key'")
}

pub(super) struct MemberWrite {
    name: String,
    mode: WriteMode,
    /// The key columns of a merge.
    key: Option<Vec<String>>,
    /// Taken when the files are written. The lock is only there to make an `Edit` `Sync`.
    rows: Mutex<Option<Input>>,
    /// The columns of the rows, if the member's may differ from them.
    widens_to: Option<SchemaRef>,
    /// The files, and the dataset that they lie in.
    staged: Option<(Location, Staged)>,
    merged: Option<MergeKeys>,
}

enum Input {
    Reader(Box<dyn RecordBatchReader + Send>),
    Plan(Box<Plan>),
}

impl MemberWrite {
    pub fn new(name: String, rows: Box<dyn RecordBatchReader + Send>, mode: WriteMode) -> Self {
        Self::of(name, Input::Reader(rows), mode)
    }

    /// Creates a member with the rows of `plan`, in the types that their own members have.
    pub fn of_plan(name: String, plan: Plan) -> Self {
        Self::of(name, Input::Plan(Box::new(plan)), WriteMode::Create)
    }

    fn of(name: String, rows: Input, mode: WriteMode) -> Self {
        let rows = Mutex::new(Some(rows));
        Self { name, mode, key: None, rows, widens_to: None, staged: None, merged: None }
    }

    /// With a `key`, an append deletes the member's rows that have one of the new rows' keys.
    pub fn merging_on(self, key: Option<Vec<String>>) -> Self {
        Self { key, ..self }
    }

    pub fn widening(name: String, rows: Box<dyn RecordBatchReader + Send>) -> Self {
        Self { widens_to: Some(rows.schema()), ..Self::new(name, rows, WriteMode::Append) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the rows were read, which they can be only once, and are in no files.
    pub fn has_lost_rows(&self) -> bool {
        self.staged.is_none() && self.rows.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }

    pub async fn perform(&mut self, draft: &mut Draft) -> Result<()> {
        let (member, is_there) = self.target(draft)?;
        if !is_there {
            draft.claim(&member, self.mode).boxed().await?;
        }
        let appends = is_there && self.mode == WriteMode::Append;
        let about = || format!("writing member '{}'", member.name);
        let working = draft.working(&member, appends).boxed().await?;
        if let Some(given) = self.widens_to.as_ref().filter(|_| appends) {
            working.widen(given).boxed().await.context(about)?;
        }
        let tip = working.pending.tip().cloned();
        let operation = self.operation(draft, &member, tip, appends).boxed().await;
        if let Some(operation) = operation.context(about)? {
            self.apply(draft, &member, operation).boxed().await.context(about)?;
        }
        draft.pin_written(member).boxed().await
    }

    async fn apply(&self, draft: &mut Draft, member: &Member, operation: Operation) -> Result<()> {
        if let (Some(keys), Operation::Append { fragments }) = (&self.merged, &operation) {
            let replaced = keys.find(&*draft.working_reader(member).await?).await?;
            if !replaced.is_empty() {
                return draft.replace_rows(member, &replaced, fragments.clone()).boxed().await;
            }
        }
        draft.working(member, false).await?.write(operation).await
    }

    /// The member to write, and whether it is in the group already with that dataset.
    fn target(&self, draft: &Draft) -> Result<(Member, bool)> {
        let (name, folder) = (&self.name, draft.base.location());
        let old = draft.manifest.member(name);
        match old {
            Some(_) if self.mode == WriteMode::Create => {
                return Err(Error::AlreadyExists {
                    object: format!("member '{name}' in group '{}'", draft.base.name()),
                    remedy: "use the mode 'append' or 'overwrite', or another name".into(),
                });
            }
            // An append to a member elsewhere is refused when its dataset is opened.
            Some(old) if self.mode == WriteMode::Append || draft.key(old).is_some() => {
                return Ok((old.clone(), true));
            }
            Some(old) => old.check_usable()?,
            None => draft.check_free("member", name)?,
        }
        let file = format!("{name}.lance");
        if name.contains(['/', '\\']) || name.starts_with('.') || file == MANIFEST_TABLE {
            return Err(Error::invalid(
                format!("the member name '{name}'"),
                "cannot name a dataset in the group's folder",
                "choose one without slashes or a leading dot, other than '_group'",
            ));
        }
        let new = || Member { name: name.clone(), protect: true, ..Member::default() };
        let member = Member {
            kind: Member::LANCE_DATASET.into(),
            uri: folder.stored_form(&format!("./{file}"))?,
            namespace: None,
            branch: None,
            ..old.cloned().unwrap_or_else(new)
        };
        Ok((member, false))
    }

    /// What puts the rows after those of `tip`, or in their place. `None` if that changes nothing.
    async fn operation(
        &mut self,
        draft: &Draft,
        member: &Member,
        tip: Option<Arc<Dataset>>,
        appends: bool,
    ) -> Result<Option<Operation>> {
        let location = draft.base.location().resolve(&member.uri)?;
        let base = tip.clone().filter(|_| appends);
        let replaced =
            || Error::conflict(format!("'{location}'"), "was replaced by another writer");
        let rows = self.rows.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let is_repeated = rows.is_none();
        if let Some(rows) = rows {
            let onto =
                base.clone().map_or(Onto::Overwrite { latest: tip, format: None }, Onto::Append);
            self.staged =
                Some((location.clone(), self.stage(draft, member, rows, onto).boxed().await?));
        }
        let (_, staged) =
            self.staged.as_ref().filter(|it| it.0 == location).ok_or_else(replaced)?;
        // If an earlier attempt published the files, a cleanup may have taken them since.
        for file in staged.files.iter().filter(|_| is_repeated).collect::<Vec<_>>() {
            if !staged.store.exists(file).await? {
                return Err(Error::conflict("the new rows", "were cleaned up before their commit"));
            }
        }
        let (fragments, schema) = (staged.fragments.clone(), staged.schema.clone());
        Ok(match base {
            None => Some(Operation::Overwrite {
                fragments,
                schema,
                config_upsert_values: None,
                initial_bases: None,
            }),
            Some(_) if fragments.is_empty() => None,
            Some(base) if base.schema().fields != schema.fields => return Err(replaced()),
            Some(_) => Some(Operation::Append { fragments }),
        })
    }

    async fn stage(
        &mut self,
        draft: &Draft,
        member: &Member,
        rows: Input,
        onto: Onto,
    ) -> Result<Staged> {
        let rows = match (rows, &onto) {
            (Input::Reader(rows), Onto::Append(base)) if self.widens_to.is_some() => {
                let member = base.schema().into();
                Rows::fitted(widen::filled(rows, &member), &member)?
            }
            (Input::Reader(rows), Onto::Append(base)) => Rows::fitted(rows, &base.schema().into())?,
            (Input::Reader(rows), _) => Rows::new(rows),
            (Input::Plan(plan), _) => {
                let columns: Vec<usize> = (0..plan.schema().fields().len()).collect();
                let source = plan_rows::of(&plan, &columns, draft.base.context().resources).await?;
                return draft.stage(member, source, onto).boxed().await;
            }
        };
        let failure = rows.failure();
        let mut source = Source::of_reader(Box::new(rows));
        match self.key.as_deref() {
            Some([]) => return Err(keyless()),
            Some(key) => self.merged = Some(MergeKeys::collect(&mut source, key)?),
            None => {}
        }
        let staged = draft.stage(member, source, onto).boxed().await;
        failure.check().and(staged)
    }
}

impl Draft {
    /// Writes data files into the dataset of `member`, with their checksums. All are removed again
    /// if the edit ends before it publishes anything.
    pub(super) async fn stage(
        &self,
        member: &Member,
        source: Source,
        onto: Onto,
    ) -> Result<Staged> {
        let location = self.base.location().resolve(&member.uri)?;
        let staged = stage(source, self.base.storage(), &location, onto).boxed().await?;
        self.unlisted.add(&staged.store, staged.files.iter().cloned());
        checksums::record_staged(&self.base, &member.uri, &staged, &self.unlisted).boxed().await?;
        Ok(staged)
    }
}

/// Commits `operation` right after `latest`, at once, to a dataset that is no member. `None` if
/// another writer came in between.
pub(super) async fn commit_with(
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    operation: Operation,
    properties: HashMap<String, String>,
    format: Option<LanceFileVersion>,
) -> Result<Option<Arc<Dataset>>> {
    let mut pending = Pending::open(storage, location, None).boxed().await?;
    if pending.latest().map(|it| Fingerprint::of(it)) != latest.as_deref().map(Fingerprint::of) {
        return Ok(None);
    }
    let labels = Labels { properties, format, ..Labels::default() };
    let version = pending.apply(operation, labels).boxed().await?.version_id();
    if !pending.publish().boxed().await? {
        return Ok(None);
    }
    Ok(storage.open(location, None, Some(version)).await?.map(Arc::new))
}
