//! Resampling: a grid of ticks takes the place of the base's rows, and is joined to the member.
//!
//! The ticks are numbered key after key and generated block by block. Only each key's value and the
//! number of its first tick are held.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, StructArray, UInt32Array, new_empty_array,
};
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use lance_temporal::interpolate::field_for;
use lance_temporal::summary::{Atlas, Extent, Extents, SummaryBuilder};
use lance_temporal::time::{Grid, Step, TimeColumn};

use super::chunk::Rows;
use super::derive::{self, Form};
use super::join::{Join, Method};
use super::plan::{Bound, Output};
use super::route::{Link, Route};
use super::sieve;
use crate::base::options::{ResampleOptions, Value};
use crate::exec::summary;
use crate::store::read::{Column, Input, pieces};
use crate::{Error, LanceGroup, Relationship, Result, View};

/// More than this is taken for a stray time or a wrong unit.
const MOST_TICKS: i128 = 10_000_000_000;
/// Rows whose keys and times are read at once.
const READ_ROWS: u64 = 1 << 16;

/// A key, by its number, and the numbers on the grid of some of its ticks.
type Run = (u32, Range<i128>);

pub(super) struct Resampled {
    grid: Grid,
    /// The key columns, then the time column.
    inputs: Vec<Input>,
    /// For each key column, its value for each key.
    keys: Vec<ArrayRef>,
    /// For each key, the number of its first tick on the grid.
    first_ticks: Vec<i128>,
    /// The position of each key's first tick, and the number of ticks at the end.
    starts: Vec<u64>,
}

impl Route {
    pub fn resample(group: &LanceGroup, member: &str, options: &ResampleOptions) -> Result<Self> {
        let mut route = Self::member(group, member)?;
        let relationship =
            Relationship { options: options.join(), ..Relationship::between("", member, member) };
        route.links.push(Link {
            left: 0,
            relationship,
            resample: Some(options.clone()),
            window: None,
        });
        Ok(route)
    }

    pub fn resampled_view(group: &LanceGroup, view: &View) -> Result<Self> {
        if !view.include.is_empty() || !view.relationships.is_empty() {
            let (object, remedy) =
                (format!("view '{}'", view.name), "leave out 'include' and 'relationship'");
            return Err(Error::invalid(object, "resamples its base alone", remedy));
        }
        let mut options = view.resample.clone();
        view.options.values().iter().try_for_each(|(name, value)| options.set(name, value))?;
        Self::resample(group, &view.base, &options)
    }
}

impl Resampled {
    /// The grid that `route` asks for, if any, still without ticks.
    pub fn bind(route: &Route, joins: &[Join]) -> Result<Option<Self>> {
        let Some(options) = route.links.first().and_then(|link| link.resample.as_ref()) else {
            return Ok(None);
        };
        let step = match (options.every, options.rate) {
            (Some(every), None) if every.signum() > 0 => Step::Every(every),
            (Some(every), None) => {
                return Err(Value::from(every).rejected("every", "a step must be positive"));
            }
            (None, Some(rate)) => Step::Rate(rate),
            _ => {
                let remedy = "give one of them, as in every => '10ms' or rate => 30";
                return Err(Error::invalid(
                    "a resampling",
                    "needs either 'every' or 'rate'",
                    remedy,
                ));
            }
        };
        let inputs = joins[0].left_inputs();
        let (time, keys) = (&inputs[inputs.len() - 1], &inputs[..inputs.len() - 1]);
        if keys.iter().any(|key| key.field_id == time.field_id) {
            return Err(Error::invalid(
                &time.label,
                "is both the time and a key",
                "leave it out of 'by'",
            ));
        }
        let clock = TimeColumn::new(&time.label, &time.data_type, options.time_unit)?;
        let grid = Grid::new(clock, step, options.origin, [options.start, options.stop])?;
        let keys = keys.iter().map(|key| new_empty_array(&key.data_type)).collect();
        Ok(Some(Self { grid, inputs, keys, first_ticks: Vec::new(), starts: vec![0] }))
    }

    /// The member's columns, of which the keys and the time are the grid's.
    pub fn lay_out(&self, join: &Join) -> Result<(SchemaRef, Vec<Output>)> {
        let (mut fields, mut outputs) = (Vec::new(), Vec::new());
        let mut matched = derive::outputs(join, 1)?;
        for column in join.right.columns() {
            let is_it =
                |it: &Input| it.is_top_level() && it.column.field.name() == column.field.name();
            if let Some(input) = self.inputs.iter().position(is_it) {
                fields.push(column.field.clone());
                outputs.push(Output { source: 0, column: column.clone(), form: Form::Grid(input) });
            } else if let Some(at) =
                matched.iter().position(|(_, it)| Arc::ptr_eq(&it.column, column))
            {
                let (field, output) = matched.swap_remove(at);
                fields.push(field_for(
                    &field,
                    &self.graft(column, new_empty_array(field.data_type()), &[])?,
                ));
                outputs.push(output);
            }
        }
        Ok((Arc::new(Schema::new(fields)), outputs))
    }

    /// Finds each key's ticks, if `bound` is a resampling. Its filter then chooses the samples.
    pub async fn place_ticks(bound: &mut Bound) -> Result<()> {
        let (Some(this), Some([Join { method: Method::AsOf(asof), .. }])) =
            (&mut bound.resampled, Arc::get_mut(&mut bound.joins))
        else {
            return Ok(());
        };
        let (member, columns, threads) =
            (&bound.base, &asof.right, bound.group.context().resources.threads);
        let filter = bound.filter.take().map(Arc::new);
        let summaries = match &filter {
            Some(filter) => sieve::summaries(filter, member, columns).await?,
            None => match summary::load(&bound.group, member, columns).await {
                Some(stored) => stored,
                None => {
                    summary::compute(
                        member,
                        columns,
                        SummaryBuilder::ZONE_ROWS,
                        Vec::new(),
                        threads,
                    )
                    .await?
                }
            },
        };
        let mut extents = Extents::default();
        for (fragment, summary) in summaries.iter().enumerate() {
            for unlisted in extents.add(summary, member.fragment_rows(fragment).start) {
                for rows in pieces(unlisted, READ_ROWS) {
                    let rows = [rows];
                    let events = member.read_events(columns, &rows, true).await?;
                    extents.push(
                        &sieve::sift(events, filter.as_deref(), member, &rows).await?,
                        rows[0].start,
                    )?;
                    tokio::task::yield_now().await;
                }
            }
        }
        let extents = extents.finish();
        let positions: Vec<u64> = extents.iter().map(|extent| extent.row).collect();
        this.keys = member.fetch_inputs(&columns.keys, &positions, threads).await?;
        this.number(&extents, member.name())?;
        asof.atlas = Atlas::new(asof.axis.clone(), summaries).into();
        asof.sieve = filter;
        Ok(())
    }

    fn number(&mut self, extents: &[Extent], member: &str) -> Result<()> {
        let ticks: Vec<_> = extents.iter().map(|it| self.grid.between(it.first, it.last)).collect();
        let length = |key: usize| ticks[key].end - ticks[key].start;
        let total = (0..ticks.len()).map(length).fold(0, i128::saturating_add);
        if let Some(key) =
            (0..ticks.len()).max_by_key(|&key| length(key)).filter(|_| total > MOST_TICKS)
        {
            let ends = self.grid.column_of(vec![extents[key].first, extents[key].last])?;
            let shown = |values: &ArrayRef, at| {
                array_value_to_string(values, at).unwrap_or_else(|_| "?".into())
            };
            let parts: Vec<_> = self.keys.iter().map(|values| shown(values, key)).collect();
            let whose = if parts.is_empty() {
                "its times run".into()
            } else {
                format!("key '{}' runs", parts.join("', '"))
            };
            return Err(Error::Limit {
                object: format!("the grid of member '{member}' ({whose} from {} to {})", shown(&ends, 0), shown(&ends, 1)),
                limit: "10 billion ticks".into(),
                remedy: "choose a longer step, or leave stray times out with 'start', 'stop' or 'filter'".into(),
            });
        }
        self.first_ticks = ticks.iter().map(|ticks| ticks.start).collect();
        (0..ticks.len()).for_each(|key| self.starts.push(self.starts[key] + length(key) as u64));
        Ok(())
    }

    /// How many ticks all keys have.
    pub fn rows(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The keys and then the times of a block's ticks. Keys may come as dictionaries.
    pub fn events(&self, rows: &Rows) -> Result<Vec<ArrayRef>> {
        let runs = self.runs(&rows.ranges(0..rows.len()));
        let key = |values: &ArrayRef| -> Result<ArrayRef> {
            let of_runs = UInt32Array::from_iter_values(runs.iter().map(|(key, _)| *key));
            let (values, of_ticks) = (take(values, &of_runs, None)?, repeated(&runs, |run| run));
            Ok(match values.data_type() {
                DataType::Dictionary(..) => take(&values, &of_ticks, None)?,
                _ => Arc::new(DictionaryArray::try_new(of_ticks, values)?),
            })
        };
        self.keys.iter().map(key).chain([self.times(&runs)]).collect()
    }

    /// The values of a key column, or the times, of the ticks at `rows`.
    pub fn values(&self, input: usize, rows: &[Range<u64>]) -> Result<ArrayRef> {
        let runs = self.runs(rows);
        match self.keys.get(input) {
            Some(values) => Ok(take(values, &repeated(&runs, |run| runs[run as usize].0), None)?),
            None => self.times(&runs),
        }
    }

    /// `rows` cut where the key changes.
    fn runs(&self, rows: &[Range<u64>]) -> Vec<Run> {
        let mut runs = Vec::new();
        for Range { mut start, end } in rows.iter().cloned() {
            while start < end {
                let key = self.starts.partition_point(|&first| first <= start) - 1;
                let length = end.min(self.starts[key + 1]) - start;
                let first = self.first_ticks[key] + i128::from(start - self.starts[key]);
                runs.push((key as u32, first..first + i128::from(length)));
                start += length;
            }
        }
        runs
    }

    fn times(&self, runs: &[Run]) -> Result<ArrayRef> {
        let ticks: Vec<_> = runs.iter().map(|(_, ticks)| ticks.clone()).collect();
        Ok(cast(&self.grid.times(&ticks)?, &self.inputs[self.keys.len()].data_type)?)
    }

    /// The `values` of `column` at `rows`, with the grid's in those of its fields that are a key or
    /// the time.
    pub fn graft(
        &self,
        column: &Column,
        mut values: ArrayRef,
        rows: &[Range<u64>],
    ) -> Result<ArrayRef> {
        for (index, input) in self.inputs.iter().enumerate() {
            if input.column.field.name() == column.field.name() {
                values = replaced(&values, input.path(), &self.values(index, rows)?)?;
            }
        }
        Ok(values)
    }
}

/// For each tick of `runs`, what `index` makes of the number of its run.
fn repeated(runs: &[Run], index: impl Fn(u32) -> u32) -> UInt32Array {
    let mut indices = Vec::new();
    for (run, (_, ticks)) in (0..).zip(runs) {
        indices.resize(indices.len() + (ticks.end - ticks.start) as usize, index(run));
    }
    indices.into()
}

/// `parent` with `values` at `path`. The structs on the way are never NULL, but their other fields
/// are where they were.
fn replaced(parent: &ArrayRef, path: &[String], values: &ArrayRef) -> Result<ArrayRef> {
    let (Some((name, rest)), Some(parent)) = (path.split_first(), parent.as_struct_opt()) else {
        return Ok(values.clone());
    };
    let (missing, mut children) = (is_null(parent)?, Vec::new());
    for (field, child) in parent.fields().iter().zip(parent.columns()) {
        let plain = parent.null_count() == 0 || child.data_type().is_null();
        let child = if plain { child.clone() } else { nullif(child, &missing)? };
        let child = if field.name() == name { replaced(&child, rest, values)? } else { child };
        children.push((field_for(field, &child), child));
    }
    let (fields, children): (Vec<_>, _) = children.into_iter().unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), children, None)?))
}
