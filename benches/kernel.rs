//! The kernel alone, on arrays in memory: `make bench-kernel`.

use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use arrow::datatypes::DataType;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lance_temporal::asof::{Events, asof};
use lance_temporal::gather::Gather;
use lance_temporal::summary::SummaryBuilder;
use lance_temporal::time::{Axis, TimeColumn};
use lance_temporal::{Direction, Rule};
use rand::prelude::*;

/// One chunk of the engine's usual size, and its share of the right side.
const LEFT_ROWS: usize = 1 << 16;
const RIGHT_ROWS: usize = 1 << 18;

#[derive(Clone, Copy, Debug)]
enum Order {
    KeyAndTime,
    Time,
    Shuffled,
}

const SHAPES: [(Order, u32); 3] =
    [(Order::KeyAndTime, 4), (Order::Time, 1000), (Order::Shuffled, 1000)];

fn events(rows: usize, keys: u32, order: Order) -> Events {
    let mut rng = StdRng::seed_from_u64(rows as u64);
    let mut rows: Vec<(u32, i64)> =
        (0..rows).map(|_| (rng.random_range(0..keys), rng.random_range(0..1 << 40))).collect();
    match order {
        Order::KeyAndTime => rows.sort_unstable(),
        Order::Time => rows.sort_unstable_by_key(|&(_, time)| time),
        Order::Shuffled => {}
    }
    let keys =
        StringArray::from_iter_values(rows.iter().map(|(key, _)| format!("session_{key:04}")));
    let times = Int64Array::from_iter_values(rows.iter().map(|&(_, time)| time));
    Events { times: Arc::new(times), keys: vec![Arc::new(keys)] }
}

fn kernel(criterion: &mut Criterion) {
    let clock = TimeColumn::new("timestamp", &DataType::Int64, None).unwrap();
    let axis = Axis::new(clock.clone(), clock, None).unwrap();
    for (order, keys) in SHAPES {
        let (left, right) = (events(LEFT_ROWS, keys, order), events(RIGHT_ROWS, keys, order));
        let mut group = criterion.benchmark_group(format!("{order:?}"));
        group.throughput(Throughput::Elements((LEFT_ROWS + RIGHT_ROWS) as u64));
        for direction in [Direction::Backward, Direction::Nearest] {
            let rule = Rule { direction, ..Rule::default() };
            group.bench_function(direction.as_str(), |bench| {
                bench.iter(|| asof(&axis, rule, &left, &right).unwrap())
            });
        }

        group.throughput(Throughput::Elements(RIGHT_ROWS as u64));
        group.bench_function("summarize", |bench| {
            bench.iter(|| {
                let mut builder = SummaryBuilder::new(SummaryBuilder::ZONE_ROWS);
                builder.push(&right).unwrap();
                builder.finish()
            });
        });

        let matches = asof(&axis, Rule::default(), &left, &right).unwrap();
        group.throughput(Throughput::Elements(LEFT_ROWS as u64));
        group.bench_function("plan_gather", |bench| {
            bench.iter(|| Gather::new(black_box(&matches), 2048, 1 << 16))
        });
        group.finish();
    }
}

criterion_group!(benches, kernel);
criterion_main!(benches);
