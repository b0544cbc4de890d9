//! Random tables, and the as-of join as its definition reads.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use lance_temporal::asof::Events;
use lance_temporal::{Direction, NO_ROW, Rule, TieBreak};
use rand::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub keys: [Option<i64>; 2],
    pub time: Option<i64>,
}

/// The Arrow types that rows are given in.
#[derive(Clone, Debug)]
pub struct Types {
    pub time: DataType,
    pub keys: Vec<DataType>,
}

pub fn naive(
    left: &[Row],
    right: &[Row],
    keys: usize,
    rule: Rule,
    tolerance: Option<i64>,
) -> Vec<u64> {
    let best = |l: &Row| {
        let at = l.time?;
        let candidates = right.iter().zip(0_i64..).filter_map(|(r, position)| {
            let time = r.time?;
            let same_key = (0..keys).all(|k| l.keys[k].is_some() && l.keys[k] == r.keys[k]);
            let on_side = match rule.direction {
                Direction::Backward => time <= at,
                Direction::Forward => time >= at,
                Direction::Nearest => true,
            };
            let distance = (time - at).abs();
            let allowed =
                tolerance.is_none_or(|t| distance <= t) && (rule.allow_exact_match || distance > 0);
            (same_key && on_side && allowed).then_some((distance, time, position))
        });
        let sign = if rule.tie_break == TieBreak::Latest { -1 } else { 1 };
        let found = candidates
            .min_by_key(|&(distance, time, position)| (distance, sign * time, sign * position));
        found.map(|(.., position)| position as u64)
    };
    left.iter().map(|row| best(row).unwrap_or(NO_ROW)).collect()
}

pub fn rule(rng: &mut StdRng) -> Rule {
    Rule {
        direction: *[Direction::Backward, Direction::Forward, Direction::Nearest]
            .choose(rng)
            .unwrap(),
        allow_exact_match: rng.random(),
        tie_break: *[TieBreak::Latest, TieBreak::Earliest].choose(rng).unwrap(),
    }
}

/// Rows by (key, time), by time, by key alone, nearly ordered, in blocks, or in no order.
pub fn rows(rng: &mut StdRng, keys: i64, span: i64) -> Vec<Row> {
    let most = *[0, 5, 60, 700].choose(rng).unwrap();
    let nulls = *[0.0, 0.0, 0.1].choose(rng).unwrap();
    let (count, burst) = (rng.random_range(0..=most), rng.random_bool(0.2));
    let mut value = |limit: i64| (!rng.random_bool(nulls)).then(|| rng.random_range(0..limit));
    let mut rows: Vec<_> =
        (0..count).map(|_| Row { keys: [value(keys), value(2)], time: value(span) }).collect();
    if burst {
        // Many rows in a few buckets of the grid.
        rows.iter_mut().skip(3).for_each(|row| row.time = row.time.map(|time| time % 9));
    }
    let order = rng.random_range(0..7);
    match order {
        0 => {}
        1 => rows.sort_by_key(|row| row.time),
        2 => rows.sort_by_key(|row| row.keys),
        _ => rows.sort_by_key(|row| (row.keys, row.time)),
    }
    match order {
        3 if count > 0 => rows.rotate_left(rng.random_range(0..count)),
        4 => rows[count / 3..count / 2].shuffle(rng),
        _ => {}
    }
    rows
}

/// Types for both sides that can be compared with each other.
pub fn types(rng: &mut StdRng, keys: usize) -> [Types; 2] {
    use DataType::*;
    let dictionary = |values| Dictionary(Box::new(Int16), Box::new(values));
    let times = [
        Int64,
        Int64,
        Int64,
        Int32,
        UInt64,
        Float64,
        Float32,
        Decimal128(30, 2),
        Decimal128(12, 1),
    ];
    let families = [
        [Utf8, LargeUtf8, Utf8View, dictionary(Utf8)],
        [Int64, UInt16, Decimal128(10, 2), dictionary(Int32)],
    ];
    let families: Vec<_> = (0..keys).map(|_| families.choose(rng).unwrap()).collect();
    [(); 2].map(|()| Types {
        time: times.choose(rng).unwrap().clone(),
        keys: families.iter().map(|family| family.choose(rng).unwrap().clone()).collect(),
    })
}

pub fn events(rows: &[Row], types: &Types) -> Events {
    let key = |(index, data_type): (usize, &DataType)| {
        let values = rows.iter().map(|row| row.keys[index]);
        let array: ArrayRef = if format!("{data_type}").contains("Utf8") {
            // Key 0 is the empty string, and the others are of every length that a table treats apart.
            let text = |key: i64| {
                key.to_string().repeat(key as usize % 7 * 3) + &"k".repeat(key as usize / 7)
            };
            Arc::new(values.map(|key| key.map(text)).collect::<StringArray>())
        } else {
            Arc::new(values.collect::<Int64Array>())
        };
        cast(&array, data_type).unwrap()
    };
    let times: ArrayRef = if types.time == DataType::Float64 {
        Arc::new(
            rows.iter()
                .map(|row| row.time.map_or(f64::NAN, |time| time as f64))
                .collect::<Float64Array>(),
        )
    } else {
        cast(&rows.iter().map(|row| row.time).collect::<Int64Array>(), &types.time).unwrap()
    };
    Events { times, keys: types.keys.iter().enumerate().map(key).collect() }
}

/// `rows` cut at random places, empty pieces included.
pub fn pieces<'a>(rng: &mut StdRng, mut rows: &'a [Row]) -> Vec<&'a [Row]> {
    let most = *[2, 40, 1000].choose(rng).unwrap();
    let mut pieces = Vec::new();
    while !rows.is_empty() {
        pieces.push(rows.split_off(..rng.random_range(0..=most).min(rows.len())).unwrap());
    }
    pieces
}
