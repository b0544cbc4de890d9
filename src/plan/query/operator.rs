//! What a temporal join does with a chunk's probes: match, interpolate, pair or aggregate.

use std::sync::Arc;

use lance_temporal::Direction;
use lance_temporal::asof::{Probes, Stretch};
use lance_temporal::pairing::{Margin, pair};
use lance_temporal::time::Shifts;
use lance_temporal::window::{Frame, Wanted, Windows};

use super::chunk::Chunk;
use super::derive::{Detail, Form};
use super::execution::{Job, Sizes};
use super::interpolation::Interpolation;
use super::join::{AsOf, Join, Method};
use super::plan::Output;
use super::route::Link;
use super::window::{Aggregation, Feed};
use crate::base::options::{Interpolate, Value};
use crate::store::read::Reader;
use crate::{Error, LanceGroup, Result};

/// Each offset multiplies the memory of a row.
const MOST_OFFSETS: usize = 4096;
/// What the kernel holds of a left row's window, and of one aggregate's slots on one thread.
const WINDOW_BYTES: u64 = 64;
const SLOT_BYTES: u64 = 96;
/// What it holds of a row in a window, where the rows themselves are wanted.
const COVERED_BYTES: u64 = 96;

pub(super) enum Operator {
    Match,
    Interpolate(Interpolation),
    /// One to one. It holds the join of the left side with itself, which finds a row's rivals.
    Pair(Box<AsOf>),
    Aggregate(Aggregation),
}

impl Link {
    /// The lengths that its options move times by.
    pub fn shifts(&self) -> Result<Shifts> {
        let options = &self.relationship.options;
        let offsets = options.offsets.clone().unwrap_or_default();
        if offsets.len() > MOST_OFFSETS {
            return Err(Error::Limit {
                object: format!("a list of {} offsets", offsets.len()),
                limit: MOST_OFFSETS.to_string(),
                remedy: "use a window with the aggregate list".into(),
            });
        }
        let (before, after) = self.window.as_ref().map_or((None, None), |it| (it.before, it.after));
        Ok(Shifts { right: options.right_offset, offsets, before, after })
    }
}

impl Join {
    /// How many offsets each left row is matched at, if it has any.
    pub fn offsets(&self) -> Option<usize> {
        self.asof()?.offsets
    }

    pub fn asof(&self) -> Option<&AsOf> {
        match &self.method {
            Method::AsOf(asof) => Some(asof),
            Method::ForeignKey(_) => None,
        }
    }

    /// The memory that a left row takes here, if it would take `plain` with a single match.
    pub fn row_bytes(&self, plain: u64, threads: u64) -> u64 {
        let covered = COVERED_BYTES * (1 + self.right.rows() / self.left.rows().max(1));
        let bytes = match self.asof().map(|asof| &asof.operator) {
            None | Some(Operator::Match) => plain,
            Some(Operator::Interpolate(_)) => 3 * plain,
            Some(Operator::Pair(_)) => plain + WINDOW_BYTES + COVERED_BYTES + covered,
            Some(Operator::Aggregate(all)) => {
                let slots = SLOT_BYTES * threads * all.len() as u64;
                plain + WINDOW_BYTES + slots + if all.has_lists() { covered } else { 0 }
            }
        };
        bytes * self.offsets().unwrap_or(1) as u64
    }
}

impl AsOf {
    /// This join, with the operator that the link's options ask for.
    pub fn operating(mut self, link: &Link, right: &Reader) -> Result<Self> {
        let options = &link.relationship.options;
        self.offsets = options.offsets.as_ref().map(Vec::len).filter(|&count| count > 0);
        let interpolates = options.interpolate == Some(Interpolate::Linear);
        let quaternions = options.quaternions.clone().unwrap_or_default();
        if !quaternions.is_empty() && options.interpolate.is_none() {
            let linear = if link.resample.is_some() { "method" } else { "interpolate" };
            let reason = format!("they count only in an interpolation; add {linear} => 'linear'");
            return Err(Value::from(quaternions).rejected("quaternions", reason));
        }
        self.operator = if let Some(window) = &link.window {
            Operator::Aggregate(Aggregation::bind(window, &self, right)?)
        } else if options.one_to_one == Some(true) {
            let refused = |reason| Err(Value::from(true).rejected("one_to_one", reason));
            if self.rule.direction != Direction::Nearest || options.tolerance.is_none() {
                return refused("it needs direction => 'nearest' and a tolerance");
            }
            if interpolates || self.offsets.is_some() {
                return refused("it cannot be combined with 'interpolate' or 'offsets'");
            }
            let (left, axis) = (self.left.clone(), self.axis.left_twice());
            Operator::Pair(Box::new(Self::new(left.clone(), left, axis, self.rule)))
        } else if interpolates {
            let direction = std::mem::replace(&mut self.rule.direction, Direction::Nearest);
            Operator::Interpolate(Interpolation::bind(right, &self.right, &quaternions, direction)?)
        } else {
            Operator::Match
        };
        Ok(self)
    }

    /// The operator in a word or two, for a plan's description.
    pub fn describe(&self, resampled: bool) -> String {
        let join = if resampled { "RESAMPLE" } else { "ASOF" };
        match &self.operator {
            Operator::Match => format!("{join} {}", self.rule.direction),
            Operator::Interpolate(_) => format!("{join} linear"),
            Operator::Pair(_) => format!("{join} one_to_one"),
            Operator::Aggregate(_) => "WINDOW".to_string(),
        }
    }

    /// The window around a probe in which every right row counts, unless only the closest do.
    pub fn frame(&self) -> Option<Frame> {
        match &self.operator {
            Operator::Match | Operator::Interpolate(_) => None,
            Operator::Pair(_) => Some(Margin::first(&self.axis).frame()),
            Operator::Aggregate(aggregation) => Some(aggregation.frame),
        }
    }

    /// Streams `needed` past the `probes` of join `index`, and returns what it finds for them.
    pub async fn run(
        &self,
        job: &Job,
        chunk: &Chunk,
        index: usize,
        probes: &Probes,
        needed: Vec<Stretch>,
        workers: usize,
    ) -> Result<(Vec<u64>, Detail)> {
        let (join, sizes) = (&job.bound.joins[index], &job.sizes);
        Ok(match &self.operator {
            Operator::Match => {
                let sweep = self.swept(probes, needed, &join.right, sizes, workers).await?;
                let is_time = |it: &Output| {
                    (it.source, it.column.stored().id) == (index + 1, self.right.time.field_id)
                        && matches!(it.form, Form::Plain)
                };
                let Some(at) = job.outputs.iter().position(is_time) else {
                    return Ok((sweep.finish(), Detail::None));
                };
                let (matches, times) = sweep.finish_with_times()?;
                (matches, times.map_or(Detail::None, |times| Detail::Times(times, at)))
            }
            Operator::Interpolate(interpolation) => {
                let sweep = self.swept(probes, needed, &join.right, sizes, workers).await?;
                let (matches, around) = sweep.around(interpolation.direction);
                (matches, Detail::Around(around))
            }
            Operator::Aggregate(aggregation) => {
                let (feed, columns) = aggregation.feed(job, index + 1).await?;
                let windows = Arc::new(Windows::new(probes, aggregation.frame));
                let found = self.scan(&windows, needed, &join.right, &feed, workers).await?;
                (Vec::new(), Detail::Windows(Box::new(found), columns))
            }
            Operator::Pair(_) => {
                let positions = match join.left_source.checked_sub(1) {
                    Some(earlier) => chunk.matches[earlier].clone(),
                    None => chunk
                        .blocks
                        .iter()
                        .flat_map(|(rows, _)| rows.ranges(0..rows.len()))
                        .flatten()
                        .collect(),
                };
                (
                    self.pair(probes, &positions, join, &job.bound.group, sizes, workers).await?,
                    Detail::None,
                )
            }
        })
    }

    /// The partners of the left rows at `positions`, as the pairing of both whole members has them.
    pub async fn pair(
        &self,
        probes: &Probes,
        positions: &[u64],
        join: &Join,
        group: &LanceGroup,
        sizes: &Sizes,
        workers: usize,
    ) -> Result<Vec<u64>> {
        let Operator::Pair(rivals) = &self.operator else {
            return Err(Error::Internal("a join is not one to one".into()));
        };
        let wanted = Wanted { rows: true, ..Wanted::default() };
        let feed = Feed { wanted, inputs: Vec::new(), rows: sizes.read_rows };
        let mut margin = Margin::first(&self.axis);
        loop {
            let windows = Arc::new(Windows::new(probes, margin.frame()));
            let mut sides = Vec::new();
            for (side, reader) in [(&**rivals, &join.left), (self, &join.right)] {
                let needed =
                    side.needed_within(probes, Some(margin.frame()), group, reader, sizes).await?;
                sides.push(side.scan(&windows, needed, reader, &feed, workers).await?.covered);
            }
            match pair(probes, positions, margin, [&sides[0], &sides[1]]) {
                Some(matches) => return Ok(matches),
                None => margin = margin.wider(),
            }
        }
    }
}
