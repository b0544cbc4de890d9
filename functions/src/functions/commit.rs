//! What the functions that commit one edit have in common.

use futures::FutureExt;
use futures::future::BoxFuture;
use lance_group::{Commit, Edit, Result};

use crate::declare::{Call, Table};

/// Checks the arguments now, and commits what `edit` makes of them at execution.
pub fn bind(call: Call, edit: fn(&Call) -> Result<Edit>) -> BoxFuture<'static, Result<Table>> {
    let table = edit(&call).map(|_| {
        Table::action(Commit::schema(), move || {
            let call = call.clone();
            async move { call.commit(edit(&call)?).await?.table() }
        })
    });
    std::future::ready(table).boxed()
}
