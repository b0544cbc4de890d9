//! Deletes the files in a group's folder that nothing needs any more.
//!
//! We choose the versions to remove, and Lance's cleanup tells which files only they list.

use std::collections::{BTreeMap, HashSet};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, TimeDelta, Utc};
use futures::{FutureExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::cleanup::{CleanupFileKind, CleanupPolicy};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::expire::cutoff;
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::base::options::Value;
use crate::catalog::listing::Columns;
use crate::catalog::manifest::versions::{properties, tags};
use crate::catalog::pin::Owner;
use crate::edit::copy_target::{MARK_PROPERTY, is_leftover};
use crate::edit::turn::{self, Turn, Writers};
use crate::edit::{checksums, mark};
use crate::exec::summary::Folder;
use crate::store::storage::{self, concurrently, found, guarded};
use crate::{Edit, Error, LanceGroup, Result, ResultExt};

const DEFAULT_AGE: TimeDelta = TimeDelta::days(7);
/// Where we cannot see whether anyone is writing, a younger file that no version lists is theirs.
const LONGEST_WRITE: TimeDelta = TimeDelta::days(1);

/// What [`Edit::vacuum`] may delete.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VacuumOptions {
    /// Spares what was written after this many nanoseconds since the Unix epoch. The default is
    /// seven days ago.
    pub older_than: Option<i128>,
    /// Only reports what would be deleted.
    pub dry_run: bool,
}

impl VacuumOptions {
    /// The name of every option.
    pub const NAMES: &[&str] = &["older_than", "dry_run"];

    /// Sets the option called `name`. `older_than` takes an age or a timestamp.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, value) {
            (_, Value::Null) => {}
            ("older_than", _) => self.older_than = Some(cutoff(name, value)?),
            ("dry_run", _) => self.dry_run = value.boolean(name)?,
            _ => return Err(Error::not_found("option", name, "a vacuum", Self::NAMES)),
        }
        Ok(())
    }

    /// These options with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }
}

/// A file that [`Edit::vacuum`] deleted, or would have in a dry run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Vacuumed {
    /// An absolute path or a URL.
    pub path: String,
    pub bytes: u64,
}

impl Vacuumed {
    /// The schema of [`Self::table`].
    pub fn schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// One row for each file.
    pub fn table(files: &[Self]) -> Result<RecordBatch> {
        columns(files).batch()
    }
}

fn columns(rows: &[Vacuumed]) -> Columns<'_, Vacuumed> {
    Columns::of(rows).text("path", |row| Some(&row.path)).unsigned("bytes", |row| Some(row.bytes))
}

impl Edit {
    /// Instead of committing, deletes what the group wrote into its folder and no unexpired version,
    /// no tag and no running write needs.
    pub async fn vacuum(self, options: &VacuumOptions) -> Result<Vec<Vacuumed>> {
        let table = self.open().boxed().await?.table().clone();
        // A restore must not pin a version between our look at the tags and its removal.
        let _turn = Turn::take(&table, turn::patience(&self.context)?).boxed().await?;
        let nanos = |it: i128| it.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let given = options.older_than.map(|it| DateTime::from_timestamp_nanos(nanos(it)));
        let cutoff = given.unwrap_or(Utc::now() - DEFAULT_AGE);
        let unlisted_cutoff = cutoff.min(match Writers::of(&table).await {
            Writers::NoneAt(time) => time,
            Writers::Unknown => Utc::now() - LONGEST_WRITE,
            Writers::Running => {
                tracing::info!("a write is running, so files that no version lists are kept");
                DateTime::<Utc>::MIN_UTC
            }
        });
        let group = &self.open().boxed().await?;
        let mut sweep =
            Sweep { group, cutoff, unlisted_cutoff, manifests: Vec::new(), files: BTreeMap::new() };
        sweep.find().boxed().await?;

        let store = &group.folder().0;
        let mut deleted = Vec::new();
        // Versions go before their files, so that none is ever left without them.
        for files in [
            std::mem::take(&mut sweep.manifests),
            std::mem::take(&mut sweep.files).into_iter().collect(),
        ] {
            let mut tasks = Vec::new();
            for (path, bytes) in files {
                let Some(location) = sweep.inside(&path) else { continue };
                let task = async move {
                    if !options.dry_run {
                        let removed = found(store.delete(&path).boxed()).await;
                        removed.context(|| format!("deleting '{location}'"))?;
                    }
                    Ok(Vacuumed { path: location.to_string(), bytes })
                };
                tasks.push(task.boxed());
            }
            deleted.extend(concurrently(tasks).await?);
        }
        deleted.sort_by(|a: &Vacuumed, b| a.path.cmp(&b.path));
        Ok(deleted)
    }
}

/// The search for the files to delete, each with its size.
struct Sweep<'a> {
    group: &'a LanceGroup,
    cutoff: DateTime<Utc>,
    /// For files that no version lists.
    unlisted_cutoff: DateTime<Utc>,
    manifests: Vec<(Path, u64)>,
    files: BTreeMap<Path, u64>,
}

/// The versions that unexpired versions of the group pin, by the dataset's real place.
type Needed = std::collections::HashMap<Location, HashSet<u64>>;

impl Sweep<'_> {
    async fn find(&mut self) -> Result<()> {
        let (group, needed) = (self.group, needed(self.group).boxed().await?);
        let (store, root) = group.folder();
        let (folder, real) = (group.location(), real(group.location()));
        let mut datasets: HashSet<String> =
            needed.keys().filter_map(|it| it.below(&real)).collect();
        // A first write that was interrupted has left a folder that no version names.
        let names = store.read_dir(root.clone()).await?;
        datasets.extend(names.into_iter().filter(|name| name.ends_with(".lance")));
        datasets.retain(|uri| !uri.is_empty() && uri != MANIFEST_TABLE);
        for uri in datasets {
            let location = folder.join(&uri);
            let about = || format!("looking for unused files in '{location}'");
            self.find_in(&uri, &location, needed.get(&real.join(&uri)))
                .boxed()
                .await
                .context(about)?;
        }
        // The writers that lost a race have left files in the manifest's table.
        let table = group.table().dataset()?;
        self.add_unused(table, HashSet::new(), &self.list(&table.branch_location().path).await?)
            .await?;

        self.find_summaries(&needed).boxed().await
    }

    /// A summary's name starts with the version of its member.
    async fn find_summaries(&mut self, needed: &Needed) -> Result<()> {
        let versions: HashSet<_> = needed.values().flatten().map(|it| format!("v{it}")).collect();
        let (store, path) = self.group.folder();
        let listed = self.list(&path.clone().join("_summaries")).await?;
        let (folder, mut unused, mut tasks) = (Folder { store, path }, Vec::new(), Vec::new());
        for file in &listed {
            let Some(name) = file.location.filename().filter(|it| it.ends_with(".summary")) else {
                continue;
            };
            let is_needed = name.split('-').next().is_some_and(|it| versions.contains(it));
            match is_needed || file.last_modified >= self.cutoff {
                true => tasks.push(folder.needed_by(name).boxed()),
                false => unused.push((name, file)),
            }
        }
        let named: HashSet<String> = concurrently(tasks).await?.into_iter().flatten().collect();
        let unused = unused.into_iter().filter(|(name, _)| !named.contains(*name));
        self.files.extend(unused.map(|(_, file)| (file.location.clone(), file.size)));
        Ok(())
    }

    async fn find_in(
        &mut self,
        uri: &str,
        location: &Location,
        needed: Option<&HashSet<u64>>,
    ) -> Result<()> {
        let group = self.group;
        let root = group.storage().store(location).await?.1;
        if location.is_file() || self.inside(&root).is_none() {
            return Ok(());
        }
        let listed = self.list(&root).await?;
        match group.storage().open(location, None, None).await? {
            Some(latest) => {
                let Some(needed) = needed else { return Ok(()) };
                let Some(versions) = self.removable(uri, &latest, needed).boxed().await? else {
                    return Ok(());
                };
                self.add_unused(&latest, versions, &listed).boxed().await?;
            }
            None if listed.iter().all(|file| is_leftover(&file.location, &root)) => {
                let old = listed.iter().filter(|file| file.last_modified < self.unlisted_cutoff);
                self.files.extend(old.map(|file| (file.location.clone(), file.size)));
            }
            None => {}
        }
        let gone = listed.iter().filter(|file| self.files.contains_key(&file.location));
        let records: HashSet<_> = gone
            .filter_map(|file| Some(checksums::record_path(group, uri, file.location.filename()?)))
            .collect();
        let all = self.list(&checksums::folder(group, uri)).await?;
        let unused = all.into_iter().filter(|file| records.contains(&file.location));
        self.files.extend(unused.map(|file| (file.location, file.size)));
        Ok(())
    }

    /// The old versions that we wrote and do not need. `None` if the dataset is not ours to clean.
    async fn removable(
        &self,
        uri: &str,
        latest: &Dataset,
        needed: &HashSet<u64>,
    ) -> Result<Option<HashSet<u64>>> {
        // Lance 14 can take a branch's files for unused ones.
        if !guarded(latest.list_branches().boxed()).await?.is_empty() {
            tracing::warn!("'{uri}' has branches, so it is left to Lance's own cleanup");
            return Ok(None);
        }
        // The next write has to find out what became of the versions after the accepted one.
        let header = self.group.manifest().header();
        let accepted = header.and_then(|it| it.state.accepted.get(uri)).map(|it| it.version);
        let pins = self.group.members().filter(|it| it.uri == uri).filter_map(|it| it.version);
        let newest = pins.chain(accepted).max().unwrap_or(u64::MAX);
        let (mut versions, mut is_ours) = (HashSet::new(), accepted.is_some());
        for version in storage::versions(latest).await? {
            let Some(dataset) = storage::checkout(latest, None, version).await? else { continue };
            let properties = properties(&dataset).await?;
            if properties.contains_key(mark::KEY) || properties.contains_key(MARK_PROPERTY) {
                is_ours = true;
                let is_old = dataset.manifest().timestamp() < self.cutoff && version < newest;
                versions.extend((is_old && !needed.contains(&version)).then_some(version));
            }
        }
        Ok(is_ours.then_some(versions))
    }

    /// Adds the untagged of `versions`, the files that only they list, and our files that none does.
    async fn add_unused(
        &mut self,
        latest: &Dataset,
        versions: HashSet<u64>,
        listed: &[ObjectMeta],
    ) -> Result<()> {
        let policy = CleanupPolicy {
            versions: Some(versions),
            delete_unverified: true,
            error_if_tagged_old_versions: false,
            ..CleanupPolicy::default()
        };
        let cleanup = latest.cleanup(policy).with_max_candidate_files(usize::MAX);
        let mut unlisted = HashSet::new();
        for file in guarded(cleanup.explain().boxed()).await?.candidate_files {
            let path = Path::parse(&file.path).map_err(|it| Error::Internal(it.to_string()))?;
            match file.kind {
                CleanupFileKind::Manifest => self.manifests.push((path, file.size_bytes)),
                _ if file.unverified => _ = unlisted.insert(path),
                _ => _ = self.files.insert(path, file.size_bytes),
            }
        }
        let root = latest.branch_location().path;
        for file in listed.iter().filter(|file| file.last_modified < self.unlisted_cutoff) {
            let is_unfinished = file.location.filename().is_some_and(|it| it.starts_with(".tmp"));
            if (is_unfinished || unlisted.contains(&file.location))
                && is_leftover(&file.location, &root)
            {
                self.files.insert(file.location.clone(), file.size);
            }
        }
        Ok(())
    }

    /// The place of `path`, unless a link leads it out of the group's folder.
    fn inside(&self, path: &Path) -> Option<Location> {
        let (folder, root) = (self.group.location(), self.group.folder().1);
        let parts: Vec<_> =
            path.prefix_match(&root)?.map(|part| part.as_ref().to_string()).collect();
        let location = folder.join(&parts.join("/"));
        location.real()?.below(&folder.real()?).map(|_| location)
    }

    async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        Ok(self.group.folder().0.list(Some(folder.clone())).try_collect().await?)
    }
}

/// A version has expired once its pins have lost their tags. A pin that never had one is kept.
async fn needed(group: &LanceGroup) -> Result<Needed> {
    let (owner, mut needed) = (Owner::of(group), Needed::new());
    let tagged: HashSet<u64> = tags(group.table()).await?.into_iter().map(|tag| tag.1).collect();
    let mut seen = HashSet::new();
    for version in storage::versions(group.table().dataset()?).await? {
        let snapshot = LanceGroup::read(group.table().at_version(version).await?).boxed().await?;
        let is_kept = version >= group.version() || tagged.contains(&version);
        for pin in snapshot.pins().collect::<Vec<_>>() {
            let Ok(location) = group.location().resolve(&pin.uri).map(|it| real(&it)) else {
                continue;
            };
            let is_inside = location.below(&real(group.location())).is_some();
            let hold = owner.as_ref().and_then(|owner| owner.hold(group.location(), &pin));
            let is_needed = match hold.filter(|_| pin.state.protected && !is_kept) {
                Some(hold) if !seen.insert(hold.clone()) => false,
                Some(hold) => match hold.exists(group.storage()).await {
                    // All that depends on a member elsewhere is its summaries.
                    Err(_) if !is_inside => true,
                    exists => exists?,
                },
                None => true,
            };
            needed.entry(location).or_default().extend(pin.version.filter(|_| is_needed));
        }
    }
    Ok(needed)
}

fn real(location: &Location) -> Location {
    location.real().unwrap_or_else(|| location.clone())
}
