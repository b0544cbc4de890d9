//! Leaves out rows. It keeps the order, and holds an index for each row that passes.
//!
//! An [`Expression`] decides which rows pass. A [`Predicate`] is what an expression or an engine's
//! [`Condition`] implies in a form that summaries and indices understand, and only ever prunes.

mod condition;
mod literal;
mod predicate;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use async_trait::async_trait;

pub use condition::Condition;
pub use predicate::Comparison;
pub(crate) use predicate::Predicate;

use super::expr::Expression;
use super::positions::{Positions, intersect};
use super::relation::{Chunk, Operator};
use super::task::{Demand, Step, Task};
use super::{ColumnPath, Relation};
use crate::store::read::count;
use crate::{Error, Resources, Result, ResultExt};

/// A row's index and its position.
const ROW_BYTES: u64 = 12;

/// Something that each row is put to.
enum Test {
    Expression(Box<Expression>),
    Predicate(Predicate),
}

struct Filter {
    candidates: Option<Vec<Range<u64>>>,
    /// A relation with the same positions, of whose rows a row must be one.
    selector: Option<Relation>,
    /// Each with the columns that it reads. One sees only the rows that passed those before it.
    tests: Vec<(Test, Vec<ColumnPath>)>,
    kind: &'static str,
    detail: String,
}

impl Relation {
    /// The rows for which each of the SQL `conditions` is true. With `resources`, summaries and
    /// indices are asked where those rows can lie.
    pub async fn filter(
        &self,
        conditions: &[String],
        resources: Option<Resources>,
    ) -> Result<Self> {
        if conditions.is_empty() {
            return Ok(self.clone());
        }
        let filtered = async {
            let bind = |sql: &str| Expression::bind_condition(sql, self.schema(), &self.label());
            let each = conditions.iter().map(|sql| bind(sql)).collect::<Result<Vec<_>>>()?;
            let implied: Vec<_> = each.iter().map(Expression::implied).collect();
            // As one expression, so that a row which any of them rules out fails none of the others.
            let expression = match <[_; 1]>::try_from(each) {
                Ok([only]) => only,
                Err(_) => bind(&format!("({}\n)", conditions.join("\n) AND (")))?,
            };
            let inputs = expression.inputs().iter().map(ColumnPath::from).collect();
            let tests = vec![(Test::Expression(Box::new(expression)), inputs)];
            let input = match resources {
                Some(resources) => self.narrowed(&implied, false, resources).await?,
                None => self.clone(),
            };
            let (kind, detail) = ("filter", conditions.join(" AND "));
            let filter = Filter { candidates: None, selector: None, tests, kind, detail };
            Result::<_>::Ok(input.under(filter, None))
        };
        filtered.await.context(|| format!("in the filter on {}", self.label()))
    }

    /// The rows that have a value in `column`.
    pub(super) fn without_nulls(&self, column: &ColumnPath) -> Self {
        let has_value = Predicate::Not(Box::new(Predicate::IsNull(column.clone())));
        let tests = vec![(Test::Predicate(has_value), vec![column.clone()])];
        let detail = format!("{} IS NOT NULL", self.attribute(column).name());
        self.under(Filter { candidates: None, selector: None, tests, kind: "filter", detail }, None)
    }

    /// The rows at the positions where `selector` has one.
    pub fn selected_by(&self, selector: Self) -> Self {
        let (candidates, detail) =
            (Some(selector.candidates()), format!("by {}", selector.label()));
        let (selector, tests) = (Some(selector), Vec::new());
        self.under(Filter { candidates, selector, tests, kind: "filter", detail }, None)
    }

    /// This relation, perhaps without rows that lie outside `candidates` or fail `predicates`.
    pub(super) fn pruned(
        &self,
        candidates: Option<Vec<Range<u64>>>,
        predicates: Vec<Predicate>,
    ) -> Self {
        if candidates.is_none() && predicates.is_empty() {
            return self.clone();
        }
        let left = candidates.as_deref().map_or(self.extent(), count);
        let detail = format!("to {left} of {} rows", self.extent());
        let test = |predicate: Predicate| {
            let inputs = predicate.inputs();
            (Test::Predicate(predicate), inputs)
        };
        let tests = predicates.into_iter().map(test).collect();
        self.under(Filter { candidates, selector: None, tests, kind: "prune", detail }, None)
    }
}

impl Test {
    fn truth(
        &self,
        inputs: &[ColumnPath],
        values: &[ArrayRef],
        rows: usize,
    ) -> Result<BooleanArray> {
        match self {
            Self::Predicate(predicate) => predicate.evaluate(inputs, values),
            Self::Expression(expression) => {
                let truth = expression.evaluate(values, rows)?.as_boolean_opt().cloned();
                truth.ok_or_else(|| Error::Internal("a condition gave no booleans".into()))
            }
        }
    }
}

impl Filter {
    /// `wanted`, and then the columns that each test reads.
    fn inputs(&self, wanted: &[ColumnPath]) -> Vec<ColumnPath> {
        wanted.iter().chain(self.tests.iter().flat_map(|(_, inputs)| inputs)).cloned().collect()
    }
}

#[async_trait]
impl Operator for Filter {
    fn source(&self, column: &ColumnPath) -> Option<ColumnPath> {
        Some(column.clone())
    }

    async fn scan(
        &self,
        input: &Relation,
        task: &Task,
        mut rows: Positions,
        wanted: &[ColumnPath],
    ) -> Step<Chunk> {
        if let (Some(candidates), Positions::Ranges(ranges)) = (&self.candidates, &rows) {
            rows = Positions::of(intersect(ranges, candidates));
        }
        if let Some(selector) = &self.selector {
            rows = selector.scan(task, rows, &[]).await?.positions;
        }
        let mut chunk = input.scan(task, rows, &self.inputs(wanted)).await?;
        let mut tested = chunk.columns.split_off(wanted.len()).into_iter();

        // The indices of the rows that have passed so far, unless that is all of them.
        let mut kept: Option<UInt32Array> = None;
        for (test, inputs) in &self.tests {
            let rows = kept.as_ref().map_or(chunk.positions.len(), Array::len);
            let mut columns: Vec<_> = tested.by_ref().take(inputs.len()).collect();
            if let Some(kept) = &kept {
                columns.iter_mut().for_each(|column| *column = column.take(kept));
            }
            let (mut batches, mut passing) = (task.compared(columns, rows), Vec::new());
            while let Some((run, values)) = batches.next().await? {
                let truth = test.truth(inputs, &values, run.len());
                let truth = truth.context(|| format!("in the filter on {}", input.label()))?;
                let (truth, nulls) = truth.into_parts();
                let truth = nulls.map_or(truth.clone(), |nulls| &truth & nulls.inner());
                for (from, to) in truth.set_slices() {
                    passing.extend((run.start + from) as u32..(run.start + to) as u32);
                }
            }
            if passing.len() < rows {
                if let Some(kept) = &kept {
                    passing.iter_mut().for_each(|row| *row = kept.value(*row as usize));
                }
                kept = Some(passing.into());
            }
        }
        Ok(match kept {
            Some(kept) => chunk.take(&kept),
            None => chunk,
        })
    }

    async fn demand(
        &self,
        input: &Relation,
        wanted: &[ColumnPath],
        is_settled: bool,
        threads: u64,
    ) -> Result<Demand> {
        let mut demand = input.demand(&self.inputs(wanted), is_settled, threads).await?;
        if let Some(selector) = &self.selector {
            demand.add(selector.demand(&[], false, threads).await?, 1);
        }
        demand.held += ROW_BYTES;
        Ok(demand)
    }

    fn explain(&self) -> Option<(&'static str, String)> {
        Some((self.kind, self.detail.clone()))
    }

    fn drops_rows(&self) -> bool {
        true
    }

    fn candidates(&self) -> Option<&[Range<u64>]> {
        self.candidates.as_deref()
    }
}
