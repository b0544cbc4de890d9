//! Times at the edges of their types.

use std::sync::Arc;

use arrow::array::*;
use lance_temporal::asof::{Events, asof};
use lance_temporal::time::{Axis, TimeColumn};
use lance_temporal::{Direction, NO_ROW, Result, Rule, Unit};

fn join(
    left: (impl Array + 'static, Option<Unit>),
    right: (impl Array + 'static, Option<Unit>),
    direction: Direction,
    tolerance: Option<&str>,
) -> Result<Vec<u64>> {
    let axis = Axis::new(
        TimeColumn::new("left", left.0.data_type(), left.1)?,
        TimeColumn::new("right", right.0.data_type(), right.1)?,
        tolerance.map(str::parse).transpose()?,
    )?;
    let [left, right] = [Arc::new(left.0) as ArrayRef, Arc::new(right.0)]
        .map(|times| Events { times, keys: vec![] });
    asof(&axis, Rule { direction, ..Rule::default() }, &left, &right)
}

#[test]
fn seconds_beyond_the_range_of_nanoseconds_compare_exactly() {
    let left = TimestampSecondArray::from(vec![i64::MIN, 1, 253_402_300_799]);
    let right = TimestampNanosecondArray::from(vec![999_999_999, 1_000_000_001, i64::MAX]);
    assert_eq!(
        join((left, None), (right, None), Direction::Backward, None).unwrap(),
        [NO_ROW, 0, 2]
    );
}

#[test]
fn the_ends_of_an_integer_type_are_times_like_any_other() {
    let ends = || (Int64Array::from(vec![i64::MAX, i64::MIN]), None);
    for direction in [Direction::Backward, Direction::Forward, Direction::Nearest] {
        assert_eq!(join(ends(), ends(), direction, Some("0")).unwrap(), [0, 1]);
    }
    let least = || (Int64Array::from(vec![i64::MIN]), None);
    assert_eq!(join(ends(), least(), Direction::Backward, None).unwrap(), [0, 0]);
    let large = (UInt64Array::from(vec![u64::MAX]), None);
    assert_eq!(join(large, ends(), Direction::Nearest, None).unwrap(), [0]);
}

#[test]
fn float_seconds_round_to_the_nanosecond() {
    // The double nearest to this is 1305031229.528748035...
    let left = Float64Array::from(vec![1_305_031_229.528_748, f64::NAN, f64::INFINITY]);
    let right = Int64Array::from(vec![1_305_031_229_528_748_034, 1_305_031_229_528_748_035]);
    let found = join(
        (left, Some(Unit::Second)),
        (right, Some(Unit::Nanosecond)),
        Direction::Nearest,
        Some("0ns"),
    );
    assert_eq!(found.unwrap(), [1, NO_ROW, NO_ROW]);
}

#[test]
fn a_tolerance_between_two_ticks_rounds_down() {
    let millis = |values: Vec<i64>| (TimestampMillisecondArray::from(values), None);
    let found = join(millis(vec![1, 2]), millis(vec![0]), Direction::Backward, Some("1999us"));
    assert_eq!(found.unwrap(), [0, NO_ROW]);
}

#[test]
fn floats_without_a_unit_match_at_either_zero_and_at_infinity() {
    let left = (Float64Array::from(vec![-0.0, f64::INFINITY, -1.0]), None);
    let right = (Float32Array::from(vec![0.0, f32::INFINITY, -1.5]), None);
    assert_eq!(join(left, right, Direction::Backward, Some("0.5")).unwrap(), [0, 1, 2]);
}

#[test]
fn an_integer_that_no_float_holds_is_refused() {
    let left = (Int64Array::from(vec![(1 << 53) + 1]), None);
    let error =
        join(left, (Float64Array::from(vec![1.0]), None), Direction::Backward, None).unwrap_err();
    assert!(error.to_string().contains("set left_unit and right_unit"), "{error}");
}
