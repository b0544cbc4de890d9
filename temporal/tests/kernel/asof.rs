use std::sync::Arc;

use arrow::array::{Int64Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use lance_temporal::asof::{Events, ProbesBuilder, RowRange, asof};
use lance_temporal::summary::{Summary, SummaryBuilder, SummaryIndex};
use lance_temporal::time::{Axis, TimeColumn};
use lance_temporal::{NO_ROW, Rule, TieBreak};
use rand::prelude::*;

use crate::reference::{self, Row, Types, events, naive, pieces};

/// Summaries of random fragments, each after a trip through its stored form.
fn summaries(rng: &mut StdRng, right: &[Row], types: &Types) -> Vec<Summary> {
    let zone_rows = *[1, 4, 16, 130].choose(rng).unwrap();
    let summarize = |fragment| {
        let mut builder = SummaryBuilder::new(zone_rows);
        for piece in pieces(rng, fragment) {
            builder.push(&events(piece, types)).unwrap();
        }
        let mut bytes = Vec::new();
        builder.finish().encode(&mut bytes);
        Summary::decode(&bytes).unwrap()
    };
    let (head, tail) = right.split_at(right.len() / 3);
    [head, &[], tail].into_iter().map(summarize).collect()
}

#[test]
fn matches_equal_the_naive_join_for_any_order_batching_and_pruning() {
    let (mut pruned, mut keyless, mut timed) = (0, 0, 0);
    for seed in 0..3000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (keys, span) = (*[1, 3, 40].choose(rng).unwrap(), *[6, 200, 5000].choose(rng).unwrap());
        let (left, right) = (reference::rows(rng, keys, span), reference::rows(rng, keys, span));
        let (columns, rule) = (rng.random_range(0..=2), reference::rule(rng));
        let tolerance = *[None, None, Some(0), Some(2), Some(span / 10)].choose(rng).unwrap();
        let [left_types, right_types] = reference::types(rng, columns);
        let clock = |types: &Types| TimeColumn::new("t", &types.time, None).unwrap();
        let parsed = tolerance.map(|tolerance| tolerance.to_string().parse().unwrap());
        let axis = Axis::new(clock(&left_types), clock(&right_types), parsed).unwrap();
        let index = SummaryIndex::new(axis.clone(), summaries(rng, &right, &right_types));

        let mut found = Vec::new();
        for chunk in left.chunks(*[7, 90, 1000].choose(rng).unwrap()) {
            let mut probes = ProbesBuilder::new(axis.clone(), rule);
            for piece in pieces(rng, chunk) {
                probes.push(&events(piece, &left_types)).unwrap();
            }
            let probes = probes.finish();
            let all = vec![RowRange::unkeyed(0..right.len() as u64)];
            let needed = if rng.random_bool(0.8) { index.needed(&probes) } else { all };
            assert!(needed.is_sorted_by(|a, b| a.rows.end <= b.rows.start), "seed {seed}");
            let mut batches = RowRange::batches(needed, *[25, 300, 1000].choose(rng).unwrap());
            batches.shuffle(rng);

            let (mut sweeps, mut fed) = ([probes.sweep(), probes.sweep()], 0);
            for batch in batches {
                let rows = batch.iter().flat_map(|range| range.rows.clone());
                let rows: Vec<_> = rows.map(|row| right[row as usize]).collect();
                let mut input = events(&rows, &right_types);
                if !batch[0].needs_keys() {
                    input.keys.clear();
                    keyless += 1;
                }
                fed += rows.len();
                sweeps.choose_mut(rng).unwrap().feed(&batch, &input).unwrap();
            }
            pruned += usize::from(fed < right.len());
            let [mut sweep, other] = sweeps;
            sweep.absorb(other);
            let (matches, times) = sweep.finish_with_times().unwrap();
            if let Some(times) = times {
                let at = matches.iter().map(|&at| (at != NO_ROW).then_some(at));
                let column = events(&right, &right_types).times;
                let expected = take(&column, &UInt64Array::from_iter(at), None).unwrap();
                assert_eq!(&times, &expected, "seed {seed}");
                timed += 1;
            }
            found.extend(matches);
        }
        assert_eq!(found, naive(&left, &right, columns, rule, tolerance), "seed {seed}");
    }
    assert!(pruned.min(keyless).min(timed) > 1000, "the fast paths were hardly tried");
}

#[test]
fn ties_go_by_row_position() {
    let table = |rows: i64, time: fn(i64) -> i64| Events {
        times: Arc::new(Int64Array::from_iter_values((0..rows).map(time))),
        keys: vec![Arc::new(Int64Array::from_iter_values((0..rows).map(|i| i % 50)))],
    };
    let (left, right) = (table(5000, |i| 7 * i % 1000), table(200_000, |i| i / 200));
    let clock = TimeColumn::new("t", &DataType::Int64, None).unwrap();
    let axis = Axis::new(clock.clone(), clock, None).unwrap();
    for (tie_break, sum) in [(TieBreak::Latest, 500_372_500), (TieBreak::Earliest, 499_622_500)] {
        let found = asof(&axis, Rule { tie_break, ..Rule::default() }, &left, &right).unwrap();
        assert_eq!(found.iter().sum::<u64>(), sum);
    }
}
