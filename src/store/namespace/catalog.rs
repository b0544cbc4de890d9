//! The calls that we make to a namespace, with time limits, retries and paging.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lance::io::commit::namespace_manifest::LanceNamespaceExternalManifestStore;
use lance_namespace::models::{
    CreateNamespaceRequest, DeclareTableRequest, DeregisterTableRequest, DescribeNamespaceRequest,
    DescribeTableRequest, ListNamespacesRequest, ListTablesRequest, RegisterTableRequest,
};
use lance_namespace::{ErrorCode, LanceNamespace, NamespaceError};
use lance_table::io::commit::CommitHandler;
use lance_table::io::commit::external_manifest::ExternalManifestCommitHandler;

use super::Name;
use super::connect::{self, Connection};
use crate::base::location::{Location, MANIFEST_TABLE};
use crate::base::secrets;
use crate::store::credentials::Options;
use crate::store::storage::guarded;
use crate::{Context, Error, Result};

/// The waits before a read is tried again, after a failure on the server's side.
const RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

const MISSING: &[ErrorCode] = &[ErrorCode::TableNotFound, ErrorCode::NamespaceNotFound];
const TAKEN: &[ErrorCode] = &[ErrorCode::TableAlreadyExists, ErrorCode::NamespaceAlreadyExists];

/// How much of a server's answer an error repeats.
const SHOWN_CHARS: usize = 400;

/// A directory or REST namespace.
#[derive(Clone)]
pub(crate) struct Catalog(Arc<Connection>);

/// What a catalog says about one table.
pub(crate) struct Listed {
    pub catalog: Catalog,
    pub id: Name,
    pub location: Location,
    pub vended: Options,
    /// Whether the table's versions are read and committed through the catalog.
    pub is_managed: bool,
}

impl Listed {
    /// Whether the table is the manifest in a group's folder.
    pub fn is_in_folder(&self) -> bool {
        self.location.name() == MANIFEST_TABLE
    }

    /// The place that the vended options are for.
    pub fn folder(&self) -> Location {
        if self.is_in_folder() { self.location.join("..") } else { self.location.clone() }
    }
}

impl Catalog {
    /// The namespace of `context`, if it has one.
    pub async fn of(context: &Context) -> Result<Option<Self>> {
        let Some(namespace) = connect::configured(context) else { return Ok(None) };
        Ok(Some(Self(Arc::new(connect::connect(&namespace, context).await?))))
    }

    /// Like [`Self::of`], for work that cannot do without one.
    pub async fn required(context: &Context) -> Result<Self> {
        Self::of(context).await?.ok_or_else(|| {
            let remedy = "SET lance_group_namespace, or LANCE_GROUP_NAMESPACE in the environment";
            Error::invalid("the namespace", "is not set", remedy)
        })
    }

    pub fn is_set(context: &Context) -> bool {
        connect::configured(context).is_some()
    }

    pub fn is_rest(context: &Context) -> bool {
        connect::configured(context).is_some_and(|namespace| connect::is_rest(&namespace))
    }

    /// The root, if this is a directory namespace.
    pub fn directory(&self) -> Option<&Location> {
        self.0.timeout.is_none().then_some(&self.0.root)
    }

    /// The table called `id`, if there is one.
    pub async fn describe(&self, id: &Name) -> Result<Option<Arc<Listed>>> {
        let request = DescribeTableRequest {
            id: id.id(),
            vend_credentials: Some(self.directory().is_none()),
            ..Default::default()
        };
        let answer = self.read(id, || self.client().describe_table(request.clone())).await?;
        let Some(table) = answer else { return Ok(None) };
        let vended = table.storage_options.unwrap_or_default();
        secrets::remember(&vended);
        let location = table.location.or(table.table_uri).filter(|location| !location.is_empty());
        let location = location.ok_or_else(|| self.error(id, "it gave no location"))?;
        Ok(Some(Arc::new(Listed {
            catalog: self.clone(),
            id: id.clone(),
            location: Location::parse(&location)?,
            vended,
            is_managed: table.managed_versioning == Some(true),
        })))
    }

    /// The properties of the namespace `id`, if there is one.
    pub async fn properties(&self, id: &Name) -> Result<Option<Options>> {
        let request = DescribeNamespaceRequest { id: id.id(), ..Default::default() };
        let answer = self.read(id, || self.client().describe_namespace(request.clone())).await?;
        Ok(answer.map(|namespace| namespace.properties.unwrap_or_default()))
    }

    /// The tables right under `parent`.
    pub async fn tables(&self, parent: &Name) -> Result<Vec<Name>> {
        self.pages(parent, |page_token| {
            let request = ListTablesRequest { id: parent.id(), page_token, ..Default::default() };
            let page = self.client().list_tables(request);
            Box::pin(async { page.await.map(|page| (page.tables, page.page_token)) })
        })
        .await
    }

    /// The namespaces right under `parent`.
    pub async fn namespaces(&self, parent: &Name) -> Result<Vec<Name>> {
        self.pages(parent, |page_token| {
            let request =
                ListNamespacesRequest { id: parent.id(), page_token, ..Default::default() };
            let page = self.client().list_namespaces(request);
            Box::pin(async { page.await.map(|page| (page.namespaces, page.page_token)) })
        })
        .await
    }

    /// Has the catalog choose a place for a table, unless the name is taken.
    pub async fn declare(&self, id: &Name) -> Result<()> {
        self.create_parents(id).await?;
        let request = DeclareTableRequest { id: id.id(), ..Default::default() };
        self.write(id, TAKEN, self.client().declare_table(request)).await.map(drop)
    }

    /// Enters the table at `location`. False if the name is taken or the place is refused.
    pub async fn register(&self, id: &Name, location: &str) -> Result<bool> {
        self.create_parents(id).await?;
        let request =
            RegisterTableRequest { id: id.id(), ..RegisterTableRequest::new(location.into()) };
        let refusals = [TAKEN, &[ErrorCode::InvalidInput, ErrorCode::Unsupported]].concat();
        self.write(id, &refusals, self.client().register_table(request)).await
    }

    /// Takes back an entry, and leaves its data.
    pub async fn deregister(&self, id: &Name) -> Result<()> {
        let request = DeregisterTableRequest { id: id.id(), ..Default::default() };
        self.write(id, MISSING, self.client().deregister_table(request)).await.map(drop)
    }

    /// Creates a namespace under one that exists. False if the name is taken.
    pub async fn create_namespace(&self, id: &Name, properties: Option<Options>) -> Result<bool> {
        let request = CreateNamespaceRequest { id: id.id(), properties, ..Default::default() };
        self.write(id, TAKEN, self.client().create_namespace(request)).await
    }

    /// Creates the namespaces above `id` that are missing.
    pub async fn create_parents(&self, id: &Name) -> Result<()> {
        let (mut missing, mut above) = (Vec::new(), id.parent());
        while let Some(name) = above.take() {
            if self.properties(&name).await?.is_none() {
                above = name.parent();
                missing.push(name);
            }
        }
        while let Some(name) = missing.pop() {
            self.create_namespace(&name, None).await?;
        }
        Ok(())
    }

    pub fn commit_handler(&self, table: &Listed) -> Result<Arc<dyn CommitHandler>> {
        let (client, id) = (self.0.client.clone(), table.id.parts().to_vec());
        let uri = table.location.to_string();
        let store = LanceNamespaceExternalManifestStore::for_table_uri(client, id, &uri)?;
        Ok(Arc::new(ExternalManifestCommitHandler { external_manifest_store: Arc::new(store) }))
    }

    /// A failure to answer about `id`.
    pub fn error(&self, id: &Name, cause: &str) -> Error {
        let about = if id.parts().is_empty() { "its root".into() } else { format!("'{id}'") };
        let cause: String = secrets::hidden(cause).chars().take(SHOWN_CHARS).collect();
        Error::Namespace { namespace: self.to_string(), problem: format!("{about}: {cause}") }
    }

    fn client(&self) -> &dyn LanceNamespace {
        self.0.client.as_ref()
    }

    /// Names that we could not be asked for, such as those with a dot, are left out.
    async fn pages<'a>(
        &'a self,
        parent: &Name,
        page: impl Fn(Option<String>) -> BoxFuture<'a, lance::Result<(Vec<String>, Option<String>)>>
        + Sync,
    ) -> Result<Vec<Name>> {
        let (mut names, mut token, mut seen) = (Vec::new(), None, HashSet::new());
        loop {
            let Some((parts, next)) = self.read(parent, || page(token.clone())).await? else {
                if token.is_some() {
                    return Err(self.error(parent, "it vanished between two pages"));
                }
                return Ok(names);
            };
            names.extend(parts.iter().filter_map(|part| parent.child(part)));
            token = next.filter(|token| !token.is_empty());
            match &token {
                None => return Ok(names),
                Some(token) if !seen.insert(token.clone()) => {
                    return Err(self.error(parent, "its listing repeats a page"));
                }
                Some(_) => {}
            }
        }
    }

    /// `None` if there is no such thing.
    async fn read<'a, T: Send>(
        &self,
        id: &Name,
        request: impl Fn() -> BoxFuture<'a, lance::Result<T>> + Send,
    ) -> Result<Option<T>> {
        use ErrorCode::{Internal, ServiceUnavailable, Throttling};
        let mut waits = RETRIES.into_iter().filter(|_| self.directory().is_none());
        loop {
            let sent = request();
            let (code, cause) = match self.send(id, sent).await? {
                Ok(answer) => return Ok(Some(answer)),
                Err((code, _)) if MISSING.contains(&code) => return Ok(None),
                // This is how a catalog of fixed depth answers for an id of another depth.
                Err((ErrorCode::InvalidInput, _)) if self.directory().is_none() => return Ok(None),
                Err(refusal) => refusal,
            };
            match waits.next() {
                Some(wait) if matches!(code, Internal | ServiceUnavailable | Throttling) => {
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(self.error(id, &cause)),
            }
        }
    }

    /// False if the catalog answers with one of `refusals`.
    async fn write<T: Send>(
        &self,
        id: &Name,
        refusals: &[ErrorCode],
        request: BoxFuture<'_, lance::Result<T>>,
    ) -> Result<bool> {
        self.directory().map_or(Ok(()), Location::check_atomic_commits)?;
        match self.send(id, request).await? {
            Ok(_) => Ok(true),
            Err((code, _)) if refusals.contains(&code) => Ok(false),
            Err((_, cause)) => Err(self.error(id, &cause)),
        }
    }

    /// The catalog's answer, or its refusal.
    async fn send<T: Send>(
        &self,
        id: &Name,
        request: BoxFuture<'_, lance::Result<T>>,
    ) -> Result<Result<T, (ErrorCode, String)>> {
        let answer = match self.0.timeout {
            None => guarded(request).await,
            Some(limit) => tokio::time::timeout(limit, guarded(request)).await.map_err(|_| {
                let remedy = "try again, or raise the namespace option 'timeout'";
                self.error(id, &format!("the request timed out after {limit:?}; {remedy}"))
            })?,
        };
        answer.map(Ok).or_else(|error| match refusal(&error) {
            Some(refusal) => Ok(Err(refusal)),
            None => Err(self.error(id, &error.to_string())),
        })
    }
}

impl std::fmt::Display for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.root.fmt(f)
    }
}

fn refusal(error: &Error) -> Option<(ErrorCode, String)> {
    let Error::Lance(error) = error else { return None };
    let lance::Error::Namespace { source, .. } = error.as_ref() else { return None };
    let error = source.downcast_ref::<NamespaceError>()?;
    // An answer from something in front of the catalog, which Lance buries under its parser's error.
    let Some(answer) = error.message().strip_prefix("Failed to parse error response: status=")
    else {
        return Some((error.code(), error.to_string()));
    };
    let answer = answer.rsplit_once(", error=").map_or(answer, |(answer, _)| answer);
    let code = if answer.starts_with('5') || answer.starts_with("429") {
        ErrorCode::ServiceUnavailable
    } else {
        ErrorCode::PermissionDenied
    };
    Some((code, format!("HTTP {}", answer.replacen(", body=", ": ", 1))))
}
