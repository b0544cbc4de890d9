//! Linear and spherical interpolation between the right rows around each left row.
//!
//! ```text
//! right   a-----------b
//! left        |              a + (b - a) / 3
//! ```
//!
//! One sweep finds both rows ([`Around`]). A column is then fetched at both, pair after pair, and
//! a [`Blend`] folds each pair into one value.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, FixedSizeListArray, Float64Array, GenericListArray,
    OffsetSizeTrait, StructArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float32Type, Float64Type};

use crate::{Error, NO_ROW, Result};

/// The right rows on both sides of each left row.
#[derive(Clone, Debug, Default)]
pub struct Around {
    /// Per left row, the position behind it and the one ahead; [`NO_ROW`] beyond the tolerance.
    pub pairs: Vec<u64>,
    /// How far each left row is on the way between the two; NaN unless it has both.
    pub weights: Vec<f64>,
}

/// What one value of each side is multiplied by to give a rotation between them.
pub type Turns = Vec<Option<[f64; 2]>>;

/// How each part of a column's type is interpolated.
#[derive(Clone, Debug, PartialEq)]
pub enum Blend {
    /// Not at all: it is the matched row's.
    Keep,
    /// A float or a decimal: linearly, or as part of the quaternion with that number.
    Float(Option<usize>),
    Struct(Vec<Blend>),
    /// Item by item, where both lists have the same length.
    List(Box<Blend>),
}

/// What blending some left rows needs, whatever the column.
pub struct Mix<'a> {
    weights: &'a [f64],
    turns: &'a [Turns],
    matched: UInt32Array,
    items: Vec<Option<Item>>,
}

/// Two values to be blended, and the left row that they are blended for.
#[derive(Clone, Copy)]
struct Item {
    behind: u32,
    ahead: u32,
    row: u32,
}

impl Around {
    /// The mix for some left `rows`, given their `matches` and the [`turns`] of each quaternion.
    pub fn mix<'a>(&'a self, rows: Range<usize>, matches: &[u64], turns: &'a [Turns]) -> Mix<'a> {
        let (weights, behind) = (&self.weights[rows.clone()], self.pairs[2 * rows.start..].iter());
        let side = |(row, (&found, &behind)): (u32, (&u64, &u64))| {
            (found != NO_ROW).then_some(2 * row + u32::from(found != behind))
        };
        let item = |(row, weight): (u32, &f64)| {
            (!weight.is_nan()).then_some(Item { behind: 2 * row, ahead: 2 * row + 1, row })
        };
        let matched = (0..).zip(matches.iter().zip(behind.step_by(2))).map(side).collect();
        Mix { weights, turns, matched, items: (0..).zip(weights).map(item).collect() }
    }
}

impl Blend {
    /// Floats and decimals with a fraction are blended, in structs too, and so are lists of nothing
    /// else.
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        let blend = match data_type {
            Struct(fields) => {
                Self::Struct(fields.iter().map(|f| Self::of(f.data_type())).collect())
            }
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                let item = Some(Self::of(item.data_type())).filter(Self::is_whole);
                item.map_or(Self::Keep, |item| Self::List(Box::new(item)))
            }
            other if other.is_floating() || fraction_digits(other).is_some() => Self::Float(None),
            _ => Self::Keep,
        };
        if blend.is_idle() { Self::Keep } else { blend }
    }

    /// Whether nothing is blended.
    pub fn is_idle(&self) -> bool {
        match self {
            Self::Struct(fields) => fields.iter().all(Self::is_idle),
            other => *other == Self::Keep,
        }
    }

    fn is_whole(&self) -> bool {
        match self {
            Self::Struct(fields) => fields.iter().all(Self::is_whole),
            other => *other != Self::Keep,
        }
    }

    /// The part for the field that `path` leads to through the structs of `data_type`.
    pub fn at(&mut self, data_type: &DataType, path: &[String]) -> Option<&mut Self> {
        let Some((name, rest)) = path.split_first() else { return Some(self) };
        let (Self::Struct(blends), DataType::Struct(fields)) = (self, data_type) else {
            return None;
        };
        let (at, field) = fields.find(name)?;
        blends[at].at(field.data_type(), rest)
    }

    /// Makes every float in it a part of the quaternion with that number, unless one is taken.
    pub fn rotate(&mut self, quaternion: usize) -> bool {
        match self {
            Self::Keep => false,
            Self::Float(part) => part.replace(quaternion).is_none(),
            Self::Struct(fields) => fields.iter_mut().all(|field| field.rotate(quaternion)),
            Self::List(item) => item.rotate(quaternion),
        }
    }

    /// One value per left row, out of a column's values at [`Around::pairs`].
    pub fn apply(&self, pairs: &dyn Array, mix: &Mix) -> Result<ArrayRef> {
        self.blend(pairs, &mix.items, mix)
    }

    fn blend(&self, values: &dyn Array, items: &[Option<Item>], mix: &Mix) -> Result<ArrayRef> {
        let present;
        let items = match values.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => items,
            Some(nulls) => {
                let both = |it: &Item| {
                    nulls.is_valid(it.behind as usize) && nulls.is_valid(it.ahead as usize)
                };
                present = items.iter().map(|item| item.filter(both)).collect::<Vec<_>>();
                &present
            }
        };
        Ok(match (self, values.data_type()) {
            (Self::Keep, _) => take(values, &mix.matched, None)?,
            (Self::Float(_), decimal) if !decimal.is_floating() => decimals(values, items, mix)?,
            (Self::Float(quaternion), _) => floats(values, items, mix, *quaternion)?,
            (Self::Struct(blends), _) => {
                let (fields, columns, _) = values.as_struct().clone().into_parts();
                let columns = blends.iter().zip(&columns).map(|(b, c)| b.blend(c, items, mix));
                let columns = columns.collect::<Result<Vec<_>>>()?;
                let fields = fields.iter().zip(&columns).map(|(field, it)| field_for(field, it));
                let exists = |at: Option<u32>| at.is_some_and(|at| values.is_valid(at as usize));
                let nulls = match self.is_whole() {
                    true => validity(items),
                    false => Some(mix.matched.iter().map(exists).collect()),
                };
                Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?)
            }
            (Self::List(blend), DataType::FixedSizeList(field, size)) => {
                let width = *size as u32;
                let parts = items.iter().flat_map(|item| {
                    (0..width).map(move |at| {
                        let (behind, ahead) = ((*item)?.behind * width, (*item)?.ahead * width);
                        Some(Item { behind: behind + at, ahead: ahead + at, row: (*item)?.row })
                    })
                });
                let parts: Vec<_> = parts.collect();
                let parts = blend.blend(values.as_fixed_size_list().values(), &parts, mix)?;
                let field = field_for(field, &parts);
                Arc::new(FixedSizeListArray::try_new(field, *size, parts, validity(items))?)
            }
            (Self::List(blend), DataType::List(_)) => blend.lists::<i32>(values, items, mix)?,
            (Self::List(blend), _) => blend.lists::<i64>(values, items, mix)?,
        })
    }

    fn lists<O: OffsetSizeTrait>(
        &self,
        values: &dyn Array,
        items: &[Option<Item>],
        mix: &Mix,
    ) -> Result<ArrayRef> {
        let (field, offsets, values, _) = values.as_list::<O>().clone().into_parts();
        let span = |at: u32| {
            offsets[at as usize].as_usize() as u32..offsets[at as usize + 1].as_usize() as u32
        };
        let alike = |it: &Item| span(it.behind).len() == span(it.ahead).len();
        let items: Vec<_> = items.iter().map(|item| item.filter(alike)).collect();
        let parts = items.iter().flatten().flat_map(|it| {
            let part = |(behind, ahead)| Some(Item { behind, ahead, row: it.row });
            span(it.behind).zip(span(it.ahead)).map(part)
        });
        let parts = self.blend(&values, &parts.collect::<Vec<_>>(), mix)?;
        let lengths = items.iter().map(|item| item.map_or(0, |it| span(it.behind).len()));
        let (field, offsets) = (field_for(&field, &parts), OffsetBuffer::from_lengths(lengths));
        Ok(Arc::new(GenericListArray::<O>::try_new(field, offsets, parts, validity(&items))?))
    }
}

/// `field`, for holding `values` and NULL.
pub fn field_for(field: &Field, values: &ArrayRef) -> FieldRef {
    Arc::new(field.clone().with_data_type(values.data_type().clone()).with_nullable(true))
}

fn validity(items: &[Option<Item>]) -> Option<NullBuffer> {
    let valid = BooleanBuffer::collect_bool(items.len(), |at| items[at].is_some());
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

/// A numeric column as doubles.
pub(crate) fn doubles(values: &dyn Array) -> Result<Float64Array> {
    Ok(match values.as_primitive_opt::<Float32Type>() {
        Some(singles) => singles.unary(f64::from),
        None => cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().clone(),
    })
}

fn floats(
    values: &dyn Array,
    items: &[Option<Item>],
    mix: &Mix,
    quaternion: Option<usize>,
) -> Result<ArrayRef> {
    let source = doubles(values)?;
    let source = source.values();
    let ends = |it: Item| (source[it.behind as usize], source[it.ahead as usize]);
    let blended = match quaternion {
        None => {
            let linear = |it: Item| between(ends(it), mix.weights[it.row as usize]);
            let blended = items.iter().map(|item| item.map_or(0.0, linear));
            Float64Array::new(blended.collect(), validity(items))
        }
        Some(quaternion) => {
            let turned = |it: Item| {
                let ([from, to], (a, b)) = (mix.turns[quaternion][it.row as usize]?, ends(it));
                Some(if to == 0.0 { from * a } else { from * a + to * b })
            };
            items.iter().map(|item| item.and_then(turned)).collect()
        }
    };
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(blended.unary::<_, Float32Type>(|value| value as f32)),
        other => cast(&blended, other)?,
    })
}

/// The scale of a decimal type that has a fraction, and whose digits fit 128 bits.
fn fraction_digits(data_type: &DataType) -> Option<i8> {
    use DataType::*;
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Some(scale),
        Decimal256(..=38, scale) => Some(scale),
        _ => None,
    }
    .filter(|&scale| scale > 0)
}

/// Only the way from the nearer value is rounded, so large values keep their last digits.
fn decimals(values: &dyn Array, items: &[Option<Item>], mix: &Mix) -> Result<ArrayRef> {
    let wide = DataType::Decimal128(38, fraction_digits(values.data_type()).unwrap_or(0));
    let source = cast(values, &wide)?;
    let source = source.as_primitive::<Decimal128Type>().values();
    let linear = |it: Item| {
        let (a, b) = (source[it.behind as usize], source[it.ahead as usize]);
        let weight = mix.weights[it.row as usize];
        let (from, to, share) = if weight <= 0.5 { (a, b, weight) } else { (b, a, 1.0 - weight) };
        let way = (from.abs_diff(to) as f64 * share).round() as i128;
        if from < to { from + way } else { from - way }
    };
    let blended = items.iter().map(|item| item.map_or(0, linear));
    let blended = Decimal128Array::new(blended.collect(), validity(items)).with_data_type(wide);
    Ok(cast(&blended, values.data_type())?)
}

#[inline]
pub(crate) fn between((a, b): (f64, f64), weight: f64) -> f64 {
    match b - a {
        _ if weight == 0.0 => a,
        rise if rise.is_finite() => a + rise * weight,
        _ => a * (1.0 - weight) + b * weight,
    }
}

/// Whether columns of these types make a quaternion: one vector or struct of four floats, or four
/// floats. The length of a variable list shows only in its values.
pub fn is_quaternion(parts: &[&DataType]) -> bool {
    use DataType::*;
    match parts {
        [FixedSizeList(item, 4) | List(item) | LargeList(item)] => item.data_type().is_floating(),
        [Struct(fields)] => fields.len() == 4 && fields.iter().all(|f| f.data_type().is_floating()),
        _ => parts.len() == 4 && parts.iter().all(|part| part.is_floating()),
    }
}

/// The shortest-path slerp of each pair of values of the quaternion that errors call `label`.
/// It is the same for any order of the four components. One with a NULL, or of length zero, has none.
pub fn turns(label: &str, parts: &[ArrayRef], weights: &[f64]) -> Result<Turns> {
    let (columns, stride) = match parts {
        [fields] if fields.as_struct_opt().is_some() => (fields.as_struct().columns().to_vec(), 1),
        [vector] => {
            let item = Arc::new(Field::new_list_field(DataType::Float64, true));
            let four = cast(vector, &DataType::FixedSizeList(item, 4))?;
            if four.null_count() > vector.null_count() {
                let problem = "holds a list that is not of four numbers, and so is no quaternion";
                return Err(Error::unfit(label, vector.data_type(), problem));
            }
            (vec![four.as_fixed_size_list().values().clone()], 4)
        }
        _ => (parts.to_vec(), 1),
    };
    let columns = columns.iter().map(|column| doubles(column)).collect::<Result<Vec<_>>>()?;
    let quaternion = |row: usize| {
        let mut numbers = [0.0; 4];
        for (part, number) in numbers.iter_mut().enumerate() {
            let (column, at) = (&columns[part / stride], row * stride + part % stride);
            *number = column.is_valid(at).then(|| column.value(at))?;
        }
        Some(numbers)
    };
    let turn = |(row, &weight): (usize, &f64)| match weight == 0.0 {
        true => Some([1.0, 0.0]),
        false => slerp(quaternion(2 * row)?, quaternion(2 * row + 1)?, weight),
    };
    Ok(weights.iter().enumerate().map(turn).collect())
}

pub(crate) fn slerp(a: [f64; 4], b: [f64; 4], weight: f64) -> Option<[f64; 2]> {
    let dot = |a: [f64; 4], b: [f64; 4]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let length = |a| dot(a, a).sqrt();
    if length(a) == 0.0 || length(b) == 0.0 {
        return None;
    }
    // q and -q are the same rotation, and the nearer of the two gives the shorter path.
    let scales = [length(a).recip(), length(b).recip().copysign(dot(a, b))];
    let chord =
        |sign: f64| length([0, 1, 2, 3].map(|i| a[i] * scales[0] + sign * b[i] * scales[1]));
    // Unlike an arc cosine, this keeps its digits for small angles.
    let angle = 2.0 * chord(-1.0).atan2(chord(1.0));
    let share = |part: f64| if angle < 1e-8 { part } else { (part * angle).sin() / angle.sin() };
    Some([share(1.0 - weight) * scales[0], share(weight) * scales[1]])
}
