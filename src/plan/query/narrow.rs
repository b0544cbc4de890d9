//! Pushes an engine's conditions down to a plan's base, where that cannot change the result.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::plan::{Bound, Plan, summarized};
use crate::Result;
use crate::exec::filter::{Condition, Filter};

impl Plan {
    /// A plan with the same columns that need not give the rows for which one of `conditions` is
    /// not true. It may still give some, so the caller applies the conditions too.
    ///
    /// What they say of the base's columns prunes the base like a filter, and so the joined members
    /// as well. What they say of other columns is ignored, so no match changes. They replace the
    /// conditions of an earlier call.
    pub fn narrowed<'a>(&'a self, conditions: &'a [Condition]) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let on_base =
                |condition: &Condition| condition.only_on(&|name| self.bound.is_base_column(name));
            let conditions: Vec<_> =
                conditions.iter().map(on_base).filter(Condition::has_columns).collect();
            let Bound { group, base, filter, joins, schema, outputs, .. } = &*self.bound;
            if conditions.is_empty() || filter.as_ref().is_some_and(Filter::is_on_another) {
                return Ok(self.clone());
            }
            let sql = filter.as_ref().and_then(|filter| filter.sql.as_deref());
            let summarized = summarized(group, base, joins);
            let filter =
                Filter::bind_with(sql, &conditions, group, base, &summarized).boxed().await?;
            let bound = Bound {
                group: group.clone(),
                base: base.clone(),
                filter: Some(filter),
                joins: joins.clone(),
                schema: schema.clone(),
                outputs: outputs.clone(),
                resampled: None,
            };
            let plan = Self { bound: Arc::new(bound), grain: self.grain, part: None };
            Ok(self.part.as_deref().map_or_else(|| plan.clone(), |part| plan.within(part)))
        })
    }
}

impl Bound {
    /// Whether output column `name` is the base's column of that name, unchanged, and leaving out a
    /// base row takes away its own output rows and changes no others.
    fn is_base_column(&self, name: &str) -> bool {
        self.schema.index_of(name).is_ok_and(|at| {
            let output = &self.outputs[at];
            self.resampled.is_none() && output.source == 0 && output.column.field.name() == name
        })
    }
}
