//! A foreign key: the one right row that has the left row's key. It holds all of the right's keys.

use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use futures::FutureExt;
use lance_temporal::gather::matched;
use tokio::sync::OnceCell;

use super::asof::Taken;
use super::{LeftRows, Matcher, Matches, Temporal};
use crate::exec::column::Form;
use crate::exec::filter::Predicate;
use crate::exec::scheduler::{Pass, Scheduler};
use crate::exec::task::{Demand, Sizes, Step, Task};
use crate::exec::{Attribute, ColumnPath, Relation};
use crate::{Resources, Result, ResultExt};

/// What a left row's keys and their number take.
const KEY_BYTES: u64 = 32;
/// A longer right side is not searched for the keys that a condition leaves.
const MAX_PRUNING_ROWS: u64 = 1 << 20;

pub(super) struct Lookup {
    right: Relation,
    left_keys: Vec<ColumnPath>,
    right_keys: Vec<ColumnPath>,
    taken: Taken,
    positions: OnceCell<lance_temporal::lookup::Lookup>,
}

impl Lookup {
    pub fn new(
        right: Relation,
        [left_keys, right_keys]: [Vec<ColumnPath>; 2],
        taken: Taken,
    ) -> Self {
        Self { right, left_keys, right_keys, taken, positions: OnceCell::new() }
    }

    async fn positions(&self, sizes: &Sizes) -> Result<&lance_temporal::lookup::Lookup> {
        let build = async {
            let mut lookup = lance_temporal::lookup::Lookup::default();
            let mut pass = Pass::over(&self.right, &self.right_keys, sizes).await?;
            while let Some((has_row, keys)) = pass.next().await? {
                let pushed = lookup.push(&keys, has_row.len());
                pushed.context(|| format!("looking up {}", self.right.label()))?;
            }
            Result::<_>::Ok(lookup)
        };
        self.positions.get_or_try_init(|| build.boxed()).await
    }
}

#[async_trait]
impl Matcher for Lookup {
    fn describe(&self) -> (&'static str, String) {
        ("lookup", "LOOKUP".into())
    }

    fn columns(&self) -> &[Attribute] {
        &self.taken.columns
    }

    fn right(&self) -> &Relation {
        &self.right
    }

    fn left_inputs(&self) -> Vec<ColumnPath> {
        self.left_keys.clone()
    }

    fn temporal(&self) -> Option<&Temporal> {
        None
    }

    fn has_one_match(&self) -> bool {
        true
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let mut demand = self.taken.demand(&self.right, wanted, 1, threads).await?;
        demand.working += KEY_BYTES;
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let (lookup, mut matches) = (self.positions(&task.sizes).await?, Vec::new());
        for keys in &left.batches {
            matches.append(&mut lookup.find(keys, keys[0].len())?);
        }
        let matches = ScalarBuffer::from(matches);
        let columns = self.right.fetch(task, &matches, &self.taken.sources(wanted)).await?;
        let found = matched(&matches);
        Ok(self.taken.matches(columns, matches, found))
    }

    /// A duplicate key is an error even where no column of the lookup is asked for.
    async fn check(&self, sizes: &Sizes) -> Result<()> {
        self.positions(sizes).await.map(drop)
    }

    /// A left row can only pass if it has the key of a right row that does.
    async fn implied(
        &self,
        predicates: Vec<Predicate>,
        resources: Resources,
    ) -> Result<Vec<Predicate>> {
        let predicates: Vec<_> = {
            let source = |column: &_| Some(self.taken.source(column));
            predicates.iter().filter_map(|predicate| predicate.moved(&source)).collect()
        };
        if !predicates.iter().any(Predicate::rejects_nulls)
            || self.right.extent() > MAX_PRUNING_ROWS
        {
            return Ok(Vec::new());
        }
        let right = self.right.narrowed_by(predicates, true, resources).await?;
        let (rows, sizes) = (right.candidates(), Sizes::new(resources, None));
        let run =
            Scheduler::start(&right, &rows, self.right_keys.clone(), Form::Output, sizes).await?;
        let (mut worker, mut keys) = (run.worker(), vec![Vec::new(); self.right_keys.len()]);
        while let Some((_, values)) = worker.next().await? {
            keys.iter_mut().zip(values).for_each(|(all, more)| all.push(more));
        }
        let keys = self.left_keys.iter().cloned().zip(keys);
        Ok(keys.map(|(column, values)| Predicate::KeyIn(column, values)).collect())
    }
}
