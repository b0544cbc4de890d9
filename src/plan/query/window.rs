//! Window aggregates: their columns, and the I/O that feeds the kernel.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::FutureExt;
use lance_temporal::asof::Stretch;
use lance_temporal::window::{Findings, Frame, Reduction, Scan, Wanted, Windows};

use super::derive::{Form, Pick};
use super::execution::Job;
use super::join::AsOf;
use super::plan::Output;
use super::route::Route;
use crate::base::options::{Aggregate, Function, JoinOptions, Value, WindowOptions};
use crate::base::parallel::fold_in_parallel;
use crate::store::read::{Input, Reader};
use crate::{Error, Relationship, Result, ResultExt};

/// Blobs can have any size, so few are read at once.
const BLOBS_PER_READ: u64 = 16;

pub(super) struct Aggregation {
    pub frame: Frame,
    aggregates: Vec<(Aggregate, Form, Input)>,
}

/// What a scan reads and computes.
pub(super) struct Feed {
    pub wanted: Wanted,
    pub inputs: Vec<Input>,
    /// How many rows are read at once.
    pub rows: u64,
}

impl Route {
    /// This route of one join as a window. `given` are the options that the user chose for it.
    pub fn windowed(mut self, given: &JoinOptions, window: &WindowOptions) -> Result<Self> {
        let refused =
            |problem: &str, remedy: &str| Err(Error::invalid("the window", problem, remedy));
        let [link] = &mut self.links[..] else {
            return refused("needs exactly one member to aggregate", "name it in 'include'");
        };
        if link.relationship.kind != Relationship::TEMPORAL_ASOF {
            let problem =
                format!("uses relationship '{}', which has no times", link.relationship.name);
            return refused(&problem, "choose one of type temporal_asof");
        }
        let applies = |(name, _): &(&str, Value)| WindowOptions::JOIN_NAMES.contains(name);
        if let Some((name, _)) = given.values().into_iter().find(|option| !applies(option)) {
            return refused(&format!("has '{name}', which only a match takes"), "leave it out");
        }
        if window.before.or(window.after).is_none() {
            return refused("has no length", "give 'before' or 'after', as in before => '50ms'");
        }
        for (name, length) in [("before", window.before), ("after", window.after)] {
            if let Some(length) = length.filter(|length| length.signum() < 0) {
                let reason = "it cannot be negative; 'right_offset' moves a whole window";
                return Err(Value::from(length).rejected(name, reason));
            }
        }
        let stored = std::mem::take(&mut link.relationship.options).values();
        for (name, value) in stored.into_iter().filter(applies) {
            link.relationship.options.set(name, &value)?;
        }
        link.window = Some(window.clone());
        Ok(self)
    }
}

impl Aggregation {
    pub fn bind(options: &WindowOptions, join: &AsOf, right: &Reader) -> Result<Self> {
        let bind = |aggregate: Aggregate| {
            // Every row in a window has a time, so counting those counts the rows.
            let input = match &aggregate.column {
                Some(name) => {
                    right.input(name).context(|| format!("in the aggregate {aggregate}"))?
                }
                None => join.right.time.clone(),
            };
            let reduced = |reduction| Form::Reduced(reduction, input.clone());
            let form = match aggregate.function {
                Function::Count => reduced(Reduction::Count),
                Function::Sum => reduced(Reduction::Sum),
                Function::Avg => reduced(Reduction::Mean),
                Function::Min => reduced(Reduction::Min),
                Function::Max => reduced(Reduction::Max),
                Function::Stddev => reduced(Reduction::StandardDeviation),
                Function::First => Form::Picked(Pick::First, input.clone()),
                Function::Last => Form::Picked(Pick::Last, input.clone()),
                Function::List => Form::Picked(Pick::Window, input.clone()),
            };
            Ok((aggregate, form, input))
        };
        let aggregates = options.aggregates.clone().unwrap_or_else(|| vec![Aggregate::COUNT_ROWS]);
        Ok(Self {
            frame: Frame::of(&join.axis, options.closed.unwrap_or_default()),
            aggregates: aggregates.into_iter().map(bind).collect::<Result<_>>()?,
        })
    }

    pub fn len(&self) -> usize {
        self.aggregates.len()
    }

    pub fn has_lists(&self) -> bool {
        self.aggregates.iter().any(|(aggregate, ..)| aggregate.function == Function::List)
    }

    /// One column for each aggregate.
    pub fn outputs(&self, prefix: &str, source: usize) -> Result<Vec<(Field, Output)>> {
        let output = |(aggregate, form, input): &(Aggregate, Form, Input)| {
            let name = aggregate.alias.clone().unwrap_or_else(|| {
                let column =
                    aggregate.column.iter().map(|name| format!("_{}", name.replace('.', "_")));
                format!("{prefix}{}{}", aggregate.function, column.collect::<String>())
            });
            let field = match form {
                Form::Reduced(reduction, _) => {
                    let data_type = reduction.data_type(&input.label, &input.data_type);
                    Field::new(
                        name,
                        data_type.context(|| format!("in the aggregate {aggregate}"))?,
                        true,
                    )
                }
                Form::Picked(Pick::Window, _) => {
                    Field::new(name, DataType::new_list(input.data_type.clone(), true), true)
                }
                _ if input.is_top_level() => {
                    input.column.field.as_ref().clone().with_name(name).with_nullable(true)
                }
                _ => Field::new(name, input.data_type.clone(), true),
            };
            Ok((field, Output { source, column: input.column.clone(), form: form.clone() }))
        };
        self.aggregates.iter().map(output).collect()
    }

    /// What the projected columns of `source` need, and the column that each reduction is.
    pub async fn feed(&self, job: &Job, source: usize) -> Result<(Feed, Vec<usize>)> {
        let mut feed =
            Feed { wanted: Wanted::default(), inputs: Vec::new(), rows: job.sizes.read_rows };
        let (mut columns, reader) = (Vec::new(), job.bound.reader(source));
        for (at, output) in job.outputs.iter().enumerate().filter(|(_, it)| it.source == source) {
            match &output.form {
                Form::Reduced(reduction, input) => {
                    let known = feed.inputs.iter().position(|it| it.field_id == input.field_id);
                    let index = known.unwrap_or(feed.inputs.len());
                    feed.inputs.extend(known.is_none().then(|| input.clone()));
                    feed.wanted.reductions.push((*reduction, index, input.data_type.clone()));
                    columns.push(at);
                    let fitting = match input.column.has_blobs {
                        true => BLOBS_PER_READ,
                        false => job.sizes.batch_bytes / reader.width(&input.column, 0..1).await?,
                    };
                    feed.rows = feed.rows.min(fitting.max(1));
                }
                Form::Picked(Pick::Window, _) => feed.wanted.rows = true,
                _ => feed.wanted.ends = true,
            }
        }
        Ok((feed, columns))
    }
}

impl AsOf {
    /// Streams the `needed` rows of the right side into `windows`.
    pub async fn scan(
        &self,
        windows: &Arc<Windows>,
        needed: Vec<Stretch>,
        right: &Arc<Reader>,
        feed: &Feed,
        workers: usize,
    ) -> Result<Findings> {
        let batches = Stretch::batches(needed, feed.rows);
        let count = batches.len();
        let job = Arc::new((right.clone(), self.right.clone(), feed.inputs.clone(), batches));
        let take_in = move |scan: lance_temporal::Result<Scan>, index: usize| {
            let job = job.clone();
            async move {
                let (right, events, inputs, batches) = &*job;
                let (mut scan, batch) = (scan?, &batches[index]);
                let rows: Vec<Range<u64>> =
                    batch.iter().map(|stretch| stretch.rows.clone()).collect();
                let found = right.read_events(events, &rows, batch[0].needs_keys()).await?;
                let mut columns = Vec::new();
                for input in inputs {
                    columns.push(match input.field_id == events.time.field_id {
                        true => found.times.clone(),
                        false => right.read_input(input, &rows).await?,
                    });
                }
                scan.feed(batch, &found, &columns)?;
                Ok(Ok(scan))
            }
            .boxed()
        };
        let start = || Scan::new(windows, &self.axis, &feed.wanted);
        let scans = fold_in_parallel(count, workers, start, take_in).await?;
        let all = scans.into_iter().reduce(|all, other| Ok(all?.absorb(other?)));
        Ok(all.unwrap_or_else(start)?.finish()?)
    }
}
