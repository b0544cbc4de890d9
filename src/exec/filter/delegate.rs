//! The part of a filter that the pin's scalar indices answer.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::UInt64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};
use futures::{FutureExt, TryStreamExt};
use lance::index::DatasetIndexExt;
use tokio::sync::OnceCell;

use super::predicate::{Comparison, Predicate};
use crate::store::read::{Input, Reader, count};
use crate::{Result, ResultExt};

/// The most operands of one `AND` or `OR` that become a DataFusion expression, which nests them.
const MOST_OPERANDS: usize = 32;

pub(super) struct Delegate {
    expr: Expr,
    /// Fragments that are searched together: all at once with an index, else each when needed.
    batch: usize,
    /// For each batch of fragments, the passing live rows of each.
    passing: Vec<OnceCell<Vec<BooleanBuffer>>>,
}

impl Delegate {
    /// The conjunction of `exprs`, unless there are none.
    pub fn new(reader: &Reader, mut exprs: Vec<Expr>) -> Option<Self> {
        let fragments = reader.dataset().fragments().len();
        let batch = fragments.max(1);
        // Pairing up halves keeps the expression shallow.
        while exprs.len() > 1 {
            exprs =
                exprs.chunks(2).filter_map(|pair| pair.iter().cloned().reduce(Expr::and)).collect();
        }
        let passing = (0..fragments.div_ceil(batch)).map(|_| OnceCell::new()).collect();
        exprs.pop().map(|expr| Self { expr, batch, passing })
    }

    /// Which of `rows` pass.
    pub async fn passing(&self, reader: &Reader, rows: &[Range<u64>]) -> Result<BooleanBuffer> {
        let mut passing = BooleanBufferBuilder::new(count(rows) as usize);
        for (fragment, ranges) in reader.by_fragment(rows) {
            let batch = fragment / self.batch;
            let searched =
                self.passing[batch].get_or_try_init(|| self.search(reader, batch).boxed());
            let searched =
                searched.await.context(|| format!("filtering member '{}'", reader.name()))?;
            let all = &searched[fragment % self.batch];
            for range in ranges {
                passing.append_buffer(
                    &all.slice(range.start as usize, (range.end - range.start) as usize),
                );
            }
        }
        Ok(passing.finish())
    }

    async fn search(&self, reader: &Reader, batch: usize) -> Result<Vec<BooleanBuffer>> {
        let first = batch * self.batch;
        let fragments = &reader.dataset().fragments()[first..first + self.batch];
        let mut scanner = reader.dataset().scan();
        if self.passing.len() > 1 {
            scanner.with_fragments(fragments.to_vec());
        }
        scanner.filter_expr(self.expr.clone()).with_row_address().empty_project()?;

        let index_of: HashMap<u64, usize> = fragments.iter().map(|f| f.id).zip(0..).collect();
        let mut masks = Vec::new();
        for index in first..first + self.batch {
            let rows = count(&[reader.fragment_rows(index)]) as usize;
            let mut mask = BooleanBufferBuilder::new(rows);
            mask.append_n(rows, false);
            masks.push(mask);
        }
        let mut batches = scanner.try_into_stream().await?;
        while let Some(found) = batches.try_next().await? {
            let addresses = found[lance_core::ROW_ADDR].as_primitive::<UInt64Type>().values();
            // An address is a fragment's id and a physical offset, 32 bits each.
            for run in addresses.chunk_by(|a, b| a >> 32 == b >> 32) {
                let index = index_of[&(run[0] >> 32)];
                let offsets = run.iter().map(|&address| address as u32).collect();
                for offset in reader.live_offsets(first + index, offsets).await? {
                    masks[index].set_bit(offset as usize, true);
                }
            }
        }
        Ok(masks.iter_mut().map(BooleanBufferBuilder::finish).collect())
    }
}

/// Takes out of `predicates` those whose columns all have a scalar index, as Lance expressions.
pub(super) async fn indexed(
    predicates: &mut Vec<Predicate>,
    inputs: &[Input],
    reader: &Reader,
) -> Result<Vec<Expr>> {
    if predicates.is_empty() || reader.dataset().manifest.index_section.is_none() {
        return Ok(Vec::new());
    }
    // An index that cannot be read is no reason to refuse rows that can.
    let Ok(indices) = reader.dataset().load_indices().await else { return Ok(Vec::new()) };
    let column = |input: usize| {
        let input = &inputs[input];
        let has_index = indices.iter().any(|index| index.fields == [input.field_id]);
        // Lance orders NaN and the two zeros in its own way.
        let plain = input.data_type.is_primitive() || input.data_type.is_string();
        (has_index && plain && input.is_top_level() && !input.data_type.is_floating())
            .then(|| ident(input.column.field.name()))
    };
    let mut exprs = Vec::new();
    predicates
        .retain(|predicate| expression(predicate, &column).map(|expr| exprs.push(expr)).is_none());
    Ok(exprs)
}

fn expression(predicate: &Predicate, column: &dyn Fn(usize) -> Option<Expr>) -> Option<Expr> {
    let all = |parts: &[Predicate]| {
        let parts = Some(parts).filter(|parts| parts.len() <= MOST_OPERANDS)?;
        parts.iter().map(|part| expression(part, column)).collect::<Option<Vec<_>>>()
    };
    match predicate {
        Predicate::Compare { input, comparison, value } => {
            let compare = match comparison {
                Comparison::Equal => Expr::eq,
                Comparison::Less => Expr::lt,
                Comparison::LessOrEqual => Expr::lt_eq,
                Comparison::Greater => Expr::gt,
                Comparison::GreaterOrEqual => Expr::gt_eq,
            };
            Some(compare(column(*input)?, lit(ScalarValue::try_from_array(value, 0).ok()?)))
        }
        Predicate::IsNull(input) => Some(column(*input)?.is_null()),
        // A negation passes most rows, which a scan finds faster.
        Predicate::Not(_) => None,
        Predicate::All(parts) => all(parts)?.into_iter().reduce(Expr::and),
        Predicate::Any(parts) => all(parts)?.into_iter().reduce(Expr::or),
    }
}
