//! Plans one query in each of many groups.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{FutureExt, TryStreamExt};

use super::{Groups, UnionExecution, in_parallel, unite};
use crate::base::location::Location;
use crate::catalog::namespace::Place;
use crate::catalog::snapshots::Snapshots;
use crate::{At, Condition, Context, Error, LanceGroup, Plan, Query, Resources, Result, ResultExt};

/// How many local groups stay open from planning to execution. The rest are opened again.
const KEPT_LOCAL: usize = 1024;

/// The same for groups in object stores, each of which holds connections while it is open.
const KEPT_REMOTE: usize = 32;

/// The columns that say where a row came from. They follow the groups' own.
pub(super) const GROUP_NAME: &str = "group_name";
pub(super) const GROUP_VERSION: &str = "group_version";

/// The rows of one query in many groups, group after group. It is cheap to clone.
#[derive(Clone)]
pub struct UnionPlan {
    schema: SchemaRef,
    source: Arc<Source>,
    pub(super) parts: Arc<[Part]>,
    /// What the engine will demand of the rows.
    conditions: Arc<[Condition]>,
}

/// How the query is made in any of the groups.
struct Source {
    context: Context,
    snapshots: Snapshots,
    query: Box<dyn Fn(&LanceGroup) -> Query + Send + Sync>,
}

/// One group's share.
#[derive(Clone)]
pub(super) struct Part {
    pub uri: String,
    place: Place,
    pub name: String,
    pub version: u64,
    pub schema: SchemaRef,
    pub rows: u64,
    kept: Option<Plan>,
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
        let (context, snapshots) = (self.context.clone(), self.snapshots());
        let source = Arc::new(Source { context, snapshots, query: Box::new(query) });
        let shared = source.clone();
        let planned = self.places.clone().into_iter().enumerate().map(move |(index, place)| {
            let (source, at) = (shared.clone(), at.clone());
            let kept =
                if matches!(place.folder, Location::Local(_)) { KEPT_LOCAL } else { KEPT_REMOTE };
            async move { source.part(place, at, index < kept).await }.boxed()
        });
        let mut planned = in_parallel(planned);
        let mut parts: Vec<Part> = Vec::new();
        while let Some(mut part) = planned.try_next().await? {
            if let Some(alike) = parts.last().filter(|last| last.schema == part.schema) {
                part.schema = alike.schema.clone();
            }
            parts.push(part);
        }
        Ok(UnionPlan {
            schema: schema_of(&parts)?,
            source,
            parts: parts.into(),
            conditions: Arc::new([]),
        })
    }
}

impl Source {
    async fn open(&self, place: &Place, at: At) -> Result<(LanceGroup, Plan)> {
        let group = self.snapshots.open_in(place.clone(), at, &self.context).await?;
        let plan = (self.query)(&group).plan().await.context(|| format!("in group '{place}'"))?;
        Ok((group, plan))
    }

    async fn part(&self, place: Place, at: At, keep: bool) -> Result<Part> {
        let (group, plan) = self.open(&place, at).await?;
        let name = place.name.as_ref().map_or(group.name().to_string(), ToString::to_string);
        let (uri, version) = (place.to_string(), group.version());
        let (schema, rows) = (plan.schema(), plan.row_estimate());
        Ok(Part { uri, place, name, version, schema, rows, kept: keep.then_some(plan) })
    }
}

fn schema_of(parts: &[Part]) -> Result<SchemaRef> {
    let mut schemas: Vec<_> = parts.iter().map(|part| (part.uri.as_str(), &part.schema)).collect();
    schemas.dedup_by(|next, previous| Arc::ptr_eq(next.1, previous.1));
    let mut fields = unite::columns(&schemas)?;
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
    Ok(Arc::new(Schema::new(fields)))
}

impl UnionPlan {
    /// The united columns, then `group_name` and `group_version`.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.source.context
    }

    /// About how many rows all groups give together.
    pub fn row_estimate(&self) -> u64 {
        self.parts.iter().fold(0, |sum, part| sum.saturating_add(part.rows))
    }

    /// Each group's folder or dotted name, which opens it, and its own name and version.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.parts.iter().map(|part| (part.uri.as_str(), part.name.as_str(), part.version))
    }

    /// Like [`Plan::narrowed`]. A condition on `group_name` leaves out whole groups.
    pub fn narrowed(&self, conditions: &[Condition]) -> Self {
        let is_wanted = |part: &&Part| {
            conditions.iter().all(|it| it.truth_given(GROUP_NAME, &part.name) != Some(false))
        };
        Self {
            parts: self.parts.iter().filter(is_wanted).cloned().collect(),
            conditions: self.conditions.iter().chain(conditions).cloned().collect(),
            ..self.clone()
        }
    }

    /// Begins to read the columns at `projection`. A group is read only once a cursor reaches it.
    pub fn execute(&self, projection: &[usize], resources: Resources) -> Result<UnionExecution> {
        Ok(UnionExecution::new(self.clone(), Arc::new(self.schema.project(projection)?), resources))
    }

    /// The plan of `part`, narrowed by the conditions on columns that it has in the united type.
    pub(super) async fn plan_of(&self, part: &Part) -> Result<Plan> {
        let plan = self.whole_plan_of(part).await?;
        if self.conditions.is_empty() {
            return Ok(plan);
        }
        let is_unchanged = |name: &str| {
            let type_in = |schema: &Schema| Some(schema.fields().find(name)?.1.data_type().clone());
            type_in(&part.schema) == type_in(&self.schema)
        };
        let conditions: Vec<_> =
            self.conditions.iter().map(|it| it.only_on(&is_unchanged)).collect();
        tokio::spawn(async move { plan.narrowed(&conditions).await }).await?
    }

    /// The plan of `part`, at the version that was planned.
    async fn whole_plan_of(&self, part: &Part) -> Result<Plan> {
        if let Some(plan) = &part.kept {
            return Ok(plan.clone());
        }
        let (source, place, at) =
            (self.source.clone(), part.place.clone(), At::Version(part.version));
        // Planning needs a larger stack than an engine's thread may have.
        let plan = tokio::spawn(async move { source.open(&place, at).await }).await??.1;
        if plan.schema() != part.schema {
            let group = format!("group '{}'", part.uri);
            return Err(Error::invalid(
                group,
                "changed its columns during the query",
                "run it again",
            ));
        }
        Ok(plan)
    }
}
