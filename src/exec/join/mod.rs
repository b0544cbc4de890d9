//! Joins: each left row gets columns from the right rows that a [`Matcher`] finds for it.
//!
//! The left keeps its order and its positions. A chunk of its rows is held with their matches, and
//! the right side is streamed past them, so no memory follows the right's size but a lookup's keys.

mod affected;
mod aggregate;
mod asof;
mod bars;
mod bind;
mod clock;
mod interpolate;
mod interval;
mod known;
mod lookup;
mod pair;
mod side;
mod sparse;
mod spool;
mod temporal;
mod transform;
mod window;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use async_trait::async_trait;
use lance_temporal::asof::RowRange;

pub(crate) use bind::Definition;
pub(crate) use clock::{Clock, DRIFT, OFFSET, ORIGIN, stored_key};
pub(crate) use side::{Side, read_events};
pub(crate) use temporal::Temporal;

use super::column::{Column, Spans};
use super::explain::Counters;
use super::filter::Predicate;
use super::positions::Positions;
use super::relation::{Chunk, Operator};
use super::task::{Demand, Sizes, Step, Task};
use super::{Attribute, ColumnPath, EventInputs, Relation};
use crate::{Resources, Result};

/// A way of finding right rows for left rows. It owns its columns, its memory and its reach.
#[async_trait]
trait Matcher: Send + Sync {
    /// Its kind in a plan's explanation, and its words in a plan's description.
    fn describe(&self) -> (&'static str, String);

    /// The columns that it adds.
    fn columns(&self) -> &[Attribute];

    fn right(&self) -> &Relation;

    /// What it reads of each left row: the keys, then the time if it has one, then any others.
    fn left_inputs(&self) -> Vec<ColumnPath>;

    /// Its two sides in time, if it looks at times.
    fn temporal(&self) -> Option<&Temporal>;

    /// Whether it gives the position of one match for each left row.
    fn has_one_match(&self) -> bool;

    /// What [`Self::run`] takes for each left row.
    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand>;

    /// Matches a chunk of left rows, and gives the `wanted` ones of its columns.
    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches>;

    /// The left's and the right's keys. Rows that differ in them never match.
    fn keys(&self) -> [Vec<ColumnPath>; 2] {
        let keys = |events: &EventInputs| events.paths().split_off(1);
        self.temporal()
            .map(|it| [keys(&it.left_events), keys(&it.right.events)])
            .unwrap_or_default()
    }

    /// The only right rows that can matter for `left`, unless any row with their keys can.
    async fn reach(&self, _: &Task, _left: &LeftRows) -> Step<Option<Vec<RowRange>>> {
        Ok(None)
    }

    /// The latest revision of the engine's rules that changed what it gives.
    fn revision(&self) -> u32 {
        0
    }

    /// Whether a left row's match depends on the other left rows with its key.
    fn has_rivals(&self) -> bool {
        false
    }

    /// Fails if the right side cannot be joined, whichever rows and columns are asked for.
    async fn check(&self, sizes: &Sizes) -> Result<()> {
        self.right().check(sizes).await
    }

    /// What `predicates` on its columns imply for the left's.
    async fn implied(&self, _: Vec<Predicate>, _: Resources) -> Result<Vec<Predicate>> {
        Ok(Vec::new())
    }
}

/// A chunk of left rows, as a matcher sees it.
struct LeftRows {
    /// Where each is in the join's left side.
    positions: Positions,
    /// The values of the matcher's inputs, in consecutive batches.
    batches: Vec<Vec<ArrayRef>>,
}

/// What a matcher found for a chunk.
struct Matches {
    columns: Vec<Column>,
    /// Each left row's match, if it has one at most.
    positions: Option<ScalarBuffer<u64>>,
    /// The left rows that lack no match, unless that is all of them.
    complete: Option<NullBuffer>,
}

impl Matches {
    /// For each left row, a list of some of the rows of each of `items`.
    fn of_lists(items: impl Iterator<Item = Column>, lists: Vec<Range<usize>>) -> Self {
        let complete = Some(lists.iter().map(|list| !list.is_empty()).collect());
        let spans = Spans::new(lists.into_iter());
        let columns = items.map(|items| Column::Lists(Arc::new(items), spans.clone())).collect();
        Self { columns, positions: None, complete }
    }
}

pub(crate) struct Join {
    pub name: String,
    /// The earlier join whose matches are its left rows, unless the input's rows are.
    via: Option<usize>,
    /// Whether left rows without a match are left out.
    inner: bool,
    matcher: Box<dyn Matcher>,
    /// Whether its matcher's reach holds.
    is_bounded: bool,
    clocks: Option<Relation>,
    /// The options that decide its matches, in a plan's explanation.
    detail: String,
    pub(super) counters: Counters,
}

impl Join {
    pub fn right(&self) -> &Relation {
        self.matcher.right()
    }

    /// The columns that it adds.
    pub fn columns(&self) -> &[Attribute] {
        self.matcher.columns()
    }

    pub fn temporal(&self) -> Option<&Temporal> {
        self.matcher.temporal()
    }

    /// Its right side in time, if it looks at times.
    pub(super) fn side(&self) -> Option<&Arc<Side>> {
        self.temporal().map(|temporal| &temporal.right)
    }

    /// Whether a later join can take its matches as left rows.
    pub fn has_one_match(&self) -> bool {
        self.matcher.has_one_match()
    }

    pub(super) async fn check(&self, sizes: &Sizes) -> Result<()> {
        self.matcher.check(sizes).await
    }

    pub(super) fn describe(&self) -> String {
        format!("{}{}", if self.inner { "INNER " } else { "" }, self.matcher.describe().1)
    }

    /// Its kind and its details in a plan's explanation.
    pub(super) async fn explain(&self) -> (&'static str, String) {
        let notes = match self.side() {
            Some(side) => side.notes().await,
            None => Vec::new(),
        };
        (self.matcher.describe().0, [vec![self.detail.clone()], notes].concat().join("; "))
    }
}

/// A run of joins over one input. They are a list, so that a long one needs no deep stack.
struct Joins {
    all: Vec<Join>,
    /// The index of each one's first column. The input's columns come before them.
    starts: Vec<usize>,
}

/// Where the columns that are asked of [`Joins`] come from.
struct Sources {
    /// What is asked of the input.
    left: Vec<ColumnPath>,
    /// What is asked of each join, unless the result does not depend on it.
    joins: Vec<Option<Vec<ColumnPath>>>,
    /// For each column, its join, if it has one, and its place in what is asked there.
    places: Vec<(Option<usize>, usize)>,
}

impl Relation {
    /// The latest revision of the engine's rules that changed what any join under it gives.
    pub fn revision(&self) -> u32 {
        let revisions = self.joins().map(|it| it.matcher.revision().max(it.right().revision()));
        revisions.max().unwrap_or(0)
    }

    /// This relation's columns, and then those of each of `joins`.
    pub fn joined(&self, joins: Vec<Join>) -> Self {
        if joins.is_empty() {
            return self.clone();
        }
        let (mut columns, mut starts) = (self.columns().to_vec(), Vec::new());
        for join in &joins {
            starts.push(columns.len());
            columns.extend_from_slice(join.columns());
        }
        self.under(Joins { all: joins, starts }, Some(columns))
    }
}

impl Joins {
    /// The join that `column` is from, and its path there, unless it is the input's.
    fn owner(&self, column: &ColumnPath) -> Option<(usize, ColumnPath)> {
        let join = self.starts.partition_point(|&start| start <= column.index).checked_sub(1)?;
        let index = column.index - self.starts[join];
        Some((join, ColumnPath { index, fields: column.fields.clone() }))
    }

    fn sources(&self, wanted: &[ColumnPath]) -> Sources {
        let (mut left, mut joins) = (Vec::new(), vec![None::<Vec<ColumnPath>>; self.all.len()]);
        let place = |column: &ColumnPath| match self.owner(column) {
            Some((join, path)) => (Some(join), path.place_in(joins[join].get_or_insert_default())),
            None => (None, column.clone().place_in(&mut left)),
        };
        let places = wanted.iter().map(place).collect();
        for (index, join) in self.all.iter().enumerate().rev() {
            if join.inner || joins[index].is_some() {
                joins[index].get_or_insert_default();
                match join.via {
                    Some(earlier) => _ = joins[earlier].get_or_insert_default(),
                    None => join
                        .matcher
                        .left_inputs()
                        .into_iter()
                        .for_each(|input| _ = input.place_in(&mut left)),
                }
            }
        }
        Sources { left, joins, places }
    }
}

#[async_trait]
impl Operator for Joins {
    fn source(&self, column: &ColumnPath) -> Option<ColumnPath> {
        self.owner(column).is_none().then(|| column.clone())
    }

    async fn scan(
        &self,
        input: &Relation,
        task: &Task,
        rows: Positions,
        wanted: &[ColumnPath],
    ) -> Step<Chunk> {
        let mut sources = self.sources(wanted);
        let chunk = input.scan(task, rows, &sources.left).await?;
        let rows = chunk.positions.len();
        if rows == 0 {
            return Ok(chunk);
        }

        let mut found: Vec<(Vec<Column>, Option<ScalarBuffer<u64>>)> = Vec::new();
        let mut kept: Option<NullBuffer> = None;
        // Joins that share the left's keys and time share one read of them.
        let mut shared: Option<((Option<usize>, Vec<ColumnPath>), LeftRows)> = None;
        for (index, join) in self.all.iter().enumerate() {
            let Some(wanted) = &sources.joins[index] else {
                found.push((Vec::new(), None));
                continue;
            };
            let _timer = join.counters.timer();
            let inputs = (join.via, join.matcher.left_inputs());
            let left = match shared.take().filter(|(known, _)| *known == inputs) {
                Some((_, left)) => left,
                None => {
                    let earlier = join.via.and_then(|at| Some((at, found[at].1.clone()?)));
                    let (positions, columns) = match earlier {
                        Some((at, matches)) => {
                            let columns =
                                self.all[at].right().fetch(task, &matches, &inputs.1).await?;
                            (Positions::Listed(matches), columns)
                        }
                        None => {
                            let column = |input: &ColumnPath| {
                                chunk.columns[input.clone().place_in(&mut sources.left)].clone()
                            };
                            (chunk.positions.clone(), inputs.1.iter().map(column).collect())
                        }
                    };
                    let (mut reading, mut batches) = (task.compared(columns, rows), Vec::new());
                    while let Some((_, values)) = reading.next().await? {
                        batches.push(values);
                    }
                    LeftRows { positions, batches }
                }
            };
            let Matches { columns, positions, complete } =
                join.matcher.run(task, &left, wanted).await?;
            shared = Some((inputs, left));
            if join.inner {
                kept = NullBuffer::union(kept.as_ref(), complete.as_ref());
            }
            join.counters.add_rows(rows - kept.as_ref().map_or(0, NullBuffer::null_count));
            let is_followed = self.all[index..].iter().any(|later| later.via == Some(index));
            found.push((columns, positions.filter(|_| is_followed)));
        }

        let column = |&(join, at): &(Option<usize>, usize)| match join {
            Some(join) => found[join].0[at].clone(),
            None => chunk.columns[at].clone(),
        };
        let columns = sources.places.iter().map(column).collect();
        let joined = Chunk { positions: chunk.positions, columns };
        Ok(match kept {
            Some(kept) => joined
                .take(&UInt32Array::from_iter_values(kept.valid_indices().map(|at| at as u32))),
            None => joined,
        })
    }

    async fn demand(
        &self,
        input: &Relation,
        wanted: &[ColumnPath],
        is_settled: bool,
        threads: u64,
    ) -> Result<Demand> {
        let sources = self.sources(wanted);
        let mut demand = input.demand(&sources.left, is_settled, threads).await?;
        for (join, wanted) in self.all.iter().zip(&sources.joins) {
            let Some(wanted) = wanted else { continue };
            demand.add(join.matcher.demand(wanted, threads).await?, 1);
            demand.sides.extend(join.side().cloned());
            demand.longest = demand.longest.max(join.right().extent());
            demand.has_joins = true;
        }
        Ok(demand)
    }

    fn explain(&self) -> Option<(&'static str, String)> {
        None
    }

    fn drops_rows(&self) -> bool {
        self.all.iter().any(|join| join.inner)
    }

    fn joins(&self) -> &[Join] {
        &self.all
    }

    async fn implied(
        &self,
        predicates: &[Predicate],
        resources: Resources,
    ) -> Result<Vec<Predicate>> {
        let mut implied = Vec::new();
        for (index, join) in self.all.iter().enumerate() {
            let own: Vec<_> = {
                let source = |it: &_| self.owner(it).filter(|it| it.0 == index).map(|it| it.1);
                predicates.iter().filter_map(|predicate| predicate.moved(&source)).collect()
            };
            if join.via.is_none() && !own.is_empty() {
                implied.extend(join.matcher.implied(own, resources).await?);
            }
        }
        Ok(implied)
    }
}
