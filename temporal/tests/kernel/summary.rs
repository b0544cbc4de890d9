use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lance_temporal::Rule;
use lance_temporal::asof::{Events, ProbesBuilder};
use lance_temporal::summary::{Bounds, Summary, SummaryBuilder, SummaryIndex};
use lance_temporal::time::{Axis, TimeColumn};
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
    let floats: ArrayRef = Arc::new(arrow::array::Float64Array::from(floats.to_vec()));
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
