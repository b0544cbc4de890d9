//! A node of the plan tree: rows that have positions, and columns that can be had at any of them.
//!
//! An operator keeps the positions of its input, so a position means the same row all the way down
//! to a leaf. A filter or an inner join leaves some positions without a row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_empty_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::future::{BoxFuture, try_join_all};
use lance_temporal::gather::distinct;

use super::column::Column;
use super::explain::Counters;
use super::filter::Predicate;
use super::join::Join;
use super::leaf::{Grid, Table, memory};
use super::positions::{Positions, intersect};
use super::task::{Demand, Sizes, Step, Task};
use super::{Attribute, ColumnPath};
use crate::{Error, Resources, Result};

/// It never changes, and is cheap to clone.
#[derive(Clone)]
pub(crate) struct Relation(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    /// What it is to the user, such as "member", and its name.
    title: (&'static str, String),
    columns: Arc<[Attribute]>,
    schema: SchemaRef,
    node: Node,
    counters: Arc<Counters>,
}

#[derive(Clone)]
pub(super) enum Node {
    /// A pinned dataset.
    Table(Arc<Table>),
    /// The caller's own rows.
    Rows(RecordBatch),
    /// The ticks of a resampling.
    Grid(Arc<Grid>),
    Operator(Relation, Arc<dyn Operator>),
}

/// Some rows of a relation.
#[derive(Clone)]
pub(crate) struct Chunk {
    /// Ordered and distinct.
    pub positions: Positions,
    /// The columns that were asked for.
    pub columns: Vec<Column>,
}

impl Chunk {
    /// Only the rows at `indices`, which are ordered and distinct.
    pub fn take(self, indices: &UInt32Array) -> Self {
        if indices.len() == self.positions.len() {
            return self;
        }
        let columns = self.columns.iter().map(|column| column.take(indices)).collect();
        Self { positions: self.positions.take(indices), columns }
    }
}

/// What a node does with the rows of its input.
#[async_trait]
pub(super) trait Operator: Send + Sync {
    /// The input's column that has the same values as `column`, if there is one.
    fn source(&self, column: &ColumnPath) -> Option<ColumnPath>;

    /// The `wanted` columns of those of `rows` that it has. Without any row, it need give none.
    async fn scan(
        &self,
        input: &Relation,
        task: &Task,
        rows: Positions,
        wanted: &[ColumnPath],
    ) -> Step<Chunk>;

    /// What [`Self::scan`] takes. If `is_settled`, narrow columns are then read for the whole chunk.
    async fn demand(
        &self,
        input: &Relation,
        wanted: &[ColumnPath],
        is_settled: bool,
        threads: u64,
    ) -> Result<Demand>;

    /// Its kind and its details in a plan's explanation, unless its joins say all.
    fn explain(&self) -> Option<(&'static str, String)>;

    /// Whether it can leave out a row of its input.
    fn drops_rows(&self) -> bool {
        false
    }

    /// Ordered ranges outside which it has no row, if it knows any.
    fn candidates(&self) -> Option<&[Range<u64>]> {
        None
    }

    fn joins(&self) -> &[Join] {
        &[]
    }

    /// What `predicates` on its own columns imply for its input, beyond those that have a source.
    async fn implied(&self, _: &[Predicate], _: Resources) -> Result<Vec<Predicate>> {
        Ok(Vec::new())
    }
}

impl Relation {
    pub(super) fn new(title: (&'static str, String), columns: Vec<Attribute>, node: Node) -> Self {
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        let (schema, counters) = (Arc::new(Schema::new(fields)), Arc::default());
        Self(Arc::new(Inner { title, columns: columns.into(), schema, node, counters }))
    }

    /// `operator` over this relation, with the same name. Without `columns` it has the same too.
    pub(super) fn under(
        &self,
        operator: impl Operator + 'static,
        columns: Option<Vec<Attribute>>,
    ) -> Self {
        let node = Node::Operator(self.clone(), Arc::new(operator));
        match columns {
            Some(columns) => Self::new(self.0.title.clone(), columns, node),
            None => {
                Self(Arc::new(Inner { node, counters: Arc::default(), ..Inner::clone(&self.0) }))
            }
        }
    }

    /// This relation with `node` in place of its own, which gives the same columns.
    pub(super) fn with_node(&self, node: Node) -> Self {
        Self(Arc::new(Inner { node, ..Inner::clone(&self.0) }))
    }

    /// This relation as the `kind` of thing, such as a view, that is called `name`.
    pub fn titled(&self, kind: &'static str, name: &str) -> Self {
        Self(Arc::new(Inner { title: (kind, name.to_string()), ..Inner::clone(&self.0) }))
    }

    pub fn name(&self) -> &str {
        &self.0.title.1
    }

    /// How errors name it.
    pub fn label(&self) -> String {
        format!("{} '{}'", self.0.title.0, self.0.title.1)
    }

    pub fn columns(&self) -> &[Attribute] {
        &self.0.columns
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    pub(super) fn node(&self) -> &Node {
        &self.0.node
    }

    pub(super) fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// Its input and its operator, unless it is a leaf.
    pub(super) fn operator(&self) -> Option<(&Self, &dyn Operator)> {
        match self.node() {
            Node::Operator(input, operator) => Some((input, &**operator)),
            _ => None,
        }
    }

    /// The operators from this one down to the leaf.
    fn operators(&self) -> impl Iterator<Item = &dyn Operator> {
        std::iter::successors(self.operator(), |(input, _)| input.operator()).map(|(_, it)| it)
    }

    /// The joins whose left side has this relation's positions.
    pub fn joins(&self) -> impl Iterator<Item = &Join> {
        self.operators().flat_map(|operator| operator.joins())
    }

    /// The number of positions.
    pub fn extent(&self) -> u64 {
        match self.node() {
            Node::Table(table) => table.reader().rows(),
            Node::Rows(batch) => batch.num_rows() as u64,
            Node::Grid(grid) => grid.rows(),
            Node::Operator(input, _) => input.extent(),
        }
    }

    /// Whether every position has a row.
    pub fn is_dense(&self) -> bool {
        !self.operators().any(|operator| operator.drops_rows())
    }

    /// Ordered ranges outside which it has no row.
    pub fn candidates(&self) -> Vec<Range<u64>> {
        let all = Vec::from_iter(Some(0..self.extent()).filter(|all| !all.is_empty()));
        let known = self.operators().filter_map(|operator| operator.candidates());
        known.fold(all, |all, known| intersect(&all, known))
    }

    /// Its input, and the columns there that have the values of all of `columns`.
    fn passed_on(&self, columns: &[ColumnPath]) -> Option<(&Self, Vec<ColumnPath>)> {
        let (input, operator) = self.operator()?;
        Some((input, columns.iter().map(|it| operator.source(it)).collect::<Option<_>>()?))
    }

    /// Its leaf, and the columns there that have the values of all of `columns`.
    pub fn trace(&self, columns: &[ColumnPath]) -> Option<(&Self, Vec<ColumnPath>)> {
        let mut traced = (self, columns.to_vec());
        while traced.0.operator().is_some() {
            traced = traced.0.passed_on(&traced.1)?;
        }
        Some(traced)
    }

    /// Like [`Self::trace`], where the leaf is a dataset.
    pub fn trace_to_table(&self, columns: &[ColumnPath]) -> Option<(&Arc<Table>, Vec<ColumnPath>)> {
        let (leaf, columns) = self.trace(columns)?;
        let Node::Table(table) = leaf.node() else { return None };
        Some((table, columns))
    }

    /// The `wanted` columns of those of `rows`, which are ordered and distinct, that it has.
    pub fn scan<'a>(
        &'a self,
        task: &'a Task,
        rows: Positions,
        wanted: &'a [ColumnPath],
    ) -> BoxFuture<'a, Step<Chunk>> {
        Box::pin(async move {
            let _timer = self.counters().timer();
            let columns = wanted.iter().map(|path| match self.node() {
                Node::Table(table) => Ok(Column::Stored(table.column(path)?, rows.clone())),
                Node::Rows(batch) => Ok(memory::column(batch, &rows, path)),
                Node::Grid(grid) => grid.column(&rows, path.index),
                Node::Operator(..) => Err(Error::Internal("an operator has no columns".into())),
            });
            let mut chunk = match self.operator() {
                Some((input, operator)) => operator.scan(input, task, rows.clone(), wanted).await?,
                None => Chunk { columns: columns.collect::<Result<_>>()?, positions: rows.clone() },
            };
            if chunk.positions.len() == 0 {
                let empty = |path| new_empty_array(self.attribute(path).field.data_type());
                chunk.columns = wanted.iter().map(empty).map(Column::Ready).collect();
            }
            self.counters().add_rows(chunk.positions.len());
            Ok(chunk)
        })
    }

    /// The `wanted` columns at `matches`, which come in any order. Each is a row that it has, or
    /// `NO_ROW`, which gives NULL. Narrow values are read now.
    pub fn fetch<'a>(
        &'a self,
        task: &'a Task,
        matches: &'a ScalarBuffer<u64>,
        wanted: &'a [ColumnPath],
    ) -> BoxFuture<'a, Step<Vec<Column>>> {
        Box::pin(async move {
            if wanted.is_empty() {
                return Ok(Vec::new());
            }
            if let Some((input, wanted)) = self.passed_on(wanted) {
                return input.fetch(task, matches, &wanted).await;
            }
            if let Node::Table(table) = self.node() {
                return Ok(table.fetch(matches, wanted, task.workers).await?);
            }
            let (rows, order) = distinct(matches);
            let expected = rows.len();
            let chunk = self.scan(task, Positions::listed(rows.into()), wanted).await?;
            if chunk.positions.len() != expected {
                Err(Error::Internal(format!("{} lost a row that was matched", self.label())))?;
            }
            let settled: Vec<_> =
                chunk.columns.into_iter().map(|column| column.settled(task.workers)).collect();
            let columns = try_join_all(settled).await?;
            Ok(match order {
                Some(order) => columns.iter().map(|column| column.take(&order)).collect(),
                None => columns,
            })
        })
    }

    /// What [`Self::scan`] takes for each row, or [`Self::fetch`] if `is_settled`.
    pub fn demand<'a>(
        &'a self,
        wanted: &'a [ColumnPath],
        is_settled: bool,
        threads: u64,
    ) -> BoxFuture<'a, Result<Demand>> {
        Box::pin(async move {
            if is_settled && let Some((input, wanted)) = self.passed_on(wanted) {
                return input.demand(&wanted, true, threads).await;
            }
            match self.node() {
                Node::Operator(input, it) => it.demand(input, wanted, is_settled, threads).await,
                Node::Table(table) if is_settled => table.demand(wanted).await,
                Node::Table(_) => Ok(Demand::default()),
                Node::Rows(_) | Node::Grid(_) => {
                    let held = (size_of::<u64>() * wanted.len()) as u64;
                    Ok(Demand { held, ..Demand::default() })
                }
            }
        })
    }

    /// Fails if any join under it is invalid for its rows, whichever columns are asked for.
    pub fn check<'a>(&'a self, sizes: &'a Sizes) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for join in self.joins().collect::<Vec<_>>() {
                join.check(sizes).await?;
            }
            Ok(())
        })
    }
}
