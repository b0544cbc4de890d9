//! The trees of a plan: the one of its group, or one for each part of a union.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;

use super::many::GroupPlan;
use crate::exec::column::Form;
use crate::exec::execution::Branches;
use crate::exec::filter::Condition;
use crate::exec::positions::intersect;
use crate::exec::scheduler::Scheduler;
use crate::exec::task::Sizes;
use crate::exec::{ColumnPath, Relation};
use crate::store::read::count;
use crate::{Error, Resources, Result};

#[derive(Clone)]
pub(super) struct Branch {
    /// Where its positions begin among the plan's.
    pub start: u64,
    /// Its own positions that may have a row.
    candidates: Arc<[Range<u64>]>,
    /// Whether they all have one.
    pub is_dense: bool,
    tree: Tree,
}

#[derive(Clone)]
enum Tree {
    /// As it was planned, and as an engine's conditions have narrowed it.
    Sole { whole: Relation, narrowed: Relation },
    /// One of many groups, which is opened and narrowed when its turn comes.
    Group(Arc<GroupPlan>, Arc<[Condition]>),
}

impl Branch {
    pub fn of(tree: Relation) -> Self {
        Self::narrowed(tree.clone(), tree)
    }

    pub fn narrowed(whole: Relation, narrowed: Relation) -> Self {
        let (candidates, is_dense) = (narrowed.candidates().into(), narrowed.is_dense());
        Self { start: 0, candidates, is_dense, tree: Tree::Sole { whole, narrowed } }
    }

    /// The `rows` of `tree`, which it all has, as a branch whose positions begin at `start`.
    pub fn of_rows(tree: Relation, rows: Vec<Range<u64>>, start: u64) -> Self {
        Self { start, candidates: rows.into(), is_dense: true, ..Self::of(tree) }
    }

    /// The branch of `group`, whose positions begin at `start`.
    pub fn of_group(group: GroupPlan, start: u64) -> Self {
        let (candidates, is_dense) = (group.candidates.clone(), group.is_dense);
        Self { start, candidates, is_dense, tree: Tree::Group(Arc::new(group), Arc::new([])) }
    }

    /// This branch of a group under `conditions`, unless they rule out the group.
    pub fn under(&self, conditions: &Arc<[Condition]>) -> Option<Self> {
        let Tree::Group(group, _) = &self.tree else { return Some(self.clone()) };
        group.may_meet(conditions).then(|| Self {
            is_dense: group.is_dense && conditions.is_empty(),
            tree: Tree::Group(group.clone(), conditions.clone()),
            ..self.clone()
        })
    }

    /// Its tree as it was planned, unless it is one of many.
    pub fn whole(&self) -> Option<&Relation> {
        match &self.tree {
            Tree::Sole { whole, .. } => Some(whole),
            Tree::Group(..) => None,
        }
    }

    /// Its group and the conditions on that, if it is one of many.
    pub fn group(&self) -> Option<(&GroupPlan, &[Condition])> {
        match &self.tree {
            Tree::Sole { .. } => None,
            Tree::Group(group, conditions) => Some((group, conditions)),
        }
    }

    pub fn describe(&self) -> String {
        match &self.tree {
            Tree::Sole { whole, .. } => whole.describe(),
            Tree::Group(group, _) => format!("{}@v{}", group.name, group.version),
        }
    }

    /// Its candidates among the plan's positions.
    pub fn candidates(&self) -> impl Iterator<Item = Range<u64>> {
        self.candidates.iter().map(|rows| self.start + rows.start..self.start + rows.end)
    }

    /// Its own candidates that are in `part` of the plan, or all of them.
    pub fn rows_in(&self, part: Option<&[Range<u64>]>) -> Vec<Range<u64>> {
        let Some(part) = part else { return self.candidates.to_vec() };
        let rows = intersect(&self.candidates().collect::<Vec<_>>(), part).into_iter();
        rows.map(|rows| rows.start - self.start..rows.end - self.start).collect()
    }
}

/// What one execution of a plan reads.
pub(super) struct Runs {
    /// Each with its own positions that are read.
    pub branches: Vec<(Branch, Vec<Range<u64>>)>,
    /// All columns of the plan.
    pub schema: SchemaRef,
    pub wanted: Vec<ColumnPath>,
    /// What each branch that is being read may use.
    pub resources: Resources,
    pub grain: Option<u64>,
    pub is_part: bool,
}

impl Branches for Runs {
    fn count(&self) -> usize {
        self.branches.len()
    }

    fn rows(&self, branch: usize) -> u64 {
        count(&self.branches[branch].1)
    }

    fn start(&self, branch: usize) -> BoxFuture<'_, Result<Scheduler>> {
        Box::pin(async move {
            let (branch, rows) = &self.branches[branch];
            let tree = match &branch.tree {
                Tree::Sole { narrowed, .. } => narrowed.clone(),
                Tree::Group(group, conditions) => {
                    let (group, conditions) = (group.clone(), conditions.clone());
                    group.open(self.schema.clone(), conditions).await?
                }
            };
            let rows = intersect(rows, &tree.candidates());
            let sizes = Sizes { is_part: self.is_part, ..Sizes::new(self.resources, self.grain) };
            Scheduler::start(&tree, &rows, self.wanted.clone(), Form::Output, sizes).await
        })
    }

    fn blame(&self, branch: usize, error: Error) -> Error {
        match self.branches[branch].0.group() {
            Some((group, _)) => {
                Error::Context { context: format!("in group '{}'", group.uri), cause: error.into() }
            }
            None => error,
        }
    }
}
