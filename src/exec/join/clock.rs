//! The option `clock`: the right side gets a column of moved times, which the join then matches by.
//!
//! The clocks are read once, while planning. The right's own time column stays as it is stored.

use std::sync::Arc;

use arrow::array::ArrayRef;
use lance_temporal::asof::Events;
use lance_temporal::clock::Clocks;
use lance_temporal::keys::check_comparable;
use lance_temporal::time::Stamps;

use super::Definition;
use crate::base::options::JoinOptions;
use crate::exec::project::Output;
use crate::exec::scheduler::Pass;
use crate::exec::task::Sizes;
use crate::exec::{Attribute, ColumnPath, Input, Relation};
use crate::{Error, Resources, Result, ResultExt};

/// The columns of a clock, besides its keys.
pub(crate) const OFFSET: &str = "offset_seconds";
pub(crate) const DRIFT: &str = "drift_ppm";
pub(crate) const ORIGIN: &str = "origin";

/// The name in a clock of the key `name`, which may be a nested field.
pub(crate) fn stored_key(name: &str) -> String {
    name.replace('.', "_")
}

/// A right side with moved times.
pub(crate) struct Clock {
    /// The right's own columns, and then the moved ones.
    pub right: Relation,
    /// The join's options, which name those in place of the stored times.
    pub options: JoinOptions,
    /// How many columns are the right's own.
    pub own: usize,
    pub(super) motion: Arc<Motion>,
    /// The rows that the clocks were read from.
    pub table: Relation,
}

/// How the time that a join matches by comes from the stored one.
pub(super) struct Motion {
    /// The stored time column.
    pub stamp: ColumnPath,
    pub stamps: Stamps,
    pub clocks: Arc<Clocks>,
}

impl Clock {
    /// `right` by the clocks in `table`. Without `resources` those are not read, and move nothing.
    pub async fn bind(
        right: &Relation,
        table: &Relation,
        definition: &Definition<'_>,
        resources: Option<Resources>,
    ) -> Result<Self> {
        let mut options = definition.options.clone();
        let keys = right.inputs(options.right_keys())?;
        let clocks = read(table, &keys, definition, resources).await;
        let clocks = Arc::new(clocks.context(|| format!("in the clock '{}'", table.name()))?);
        let (mut columns, stamp) = (Output::all(right), right.input(options.right_time_column())?);
        let mut add = |time: &Input| {
            let (stamps, clocks) = (definition.right_stamps(time)?, clocks.clone());
            let name = format!("{} by its clock", time.name);
            let inputs = keys.iter().chain([time]).map(|input| input.path.clone()).collect();
            let column = Attribute::computed(&name, stamps.fine_type());
            columns.push(Output::computed(column, inputs, move |values: &[ArrayRef], _| {
                let (keys, times) = values.split_at(values.len() - 1);
                Ok(clocks
                    .moved(&stamps, &Events { times: times[0].clone(), keys: keys.to_vec() })?)
            }));
            Result::<_>::Ok(Some(name))
        };
        if definition.is_interval {
            options.right_start = add(&stamp)?;
            options.right_end =
                add(&right.input(options.right_end.as_deref().unwrap_or_default())?)?;
        } else {
            options.right_time = add(&stamp)?;
        }
        Ok(Self {
            right: right.project(columns),
            options,
            own: right.columns().len(),
            motion: Arc::new(Motion {
                stamps: definition.right_stamps(&stamp)?,
                stamp: stamp.path,
                clocks,
            }),
            table: table.clone(),
        })
    }
}

impl Definition<'_> {
    /// A column as times in the right's unit.
    pub fn right_stamps(&self, time: &Input) -> Result<Stamps> {
        let [_, column] = self.time_columns(time, time)?;
        Ok(Stamps::new(column)?)
    }
}

/// The clocks in `table`, by the right's `keys`.
async fn read(
    table: &Relation,
    keys: &[Input],
    definition: &Definition<'_>,
    resources: Option<Resources>,
) -> Result<Clocks> {
    let mut paths = Vec::new();
    for (key, left) in keys.iter().zip(definition.options.left_keys()) {
        // A key that only the right has renamed is still found under the left's name.
        let own = table.input(&stored_key(&key.name)).or_else(|error| {
            table.input(&key.name).or_else(|_| table.input(&stored_key(left))).map_err(|_| error)
        })?;
        check_comparable((&key.label, &key.data_type), (&own.label, &own.data_type))?;
        paths.push(own.path);
    }
    let (offset, drift, origin) =
        (table.input(OFFSET)?, table.input(DRIFT).ok(), table.input(ORIGIN).ok());
    if let Some(unfit) = [&offset].into_iter().chain(&drift).find(|it| !it.data_type.is_numeric()) {
        let problem = format!("has type {}", unfit.data_type);
        return Err(Error::invalid(&unfit.label, problem, "store it as a DOUBLE"));
    }
    let stamps = origin.as_ref().map(|origin| definition.right_stamps(origin)).transpose()?;
    let mut clocks = Clocks::default();
    let Some(resources) = resources else { return Ok(clocks) };

    let count = paths.len();
    paths.extend([&offset].into_iter().chain(&drift).chain(&origin).map(|it| it.path.clone()));
    let mut pass = Pass::over(table, &paths, &Sizes::new(resources, None)).await?;
    while let Some((has_row, values)) = pass.next().await? {
        let has_row = arrow::array::BooleanArray::new(has_row, None);
        let values = values.iter().map(|it| arrow::compute::filter(it, &has_row));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let drifts = values.get(count + 1).filter(|_| drift.is_some());
        clocks.push(
            &values[..count],
            &values[count],
            drifts,
            stamps.as_ref().zip(values.last()),
        )?;
    }
    Ok(clocks)
}
