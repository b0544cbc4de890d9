//! One integer scale for the two time columns of a join.

use arrow::array::Array;
use arrow::datatypes::{DataType, TimeUnit};

use super::raw::{float_to_raw, raw_to_float};
use super::shift::{Length, Lengths, Shifts};
use super::{RawTimes, Tick, Ticks};
use crate::report::Ruler;
use crate::{Decimal, Error, Result, Tolerance, Unit};

/// One side of a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// A time column, as far as planning needs to know it.
#[derive(Clone, Debug)]
pub struct TimeColumn {
    pub(super) label: String,
    pub(super) data_type: DataType,
    pub(super) kind: Kind,
    /// A raw value of 1 stands for `10^-scale` units.
    pub(super) scale: i32,
    /// The length of one unit in nanoseconds, where it is known.
    pub(super) unit: Option<i128>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Instant { zoned: bool },
    Elapsed,
    Exact,
    Float,
}

impl TimeColumn {
    /// Describes a column that errors call `label`. `unit` counts only if it is numeric.
    pub fn new(label: impl Into<String>, data_type: &DataType, unit: Option<Unit>) -> Result<Self> {
        use DataType::*;
        let label = label.into();
        let given = unit.map(Unit::nanos);
        let length = |unit: &TimeUnit| Some(Unit::from(*unit).nanos());
        let (kind, scale, unit) = match data_type {
            Dictionary(_, values) => return Self::new(label, values, unit),
            Timestamp(unit, zone) => (Kind::Instant { zoned: zone.is_some() }, 0, length(unit)),
            Date32 => (Kind::Instant { zoned: false }, 0, Some(86_400 * Unit::Second.nanos())),
            Date64 => (Kind::Instant { zoned: false }, 0, Some(Unit::Millisecond.nanos())),
            Duration(unit) | Time32(unit) | Time64(unit) => (Kind::Elapsed, 0, length(unit)),
            Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => {
                (Kind::Exact, i32::from(*s), given)
            }
            other if other.is_integer() => (Kind::Exact, 0, given),
            other if other.is_floating() => (Kind::Float, 0, given),
            _ => return Err(Error::NotATime { column: label, data_type: data_type.clone() }),
        };
        Ok(Self { label, data_type: data_type.clone(), kind, scale, unit })
    }

    /// Without a unit, reads whole numbers as nanoseconds and fractional ones as seconds.
    pub fn with_conventional_unit(mut self) -> Self {
        let fractional = self.kind == Kind::Float || self.scale > 0;
        self.unit.get_or_insert(if fractional { Unit::Second.nanos() } else { 1 });
        self
    }

    pub(super) fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Exact | Kind::Float)
    }

    /// Whether every value that the type allows, times `factor`, fits 64 bits.
    fn fits_narrow(&self, factor: i128) -> bool {
        let largest: i128 = match self.data_type {
            DataType::UInt64 => return false,
            DataType::Decimal128(digits, _) | DataType::Decimal256(digits, _) => {
                10_i128.saturating_pow(digits.into())
            }
            ref other if other.primitive_width().is_some_and(|bytes| bytes <= 4) => 1 << 32,
            _ => i64::MAX.into(),
        };
        self.kind != Kind::Float && largest.saturating_mul(factor) <= i64::MAX.into()
    }

    /// The length of a raw step as (factor, power of ten to divide by). A float is first rounded
    /// to nanoseconds.
    fn step(&self) -> (i128, i32) {
        if self.kind == Kind::Float { (1, 0) } else { (self.unit.unwrap_or(1), self.scale) }
    }
}

/// How one side's raw values become ticks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scale {
    Multiply(i128),
    /// A float in units of `unit` nanoseconds is rounded to nanoseconds, then multiplied.
    Round {
        unit: i128,
        factor: i128,
    },
    /// An exact number with that many decimals meets a float, and becomes one.
    ToFloat(i32),
}

/// The ticks that both sides' times are expressed in, and the tolerance on them.
///
/// A tick is the longest step that both columns are whole multiples of, so mixed units compare
/// exactly. Floats without a unit have no such step: their ticks keep the order only, and
/// distances are float differences.
#[derive(Clone, Debug)]
pub struct Axis {
    columns: [TimeColumn; 2],
    scales: [Scale; 2],
    wide: bool,
    pub(super) float: bool,
    /// The greatest [`Self::distance`] that matches.
    tolerance: u128,
    pub(crate) lengths: Lengths,
}

impl Axis {
    /// Finds the common scale, or says why there is none.
    pub fn new(left: TimeColumn, right: TimeColumn, tolerance: Option<Tolerance>) -> Result<Self> {
        Self::shifted(left, right, tolerance, &Shifts::default())
    }

    /// Like [`Self::new`], for an operator that moves times.
    pub fn shifted(
        left: TimeColumn,
        right: TimeColumn,
        tolerance: Option<Tolerance>,
        shifts: &Shifts,
    ) -> Result<Self> {
        let tolerance = tolerance.map(Tolerance::checked).transpose()?;
        check_comparable(&left, &right)?;
        check_units(&left, &right, tolerance)?;
        let tolerance = tolerance.map(|given| in_common_units(given, &left, &right)).transpose()?;
        let lengths = shifts.named().map(|(option, length)| {
            let length = if length.signum() == 0 {
                Tolerance::Bare(Decimal { digits: 0, scale: 0 })
            } else {
                length.0
            };
            check_units(&left, &right, Some(length))?;
            in_common_units(length, &left, &right).map_err(|error| match error {
                Error::BareTolerance { tolerance: length, reason } => {
                    Error::BareLength { option, length, reason }
                }
                other => other,
            })
        });
        let lengths = lengths.collect::<Result<Vec<_>>>()?;
        let columns = [left, right];

        if columns.iter().any(|column| column.kind == Kind::Float && column.unit.is_none()) {
            let scales = columns.each_ref().map(|column| match column.kind {
                Kind::Float => Scale::Multiply(1),
                _ => Scale::ToFloat(column.scale),
            });
            let tolerance = tolerance.map_or(u128::MAX, |given| given.to_f64().to_bits().into());
            let lengths = Lengths::new(lengths.iter().map(|length| Length::Float(length.to_f64())));
            return Ok(Self { columns, scales, wide: false, float: true, tolerance, lengths });
        }

        // Both steps as whole multiples of 10^-decimals, then of their common divisor.
        let steps = columns.each_ref().map(TimeColumn::step);
        let decimals = steps[0].1.max(steps[1].1).max(0);
        let decimals = lengths.iter().fold(decimals, |most, length| most.max(length.scale as i32));
        let whole = |(factor, scale): (i128, i32)| {
            factor.checked_mul(10_i128.checked_pow((decimals - scale) as u32)?)
        };
        let lengths: Option<Vec<i128>> =
            lengths.iter().map(|it| whole((it.digits, it.scale as i32))).collect();
        let ([Some(a), Some(b)], Some(lengths)) = (steps.map(whole), lengths) else {
            let reason = "their scales are more than 38 digits apart; cast one of them";
            return Err(incomparable(&columns[0], &columns[1], reason));
        };
        let tick =
            lengths.iter().fold(gcd(a, b), |tick, length| gcd(tick, length.saturating_abs()));
        let lengths = Lengths::new(lengths.iter().map(|length| Length::Ticks(length / tick)));
        let factors = [a / tick, b / tick];
        let scales = [0, 1].map(|side| match (columns[side].kind, columns[side].unit) {
            (Kind::Float, Some(unit)) => Scale::Round { unit, factor: factors[side] },
            _ => Scale::Multiply(factors[side]),
        });
        let wide = lengths.move_rows()
            || !(columns[0].fits_narrow(factors[0]) && columns[1].fits_narrow(factors[1]));
        let tolerance = tolerance.map_or(u128::MAX, |given| whole_ticks(given, decimals, tick));
        Ok(Self { columns, scales, wide, float: false, tolerance, lengths })
    }

    /// The same ticks, with the left column on both sides.
    pub fn left_twice(&self) -> Self {
        let mut axis = self.clone();
        (axis.columns[1], axis.scales[1]) = (self.columns[0].clone(), self.scales[0]);
        axis.lengths.right = Length::Ticks(0);
        axis
    }

    /// The tolerance, if there is one.
    pub(crate) fn tolerance(&self) -> Length {
        match self.float {
            true => Length::Float(f64::from_bits(self.tolerance as u64)),
            false => Length::Ticks(self.tolerance.try_into().unwrap_or(i128::MAX)),
        }
    }

    /// Whether ticks need 128 bits.
    pub(crate) fn is_wide(&self) -> bool {
        self.wide
    }

    /// Whether the ticks of `side` are its raw values.
    fn keeps_raw(&self, side: Side) -> bool {
        self.scales[side as usize] == Scale::Multiply(1) && !self.lengths.move_rows()
    }

    /// The right column's type, if its ticks are its own integers.
    pub(crate) fn type_of_right_ticks(&self) -> Option<&DataType> {
        let data_type = &self.columns[1].data_type;
        let is_integral = data_type.is_primitive() && !data_type.is_floating();
        (is_integral && self.keeps_raw(Side::Right)).then_some(data_type)
    }

    /// A column of `side` in ticks. Not copied where its raw values are ticks already.
    pub(crate) fn read<T: Tick>(&self, side: Side, array: &dyn Array) -> Result<Ticks<T>> {
        let raw = RawTimes::read(array)?;
        let offsets = if side == Side::Left { &self.lengths.offsets[..] } else { &[] };
        let values = match T::borrow(&raw.values).filter(|_| self.keeps_raw(side)) {
            Some(values) => values,
            None => {
                let mut values = Vec::with_capacity(raw.len());
                for row in 0..raw.len() {
                    let mut tick = raw.get(row).map_or(Some(0), |value| self.tick(side, value));
                    if !offsets.is_empty() {
                        tick = tick.map(|tick| offsets[row % offsets.len()].after(tick));
                    }
                    values.push(T::from_wide(tick.ok_or_else(|| self.out_of_range(side))?));
                }
                values.into()
            }
        };
        Ok(Ticks { values, nulls: raw.nulls })
    }

    /// The tick of one raw value, unless it has none. Keeps the order.
    #[inline]
    pub(crate) fn tick(&self, side: Side, raw: i128) -> Option<i128> {
        let (tick, shift) = (self.unshifted(side, raw)?, self.lengths.right);
        Some(if side == Side::Left || shift.is_zero() { tick } else { shift.after(tick) })
    }

    #[inline]
    fn unshifted(&self, side: Side, raw: i128) -> Option<i128> {
        match self.scales[side as usize] {
            Scale::Multiply(1) => Some(raw),
            Scale::Multiply(factor) => raw.checked_mul(factor),
            Scale::Round { unit, factor } => {
                // Scaling the fraction apart keeps the digits that one product would round away.
                // Infinities, and floats too large for any clock, go to the ends of the axis.
                let value = raw_to_float(raw as i64);
                let fraction = (value.fract() * unit as f64).round() as i128;
                let nanos = (value.trunc() as i128).saturating_mul(unit).saturating_add(fraction);
                Some(nanos.saturating_mul(factor))
            }
            Scale::ToFloat(0) => {
                (raw as f64 as i128 == raw).then(|| float_to_raw(raw as f64).into())
            }
            Scale::ToFloat(scale) => {
                let value = if raw.unsigned_abs() <= 1 << 53 && (0..=22).contains(&scale) {
                    raw as f64 / 10_i128.pow(scale as u32) as f64
                } else {
                    Decimal::new(raw, scale)?.to_f64()
                };
                Some(float_to_raw(value).into())
            }
        }
    }

    pub(crate) fn out_of_range(&self, side: Side) -> Error {
        let problem = if self.float {
            "the other side's floats cannot hold exactly; set left_unit and right_unit"
        } else {
            "needs more than 38 digits in the other side's unit; cast it to fewer decimals"
        };
        Error::TimeOutOfRange { column: self.columns[side as usize].label.clone(), problem }
    }

    /// A number that orders as the distance between two ticks does.
    #[inline]
    pub(crate) fn distance<T: Tick>(&self, earlier: T, later: T) -> u128 {
        if self.float && earlier != later {
            let [earlier, later] = [earlier, later].map(|tick| raw_to_float(tick.into() as i64));
            (later - earlier).to_bits().into()
        } else {
            later.since(earlier)
        }
    }

    /// Whether a [`Self::distance`] is within the tolerance.
    #[inline]
    pub(crate) fn tolerates(&self, distance: u128) -> bool {
        distance <= self.tolerance
    }

    /// Whether the times are in known units, as opposed to plain numbers.
    pub fn has_unit(&self) -> bool {
        self.columns[0].unit.is_some()
    }

    /// A [`Self::distance`] as a number of ticks. Where ticks only keep the order, the difference.
    #[inline]
    pub(crate) fn ticks_in(&self, distance: u128) -> f64 {
        match u64::try_from(distance) {
            Ok(bits) if self.float => f64::from_bits(bits),
            Ok(narrow) => narrow as f64,
            Err(_) => distance as f64,
        }
    }

    /// A tick on the scale of [`Self::ticks_in`].
    pub(crate) fn ticks_from_zero(&self, tick: i128) -> f64 {
        if self.float { raw_to_float(tick as i64) } else { tick as f64 }
    }

    /// The length of one of [`Self::ticks_in`].
    pub(crate) fn ruler(&self) -> Ruler {
        let ((step, decimals), factor) = match self.scales[0] {
            Scale::Multiply(factor) | Scale::Round { factor, .. } if !self.float => {
                (self.columns[0].step(), factor)
            }
            _ => ((1, 0), 1),
        };
        let common = gcd(step, factor);
        let power = |exponent: i32| 10_f64.powi(exponent.max(0));
        let (step, per) =
            ((step / common) as f64 * power(-decimals), (factor / common) as f64 * power(decimals));
        Ruler { has_unit: self.has_unit(), step, per }
    }

    /// Ticks around `tick` that include all those within the tolerance of it.
    pub(crate) fn reach(&self, tick: i128) -> (i128, i128) {
        if self.tolerance == u128::MAX {
            (i128::MIN, i128::MAX)
        } else if self.float {
            // One step of slack on each operation covers the rounding of the difference.
            let tolerance = f64::from_bits(self.tolerance as u64).next_up();
            let time = raw_to_float(tick as i64);
            let (low, high) = ((time - tolerance).next_down(), (time + tolerance).next_up());
            (float_to_raw(low).into(), float_to_raw(high).into())
        } else {
            (
                tick.saturating_sub_unsigned(self.tolerance),
                tick.saturating_add_unsigned(self.tolerance),
            )
        }
    }
}

fn incomparable(left: &TimeColumn, right: &TimeColumn, reason: &'static str) -> Error {
    Error::Incomparable {
        left: left.label.clone(),
        left_type: left.data_type.clone(),
        right: right.label.clone(),
        right_type: right.data_type.clone(),
        reason,
    }
}

fn check_comparable(left: &TimeColumn, right: &TimeColumn) -> Result<()> {
    let reason = match (left.kind, right.kind) {
        (Kind::Instant { zoned: a }, Kind::Instant { zoned: b }) if a != b => {
            "one has a time zone and the other has none; store both with a zone, or both without"
        }
        (Kind::Instant { .. }, Kind::Elapsed) | (Kind::Elapsed, Kind::Instant { .. }) => {
            "one is a point in time and the other a length of time; store both in the same way"
        }
        _ => return Ok(()),
    };
    Err(incomparable(left, right, reason))
}

fn check_units(left: &TimeColumn, right: &TimeColumn, tolerance: Option<Tolerance>) -> Result<()> {
    for (column, other) in [(left, right), (right, left)] {
        let meets = match tolerance {
            _ if column.unit.is_some() => continue,
            _ if other.unit.is_some() => format!("{}, which has a unit", other.label),
            Some(duration @ Tolerance::Nanos(_)) => format!("the duration {duration}"),
            _ => continue,
        };
        let (column, data_type) = (column.label.clone(), column.data_type.clone());
        return Err(Error::MissingUnit { column, data_type, meets });
    }
    Ok(())
}

/// The tolerance in nanoseconds if the columns have units, else in their own plain numbers.
fn in_common_units(tolerance: Tolerance, left: &TimeColumn, right: &TimeColumn) -> Result<Decimal> {
    let number = match tolerance {
        Tolerance::Nanos(nanos) => return Ok(Decimal { digits: nanos.into(), scale: 0 }),
        Tolerance::Bare(number) if number.digits == 0 => return Ok(number),
        Tolerance::Bare(number) => number,
    };
    let unit = |column: &TimeColumn| column.is_numeric().then(|| column.unit.unwrap_or(1));
    let reason = match (unit(left), unit(right)) {
        (None, None) => "neither time column is a plain number",
        (Some(a), Some(b)) if a != b => "the two time columns have different units",
        (Some(unit), _) | (_, Some(unit)) => {
            return Ok(Decimal { digits: number.digits.saturating_mul(unit), ..number });
        }
    };
    Err(Error::BareTolerance { tolerance: number.to_string(), reason })
}

/// How many whole ticks of `tick / 10^decimals` fit in `length`.
fn whole_ticks(length: Decimal, decimals: i32, tick: i128) -> u128 {
    let (digits, shift) = (length.digits as u128, decimals - length.scale as i32);
    let power = 10_u128.saturating_pow(shift.unsigned_abs());
    let scaled = if shift >= 0 { digits.saturating_mul(power) } else { digits / power };
    scaled / tick as u128
}

pub(super) fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
