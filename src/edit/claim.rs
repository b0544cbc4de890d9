//! Whether a new member may have the dataset that lies at its place.

use futures::FutureExt;
use lance::Dataset;

use super::draft::Draft;
use super::mark::{KEY, Mark};
use crate::base::location::Location;
use crate::catalog::manifest::versions::properties;
use crate::catalog::pin::{Owner, TAG_PREFIX};
use crate::model::entry::Entry;
use crate::store::storage::{self, guarded};
use crate::{Error, LanceGroup, Member, Result, WriteMode};

/// Whose rows a dataset holds.
enum Holder {
    /// This group wrote them, and never committed them or rolled them back.
    Nobody,
    /// A member of this group that was dropped.
    FormerMember,
    /// Another tool or another group.
    Other,
}

impl Draft {
    /// Fails unless the rows at the place of `member`, which is new there, may be replaced.
    pub(super) async fn claim(&mut self, member: &Member, mode: WriteMode) -> Result<()> {
        let (name, folder) = (&member.name, self.base.location().clone());
        let location = folder.resolve(&member.uri)?;
        let key = self.own_dataset(member)?;
        let tip = self.open_working(&key, member).await?.pending.tip().cloned();
        let real = location.real();
        let is_here = |pin: &Member| {
            let is_linked = || folder.resolve(&pin.uri).is_ok_and(|it| it.real() == real);
            pin.uri == member.uri || (tip.is_some() && is_linked())
        };
        let taken = |remedy: String| Error::AlreadyExists {
            object: format!("a dataset that is not member '{name}', at '{location}',"),
            remedy,
        };
        if let Some(user) = self.manifest.entries().filter_map(Entry::pin).find(is_here) {
            return Err(taken(format!("it belongs to '{}', so choose another name", user.name)));
        }
        let Some(tip) = tip.filter(|_| mode != WriteMode::Overwrite) else { return Ok(()) };
        match (self.holder(member, &key, &tip, &location).boxed().await?, mode) {
            (Holder::Nobody, _) | (Holder::FormerMember, WriteMode::Create) => Ok(()),
            (Holder::FormerMember, _) => Err(taken(
                "it has the rows of a member that was dropped, so add it as a member to append to \
                 them, or use the mode 'overwrite'"
                    .into(),
            )),
            (Holder::Other, _) => Err(taken(
                "add it as a member, use the mode 'overwrite', or choose another name".into(),
            )),
        }
    }

    async fn holder(
        &self,
        member: &Member,
        key: &str,
        tip: &Dataset,
        location: &Location,
    ) -> Result<Holder> {
        let ours = if self.accepted(key).is_some() { Holder::FormerMember } else { Holder::Nobody };
        if Mark::of(tip).is_some() {
            let is_ours = self.author.mark_of(tip).is_some_and(|it| it.version == tip.version_id());
            return Ok(if is_ours { ours } else { Holder::Other });
        }
        // The first release did not say which group wrote a version. Its tags do.
        if !properties(tip).await?.contains_key(KEY) {
            return Ok(Holder::Other);
        }
        let own = Owner::new(&self.author.group, self.base.location()).prefix(location);
        let tags = guarded(tip.tags().list().boxed()).await?;
        let is_foreign = |tag: &String| {
            tag.starts_with(TAG_PREFIX) && tag.contains("-in-") && !tag.starts_with(&own)
        };
        if tags.keys().any(is_foreign) {
            return Ok(Holder::Other);
        }
        Ok(if was_pinned(&self.base, &member.uri).await? { Holder::FormerMember } else { ours })
    }
}

/// Whether any version of `group` has a member at `uri`.
async fn was_pinned(group: &LanceGroup, uri: &str) -> Result<bool> {
    let Ok(table) = group.table().dataset() else { return Ok(false) };
    for version in storage::versions(table).await?.into_iter().rev() {
        let earlier = LanceGroup::read(group.table().at_version(version).await?).boxed().await?;
        if earlier.members().any(|member| member.uri == uri) {
            return Ok(true);
        }
    }
    Ok(false)
}
