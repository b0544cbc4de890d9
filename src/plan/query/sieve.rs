//! Hides the rows that fail a filter from the kernel, by taking away their times and keys.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_null_array};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use lance_temporal::asof::Events;
use lance_temporal::summary::{Summary, SummaryBuilder};

use crate::Result;
use crate::exec::filter::Filter;
use crate::store::read::{EventColumns, Reader, pieces};

/// Rows summarized in one step.
const READ_ROWS: u64 = 1 << 16;

/// The `events` of `rows`, with NULL for those that fail `filter`.
pub(super) async fn sift(
    events: Events,
    filter: Option<&Filter>,
    reader: &Reader,
    rows: &[Range<u64>],
) -> Result<Events> {
    let Some(filter) = filter else { return Ok(events) };
    let mut passing = filter.select(reader, rows).await?.into_iter().peekable();
    let fails = rows.iter().cloned().flatten().map(|row| passing.next_if_eq(&row).is_none());
    let fails = BooleanArray::from(fails.collect::<Vec<_>>());
    let hide = |values: &ArrayRef| match values.data_type() {
        DataType::Null => Ok(values.clone()),
        _ => nullif(values, &fails),
    };
    let keys = events.keys.iter().map(hide).collect::<Result<_, _>>()?;
    Ok(Events { times: hide(&events.times)?, keys })
}

/// For each fragment, the summary of its rows that pass `filter`. A stored one would not do: the
/// rows that it vouches for may fail.
pub(super) async fn summaries(
    filter: &Filter,
    reader: &Arc<Reader>,
    columns: &EventColumns,
) -> Result<Vec<Summary>> {
    let mut summaries = Vec::new();
    for fragment in 0..reader.dataset().fragments().len() {
        let mut builder = SummaryBuilder::new(SummaryBuilder::ZONE_ROWS);
        for rows in pieces(reader.fragment_rows(fragment), READ_ROWS) {
            let next = filter.candidates.partition_point(|it| it.end <= rows.start);
            let events = if filter.candidates.get(next).is_some_and(|it| it.start < rows.end) {
                let rows = [rows];
                sift(reader.read_events(columns, &rows, true).await?, Some(filter), reader, &rows)
                    .await?
            } else {
                let nulls = |data_type| new_null_array(data_type, (rows.end - rows.start) as usize);
                Events { times: nulls(&DataType::Int64), keys: vec![nulls(&DataType::Null)] }
            };
            builder.push(&events)?;
            tokio::task::yield_now().await;
        }
        summaries.push(builder.finish());
    }
    Ok(summaries)
}
