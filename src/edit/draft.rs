//! A group's next version while it is being put together.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use lance::Dataset;

use super::mark::Author;
use super::working::Working;
use crate::catalog::manifest::Manifest;
use crate::catalog::namespace;
use crate::catalog::pin::{self, Owner, Selector};
use crate::model::entry::{Entry, Header, check_name};
use crate::store::storage::{concurrently, guarded};
use crate::store::unlisted::Unlisted;
use crate::{At, Error, LanceGroup, Member, MemberSource, Result, ResultExt, View};

pub(super) struct Draft {
    /// The latest version, on which the commit builds.
    pub base: LanceGroup,
    /// The version that the entries started from: the base, or the one being restored.
    pub origin: LanceGroup,
    pub manifest: Manifest,
    /// The members that this edit pinned, even if at the version they had.
    pub pinned: HashMap<String, Arc<Dataset>>,
    /// The datasets that this edit writes, by [`Self::key`].
    pub working: BTreeMap<String, Working>,
    /// The origin's members in the group's folder, by [`Self::key`] and then by version.
    pub pins_by_dataset: OnceLock<HashMap<String, Vec<Member>>>,
    pub author: Author,
    /// The edit's data files, which serve all of its attempts.
    pub unlisted: Unlisted,
}

impl Draft {
    /// `writer` tells this commit from others.
    pub fn new(base: LanceGroup, writer: &str, unlisted: Unlisted) -> Self {
        let (manifest, author) = (base.manifest().clone(), Author::new(&base, writer));
        let (pinned, working, pins_by_dataset) = Default::default();
        Self {
            origin: base.clone(),
            base,
            manifest,
            pinned,
            working,
            pins_by_dataset,
            author,
            unlisted,
        }
    }

    /// Changes the `group` row, which is added if there is none.
    pub fn edit_header(&mut self, change: impl FnOnce(&mut Header)) {
        let mut header = self.header();
        change(&mut header);
        self.manifest.put(Entry::Group(header));
    }

    /// Gives the `group` row the group's id and present place.
    pub fn sign(&mut self) -> Owner {
        let id = self.author.group.clone();
        let owner = Owner::new(&id, self.base.location());
        self.edit_header(|header| {
            (header.state.id, header.state.place) = (id, owner.place.clone())
        });
        owner
    }

    /// The draft as a group that can be queried.
    pub fn snapshot(&self) -> LanceGroup {
        let (table, version) = (self.base.table().clone(), self.base.version() + 1);
        let group = LanceGroup::assemble(table, version, self.manifest.clone());
        group.share_with(&self.origin);
        self.pinned.iter().for_each(|(name, dataset)| group.remember(name, dataset.clone()));
        group
    }

    pub fn member(&self, name: &str) -> Result<&Member> {
        self.manifest.member(name).ok_or_else(|| self.missing("member", name))
    }

    /// A member's dataset at the pin that it has in the draft.
    pub async fn dataset(&self, name: &str) -> Result<Arc<Dataset>> {
        self.member(name)?;
        match self.pinned.get(name) {
            Some(dataset) => Ok(dataset.clone()),
            None => self.origin.dataset(name).await,
        }
    }

    /// Opens the members that are related to `name`, which a change of it will be validated against.
    /// That validation also reports any that cannot be opened.
    pub fn open_related(&self, name: &str) -> BoxFuture<'static, ()> {
        let sides = self.origin.relationships().map(|it| [&it.left, &it.right]);
        let related = sides.filter(|sides| sides.iter().any(|side| *side == name)).flatten();
        let opens = related.filter(|side| *side != name).map(|side| {
            let (origin, side) = (self.origin.clone(), side.clone());
            async move { Ok(origin.dataset(&side).await.ok()) }.boxed()
        });
        concurrently(opens.collect()).map(drop).boxed()
    }

    /// Fails unless a new entry can be called `name`.
    pub fn check_free(&self, entry_type: &str, name: &str) -> Result<()> {
        check_name(entry_type, name)?;
        match self.manifest.get(name) {
            Some(taken) => Err(Error::AlreadyExists {
                object: format!("{} '{name}' in group '{}'", taken.entry_type(), self.base.name()),
                remedy: "drop it first, or choose another name".into(),
            }),
            None => Ok(()),
        }
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        self.check_free(entry.entry_type(), entry.name())?;
        self.manifest.put(entry);
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.pinned.remove(name);
        if self.manifest.remove(name) { Ok(()) } else { Err(self.missing("entry", name)) }
    }

    /// Puts `member` in, pinned at `dataset`.
    pub async fn pin(&mut self, mut member: Member, dataset: Arc<Dataset>) -> Result<()> {
        pin::pin_at(&mut member, &dataset).await?;
        self.put_pinned(member, dataset);
        Ok(())
    }

    /// Pins each source, as a new member or in place of the one with its name.
    pub async fn pin_sources(&mut self, mut sources: Vec<MemberSource>) -> Result<()> {
        let mut lookups = Vec::new();
        for source in &mut sources {
            lookups.push(namespace::member::locate_source(self.base.storage(), source).boxed());
        }
        let ids = concurrently(lookups).await?;
        let wanted = sources.iter().map(|it| (it.name.as_str(), Selector::from(it))).collect();
        let datasets = self.select(wanted).await?;
        for ((source, dataset), id) in sources.into_iter().zip(datasets).zip(ids) {
            let mut member = self.manifest.member(&source.name).cloned().unwrap_or_default();
            let uri = self.base.location().stored_form(&source.uri)?;
            if member.uri != uri {
                (member.uri, member.namespace, member.state.protected) = (uri, None, false);
            }
            member.namespace = id.or(member.namespace);
            member.name = source.name;
            let branch = dataset.manifest().branch.clone();
            let target = Member { branch, kind: Member::LANCE_DATASET.into(), ..member.clone() };
            let dataset = if source.version.is_none() && source.tag.is_none() {
                self.current(&target, dataset).boxed().await?
            } else {
                self.note_progress(&target, &dataset).boxed().await?;
                dataset
            };
            let pinned = pin::pin_at(&mut member, &dataset).await;
            pinned.context(|| format!("pinning member '{}'", member.name))?;
            let member = Member {
                description: source.description,
                kind: Member::LANCE_DATASET.into(),
                tag: source.tag,
                protect: source.protect.unwrap_or(true),
                ..member
            };
            self.put_pinned(member, dataset);
        }
        Ok(())
    }

    pub async fn repin(&mut self, names: Option<&[String]>) -> Result<()> {
        let mut members: Vec<Member> = match names {
            Some(names) => {
                let usable = |member: &Member| member.check_usable().map(|()| member.clone());
                names.iter().map(|name| usable(self.member(name)?)).collect::<Result<_>>()?
            }
            None => self.members().filter(|it| it.check_usable().is_ok()).cloned().collect(),
        };
        let (storage, folder, mut moves) = (self.base.storage(), self.base.location(), Vec::new());
        for member in &mut members {
            moves.push(namespace::member::follow(storage, folder, member).boxed());
        }
        concurrently(moves).await?;
        let datasets =
            self.select(members.iter().map(|it| (&*it.name, latest(it))).collect()).await?;
        for (member, dataset) in members.into_iter().zip(datasets) {
            let dataset = self.current(&member, dataset).boxed().await?;
            self.pin(member, dataset).await?;
        }
        Ok(())
    }

    pub async fn restore(&mut self, at: &At) -> Result<()> {
        let table = self.base.table().checkout(at).boxed().await?;
        let version = table.version();
        let old = LanceGroup::read(table).boxed().await?;
        self.pinned.clear();
        self.working.clear();
        self.pins_by_dataset.take();
        let members: Vec<_> = old.members().filter(|it| it.state.fingerprint.is_some()).collect();
        for member in members {
            let dataset = old.dataset(&member.name).await;
            let dataset = dataset.context(|| format!("version {version} cannot be restored"))?;
            self.pinned.insert(member.name.clone(), dataset);
        }
        // A view does without a copy that is gone.
        for copy in old.views().filter_map(View::copy).collect::<Vec<_>>() {
            self.pinned.extend(old.pinned(&copy).await.map(|dataset| (copy.name, dataset)));
        }
        self.manifest = old.manifest().clone();
        self.origin = old;
        Ok(())
    }

    /// Fails unless the member is pinned at its latest version, so that the new pin holds the
    /// same rows.
    pub async fn migrate_field_ids(&mut self, name: &str) -> Result<()> {
        let member = self.member(name)?.clone();
        let pinned = self.dataset(name).await?;
        if pinned.manifest().uses_non_reusable_field_ids() {
            return Ok(());
        }
        let (storage, folder) = (self.base.storage(), self.base.location());
        folder.resolve(&member.uri)?.check_atomic_commits()?;
        let mut dataset = pin::select(storage, folder, latest(&member)).boxed().await?;
        // An earlier try may have migrated the dataset and then lost the race for the group.
        let is_only_migrated = dataset.manifest().uses_non_reusable_field_ids()
            && dataset.version_id() == pinned.version_id() + 1;
        if self.author.original(&dataset) != self.author.original(&pinned) && !is_only_migrated {
            return Err(Error::invalid(
                format!("member '{name}'"),
                format!(
                    "is pinned at version {}, but its dataset is at version {}",
                    pinned.version_id(),
                    dataset.version_id()
                ),
                "re-pin it first",
            ));
        }
        let migrated = guarded(dataset.migrate_to_non_reusable_field_ids().boxed()).await;
        migrated.context(|| format!("turning on stable field ids for member '{name}'"))?;
        self.pin(member, Arc::new(dataset)).await
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.manifest.entries().filter_map(|entry| match entry {
            Entry::Member(member) => Some(member),
            _ => None,
        })
    }

    pub fn put_pinned(&mut self, member: Member, dataset: Arc<Dataset>) {
        self.pinned.insert(member.name.clone(), dataset);
        self.manifest.put(Entry::Member(member));
    }

    /// Opens what each named member asks for. Members that ask alike share one dataset.
    async fn select(&self, wanted: Vec<(&str, Selector<'_>)>) -> Result<Vec<Arc<Dataset>>> {
        let (storage, folder) = (self.base.storage(), self.base.location());
        let (mut positions, mut tasks) = (HashMap::new(), Vec::new());
        for &(name, selector) in &wanted {
            positions.entry(selector).or_insert_with(|| {
                let task = async move {
                    let dataset = pin::select(storage, folder, selector).boxed().await;
                    dataset.map(Arc::new).context(|| format!("pinning member '{name}'"))
                };
                tasks.push(task.boxed());
                tasks.len() - 1
            });
        }
        let datasets = concurrently(tasks).await?;
        Ok(wanted.iter().map(|(_, selector)| datasets[positions[selector]].clone()).collect())
    }

    fn missing(&self, entry_type: &'static str, name: &str) -> Error {
        self.manifest.missing(entry_type, name, &format!("group '{}'", self.base.name()))
    }
}

fn latest(member: &Member) -> Selector<'_> {
    Selector { uri: &member.uri, branch: member.branch.as_deref(), version: None, tag: None }
}
