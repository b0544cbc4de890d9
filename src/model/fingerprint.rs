//! What tells one version of a dataset from another with the same URI and number.

use lance::Dataset;
use lance_core::datatypes::Schema;
use lance_table::format::Fragment;
use serde::{Deserialize, Serialize};

/// It survives copying the dataset, and changes when the dataset is created again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Fingerprint {
    pub version: u64,
    /// Absent in datasets from early releases of Lance.
    transaction: Option<String>,
    /// Nanoseconds, as text, because many JSON readers round large numbers.
    timestamp: String,
    layout: String,
}

impl Fingerprint {
    pub fn of(dataset: &Dataset) -> Self {
        Self {
            version: dataset.version_id(),
            transaction: transaction_id(dataset).map(str::to_string),
            timestamp: dataset.manifest().timestamp_nanos.to_string(),
            layout: layout_digest(dataset.schema(), dataset.fragments()),
        }
    }

    /// When the version was written, in nanoseconds since the Unix epoch.
    pub fn nanos(&self) -> Option<u128> {
        self.timestamp.parse().ok()
    }

    pub fn is_same_commit(&self, other: &Self) -> bool {
        (&self.transaction, &self.timestamp) == (&other.transaction, &other.timestamp)
    }
}

/// The UUID of the transaction that made this version, from the name `<version>-<uuid>.txn`.
pub(crate) fn transaction_id(dataset: &Dataset) -> Option<&str> {
    let file = dataset.manifest().transaction_file.as_deref()?;
    Some(file.strip_suffix(".txn")?.split_once('-')?.1)
}

/// A CRC-32 of which fields lie in which files. It is stored, so it must never change.
pub(crate) fn layout_digest(schema: &Schema, fragments: &[Fragment]) -> String {
    let mut crc = crc32fast::Hasher::new();
    for field in schema.fields_pre_order() {
        crc.update(&field.id.to_le_bytes());
        crc.update(field.name.as_bytes());
    }
    for fragment in fragments {
        crc.update(&(fragment.physical_rows.unwrap_or(0) as u64).to_le_bytes());
        for file in &fragment.files {
            crc.update(file.path.as_bytes());
            for number in file.fields.iter().chain(file.column_indices.iter()) {
                crc.update(&number.to_le_bytes());
            }
        }
        if let Some(deletions) = &fragment.deletion_file {
            crc.update(&deletions.id.to_le_bytes());
            crc.update(&(deletions.num_deleted_rows.unwrap_or(0) as u64).to_le_bytes());
        }
    }
    format!("{:08x}", crc.finalize())
}
