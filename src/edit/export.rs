//! Writes a plan's rows as a Lance dataset of which no group records anything.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lance::Dataset;
use lance::dataset::CommitBuilder;
use lance::dataset::transaction::TransactionBuilder;

use super::plan_rows;
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::store::storage::{Storage, guarded};
use crate::store::write::{Onto, Source, stage};
use crate::{Error, Plan, Resources, Result, ResultExt, WriteMode};

impl Plan {
    /// Writes the columns at `projection`, in order, as a version of the Lance dataset at `uri`.
    ///
    /// Columns have their members' types: blobs are blobs again, except from many groups, and
    /// JSON is Lance's. A relative `uri` starts at the working directory. The group's storage options apply, but the group
    /// records nothing; [`Edit::materialize`](crate::Edit::materialize) does.
    pub fn write_lance<'a>(
        &'a self,
        uri: &'a str,
        mode: WriteMode,
        projection: &'a [usize],
        resources: Resources,
    ) -> BoxFuture<'a, Result<Dataset>> {
        let source = plan_rows::of(self, projection, resources).boxed();
        export(source, self.storage().uncached(), uri, mode).boxed()
    }
}

/// Awaits `source`, which may already read rows, only once the place is known to be usable.
async fn export(
    source: BoxFuture<'_, Result<Source>>,
    storage: Storage,
    uri: &str,
    mode: WriteMode,
) -> Result<Dataset> {
    let location = Location::parse(uri)?;
    if location.name() == MANIFEST_TABLE {
        let object = format!("'{location}'");
        return Err(Error::invalid(object, "is the place of a group's manifest", "choose another"));
    }
    let latest = storage.open(&location, None, None).await?.map(Arc::new);
    if latest.is_some() && mode == WriteMode::Create {
        return Err(Error::AlreadyExists {
            object: format!("a dataset at '{location}'"),
            remedy: "use the mode 'append' or 'overwrite', or another place".into(),
        });
    }
    let source = source.await?;
    let written = async {
        let onto = match latest.clone() {
            Some(latest) if mode == WriteMode::Append => Onto::Append(latest),
            latest => Onto::Overwrite { latest, format: None },
        };
        let operation = stage(source, &storage, &location, onto).await?.operation();
        let version = latest.as_ref().map_or(0, |latest| latest.version_id());
        let transaction = TransactionBuilder::new(version, operation).build();
        let uri = location.to_string();
        let commit = match latest {
            Some(latest) => CommitBuilder::new(latest),
            // With retries, Lance would overwrite a dataset that was created meanwhile.
            None => CommitBuilder::new(uri.as_str()).with_max_retries(0),
        };
        let params = storage.write_params(&location)?.store_params.unwrap_or_default();
        let commit = commit.with_skip_auto_cleanup(true).with_store_params(params);
        guarded(commit.execute(transaction).boxed()).await
    };
    written.boxed().await.context(|| format!("writing '{location}'"))
}
