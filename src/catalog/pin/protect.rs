//! Protection of pins from Lance's cleanup, by tags on the members' datasets.
//!
//! A tag's name says whose it is, so groups never touch each other's. Whoever makes a pin writes
//! its tag before the commit and looks again after it. Whoever deletes tags looks afterwards for
//! versions that came meanwhile. In either order, a pin ends up with its tag.

use std::collections::HashSet;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::refs::{Ref, tag_path};

use crate::base::location::Location;
use crate::catalog::manifest::{BUSY_RETRIES, wait_while_busy};
use crate::model::entry::Header;
use crate::store::storage::{Storage, found, guarded};
use crate::{Error, LanceGroup, Member, Result};

/// What the names of all our tags start with.
pub(crate) const TAG_PREFIX: &str = "lance-group-";

/// A group at one place. A copy has the same id, but is another owner.
#[derive(Clone, PartialEq)]
pub(crate) struct Owner {
    id: String,
    pub place: String,
    folder: Location,
}

impl Owner {
    pub fn new(id: &str, folder: &Location) -> Self {
        let folder = folder.real().unwrap_or_else(|| folder.clone());
        let place = format!("{:08x}", crc32fast::hash(folder.to_string().as_bytes()));
        let id = id.chars().filter(char::is_ascii_alphanumeric).take(16).collect();
        Self { id, place, folder }
    }

    /// The owner that `group` is where it lies now, unless we never wrote to it.
    pub fn of(group: &LanceGroup) -> Option<Self> {
        let header = group.manifest().header().filter(|header| !header.state.id.is_empty())?;
        Some(Self::new(&header.state.id, group.location()))
    }

    /// What the names of this owner's tags on `dataset` start with. A dataset inside the folder
    /// is copied and moved with the group, so there the place is left out.
    pub fn prefix(&self, dataset: &Location) -> String {
        let place = if dataset.below(&self.folder).is_some() { "in" } else { &self.place };
        format!("{TAG_PREFIX}{}-{place}-", self.id)
    }

    /// The tag that protects `member` of the group in `folder`, if it is a pinned dataset.
    pub fn hold(&self, folder: &Location, member: &Member) -> Option<Hold> {
        let version = member.version.filter(|_| member.kind == Member::LANCE_DATASET)?;
        let dataset = folder.resolve(&member.uri).ok()?.real()?;
        let mut tag = format!("{}v{version}", self.prefix(&dataset));
        if let Some(branch) = &member.branch {
            tag += &format!("-{:08x}", crc32fast::hash(branch.as_bytes()));
        }
        Some(Hold { dataset, branch: member.branch.clone(), version, tag })
    }

    /// The owner that wrote `header`, which for a copy is the original.
    fn as_written(&self, header: &Header) -> Self {
        let place = header.state.place.chars().filter(char::is_ascii_alphanumeric).collect();
        Self { place, ..self.clone() }
    }
}

/// One tag of ours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hold {
    pub dataset: Location,
    pub branch: Option<String>,
    pub version: u64,
    pub tag: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protection {
    Created,
    Existing,
    /// The dataset is read-only.
    Impossible,
}

impl Hold {
    pub async fn exists(&self, storage: &Storage) -> Result<bool> {
        let tag = storage.tag(&self.dataset, &self.tag).await?;
        Ok(tag.is_some_and(|tag| (&tag.branch, tag.version) == (&self.branch, self.version)))
    }

    /// Writes the tag, if need be, on `dataset`, which is open at the pin.
    pub async fn ensure(&self, storage: &Storage, dataset: &Dataset) -> Result<Protection> {
        if self.dataset.check_atomic_commits().is_err() {
            return Ok(Protection::Impossible);
        }
        // A tag that someone moved or damaged is written anew.
        let is_wrong = match storage.tag(&self.dataset, &self.tag).await {
            Ok(Some(tag)) if (&tag.branch, tag.version) == (&self.branch, self.version) => {
                return Ok(Protection::Existing);
            }
            Ok(None) => false,
            _ => true,
        };
        let write = async {
            if is_wrong {
                self.release(storage).await?;
            }
            create_tag(dataset, &self.tag, self.branch.as_deref(), self.version).boxed().await
        };
        let cleaned_up = || {
            let object = format!("version {} of '{}'", self.version, self.dataset);
            Error::conflict(object, "was cleaned up just now")
        };
        let is_there = async || {
            let (store, _) = storage.store(&self.dataset).await?;
            Result::<_>::Ok(store.exists(&dataset.manifest_location().path).await?)
        };
        match write.await {
            Ok(true) => {}
            Ok(false) => return Ok(Protection::Existing),
            Err(error) if is_read_only(&error) => return Ok(Protection::Impossible),
            Err(error) if is_there().await.unwrap_or(true) => return Err(error),
            Err(_) => return Err(cleaned_up()),
        }
        // A cleanup that was already running did not see the tag.
        if !is_there().await? {
            self.release(storage).await?;
            return Err(cleaned_up());
        }
        Ok(Protection::Created)
    }

    /// Deletes the tag, if it is there.
    pub async fn release(&self, storage: &Storage) -> Result<()> {
        let (store, root) = storage.store(&self.dataset).await?;
        found(store.delete(&tag_path(&root, &self.tag)).boxed()).await.map(drop)
    }
}

/// Gives a version of `dataset` a tag. `false` if there is a tag of that name already.
pub(crate) async fn create_tag(
    dataset: &Dataset,
    name: &str,
    branch: Option<&str>,
    version: u64,
) -> Result<bool> {
    let tags = dataset.tags();
    for attempt in 0..BUSY_RETRIES {
        let target = Ref::Version(branch.map(str::to_string), Some(version));
        match guarded(tags.create(name, target).boxed()).await {
            Err(Error::Lance(error)) if matches!(*error, lance::Error::RefConflict { .. }) => {}
            created => return created.map(|()| true),
        }
        if found(tags.get(name).boxed()).await?.is_some() {
            return Ok(false);
        }
        wait_while_busy(attempt).await;
    }
    Err(Error::conflict(format!("the tag '{name}'"), "is being written by another writer"))
}

/// Whether a tag of this group, or of the one it is a copy of, protects `member` right now.
pub(crate) async fn is_protected(group: &LanceGroup, member: &Member) -> Result<bool> {
    let (Some(owner), Some(header)) = (Owner::of(group), group.manifest().header()) else {
        return Ok(false);
    };
    let mut owners = vec![owner.as_written(header), owner];
    owners.dedup();
    for owner in owners {
        if member.protect
            && let Some(hold) = owner.hold(group.location(), member)
            && hold.exists(group.storage()).await?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives the pins of `versions` of a group the tags that they lack. With `inherited`, only those
/// that the group's original still protects. A broken pin is past protecting, and is skipped.
pub(crate) async fn protect_versions(
    group: &LanceGroup,
    versions: Vec<u64>,
    inherited: bool,
) -> Result<()> {
    let Some(owner) = Owner::of(group) else { return Ok(()) };
    let mut seen = HashSet::new();
    for version in versions {
        let Some(table) = group.table().open(Some(version)).await? else { continue };
        let snapshot = LanceGroup::read(table).boxed().await?;
        let members: Vec<_> = snapshot.pins().filter(|it| it.state.protected).collect();
        for member in &members {
            let Some(hold) = owner.hold(group.location(), member) else { continue };
            if !seen.insert(hold.clone())
                || hold.exists(group.storage()).await.unwrap_or(false)
                || (inherited && !is_protected(&snapshot, member).await.unwrap_or(false))
            {
                continue;
            }
            if let Ok(dataset) = snapshot.pinned(member).await {
                hold.ensure(group.storage(), &dataset).boxed().await?;
            }
        }
    }
    Ok(())
}

/// Whether `error` says that we may not write there, as opposed to a write having failed.
fn is_read_only(error: &Error) -> bool {
    use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    let Error::Lance(error) = error else { return false };
    let first: &dyn std::error::Error = error.as_ref();
    std::iter::successors(Some(first), |error| error.source()).any(|error| {
        let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        matches!(kind, Some(PermissionDenied | ReadOnlyFilesystem))
            || matches!(
                error.downcast_ref(),
                Some(
                    object_store::Error::PermissionDenied { .. }
                        | object_store::Error::Unauthenticated { .. }
                )
            )
    })
}
