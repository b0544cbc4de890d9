//! A snapshot of a group: one version of its manifest, and its members at their pins.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use lance::Dataset;
use lance_io::object_store::ObjectStore;
use object_store::path::Path;
use tokio::sync::OnceCell;

use crate::base::location::Location;
use crate::base::options::Value;
use crate::catalog::manifest::{Manifest, Table, versions};
use crate::catalog::namespace::{self, Place};
use crate::catalog::pin;
use crate::model::entry::Entry;
use crate::store::storage::Storage;
use crate::{Check, Context, Error, Member, Relationship, Result, View};

/// Which version of a group to open.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum At {
    #[default]
    Latest,
    Version(u64),
    /// The version that a tag of the group names.
    Tag(String),
    /// The version that was the latest at this many nanoseconds after the Unix epoch.
    AsOf(i128),
}

impl At {
    /// The name of every option.
    pub const NAMES: &[&str] = &["version", "tag", "as_of"];

    /// The version that the value of `option` gives by its number, or by the name of its tag.
    pub fn read(option: &str, value: &Value) -> Result<Self> {
        match value {
            Value::Text(tag) if tag.trim().parse::<i128>().is_err() => Ok(Self::Tag(tag.clone())),
            number => number.unsigned(option).map(Self::Version),
        }
    }

    /// Sets the option called `name`. NULL changes nothing, and a second choice is an error.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let at = match (name, value) {
            (_, Value::Null) => return Ok(()),
            ("version", _) => Self::read(name, value)?,
            ("tag", _) => Self::Tag(value.text(name)?),
            ("as_of", _) => Self::AsOf(versions::instant(name, value)?),
            _ => return Err(Error::not_found("option", name, "a read", Self::NAMES)),
        };
        if *self != Self::Latest {
            return Err(value.rejected(name, "give only one of version, tag and as_of"));
        }
        *self = at;
        Ok(())
    }
}

/// One version of a group. It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct LanceGroup(Arc<Snapshot>);

struct Snapshot {
    table: Table,
    name: String,
    uri: String,
    version: u64,
    manifest: Manifest,
    /// The names of the relationships, by their right member.
    incoming: OnceLock<HashMap<String, Vec<String>>>,
    datasets: Mutex<HashMap<String, Arc<OnceCell<Arc<Dataset>>>>>,
    /// For a draft, the version that it started from, which opens the pins that both have.
    origin: OnceLock<LanceGroup>,
}

impl LanceGroup {
    /// Opens the latest version of the group with the path, URL or dotted name `name`.
    pub async fn open(name: &str) -> Result<Self> {
        Self::open_at(name, At::Latest, &Context::default()).await
    }

    /// Opens one version of a group.
    pub fn open_at<'a>(name: &'a str, at: At, context: &'a Context) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move { Self::open_in(Place::of(name, context).await?, at, context).await })
    }

    pub(crate) async fn open_in(place: Place, at: At, context: &Context) -> Result<Self> {
        let table = Table::locate(place, context).boxed().await?;
        Self::read(table.checkout(&at).boxed().await?).boxed().await
    }

    /// The number of the group's version `at`.
    pub async fn version_at(&self, at: &At) -> Result<u64> {
        Ok(self.table().checkout(at).boxed().await?.version())
    }

    /// Reads the version that `table` has open.
    pub(crate) async fn read(table: Table) -> Result<Self> {
        let manifest = table.read().boxed().await?;
        let version = table.version();
        Ok(Self::assemble(table, version, manifest))
    }

    /// A snapshot of `manifest`, which need not be committed yet.
    pub(crate) fn assemble(table: Table, version: u64, manifest: Manifest) -> Self {
        let name =
            manifest.header().map_or_else(|| table.place.default_name(), |row| row.name.clone());
        let uri = table.folder.to_string();
        let (incoming, datasets, origin) = Default::default();
        let snapshot = Snapshot { table, name, uri, version, manifest, incoming, datasets, origin };
        let group = Self(Arc::new(snapshot));
        namespace::member::claim(group.storage(), group.location(), group.members());
        group
    }

    /// The name in the manifest, or else the folder's.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the group says of itself.
    pub fn description(&self) -> Option<&str> {
        self.manifest().header()?.description.as_deref()
    }

    /// The keys and values by which the group can be found, in the order of the keys.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        let properties = self.manifest().header().into_iter().flat_map(|it| &it.properties);
        properties.map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The group's folder, as an absolute path or a URL.
    pub fn uri(&self) -> &str {
        &self.0.uri
    }

    /// The version of the group that this is.
    pub fn version(&self) -> u64 {
        self.0.version
    }

    /// When this version was committed, as the history shows it.
    pub fn committed_at(&self) -> Result<Value> {
        Ok(Value::Timestamp(i128::from(versions::committed_at(self.table())?) * 1000))
    }

    /// Fails unless this version was committed at the `time` that `option` gives. That tells it
    /// from the version with the same number in a group that has taken another's place.
    pub fn check_committed_at(&self, option: &str, time: &Value) -> Result<()> {
        let expected = Value::Timestamp(versions::instant(option, time)?);
        let found = self.committed_at()?;
        if found == expected {
            return Ok(());
        }
        Err(Error::invalid(
            format!("version {} of group '{}'", self.version(), self.uri()),
            format!(
                "was committed at {found} and not at {expected}, so it is not the one expected"
            ),
            "if the group was replaced on purpose, attach it again or correct the time",
        ))
    }

    /// The context that the group was opened with.
    pub fn context(&self) -> &Context {
        &self.storage().context
    }

    /// The members, in the order in which they were added.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.manifest().entries().filter_map(|entry| match entry {
            Entry::Member(member) => Some(member),
            _ => None,
        })
    }

    /// The relationships, in the order in which they were added.
    pub fn relationships(&self) -> impl Iterator<Item = &Relationship> {
        self.manifest().entries().filter_map(|entry| match entry {
            Entry::Relationship(relationship) => Some(relationship),
            _ => None,
        })
    }

    /// The relationships whose right side is `member`, found without going through the others.
    pub fn relationships_to(&self, member: &str) -> impl Iterator<Item = &Relationship> {
        let incoming = self.0.incoming.get_or_init(|| {
            let mut incoming: HashMap<_, Vec<_>> = HashMap::new();
            for Relationship { name, right, .. } in self.relationships() {
                incoming.entry(right.clone()).or_default().push(name.clone());
            }
            incoming
        });
        incoming.get(member).into_iter().flatten().filter_map(|name| self.relationship(name).ok())
    }

    /// The views, in the order in which they were added.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.manifest().entries().filter_map(|entry| match entry {
            Entry::View(view) => Some(view),
            _ => None,
        })
    }

    /// The checks, in the order in which they were added.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.manifest().entries().filter_map(|entry| match entry {
            Entry::Check(check) => Some(check),
            _ => None,
        })
    }

    /// The member called `name`.
    pub fn member(&self, name: &str) -> Result<&Member> {
        self.manifest().member(name).ok_or_else(|| self.missing("member", name))
    }

    /// The relationship called `name`.
    pub fn relationship(&self, name: &str) -> Result<&Relationship> {
        match self.manifest().get(name) {
            Some(Entry::Relationship(relationship)) => Ok(relationship),
            _ => Err(self.missing("relationship", name)),
        }
    }

    /// The view called `name`.
    pub fn view(&self, name: &str) -> Result<&View> {
        match self.manifest().get(name) {
            Some(Entry::View(view)) => Ok(view),
            _ => Err(self.missing("view", name)),
        }
    }

    /// The member or view called `name`.
    pub(crate) fn source(&self, name: &str) -> Result<&Entry> {
        let entry = self.manifest().get(name);
        let source = entry.filter(|entry| matches!(entry, Entry::Member(_) | Entry::View(_)));
        source.ok_or_else(|| self.missing("member", name))
    }

    /// Everything that this version pins: its members, and the stored copies of its views.
    pub(crate) fn pins(&self) -> impl Iterator<Item = Member> {
        self.manifest().entries().filter_map(Entry::pin)
    }

    /// A member's dataset at its pin. It is an error if that version is gone or was replaced.
    pub async fn dataset(&self, member: &str) -> Result<Arc<Dataset>> {
        self.pinned(self.member(member)?).await
    }

    /// The dataset of one of [`Self::pins`].
    pub(crate) async fn pinned(&self, member: &Member) -> Result<Arc<Dataset>> {
        let open = || async {
            pin::open(self.storage(), self.location(), member).boxed().await.map(Arc::new)
        };
        let has_pin = |origin: &&Self| {
            let is_same = |old: &Member| old.version.is_some() && old == member;
            origin.manifest().member(&member.name).is_some_and(is_same)
        };
        let holder = self.0.origin.get().filter(has_pin).unwrap_or(self);
        holder.dataset_cell(&member.name).get_or_try_init(open).await.cloned()
    }

    /// Spares opening the members twice that are the same in `origin`.
    pub(crate) fn share_with(&self, origin: &Self) {
        _ = self.0.origin.set(origin.clone());
    }

    /// Spares opening a member that is open already.
    pub(crate) fn remember(&self, member: &str, dataset: Arc<Dataset>) {
        _ = self.dataset_cell(member).set(dataset);
    }

    /// The group's folder in its object store.
    pub(crate) fn folder(&self) -> (Arc<ObjectStore>, Path) {
        (self.0.table.store.clone(), self.0.table.path.clone())
    }

    pub(crate) fn location(&self) -> &Location {
        &self.0.table.folder
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.table.storage
    }

    pub(crate) fn table(&self) -> &Table {
        &self.0.table
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    fn dataset_cell(&self, member: &str) -> Arc<OnceCell<Arc<Dataset>>> {
        let mut cells = self.0.datasets.lock().unwrap_or_else(PoisonError::into_inner);
        cells.entry(member.to_string()).or_default().clone()
    }

    fn missing(&self, entry_type: &'static str, name: &str) -> Error {
        let mut scope = format!("group '{}'", self.name());
        // A change that is still being checked has no version to speak of.
        if self.version() == self.table().version() {
            scope += &format!(" at version {}", self.version());
        }
        self.manifest().missing(entry_type, name, &scope)
    }
}

impl fmt::Debug for LanceGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LanceGroup({} at version {})", self.uri(), self.version())
    }
}
