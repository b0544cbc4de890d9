//! The place of a stored copy, and the proof that what lies there is this view's to replace.
//!
//! Each version that we write says in its transaction whose copy it is. Schema metadata would not
//! do, since it travels with rows that a user copies into a dataset of their own.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{FutureExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::transaction::Operation;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::base::location::{Location, MANIFEST_TABLE};
use crate::catalog::pin::Owner;
use crate::model::lineage::Lineage;
use crate::store::storage::{self, Storage, guarded};
use crate::{Error, LanceGroup, Result, View};

/// The transaction properties that hold a [`Mark`] and a [`Lineage`], as JSON.
pub(super) const MARK_PROPERTY: &str = "lance_group.view";
const LINEAGE_PROPERTY: &str = "lance_group.lineage";

/// Where a view's copy is written.
pub(crate) struct Target {
    /// As the manifest stores it.
    pub uri: String,
    pub location: Location,
    /// With caches of its own, since the copy may have been deleted since the group was opened.
    pub storage: Storage,
    mark: Mark,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Mark {
    name: String,
    /// Empty if another tool wrote the group and it had no id yet.
    group_id: String,
    /// For a copy inside the group's folder, its path from there, which holds wherever the folder
    /// goes. For any other, the digest of the folder's place.
    place: String,
}

impl Target {
    /// The place that `uri` names, or else the view's present one, or else `<view>.lance`.
    pub fn new(group: &LanceGroup, view: &View, uri: Option<&str>) -> Result<Self> {
        let (folder, name) = (group.location(), &view.name);
        let refused = |problem: &str| {
            Error::invalid(
                format!("the copy of view '{name}'"),
                problem,
                "choose a place with 'uri'",
            )
        };
        let default = format!("./{name}.lance");
        let given = uri.or(view.materialized_uri.as_deref());
        if given.is_none() && (name.contains(['/', '\\']) || name.starts_with('.')) {
            return Err(refused("cannot be named after it"));
        }
        let uri = folder.stored_form(given.unwrap_or(&default))?;
        let location = folder.resolve(&uri)?;
        location.check_atomic_commits()?;

        let real = |place: &Location| place.real().unwrap_or_else(|| place.clone());
        let here = real(&location);
        let others = group.pins().filter(|pin| pin.name != *name);
        let mut datasets = others.filter_map(|pin| folder.resolve(&pin.uri).ok());
        let is_around =
            |dataset: Location| here.below(&real(&dataset)).is_some_and(|it| !it.is_empty());
        let path = here.to_string();
        if path.split('/').any(|part| part == MANIFEST_TABLE) || datasets.any(is_around) {
            return Err(refused(&format!(
                "cannot lie at '{location}', which is part of a dataset"
            )));
        }

        let group_id = group.manifest().header().map(|it| it.state.id.clone()).unwrap_or_default();
        let inside = here.below(&real(folder)).map(|path| format!("./{path}"));
        let place = inside.unwrap_or_else(|| Owner::new(&group_id, folder).place);
        let mark = Mark { name: name.clone(), group_id, place };
        Ok(Self { uri, location, storage: group.storage().uncached(), mark })
    }

    /// The latest version of the dataset that is there, if any. Fails unless it may be replaced.
    pub async fn claim(&self) -> Result<Option<Arc<Dataset>>> {
        if self.location.is_file() {
            return Err(self.taken("a file"));
        }
        let mut latest = self.storage.open(&self.location, None, None).await?;
        if latest.is_none() && !self.is_free().await? {
            // What the listing found may be the first version that another writer has just made.
            let made = self.storage.open(&self.location, None, None).await?;
            latest = Some(made.ok_or_else(|| self.taken("a folder"))?);
        }
        match latest {
            Some(latest) if !self.owns(&latest).boxed().await? => Err(self.taken("a dataset")),
            latest => Ok(latest.map(Arc::new)),
        }
    }

    /// Whether the folder has nothing but what a first write leaves before its commit.
    async fn is_free(&self) -> Result<bool> {
        let (store, root) = self.storage.store(&self.location).await?;
        let mut files = store.list(Some(root.clone()));
        while let Some(file) = files.try_next().await? {
            if !is_leftover(&file.location, &root) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The properties of a transaction that writes the copy.
    pub fn properties(&self, lineage: &Lineage) -> Result<HashMap<String, String>> {
        let text =
            |json: serde_json::Result<String>| json.map_err(|it| Error::Internal(it.to_string()));
        Ok(HashMap::from([
            (MARK_PROPERTY.to_string(), text(serde_json::to_string(&self.mark))?),
            (LINEAGE_PROPERTY.to_string(), text(serde_json::to_string(lineage))?),
        ]))
    }

    /// Whether we wrote the dataset's rows, and others have at most indexed or compacted them.
    async fn owns(&self, latest: &Dataset) -> Result<bool> {
        let mut has_gap = false;
        let mut next = latest.version_id() + 1;
        for version in storage::versions(latest).await?.into_iter().rev() {
            let Some(dataset) = storage::checkout(latest, None, version).await? else { continue };
            has_gap |= version + 1 < std::mem::replace(&mut next, version);
            let read = guarded(dataset.read_version_transaction(version).boxed()).await?;
            let Some(transaction) = read.transaction else { break };
            let properties = transaction.transaction_properties.unwrap_or_default();
            if let Some(mark) = properties.get(MARK_PROPERTY) {
                let Mark { name, group_id, place } = serde_json::from_str(mark).unwrap_or_default();
                // What the versions that were cleaned up did shows only in their outcome.
                let rows = |it: &Dataset| {
                    it.iter_fragments().map(|it| it.num_rows()).sum::<Option<usize>>()
                };
                let is_alike =
                    dataset.schema() == latest.schema() && rows(&dataset) == rows(latest);
                return Ok((is_alike || !has_gap)
                    && (&name, &place) == (&self.mark.name, &self.mark.place)
                    && (group_id.is_empty() || group_id == self.mark.group_id));
            }
            if !matches!(
                transaction.operation,
                Operation::CreateIndex { .. }
                    | Operation::ReserveFragments { .. }
                    | Operation::Rewrite { .. }
                    | Operation::UpdateConfig { .. }
            ) {
                break;
            }
        }
        Ok(false)
    }

    fn taken(&self, what: &str) -> Error {
        Error::AlreadyExists {
            object: format!(
                "{what} that is not just the copy of view '{}', at '{}',",
                self.mark.name, self.location
            ),
            remedy: "it is left as it is, so choose another place with 'uri', or move it".into(),
        }
    }
}

/// Whether `file` is named like one that an interrupted first write leaves in the folder `root`.
pub(super) fn is_leftover(file: &Path, root: &Path) -> bool {
    let parts: Vec<_> = file.prefix_match(root).into_iter().flatten().collect();
    let is_random = |name: &str| name.len() >= 32 && name.bytes().all(|it| it.is_ascii_hexdigit());
    match parts.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["data" | "_transactions" | "_versions", name] if name.starts_with(".tmp") => true,
        ["data", name] => name.strip_suffix(".lance").is_some_and(is_random),
        ["data", blobs, _] => is_random(blobs),
        ["_deletions", name] => name.ends_with(".arrow") || name.ends_with(".bin"),
        ["_transactions", name] => name.ends_with(".txn"),
        _ => false,
    }
}
