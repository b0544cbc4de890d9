//! Writes a member's rows into the group's folder.
//!
//! The rows go into data files once. Each attempt then commits those files to the member's
//! dataset, before the group's own commit pins the result. A member version that we wrote and
//! that is not pinned therefore belongs to a write that failed, and nothing builds on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatchReader;
use futures::FutureExt;
use lance::Dataset;
use lance::dataset::CommitBuilder;
use lance::dataset::transaction::{Operation, TransactionBuilder};
use lance_core::datatypes::Schema;
use lance_file::version::LanceFileVersion;
use lance_table::format::Fragment;

use super::commit::{MAX_ATTEMPTS, back_off, contended};
use super::draft::Draft;
use super::rows::Rows;
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::edit::history;
use crate::store::storage::{self, Storage, destination, guarded};
use crate::store::write::{self, Onto, Source};
use crate::{Error, LanceGroup, Member, Result, ResultExt};

/// The transaction property that marks the member versions that we write.
const OURS: &str = "lance_group.write";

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

pub(super) struct MemberWrite {
    name: String,
    mode: WriteMode,
    /// Taken when the files are written. The lock is only there to make an `Edit` `Sync`.
    rows: Mutex<Option<Box<dyn RecordBatchReader + Send>>>,
    staged: Option<Staged>,
}

/// Data files that no version lists yet.
struct Staged {
    location: Location,
    schema: Schema,
    fragments: Vec<Fragment>,
}

impl MemberWrite {
    pub fn new(name: String, rows: Box<dyn RecordBatchReader + Send>, mode: WriteMode) -> Self {
        Self { name, mode, rows: Mutex::new(Some(rows)), staged: None }
    }

    pub fn has_written(&self) -> bool {
        self.staged.is_some()
    }

    pub async fn perform(&mut self, draft: &mut Draft) -> Result<()> {
        let (member, is_there) = self.target(draft)?;
        let location = draft.base.location().resolve(&member.uri)?;
        let storage = draft.base.storage().clone();
        let appends = is_there && self.mode == WriteMode::Append;
        let pin = if appends { Some(draft.dataset(&self.name).await?.version_id()) } else { None };
        for attempt in 0..MAX_ATTEMPTS {
            let latest =
                storage.open(&location, member.branch.as_deref(), None).await?.map(Arc::new);
            let base = match (&latest, pin) {
                (Some(latest), Some(pin)) => settled(latest, pin).boxed().await?,
                (Some(latest), None) if !is_there && self.mode != WriteMode::Overwrite => {
                    self.check_abandoned(draft, latest, &location).boxed().await?;
                    None
                }
                _ => None,
            };
            let written = self.write(&storage, &location, latest, base).boxed().await;
            match written.context(|| format!("writing member '{}'", self.name))? {
                Some(dataset) => return draft.pin(member, dataset).await,
                None => back_off(attempt).await,
            }
        }
        Err(contended(&location))
    }

    /// After a failure, makes the dataset's latest version what it was, so that a later re-pin
    /// does not pick up the rows.
    pub async fn undo(&self, group: &LanceGroup) -> Result<()> {
        let Some(staged) = &self.staged else { return Ok(()) };
        let is_here = |member: &&Member| {
            group.location().resolve(&member.uri).is_ok_and(|it| it == staged.location)
        };
        let member = group.member(&self.name).ok().filter(is_here);
        let branch = member.and_then(|member| member.branch.as_deref());
        let Some(latest) = group.storage().open(&staged.location, branch, None).await? else {
            return Ok(());
        };
        let latest = Arc::new(latest);
        let pin = member.and_then(|member| member.version).unwrap_or(0);
        if (staged.is_in(&latest) || latest.fragments().is_empty())
            && let Some(base) = settled(&latest, pin).boxed().await?
            && base.version_id() != latest.version_id()
        {
            let restore = Operation::Restore { version: base.version_id() };
            commit(group.storage(), &staged.location, Some(latest), restore).boxed().await?;
        }
        Ok(())
    }

    /// The member to write, and whether it is in the group already with that dataset.
    fn target(&self, draft: &Draft) -> Result<(Member, bool)> {
        let (name, folder) = (&self.name, draft.base.location());
        let old = draft.manifest.member(name);
        match old {
            Some(_) if self.mode == WriteMode::Create => {
                return Err(Error::AlreadyExists {
                    object: format!("member '{name}' in group '{}'", draft.base.name()),
                    remedy: "use mode => 'append' or 'overwrite', or another name".into(),
                });
            }
            Some(old) => {
                old.check_usable()?;
                let location = folder.resolve(&old.uri)?;
                if location.below(folder).is_some() {
                    return Ok((old.clone(), true));
                }
                if self.mode == WriteMode::Append {
                    return Err(Error::invalid(
                        format!("member '{name}'"),
                        format!("lies outside the group's folder, at '{location}'"),
                        "append to that dataset with Lance, then re-pin the member",
                    ));
                }
            }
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

    /// A dataset that is in the way is written over only if we left it there ourselves.
    async fn check_abandoned(&self, draft: &Draft, latest: &Dataset, at: &Location) -> Result<()> {
        let folder = draft.base.location();
        let is_used = draft.members().any(|it| folder.resolve(&it.uri).is_ok_and(|it| it == *at));
        if !is_used && is_ours(latest).await? {
            return Ok(());
        }
        Err(Error::AlreadyExists {
            object: format!("a dataset that is not member '{}', at '{at}',", self.name),
            remedy: "add it as a member, use mode => 'overwrite', or choose another name".into(),
        })
    }

    /// Commits the rows after those of `base`, or alone. `None` if another writer interfered.
    async fn write(
        &mut self,
        storage: &Storage,
        location: &Location,
        mut latest: Option<Arc<Dataset>>,
        base: Option<Arc<Dataset>>,
    ) -> Result<Option<Arc<Dataset>>> {
        let rows = self.rows.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(rows) = rows {
            self.staged = Some(stage(storage, location, rows, &latest, &base).boxed().await?);
        }
        let changed = || {
            let problem = "was replaced by another writer meanwhile";
            Error::invalid(format!("'{location}'"), problem, "try again")
        };
        let staged =
            self.staged.as_ref().filter(|it| it.location == *location).ok_or_else(changed)?;
        let fragments = staged.fragments.clone();
        let Some(base) = base else {
            let schema = staged.schema.clone();
            let overwrite = Operation::Overwrite {
                fragments,
                schema,
                config_upsert_values: None,
                initial_bases: None,
            };
            return commit(storage, location, latest, overwrite).boxed().await;
        };
        if fragments.is_empty() || staged.is_in(&base) {
            return Ok(Some(base));
        }
        if base.schema().fields != staged.schema.fields {
            return Err(changed());
        }
        if latest.as_ref().is_some_and(|latest| latest.version_id() != base.version_id()) {
            let restore = Operation::Restore { version: base.version_id() };
            latest = commit(storage, location, latest, restore).boxed().await?;
            if latest.is_none() {
                return Ok(None);
            }
        }
        commit(storage, location, latest, Operation::Append { fragments }).boxed().await
    }
}

impl Staged {
    fn is_in(&self, dataset: &Dataset) -> bool {
        let first = |fragment: &Fragment| fragment.files.first().map(|file| file.path.clone());
        let ours = self.fragments.first().and_then(first);
        ours.is_some() && dataset.iter_fragments().any(|fragment| first(fragment) == ours)
    }
}

async fn stage(
    storage: &Storage,
    location: &Location,
    rows: Box<dyn RecordBatchReader + Send>,
    latest: &Option<Arc<Dataset>>,
    base: &Option<Arc<Dataset>>,
) -> Result<Staged> {
    let (rows, onto) = match base {
        Some(base) => (Rows::fitted(rows, &base.schema().into())?, Onto::Append(base.clone())),
        None => (Rows::new(rows), Onto::Overwrite { latest: latest.clone(), format: None }),
    };
    let failure = rows.failure();
    let written = write::stage(Source::of_reader(Box::new(rows)), storage, location, onto).await;
    failure.check()?;
    let written = written?;
    Ok(Staged { location: location.clone(), schema: written.schema, fragments: written.fragments })
}

/// Commits `operation` right after `latest`. `None` if another writer came in between.
async fn commit(
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    operation: Operation,
) -> Result<Option<Arc<Dataset>>> {
    let mark = HashMap::from([(OURS.to_string(), "true".to_string())]);
    commit_with(storage, location, latest, operation, mark, None).await
}

/// Like [`commit`], with other transaction properties than a member's, and perhaps a new file format.
pub(super) async fn commit_with(
    storage: &Storage,
    location: &Location,
    latest: Option<Arc<Dataset>>,
    operation: Operation,
    properties: HashMap<String, String>,
    format: Option<LanceFileVersion>,
) -> Result<Option<Arc<Dataset>>> {
    let version = latest.as_ref().map_or(0, |latest| latest.version_id());
    let branch = latest.as_ref().and_then(|latest| latest.manifest().branch.clone());
    let transaction = TransactionBuilder::new(version, operation)
        .transaction_properties(Some(properties.into()))
        .build();
    let uri = location.to_string();
    let commit = CommitBuilder::new(destination(&uri, latest))
        .with_max_retries(0)
        .with_skip_auto_cleanup(true)
        .with_store_params(storage.write_params(location)?.store_params.unwrap_or_default());
    let commit = format.into_iter().fold(commit, CommitBuilder::with_storage_format);
    match guarded(commit.execute(transaction).boxed()).await {
        Ok(dataset) => Ok((dataset.version_id() == version + 1).then(|| Arc::new(dataset))),
        Err(error) => match storage.open(location, branch.as_deref(), Some(version + 1)).await {
            Ok(Some(_)) => Ok(None),
            _ => Err(error),
        },
    }
}

/// The newest version that is the pin or another tool's work.
async fn settled(latest: &Arc<Dataset>, pin: u64) -> Result<Option<Arc<Dataset>>> {
    if latest.version_id() == pin {
        return Ok(Some(latest.clone()));
    }
    let branch = latest.manifest().branch.as_deref();
    for version in storage::versions(latest).await?.into_iter().rev() {
        if version <= latest.version_id()
            && let Some(dataset) = storage::checkout(latest, branch, version).await?
            && (version <= pin || !is_ours(&dataset).await?)
        {
            return Ok(Some(Arc::new(dataset)));
        }
    }
    Ok(None)
}

async fn is_ours(dataset: &Dataset) -> Result<bool> {
    Ok(history::properties(dataset).await?.contains_key(OURS))
}
