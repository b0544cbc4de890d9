//! Reading a group: a [`Query`] names rows, a [`Plan`] knows their columns, and an [`Execution`]
//! streams them.
//!
//! Every query is a base member and a chain of joins, which a scan has none of. The base is cut
//! into blocks, blocks are matched in chunks (`chunk`), and a chunk's rows are put together batch by
//! batch (`emit`). `execution` chooses the size of chunks and shares them between threads.

mod chunk;
mod derive;
mod emit;
mod execution;
mod interpolation;
mod join;
mod narrow;
mod operator;
mod part;
mod plan;
mod report;
mod resample;
mod route;
mod sieve;
mod stored;
mod window;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;

pub use execution::{Cursor, Execution};
pub use plan::Plan;
pub use report::Report;
pub(crate) use stored::{plan_live, relationships_of};

use crate::base::options::{JoinOptions, ResampleOptions, WindowOptions};
use crate::store::read::{EventColumns, Reader};
use crate::{LanceGroup, Relationship, Result, ResultExt, View};
use route::Route;

/// An as-of join of two members.
///
/// `relationship` alone is enough, and so are `left` and `right`. `options` override those of the
/// relationship that links the two, or stand alone if none does.
#[derive(Clone, Debug, Default)]
pub struct JoinRequest {
    pub left: Option<String>,
    pub right: Option<String>,
    pub relationship: Option<String>,
    pub options: JoinOptions,
}

#[derive(Clone, Debug)]
enum Source {
    Member(String),
    View(String),
    Join(Box<JoinRequest>),
    Aligned(Box<View>),
    Resampled(String, Box<ResampleOptions>),
    Window(Box<(JoinRequest, WindowOptions)>),
}

/// Rows of one group version, not yet checked or read.
#[derive(Clone, Debug)]
pub struct Query {
    group: LanceGroup,
    source: Source,
    filter: Option<String>,
}

impl Query {
    /// Keeps the base rows for which the SQL condition is true. It replaces an earlier filter.
    pub fn filter(mut self, sql: &str) -> Self {
        self.filter = Some(sql.to_string());
        self
    }

    /// Opens the members and checks names and types. Reads no rows, except that a resampling
    /// without a stored summary reads keys and times to find its ticks.
    pub fn plan(&self) -> BoxFuture<'_, Result<Plan>> {
        Box::pin(async move {
            let group = &self.group;
            if let Some(plan) = stored::plan(self).await? {
                return Ok(plan);
            }
            let route = match &self.source {
                Source::Member(name) => Route::member(group, name)?,
                Source::View(name) => Route::view(group, group.view(name)?)?,
                Source::Join(request) => Route::join(group, request)?,
                Source::Aligned(view) => Route::view(group, view)?,
                Source::Resampled(member, options) => Route::resample(group, member, options)?,
                Source::Window(window) => {
                    Route::join(group, &window.0)?.windowed(&window.0.options, &window.1)?
                }
            };
            Plan::bind(group, &route, self.filter.as_deref()).await
        })
    }
}

/// Builds a view that is not stored in the group.
#[derive(Clone, Debug)]
pub struct Align {
    group: LanceGroup,
    view: View,
}

impl Align {
    /// The member that gives one output row for each of its rows.
    pub fn base(mut self, member: &str) -> Self {
        self.view.base = member.to_string();
        self
    }

    /// Joins one more member.
    pub fn with(mut self, member: &str) -> Self {
        self.view.include.push(member.to_string());
        self
    }

    /// Names a relationship to join by, which is needed where several link the same members.
    pub fn relationship(mut self, name: &str) -> Self {
        self.view.relationships.push(name.to_string());
        self
    }

    /// Overrides the options of every relationship.
    pub fn options(mut self, options: JoinOptions) -> Self {
        self.view.options = options;
        self
    }

    /// The alignment as a query, which can be filtered.
    pub fn query(self) -> Query {
        self.group.query(Source::Aligned(Box::new(self.view)))
    }

    /// Plans the alignment.
    pub async fn build(self) -> Result<Plan> {
        self.query().plan().await
    }
}

impl LanceGroup {
    /// A member's rows at its pin.
    pub fn scan(&self, member: &str) -> Query {
        self.query(Source::Member(member.to_string()))
    }

    /// A stored view's rows.
    pub fn read_view(&self, view: &str) -> Query {
        self.query(Source::View(view.to_string()))
    }

    /// The rows of an as-of join.
    pub fn asof_join(&self, request: JoinRequest) -> Query {
        self.query(Source::Join(Box::new(request)))
    }

    /// A member's rows on a regular grid of times. A filter chooses the rows that are resampled.
    pub fn resample(&self, member: &str, options: ResampleOptions) -> Query {
        self.query(Source::Resampled(member.to_string(), Box::new(options)))
    }

    /// Each left row, with aggregates of the right rows in a window around its time.
    pub fn window(&self, request: JoinRequest, options: WindowOptions) -> Query {
        self.query(Source::Window(Box::new((request, options))))
    }

    /// Starts an alignment of members by the group's relationships.
    ///
    /// ```no_run
    /// # async fn example() -> lance_group::Result<()> {
    /// let group = lance_group::LanceGroup::open("runs/run_001").await?;
    /// let aligned = group.align().base("camera").with("imu").build().await?;
    /// let batches = aligned.collect().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn align(&self) -> Align {
        Align { group: self.clone(), view: View::new("aligned") }
    }

    fn query(&self, source: Source) -> Query {
        Query { group: self.clone(), source, filter: None }
    }
}

/// Checks that a relationship's members and columns exist and can be compared.
pub(crate) async fn check_relationship(
    group: &LanceGroup,
    relationship: &Relationship,
) -> Result<()> {
    let checked = async {
        group.member(&relationship.left)?;
        group.member(&relationship.right)?;
        if route::is_join(relationship) {
            plan::bind_joins(group, &Route::relationship(relationship)?).await?;
        }
        Result::<_>::Ok(())
    };
    checked.await.context(|| format!("relationship '{}'", relationship.name))
}

/// Checks that a view can be planned.
pub(crate) async fn check_view(group: &LanceGroup, view: &View) -> Result<()> {
    let route = Route::view(group, view)?;
    plan::Bound::new(group, &route).await.map(drop).context(|| format!("view '{}'", view.name))
}

/// Both sides of each stored as-of join that is new since `previous`, or has a new pin.
pub(crate) async fn changed_sides(
    group: &LanceGroup,
    previous: Option<&LanceGroup>,
) -> Vec<(Arc<Reader>, EventColumns)> {
    let same = |name: &str| {
        previous.is_some_and(|old| old.manifest().get(name) == group.manifest().get(name))
    };
    let mut routes = Vec::new();
    for relationship in group.relationships() {
        if !(same(&relationship.name) && same(&relationship.left) && same(&relationship.right)) {
            routes.extend(Route::relationship(relationship));
        }
    }
    // A view's own options can name other columns than its relationships do.
    for view in group.views().filter(|view| {
        view.options != JoinOptions::default() || view.kind == View::TEMPORAL_RESAMPLE
    }) {
        if !(same(&view.name) && view.member_names().all(same)) {
            routes.extend(Route::view(group, view));
        }
    }

    let (mut sides, mut seen) = (Vec::new(), HashSet::new());
    for route in routes {
        let Ok((_, joins)) = plan::bind_joins(group, &route).await else { continue };
        for (reader, columns) in joins.iter().flat_map(|join| join.sides()) {
            if seen.insert((reader.name().to_string(), columns.field_ids())) {
                sides.push((reader.clone(), columns.clone()));
            }
        }
    }
    sides
}
