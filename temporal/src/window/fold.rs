//! The aggregates that fold values, and the state that each keeps per slot.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use super::Windows;
use super::extreme::{Greatest, GreatestBytes};
use super::known::KnownWindows;
use super::places::{NOWHERE, Places};
use super::sum::{ExactMoments, ExactSum, FloatSum, Moments};
use crate::{Error, Result};

/// What a window's values are reduced to. NULLs are skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    /// Of a sample.
    StandardDeviation,
}

impl Reduction {
    /// The type that it gives for the column `label`, or why it cannot take that column.
    pub fn data_type(self, label: &str, input: &DataType) -> Result<DataType> {
        Ok(self.accumulator(label, input, 0)?.finish(None)?.data_type().clone())
    }

    /// One that has room for `slots` folds, and none yet.
    pub(super) fn accumulator(
        self,
        label: &str,
        input: &DataType,
        slots: usize,
    ) -> Result<Box<dyn Accumulator>> {
        use DataType::*;
        fn of<F: ColumnFold>(
            how: Reduction,
            input: &DataType,
            slots: usize,
        ) -> Box<dyn Accumulator> {
            let slots = Vec::<F>::with_capacity(slots);
            Box::new(Slots { reduction: how, input: input.clone(), slots })
        }
        let extreme = matches!(self, Self::Min | Self::Max);
        let new = match (self, input) {
            (_, Dictionary(_, values)) => return self.accumulator(label, values, slots),
            (Self::Count, _) => of::<Count>,
            (Self::Sum | Self::Mean, _) if input.is_floating() => of::<FloatSum>,
            (Self::Sum | Self::Mean, _) if input.is_numeric() || *input == Boolean => {
                of::<ExactSum>
            }
            (Self::StandardDeviation, Decimal32(..) | Decimal64(..) | Decimal128(..=28, _)) => {
                of::<ExactMoments>
            }
            (Self::StandardDeviation, _) if input.is_integer() => of::<ExactMoments>,
            (Self::StandardDeviation, _) if input.is_numeric() => of::<Moments>,
            (_, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView) if extreme => {
                of::<GreatestBytes>
            }
            (_, UInt64 | Decimal128(..) | Decimal256(..)) if extreme => of::<Greatest<i128>>,
            (_, Boolean) if extreme => of::<Greatest<i64>>,
            _ if extreme && input.is_primitive() && !matches!(input, Interval(_)) => {
                of::<Greatest<i64>>
            }
            _ => {
                let problem = "this aggregate cannot take; name a column or struct field of plain \
                               numbers, or use count, first, last or list";
                return Err(Error::unfit(label, input, problem));
            }
        };
        Ok(new(self, input, slots))
    }
}

/// A summary of some values. Merging is associative and commutative, and the default is of none.
pub(super) trait Fold: Clone + Default + Send + 'static {
    fn merge(&mut self, other: &Self);
}

/// A fold that is fed from a column and gives one.
pub(super) trait ColumnFold: Fold {
    /// Adds each value to the slot that `places` names for it. NULLs go [`NOWHERE`].
    fn feed(slots: &mut [Self], places: &[u32], values: &dyn Array, how: Reduction) -> Result<()>;

    fn finish(windows: &[Self], input: &DataType, how: Reduction) -> Result<ArrayRef>;
}

/// The slots of one aggregate, whatever its fold.
pub(super) trait Accumulator: Any + Send {
    /// Adds empty folds until there are `places`.
    fn grow(&mut self, places: usize);

    fn feed(&mut self, places: &[u32], values: &dyn Array) -> Result<()>;

    /// Takes in the folds of the same aggregate from another scan, each at one of `places`.
    fn absorb(&mut self, other: &dyn Accumulator, places: &[u32]);

    /// One value for each left row of the windows.
    fn finish(self: Box<Self>, of: Option<(&Windows, &Places)>) -> Result<ArrayRef>;

    /// Like [`Self::finish`], with one more of `values` in each left row's window.
    fn finish_with(
        self: Box<Self>,
        of: (&Windows, &Places),
        values: &dyn Array,
    ) -> Result<ArrayRef>;

    /// Like [`Self::finish`], where the slots are those of `windows`.
    fn finish_known(self: Box<Self>, windows: &KnownWindows) -> Result<ArrayRef>;
}

struct Slots<F> {
    reduction: Reduction,
    input: DataType,
    slots: Vec<F>,
}

impl<F: ColumnFold> Accumulator for Slots<F> {
    fn grow(&mut self, places: usize) {
        self.slots.resize(places, F::default());
    }

    fn feed(&mut self, places: &[u32], values: &dyn Array) -> Result<()> {
        let Some(nulls) = values.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
            return F::feed(&mut self.slots, places, values, self.reduction);
        };
        let mut places = places.to_vec();
        (!nulls.inner()).set_indices().for_each(|row| places[row] = NOWHERE);
        F::feed(&mut self.slots, &places, values, self.reduction)
    }

    fn absorb(&mut self, other: &dyn Accumulator, places: &[u32]) {
        if let Some(other) = (other as &dyn Any).downcast_ref::<Self>() {
            merge_all(&mut self.slots, &other.slots, places);
        }
    }

    fn finish(self: Box<Self>, of: Option<(&Windows, &Places)>) -> Result<ArrayRef> {
        let Self { reduction, input, slots } = *self;
        let folded = of.map(|(windows, places)| windows.slide(places.by_slot(slots)));
        F::finish(&folded.unwrap_or_default(), &input, reduction)
    }

    fn finish_with(
        mut self: Box<Self>,
        (windows, places): (&Windows, &Places),
        values: &dyn Array,
    ) -> Result<ArrayRef> {
        self.slots = windows.slide(places.by_slot(std::mem::take(&mut self.slots)));
        self.slots.insert(NOWHERE as usize, F::default());
        self.feed(&Vec::from_iter(1..self.slots.len() as u32), values)?;
        F::finish(&self.slots[1..], &self.input, self.reduction)
    }

    fn finish_known(self: Box<Self>, windows: &KnownWindows) -> Result<ArrayRef> {
        F::finish(&windows.fold(self.slots), &self.input, self.reduction)
    }
}

/// Merges each of `theirs` into the one of `ours` that `places` names for it.
pub(super) fn merge_all<F: Fold>(ours: &mut [F], theirs: &[F], places: &[u32]) {
    places.iter().zip(theirs).for_each(|(&place, theirs)| ours[place as usize].merge(theirs));
}

/// Marks the windows for which `has_value` fails.
pub(super) fn validity<F>(windows: &[F], has_value: impl Fn(&F) -> bool) -> Option<NullBuffer> {
    let valid =
        arrow::buffer::BooleanBuffer::collect_bool(windows.len(), |at| has_value(&windows[at]));
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

#[derive(Clone, Default)]
struct Count(i64);

impl Fold for Count {
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }
}

impl ColumnFold for Count {
    fn feed(slots: &mut [Self], places: &[u32], _: &dyn Array, _: Reduction) -> Result<()> {
        places.iter().for_each(|&place| slots[place as usize].0 += 1);
        Ok(())
    }

    fn finish(windows: &[Self], _: &DataType, _: Reduction) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(windows.iter().map(|count| count.0))))
    }
}
