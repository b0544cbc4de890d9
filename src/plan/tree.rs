//! Opens the members and views that a route names, and joins them into a tree of relations.

use std::collections::HashMap;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::OwnRows;
use super::route::{Link, Route};
use super::stored::Freshness;
use crate::base::parallel::spawned;
use crate::exec::expr::{Expression, check_deterministic, conjuncts, select_item};
use crate::exec::join::{Clock, Definition, Join};
use crate::exec::project::Output;
use crate::exec::summary::Folder;
use crate::exec::{ColumnPath, Relation};
use crate::store::read::Reader;
use crate::{Error, LanceGroup, Member, Relationship, Resources, Result, ResultExt, View};

/// Builds trees over one snapshot of a group.
#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    group: &'a LanceGroup,
    /// What reading summaries and indices may use. Without them nothing is read, so nothing is
    /// pruned, a grid has no ticks, and the tree is only good for its columns.
    resources: Option<Resources>,
    /// Whether a fresh stored copy stands in for its view.
    uses_copies: bool,
}

/// What a call adds to a route.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    pub filter: Option<&'a str>,
    pub result_filter: Option<&'a str>,
    pub rows: Option<&'a OwnRows>,
}

impl<'a> Planner<'a> {
    /// For trees that will be read.
    pub fn new(group: &'a LanceGroup) -> Self {
        Self { group, resources: Some(group.context().resources), uses_copies: true }
    }

    /// For trees whose names and types are only checked.
    pub fn checking(group: &'a LanceGroup) -> Self {
        Self { group, resources: None, uses_copies: false }
    }

    pub fn with_copies(self, uses_copies: bool) -> Self {
        Self { uses_copies, ..self }
    }

    /// The tree of a route, once it is known to have no cycle and to be within the limits.
    pub async fn plan(self, route: &Route, call: Call<'_>) -> Result<Relation> {
        route.views_under(self.group)?;
        self.route(route, call).await
    }

    /// The tree of a stored view: its copy, if that is fresh and can serve `call`.
    pub async fn view(self, view: &View, call: Call<'_>) -> Result<Relation> {
        let route = Route::view(self.group, view)?;
        if self.uses_copies
            && call.rows.is_none()
            && let Freshness::Fresh(copy) = self.group.freshness(view).await
            && let Some(stored) = self.copy(&copy, &route, call).boxed().await?
        {
            return Ok(stored);
        }
        self.plan(&route, call).await
    }

    /// The rows of `copy` that `call` asks for, unless that takes columns which the copy lacks.
    async fn copy(self, copy: &Member, route: &Route, call: Call<'_>) -> Result<Option<Relation>> {
        let mut stored = self.table(copy, "view", "stored_copy").await?;
        let conditions = conditions(call.result_filter)?;
        if !conditions.iter().all(|sql| binds(sql, &stored)) {
            return Ok(None);
        }
        // A filter runs on the base, with its names, summaries and indices. That needs row N of
        // the copy to be what the view makes of base row N.
        if call.filter.is_some() {
            if route.resample.is_some() {
                return Ok(None);
            }
            let base = self.source(&route.base).await?;
            if !base.is_dense() || base.extent() != stored.extent() {
                return Ok(None);
            }
            route.expect_summaries(&base);
            stored = stored.selected_by(self.filter(&base, call.filter).await?);
        }
        stored.filter(&conditions, self.resources).await.map(Some)
    }

    /// The member or view called `name`.
    fn source<'b>(self, name: &'b str) -> BoxFuture<'b, Result<Relation>>
    where
        'a: 'b,
    {
        Box::pin(async move {
            match self.group.view(name) {
                Ok(view) => {
                    self.view(view, Call::default()).await.context(|| format!("in view '{name}'"))
                }
                Err(_) => self.table(self.group.member(name)?, "member", "scan").await,
            }
        })
    }

    pub(super) async fn table(
        self,
        pin: &Member,
        title: &'static str,
        kind: &'static str,
    ) -> Result<Relation> {
        let (dataset, access) =
            (self.group.pinned(pin).boxed().await?, &self.group.context().access);
        let reader = Reader::open(&pin.name, dataset, access.clone()).boxed().await?;
        let table = Relation::of_table(reader, Some(folder(self.group)), title, kind);
        super::summaries::expect(self.group, &table);
        Ok(table)
    }

    async fn filter(self, relation: &Relation, sql: Option<&str>) -> Result<Relation> {
        let conditions =
            conditions(sql).context(|| format!("in the filter on {}", relation.label()))?;
        relation.filter(&conditions, self.resources).boxed().await
    }

    fn route<'b>(self, route: &'b Route, call: Call<'b>) -> BoxFuture<'b, Result<Relation>>
    where
        'a: 'b,
    {
        Box::pin(async move {
            // The members open side by side, and the group keeps them.
            let open = |link: &Link| {
                let (group, name) = (self.group.clone(), link.relationship.right.clone());
                spawned(async move { drop(group.dataset(&name).await) }.boxed())
            };
            let _opening: Vec<_> = route.links.iter().map(open).collect();
            let base = match call.rows {
                Some(rows) => rows.relation(self.group.context()).await?,
                None => self.source(&route.base).await?,
            };
            route.expect_summaries(&base);
            let base = self.filter(&base, route.filter.as_deref()).await?;
            let joins = self.joins(&base, route).await?;
            let base = match self.filter(&base, call.filter).await {
                Err(error)
                    if !joins.is_empty() && matches!(error.root(), Error::NotFound { .. }) =>
                {
                    return Err(error).context(|| "only 'result_filter' sees the joins' columns");
                }
                filtered => filtered?,
            };
            let joined = match &route.resample {
                Some(options) => base.resampled(options, self.resources).boxed().await?,
                None => base.joined(joins),
            };
            let joined = match &route.view {
                Some(name) => joined.titled("view", name),
                None if route.links.is_empty() => joined,
                None => joined.titled("the join of", base.name()),
            };
            self.shaped(&joined, base.columns().len(), route, call).await
        })
    }

    async fn joins(self, base: &Relation, route: &Route) -> Result<Vec<Join>> {
        let mut joins: Vec<Join> = Vec::new();
        let mut owners: HashMap<String, String> =
            base.columns().iter().map(|column| (column.name().into(), base.label())).collect();
        for link in &route.links {
            let Relationship { right, options, .. } = &link.relationship;
            let right =
                self.filter(&self.source(right).await?, options.right_filter.as_deref()).await?;
            // A right row is looked at more than once, and must count each time or never.
            options.right_filter.iter().try_for_each(|sql| check_deterministic(sql))?;
            let earlier = link.via.map(|at| &joins[at]);
            if let Some(earlier) = earlier.filter(|earlier| !earlier.has_one_match()) {
                let problem = format!(
                    "is joined to '{}', which has 'offsets', 'steps', 'skip_nulls', lists or aggregates and so no single row",
                    earlier.name
                );
                return Err(Error::invalid(right.label(), problem, "join it to the base"));
            }
            let (left, definition) = (earlier.map_or(base, Join::right), link.definition());
            let join = match &options.clock {
                None => Join::bind(left, &right, &definition)?,
                Some(name) => {
                    let table = self.source(name).await.context(|| "in 'clock'")?;
                    let clock =
                        Clock::bind(&right, &table, &definition, self.resources).boxed().await?;
                    let moved =
                        Definition { options: &clock.options, clock: Some(&clock), ..definition };
                    Join::bind(left, &clock.right, &moved)?
                }
            };
            for name in join.columns().iter().map(|column| column.name()) {
                if let Some(owner) = owners.insert(name.into(), right.label()) {
                    let object = format!("a column of {}", right.label());
                    let problem = format!("would be called '{name}', like a column from {owner}");
                    let has_items = link.window.is_some() || link.columns.is_some();
                    let remedy =
                        if has_items { "name it with AS" } else { "choose another 'prefix'" };
                    return Err(Error::invalid(object, problem, remedy));
                }
            }
            joins.push(join);
        }
        Ok(joins)
    }

    /// `joined`, whose first `own` columns are the base's, with the result filters and the columns
    /// of `route` and `call`.
    async fn shaped(
        self,
        joined: &Relation,
        own: usize,
        route: &Route,
        call: Call<'_>,
    ) -> Result<Relation> {
        let mut early = conditions(route.result_filter.as_deref())?;
        let mut late = conditions(call.result_filter)?;
        if route.columns.is_empty() {
            early.append(&mut late);
            return joined.filter(&early, self.resources).boxed().await;
        }
        let own = if call.rows.is_some() && route.resample.is_none() { Some(own) } else { None };
        let outputs = outputs(joined, &route.columns, own).context(|| "in 'columns'")?;

        // A call's names are first of all those that it sees. Other names are the joins' columns,
        // or else ones that 'columns' gives.
        let result = joined.project(outputs.clone());
        early.extend(late.extract_if(.., |sql| !binds(sql, &result)));
        let mut wide = joined.clone();
        if !early.iter().all(|sql| binds(sql, joined)) {
            let added =
                outputs.iter().filter(|it| joined.input(it.column.name()).is_err()).cloned();
            wide = joined.project(Output::all(joined).into_iter().chain(added).collect());
        }
        let result = wide.filter(&early, self.resources).boxed().await?.project(outputs);
        result.filter(&late, self.resources).boxed().await
    }
}

/// The columns that `items` choose of `joined`. If its first `own` columns are the caller's, those
/// are kept, and the items that need a column which the caller's rows lack are not.
fn outputs(joined: &Relation, items: &[String], own: Option<usize>) -> Result<Vec<Output>> {
    let mut outputs: Vec<Output> = Vec::new();
    let has = |all: &[Output], name: &str| all.iter().any(|it| it.column.name() == name);
    for item in items {
        let output = match Output::item(joined, item, "") {
            Err(error) if own.is_some() && matches!(error.root(), Error::NotFound { .. }) => {
                tracing::info!("the column {item} is left out: {error}");
                continue;
            }
            output => output?,
        };
        if has(&outputs, output.column.name()) {
            let object = format!("column '{}'", output.column.name());
            return Err(Error::invalid(object, "is given twice", "name one of them with AS"));
        }
        outputs.push(output);
    }
    for path in (0..own.unwrap_or(0)).map(ColumnPath::whole) {
        let (index, output) = (path.index, Output::of(joined, path));
        let replaces = |it: &Output| it.reads(index) && it.column.name() == output.column.name();
        if outputs.iter().any(|it| it.path() == output.path() || replaces(it)) {
            continue;
        }
        if has(&outputs, output.column.name()) {
            let object = format!("column '{}' of the given rows", output.column.name());
            return Err(Error::invalid(
                object,
                "is named like one that the view makes",
                "rename it",
            ));
        }
        outputs.push(output);
    }
    Ok(outputs)
}

/// The parts of a condition, if there is one, that must all be true.
fn conditions(sql: Option<&str>) -> Result<Vec<String>> {
    Ok(sql.map(conjuncts).transpose()?.unwrap_or_default())
}

fn binds(sql: &str, relation: &Relation) -> bool {
    Expression::bind_condition(sql, relation.schema(), "").is_ok()
}

/// Where `group` keeps its summaries.
pub(super) fn folder(group: &LanceGroup) -> Folder {
    let (store, path) = group.folder();
    Folder { store, path }
}

/// Checks that a relationship's sides and columns exist and can be compared.
pub(crate) async fn check_relationship(group: &LanceGroup, it: &Relationship) -> Result<()> {
    let checked = async {
        group.source(&it.left)?;
        group.source(&it.right)?;
        if it.is_join() {
            // Its columns get their names in a view, which may choose another prefix.
            let mut route = Route::relationship(it)?;
            route.links[0].columns = Some(Vec::new());
            Planner::checking(group).plan(&route, Call::default()).await?;
        }
        Result::<_>::Ok(())
    };
    checked.await.context(|| format!("relationship '{}'", it.name))
}

/// Checks that a view can be planned.
pub(crate) async fn check_view(group: &LanceGroup, view: &View) -> Result<()> {
    let route = Route::view(group, view)?;
    let checked = async {
        Planner::checking(group).plan(&route, Call::default()).await?;
        let items = route.links.iter().flat_map(|link| link.columns.iter().flatten());
        // An item without an alias is a name.
        let items = items.chain(&route.columns).filter_map(|item| select_item(item).ok());
        let computed = items.filter_map(|(sql, alias)| alias.map(|_| sql));
        let conditions = route.filter.iter().chain(&route.result_filter).cloned();
        conditions.chain(computed).try_for_each(|sql| check_deterministic(&sql))
    };
    checked.await.context(|| format!("view '{}'", view.name))
}
