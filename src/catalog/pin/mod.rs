//! Pins: choosing a version of a dataset, and later opening exactly that or saying why not.

mod lineage;
mod protect;
mod risks;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::refs::check_valid_tag;

pub(crate) use lineage::{Fate, Lineage};
pub(crate) use protect::{
    Hold, Owner, Protection, TAG_PREFIX, create_tag, is_protected, protect_versions,
};

use crate::base::location::{Location, redact};
pub(crate) use crate::model::binding::{Binding, column_paths};
pub(crate) use crate::model::fingerprint::{Fingerprint, layout_digest, transaction_id};
use crate::store::storage::{self, Storage, guarded};
use crate::{Error, Member, MemberSource, Result, ResultExt};

/// Which version of a dataset is wanted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Selector<'a> {
    pub uri: &'a str,
    pub branch: Option<&'a str>,
    pub version: Option<u64>,
    pub tag: Option<&'a str>,
}

impl<'a> From<&'a MemberSource> for Selector<'a> {
    fn from(source: &'a MemberSource) -> Self {
        let MemberSource { uri, branch, version, tag, .. } = source;
        Self { uri, branch: branch.as_deref(), version: *version, tag: tag.as_deref() }
    }
}

/// Opens the version that `selector` asks for now.
pub(crate) async fn select(
    storage: &Storage,
    folder: &Location,
    selector: Selector<'_>,
) -> Result<Dataset> {
    let location = folder.resolve(selector.uri)?;
    let mut branch = selector.branch.filter(|branch| *branch != "main").map(str::to_string);
    let mut version = selector.version;
    if let Some(tag) = selector.tag {
        let valid = check_valid_tag(tag).is_ok();
        let Some(target) = (if valid { storage.tag(&location, tag).await? } else { None }) else {
            return Err(no_such_tag(storage, &location, tag).boxed().await?);
        };
        if version.is_some_and(|version| version != target.version)
            || (selector.branch.is_some() && branch != target.branch)
        {
            return Err(Error::invalid(
                format!("tag '{tag}' of '{location}'"),
                format!("names {}", describe(target.branch.as_deref(), target.version)),
                "give either the tag, or the version and branch",
            ));
        }
        (branch, version) = (target.branch, Some(target.version));
    }
    let branch = branch.as_deref();
    if version.is_none_or(|version| version <= i64::MAX as u64)
        && let Some(dataset) = storage.open(&location, branch, version).await?
    {
        return Ok(dataset);
    }
    let scope = format!("dataset '{location}'");
    Err(match absence(storage, &location, branch).boxed().await? {
        Absence::Dataset => no_dataset(folder, selector.uri, &location),
        Absence::Branch(existing) => {
            Error::not_found("branch", branch.unwrap_or_default(), scope, existing)
        }
        Absence::Version(existing) => {
            Error::not_found("version", version.unwrap_or(0), scope, describe_versions(&existing))
        }
    })
}

/// Makes `member` a pin of `dataset`.
pub(crate) async fn pin_at(member: &mut Member, dataset: &Dataset) -> Result<()> {
    let fingerprint = Fingerprint::of(dataset);
    if member.state.fingerprint.as_ref() == Some(&fingerprint) {
        return Ok(());
    }
    risks::check_format(dataset)?;
    let branch = dataset.manifest().branch.clone();
    if (&branch, Some(fingerprint.version)) != (&member.branch, member.version) {
        member.tag = None;
    }
    let recorded: Option<usize> = dataset.iter_fragments().map(|it| it.num_rows()).sum();
    let rows = match recorded {
        Some(rows) => rows,
        None => guarded(dataset.count_rows(None).boxed()).await?,
    };
    (member.branch, member.version) = (branch, Some(fingerprint.version));
    member.state.fingerprint = Some(fingerprint);
    member.state.num_rows = Some(rows as u64);
    member.state.protected = false;
    member.state.cloned_from = risks::cloned_from(dataset);
    if let Some(source) = &member.state.cloned_from {
        tracing::warn!(
            "'{}' is a shallow clone, so its pin is not protected from a cleanup of '{source}'",
            dataset.uri()
        );
    }
    Ok(())
}

/// Opens `member` at its pin, and fails unless it is what was pinned.
pub(crate) async fn open(storage: &Storage, folder: &Location, member: &Member) -> Result<Dataset> {
    member.check_usable()?;
    let about = || format!("member '{}'", member.name);
    let branch = member.branch.as_deref();
    let Some(version) = member.version else {
        let selector =
            Selector { uri: &member.uri, branch, version: None, tag: member.tag.as_deref() };
        return select(storage, folder, selector).boxed().await.context(about);
    };
    let location = folder.resolve(&member.uri).context(about)?;
    let pinned =
        || format!("{} is pinned at {} of '{location}'", about(), describe(branch, version));
    let broken =
        |problem: &str| Error::broken_pin(format!("{},", pinned()), format!("but {problem}"));
    let Some(dataset) = storage.open(&location, branch, Some(version)).await.context(pinned)?
    else {
        return Err(match absence(storage, &location, branch).boxed().await.context(pinned)? {
            Absence::Dataset => broken("the dataset does not exist: it was deleted or moved"),
            Absence::Branch(_) => broken("that branch was deleted"),
            Absence::Version(existing) => {
                let left = describe_versions(&existing).join(", ");
                broken(&if existing.last().is_some_and(|latest| *latest > version) {
                    format!("that version was cleaned up (versions left: {left})")
                } else if member.state.fingerprint.is_some() {
                    format!(
                        "the dataset was deleted and re-created, or cut back (versions: {left})"
                    )
                } else {
                    format!("that version does not exist (versions: {left})")
                })
            }
        });
    };
    match (&member.state.fingerprint, Fingerprint::of(&dataset)) {
        (Some(pinned), found) if !pinned.is_same_commit(&found) => Err(broken(&format!(
            "the {} was deleted and re-created, so that version now holds other data",
            if branch.is_some() { "branch or the dataset" } else { "dataset" }
        ))),
        (Some(pinned), found) if *pinned != found => {
            Err(broken("that version's manifest is corrupt: it no longer lists what was pinned"))
        }
        _ => Ok(dataset),
    }
}

/// Runs of consecutive versions, such as "1 to 4".
pub(crate) fn describe_versions(versions: &[u64]) -> Vec<String> {
    let describe = |run: &[u64]| match run {
        [first, _, .., last] => format!("{first} to {last}"),
        _ => run.iter().map(u64::to_string).collect::<Vec<_>>().join(", "),
    };
    versions.chunk_by(|a, b| a + 1 == *b).map(describe).collect()
}

fn describe(branch: Option<&str>, version: u64) -> String {
    match branch {
        Some(branch) => format!("version {version} on branch '{branch}'"),
        None => format!("version {version}"),
    }
}

/// The outermost thing that is missing, with what exists in its place.
enum Absence {
    Dataset,
    Branch(Vec<String>),
    Version(Vec<u64>),
}

/// Lance reports all three alike.
async fn absence(storage: &Storage, location: &Location, branch: Option<&str>) -> Result<Absence> {
    if let Some(latest) = storage.open(location, branch, None).await? {
        return Ok(Absence::Version(storage::versions(&latest).await?));
    }
    let Some(main) = storage.open(location, None, None).await? else {
        return Ok(Absence::Dataset);
    };
    let mut branches: Vec<_> = guarded(main.list_branches().boxed()).await?.into_keys().collect();
    branches.sort();
    branches.insert(0, "main".to_string());
    Ok(Absence::Branch(branches))
}

async fn no_such_tag(storage: &Storage, location: &Location, tag: &str) -> Result<Error> {
    let Some(dataset) = storage.open(location, None, None).await? else {
        return Ok(no_dataset(location, &location.to_string(), location));
    };
    let mut tags: Vec<_> = guarded(dataset.tags().list().boxed()).await?.into_keys().collect();
    tags.retain(|tag| !tag.starts_with(TAG_PREFIX));
    tags.sort();
    Ok(Error::not_found("tag", tag, format!("dataset '{location}'"), tags))
}

fn no_dataset(folder: &Location, uri: &str, location: &Location) -> Error {
    let remedy = if Location::parse(uri).is_ok_and(|from_here| from_here == *location) {
        "check the URI".to_string()
    } else {
        format!("check '{}', which starts at the group's folder '{folder}'", redact(uri))
    };
    Error::invalid(format!("a Lance dataset at '{location}'"), "does not exist", remedy)
}
