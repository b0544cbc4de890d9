//! Gives a name to a group that exists.

use futures::FutureExt;

use super::place::LOCATION_PROPERTY;
use super::{Catalog, Name, Place};
use crate::base::location::Location;
use crate::{At, Context, Error, LanceGroup, Result};

impl LanceGroup {
    /// Enters the group in `folder` in the context's namespace as `name`, and opens it by that
    /// name. Nothing is copied or committed, and doing it again changes nothing.
    pub async fn register(name: &str, folder: &str, context: &Context) -> Result<Self> {
        register(name, folder, context).boxed().await?;
        Self::open_at(name, At::Latest, context).await
    }
}

async fn register(name: &str, folder: &str, context: &Context) -> Result<()> {
    let (name, catalog) = (Name::required(name)?, Catalog::required(context).await?);
    let group =
        LanceGroup::open_in(Location::of_group(folder)?.into(), At::Latest, context).await?;
    let manifest = group.table().location();
    let taken = |by: String| Error::AlreadyExists {
        object: format!("the name '{name}' in namespace '{catalog}'"),
        remedy: format!("it stands for {by}, so choose another"),
    };
    let check = |place: Place| {
        if place.manifest.real() == manifest.real() {
            return Ok(());
        }
        Err(taken(format!("'{}'", place.folder)))
    };
    Place::find(&catalog, &name, context).await?.map_or(Ok(()), check)?;
    if Place::entered(&catalog, &name).await?.is_none()
        && !as_table(&catalog, &name, &manifest).await?
    {
        catalog.create_parents(&name).await?;
        let pointer = [(LOCATION_PROPERTY.to_string(), group.uri().to_string())];
        catalog.create_namespace(&name, Some(pointer.into())).await?;
    }
    // Another writer may have been first.
    check(Place::entered(&catalog, &name).await?.ok_or_else(|| taken("a namespace".into()))?)
}

/// Enters the manifest as a table, which other tools can open and for which credentials can be
/// vended. False if the catalog takes no table in that place.
async fn as_table(catalog: &Catalog, name: &Name, manifest: &Location) -> Result<bool> {
    let root = match catalog.directory() {
        Some(root) => root.clone(),
        None if catalog.register(name, &manifest.to_string()).await? => return Ok(true),
        // A server in front of a directory takes only paths from its root, and does not say where
        // that is. The place that it makes of a path shows it.
        None => {
            let path = manifest.below(&manifest.top()).unwrap_or_default();
            if !catalog.register(name, &path).await? {
                return Ok(false);
            }
            let Some(listed) = catalog.describe(name).await? else { return Ok(false) };
            if listed.location == *manifest {
                return Ok(true);
            }
            catalog.deregister(name).await?;
            path.split('/').fold(listed.location.clone(), |place, _| place.join(".."))
        }
    };
    match manifest.below(&root).or_else(|| manifest.real()?.below(&root.real()?)) {
        Some(path) => catalog.register(name, &path).await,
        None => Ok(false),
    }
}
