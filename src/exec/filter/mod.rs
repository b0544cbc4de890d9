//! Selects the base rows that pass `filter =>`, and the conditions that an engine pushes down.
//!
//! The filter is an [`Expression`]. What it implies prunes blocks through a summary, and asks the
//! pin's scalar indices.

mod condition;
mod delegate;
mod literal;
mod parse;
mod predicate;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use lance_temporal::summary::Bounds;

pub use condition::Condition;
use delegate::Delegate;
pub use predicate::Comparison;
use predicate::Predicate;

use crate::exec::expr::Expression;
use crate::exec::summary;
use crate::store::read::{EventColumns, Input, Reader, count};
use crate::{LanceGroup, Result, ResultExt};

/// A filter bound to one member.
pub(crate) struct Filter {
    /// Ordered ranges outside which no row passes.
    pub candidates: Vec<Range<u64>>,
    /// The user's text, without what an engine pushed down.
    pub sql: Option<String>,
    /// The user's condition, and what it reads.
    expression: Option<(Expression, Vec<Input>)>,
    inputs: Vec<Input>,
    own: Vec<Predicate>,
    delegate: Option<Delegate>,
    /// The member that it is bound to, where that is not the one whose rows it selects.
    member: Option<Arc<Reader>>,
}

impl Filter {
    /// Binds `sql` to a member that may have stored summaries by any of `summarized`.
    pub async fn bind(
        sql: &str,
        group: &LanceGroup,
        reader: &Arc<Reader>,
        summarized: &[EventColumns],
    ) -> Result<Self> {
        Self::bind_with(Some(sql), &[], group, reader, summarized).await
    }

    /// Like [`Self::bind`], and also leaves out rows that `conditions` rule out.
    pub async fn bind_with(
        sql: Option<&str>,
        conditions: &[Condition],
        group: &LanceGroup,
        reader: &Arc<Reader>,
        summarized: &[EventColumns],
    ) -> Result<Self> {
        let bound = async {
            let fields = reader.columns().iter().map(|column| column.field.clone());
            let schema = Schema::new(fields.collect::<Vec<_>>());
            let scope = format!("member '{}'", reader.name());
            let expression = sql.map(|sql| Expression::bind_condition(sql, &schema, &scope));
            let expression = expression.transpose()?;
            let read = expression.iter().flat_map(Expression::inputs).map(|(column, path)| {
                let top = schema.field(*column).name().clone();
                reader.input(&path.iter().fold(top, |name, part| format!("{name}.{part}")))
            });
            let read = read.collect::<Result<_>>()?;
            let mut binder = parse::Binder { reader, inputs: Vec::new() };
            let implied = Vec::from_iter(expression.as_ref().map(Expression::implied));
            let mut implied = condition::bind(&implied, &mut binder);
            let (mut own, costly): (Vec<_>, Vec<_>) = condition::bind(conditions, &mut binder)
                .into_iter()
                .partition(|predicate| predicate.inputs().len() <= parse::MOST_LISTED);
            // A long list only prunes blocks; the engine tests the rows faster than we would.
            let (inputs, pruning) =
                (binder.inputs, [implied.clone(), own.clone(), costly].concat());
            let pruned = prune(&pruning, &inputs, group, reader, summarized).await?;
            // An index is not worth its setup where a summary has left little to read.
            let consult = pruned.as_ref().is_none_or(|rows| count(rows) > summary::FEW_ROWS * 64);
            let indexed = if consult {
                let mut indexed = delegate::indexed(&mut own, &inputs, reader).await?;
                indexed.extend(delegate::indexed(&mut implied, &inputs, reader).await?);
                indexed
            } else {
                Vec::new()
            };
            let delegate = Delegate::new(reader, indexed);
            let candidates = pruned.unwrap_or_else(|| Vec::from_iter(Some(0..reader.rows())));
            let sql = sql.map(str::to_string);
            let expression = expression.map(|expression| (expression, read));
            Result::<_>::Ok(Self {
                candidates,
                sql,
                expression,
                inputs,
                own,
                delegate,
                member: None,
            })
        };
        bound.await.context(|| format!("in the filter on member '{}'", reader.name()))
    }

    /// Goes on reading `member`, to select rows of another dataset that has the same positions.
    pub fn always_on(self, member: Arc<Reader>) -> Self {
        Self { member: Some(member), ..self }
    }

    /// Whether it is [`Self::always_on`] a member, which may have other columns.
    pub fn is_on_another(&self) -> bool {
        self.member.is_some()
    }

    /// The positions among `rows` that pass.
    pub async fn select(&self, reader: &Reader, rows: &[Range<u64>]) -> Result<Vec<u64>> {
        let reader = self.member.as_deref().unwrap_or(reader);
        let mut passing = match &self.delegate {
            Some(delegate) => delegate.passing(reader, rows).await?,
            None => BooleanBuffer::new_set(count(rows) as usize),
        };
        let mut values = vec![None; self.inputs.len()];
        for predicate in &self.own {
            if passing.count_set_bits() == 0 {
                break;
            }
            for input in predicate.inputs() {
                if values[input].is_none() {
                    values[input] = Some(reader.read_input(&self.inputs[input], rows).await?);
                }
            }
            passing = &passing & &predicate.passing(&values)?;
        }
        if let Some((expression, inputs)) = &self.expression
            && passing.count_set_bits() > 0
        {
            let values = reader.read_inputs(inputs, rows).await?;
            let truths = expression.evaluate(&values, passing.len());
            let truths = truths.context(|| format!("filtering member '{}'", reader.name()))?;
            passing = &passing & truths.as_boolean().values();
            if let Some(valid) = truths.nulls() {
                passing = &passing & valid.inner();
            }
        }

        let mut positions = Vec::with_capacity(passing.count_set_bits());
        let mut offset = 0;
        for range in rows {
            let length = (range.end - range.start) as usize;
            for (from, to) in passing.slice(offset, length).set_slices() {
                positions.extend(range.start + from as u64..range.start + to as u64);
            }
            offset += length;
        }
        Ok(positions)
    }
}

/// The fewest rows that any one stored summary leaves, if one says anything about `predicates`.
async fn prune(
    predicates: &[Predicate],
    inputs: &[Input],
    group: &LanceGroup,
    reader: &Reader,
    summarized: &[EventColumns],
) -> Result<Option<Vec<Range<u64>>>> {
    let mut fewest: Option<Vec<Range<u64>>> = None;
    for columns in summarized {
        let mut bounds = Bounds::new(columns.keys.len());
        for predicate in predicates {
            predicate.restrict(&mut bounds, inputs, columns)?;
        }
        if !bounds.restricts() {
            continue;
        }
        let Some(summaries) = summary::load(group, reader, columns).await else { continue };
        let mut rows = Vec::new();
        for (index, summary) in summaries.iter().enumerate() {
            let first = reader.fragment_rows(index).start;
            let place =
                |local: Range<u32>| first + u64::from(local.start)..first + u64::from(local.end);
            rows.extend(summary.rows_within(&bounds).into_iter().map(place));
        }
        if fewest.as_ref().is_none_or(|known| count(&rows) < count(known)) {
            fewest = Some(rows);
        }
    }
    Ok(fewest)
}
