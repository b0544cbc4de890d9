//! Which of the right's columns are interpolated, and which of them are rotations.

use std::ops::Range;
use std::sync::Arc;

use lance_temporal::Direction;
use lance_temporal::interpolate::{Around, Blend, Turns, is_quaternion, turns};

use crate::base::options::Value;
use crate::store::read::{EventColumns, Input, Reader};
use crate::{Error, Result};

pub(super) struct Interpolation {
    /// Where the columns that are not interpolated are matched.
    pub direction: Direction,
    /// One for each column of the right.
    pub blends: Vec<Blend>,
    /// Each is one input or four.
    quaternions: Vec<Vec<Input>>,
}

impl Interpolation {
    pub fn bind(
        right: &Reader,
        events: &EventColumns,
        names: &[String],
        direction: Direction,
    ) -> Result<Self> {
        let mut blends: Vec<_> =
            right.columns().iter().map(|it| Blend::of(it.field.data_type())).collect();
        for input in events.inputs() {
            if let Some(blend) = part(&mut blends, right, input) {
                *blend = Blend::Keep;
            }
        }
        let mut quaternions = Vec::new();
        for (number, name) in names.iter().enumerate() {
            let refused =
                |reason: String| Value::from(name.as_str()).rejected("quaternions", reason);
            let inputs = match right.input(name) {
                Ok(input) => vec![input],
                Err(_) => {
                    name.split(',').map(|part| right.input(part.trim())).collect::<Result<_>>()?
                }
            };
            let types: Vec<_> = inputs.iter().map(|input| &input.data_type).collect();
            if !is_quaternion(&types) {
                let types: Vec<_> = types.iter().map(ToString::to_string).collect();
                return Err(refused(format!(
                    "a quaternion is a vector or struct of four floats, or four float columns as in \
                     'qx,qy,qz,qw'; this is {}",
                    types.join(", ")
                )));
            }
            for input in &inputs {
                if !part(&mut blends, right, input).is_some_and(|blend| blend.rotate(number)) {
                    return Err(refused(format!(
                        "{} is named twice, or is a time or a key",
                        input.label
                    )));
                }
            }
            quaternions.push(inputs);
        }
        if blends.iter().all(Blend::is_idle) {
            return Err(Error::invalid(
                format!("member '{}'", right.name()),
                "has nothing to interpolate: none of its numeric values is a float",
                "store them as FLOAT or DOUBLE, or match without 'linear'",
            ));
        }
        Ok(Self { direction, blends, quaternions })
    }

    /// How each quaternion turns at some `rows` of `around`.
    pub async fn turns(
        &self,
        right: &Arc<Reader>,
        around: &Around,
        rows: Range<usize>,
        workers: usize,
    ) -> Result<Vec<Turns>> {
        let (pairs, mut all) = (&around.pairs[2 * rows.start..2 * rows.end], Vec::new());
        for inputs in &self.quaternions {
            let parts = right.fetch_inputs(inputs, pairs, workers).await?;
            all.push(turns(&inputs[0].label, &parts, &around.weights[rows.clone()])?);
        }
        Ok(all)
    }
}

/// The part of `blends` that is for `input`, unless all of its column is kept.
fn part<'a>(blends: &'a mut [Blend], right: &Reader, input: &Input) -> Option<&'a mut Blend> {
    let at = right.columns().iter().position(|it| it.field.name() == input.column.field.name())?;
    blends[at].at(right.columns()[at].field.data_type(), input.path())
}
