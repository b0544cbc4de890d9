//! `lance_group_begin`, `lance_group_commit` and `lance_group_rollback`

use futures::FutureExt;
use futures::future::BoxFuture;
use lance_group::{Commit, Result};

use crate::declare::{Call, Function, Table, WRITE};

pub static BEGIN: Function = Function {
    name: "lance_group_begin",
    doc: "Holds back this connection's writes to a group, so that they become one version or none.",
    positional: &["group"],
    named: &[WRITE],
    bind: |call| bind(call, |call| async move { call.begin().await }.boxed()),
};

pub static COMMIT: Function = Function {
    name: "lance_group_commit",
    doc: "Commits the writes since lance_group_begin as one version.",
    positional: &["group"],
    named: &[WRITE],
    bind: |call| bind(call, |call| commit(call).boxed()),
};

pub static ROLLBACK: Function = Function {
    name: "lance_group_rollback",
    doc: "Discards the writes since lance_group_begin.",
    positional: &["group"],
    named: &[&["storage_options"]],
    bind: |call| bind(call, |call| rollback(call).boxed()),
};

fn bind(
    call: Call,
    run: fn(Call) -> BoxFuture<'static, Result<Commit>>,
) -> BoxFuture<'static, Result<Table>> {
    let checked = call.edit().map(drop);
    let action = |()| {
        Table::action(Commit::schema(), move || {
            let outcome = run(call.clone());
            async move { outcome.await?.table() }
        })
    };
    std::future::ready(checked.map(action)).boxed()
}

async fn commit(call: Call) -> Result<Commit> {
    let last = call.edit()?;
    call.end_transaction().await?.commit(last).await
}

async fn rollback(call: Call) -> Result<Commit> {
    call.end_transaction().await?.rollback().await
}
