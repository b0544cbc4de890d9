//! A grid of ticks over the times of another relation. Its columns are the keys, then the time.
//!
//! The ticks are numbered key after key and generated chunk by chunk. Only each key's value and the
//! number of its first tick are held.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use lance_temporal::NO_ROW;
use lance_temporal::lookup::Lookup;
use lance_temporal::summary::{Extent, Extents, Summary};
use lance_temporal::time::{self, Step, TimeColumn};

use crate::base::options::{ResampleOptions, Value};
use crate::exec::column::{Column, Form, taken};
use crate::exec::delta::Delta;
use crate::exec::filter::Predicate;
use crate::exec::join::read_events;
use crate::exec::positions::{Positions, extend};
use crate::exec::relation::Node;
use crate::exec::task::{Stop, Task};
use crate::exec::{ColumnPath, EventInputs, Input, Relation};
use crate::store::read::pieces;
use crate::{Error, Result};

/// More than this is taken for a stray time or a wrong unit.
const MAX_TICKS: i128 = 10_000_000_000;

/// A key, by its number, and the numbers on the grid of some of its ticks.
type Run = (u32, Range<i128>);

pub(crate) struct Grid {
    pub(in crate::exec) ticks: time::Grid,
    /// Whether a key's ticks start with that of its first row's bar, instead of after that row.
    has_bars: bool,
    time_type: DataType,
    /// For each key column, its value for each key.
    keys: Vec<ArrayRef>,
    /// For each key, the number of its first tick on the grid.
    first_ticks: Vec<i128>,
    /// The position of each key's first tick, and the number of ticks at the end.
    starts: Vec<u64>,
    /// The least and the greatest raw time of any key.
    times: (i128, i128),
    /// The relation that it lies over, in a plan's description.
    pub(in crate::exec) over: String,
    /// Its step, in a plan's explanation.
    pub(in crate::exec) step: String,
}

impl Grid {
    /// The grid that `options` ask for over `events` of `relation`, still without ticks.
    pub fn new(
        relation: &Relation,
        events: &EventInputs,
        options: &ResampleOptions,
    ) -> Result<Self> {
        let (step, said) = match (options.every, options.rate) {
            (Some(every), None) if every.signum() > 0 => {
                (Step::Every(every), format!("every {every}"))
            }
            (Some(every), None) => {
                return Err(Value::from(every).rejected("every", "a step must be positive"));
            }
            (None, Some(rate)) => (Step::Rate(rate), format!("{rate} a second")),
            _ => {
                let remedy = "give one of them, as in every => '10ms' or rate => 30";
                return Err(Error::invalid(
                    "a resampling",
                    "needs either 'every' or 'rate'",
                    remedy,
                ));
            }
        };
        let EventInputs { time, keys } = events;
        if keys.iter().any(|key| key.path == time.path) {
            let remedy = "leave it out of 'by'";
            return Err(Error::invalid(&time.label, "is both the time and a key", remedy));
        }
        let clock = TimeColumn::new(&time.label, &time.data_type, options.time_unit)?;
        let (origin, limits) = (options.origin, [options.start, options.stop]);
        let (zone, has_bars) = (options.time_zone.as_ref(), options.aggregates.is_some());
        let has_dates =
            matches!(time.data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
        let said = zone.map_or_else(|| said.clone(), |zone| format!("{said} in {zone}"));
        Ok(Self {
            ticks: match zone.is_some() || (has_bars && has_dates) {
                true => time::Grid::in_zone(clock, step, origin, limits, zone)?,
                false => time::Grid::new(clock, step, origin, limits)?,
            },
            has_bars,
            time_type: time.data_type.clone(),
            keys: keys.iter().map(|key| new_empty_array(&key.data_type)).collect(),
            first_ticks: Vec::new(),
            starts: vec![0],
            times: (0, 0),
            over: relation.describe(),
            step: said,
        })
    }

    /// Finds each key's ticks, from the `summaries` of the `events` of `relation`.
    pub async fn place(
        &mut self,
        relation: &Relation,
        events: &EventInputs,
        summaries: &[Summary],
        task: &Task,
    ) -> Result<()> {
        let (mut extents, mut first, paths) = (Extents::default(), 0, events.paths());
        for summary in summaries {
            for unlisted in extents.add(summary, first) {
                for rows in pieces(unlisted, task.sizes.read_rows) {
                    let start = rows.start;
                    let (events, _) = read_events(relation, task, &[rows], &paths, &[]).await?;
                    extents.push(&events, start)?;
                    tokio::task::yield_now().await;
                }
            }
            first += u64::from(summary.rows());
        }
        let mut extents = extents.finish();
        if self.has_bars {
            extents.iter_mut().for_each(|it| it.first = self.ticks.bar(it.first).start);
        }
        let positions = extents.iter().map(|extent| extent.row).collect();
        let keys = relation.fetch(task, &positions, &paths[1..]).await.map_err(Stop::into_error)?;
        self.keys = Column::read(&keys, Form::Output, task.workers).await?;
        self.number(&extents, &relation.label())
    }

    /// The grid as a relation, named after `relation`, and its own time column and keys.
    pub fn into_relation(
        self,
        relation: &Relation,
        events: &EventInputs,
    ) -> (Relation, EventInputs) {
        let inputs = events.keys.iter().chain([&events.time]);
        let columns = inputs.clone().map(|input| {
            relation.attribute(&input.path).with(|field| field.with_name(&input.name))
        });
        let title = ("the grid of", relation.name().to_string());
        let grid = Relation::new(title, columns.collect(), Node::Grid(Arc::new(self)));
        let own = |at: usize, input: &Input| Input { path: ColumnPath::whole(at), ..input.clone() };
        let keys = events.keys.iter().enumerate().map(|(at, key)| own(at, key)).collect();
        (grid, EventInputs { time: own(events.keys.len(), &events.time), keys })
    }

    fn number(&mut self, extents: &[Extent], label: &str) -> Result<()> {
        let ticks: Vec<_> =
            extents.iter().map(|it| self.ticks.between(it.first, it.last)).collect();
        let length = |key: usize| ticks[key].end - ticks[key].start;
        let total = (0..ticks.len()).map(length).fold(0, i128::saturating_add);
        if let Some(key) =
            (0..ticks.len()).max_by_key(|&key| length(key)).filter(|_| total > MAX_TICKS)
        {
            let ends = self.ticks.column_of(vec![extents[key].first, extents[key].last])?;
            let shown = |values: &ArrayRef, at| {
                array_value_to_string(values, at).unwrap_or_else(|_| "?".into())
            };
            let parts: Vec<_> = self.keys.iter().map(|values| shown(values, key)).collect();
            let whose = match parts.is_empty() {
                true => "its times run".into(),
                false => format!("key '{}' runs", parts.join("', '")),
            };
            let (from, to) = (shown(&ends, 0), shown(&ends, 1));
            let remedy =
                "choose a longer step, or leave stray times out with 'start', 'stop' or 'filter'";
            return Err(Error::Limit {
                object: format!("the grid of {label} ({whose} from {from} to {to})"),
                limit: "10 billion ticks".into(),
                remedy: remedy.into(),
            });
        }
        let cover = |(min, max): (i128, i128), it: &Extent| (min.min(it.first), max.max(it.last));
        self.times = extents.iter().fold((i128::MAX, i128::MIN), cover);
        self.first_ticks = ticks.iter().map(|ticks| ticks.start).collect();
        (0..ticks.len()).for_each(|key| self.starts.push(self.starts[key] + length(key) as u64));
        Ok(())
    }

    /// How many ticks all keys have.
    pub fn rows(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The values of a key column, or the times, of the ticks at `rows`.
    pub(in crate::exec) fn column(&self, rows: &Positions, index: usize) -> Result<Column> {
        let runs = self.runs(&rows.to_ranges());
        let Some(values) = self.keys.get(index) else {
            let ticks: Vec<_> = runs.into_iter().map(|(_, ticks)| ticks).collect();
            return Ok(Column::Ready(cast(&self.ticks.times(&ticks)?, &self.time_type)?));
        };
        let mut order = Vec::with_capacity(rows.len());
        for (run, (_, ticks)) in (0_u32..).zip(&runs) {
            order.resize(order.len() + (ticks.end - ticks.start) as usize, run);
        }
        let of_runs = UInt32Array::from_iter_values(runs.iter().map(|(key, _)| *key));
        Ok(Column::ordered(taken(values, &of_runs)?, Some(order.into())))
    }

    /// The ticks that can pass `predicates`, if those say anything of keys or times.
    pub(in crate::exec) fn prune(
        &self,
        predicates: &[Predicate],
    ) -> Result<Option<Vec<Range<u64>>>> {
        let columns = std::iter::once(self.keys.len()).chain(0..self.keys.len());
        let columns: Vec<_> = columns.map(ColumnPath::whole).collect();
        let bounds = Predicate::bounds(predicates, &columns)?;
        if !bounds.restricts() {
            return Ok(None);
        }
        let (min, max) = bounds.times();
        let timely = self.ticks.between(min.max(self.times.0), max.min(self.times.1));
        let allowed = bounds.allows(&self.keys, self.first_ticks.len())?;
        let mut rows = Vec::new();
        for key in (0..allowed.len()).filter(|&key| allowed[key]) {
            let (start, length) = (self.starts[key], self.starts[key + 1] - self.starts[key]);
            let position = |tick: i128| {
                start + tick.saturating_sub(self.first_ticks[key]).clamp(0, length.into()) as u64
            };
            extend(&mut rows, position(timely.start)..position(timely.end));
        }
        Ok(Some(rows))
    }

    /// The ticks that it shares with `later`, a grid with the same options.
    pub(in crate::exec) fn delta(&self, later: &Self) -> Result<Delta> {
        let (mut known, mut delta) =
            (Lookup::default(), Delta::unknown([self.rows(), later.rows()]));
        if self.rows() == 0 || later.rows() == 0 {
            return Ok(delta);
        }
        known.push(&self.keys, self.first_ticks.len())?;
        let found = known.find(&later.keys, later.first_ticks.len())?.into_iter().enumerate();
        for (new, old) in found.filter(|(_, old)| *old != NO_ROW) {
            let both = [(self, old as usize), (later, new)];
            let [old, new] = both.map(|(grid, key)| {
                let (first, rows) =
                    (grid.first_ticks[key], grid.starts[key + 1] - grid.starts[key]);
                first..first + i128::from(rows)
            });
            let shared = old.start.max(new.start)..old.end.min(new.end);
            if !shared.is_empty() {
                let starts = both.map(|(grid, key)| {
                    grid.starts[key] + (shared.start - grid.first_ticks[key]) as u64
                });
                delta.keep(starts, (shared.end - shared.start) as u64);
            }
        }
        Ok(delta)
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
}
