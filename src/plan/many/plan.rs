//! Plans one query in each of many groups.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{FutureExt, TryStreamExt};

use super::conformed;
use super::{Clash, Groups, UnionOptions, UnionPlan, in_parallel, unite};
use crate::base::location::Location;
use crate::catalog::manifest::Manifest;
use crate::catalog::namespace::Place;
use crate::catalog::snapshots::Snapshots;
use crate::exec::Relation;
use crate::exec::project::Output;
use crate::plan::branch::Branch;
use crate::store::storage::Storage;
use crate::{At, Condition, Context, Error, LanceGroup, Plan, Query, Result, ResultExt};

/// How many local groups stay open from planning to execution. The rest are opened again.
const KEPT_LOCAL: usize = 1024;

/// The same for groups in object stores, each of which holds connections while it is open.
const KEPT_REMOTE: usize = 32;

/// How many entries of the other groups are kept, since decoding them is most of an opening.
const KEPT_ENTRIES: usize = 50_000;

/// The columns that say where a row came from. They follow the groups' own.
const GROUP_NAME: &str = "group_name";
const GROUP_VERSION: &str = "group_version";

/// How the query is made in any of the groups.
struct Source {
    context: Context,
    snapshots: Snapshots,
    options: UnionOptions,
    query: Box<dyn Fn(&LanceGroup) -> Query + Send + Sync>,
    /// The entries of the groups that did not stay open.
    entries: AtomicUsize,
}

/// What stays of a group from planning to execution.
enum Kept {
    Tree(Relation),
    Entries(Box<Manifest>),
    Nothing,
}

/// One group's share of a union.
pub(in crate::plan) struct GroupPlan {
    source: Arc<Source>,
    place: Place,
    pub uri: String,
    pub name: String,
    pub version: u64,
    schema: SchemaRef,
    extent: u64,
    pub candidates: Arc<[Range<u64>]>,
    pub is_dense: bool,
    kept: Kept,
}

impl Groups {
    /// Plans `query` in each group, opened `at` a version. It reads no rows.
    ///
    /// Columns unite by name: one that a group lacks is NULL there, and types that differ are
    /// widened where no value changes by it. `group_name` and `group_version` are added.
    pub async fn plan(
        &self,
        at: At,
        query: impl Fn(&LanceGroup) -> Query + Send + Sync + 'static,
    ) -> Result<UnionPlan> {
        self.plan_with(at, UnionOptions::default(), query).await
    }

    /// Like [`Self::plan`], with `options` for the groups that differ.
    pub async fn plan_with(
        &self,
        at: At,
        options: UnionOptions,
        query: impl Fn(&LanceGroup) -> Query + Send + Sync + 'static,
    ) -> Result<UnionPlan> {
        let source = Arc::new(Source {
            context: self.context.clone(),
            snapshots: self.snapshots(),
            options,
            query: Box::new(query),
            entries: AtomicUsize::new(0),
        });
        let shared = source.clone();
        let planned = self.places.clone().into_iter().enumerate().map(move |(index, place)| {
            let kept =
                if matches!(place.folder, Location::Local(_)) { KEPT_LOCAL } else { KEPT_REMOTE };
            shared.clone().plan(place, at.clone(), index < kept).boxed()
        });
        // Groups with the same columns share one copy of them.
        let mut last = Arc::new(Schema::empty());
        let planned = in_parallel(planned).map_ok(move |group| {
            if group.schema != last {
                last = group.schema.clone();
            }
            GroupPlan { schema: last.clone(), ..group }
        });
        let groups = source.options.collect(planned, |group| &group.name).await?;
        let (schema, clashes) = united(&groups)?;
        source.options.check_names(&schema)?;
        let (mut branches, mut start) = (Vec::new(), 0);
        for group in groups {
            let extent = group.extent;
            branches.push(Branch::of_group(group, start));
            start += extent;
        }
        Ok(UnionPlan(Plan::new(schema, Storage::new(&self.context), branches, clashes)))
    }
}

impl Source {
    async fn tree(&self, place: &Place, group: &LanceGroup) -> Result<Relation> {
        let tree = async { self.options.retyped(&(self.query)(group).tree(true).await?) };
        tree.await.context(|| format!("in group '{place}'"))
    }

    /// What is kept of a group that does not stay open.
    fn entries_of(&self, group: &LanceGroup) -> Kept {
        let count = group.manifest().entries().count();
        match self.entries.fetch_add(count, Ordering::Relaxed) + count <= KEPT_ENTRIES {
            true => Kept::Entries(Box::new(group.manifest().for_queries())),
            false => Kept::Nothing,
        }
    }

    async fn plan(self: Arc<Self>, place: Place, at: At, keep: bool) -> Result<GroupPlan> {
        let group = self.snapshots.open_in(place.clone(), at, &self.context).await?;
        let tree = self.tree(&place, &group).await?;
        Ok(GroupPlan {
            name: self.options.name_of(&place, &group),
            uri: place.to_string(),
            place,
            version: group.version(),
            schema: tree.schema().clone(),
            extent: tree.extent(),
            candidates: tree.candidates().into(),
            is_dense: tree.is_dense(),
            kept: if keep { Kept::Tree(tree) } else { self.entries_of(&group) },
            source: self,
        })
    }
}

/// The columns that hold those of all `groups`, and then the two that are added.
fn united(groups: &[GroupPlan]) -> Result<(SchemaRef, Vec<Clash>)> {
    let mut schemas: Vec<_> = groups.iter().map(|it| (it.uri.as_str(), &it.schema)).collect();
    schemas.dedup_by(|next, previous| Arc::ptr_eq(next.1, previous.1));
    let (mut fields, clashes) = unite::columns(&schemas);
    for (added, data_type) in [(GROUP_NAME, DataType::Utf8), (GROUP_VERSION, DataType::UInt64)] {
        let has_it =
            |schema: &Schema| schema.fields().iter().any(|f| f.name().eq_ignore_ascii_case(added));
        if let Some((uri, _)) = schemas.iter().find(|(_, schema)| has_it(schema)) {
            return Err(Error::invalid(
                format!("column '{added}' of group '{uri}'"),
                "has the name of a column that is added when many groups are read",
                "rename it, or read the groups one by one",
            ));
        }
        fields.push(Arc::new(Field::new(added, data_type, false)));
    }
    Ok((Arc::new(Schema::new(fields)), clashes))
}

impl GroupPlan {
    /// Whether any of its rows can meet `conditions`, to judge by its name.
    pub fn may_meet(&self, conditions: &[Condition]) -> bool {
        conditions.iter().all(|it| it.truth_given(GROUP_NAME, &self.name) != Some(false))
    }

    /// Its tree at the version that was planned, with the `united` columns and narrowed by
    /// `conditions`.
    pub async fn open(
        self: Arc<Self>,
        united: SchemaRef,
        conditions: Arc<[Condition]>,
    ) -> Result<Relation> {
        if let Kept::Tree(tree) = &self.kept
            && conditions.is_empty()
        {
            return Ok(self.widened(tree, &united));
        }
        // Planning needs a larger stack than an engine's thread may have.
        let planned = async move {
            let tree = self.tree().await?;
            if *tree.schema() != self.schema {
                return Err(Error::invalid(
                    "it",
                    "changed its columns during the query",
                    "run it again",
                ));
            }
            self.widened(&tree, &united)
                .narrowed(&conditions, true, self.source.context.resources)
                .await
        };
        tokio::spawn(planned.boxed()).await?
    }

    /// Its own tree, for which the group may have to be opened again.
    async fn tree(&self) -> Result<Relation> {
        let (Source { snapshots, context, .. }, place) = (&*self.source, self.place.clone());
        let group = match &self.kept {
            Kept::Tree(tree) => return Ok(tree.clone()),
            Kept::Entries(it) => {
                snapshots.reopen(place, (self.version, *it.clone()), context).await?
            }
            Kept::Nothing => snapshots.open_in(place, At::Version(self.version), context).await?,
        };
        self.source.tree(&self.place, &group).await
    }

    /// `tree` with the `united` columns, of which the last two are the group's name and version.
    fn widened(&self, tree: &Relation, united: &Schema) -> Relation {
        let (mut outputs, name, version) =
            (conformed(tree, united), self.name.clone(), self.version);
        let added = outputs.split_off(outputs.len() - 2);
        outputs.push(Output::computed(added[0].column.clone(), Vec::new(), move |_, rows| {
            Ok(Arc::new(StringArray::new_repeated(&name, rows)))
        }));
        outputs.push(Output::computed(added[1].column.clone(), Vec::new(), move |_, rows| {
            Ok(Arc::new(UInt64Array::from_value(version, rows)))
        }));
        tree.project(outputs)
    }
}
