//! From what the user calls a group to where it is.

use std::sync::Arc;

use futures::FutureExt;

use super::{Catalog, Listed, Name, list};
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::catalog::find;
use crate::catalog::manifest::Table;
use crate::{Context, Error, Result};

/// The table that is the manifest of a namespace which is itself a group.
pub(super) const INNER_TABLE: &str = "_group";

/// The property by which a namespace stands for a group in a place that cannot be registered.
pub(super) const LOCATION_PROPERTY: &str = "lance_group.location";

/// Where a group is, or will be.
#[derive(Clone)]
pub(crate) struct Place {
    /// The dotted name by which it was found.
    pub name: Option<Name>,
    /// Where relative members and summaries are.
    pub folder: Location,
    /// The manifest table: in the folder, or the folder itself where a catalog chose the place.
    pub manifest: Location,
    pub listed: Option<Arc<Listed>>,
    /// The directory namespace that is to be told once the group exists.
    unannounced: Option<Catalog>,
}

impl From<Location> for Place {
    fn from(folder: Location) -> Self {
        let manifest = folder.join(MANIFEST_TABLE);
        Self { name: None, folder, manifest, listed: None, unannounced: None }
    }
}

impl Place {
    /// The place of the group called `text`, which is a path, a URL or a dotted name.
    pub async fn of(text: &str, context: &Context) -> Result<Self> {
        Self::resolve(text, context, false).boxed().await
    }

    /// Like [`Self::of`]. With `may_create`, a name that is free gets a place.
    pub async fn resolve(text: &str, context: &Context, may_create: bool) -> Result<Self> {
        if !(Name::is_meant(text) && Catalog::is_set(context)) {
            return Ok(Location::of_group(text)?.into());
        }
        let catalog = Catalog::required(context).await?;
        if let Some(name) = Name::parse(text)
            && let Some(place) = Self::find(&catalog, &name, context).await?
        {
            return Ok(place);
        }
        let folder = Location::of_group(text)?;
        if context.access.check_location(&folder).is_ok()
            && find::is_group(&folder, context).await?
        {
            return Ok(folder.into());
        }
        let name = Name::required(text)?;
        if !may_create {
            return Err(list::missing(&catalog, &name, context).await);
        }
        if let Some(place) = Self::by_convention(&catalog, &name) {
            return Ok(Self { unannounced: Some(catalog), ..place });
        }
        catalog.declare(&name).await?;
        Self::find(&catalog, &name, context).await?.ok_or_else(|| Error::AlreadyExists {
            object: format!("the namespace '{name}' in '{catalog}'"),
            remedy: "give the group a name under it, or another name".into(),
        })
    }

    /// The place that `name` leads to. A table there may still turn out to be no manifest.
    pub(super) async fn find(
        catalog: &Catalog,
        name: &Name,
        context: &Context,
    ) -> Result<Option<Self>> {
        if let Some(place) = Self::entered(catalog, name).await? {
            return Ok(Some(place));
        }
        let Some(place) = Self::by_convention(catalog, name) else { return Ok(None) };
        Ok(find::is_group(&place.folder, context).await?.then_some(place))
    }

    /// The place for which the catalog has an entry called `name`.
    pub(super) async fn entered(catalog: &Catalog, name: &Name) -> Result<Option<Self>> {
        match catalog.describe(name).await? {
            Some(listed) => Ok(Some(Self::of_table(name, listed))),
            None => Self::of_namespace(catalog, name).await,
        }
    }

    pub(super) fn of_table(name: &Name, listed: Arc<Listed>) -> Self {
        let place = Self::named(name, listed.folder());
        Self { manifest: listed.location.clone(), listed: Some(listed), ..place }
    }

    /// The group that the namespace `name` stands for, if it does.
    pub(super) async fn of_namespace(catalog: &Catalog, name: &Name) -> Result<Option<Self>> {
        let Some(properties) = catalog.properties(name).await? else { return Ok(None) };
        if let Some(location) = properties.get(LOCATION_PROPERTY) {
            return Ok(Some(Self::named(name, Location::of_group(location)?)));
        }
        let Some(inner) = name.child(INNER_TABLE) else { return Ok(None) };
        Ok(catalog.describe(&inner).await?.map(|listed| Self::of_table(name, listed)))
    }

    pub(super) fn named(name: &Name, folder: Location) -> Self {
        Self { name: Some(name.clone()), ..folder.into() }
    }

    /// In a directory namespace, `a.b` needs no entry to mean the folder `a/b`.
    pub(super) fn by_convention(catalog: &Catalog, name: &Name) -> Option<Self> {
        Some(Self::named(name, catalog.directory()?.join(&name.parts().join("/"))))
    }

    /// Whether this is a group's place. A catalog has no type for groups, so a table that is not
    /// in a group's folder has to be opened.
    pub(super) async fn holds_group(&self, context: &Context) -> Result<bool> {
        if self.manifest != self.folder {
            return Ok(true);
        }
        let table = Table::locate(self.clone(), context).await?.open(None).await?;
        Ok(table.is_some_and(|table| table.is_manifest()))
    }

    /// Enters a new group in its directory namespace, for other tools to find. The name leads to
    /// the folder even if this fails.
    pub async fn announce(&self) {
        if let (Some(catalog), Some(name)) = (&self.unannounced, &self.name) {
            let path = format!("{}/{MANIFEST_TABLE}", name.parts().join("/"));
            _ = catalog.register(name, &path).boxed().await;
        }
    }

    /// What the group is called if its manifest does not say.
    pub fn default_name(&self) -> String {
        self.name.as_ref().map_or_else(|| self.folder.name(), Name::to_string)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => name.fmt(f),
            None => self.folder.fmt(f),
        }
    }
}

impl std::fmt::Debug for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Place({self})")
    }
}
