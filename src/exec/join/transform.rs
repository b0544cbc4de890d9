//! A transform: the pose of one frame in another at each left row's time, from a tree's edges.
//!
//! It reaches as far as an interpolation of each moving edge does, and to every static edge.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray, new_empty_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use futures::FutureExt;
use lance_temporal::asof::Events;
use lance_temporal::interpolate::Around;
use lance_temporal::transform::{Lookup, Moving, Poses, Tree, vector_type};
use lance_temporal::{Direction, keys};
use tokio::sync::OnceCell;

use super::{Definition, LeftRows, Matcher, Matches, Temporal};
use crate::exec::column::{Column, Form};
use crate::exec::scheduler::Pass;
use crate::exec::task::{Demand, Sizes, Step, Task};
use crate::exec::{Attribute, ColumnPath, EventInputs, Input, Relation};
use crate::{Error, Result, ResultExt};

/// The right's column that is the last of its keys.
const CHILD_FRAME: &str = "child_frame";
/// The key of edges that have such a column, unless `by` is given.
const SESSION_ID: &str = "session_id";

/// A pose's seven numbers.
const POSE_BYTES: u64 = 56;
/// What is held for one moving edge of a left row: two poses, and how they were found.
const EDGE_BYTES: u64 = 2 * POSE_BYTES + 128;

pub(super) struct Transform {
    temporal: Temporal,
    /// The target and the source.
    frames: [String; 2],
    parent: Input,
    is_static: Option<Input>,
    /// The translation and the rotation.
    pose: [Input; 2],
    columns: [Attribute; 2],
    lookup: OnceCell<Lookup>,
    statics: OnceCell<Poses>,
}

impl Transform {
    /// The join of the edges in `right` to the rows of `left`.
    pub fn bind(
        (left, right): (&Relation, &Relation),
        definition: &Definition,
        frames: &[String; 2],
    ) -> Result<Self> {
        let mut options = definition.options.clone();
        if options.by.is_none() && right.input(SESSION_ID).is_ok() {
            options.by = Some(vec![SESSION_ID.into()]);
        }
        let keys =
            left.inputs(options.left_keys()).context(|| "in the keys of a transform, 'by'")?;
        for (a, b) in keys.iter().zip(right.inputs(options.right_keys())?) {
            keys::check_comparable((&a.label, &a.data_type), (&b.label, &b.data_type))?;
        }
        let events = EventInputs { time: left.input(options.left_time_column())?, keys };
        options.right_by = Some([options.right_keys(), &[CHILD_FRAME.to_string()]].concat());
        options.direction = Some(Direction::Nearest);
        let prefix = options.prefix_for(definition.name);
        let input = |name: &str, what: &str, fits: fn(&DataType) -> bool| {
            let input = right.input(name).context(|| "a transform needs a row for each edge")?;
            if fits(&input.data_type) {
                return Ok(input);
            }
            let problem = format!("has type {}", input.data_type);
            Err(Error::invalid(&input.label, problem, format!("a transform needs {what} there")))
        };
        input(CHILD_FRAME, "text", is_text)?;
        let definition = Definition { options: &options, ..*definition };
        let temporal = Temporal::bind(left, events, right, &definition)?;
        let is_static = || input("is_static", "booleans", |it| *it == DataType::Boolean);
        let column = |name, size| Attribute::computed(format!("{prefix}{name}"), vector_type(size));
        Ok(Self {
            frames: frames.clone(),
            parent: input("parent_frame", "text", is_text)?,
            is_static: right.input("is_static").is_ok().then(is_static).transpose()?,
            pose: [
                input("translation", "vectors of 3 numbers", |it| is_vector(it, 3))?,
                input("rotation", "vectors of 4 numbers", |it| is_vector(it, 4))?,
            ],
            columns: [column("translation", 3), column("rotation", 4)],
            lookup: OnceCell::new(),
            statics: OnceCell::new(),
            temporal,
        })
    }

    /// Reads the frames of all edges, once.
    async fn lookup(&self, sizes: &Sizes) -> Result<&Lookup> {
        let build = async {
            let keys = &self.temporal.right.events.keys;
            let inputs = keys.iter().chain([&self.parent]).chain(&self.is_static);
            let paths: Vec<_> = inputs.map(|input| input.path.clone()).collect();
            let (mut tree, mut pass) =
                (Tree::default(), Pass::over(self.right(), &paths, sizes).await?);
            while let Some((_, values)) = pass.next().await? {
                let (keys, rest) = values.split_at(keys.len() - 1);
                tree.push(keys, [&rest[1], &rest[0]], rest.get(2).map(|it| it.as_boolean()))?;
            }
            let lookup = tree.lookup(&self.frames[0], &self.frames[1]);
            lookup.context(|| format!("in {}", self.right().label()))
        };
        self.lookup.get_or_try_init(|| build.boxed()).await
    }

    async fn read(
        &self,
        task: &Task,
        rows: &ScalarBuffer<u64>,
        inputs: &[&Input],
    ) -> Step<Vec<ArrayRef>> {
        if rows.is_empty() {
            return Ok(inputs.iter().map(|input| new_empty_array(&input.data_type)).collect());
        }
        let paths: Vec<_> = inputs.iter().map(|input| input.path.clone()).collect();
        let columns = self.right().fetch(task, rows, &paths).await?;
        Ok(Column::read(&columns, Form::Output, task.workers).await?)
    }

    async fn poses(&self, task: &Task, rows: &ScalarBuffer<u64>) -> Step<Poses> {
        let [translation, rotation] = &self.pose;
        let values = self.read(task, rows, &[translation, rotation]).await?;
        Ok(Poses::new((&translation.label, &values[0]), (&rotation.label, &values[1]))?)
    }

    /// The rows around each left row's time in each of the moving `frames`.
    async fn around(&self, task: &Task, left: &LeftRows, frames: &[String]) -> Step<Around> {
        if frames.is_empty() {
            return Ok(Around::default());
        }
        let mut batches = Vec::new();
        for frame in frames {
            let name: ArrayRef = Arc::new(StringArray::from(vec![frame.as_str()]));
            for mut values in left.batches.iter().cloned() {
                let zeros = Int32Array::from(vec![0; values[0].len()]);
                let child = DictionaryArray::try_new(zeros, name.clone())?;
                values.insert(values.len() - 1, Arc::new(child));
                batches.push(values);
            }
        }
        let left = LeftRows { positions: left.positions.clone(), batches };
        let probes = self.temporal.index(&left)?;
        Ok(self.temporal.sweep(task, &left, &probes).await?.around(Direction::Backward).1)
    }
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string(),
    }
}

fn is_vector(data_type: &DataType, size: i32) -> bool {
    match data_type {
        DataType::FixedSizeList(item, length) => *length == size && item.data_type().is_numeric(),
        DataType::List(item) | DataType::LargeList(item) => item.data_type().is_numeric(),
        _ => false,
    }
}

#[async_trait]
impl Matcher for Transform {
    fn describe(&self) -> (&'static str, String) {
        ("transform", "TRANSFORM".into())
    }

    fn columns(&self) -> &[Attribute] {
        &self.columns
    }

    fn right(&self) -> &Relation {
        &self.temporal.right.relation
    }

    fn left_inputs(&self) -> Vec<ColumnPath> {
        self.temporal.left_inputs()
    }

    fn temporal(&self) -> Option<&Temporal> {
        Some(&self.temporal)
    }

    fn has_one_match(&self) -> bool {
        false
    }

    async fn demand(&self, _: &[ColumnPath], threads: u64) -> Result<Demand> {
        let edges = self.lookup.get().map_or(1, |it| it.moving_frames().len()) as u64;
        let working = edges * (self.temporal.probe_bytes(threads) + EDGE_BYTES);
        Ok(Demand {
            held: POSE_BYTES,
            working,
            copies: 2 * edges,
            widest: POSE_BYTES,
            ..Demand::default()
        })
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let lookup = self.lookup(&task.sizes).await?;
        let mut around = self.around(task, left, lookup.moving_frames()).await?;
        let pairs = ScalarBuffer::from(std::mem::take(&mut around.pairs));
        let poses = self.poses(task, &pairs).await?;
        let parents = match lookup.is_reparented() {
            true => self.read(task, &pairs, &[&self.parent]).await?.pop(),
            false => None,
        };
        let read =
            || async { self.poses(&task.nested(), &lookup.static_rows().to_vec().into()).await };
        let statics = self.statics.get_or_try_init(read).await?;

        let events = left.batches.iter().filter_map(|values| values.split_last());
        let events =
            events.map(|(times, keys)| Events { times: times.clone(), keys: keys.to_vec() });
        let moving = Moving { around: &around, poses: &poses, parents: parents.as_ref() };
        let found = lookup.poses(&events.collect::<Vec<_>>(), &moving, statics)?;
        Ok(Matches {
            columns: wanted.iter().map(|path| Column::Ready(found[path.index].clone())).collect(),
            positions: None,
            complete: found[0].nulls().cloned(),
        })
    }

    /// A frame that is unknown or unconnected is an error even where no pose is asked for.
    async fn check(&self, sizes: &Sizes) -> Result<()> {
        self.right().check(sizes).await?;
        self.lookup(sizes).await.map(drop)
    }
}
