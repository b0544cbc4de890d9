//! A few fields of a relation's rows, which are read through to measure something.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use lance_temporal::asof::Events;

use super::Plan;
use crate::exec::project::Output;
use crate::exec::{EventInputs, Input, Relation};
use crate::{Execution, LanceGroup, Resources, Result};

/// Keys, a time, and some more values.
#[derive(Clone)]
pub(super) struct Projected {
    plan: Plan,
    keys: usize,
    pub label: String,
}

impl Projected {
    pub fn new(
        group: &LanceGroup,
        relation: &Relation,
        events: &EventInputs,
        more: Vec<Output>,
    ) -> Self {
        let inputs = events.keys.iter().chain([&events.time]);
        let outputs = inputs.map(|input| Output::of(relation, input.path.clone())).chain(more);
        let plan = Plan::of(relation.project(outputs.collect()), group.storage());
        Self { plan, keys: events.keys.len(), label: relation.label() }
    }

    pub async fn execute(&self, resources: Resources) -> Result<Execution> {
        let all: Vec<usize> = (0..self.plan.schema().fields().len()).collect();
        self.plan.execute(&all, resources).await
    }

    /// The keys and the time of one of its batches, and the values that follow them.
    pub fn events(&self, batch: &RecordBatch) -> (Events, Vec<ArrayRef>) {
        let mut keys = batch.columns().to_vec();
        let mut rest = keys.split_off(self.keys);
        (Events { times: rest.remove(0), keys }, rest)
    }

    /// Has `take_in` see all its rows.
    pub async fn read(
        &self,
        resources: Resources,
        mut take_in: impl FnMut(Events, Vec<ArrayRef>) -> Result<()> + Send,
    ) -> Result<()> {
        let mut cursor = self.execute(resources).await?.cursor();
        while let Some(batch) = cursor.next().await? {
            let (events, values) = self.events(&batch);
            take_in(events, values)?;
            // Local reads never wait, so this is where a cancellation gets its chance.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// A plain type that holds both sides' values of a key.
pub(super) fn key_type(left: &Input, right: &Input) -> DataType {
    let plain = |input: &Input| match &input.data_type {
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        other => other.clone(),
    };
    let (left, right) = (plain(left), plain(right));
    comparison_coercion(&left, &right).unwrap_or(left)
}
