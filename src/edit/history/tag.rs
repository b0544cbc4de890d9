//! Names for versions of a group. They are Lance tags on the manifest table.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use lance::dataset::refs::{check_valid_tag, tag_path};

use crate::catalog::listing::Columns;
use crate::catalog::manifest::versions::tagged_version;
use crate::catalog::pin::{create_tag, protect_versions};
use crate::edit::adopt;
use crate::store::durable;
use crate::store::storage::guarded;
use crate::{At, Edit, Error, Result};

const MAX_TAG_BYTES: usize = 128;

/// The outcome of [`Edit::tag`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GroupTag {
    pub name: String,
    /// The version that the tag names.
    pub version: u64,
}

impl GroupTag {
    /// The schema of [`Self::table`].
    pub fn schema() -> SchemaRef {
        columns(&[]).schema()
    }

    /// The tag as one row.
    pub fn table(&self) -> Result<RecordBatch> {
        columns(std::slice::from_ref(self)).batch()
    }
}

fn columns(rows: &[GroupTag]) -> Columns<'_, GroupTag> {
    Columns::of(rows)
        .unsigned("group_version", |row| Some(row.version))
        .text("tag", |row| Some(&row.name))
}

impl Edit {
    /// Instead of committing, names `version`, or the latest. A tagged version never expires.
    /// This writes no new version; the message is kept with the tag.
    pub async fn tag(self, name: &str, version: Option<u64>) -> Result<GroupTag> {
        self.tag_at(name, version.map_or(At::Latest, At::Version), false).await
    }

    /// Instead of committing, removes a tag, and gives the version that it named.
    pub async fn untag(self, name: &str) -> Result<GroupTag> {
        let group = self.open().boxed().await?;
        let version = tagged_version(group.table(), name).await?;
        guarded(group.table().dataset()?.tags().delete(name).boxed()).await?;
        Ok(GroupTag { name: name.to_string(), version })
    }

    /// Like [`Self::tag`]. With `replace`, a tag that names another version is moved.
    pub async fn tag_at(self, name: &str, at: At, replace: bool) -> Result<GroupTag> {
        if !is_valid(name) {
            return Err(Error::invalid(
                format!("the tag '{name}'"),
                "is not a valid name",
                format!("use up to {MAX_TAG_BYTES} ASCII letters, digits, '-', '_' and inner dots"),
            ));
        }
        let group = self.open().boxed().await?;
        let table = if at == At::Latest {
            group.table().clone()
        } else {
            group.table().checkout(&at).boxed().await?
        };
        let version = table.version();
        adopt(&group).boxed().await?;

        let dataset = table.dataset()?;
        let mut is_written = create_tag(dataset, name, None, version).boxed().await?;
        let taken = if is_written { version } else { tagged_version(&table, name).await? };
        if taken != version {
            if !replace {
                return Err(Error::AlreadyExists {
                    object: format!("tag '{name}' in group '{}'", group.name()),
                    remedy: format!(
                        "it names version {taken}, so choose another name or pass replace => true"
                    ),
                });
            }
            guarded(dataset.tags().update(name, version).boxed()).await?;
            is_written = true;
        }
        if is_written {
            if let Some(message) = self.given_message() {
                let metadata = HashMap::from([("message".to_string(), message.to_string())]);
                guarded(dataset.tags().replace_metadata(name, metadata).boxed()).await?;
            }
            let file = tag_path(&dataset.branch_location().path, name);
            durable::sync(group.context(), &table.store, &[file]).await?;
        }
        // The version may have expired already.
        protect_versions(&group, vec![version], false).boxed().await?;
        Ok(GroupTag { name: name.to_string(), version })
    }
}

/// Lance accepts other letters too, and can then no longer list the table's tags.
fn is_valid(name: &str) -> bool {
    name.is_ascii() && name.len() <= MAX_TAG_BYTES && check_valid_tag(name).is_ok()
}
