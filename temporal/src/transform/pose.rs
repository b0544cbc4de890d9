//! Rigid motions: a rotation, and then a translation.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};

use crate::interpolate::{between, slerp};
use crate::{Error, Result};

/// Where a child frame is in its parent. The rotation is a quaternion (x, y, z, w) of length one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pose {
    translation: [f64; 3],
    rotation: [f64; 4],
}

impl Pose {
    pub const IDENTITY: Self = Self { translation: [0.0; 3], rotation: [0.0, 0.0, 0.0, 1.0] };

    /// The pose of a frame that has `inner` in this one's child frame.
    #[inline]
    pub fn then(&self, inner: &Self) -> Self {
        let ([ax, ay, az, aw], [bx, by, bz, bw]) = (self.rotation, inner.rotation);
        let moved = self.rotate(inner.translation);
        Self {
            translation: [0, 1, 2].map(|axis| self.translation[axis] + moved[axis]),
            rotation: [
                aw * bx + ax * bw + ay * bz - az * by,
                aw * by - ax * bz + ay * bw + az * bx,
                aw * bz + ax * by - ay * bx + az * bw,
                aw * bw - ax * bx - ay * by - az * bz,
            ],
        }
    }

    #[inline]
    pub fn inverse(&self) -> Self {
        let [x, y, z, w] = self.rotation;
        let back = Self { rotation: [-x, -y, -z, w], ..*self };
        Self { translation: back.rotate(self.translation).map(|part| -part), ..back }
    }

    #[inline]
    fn rotate(&self, point: [f64; 3]) -> [f64; 3] {
        let [x, y, z, w] = self.rotation;
        let cross = |[a, b, c]: [f64; 3]| [y * c - z * b, z * a - x * c, x * b - y * a];
        let once = cross(point);
        let twice = cross(once);
        [0, 1, 2].map(|axis| point[axis] + 2.0 * (w * once[axis] + twice[axis]))
    }
}

/// The translations and rotations of some rows.
pub struct Poses {
    translations: ScalarBuffer<f64>,
    rotations: ScalarBuffer<f64>,
    valid: Option<NullBuffer>,
}

impl Poses {
    /// Reads two columns of vectors of floats, each with the label that errors call it by.
    pub fn new(translations: (&str, &dyn Array), rotations: (&str, &dyn Array)) -> Result<Self> {
        let (translations, first) = vectors(translations, 3)?;
        let (rotations, second) = vectors(rotations, 4)?;
        Ok(Self {
            translations,
            rotations,
            valid: NullBuffer::union(first.as_ref(), second.as_ref()),
        })
    }

    /// The pose that is `weight` of the way from the row `from` to the row `to`. A rotation of
    /// length zero makes none.
    #[inline]
    pub(super) fn between(&self, from: usize, to: usize, weight: f64) -> Option<Pose> {
        if self.valid.as_ref().is_some_and(|valid| valid.is_null(from) || valid.is_null(to)) {
            return None;
        }
        let ends =
            |axis: usize| (self.translations[3 * from + axis], self.translations[3 * to + axis]);
        let [a, b] = [from, to].map(|row| [0, 1, 2, 3].map(|part| self.rotations[4 * row + part]));
        let [first, second] = slerp(a, b, weight)?;
        Some(Pose {
            translation: [0, 1, 2].map(|axis| between(ends(axis), weight)),
            rotation: [0, 1, 2, 3].map(|part| first * a[part] + second * b[part]),
        })
    }
}

/// The numbers of vectors of `size`, and the rows that have all of them.
fn vectors(
    (label, column): (&str, &dyn Array),
    size: i32,
) -> Result<(ScalarBuffer<f64>, Option<NullBuffer>)> {
    let fixed = cast(column, &vector_type(size))?;
    if fixed.null_count() > column.logical_null_count() {
        let problem = "holds a list of the wrong length; a translation has 3 numbers, a rotation 4";
        return Err(Error::unfit(label, column.data_type(), problem));
    }
    let numbers = fixed.as_fixed_size_list().values().as_primitive::<Float64Type>();
    let size = size as usize;
    let whole = numbers.nulls().map(|nulls| {
        (0..fixed.len()).map(|row| (0..size).all(|at| nulls.is_valid(row * size + at))).collect()
    });
    Ok((numbers.values().clone(), NullBuffer::union(fixed.nulls(), whole.as_ref())))
}

/// The type of a translation, whose `size` is 3, or of a rotation, whose `size` is 4.
pub fn vector_type(size: i32) -> DataType {
    DataType::new_fixed_size_list(DataType::Float64, size, true)
}

/// The translations and the rotations of `poses` as columns.
pub(super) fn columns(poses: impl ExactSizeIterator<Item = Option<Pose>>) -> Result<[ArrayRef; 2]> {
    let (mut translations, mut rotations) =
        (Vec::with_capacity(3 * poses.len()), Vec::with_capacity(4 * poses.len()));
    let keep = |pose: Option<Pose>| {
        let Pose { translation, rotation } = pose.unwrap_or(Pose::IDENTITY);
        translations.extend(translation);
        rotations.extend(rotation);
        pose.is_some()
    };
    let valid = Some(poses.map(keep).collect::<NullBuffer>()).filter(|it| it.null_count() > 0);
    let column = |numbers: Vec<f64>, size| -> Result<ArrayRef> {
        let item = Arc::new(Field::new_list_field(DataType::Float64, true));
        let numbers = Arc::new(Float64Array::from(numbers));
        Ok(Arc::new(FixedSizeListArray::try_new(item, size, numbers, valid.clone())?))
    };
    Ok([column(translations, 3)?, column(rotations, 4)?])
}
