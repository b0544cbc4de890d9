//! Hands conditions down the tree to its leaf, where they rule out rows before any is read.
//!
//! They only ever go to the left side of a join, so no match changes.

use futures::future::BoxFuture;

use super::Relation;
use super::filter::{Condition, Predicate};
use super::relation::Node;
use crate::{Resources, Result};

impl Relation {
    /// A relation with the same columns and positions, which need not have the rows for which one
    /// of `conditions` is not true. If `tests_rows`, the leaf's rows are tested one by one too.
    pub async fn narrowed(
        &self,
        conditions: &[Condition],
        tests_rows: bool,
        resources: Resources,
    ) -> Result<Self> {
        self.narrowed_by(Predicate::implied_by(conditions, self), tests_rows, resources).await
    }

    pub(super) fn narrowed_by(
        &self,
        mut predicates: Vec<Predicate>,
        tests_rows: bool,
        resources: Resources,
    ) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let candidates = match self.node() {
                _ if predicates.is_empty() => return Ok(self.clone()),
                Node::Table(table) => table.prune(&predicates).await?,
                Node::Grid(grid) => grid.prune(&predicates)?,
                Node::Rows(_) => None,
                Node::Operator(input, operator) => {
                    let mut below = operator.implied(&predicates, resources).await?;
                    let source = |column: &_| operator.source(column);
                    below.extend(predicates.iter().filter_map(|it| it.moved(&source)));
                    // A row that is left out here need not be matched.
                    let tests_rows = tests_rows || !operator.joins().is_empty();
                    let input = input.narrowed_by(below, tests_rows, resources).await?;
                    return Ok(self.with_node(Node::Operator(input, operator.clone())));
                }
            };
            predicates.retain(|predicate| tests_rows && predicate.is_cheap());
            Ok(self.pruned(candidates, predicates))
        })
    }
}
