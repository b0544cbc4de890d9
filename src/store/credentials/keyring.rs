//! The credentials of one snapshot: the caller's, and those that a catalog vends for its tables.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use lance_io::object_store::{ObjectStoreParams, StorageOptionsAccessor, StorageOptionsProvider};
use lance_table::io::commit::CommitHandler;
use tokio::sync::OnceCell;

use super::{KEY_ID, Options, SESSION_TOKEN, options_at, overlay, without_keys};
use crate::base::location::Location;
use crate::store::namespace::{Catalog, Listed, Name};
use crate::{Context, Result};

pub(crate) struct Keyring {
    context: Context,
    catalog: OnceCell<Option<Catalog>>,
    /// The group's own entry in the catalog.
    home: Option<Arc<Listed>>,
    /// The members that were given by id, by their places.
    claims: Mutex<HashMap<Location, Arc<Claim>>>,
}

/// A manifest's word that a dataset has an id, and the catalog's entry if that bears it out.
struct Claim {
    id: Name,
    listed: OnceCell<Option<Arc<Listed>>>,
}

impl Keyring {
    pub fn new(context: &Context, home: Option<Arc<Listed>>) -> Self {
        let catalog = OnceCell::new_with(home.as_ref().map(|home| Some(home.catalog.clone())));
        Self { context: context.clone(), catalog, home, claims: Mutex::default() }
    }

    /// The context's catalog, if it has one.
    pub async fn catalog(&self) -> Result<Option<&Catalog>> {
        Ok(self.catalog.get_or_try_init(|| Catalog::of(&self.context).boxed()).await?.as_ref())
    }

    /// Notes that the dataset at `location` is said to be `id`. The catalog is asked on first use.
    pub fn claim(&self, location: Location, id: Name) {
        let claim = || Arc::new(Claim { id, listed: OnceCell::new() });
        self.claims().entry(location).or_insert_with(claim);
    }

    /// Notes the entry that the catalog gave for the dataset at `location`.
    pub fn grant(&self, location: Location, listed: Arc<Listed>) {
        let claim = Claim { id: listed.id.clone(), listed: OnceCell::new_with(Some(Some(listed))) };
        self.claims().insert(location, Arc::new(claim));
    }

    /// Asks the catalog for what [`Self::params`] needs at `location`.
    pub async fn prepare(&self, location: &Location) -> Result<()> {
        super::check_scopes(&self.context.storage_options)?;
        let Some(claim) = self.claims().get(location).cloned() else { return Ok(()) };
        // A directory vends nothing, so it is not worth the requests.
        if !Catalog::is_rest(&self.context) {
            return Ok(());
        }
        let ask = || async {
            let Some(catalog) = self.catalog().await? else { return Ok(None) };
            let mut listed = catalog.describe(&claim.id).await?;
            if let (None, Some(group)) = (&listed, claim.id.parent()) {
                listed = catalog.describe(&group).await?;
            }
            // What is vended for one place must not go to another that a manifest names.
            Ok(listed.filter(|listed| location.below(&listed.folder()).is_some()))
        };
        claim.listed.get_or_try_init(|| ask().boxed()).await.map(drop)
    }

    /// How Lance reaches `location`.
    pub fn params(&self, location: &Location) -> ObjectStoreParams {
        let mut listed = self.listed(location).filter(|listed| !listed.vended.is_empty());
        let mut given = self.context.storage_options.clone();
        // Vended keys may be good for their table alone, so the members beside it get the caller's.
        if let Some(beside) =
            listed.take_if(|it| location.below(&it.location).is_none() && self.has_keys(location))
        {
            given = without_keys(&beside.vended);
            overlay(&mut given, options_at(location, &self.context.storage_options, &NONE));
        }
        let options = options_at(location, &given, listed.as_ref().map_or(&NONE, |it| &it.vended));
        // Lance would add the environment's token to these keys, unless a provider gives them.
        let takes_token = options.contains_key(KEY_ID)
            && !options.contains_key(SESSION_TOKEN)
            && std::env::var_os("AWS_SESSION_TOKEN").is_some();
        let accessor = if listed.is_some() || takes_token {
            let source = Source { location: location.clone(), given, listed };
            Some(StorageOptionsAccessor::with_initial_and_provider(options, Arc::new(source)))
        } else {
            (!options.is_empty()).then(|| StorageOptionsAccessor::with_static_options(options))
        };
        ObjectStoreParams {
            storage_options_accessor: accessor.map(Arc::new),
            object_store_wrapper: crate::store::durable::wrapper(&self.context, location),
            ..Default::default()
        }
    }

    /// The way to the versions of the table at `location`, if its catalog keeps them.
    pub fn commit_handler(&self, location: &Location) -> Result<Option<Arc<dyn CommitHandler>>> {
        let listed = self.listed(location).filter(|it| it.is_managed && it.location == *location);
        listed.map(|listed| listed.catalog.commit_handler(&listed)).transpose()
    }

    fn listed(&self, location: &Location) -> Option<Arc<Listed>> {
        let claimed = self.claims().get(location).and_then(|it| it.listed.get().cloned()?);
        claimed.or_else(|| {
            self.home.clone().filter(|home| {
                location.below(&home.folder()).is_some()
                    || (location.shares_bucket(&home.location) && !self.has_keys(location))
            })
        })
    }

    /// Whether the caller has named keys for `location`, in its options or in the environment.
    fn has_keys(&self, location: &Location) -> bool {
        options_at(location, &self.context.storage_options, &NONE).contains_key(KEY_ID)
            || std::env::var_os("AWS_ACCESS_KEY_ID").is_some()
    }

    fn claims(&self) -> MutexGuard<'_, HashMap<Location, Arc<Claim>>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

static NONE: std::sync::LazyLock<Options> = std::sync::LazyLock::new(Options::new);

/// Gives Lance the options for one place again, when those that were vended are about to expire.
struct Source {
    location: Location,
    given: Options,
    listed: Option<Arc<Listed>>,
}

#[async_trait::async_trait]
impl StorageOptionsProvider for Source {
    async fn fetch_storage_options(&self) -> lance::Result<Option<Options>> {
        let Some(old) = &self.listed else {
            return Ok(Some(options_at(&self.location, &self.given, &NONE)));
        };
        let failed = |cause: String| lance::Error::io(format!("renewing credentials: {cause}"));
        let new = old.catalog.describe(&old.id).await.map_err(|error| failed(error.to_string()))?;
        let new = new.filter(|new| new.location == old.location);
        let new = new.ok_or_else(|| failed(format!("'{}' was dropped or moved", old.id)))?;
        Ok(Some(options_at(&self.location, &self.given, &new.vended)))
    }

    /// Places in one bucket share a client if this is equal.
    fn provider_id(&self) -> String {
        format!("{self:?}")
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.listed {
            Some(listed) => write!(f, "the options of '{}'", listed.id),
            None => f.write_str("the caller's options"),
        }
    }
}
