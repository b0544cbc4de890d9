//! A foreign key: the one right row that has the left row's key, or a list of all that have. It
//! holds all of the right's keys.

use arrow::buffer::ScalarBuffer;
use async_trait::async_trait;
use futures::FutureExt;
use lance_temporal::gather::matched;
use lance_temporal::lookup::ListLookup;
use tokio::sync::OnceCell;

use super::asof::Taken;
use super::{LeftRows, Matcher, Matches, Temporal};
use crate::base::options;
use crate::exec::filter::Predicate;
use crate::exec::project::Output;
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
    /// If it gives lists, about how many right rows there are for each left row.
    density: Option<u64>,
    positions: OnceCell<Positions>,
}

/// Where each of the right's keys is.
enum Positions {
    One(lance_temporal::lookup::Lookup),
    List(ListLookup),
}

impl Lookup {
    pub fn new(
        left: &Relation,
        right: Relation,
        [left_keys, right_keys]: [Vec<ColumnPath>; 2],
        outputs: &[Output],
        matches: options::Matches,
    ) -> Self {
        let density = 1 + right.extent() / left.extent().max(1);
        let density = (matches == options::Matches::List).then_some(density);
        let taken = Taken::of(outputs, matches);
        Self { right, left_keys, right_keys, taken, density, positions: OnceCell::new() }
    }

    async fn positions(&self, sizes: &Sizes) -> Result<&Positions> {
        let build = async {
            let mut lookup = match self.density {
                None => Positions::One(Default::default()),
                Some(_) => Positions::List(Default::default()),
            };
            let mut pass = Pass::over(&self.right, &self.right_keys, sizes).await?;
            while let Some((has_row, keys)) = pass.next().await? {
                let pushed = match &mut lookup {
                    Positions::One(lookup) => lookup.push(&keys, has_row.len()),
                    Positions::List(lookup) => lookup.push(&keys, has_row.len()),
                };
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

    fn keys(&self) -> [Vec<ColumnPath>; 2] {
        [self.left_keys.clone(), self.right_keys.clone()]
    }

    fn has_one_match(&self) -> bool {
        self.density.is_none()
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let copies = self.density.unwrap_or(1);
        let mut demand = self.taken.demand(&self.right, wanted, copies, threads).await?;
        demand.working += KEY_BYTES;
        Ok(demand)
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let (paths, mut matches) = (self.taken.sources(wanted), Vec::new());
        let lookup = match self.positions(&task.sizes).await? {
            Positions::One(lookup) => lookup,
            Positions::List(lookup) => {
                let (positions, lists) = lookup.find(&left.batches)?;
                let items = self.right.fetch(task, &positions.into(), &paths).await?;
                return Ok(Matches::of_lists(items.into_iter(), lists));
            }
        };
        for keys in &left.batches {
            matches.append(&mut lookup.find(keys, keys[0].len())?);
        }
        let matches = ScalarBuffer::from(matches);
        let columns = self.right.fetch(task, &matches, &paths).await?;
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
        if !self.has_one_match()
            || !predicates.iter().any(Predicate::rejects_nulls)
            || self.right.extent() > MAX_PRUNING_ROWS
        {
            return Ok(Vec::new());
        }
        let right = self.right.narrowed_by(predicates, true, resources).await?;
        let keys =
            Scheduler::collect(&right, &right.candidates(), &self.right_keys, resources).await?;
        let keys = self.left_keys.iter().cloned().zip(keys);
        Ok(keys.map(|(column, values)| Predicate::KeyIn(column, values)).collect())
    }
}
