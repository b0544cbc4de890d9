//! Asks a pin's scalar indices which rows can pass some predicates.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};
use futures::{FutureExt, TryStreamExt};
use lance::index::DatasetIndexExt;

use super::Table;
use crate::exec::ColumnPath;
use crate::exec::filter::{Comparison, Predicate};
use crate::exec::positions::merged;
use crate::store::read::Reader;
use crate::{Result, ResultExt};

/// The most operands of one `AND` or `OR` that become a DataFusion expression, which nests them.
const MAX_OPERANDS: usize = 32;
/// More rows than this are found faster by a scan.
const MAX_FOUND: usize = 1 << 20;

/// The rows that pass those of `predicates` whose columns all have an index, if there are any.
pub(super) async fn search(
    table: &Table,
    predicates: &[Predicate],
) -> Result<Option<Vec<Range<u64>>>> {
    let reader = table.reader();
    if reader.dataset().manifest.index_section.is_none() {
        return Ok(None);
    }
    let indices = match reader.dataset().load_indices().boxed().await {
        Ok(indices) => indices,
        Err(error) => {
            let (name, error) = (reader.name(), crate::Error::from(error));
            tracing::warn!(
                "the indices of '{name}' cannot be read, so its rows are scanned: {error}"
            );
            return Ok(None);
        }
    };
    let column = |path: &ColumnPath| {
        let input = table.input(path).ok().filter(|_| path.is_whole())?;
        let has_index = indices.iter().any(|index| index.fields == [input.field_id]);
        // Lance orders NaN and the two zeros in its own way.
        let is_plain = input.data_type.is_primitive() || input.data_type.is_string();
        (has_index && is_plain && !input.data_type.is_floating())
            .then(|| ident(input.column.field.name()))
    };
    let indexed = predicates.iter().filter_map(|predicate| expression(predicate, &column));
    let Some(filter) = indexed.take(MAX_OPERANDS).reduce(Expr::and) else { return Ok(None) };
    let found = passing(reader, filter).boxed().await;
    found.context(|| format!("searching the indices of '{}'", reader.name()))
}

async fn passing(reader: &Reader, filter: Expr) -> Result<Option<Vec<Range<u64>>>> {
    let mut scanner = reader.dataset().scan();
    scanner.filter_expr(filter).with_row_address().empty_project()?;
    let (mut batches, mut addresses) = (scanner.try_into_stream().await?, Vec::new());
    while let Some(found) = batches.try_next().await? {
        addresses.extend(found[lance_core::ROW_ADDR].as_primitive::<UInt64Type>().values());
        if addresses.len() > MAX_FOUND {
            return Ok(None);
        }
    }
    let positions = positions_of(reader, &addresses).await?;
    Ok(Some(merged(positions.into_iter().map(|at| at..at + 1).collect())))
}

/// The position of the row at each of Lance's `addresses`.
pub(crate) async fn positions_of(reader: &Reader, addresses: &[u64]) -> Result<Vec<u64>> {
    let fragments = reader.dataset().fragments().iter();
    let index_of: HashMap<u64, usize> = fragments.map(|fragment| fragment.id).zip(0..).collect();
    let mut order: Vec<(u64, usize)> = addresses.iter().copied().zip(0..).collect();
    order.sort_unstable();
    let mut positions = vec![0; addresses.len()];
    // An address is a fragment's id and a physical offset, 32 bits each.
    let runs: Vec<_> = order.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32).collect();
    for run in runs {
        let index = index_of[&(run[0].0 >> 32)];
        let offsets = run.iter().map(|(address, _)| *address as u32).collect();
        for ((_, at), offset) in run.iter().zip(reader.live_offsets(index, offsets).await?) {
            positions[*at] = reader.fragment_rows(index).start + u64::from(offset);
        }
    }
    Ok(positions)
}

fn expression(predicate: &Predicate, column: &dyn Fn(&ColumnPath) -> Option<Expr>) -> Option<Expr> {
    let all = |parts: &[Predicate]| {
        let parts = Some(parts).filter(|parts| parts.len() <= MAX_OPERANDS)?;
        parts.iter().map(|part| expression(part, column)).collect::<Option<Vec<_>>>()
    };
    match predicate {
        Predicate::Compare { column: path, comparison, value } => {
            let compare = match comparison {
                Comparison::Equal => Expr::eq,
                Comparison::Less => Expr::lt,
                Comparison::LessOrEqual => Expr::lt_eq,
                Comparison::Greater => Expr::gt,
                Comparison::GreaterOrEqual => Expr::gt_eq,
            };
            Some(compare(column(path)?, lit(ScalarValue::try_from_array(value, 0).ok()?)))
        }
        Predicate::IsNull(path) => Some(column(path)?.is_null()),
        // A negation passes most rows, which a scan finds faster.
        Predicate::Not(_) | Predicate::KeyIn(..) => None,
        Predicate::All(parts) => all(parts)?.into_iter().reduce(Expr::and),
        Predicate::Any(parts) => all(parts)?.into_iter().reduce(Expr::or),
    }
}
