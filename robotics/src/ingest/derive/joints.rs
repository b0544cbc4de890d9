//! Joint states in one order, whichever joints a message lists and in whatever order.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};
use futures::FutureExt;
use lance_group::{Dataset, Error, Result};

use crate::ingest::stream::Batch;

const NAME: &str = "name";

/// The lists that have an item for each name, or none at all.
const QUANTITIES: [&str; 3] = ["position", "velocity", "effort"];

pub(in crate::ingest) fn is_joint_state(type_name: &str, fields: &Fields) -> bool {
    type_name == "JointState" && has_joints(fields)
}

/// The joints in the last row of a member with the columns `fields`, if it has any.
pub(in crate::ingest) async fn last_order(
    dataset: &Dataset,
    fields: &Fields,
) -> Result<Vec<String>> {
    let rows = if has_joints(fields) { dataset.count_rows(None).boxed().await? } else { 0 };
    let Some(last) = rows.checked_sub(1) else { return Ok(Vec::new()) };
    let row = dataset.take(&[last as u64], dataset.schema().project(&[NAME])?).boxed().await?;
    Ok(names(&row.column(0).as_list::<i32>().value(0)).map(String::from).collect())
}

/// The joints in one message's list of names.
pub(in crate::ingest) fn names(list: &ArrayRef) -> impl Iterator<Item = &str> {
    list.as_string::<i32>().iter().flatten()
}

fn has_joints(fields: &Fields) -> bool {
    let is_list = |name: &str, item: DataType| {
        fields.find(name).is_some_and(|(_, it)| *it.data_type() == DataType::new_list(item, true))
    };
    is_list(NAME, DataType::Utf8)
        && is_list(QUANTITIES[0], DataType::Float64)
        && QUANTITIES.iter().all(|it| fields.find(it).is_none() || is_list(it, DataType::Float64))
}

fn is_kept(name: &str) -> bool {
    name == NAME || super::STAMPS.contains(&name) || QUANTITIES.contains(&name)
}

/// The stamp and the lists. Other fields might follow the message's own order, and are left out.
pub(super) fn fields(source: &Fields) -> Fields {
    source.iter().filter(|it| is_kept(it.name())).cloned().collect()
}

/// The latest value of each joint.
pub(super) struct State {
    order: Arc<[String]>,
    places: HashMap<String, usize>,
    /// For each quantity and joint, the value and when it was logged.
    latest: [Vec<Option<(f64, i64)>>; 3],
}

impl State {
    pub fn new(order: Arc<[String]>) -> Self {
        let places = order.iter().cloned().zip(0..).collect();
        Self { latest: std::array::from_fn(|_| vec![None; order.len()]), order, places }
    }

    /// A joint that a message leaves out keeps its last value, and is NULL until it has one.
    pub fn rows(&mut self, batch: Batch, fields: &Fields) -> Result<Batch> {
        let names = batch.column(fields, NAME).and_then(|it| it.as_list_opt::<i32>());
        let names = names.ok_or_else(|| Error::Internal("a topic has no joints".into()))?;
        let place = |name: Option<&str>| self.places.get(name?).copied();
        let places: Vec<_> = names.values().as_string::<i32>().iter().map(place).collect();
        let span = |ends: &[i32], row: usize| ends[row] as usize..ends[row + 1] as usize;

        let mut columns: Vec<ArrayRef> = Vec::new();
        for (field, column) in fields.iter().zip(&batch.columns).filter(|it| is_kept(it.0.name())) {
            if let Some(quantity) = QUANTITIES.iter().position(|it| it == field.name()) {
                let (given, latest) = (column.as_list::<i32>(), &mut self.latest[quantity]);
                let values = given.values().as_primitive::<Float64Type>().values();
                let mut lists = ListBuilder::new(Float64Builder::new());
                for (row, now) in batch.log_times.iter().enumerate() {
                    let places = &places[span(names.value_offsets(), row)];
                    let values = &values[span(given.value_offsets(), row)];
                    if places.len() == values.len() {
                        for (place, value) in places.iter().zip(values) {
                            place.iter().for_each(|place| latest[*place] = Some((*value, *now)));
                        }
                    }
                    // A file need not be in the order of its log times.
                    let known = |it: &Option<(f64, i64)>| Some(it.filter(|it| it.1 <= *now)?.0);
                    let has_any = latest.iter().any(Option::is_some);
                    lists.append_option(has_any.then(|| latest.iter().map(known)));
                }
                columns.push(Arc::new(lists.finish()));
            } else if field.name() == NAME {
                let mut lists = ListBuilder::new(StringBuilder::new());
                (0..names.len()).for_each(|_| lists.append_value(self.order.iter().map(Some)));
                columns.push(Arc::new(lists.finish()));
            } else {
                columns.push(column.clone());
            }
        }
        Ok(Batch { columns, undecoded: None, ..batch })
    }
}
