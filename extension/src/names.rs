//! Dotted names in place of tables.

use futures::FutureExt;
use lance_group::{Named, Result, lookup};
use lance_group_functions::{FOR_GROUP, FOR_MEMBER, FOR_VIEW, Function, Host};

use crate::runtime::{self, Interrupted};

/// The call that stands for the table name with these parts, as a function and its arguments.
/// `None` if the name is not ours.
pub fn replacement(
    parts: &[String],
    host: &Host,
    interrupted: Interrupted,
) -> Result<Option<(&'static Function, Vec<String>)>> {
    // A file is left to whichever extension reads its kind, even while the catalog is down.
    let is_file =
        |path: &str| host.access.check(path).is_ok() && std::path::Path::new(path).is_file();
    if !host.has_namespace() || is_file(&parts.join(".")) {
        return Ok(None);
    }
    let (parts, context) = (parts.to_vec(), host.context()?);
    let named = runtime::run(async move { lookup(&parts, &context).await }.boxed(), interrupted)?;
    Ok(named.map(|named| match named {
        Named::Group { group } => (FOR_GROUP, vec![group]),
        Named::Member { group, member } => (FOR_MEMBER, vec![group, member]),
        Named::View { group, view } => (FOR_VIEW, vec![group, view]),
    }))
}
