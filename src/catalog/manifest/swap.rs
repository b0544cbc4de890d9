//! The compare-and-swap that writes a group's next version. It is the only commit point there is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{CommitBuilder, InsertBuilder, WriteDestination, WriteMode, WriteParams};
use lance_file::version::LanceFileVersion;

use super::{Manifest, Table, checksum, versions};
use crate::catalog::pin::transaction_id;
use crate::store::durable;
use crate::store::storage::guarded;
use crate::{Error, Result};

/// The transaction property in which Lance's own tools look for a commit message.
pub(crate) const MESSAGE_PROPERTY: &str = "__lance_commit_message";

/// The transaction property that names the transaction which a commit builds on.
const PARENT_PROPERTY: &str = "lance_group.parent";

/// How often a put-if-absent is sent if the store refuses it although nothing is there. S3 does so,
/// with the status 409, while another request for the same key is under way.
pub(crate) const BUSY_RETRIES: u32 = 8;

pub(crate) async fn wait_while_busy(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..20 << attempt))).await;
}

impl Table {
    /// Writes `manifest` as the version after the open one. `None` if another writer was first.
    pub async fn commit(
        &self,
        manifest: &Manifest,
        mut properties: HashMap<String, String>,
    ) -> Result<Option<(Self, Manifest)>> {
        let rows = manifest.encode(chrono::Utc::now().timestamp_micros())?;
        let written = Manifest::decode(&rows)?;
        if let Some(parent) = self.dataset.as_deref().and_then(transaction_id) {
            properties.insert(PARENT_PROPERTY.to_string(), parent.to_string());
        }
        let uri = self.location().to_string();
        let (destination, mode) = match &self.dataset {
            Some(dataset) => (WriteDestination::Dataset(dataset.clone()), WriteMode::Overwrite),
            None => (WriteDestination::Uri(&uri), WriteMode::Create),
        };
        let params = WriteParams {
            mode,
            // 2.0 has no NULL structs, and 2.2 has every column type that another tool may add.
            data_storage_version: Some(LanceFileVersion::V2_2),
            transaction_properties: Some(Arc::new(properties)),
            ..self.storage.write_params(&self.location())?
        };
        let insert = InsertBuilder::new(destination.clone()).with_params(&params);
        let mut transaction = match guarded(insert.execute_uncommitted(vec![rows]).boxed()).await {
            Ok(transaction) => transaction,
            Err(_) if !self.is_latest().await? => return Ok(None),
            Err(error) => return Err(error),
        };
        let (store, path) = self.storage.store(&self.location()).await?;
        let data = path.join("data");
        checksum::seal(&mut transaction, &store, &data).boxed().await?;
        if let Operation::Overwrite { fragments, .. } = &transaction.operation {
            let files = fragments.iter().flat_map(|fragment| &fragment.files);
            let files: Vec<_> = files.map(|file| data.clone().join(&*file.path)).collect();
            durable::sync(&self.storage.context, &self.store, &files).await?;
        }
        if self.dataset.is_none() {
            durable::sync_way_to(&self.storage.context, &self.location()).await?;
        }

        // Lance checks only that the next version is free. It is also free once cleanup removed
        // it, or in a table that was deleted and created again.
        if !self.is_latest().await? {
            return Ok(None);
        }
        let id = transaction.uuid.clone();
        // Without retries an overwrite is never rebased, which makes it a compare-and-swap.
        let mut commit = CommitBuilder::new(destination)
            .with_max_retries(0)
            .with_skip_auto_cleanup(true)
            .with_storage_format(LanceFileVersion::V2_2)
            .with_store_params(params.store_params.clone().unwrap_or_default());
        if let Some(handler) = params.commit_handler.clone() {
            commit = commit.with_commit_handler(handler);
        }
        let Some(table) = self.put(commit, transaction).boxed().await? else { return Ok(None) };
        // The commit stands unless it is proven not to.
        if table.is_bypassed(&id).boxed().await.unwrap_or(false) {
            store.delete(&table.dataset()?.manifest_location().path).await?;
            return Ok(None);
        }
        if let Err(error) = table.sync_rest().await {
            tracing::warn!("a file of the commit to '{}' was not synced: {error}", self.folder);
        }
        Ok(Some((table, written)))
    }

    /// Puts the version after the open one. `None` if another writer has.
    async fn put(
        &self,
        commit: CommitBuilder<'_>,
        transaction: Transaction,
    ) -> Result<Option<Self>> {
        use lance::Error::{CommitConflict, DatasetAlreadyExists};
        for attempt in 0..BUSY_RETRIES {
            let error = match guarded(commit.clone().execute(transaction.clone()).boxed()).await {
                Ok(dataset) => return Ok(Some(self.with(dataset))),
                Err(error) => error,
            };
            let is_refused = matches!(&error, Error::Lance(it) if matches!(**it, CommitConflict { .. } | DatasetAlreadyExists { .. }));
            // Whatever the error, the next version tells who won.
            match self.open(Some(self.version() + 1)).await {
                Ok(Some(next)) => {
                    let is_ours = transaction_id(next.dataset()?) == Some(&transaction.uuid);
                    return Ok(is_ours.then_some(next));
                }
                Ok(None) if is_refused => wait_while_busy(attempt).await,
                _ => return Err(error),
            }
        }
        Ok(None)
    }

    /// Syncs what Lance wrote along with the open version's manifest, which is synced already.
    async fn sync_rest(&self) -> Result<()> {
        let (dataset, context) = (self.dataset()?, &self.storage.context);
        let folder = dataset.branch_location().path.join("_transactions");
        let file = dataset.manifest().transaction_file.as_deref().map(|name| folder.join(name));
        durable::sync(context, &self.store, file.as_slice()).await
    }

    /// Whether the version that we just wrote only fills a gap behind the real latest. That
    /// takes other commits and a cleanup between the last check and our write.
    async fn is_bypassed(&self, id: &str) -> Result<bool> {
        if self.dataset()?.latest_version_id().await? <= self.version() {
            return Ok(false);
        }
        let Some(next) = self.open(Some(self.version() + 1)).await? else {
            return Ok(self
                .own_store()
                .await?
                .exists(&self.dataset()?.manifest_location().path)
                .await?);
        };
        let properties = versions::properties(next.dataset()?).await?;
        Ok(properties.get(PARENT_PROPERTY).is_some_and(|parent| parent != id))
    }
}
