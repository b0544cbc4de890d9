//! What the functions that stream a member's rows have in common.

use lance_group::options::Value;
use lance_group::{LanceGroup, OwnRows, Query, Result, UnionOptions};

use crate::declare::{Call, HELD, Table};

/// The named parameter of them all.
pub const FILTER: &[&str] = &["filter"];
/// Those of the ones that join: what stands in for the base, and a condition on the result.
pub const JOINED: &[&str] = &["rows", "result_filter"];

/// What a call adds to its query.
#[derive(Clone)]
pub struct Choices {
    filter: Option<String>,
    result_filter: Option<String>,
    rows: Option<OwnRows>,
}

impl Choices {
    /// Those of the parameters in [`FILTER`] and [`JOINED`] that `call` gives.
    pub async fn of(call: &Call) -> Result<Self> {
        Ok(Self {
            filter: call.optional("filter", Value::text)?,
            result_filter: call.optional("result_filter", Value::text)?,
            rows: own_rows(call).await?,
        })
    }

    pub fn applied_to(&self, mut query: Query) -> Query {
        if let Some(sql) = &self.filter {
            query = query.filter(sql);
        }
        if let Some(sql) = &self.result_filter {
            query = query.result_filter(sql);
        }
        self.rows.iter().cloned().fold(query, Query::rows)
    }
}

/// The argument `rows`: rows that the host has handed over, a Lance dataset, or files.
async fn own_rows(call: &Call) -> Result<Option<OwnRows>> {
    let rows = match (call.rows("rows"), call.optional("rows", Value::text)?) {
        (Some(rows), _) => rows,
        (None, None) => return Ok(None),
        (None, Some(path)) if path.trim_end_matches('/').ends_with(".lance") => {
            return OwnRows::open(&path, &call.context()?).await.map(Some);
        }
        (None, Some(path)) => lance_group_import::read_path(&path, &call.context()?).await?,
    };
    let context = call.context()?;
    tokio::task::spawn_blocking(move || OwnRows::read(rows, &context).map(Some)).await?
}

/// The rows of `query` in the call's group, with the call's [`Choices`].
pub async fn of_one(call: &Call, query: impl FnOnce(&LanceGroup) -> Query) -> Result<Table> {
    let query = query(&call.open_group().await?);
    Ok(Table::Plan(Choices::of(call).await?.applied_to(query).plan().await?))
}

/// Like [`of_one`], where the call may also name a list of groups or a glob pattern.
pub async fn of_any(
    call: &Call,
    query: impl Fn(&LanceGroup) -> Query + Send + Sync + 'static,
) -> Result<Table> {
    let options = call.options(UnionOptions::default(), UnionOptions::NAMES, UnionOptions::set)?;
    let Some(groups) = super::many::groups(call).await? else {
        if let Some(types) = call.value("types") {
            return Err(types.rejected("types", "it is for many groups; cast the result instead"));
        }
        return of_one(call, query).await;
    };
    if let Some(time) = call.value(HELD[0]) {
        return Err(time.rejected(HELD[0], "it is for one group"));
    }
    let choices = Choices::of(call).await?;
    let query = move |group: &LanceGroup| choices.applied_to(query(group));
    Ok(Table::Plan(groups.plan_with(call.at()?, options, query).await?.into()))
}
