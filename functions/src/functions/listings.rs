//! The functions that list a group's entries.

use arrow::array::RecordBatch;
use futures::FutureExt;
use lance_group::{LanceGroup, Result};

use super::many::MANY;
use crate::declare::{Call, Function, HELD, READ, Table};

pub static MEMBERS: Function = Function {
    name: "lance_group_members",
    doc: "Lists a group's members and the versions they are pinned at.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| {
        async move { Ok(Table::Rows(call.open_group().await?.members_table().await?)) }.boxed()
    },
};

pub static RELATIONSHIPS: Function = Function {
    name: "lance_group_relationships",
    doc: "Lists a group's relationships.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| list(call, LanceGroup::relationships_table).boxed(),
};

pub static VIEWS: Function = Function {
    name: "lance_group_views",
    doc: "Lists a group's views.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| {
        async move { Ok(Table::Rows(call.open_group().await?.views_table().await?)) }.boxed()
    },
};

pub static CHECKS: Function = Function {
    name: "lance_group_checks",
    doc: "Lists a group's checks.",
    positional: &["group"],
    named: &[READ, MANY],
    bind: |call| list(call, LanceGroup::checks_table).boxed(),
};

pub static MANIFEST: Function = Function {
    name: "lance_group_manifest",
    doc: "Shows a group's manifest as it is stored.",
    positional: &["group"],
    named: &[READ, MANY, HELD],
    bind: |call| list(call, LanceGroup::manifest_table).boxed(),
};

async fn list(call: Call, listing: fn(&LanceGroup) -> Result<RecordBatch>) -> Result<Table> {
    Ok(Table::Rows(listing(&call.open_group().await?)?))
}
