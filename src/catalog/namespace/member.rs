//! Members that are given by their id in the namespace.

use super::{Catalog, Name, Place};
use crate::base::location::Location;
use crate::store::storage::Storage;
use crate::{At, LanceGroup, Member, MemberSource, Result};

/// If the URI of `source` is an id that the namespace knows, puts the dataset's place there and
/// returns the id. A member of another group is taken at that group's pin.
pub(crate) async fn locate_source(
    storage: &Storage,
    source: &mut MemberSource,
) -> Result<Option<String>> {
    let Some((location, member)) = locate(storage, &source.uri).await? else { return Ok(None) };
    if let Some(member) = member
        && (source.version, &source.tag, &source.branch) == (None, &None, &None)
    {
        (source.version, source.branch) = (member.version, member.branch);
    }
    Ok(Some(std::mem::replace(&mut source.uri, location.to_string())))
}

/// Moves `member` to where the namespace has its id now, as it must before a re-pin.
pub(crate) async fn follow(
    storage: &Storage,
    folder: &Location,
    member: &mut Member,
) -> Result<()> {
    if let Some(id) = &member.namespace
        && let Some((location, _)) = locate(storage, id).await?
        && folder.resolve(&member.uri).ok().as_ref() != Some(&location)
    {
        member.uri = folder.stored_form(&location.to_string())?;
    }
    Ok(())
}

/// Lets the namespace vend credentials for those of `members` that have an id.
pub(crate) fn claim<'a>(
    storage: &Storage,
    folder: &Location,
    members: impl Iterator<Item = &'a Member>,
) {
    for member in members {
        if let Some(id) = member.namespace.as_deref().and_then(Name::parse)
            && let Ok(location) = folder.resolve(&member.uri)
        {
            storage.keyring.claim(location, id);
        }
    }
}

/// The place of the table or group member called `text`.
async fn locate(storage: &Storage, text: &str) -> Result<Option<(Location, Option<Member>)>> {
    let Some(id) = Name::parse(text) else { return Ok(None) };
    let Some(catalog) = storage.keyring.catalog().await? else { return Ok(None) };
    if let Some(listed) = catalog.describe(&id).await?.filter(|listed| !listed.is_in_folder()) {
        storage.keyring.grant(listed.location.clone(), listed.clone());
        return Ok(Some((listed.location.clone(), None)));
    }
    let Some(group) = group_above(storage, catalog, &id).await? else { return Ok(None) };
    let member = group.member(id.last())?;
    member.check_usable()?;
    let location = group.location().resolve(&member.uri)?;
    storage.keyring.claim(location.clone(), id);
    Ok(Some((location, Some(member.clone()))))
}

async fn group_above(
    storage: &Storage,
    catalog: &Catalog,
    id: &Name,
) -> Result<Option<LanceGroup>> {
    let context = &storage.context;
    if let Some(name) = id.parent()
        && let Some(place) = Place::find(catalog, &name, context).await?
        && place.holds_group(context).await?
    {
        return LanceGroup::open_in(place, At::Latest, context).await.map(Some);
    }
    Ok(None)
}
