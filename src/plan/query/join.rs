//! One join of a plan: its columns and types, and the I/O that feeds the kernel.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use lance_temporal::asof::{Events, Probes, ProbesBuilder, Stretch, Sweep};
use lance_temporal::lookup::Lookup;
use lance_temporal::summary::Atlas;
use lance_temporal::time::{Axis, TimeColumn};
use lance_temporal::window::Frame;
use lance_temporal::{Rule, Unit, keys, offsets};
use tokio::sync::OnceCell;

use super::execution::Sizes;
use super::operator::Operator;
use super::route::Link;
use super::sieve;
use crate::base::options::Output;
use crate::base::parallel::fold_in_parallel;
use crate::exec::filter::Filter;
use crate::exec::summary;
use crate::store::read::{EventColumns, Input, Reader, pieces};
use crate::{Error, LanceGroup, Relationship, Result, ResultExt};

pub(super) struct Join {
    /// The left side: 0 for the base, or one more than the index of the join that brought it in.
    pub left_source: usize,
    pub left: Arc<Reader>,
    pub right: Arc<Reader>,
    pub prefix: String,
    /// Whether left rows without a match are left out.
    pub inner: bool,
    pub method: Method,
}

pub(super) enum Method {
    AsOf(Box<AsOf>),
    ForeignKey(Box<ForeignKey>),
}

pub(super) struct AsOf {
    pub left: EventColumns,
    pub right: EventColumns,
    pub axis: Axis,
    pub rule: Rule,
    pub atlas: OnceCell<Atlas>,
    pub operator: Operator,
    /// How many offsets each left row is matched at, if it has any.
    pub offsets: Option<usize>,
    /// What the right rows must pass to count at all.
    pub sieve: Option<Arc<Filter>>,
}

pub(super) struct ForeignKey {
    pub left: Vec<Input>,
    right: Vec<Input>,
    lookup: OnceCell<Lookup>,
}

impl Join {
    /// Resolves a link's columns in its two members and checks their types.
    pub fn bind(link: &Link, left: Arc<Reader>, right: Arc<Reader>) -> Result<Self> {
        let Relationship { options, kind, foreign, .. } = &link.relationship;
        let object = || format!("the join of '{}' and '{}'", left.name(), right.name());
        let (left_names, right_names) = (options.left_keys(), options.right_keys());
        if left_names.len() != right_names.len() {
            let problem = format!(
                "has {} columns in 'by' and {} in 'right_by'",
                left_names.len(),
                right_names.len()
            );
            return Err(Error::invalid(
                object(),
                problem,
                "name one right column for each left one",
            ));
        }
        let inputs = |reader: &Reader, names: &[String]| {
            names.iter().map(|name| reader.input(name)).collect::<Result<Vec<_>>>()
        };
        let (left_keys, right_keys) = (inputs(&left, left_names)?, inputs(&right, right_names)?);
        for (a, b) in left_keys.iter().zip(&right_keys) {
            keys::check_comparable((&a.label, &a.data_type), (&b.label, &b.data_type))?;
        }

        let method = if kind == Relationship::FOREIGN_KEY {
            if left_keys.is_empty() {
                return Err(Error::invalid(
                    object(),
                    "is a foreign key without columns",
                    "name them in 'by'",
                ));
            }
            let lookup = OnceCell::new();
            Method::ForeignKey(Box::new(ForeignKey { left: left_keys, right: right_keys, lookup }))
        } else {
            let left =
                EventColumns { time: left.input(options.left_time_column())?, keys: left_keys };
            let right =
                EventColumns { time: right.input(options.right_time_column())?, keys: right_keys };
            let clock = |time: &Input, unit: Option<Unit>| {
                let column =
                    TimeColumn::new(&time.label, &time.data_type, unit.or(options.time_unit))?;
                Result::<_>::Ok(if *foreign { column.with_conventional_unit() } else { column })
            };
            let clocks =
                (clock(&left.time, options.left_unit)?, clock(&right.time, options.right_unit)?);
            let rule = Rule {
                direction: options.direction.unwrap_or_default(),
                allow_exact_match: options.allow_exact_match.unwrap_or(true),
                tie_break: options.tie_break.unwrap_or_default(),
            };
            let axis = Axis::shifted(clocks.0, clocks.1, options.tolerance, &link.shifts()?)?;
            Method::AsOf(Box::new(AsOf::new(left, right, axis, rule)))
        };
        let method = match method {
            Method::AsOf(asof) => Method::AsOf(Box::new(asof.operating(link, &right)?)),
            lookup => lookup,
        };
        Ok(Self {
            left_source: link.left,
            prefix: options.prefix.clone().unwrap_or_else(|| format!("{}_", right.name())),
            inner: options.output == Some(Output::Inner),
            left,
            right,
            method,
        })
    }

    /// The right's key columns, which the output leaves out.
    pub fn right_keys(&self) -> &[Input] {
        match &self.method {
            Method::AsOf(asof) => &asof.right.keys,
            Method::ForeignKey(foreign) => &foreign.right,
        }
    }

    /// What is read of the left side: its keys, then its time if the join has one.
    pub fn left_inputs(&self) -> Vec<Input> {
        match &self.method {
            Method::AsOf(asof) => asof.left.keys.iter().chain([&asof.left.time]).cloned().collect(),
            Method::ForeignKey(foreign) => foreign.left.clone(),
        }
    }

    /// The members and columns that summaries would serve.
    pub fn sides(&self) -> Vec<(&Arc<Reader>, &EventColumns)> {
        match &self.method {
            Method::AsOf(asof) => vec![(&self.left, &asof.left), (&self.right, &asof.right)],
            Method::ForeignKey(_) => Vec::new(),
        }
    }
}

impl AsOf {
    /// A join that finds one match for each left row.
    pub fn new(left: EventColumns, right: EventColumns, axis: Axis, rule: Rule) -> Self {
        let (atlas, operator) = (OnceCell::new(), Operator::Match);
        Self { left, right, axis, rule, atlas, operator, offsets: None, sieve: None }
    }

    /// Indexes a chunk of left rows.
    pub fn probes(&self, left: impl IntoIterator<Item = Events>) -> Result<Probes> {
        let mut builder = ProbesBuilder::new(self.axis.clone(), self.rule);
        left.into_iter().try_for_each(|events| match self.offsets {
            Some(copies) => builder.push(&offsets::repeat(&events, copies)?),
            None => builder.push(&events),
        })?;
        Ok(builder.finish())
    }

    /// Loads the right's stored summary, if there is one, ahead of [`Self::needed`].
    pub async fn load_summary(&self, group: &LanceGroup, right: &Reader) {
        let load = || async {
            let stored = summary::load(group, right, &self.right).await.ok_or(())?;
            Ok::<_, ()>(Atlas::new(self.axis.clone(), stored))
        };
        _ = self.atlas.get_or_try_init(|| load().boxed()).await;
    }

    /// The right rows that `probes` can match.
    ///
    /// Without a stored summary, one is computed first if more chunks will follow: it costs one
    /// pass over the right's keys and times, which every chunk would otherwise need.
    pub async fn needed(
        &self,
        probes: &Probes,
        group: &LanceGroup,
        right: &Arc<Reader>,
        sizes: &Sizes,
    ) -> Result<Vec<Stretch>> {
        self.needed_within(probes, self.frame(), group, right, sizes).await
    }

    /// Like [`Self::needed`]; with a `frame`, the right rows in the windows of `probes`.
    pub async fn needed_within(
        &self,
        probes: &Probes,
        frame: Option<Frame>,
        group: &LanceGroup,
        right: &Arc<Reader>,
        sizes: &Sizes,
    ) -> Result<Vec<Stretch>> {
        // Doing without is not remembered: a later execution may have more chunks.
        let find = || async {
            let summaries = match summary::load(group, right, &self.right).await {
                Some(stored) => stored,
                None if (sizes.blocks > 1 || sizes.is_part) && right.rows() > sizes.few_rows => {
                    let (zone_rows, threads) = (sizes.zone_rows, sizes.threads);
                    summary::compute(right, &self.right, zone_rows, Vec::new(), threads).await?
                }
                None => return Err(None),
            };
            Ok(Atlas::new(self.axis.clone(), summaries))
        };
        match self.atlas.get_or_try_init(|| find().boxed()).await {
            Ok(atlas) => Ok(atlas.needed_within(probes, frame)),
            Err(None) => Ok(vec![Stretch::unkeyed(0..right.rows())]),
            Err(Some(error)) => Err(error),
        }
    }

    /// A sweep over `probes` that has seen all of `needed`.
    pub async fn swept(
        &self,
        probes: &Probes,
        needed: Vec<Stretch>,
        right: &Arc<Reader>,
        sizes: &Sizes,
        workers: usize,
    ) -> Result<Sweep> {
        let batches = Stretch::batches(needed, sizes.read_rows);
        let (count, job) = (
            batches.len(),
            Arc::new((right.clone(), self.right.clone(), self.sieve.clone(), batches)),
        );
        let feed = move |mut sweep: Sweep, index: usize| {
            let job = job.clone();
            async move {
                let (right, columns, filter, batches) = &*job;
                let batch = &batches[index];
                let rows: Vec<Range<u64>> =
                    batch.iter().map(|stretch| stretch.rows.clone()).collect();
                let events = right.read_events(columns, &rows, batch[0].needs_keys()).await?;
                sweep.feed(batch, &sieve::sift(events, filter.as_deref(), right, &rows).await?)?;
                Ok(sweep)
            }
            .boxed()
        };
        let sweeps = fold_in_parallel(count, workers, || probes.sweep(), feed).await?;
        let all = sweeps.into_iter().reduce(|mut all, other| {
            all.absorb(other);
            all
        });
        Ok(all.unwrap_or_else(|| probes.sweep()))
    }
}

impl ForeignKey {
    /// All of the right's keys, so that a duplicate is an error whichever rows a query asks for.
    pub async fn lookup(&self, right: &Reader, sizes: &Sizes) -> Result<&Lookup> {
        let build = || async {
            let mut lookup = Lookup::default();
            for rows in pieces(0..right.rows(), sizes.read_rows) {
                let length = (rows.end - rows.start) as usize;
                let pushed = lookup.push(&right.read_inputs(&self.right, &[rows]).await?, length);
                pushed.context(|| format!("looking up member '{}'", right.name()))?;
                tokio::task::yield_now().await;
            }
            Ok(lookup)
        };
        self.lookup.get_or_try_init(|| build().boxed()).await
    }
}
