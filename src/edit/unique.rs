//! Keys that must not repeat, such as those on the right side of a foreign key.

use std::sync::Arc;

use lance_temporal::lookup::Lookup;

use crate::store::read::{Reader, count, pieces};
use crate::{Error, LanceGroup, Relationship, Result};

/// Rows whose keys are read in one step.
pub(super) const READ_ROWS: u64 = 1 << 16;

/// Fails if `relationship` is a foreign key whose right side has a key twice.
pub(super) async fn check_foreign_key(group: &LanceGroup, it: &Relationship) -> Result<()> {
    if it.kind != Relationship::FOREIGN_KEY || !it.is_understood() {
        return Ok(());
    }
    let reader = open(group, &it.right).await?;
    let keys = it.options.right_keys().iter().map(|name| reader.input(name));
    let (keys, mut seen) = (keys.collect::<Result<Vec<_>>>()?, Lookup::default());
    for rows in pieces(0..reader.rows(), READ_ROWS) {
        let rows = [rows];
        match seen.push(&reader.read_inputs(&keys, &rows).await?, count(&rows) as usize) {
            Err(lance_temporal::Error::DuplicateKey { key }) => {
                return Err(Error::invalid(
                    format!("member '{}'", it.right),
                    format!("has the key {key} more than once, so the foreign key is ambiguous"),
                    "remove the duplicate, or add a column to 'by'",
                ));
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

pub(super) async fn open(group: &LanceGroup, member: &str) -> Result<Arc<Reader>> {
    Reader::open(member, group.dataset(member).await?, group.context().access.clone()).await
}
