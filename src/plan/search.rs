//! The rows of a query whose vectors are nearest to a given one.
//!
//! Distances are always computed here, exactly. A pin's vector index only says among which rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Float32Type, Schema, SchemaRef, UInt64Type};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use lance::index::DatasetIndexExt;

use super::query::Source;
use super::route::Route;
use super::tree::{Call, Planner};
use super::{Plan, Query};
use crate::base::options::Value;
use crate::exec::column::Form;
use crate::exec::leaf::positions_of;
use crate::exec::positions::{intersect, merged};
use crate::exec::scheduler::Scheduler;
use crate::exec::task::Sizes;
use crate::exec::{Input, Relation};
use crate::{Error, Resources, Result, ResultExt};

const DISTANCE: &str = "_distance";
/// All rows that are found are held in memory.
const MAX_ROWS: usize = 100_000;
/// An index ranks by compressed vectors, so it is asked for this many times the rows that are wanted.
const OVERSAMPLING: usize = 10;
/// How many of its partitions an index searches at least.
const MIN_PROBES: usize = 20;
/// Where an index would have to give more rows than this, all are compared instead.
const MAX_INDEXED_ROWS: usize = 1 << 17;

lance_temporal::keywords! {
    /// How far apart two vectors are.
    #[derive(Default)]
    pub enum Metric {
        /// The square of the Euclidean distance.
        #[default]
        L2 = "l2",
        /// One minus the cosine of their angle.
        Cosine = "cosine",
        /// One minus their dot product.
        Dot = "dot",
    }
}

/// A checked search, which has read no rows yet.
#[derive(Clone)]
pub struct Search {
    plan: Plan,
    /// The query's rows, with a column that holds their vectors.
    vectors: Relation,
    input: Input,
    target: Arc<[f32]>,
    k: usize,
    metric: Metric,
}

impl Query {
    /// Plans the search for the `k` rows whose vectors in `column` are nearest to `target`. The
    /// column is one of the query's, or of its view's base.
    pub async fn nearest(
        &self,
        column: &str,
        target: &[f32],
        k: usize,
        metric: Metric,
    ) -> Result<Search> {
        // A stored copy has none of the pin's indices.
        let tree = self.tree(false).await?;
        let (vectors, input) = match (tree.input(column), &self.source) {
            (Err(error), Source::View(name)) if self.call().rows.is_none() => {
                let route = Route::view(&self.group, self.group.view(name)?)?;
                let (planner, base) =
                    (Planner::new(&self.group).with_copies(false), Route::of(&route.base));
                let base = planner.plan(&base, Call::default()).boxed().await?;
                let input =
                    base.input(column).ok().filter(|_| route.resample.is_none()).ok_or(error)?;
                (base.selected_by(tree.clone()), input)
            }
            (input, _) => (tree.clone(), input?),
        };
        let length = match &input.data_type {
            DataType::FixedSizeList(item, length) if item.data_type().is_numeric() => {
                *length as usize
            }
            DataType::List(item) | DataType::LargeList(item) if item.data_type().is_numeric() => {
                target.len()
            }
            other => {
                let problem = format!("is {other}, not a vector");
                return Err(Error::invalid(&input.label, problem, "name a list of numbers"));
            }
        };
        if target.len() != length || length == 0 || !target.iter().all(|it| it.is_finite()) {
            let problem =
                format!("has {} numbers for the {length} of {}", target.len(), input.label);
            return Err(Error::invalid("the query", problem, "give as many, all of them finite"));
        }
        if !(1..=MAX_ROWS).contains(&k) {
            return Err(Value::Number(k.to_string()).rejected("k", "expected 1 to 100,000"));
        }
        let plan = Plan::of(tree, self.group.storage());
        Ok(Search { plan, vectors, input, target: target.into(), k, metric })
    }
}

impl Search {
    /// The query's columns, and then `_distance`.
    pub fn schema(&self) -> SchemaRef {
        let mut fields = self.plan.schema.fields().to_vec();
        fields.push(Arc::new(Field::new(DISTANCE, DataType::Float32, false)));
        Arc::new(Schema::new(fields))
    }

    /// The rows, nearest first, and in their own order at equal distances. A row without a vector
    /// is never among them.
    pub fn run(&self, resources: Resources) -> BoxFuture<'_, Result<RecordBatch>> {
        Box::pin(async move {
            let (all, mut asked) = (self.vectors.candidates(), self.k * OVERSAMPLING);
            let nearest = loop {
                let Some(found) = self.indexed(asked).boxed().await? else {
                    break self.nearest_in(&all, resources).await?;
                };
                let rows = merged(found.iter().map(|&at| at..at + 1).collect());
                let nearest = self.nearest_in(&intersect(&rows, &all), resources).await?;
                // Filters may have left too few of them.
                if nearest.len() == self.k {
                    break nearest;
                }
                asked = if found.len() < asked { usize::MAX } else { asked * OVERSAMPLING };
            };

            let mut positions: Vec<u64> = nearest.iter().map(|(_, position)| *position).collect();
            positions.sort_unstable();
            let part =
                self.plan.within(&positions.iter().map(|&at| at..at + 1).collect::<Vec<_>>());
            let order =
                nearest.iter().map(|(_, at)| positions.partition_point(|it| it < at) as u64);
            let (order, all) =
                (order.collect::<Vec<_>>(), Vec::from_iter(0..self.plan.schema.fields().len()));
            let rows =
                concat_batches(&self.plan.schema, &part.take(&order, &all, resources).await?)?;
            let distances: ArrayRef =
                Arc::new(nearest.iter().map(|it| it.0).collect::<Float32Array>());
            Ok(RecordBatch::try_new(self.schema(), [rows.columns(), &[distances]].concat())?)
        })
    }

    /// The positions of the `count` rows that the pin's index takes for the nearest, if it has one.
    async fn indexed(&self, count: usize) -> Result<Option<Vec<u64>>> {
        let traced = self.vectors.trace_to_table(std::slice::from_ref(&self.input.path));
        let Some((table, paths)) =
            traced.filter(|(_, it)| it[0].is_whole() && count <= MAX_INDEXED_ROWS)
        else {
            return Ok(None);
        };
        let (reader, column) = (table.reader(), &table.reader().columns()[paths[0].index]);
        let indices = reader.dataset().load_indices().await?;
        if !indices.iter().any(|index| index.fields == [column.stored().id]) {
            return Ok(None);
        }
        let search = async {
            let (mut scanner, target) =
                (reader.dataset().scan(), Float32Array::from(self.target.to_vec()));
            scanner.nearest(column.field.name(), &target, count)?.minimum_nprobes(MIN_PROBES);
            scanner.distance_metric(self.metric.to_string().as_str().try_into()?);
            scanner.with_row_address().empty_project()?;
            let (mut batches, mut addresses) = (scanner.try_into_stream().await?, Vec::new());
            while let Some(found) = batches.try_next().await? {
                addresses.extend(found[lance_core::ROW_ADDR].as_primitive::<UInt64Type>().values());
            }
            positions_of(reader, &addresses).await
        };
        search.await.map(Some).context(|| format!("searching the index of {}", self.input.label))
    }

    /// The distances and positions of the nearest of `rows`, nearest first.
    async fn nearest_in(
        &self,
        rows: &[Range<u64>],
        resources: Resources,
    ) -> Result<Vec<(f32, u64)>> {
        let (wanted, sizes) = (vec![self.input.path.clone()], Sizes::new(resources, None));
        let run = Scheduler::start(&self.vectors, rows, wanted, Form::Output, sizes).await?;
        let (mut worker, mut nearest) = (run.worker(), Vec::new());
        let item = Arc::new(Field::new_list_field(DataType::Float32, true));
        let vector = DataType::FixedSizeList(item, self.target.len() as i32);
        while let Some((positions, values)) = worker.next().await? {
            let vectors = cast(&values[0], &vector)?;
            if vectors.null_count() > values[0].null_count() {
                let problem = format!("holds a list that is not of {} numbers", self.target.len());
                return Err(Error::invalid(&self.input.label, problem, "filter such rows out"));
            }
            let numbers = vectors.as_fixed_size_list().values().as_primitive::<Float32Type>();
            let each =
                numbers.values().chunks_exact(self.target.len()).zip(positions.to_list().to_vec());
            for (row, (vector, position)) in each.enumerate() {
                let gaps = numbers
                    .nulls()
                    .map_or(0, |it| it.slice(row * vector.len(), vector.len()).null_count());
                let distance = self.metric.between(&self.target, vector);
                if vectors.is_valid(row) && gaps == 0 && !distance.is_nan() {
                    nearest.push((distance, position));
                }
            }
            nearest.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            nearest.truncate(self.k);
            tokio::task::yield_now().await;
        }
        Ok(nearest)
    }
}

impl Metric {
    fn between(self, a: &[f32], b: &[f32]) -> f32 {
        match self {
            Self::L2 => sum(a, b, |a, b| (a - b) * (a - b)),
            Self::Dot => 1.0 - sum(a, b, |a, b| a * b),
            Self::Cosine => {
                let [ab, aa, bb] = [(a, b), (a, a), (b, b)].map(|(a, b)| sum(a, b, |a, b| a * b));
                1.0 - ab / (aa.sqrt() * bb.sqrt())
            }
        }
    }
}

/// The sum of a `term` of each pair of numbers, in several lanes so that it vectorizes.
fn sum(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest), mut lanes) =
        (a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), [0.0; LANES]);
    for (a, b) in a.iter().zip(b) {
        (0..LANES).for_each(|lane| lanes[lane] += term(a[lane], b[lane]));
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| term(*a, *b))).sum()
}
