//! Tells for many versions of a group whether their members' versions are still there, with a few
//! requests for each dataset.

use std::collections::HashMap;

use crate::base::location::Location;
use crate::store::storage::{self, Storage};
use crate::{Member, Result};

/// What is left of each dataset and branch. `None` if it cannot be reached.
#[derive(Default)]
pub(super) struct Datasets(HashMap<(String, Option<String>), Option<Remains>>);

#[derive(Default)]
struct Remains {
    versions: Vec<u64>,
    /// When the oldest was written. A pin from before is of a dataset that was deleted since.
    since_nanos: u128,
}

impl Datasets {
    /// Whether the pins of all `members` are there. `None` if that cannot be told.
    pub async fn have(
        &mut self,
        storage: &Storage,
        folder: &Location,
        members: &[Member],
    ) -> Option<bool> {
        let mut all = Some(true);
        for member in members {
            let (Some(version), Ok(())) = (member.version, member.check_usable()) else { continue };
            let key = (member.uri.clone(), member.branch.clone());
            if !self.0.contains_key(&key) {
                self.0.insert(key.clone(), remains(storage, folder, member).await.ok());
            }
            let Some(Remains { versions, since_nanos }) = &self.0[&key] else {
                all = None;
                continue;
            };
            let nanos = member.state.fingerprint.as_ref().and_then(|print| print.nanos());
            if versions.binary_search(&version).is_err()
                || nanos.is_some_and(|it| it < *since_nanos)
            {
                return Some(false);
            }
        }
        all
    }
}

async fn remains(storage: &Storage, folder: &Location, member: &Member) -> Result<Remains> {
    let (location, branch) = (folder.resolve(&member.uri)?, member.branch.as_deref());
    let Some(latest) = storage.open(&location, branch, None).await? else {
        return Ok(Remains::default());
    };
    let versions = storage::versions(&latest).await?;
    let oldest = storage::checkout(&latest, branch, versions.first().copied().unwrap_or(1)).await?;
    Ok(Remains { versions, since_nanos: oldest.map_or(0, |it| it.manifest().timestamp_nanos) })
}
