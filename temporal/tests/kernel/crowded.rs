//! Feeds the kernels that collect right rows so many that they must thin them out on the way.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lance_temporal::asof::{Events, ProbesBuilder, RowRange};
use lance_temporal::interval::{Intervals, Matches};
use lance_temporal::known::{
    KnownAnchors, KnownNeighbours, KnownProbesBuilder, KnownSweep, Ranking, Search,
};
use lance_temporal::time::{Axis, TimeColumn};
use lance_temporal::window::Closed;
use lance_temporal::{NO_ROW, Rule};
use rand::prelude::*;

const RIGHT_ROWS: usize = 400_000;
const BATCH_ROWS: usize = 10_000;

fn column(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn events(times: &[i64]) -> Events {
    Events { times: column(times), keys: Vec::new() }
}

#[test]
fn rows_that_are_dropped_early_are_never_a_match() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut random = |rows| Vec::from_iter((0..rows).map(|_| rng.random_range(0..100_000_i64)));
    let [left, cutoffs, times, later] = [20, 20, RIGHT_ROWS, RIGHT_ROWS].map(&mut random);
    let time = TimeColumn::new("t", &DataType::Int64, None).unwrap();
    let axis = Axis::new(time.clone(), time, None).unwrap();
    let probes = |cutoffs: &[i64]| {
        let plain = ProbesBuilder::new(axis.clone(), Rule::default());
        let mut all =
            KnownProbesBuilder::new(plain, Ranking::new(Some(axis.clone()), None).unwrap());
        all.push(&events(&left), &column(cutoffs)).unwrap();
        Arc::new(all.finish())
    };
    let batches = || {
        (0..RIGHT_ROWS).step_by(BATCH_ROWS).map(|at| at..at + BATCH_ROWS).map(|rows| {
            let range = RowRange::unkeyed(rows.start as u64..rows.end as u64);
            ([range], events(&times[rows.clone()]), [column(&later[rows])])
        })
    };

    let known = probes(&cutoffs);
    let mut sweep = KnownSweep::new(&known);
    let mut spans = Intervals::new(&probes(&left), Closed::Left, Matches::One);
    for (ranges, events, columns) in batches() {
        sweep.feed(&ranges, &events, &columns).unwrap();
        spans.feed(&ranges, &events, &columns).unwrap();
    }
    let (matches, spans) = (sweep.finish().finish(), spans.one());
    let at = |all: &[i64]| column(&Vec::from_iter(matches.iter().map(|&row| all[row as usize])));
    let anchors = KnownAnchors::new(&known, &matches, &at(&times), &[at(&later)], &[-7, 0, 3]);
    let mut neighbours = KnownNeighbours::new(&Arc::new(anchors.unwrap()));
    for (ranges, events, columns) in batches() {
        neighbours.feed(&ranges, &events, &columns).unwrap();
    }
    let steps = neighbours.finish();

    let mut order: Vec<usize> = (0..RIGHT_ROWS).collect();
    order.sort_by_key(|&row| (times[row], later[row]));
    for (probe, (&time, &cutoff)) in left.iter().zip(&cutoffs).enumerate() {
        let seen = Vec::from_iter(order.iter().copied().filter(|&row| later[row] <= cutoff));
        let after = seen.partition_point(|&row| times[row] <= time);
        let expected = [after - 8, after - 1, after + 2].map(|at| seen[at] as u64);
        assert_eq!(steps[3 * probe..][..3], expected);

        let holding = (0..RIGHT_ROWS).filter(|&row| (times[row]..later[row]).contains(&time));
        assert_eq!(
            spans[probe],
            holding.max_by_key(|&row| times[row]).map_or(NO_ROW, |it| it as u64)
        );
    }
}
