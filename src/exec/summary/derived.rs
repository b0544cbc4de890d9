//! Summarizes any relation: a filtered member, a view, or a grid.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::future::BoxFuture;
use lance_temporal::asof::Events;
use lance_temporal::summary::{Summary, SummaryBuilder};

use crate::Result;
use crate::exec::scheduler::Pass;
use crate::exec::task::Sizes;
use crate::exec::{ColumnPath, Relation};

/// One summary describes fewer than 2^32 rows.
const MAX_SUMMARY_ROWS: u64 = 1 << 30;

/// Where the keys and times of a relation's rows lie.
pub(crate) struct Summarized {
    /// Of consecutive positions, from the first.
    pub summaries: Vec<Summary>,
    /// Which positions have a row, unless all do.
    pub present: Option<BooleanBuffer>,
}

impl Summarized {
    /// Loads or computes the summaries of `relation` by `columns`: a time, and then keys. A stored
    /// summary does not serve a filtered relation, since the rows that it vouches for may be gone.
    pub fn of<'a>(
        relation: &'a Relation,
        columns: &'a [ColumnPath],
        sizes: &'a Sizes,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let zone_rows = sizes.grain.map_or(SummaryBuilder::ZONE_ROWS, |rows| rows as u32);
            let whole = relation.trace_to_table(columns).filter(|_| relation.is_dense());
            let Some((table, columns)) = whole else {
                return Self::in_one_pass(relation, columns, zone_rows, sizes).await;
            };
            if let Some(summaries) = table.summaries(&columns).await {
                return Ok(Self { summaries, present: None });
            }
            if relation.extent() > sizes.few_rows {
                let label = relation.label();
                tracing::info!(
                    "{label} has no stored summary by these keys and this time, which costs one \
                     more pass over them; a relationship or view that uses them stores one"
                );
            }
            let (events, threads) = (table.events(&columns)?, sizes.resources.threads);
            let computed = super::compute(table.reader(), &events, zone_rows, Vec::new(), threads);
            Ok(Self { summaries: computed.await?, present: None })
        })
    }

    async fn in_one_pass(
        relation: &Relation,
        columns: &[ColumnPath],
        zone_rows: u32,
        sizes: &Sizes,
    ) -> Result<Self> {
        let (mut summaries, mut builder, mut rows) =
            (Vec::new(), SummaryBuilder::new(zone_rows), 0);
        let mut present = (!relation.is_dense()).then(|| BooleanBufferBuilder::new(0));
        let mut pass = Pass::over(relation, columns, sizes).await?;
        while let Some((has_row, mut values)) = pass.next().await? {
            builder.push(&Events { times: values.remove(0), keys: values })?;
            present.iter_mut().for_each(|present| present.append_buffer(&has_row));
            rows += has_row.len() as u64;
            if rows >= MAX_SUMMARY_ROWS {
                let full = std::mem::replace(&mut builder, SummaryBuilder::new(zone_rows));
                summaries.push(full.finish());
                rows = 0;
            }
        }
        summaries.push(builder.finish());
        Ok(Self { summaries, present: present.map(|mut present| present.finish()) })
    }
}
