//! Resampling: a grid of ticks is joined to a relation, and takes the place of its keys and time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::compute::is_null;
use lance_temporal::interpolate::field_for;

use super::column::hidden;
use super::join::Join;
use super::leaf::Grid;
use super::project::Output;
use super::summary::Summarized;
use super::task::{Sizes, Task};
use super::{ColumnPath, EventInputs, Relation};
use crate::base::options::ResampleOptions;
use crate::{Error, Resources, Result};

/// The options that say which row a tick takes.
const PICKING: &[&str] = &["method", "tolerance", "tie_break", "quaternions", "skip_nulls"];

impl Relation {
    /// This relation on the grid that `options` describe. Without `resources`, no row is read to
    /// find the ticks, and there are none.
    pub async fn resampled(
        &self,
        options: &ResampleOptions,
        resources: Option<Resources>,
    ) -> Result<Self> {
        check_bar_options(options)?;
        let joining = options.join();
        let time = self.input(joining.right_time_column())?;
        let events = EventInputs { time, keys: self.inputs(joining.right_keys())? };
        let mut grid = Grid::new(self, &events, options)?;
        let mut summarized = None;
        if let Some(resources) = resources {
            let sizes = Arc::new(Sizes::new(resources, None));
            let task = Task::new(sizes, resources.threads);
            let found = Summarized::of(self, &events.paths(), &task.sizes).await?;
            grid.place(self, &events, &found.summaries, &task).await?;
            summarized = Some(found);
        }

        let steps = grid.ticks.clone();
        let (grid, ticks) = grid.into_relation(self, &events);
        if options.aggregates.is_some() {
            return with_bars(
                &grid,
                Join::of_bars(&grid, ticks, steps, self, options)?,
                summarized,
            );
        }
        // The grid's keys and time are all that is needed of a column that is one of them.
        let own: Vec<_> = events.keys.iter().chain([&events.time]).map(|it| &it.path).collect();
        let mut outputs = Output::all(self);
        outputs.retain(|output| output.path().is_some_and(|path| !own.contains(&path)));
        let join = Join::of_grid(&grid, ticks, self, &outputs, &joining)?;
        if let Some((side, summarized)) = join.side().zip(summarized) {
            side.remember(summarized);
        }
        let joined = grid.joined(vec![join]);

        let mut matched = (own.len()..).map(ColumnPath::whole);
        let mut outputs = Vec::new();
        for index in 0..self.columns().len() {
            let inside = own.iter().enumerate().filter(|(_, path)| path.index == index);
            let inside: Vec<_> = inside.map(|(at, path)| (at, path.fields.clone())).collect();
            outputs.extend(match inside.iter().find(|(_, fields)| fields.is_empty()) {
                Some((at, _)) => Some(Output::of(&joined, ColumnPath::whole(*at))),
                None => matched.next().map(|path| grafted(&joined, path, inside)).transpose()?,
            });
        }
        Ok(joined.project(outputs))
    }
}

/// Fails if `options` mix those of bars with those that pick a row for each tick.
fn check_bar_options(options: &ResampleOptions) -> Result<()> {
    let (unfit, problem, remedy): (&[&str], _, _) = match options.aggregates {
        Some(_) => (PICKING, "does not apply to bars", "leave it or 'aggregates' out"),
        None => (&["fill"], "only applies to bars", "give 'aggregates', or use 'method'"),
    };
    match options.values().iter().find(|(name, _)| unfit.contains(name)) {
        Some((name, _)) => Err(Error::invalid(format!("option '{name}'"), problem, remedy)),
        None => Ok(()),
    }
}

/// The keys and the time of `grid`, and then the aggregates of `join`.
fn with_bars(grid: &Relation, join: Join, summarized: Option<Summarized>) -> Result<Relation> {
    if let Some((side, summarized)) = join.side().zip(summarized) {
        side.remember(summarized);
    }
    let (joined, mut outputs) = (grid.joined(vec![join]), Vec::<Output>::new());
    for (at, output) in Output::all(&joined).into_iter().enumerate() {
        let mut name = output.column.name().to_string();
        if at < grid.columns().len() {
            name = name.replace('.', "_");
        }
        if outputs.iter().any(|it| it.column.name() == name) {
            let object = format!("column '{name}' of the bars");
            return Err(Error::invalid(object, "is given twice", "name the aggregate with AS"));
        }
        outputs.push(output.named(&name));
    }
    Ok(joined.project(outputs))
}

/// The column at `path`, in which each of some `fields` holds the grid's column with that index.
fn grafted(
    joined: &Relation,
    path: ColumnPath,
    fields: Vec<(usize, Vec<String>)>,
) -> Result<Output> {
    if fields.is_empty() {
        return Ok(Output::of(joined, path));
    }
    let column = joined.attribute(&path);
    let ticks = fields.iter().map(|(at, _)| ColumnPath::whole(*at));
    let inputs: Vec<_> = std::iter::once(path).chain(ticks).collect();
    let graft = move |values: &[ArrayRef], _: usize| {
        let mut grafts = fields.iter().zip(&values[1..]);
        grafts.try_fold(values[0].clone(), |all, ((_, path), ticks)| replaced(&all, path, ticks))
    };
    let empty = |path| new_empty_array(joined.attribute(path).field.data_type());
    let values = graft(&inputs.iter().map(empty).collect::<Vec<_>>(), 0)?;
    let column = column.with(|field| Arc::unwrap_or_clone(field_for(&field, &values)));
    Ok(Output::computed(column, inputs, graft))
}

/// `parent` with `values` at `path`. The structs on the way are never NULL, but their other fields
/// are where they were.
fn replaced(parent: &ArrayRef, path: &[String], values: &ArrayRef) -> Result<ArrayRef> {
    let (Some((name, rest)), Some(parent)) = (path.split_first(), parent.as_struct_opt()) else {
        return Ok(values.clone());
    };
    let (missing, mut children) = (is_null(parent)?, Vec::new());
    for (field, child) in parent.fields().iter().zip(parent.columns()) {
        let child = if parent.null_count() == 0 { child.clone() } else { hidden(child, &missing)? };
        let child = if field.name() == name { replaced(&child, rest, values)? } else { child };
        children.push((field_for(field, &child), child));
    }
    let (fields, children): (Vec<_>, _) = children.into_iter().unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), children, None)?))
}
