//! A query: some rows of a group by their names, before anything is opened or checked.

use futures::future::BoxFuture;

use super::route::Route;
use super::tree::{Call, Planner};
use super::{OwnRows, Plan};
use crate::base::options::{JoinOptions, ResampleOptions, TransformOptions, Value, WindowOptions};
use crate::exec::Relation;
use crate::model::entry::JoinEntry;
use crate::{LanceGroup, Result, View};

/// An as-of join of two members or views.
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
pub(super) enum Source {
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
    pub(super) group: LanceGroup,
    pub(super) source: Source,
    filter: Option<String>,
    result_filter: Option<String>,
    rows: Option<OwnRows>,
}

impl Query {
    /// Keeps the base rows for which the SQL condition is true. It replaces an earlier filter.
    pub fn filter(mut self, sql: &str) -> Self {
        self.filter = Some(sql.to_string());
        self
    }

    /// Keeps the rows for which the SQL condition is true after the joins, so it can name any
    /// column. It replaces an earlier one.
    pub fn result_filter(mut self, sql: &str) -> Self {
        self.result_filter = Some(sql.to_string());
        self
    }

    /// Puts `rows` in the place of the base. They need its key and time columns, and keep their
    /// other columns and their order.
    pub fn rows(mut self, rows: impl Into<OwnRows>) -> Self {
        self.rows = Some(rows.into());
        self
    }

    /// Opens the members and checks names and types. Reads no rows, except what it takes to find a
    /// resampling's ticks without a stored summary, and the keys that a filter on a lookup leaves.
    pub fn plan(&self) -> BoxFuture<'_, Result<Plan>> {
        Box::pin(async move { Ok(Plan::of(self.tree(true).await?, self.group.storage())) })
    }

    /// Its tree, in which fresh stored copies stand in for their views if it `uses_copies`.
    pub(super) fn tree(&self, uses_copies: bool) -> BoxFuture<'_, Result<Relation>> {
        Box::pin(async move {
            let (group, planner) =
                (&self.group, Planner::new(&self.group).with_copies(uses_copies));
            let route = match &self.source {
                Source::View(name) => return planner.view(group.view(name)?, self.call()).await,
                Source::Member(name) => Route::of(&group.member(name)?.name),
                Source::Join(request) => Route::join(group, request, self.rows.is_some())?,
                Source::Aligned(view) => Route { view: None, ..Route::view(group, view)? },
                Source::Resampled(source, options) => Route::resample(source, options),
                Source::Window(window) => {
                    let (request, window) = &**window;
                    Route::join(group, request, self.rows.is_some())?
                        .windowed(&request.options, window)?
                }
            };
            planner.plan(&route, self.call()).await
        })
    }

    pub(super) fn call(&self) -> Call<'_> {
        let (filter, result_filter) = (self.filter.as_deref(), self.result_filter.as_deref());
        Call { filter, result_filter, rows: self.rows.as_ref() }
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

    /// Sets any option of a view, such as `joins` or `columns`.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.view.set(name, &value.into())?;
        Ok(self)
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

    /// A member's or a view's rows on a regular grid of times. A filter chooses the rows that are resampled.
    pub fn resample(&self, member: &str, options: ResampleOptions) -> Query {
        self.query(Source::Resampled(member.to_string(), Box::new(options)))
    }

    /// Each left row, with aggregates of the right rows in a window around its time.
    pub fn window(&self, request: JoinRequest, options: WindowOptions) -> Query {
        self.query(Source::Window(Box::new((request, options))))
    }

    /// Each row of `base` with `translation` and `rotation`: the pose of one frame in another at its
    /// time, by the transforms in `edges`. `options` are those in [`TransformOptions::JOIN_NAMES`].
    pub fn transform(
        &self,
        base: &str,
        edges: &str,
        transform: TransformOptions,
        mut options: JoinOptions,
    ) -> Query {
        options.prefix.get_or_insert_default();
        let kind = Some(TransformOptions::TYPE.into());
        let mut view = View::aligning("transform", base, &[edges]);
        view.joins
            .insert(edges.into(), JoinEntry { kind, options, transform, ..Default::default() });
        self.query(Source::Aligned(Box::new(view)))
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
        Query { group: self.clone(), source, filter: None, result_filter: None, rows: None }
    }
}
