//! The report's figures on matches from the future, and on the delay until rows arrived.

use arrow::array::ArrayRef;
use lance_temporal::asof::Events;
use lance_temporal::report::{Delays, outliers};
use lance_temporal::time::Axis;

use crate::catalog::listing::report::Timing;
use crate::exec::Input;
use crate::exec::join::{Definition, Temporal};
use crate::exec::project::Output;
use crate::plan::projected::Projected;
use crate::{LanceGroup, Resources, Result};

#[derive(Clone)]
pub(super) struct Timings {
    axis: Axis,
    /// The join, with each match's time and arrival, and then the left's arrival. It is left out where
    /// there is nothing to count.
    matches: Option<Projected>,
    /// The left's arrival, or else its time, against the right's arrival.
    known: Option<Axis>,
    /// Each side with its arrival, and its time against that.
    sides: [Option<(Projected, Axis)>; 2],
}

impl Timings {
    pub fn plan(
        group: &LanceGroup,
        join: &Temporal,
        definition: &Definition,
        matches: Option<Projected>,
        arrivals: &[Option<Input>; 2],
    ) -> Result<Self> {
        let both = [(&join.left, &join.left_events), (&join.right.relation, &join.right.events)];
        let mut sides = [None, None];
        for (at, (relation, events)) in both.into_iter().enumerate() {
            let Some(arrival) = &arrivals[at] else { continue };
            let column = |time| definition.time_columns(time, time).map(|both| both[at].clone());
            let more = vec![Output::of(relation, arrival.path.clone())];
            let axis = Axis::new(column(&events.time)?, column(arrival)?, None)?;
            sides[at] = Some((Projected::new(group, relation, events, more), axis));
        }
        let mut known = None;
        if let Some(arrival) = &arrivals[1] {
            let now = arrivals[0].as_ref().unwrap_or(&join.left_events.time);
            let [now, arrival] = definition.time_columns(now, arrival)?;
            known = Some(Axis::new(now, arrival, None)?);
        }
        Ok(Self { axis: join.right.axis.clone(), matches, known, sides })
    }

    /// The timing of each of `rows` rows of `keys`. A key keeps up to `capacity` distinct delays.
    pub async fn run(
        &self,
        keys: &[ArrayRef],
        rows: usize,
        capacity: usize,
        resources: Resources,
    ) -> Result<Vec<Timing>> {
        let mut all = vec![Timing::default(); rows];
        if let Some(matches) = &self.matches {
            let mut future = Delays::new(self.axis.clone(), None);
            let mut unknown = self.known.clone().map(|axis| Delays::new(axis, None));
            let read = matches.read(resources, |events, values| {
                future.feed(&events, &values[0], &values[0])?;
                if let Some(unknown) = &mut unknown {
                    let now = Events {
                        times: values.get(2).unwrap_or(&events.times).clone(),
                        keys: events.keys,
                    };
                    unknown.feed(&now, &values[1], &values[0])?;
                }
                Ok(())
            });
            read.await?;
            for (timing, found) in all.iter_mut().zip(future.finish(keys, rows)?) {
                timing.future_rows = found.later;
            }
            let unknown = unknown.map(|it| it.finish(keys, rows)).transpose()?;
            for (timing, found) in all.iter_mut().zip(unknown.unwrap_or_default()) {
                timing.unknown_rows = Some(found.later);
            }
        }
        for at in 0..self.sides.len() {
            let Some((side, axis)) = &self.sides[at] else { continue };
            let mut delays = Delays::new(axis.clone(), Some(capacity));
            side.read(
                resources,
                |events, values| Ok(delays.feed(&events, &values[0], &values[0])?),
            )
            .await?;
            let medians: Vec<_> = delays.finish(keys, rows)?.iter().map(|it| it.median).collect();
            let odd = outliers(&medians, axis.has_unit());
            for ((timing, median), odd) in all.iter_mut().zip(medians).zip(odd) {
                timing.delays[at] = median;
                timing.delay_stands_out = timing.delay_stands_out.max(odd);
            }
        }
        Ok(all)
    }
}
