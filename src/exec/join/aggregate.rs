//! What a window's aggregates need besides its own rows: their arguments, and the prevailing row.

use lance_temporal::Direction;

use super::{Definition, Temporal};
use crate::base::options::{Aggregate, Closed, JoinOptions, Offset, Value, WindowOptions};
use crate::exec::expr::{check_deterministic, quoted};
use crate::exec::project::Output;
use crate::exec::{ColumnPath, Input, Relation};
use crate::{Result, ResultExt};

/// `right` with a column for each expression in `aggregates`, and the argument of each that has one.
pub(super) fn arguments(
    right: &Relation,
    aggregates: &mut [Aggregate],
) -> Result<(Relation, Vec<Option<Input>>)> {
    let (mut columns, mut inputs) = (Output::all(right), Vec::new());
    for aggregate in aggregates {
        let about = format!("in the aggregate {aggregate}");
        let Some(text) = &aggregate.column else {
            inputs.push(None);
            continue;
        };
        let named = right.input(text);
        aggregate.is_expression &= named.is_err();
        if !aggregate.is_expression {
            inputs.push(Some(named.context(|| &about)?));
            continue;
        }
        // A row may be read for several chunks, and must have one value in all.
        check_deterministic(text).context(|| &about)?;
        let output = Output::expression(right, text).context(|| &about)?;
        inputs.push(Some(Input {
            path: ColumnPath::whole(columns.len()),
            data_type: output.column.field.data_type().clone(),
            name: text.clone(),
            label: format!("the expression {text}"),
        }));
        columns.push(output.named(&quoted(text)));
    }
    let is_wider = columns.len() > right.columns().len();
    Ok((if is_wider { right.project(columns) } else { right.clone() }, inputs))
}

/// The join that matches each left row of `temporal` with the last right row before its `window`.
pub(super) fn before_window(
    temporal: &Temporal,
    definition: &Definition,
    window: &WindowOptions,
) -> Result<Temporal> {
    if temporal.known.is_some() {
        let reason = "it cannot be combined with 'known_at' or 'tie_by'";
        return Err(Value::from(true).rejected("prevailing", reason));
    }
    let options = JoinOptions {
        offsets: Some(vec![window.before.map_or(Offset::ZERO, Offset::negated)]),
        direction: Some(Direction::Backward),
        allow_exact_match: Some(matches!(window.closed, Some(Closed::Right | Closed::Neither))),
        ..definition.options.clone()
    };
    let definition = Definition { options: &options, ..*definition };
    let (left, right) = (&temporal.left, &temporal.right.relation);
    Temporal::bind(left, temporal.left_events.clone(), right, &definition)
}
