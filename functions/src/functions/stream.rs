//! What the functions that stream a member's rows have in common.

use lance_group::options::Value;
use lance_group::{LanceGroup, Query, Result};

use crate::declare::{Call, Table};

/// Their named parameter.
pub const FILTER: &[&str] = &["filter"];

/// The rows of `query` in the call's group that pass its filter.
pub async fn of_one(call: &Call, query: impl FnOnce(&LanceGroup) -> Query) -> Result<Table> {
    let filter = call.optional("filter", Value::text)?;
    Ok(Table::Plan(filtered(query(&call.open_group().await?), filter.as_deref()).plan().await?))
}

/// Like [`of_one`], where the call may also name a list of groups or a glob pattern.
pub async fn of_any(
    call: &Call,
    query: impl Fn(&LanceGroup) -> Query + Send + Sync + 'static,
) -> Result<Table> {
    let Some(groups) = super::many::groups(call).await? else { return of_one(call, query).await };
    let (filter, at) = (call.optional("filter", Value::text)?, call.at()?);
    Ok(Table::Union(groups.plan(at, move |group| filtered(query(group), filter.as_deref())).await?))
}

/// `query` with `filter`, if there is one.
pub fn filtered(query: Query, filter: Option<&str>) -> Query {
    match filter {
        Some(filter) => query.filter(filter),
        None => query,
    }
}
