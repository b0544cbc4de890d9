//! Finding a group's version by its tag or its time.

use std::collections::HashMap;

use futures::FutureExt;
use lance::Dataset;
use lance::dataset::refs::check_valid_tag;

use super::Table;
use crate::base::options::Value;
use crate::store::storage::{self, guarded};
use crate::{Error, Result};

/// The version that `name` stands for.
pub(crate) async fn tagged_version(table: &Table, name: &str) -> Result<u64> {
    if check_valid_tag(name).is_ok()
        && let Some(tag) = table.storage.tag(&table.location(), name).await?
        && tag.branch.is_none()
    {
        return Ok(tag.version);
    }
    let existing = tags(&table.latest().await?).await?.into_iter().map(|(name, _)| name);
    Err(Error::not_found("tag", name, format!("group '{}'", table.folder), existing))
}

/// Every tag with its version, by name.
pub(crate) async fn tags(table: &Table) -> Result<Vec<(String, u64)>> {
    let tags = guarded(table.dataset()?.tags().list().boxed()).await?;
    let on_main = tags.into_iter().filter(|(_, tag)| tag.branch.is_none());
    let mut tags: Vec<_> = on_main.map(|(name, tag)| (name, tag.version)).collect();
    tags.sort();
    Ok(tags)
}

/// The properties of the transaction that made this version.
pub(crate) async fn properties(dataset: &Dataset) -> Result<HashMap<String, String>> {
    let read = guarded(dataset.read_version_transaction(dataset.version_id()).boxed()).await?;
    let properties = read.transaction.and_then(|transaction| transaction.transaction_properties);
    Ok(properties.as_deref().cloned().unwrap_or_default())
}

/// In microseconds, as the log shows it, so that a time from the log finds its version.
pub(crate) fn committed_at(table: &Table) -> Result<i64> {
    Ok(table.dataset()?.manifest().timestamp().timestamp_micros())
}

/// The version that was the latest at `nanos`.
pub(crate) async fn version_as_of(latest: &Table, nanos: i128) -> Result<u64> {
    let versions = storage::versions(latest.dataset()?).await?;
    let (mut low, mut high, mut next) = (0, versions.len(), 0);
    while low < high {
        let middle = (low + high) / 2;
        let time = committed_at(&latest.at_version(versions[middle]).await?)?;
        if i128::from(time) * 1000 <= nanos {
            low = middle + 1;
        } else {
            (high, next) = (middle, time);
        }
    }
    let (group, at) = (format!("group '{}'", latest.folder), Value::Timestamp(nanos));
    let next = Value::Timestamp(i128::from(next) * 1000);
    match (low.checked_sub(1).map(|at| versions[at]), versions.get(low)) {
        (Some(version), later) if later.is_none_or(|later| *later == version + 1) => Ok(version),
        (Some(_), _) => Err(Error::invalid(
            group,
            format!("may have been at a version that was cleaned up, as of {at}"),
            format!("the next that is left is from {next}"),
        )),
        (None, _) => Err(Error::invalid(
            group,
            format!("has no version as of {at}"),
            format!("its first is from {next}"),
        )),
    }
}

/// A timestamp, or text that spells one, in nanoseconds. Without a zone it is in UTC.
pub(crate) fn instant(option: &str, value: &Value) -> Result<i128> {
    use arrow::compute::kernels::cast_utils::string_to_datetime;
    let parsed = match value {
        Value::Timestamp(nanos) => return Ok(*nanos),
        Value::Text(text) => string_to_datetime(&chrono::Utc, text.trim()).ok(),
        _ => None,
    };
    let time = parsed.ok_or_else(|| value.rejected(option, "expected a timestamp"))?;
    Ok(i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()))
}
