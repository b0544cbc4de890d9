use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array};
use arrow::datatypes::DataType;
use lance_temporal::asof::{Events, ProbesBuilder, asof};
use lance_temporal::clock::Clocks;
use lance_temporal::summary::{Bounds, Summary, SummaryBuilder, SummaryIndex};
use lance_temporal::time::{Axis, Stamps, TimeColumn};
use lance_temporal::{Rule, Unit};
use rand::prelude::*;

use crate::reference::{self, Row, Types, events};

fn one(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

fn summarize(events: &Events, zone_rows: u32) -> Summary {
    let mut builder = SummaryBuilder::new(zone_rows);
    builder.push(events).unwrap();
    builder.finish()
}

fn integers(rows: &[Row], keys: usize) -> Events {
    events(rows, &Types { time: DataType::Int64, keys: vec![DataType::Int64; keys] })
}

#[test]
fn bounds_keep_every_row_within_them() {
    let mut dropped = 0;
    for seed in 0..1000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (rows, columns) = (reference::rows(rng, 5, 300), rng.random_range(1..=2));
        let summary = summarize(&integers(&rows, columns), *[1, 8, 70].choose(rng).unwrap());
        let mut maybe = |limit| rng.random_bool(0.6).then(|| rng.random_range(0..limit));
        let (keys, min, max) = ([maybe(5), maybe(2)], maybe(300), maybe(300));

        let mut bounds = Bounds::new(columns);
        for (column, key) in keys.iter().enumerate().take(columns) {
            key.inspect(|&key| bounds.key_in(column, &[one(key)]).unwrap());
        }
        if min.or(max).is_some() {
            let [min, max] = [min, max].map(|end| end.map(one));
            bounds.time_between(min.as_deref(), max.as_deref()).unwrap();
        }
        let kept = summary.rows_within(&bounds);
        assert!(kept.is_sorted_by(|a, b| a.end < b.start), "seed {seed}");
        for (position, row) in (0..).zip(&rows) {
            let within = (0..columns).all(|k| keys[k].is_none_or(|key| row.keys[k] == Some(key)))
                && min.is_none_or(|min| row.time.is_some_and(|time| time >= min))
                && max.is_none_or(|max| row.time.is_some_and(|time| time <= max));
            let is_kept = kept.iter().any(|rows| rows.contains(&position));
            assert!(is_kept || !within, "seed {seed}, row {position}");
            dropped += usize::from(!is_kept);
        }
    }
    assert!(dropped > 10_000);
}

#[test]
fn a_short_stretch_of_probes_needs_few_rows_even_without_a_tolerance() {
    let row = |key, time| Row { keys: [Some(key), None], time: Some(time) };
    let grouped: Vec<_> = (0..400_000).map(|i| row(i / 100_000, i % 100_000)).collect();
    let interleaved: Vec<_> = (0..400_000).map(|i| row(i % 4, i / 4)).collect();
    // Key 9 is nowhere on the right, which must not send the search through all earlier rows.
    let left = [row(2, 50_000), row(2, 50_100), row(9, 50_000)];
    for (right, needs_keys) in [(grouped, false), (interleaved, true)] {
        let clock = TimeColumn::new("t", &DataType::Int64, None).unwrap();
        let axis = Axis::new(clock.clone(), clock, None).unwrap();
        let summary = summarize(&integers(&right, 1), SummaryBuilder::ZONE_ROWS);
        let mut probes = ProbesBuilder::new(axis.clone(), Rule::default());
        probes.push(&integers(&left, 1)).unwrap();
        let needed = SummaryIndex::new(axis, vec![summary]).needed(&probes.finish());
        let rows: u64 = needed.iter().map(|range| range.rows.end - range.rows.start).sum();
        assert!((1..=3 * 4096).contains(&rows), "{rows} rows");
        assert!(needed.iter().all(|range| range.needs_keys() == needs_keys));
    }
}

#[test]
fn a_cut_or_padded_summary_is_refused() {
    let rows: Vec<_> = (0..50).map(|i| Row { keys: [Some(i / 20), None], time: Some(i) }).collect();
    let input = integers(&rows, 1);
    let mut bytes = Vec::new();
    summarize(&input, 8).encode(&mut bytes);
    assert_eq!(Summary::decode(&bytes).unwrap().rows() as usize, input.times.len());
    assert!((0..bytes.len()).all(|length| Summary::decode(&bytes[..length]).is_none()));
    bytes.push(0);
    assert_eq!(Summary::decode(&bytes), None);
}

#[test]
fn float_keys_of_the_first_release_become_todays() {
    let floats = [3.0, 0.5, 1e300, 3.0];
    // A positive float's raw value is its bits, which that release stored as an integer's.
    let raw: ArrayRef =
        Arc::new(Int64Array::from_iter_values(floats.map(|it: f64| it.to_bits() as i64)));
    let floats: ArrayRef = Arc::new(Float64Array::from(floats.to_vec()));
    let other: ArrayRef = Arc::new(Int64Array::from(vec![1, 1, 2, 2]));
    for is_float in [&[true][..], &[false, true]] {
        let summary = |key: &ArrayRef| {
            let keys = is_float.iter().map(|&float| if float { key } else { &other }.clone());
            summarize(&Events { times: other.clone(), keys: keys.collect() }, 1)
        };
        assert_ne!(summary(&raw), summary(&floats));
        assert_eq!(summary(&raw).with_float_keys(is_float), Some(summary(&floats)));
    }
}

#[test]
fn one_of_very_many_ordered_keys_is_found_in_a_few_rows() {
    let row = |key, time| Row { keys: [Some(key), Some(0)], time: Some(time) };
    let right: Vec<_> = (0..200_000).map(|i| row(i / 5, i % 5)).collect();
    for columns in 1..=2 {
        let mut bytes = Vec::new();
        summarize(&integers(&right, columns), SummaryBuilder::ZONE_ROWS).encode(&mut bytes);
        let summary = Summary::decode(&bytes).unwrap();
        let mut bounds = Bounds::new(columns);
        (0..columns).for_each(|at| bounds.key_in(at, &[one([777, 0][at])]).unwrap());
        assert_eq!(summary.rows_within(&bounds), Vec::from_iter(Some(3072..4096)));

        let clock = TimeColumn::new("t", &DataType::Int64, None).unwrap();
        let axis = Axis::new(clock.clone(), clock, None).unwrap();
        let mut probes = ProbesBuilder::new(axis.clone(), Rule::default());
        probes.push(&integers(&[row(30_000, 2), row(777, 2)], columns)).unwrap();
        let needed = SummaryIndex::new(axis, vec![summary]).needed(&probes.finish());
        let needed: Vec<_> = needed.into_iter().map(|range| range.rows).collect();
        assert_eq!(needed, [3072..4096, 149_504..150_528]);
    }
}

#[test]
fn a_moved_summary_leads_to_the_matches_of_the_moved_times() {
    let mut spared = 0;
    for seed in 0..600 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let keys = *[1, 3, 40].choose(rng).unwrap();
        let [left, right] = [(); 2].map(|()| reference::rows(rng, keys, 2000));
        let time = [DataType::Int64, DataType::Float64].choose(rng).unwrap();
        let unit = *[Unit::Nanosecond, Unit::Microsecond].choose(rng).unwrap();
        let types = Types { time: time.clone(), keys: vec![DataType::Int64] };
        let column = |of: &DataType| TimeColumn::new("t", of, Some(unit)).unwrap();
        let stamps = Stamps::new(column(time)).unwrap();

        let (mut clocks, scale) =
            (Clocks::default(), if unit == Unit::Nanosecond { 1e-9 } else { 1e-6 });
        let mut draw = |most: f64| {
            Float64Array::from_iter_values((1..keys).map(|_| rng.random_range(-most..most)))
        };
        let (offsets, drifts): (_, ArrayRef) = (draw(300.0 * scale), Arc::new(draw(200_000.0)));
        let known: ArrayRef = Arc::new(Int64Array::from_iter_values(1..keys));
        clocks.push(&[known], &offsets, Some(&drifts), None).unwrap();

        let (left, stored) = (events(&left, &types), events(&right, &types));
        let moved = Events { times: clocks.moved(&stamps, &stored).unwrap(), ..stored.clone() };
        let axis = Axis::new(column(time), column(&stamps.fine_type()), None).unwrap();
        let summary = summarize(&stored, *[1, 16, 130].choose(rng).unwrap());
        let index = SummaryIndex::new(axis.clone(), vec![summary.moved(&clocks, &stamps).unwrap()]);
        let (rule, length) = (reference::rule(rng), left.times.len().min(rng.random_range(1..20)));
        let left = slice(&left, 0, length);
        let mut probes = ProbesBuilder::new(axis.clone(), rule);
        probes.push(&left).unwrap();
        let probes = probes.finish();
        let mut sweep = probes.sweep();
        for range in index.needed(&probes) {
            let (start, length) = (range.rows.start as usize, range.rows.clone().count());
            let (rows, range) = (slice(&moved, start, length), [range]);
            if let Some(clocks) = clocks.of_ranges(&range, &index) {
                let times = clocks.moved(&stamps, &stored.times.slice(start, length)).unwrap();
                assert_eq!(&times, &rows.times, "seed {seed}");
                spared += 1;
            }
            sweep.feed(&range, &rows).unwrap();
        }
        assert_eq!(sweep.finish(), asof(&axis, rule, &left, &moved).unwrap(), "seed {seed}");
    }
    assert!(spared > 100);
}

fn slice(events: &Events, start: usize, length: usize) -> Events {
    let keys = events.keys.iter().map(|key| key.slice(start, length)).collect();
    Events { times: events.times.slice(start, length), keys }
}
