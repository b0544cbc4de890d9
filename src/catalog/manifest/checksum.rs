//! A checksum over each version that we write. Lance has none, and one flipped bit in a pin or an
//! option would give other rows.
//!
//! It names its transaction, because another tool's commit inherits the schema metadata it is in.

use bytes::Bytes;
use lance::Dataset;
use lance::dataset::transaction::{Operation, Transaction};
use lance_core::datatypes::Schema;
use lance_io::object_store::ObjectStore;
use lance_table::format::Fragment;
use object_store::path::Path;

use crate::catalog::pin::{layout_digest, transaction_id};
use crate::store::storage::check_written;
use crate::{Error, Result};

const KEY: &str = "lance_group.checksum";

/// Adds the checksum to a transaction whose one data file lies in `data`.
pub(super) async fn seal(
    transaction: &mut Transaction,
    store: &ObjectStore,
    data: &Path,
) -> Result<()> {
    if let Operation::Overwrite { schema, fragments, .. } = &mut transaction.operation
        && let Some(path) = sole_file(fragments, data)
    {
        check_written(store, data, fragments).await?;
        let sum = checksum(&transaction.uuid, schema, fragments, &store.read_one_all(&path).await?);
        schema.metadata.insert(KEY.to_string(), sum);
    }
    Ok(())
}

/// If we wrote this version: its one data file, once its checksum holds.
pub(super) async fn verified(dataset: &Dataset, store: &ObjectStore) -> Result<Option<Bytes>> {
    let (Some(id), Some(recorded)) = (transaction_id(dataset), dataset.schema().metadata.get(KEY))
    else {
        return Ok(None);
    };
    // A table with stable field ids is renumbered after it was sealed.
    if !recorded.starts_with(id) || dataset.manifest().uses_non_reusable_field_ids() {
        return Ok(None);
    }
    let corrupt = || {
        Error::invalid(
            "the manifest",
            "is corrupt: its checksum does not match",
            "restore it from a backup, or read an earlier version",
        )
    };
    let path = sole_file(dataset.fragments(), &dataset.data_dir()).ok_or_else(corrupt)?;
    let bytes = store.read_one_all(&path).await?;
    if checksum(id, dataset.schema(), dataset.fragments(), &bytes) != *recorded {
        return Err(corrupt());
    }
    Ok(Some(bytes))
}

fn sole_file(fragments: &[Fragment], data: &Path) -> Option<Path> {
    match fragments {
        [Fragment { files, .. }] if files.len() == 1 => Some(data.clone().join(&*files[0].path)),
        _ => None,
    }
}

fn checksum(transaction: &str, schema: &Schema, fragments: &[Fragment], file: &Bytes) -> String {
    format!("{transaction}:{}:{:08x}", layout_digest(schema, fragments), crc32fast::hash(file))
}
