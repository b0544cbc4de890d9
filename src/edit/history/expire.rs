//! Releases the protection that only old versions of a group need.

use std::collections::{BTreeMap, HashSet};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;

use super::VERSIONS_AT_ONCE;
use crate::base::options::Value;
use crate::catalog::listing::Columns;
use crate::catalog::manifest::versions::{committed_at, instant, tags};
use crate::catalog::pin::{Hold, Owner, protect_versions};
use crate::edit::adopt;
use crate::store::storage::{self, concurrently, guarded};
use crate::{Edit, Error, LanceGroup, Result, ResultExt};

/// Which versions of a group stay protected, besides the latest and the tagged ones. A version
/// expires only if every rule that is given lets it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Retention {
    /// Keeps this many of the newest versions.
    pub keep_last: Option<u64>,
    /// Keeps the versions committed after this many nanoseconds since the Unix epoch.
    pub older_than: Option<i128>,
    /// Only reports what would be released.
    pub dry_run: bool,
}

impl Retention {
    /// The name of every option.
    pub const NAMES: &[&str] = &["keep_last", "older_than", "dry_run"];

    /// Sets the option called `name`. `older_than` takes an age or a timestamp.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, value) {
            (_, Value::Null) => {}
            ("keep_last", _) => self.keep_last = Some(value.unsigned(name)?),
            ("older_than", _) => self.older_than = Some(cutoff(name, value)?),
            ("dry_run", _) => self.dry_run = value.boolean(name)?,
            _ => return Err(Error::not_found("option", name, "an expiry", Self::NAMES)),
        }
        Ok(())
    }

    /// This retention with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }
}

pub(super) fn cutoff(name: &str, value: &Value) -> Result<i128> {
    instant(name, value).or_else(|_| {
        match lance_temporal::parse_duration(&value.parse::<String>(name)?) {
            Ok(age @ 0..) => Ok(i128::from(chrono::Utc::now().timestamp_micros()) * 1000 - age),
            _ => Err(value.rejected(name, "expected an age such as '7d', or a timestamp")),
        }
    })
}

/// The outcome of [`Edit::expire`].
#[derive(Clone, Debug)]
pub struct Expiry {
    group_version: u64,
    dry_run: bool,
    /// Each tag, with the name that its dataset last had as a member.
    released: Vec<(String, Hold)>,
}

impl Expiry {
    /// The members and versions that lost their protection, or would have in a dry run.
    pub fn released(&self) -> impl Iterator<Item = (&str, u64)> {
        self.released.iter().map(|(member, hold)| (member.as_str(), hold.version))
    }

    /// The schema of [`Self::table`].
    pub fn schema() -> SchemaRef {
        columns(&[], 0, false).schema()
    }

    /// One row per released pin, or a single `unchanged` row.
    pub fn table(&self) -> Result<RecordBatch> {
        let mut rows: Vec<_> = self.released.iter().map(Some).collect();
        if rows.is_empty() {
            rows.push(None);
        }
        columns(&rows, self.group_version, self.dry_run).batch()
    }
}

type Row<'a> = Option<&'a (String, Hold)>;

fn columns<'a>(rows: &'a [Row<'a>], group_version: u64, dry_run: bool) -> Columns<'a, Row<'a>> {
    let change = if dry_run { "would release" } else { "released" };
    Columns::of(rows)
        .unsigned("group_version", |_| Some(group_version))
        .text("name", |row| row.map(|(member, _)| member))
        .text("change", |row| Some(row.map_or("unchanged", |_| change)))
        .unsigned("version", |row| row.map(|(_, hold)| hold.version))
        .text("branch", |row| row.and_then(|(_, hold)| hold.branch.as_ref()))
        .text("location", |row| row.map(|(_, hold)| hold.dataset.to_string()))
}

impl Edit {
    /// Instead of committing, deletes this group's tags on the member versions that only expired
    /// group versions pin. No data is deleted: that is left to [`Self::vacuum`], or to each
    /// dataset's own cleanup.
    pub async fn expire(self, retention: &Retention) -> Result<Expiry> {
        if retention.keep_last.is_none() && retention.older_than.is_none() {
            return Err(Error::invalid(
                "the expiry",
                "has no rule",
                "give keep_last or older_than",
            ));
        }
        let group = self.open().boxed().await?;
        let dry_run = retention.dry_run;
        if !dry_run {
            adopt(&group).boxed().await?;
        }
        let released = match Owner::of(&group) {
            Some(owner) => spare_tags(&group, &owner, retention).boxed().await?,
            None => Vec::new(),
        };
        if !dry_run && !released.is_empty() {
            let outcome = release(&group, &released).boxed().await;
            // A commit or a tag that came meanwhile may need what looked spare.
            let latest = group.table().latest().await?;
            let mut versions: Vec<_> = (group.version() + 1..=latest.version()).collect();
            versions.extend(tags(&latest).await?.into_iter().map(|(_, version)| version));
            protect_versions(&group, versions, false).boxed().await?;
            outcome?;
        }
        Ok(Expiry { group_version: group.version(), dry_run, released })
    }
}

async fn release(group: &LanceGroup, tags: &[(String, Hold)]) -> Result<()> {
    let mut tasks = Vec::new();
    for (member, hold) in tags {
        let about = move || format!("releasing version {} of member '{member}'", hold.version);
        // A failure must not leave other deletions on their way.
        tasks.push(async move { Ok(hold.release(group.storage()).await.context(about)) }.boxed());
    }
    concurrently(tasks).await?.into_iter().collect()
}

/// When a version was committed, in nanoseconds, and each of its pins that has a tag.
async fn holds(
    group: &LanceGroup,
    owner: &Owner,
    version: u64,
) -> Result<(i128, Vec<(String, Hold)>)> {
    let table = group.table().at_version(version).boxed().await?;
    let nanos = i128::from(committed_at(&table)?) * 1000;
    let snapshot = LanceGroup::read(table).boxed().await?;
    let protected = snapshot.pins().filter(|member| member.state.protected);
    let holds =
        protected.filter_map(|it| Some((it.name.clone(), owner.hold(group.location(), &it)?)));
    Ok((nanos, holds.collect()))
}

/// Our tags that no kept version needs, on any dataset that was ever a member or a view's copy.
async fn spare_tags(
    group: &LanceGroup,
    owner: &Owner,
    retention: &Retention,
) -> Result<Vec<(String, Hold)>> {
    let tagged: HashSet<u64> = tags(group.table()).await?.iter().map(|tag| tag.1).collect();
    let mut versions = storage::versions(group.table().dataset()?).await?;
    versions.retain(|version| *version <= group.version());
    let (mut datasets, mut needed) = (BTreeMap::new(), HashSet::new());
    let newest_first: Vec<_> = (0..).zip(versions.into_iter().rev()).collect();
    for versions in newest_first.chunks(VERSIONS_AT_ONCE) {
        let tasks = versions.iter().map(|it| holds(group, owner, it.1).boxed()).collect();
        for ((newer, version), (nanos, holds)) in versions.iter().zip(concurrently(tasks).await?) {
            let is_kept = *newer < retention.keep_last.unwrap_or(1).max(1)
                || tagged.contains(version)
                || retention.older_than.is_some_and(|cutoff| nanos > cutoff);
            for (name, hold) in holds {
                let first_seen = || (name, hold.dataset.clone());
                datasets.entry(hold.dataset.to_string()).or_insert_with(first_seen);
                if is_kept {
                    needed.insert((hold.dataset, hold.tag));
                }
            }
        }
    }

    let mut spare = Vec::new();
    for (member, location) in datasets.into_values() {
        let about = || format!("listing the tags of member '{member}'");
        let Some(dataset) = group.storage().open(&location, None, None).await.context(about)?
        else {
            continue;
        };
        let prefix = owner.prefix(&location);
        for (tag, target) in guarded(dataset.tags().list().boxed()).await.context(about)? {
            if tag.starts_with(&prefix) && !needed.contains(&(location.clone(), tag.clone())) {
                let (dataset, branch, version) = (location.clone(), target.branch, target.version);
                spare.push((member.clone(), Hold { dataset, branch, version, tag }));
            }
        }
    }
    spare.sort_by(|a, b| (&a.0, a.1.version).cmp(&(&b.0, b.1.version)));
    Ok(spare)
}
