//! Interpolation: floats come from the line between the right rows around a left row's time.
//!
//! It reaches both ways, each as far as an as-of match does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{Schema, UInt32Type};
use async_trait::async_trait;
use lance_temporal::asof::RowRange;
use lance_temporal::interpolate::{Around, Blend, Turns, is_quaternion, turns};
use lance_temporal::{Direction, NO_ROW};

use super::asof::Taken;
use super::{LeftRows, Matcher, Matches, Temporal};
use crate::base::options::Value;
use crate::exec::column::{Column, Form};
use crate::exec::project::Output;
use crate::exec::task::{Demand, Step, Task};
use crate::exec::{Attribute, ColumnPath, Input, Relation};
use crate::store::read::{WIDE_BYTES, fixed_width};
use crate::{Error, Result};

/// What is held of a probe besides its values: both rows, its weight, and its place in a mix.
const AROUND_BYTES: u64 = 64;

pub(super) struct Interpolate {
    temporal: Temporal,
    taken: Taken,
    /// Where the columns that are not interpolated are matched.
    direction: Direction,
    /// One for each column of the right.
    blends: Vec<Blend>,
    /// Each is one input or four.
    quaternions: Vec<Vec<Input>>,
    words: String,
}

/// What a chunk's sweep found, from which any of its probes can be blended.
struct Found {
    around: Around,
    matches: ScalarBuffer<u64>,
    turns: Vec<Turns>,
}

impl Interpolate {
    /// Interpolates `outputs`. `names` are the right's rotations.
    pub fn bind(
        mut temporal: Temporal,
        outputs: &[Output],
        names: &[String],
        words: String,
    ) -> Result<Self> {
        let direction = std::mem::replace(&mut temporal.rule.direction, Direction::Nearest);
        let right = &temporal.right.relation;
        let mut blends: Vec<_> =
            right.columns().iter().map(|it| Blend::of(it.field.data_type())).collect();
        let ranks = temporal.known.iter().flat_map(|known| known.columns.clone());
        for path in temporal
            .right
            .events
            .paths()
            .into_iter()
            .chain(temporal.right.stored_events())
            .chain(ranks)
        {
            if let Some(blend) = part(&mut blends, right, &path) {
                *blend = Blend::Keep;
            }
        }
        let quaternions = names.iter().enumerate();
        let quaternions =
            quaternions.map(|(number, name)| rotation(right, name, number, &mut blends));
        let quaternions = quaternions.collect::<Result<_>>()?;
        if blends.iter().all(Blend::is_idle) {
            return Err(Error::invalid(
                right.label(),
                "has nothing to interpolate: none of its numeric values is a float or has decimals",
                "store them as FLOAT or DOUBLE, or match without 'linear'",
            ));
        }

        // A blend makes every field that it touches nullable.
        let mut outputs = outputs.to_vec();
        for output in &mut outputs {
            let Some(blend) = output.path().and_then(|path| part(&mut blends, right, path)) else {
                continue;
            };
            let (values, none) =
                (new_empty_array(output.column.field.data_type()), Around::default());
            let values = blend.apply(&values, &none.mix(0..0, &[], &[]))?;
            output.column = output.column.with(|it| it.with_data_type(values.data_type().clone()));
        }
        let taken = Taken::new(&outputs, temporal.offsets);
        Ok(Self { temporal, taken, direction, blends, quaternions, words })
    }

    /// How the right's column at `path` is blended, unless it is just the matched row's.
    fn blend(&self, path: &ColumnPath) -> Option<Blend> {
        let mut whole = self.blends[path.index].clone();
        let data_type = self.right().columns()[path.index].field.data_type();
        whole.at(data_type, &path.fields).filter(|blend| !blend.is_idle()).cloned()
    }

    /// How each quaternion turns at each probe.
    async fn turns(
        &self,
        task: &Task,
        around: &Around,
        pairs: &ScalarBuffer<u64>,
    ) -> Step<Vec<Turns>> {
        let mut all = Vec::new();
        for inputs in &self.quaternions {
            let paths: Vec<_> = inputs.iter().map(|input| input.path.clone()).collect();
            let parts = self.right().fetch(task, pairs, &paths).await?;
            let parts = Column::read(&parts, Form::Output, task.workers).await?;
            all.push(turns(&inputs[0].label, &parts, &around.weights)?);
        }
        Ok(all)
    }

    /// The right's columns at `paths`, each blended as its `blends` says.
    async fn blended(
        &self,
        task: &Task,
        (matches, around): (ScalarBuffer<u64>, Around),
        paths: &[ColumnPath],
        blends: Vec<Blend>,
    ) -> Step<Vec<Column>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let (probes, pairs) = (matches.len(), ScalarBuffer::from(around.pairs.clone()));
        let turns = self.turns(task, &around, &pairs).await?;
        let found = Arc::new(Found { around, matches, turns });
        let mix = found.around.mix(0..probes, &found.matches, &found.turns);
        let every = |first: u32, step: usize| {
            UInt32Array::from_iter_values((first..).step_by(step).take(probes))
        };

        let (mut columns, values) = (Vec::new(), self.right().fetch(task, &pairs, paths).await?);
        for ((path, blend), pairs) in paths.iter().zip(blends).zip(values) {
            let width = fixed_width(self.right().attribute(path).field.data_type());
            if width.is_some_and(|width| width < WIDE_BYTES) {
                let pairs = Column::read(&[pairs], Form::Output, task.workers).await?;
                columns.push(Column::Ready(blend.apply(&pairs[0], &mix)?));
                continue;
            }
            // Larger values wait until their rows are emitted.
            let (found, numbers) = (found.clone(), Column::Ready(Arc::new(every(0, 1))));
            let inputs = vec![numbers, pairs.take(&every(0, 2)), pairs.take(&every(1, 2))];
            let blend = move |values: &[ArrayRef], _: usize| found.blend(&blend, values);
            columns.push(Column::Mapped(inputs, probes, Arc::new(blend)));
        }
        Ok(columns)
    }
}

impl Found {
    /// Blends some probes, given their numbers, their values behind and their values ahead.
    fn blend(&self, blend: &Blend, values: &[ArrayRef]) -> Result<ArrayRef> {
        let probes = values[0].as_primitive::<UInt32Type>();
        let each = || probes.iter().map(|probe| probe.map(|probe| probe as usize));
        let pair = |probe: Option<usize>| {
            [0, 1].map(|side| probe.map_or(NO_ROW, |at| self.around.pairs[2 * at + side]))
        };
        let around = Around {
            pairs: each().flat_map(pair).collect(),
            weights: each().map(|it| it.map_or(f64::NAN, |at| self.around.weights[at])).collect(),
        };
        let matches: Vec<_> = each().map(|it| it.map_or(NO_ROW, |at| self.matches[at])).collect();
        let turns = self.turns.iter().map(|all| each().map(|probe| all[probe?]).collect());
        let turns: Vec<Turns> = turns.collect();
        let order: Vec<_> = (0..probes.len()).flat_map(|row| [(0, row), (1, row)]).collect();
        let pairs = interleave(&[values[1].as_ref(), values[2].as_ref()], &order)?;
        Ok(blend.apply(&pairs, &around.mix(0..probes.len(), &matches, &turns))?)
    }
}

#[async_trait]
impl Matcher for Interpolate {
    fn describe(&self) -> (&'static str, String) {
        ("interpolate", self.words.clone())
    }

    fn columns(&self) -> &[Attribute] {
        &self.taken.columns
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
        self.taken.length.is_none()
    }

    async fn demand(&self, wanted: &[ColumnPath], threads: u64) -> Result<Demand> {
        let probes = self.taken.length.unwrap_or(1) as u64;
        let mut demand = self.taken.demand(self.right(), wanted, 3 * probes, threads).await?;
        demand.working += probes * (self.temporal.probe_bytes(threads) + 2 * AROUND_BYTES);
        Ok(demand)
    }

    /// Revision 1 interpolates decimals.
    fn revision(&self) -> u32 {
        let schema =
            Schema::new(self.columns().iter().map(|it| it.field.clone()).collect::<Vec<_>>());
        schema.flattened_fields().iter().any(|it| it.data_type().is_decimal()).into()
    }

    async fn reach(&self, task: &Task, left: &LeftRows) -> Step<Option<Vec<RowRange>>> {
        self.temporal.reach(task, left, None).await
    }

    async fn run(&self, task: &Task, left: &LeftRows, wanted: &[ColumnPath]) -> Step<Matches> {
        let probes = self.temporal.index(left)?;
        let (matches, around) =
            self.temporal.sweep(task, left, &probes).await?.around(self.direction);
        drop(probes);
        let matches = ScalarBuffer::from(matches);
        let found: NullBuffer = around.weights.iter().map(|weight| !weight.is_nan()).collect();

        let (mut kept, mut mixed, mut blends, mut is_mixed) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for path in self.taken.sources(wanted) {
            let blend = self.blend(&path);
            is_mixed.push(blend.is_some());
            if blend.is_some() { &mut mixed } else { &mut kept }.push(path);
            blends.extend(blend);
        }
        let mut kept = self.right().fetch(task, &matches, &kept).await?.into_iter();
        let mut mixed =
            self.blended(task, (matches.clone(), around), &mixed, blends).await?.into_iter();
        let next = |is_mixed| if is_mixed { mixed.next() } else { kept.next() };
        Ok(self.taken.matches(
            is_mixed.into_iter().filter_map(next).collect(),
            matches,
            Some(found),
        ))
    }
}

/// The inputs of the quaternion that `name` stands for, whose blends it makes those of `number`.
fn rotation(
    right: &Relation,
    name: &str,
    number: usize,
    blends: &mut [Blend],
) -> Result<Vec<Input>> {
    let refused = |reason: String| Value::from(name).rejected("quaternions", reason);
    let inputs = match right.input(name) {
        Ok(input) => vec![input],
        Err(_) => name.split(',').map(|part| right.input(part.trim())).collect::<Result<_>>()?,
    };
    let types: Vec<_> = inputs.iter().map(|input| &input.data_type).collect();
    if !is_quaternion(&types) {
        let types: Vec<_> = types.iter().map(ToString::to_string).collect();
        return Err(refused(format!(
            "a quaternion is a vector or struct of four floats, or four float columns as in \
             'qx,qy,qz,qw'; this is {}",
            types.join(", ")
        )));
    }
    for input in &inputs {
        if !part(blends, right, &input.path).is_some_and(|blend| blend.rotate(number)) {
            return Err(refused(format!("{} is named twice, or is a time or a key", input.label)));
        }
    }
    Ok(inputs)
}

/// The part of `blends` that is for `path`, unless all of its column is kept.
fn part<'a>(blends: &'a mut [Blend], right: &Relation, path: &ColumnPath) -> Option<&'a mut Blend> {
    blends[path.index].at(right.columns()[path.index].field.data_type(), &path.fields)
}
