//! The alignment report as a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use lance_temporal::report::{Bin, Finding, Gap, LagSummary, Stream};

use super::Columns;
use crate::Result;

/// The key columns, then the figures. A key that is named like a figure gets `key_` in front.
pub(crate) fn schema(keys: &[Field]) -> SchemaRef {
    let (figures, _) = figures(&[], false).into_parts();
    let (more, _) = timings(&[], [""; 3]).into_parts();
    let figures: Vec<_> = figures.iter().chain(&more).cloned().collect();
    let mut fields: Vec<Field> = Vec::new();
    for key in keys {
        let mut name = key.name().clone();
        while figures
            .iter()
            .map(AsRef::as_ref)
            .chain(&fields)
            .any(|it: &Field| it.name().eq_ignore_ascii_case(&name))
        {
            name.insert_str(0, "key_");
        }
        fields.push(key.clone().with_name(name));
    }
    fields.extend(figures.iter().map(|field| field.as_ref().clone()));
    Arc::new(Schema::new(fields))
}

/// One row per finding, after the `values` of its keys.
pub(crate) fn batch(
    keys: &[Field],
    mut values: Vec<ArrayRef>,
    rows: &[Finding],
    has_unit: bool,
    more: Columns<'_, Timing>,
) -> Result<RecordBatch> {
    values.extend(figures(rows, has_unit).into_parts().1);
    values.extend(more.into_parts().1);
    Ok(RecordBatch::try_new(schema(keys), values)?)
}

/// Whether one key's matches came from the future, and how late its rows arrived.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    pub future_rows: u64,
    pub unknown_rows: Option<u64>,
    /// Of the left, and of the right.
    pub delays: [Option<f64>; 2],
    pub delay_stands_out: Option<bool>,
}

/// The columns after the figures of a finding, with the names of the join and of its two sides.
pub(crate) fn timings<'a>(
    rows: &'a [Timing],
    [join, left, right]: [&str; 3],
) -> Columns<'a, Timing> {
    Columns::of(rows)
        .unsigned("future_rows", |row| Some(row.future_rows))
        .unsigned("unknown_rows", |row| row.unknown_rows)
        .float("left_delay", |row| row.delays[0])
        .float("right_delay", |row| row.delays[1])
        .boolean("delay_stands_out", |row| row.delay_stands_out)
        .text("join_name", |_| Some(join))
        .text("left_member", |_| Some(left))
        .text("right_member", |_| Some(right))
}

fn figures(rows: &[Finding], has_unit: bool) -> Columns<'_, Finding> {
    let lag = |get: fn(&LagSummary) -> f64| move |row: &Finding| row.lags.as_ref().map(get);
    let columns = Columns::of(rows)
        .unsigned("left_rows", |row| Some(row.left.rows))
        .unsigned("matched", |row| Some(row.matched))
        .float("match_rate", |row| {
            (row.left.rows > 0).then(|| row.matched as f64 / row.left.rows as f64)
        })
        .text("tolerance_99", |row| row.tolerance_99.as_ref())
        .text("lag_histogram", |row| row.lags.as_ref().map(|lags| &lags.histogram))
        .float("lag_p50", lag(|lags| lags.p50))
        .float("lag_p90", lag(|lags| lags.p90))
        .float("lag_p99", lag(|lags| lags.p99))
        .float("lag_max", lag(|lags| lags.max))
        .unsigned("missed_null", |row| Some(row.missed_null))
        .unsigned("missed_no_key", |row| Some(row.missed_no_key))
        .unsigned("missed_no_candidate", |row| Some(row.missed_no_candidate))
        .unsigned("missed_tolerance", |row| Some(row.missed_tolerance))
        .unsigned("missed_taken", |row| Some(row.missed_taken))
        .unsigned("right_rows", |row| Some(row.right.rows));
    let columns = side(columns, rows, "left", |row| &row.left);
    let columns = side(columns, rows, "right", |row| &row.right);
    let bins: Vec<&[Bin]> =
        rows.iter().map(|row| row.lags.as_ref().map_or(&[][..], |it| &it.bins)).collect();
    let all = bins.concat();
    let bin = Columns::of(&all)
        .float("low", |bin| Some(bin.low))
        .float("high", |bin| Some(bin.high))
        .unsigned("count", |bin| Some(bin.count));
    columns
        .array("lag_bins", lists(&bins, bin))
        .float("lag_error", |row| Some(row.lag_error))
        .text("unit", |_| has_unit.then_some("s"))
}

fn side<'a>(
    columns: Columns<'a, Finding>,
    rows: &[Finding],
    side: &str,
    stream: fn(&Finding) -> &Stream,
) -> Columns<'a, Finding> {
    let gaps: Vec<&[Gap]> = rows.iter().map(|row| &stream(row).gaps[..]).collect();
    let all = gaps.concat();
    let gap = Columns::of(&all)
        .float("start", |gap| Some(gap.start))
        .float("length", |gap| Some(gap.length));
    let name = |figure: &str| format!("{side}_{figure}");
    columns
        .float(&name("rate"), |row| stream(row).rate)
        .float(&name("max_gap"), |row| Some(stream(row).gaps.first()?.length))
        .unsigned(&name("duplicates"), |row| Some(stream(row).duplicates))
        .unsigned(&name("backward_jumps"), |row| Some(stream(row).backward_jumps))
        .float(&name("first"), |row| Some(stream(row).extent?.0))
        .float(&name("last"), |row| Some(stream(row).extent?.1))
        .array(&name("gaps"), lists(&gaps, gap))
}

/// One list of structs per row, where `items` are those of all `rows`.
fn lists<T>(rows: &[&[T]], items: Columns<'_, T>) -> ArrayRef {
    let (fields, arrays) = items.into_parts();
    let item = Field::new_struct(Field::LIST_FIELD_DEFAULT_NAME, fields.clone(), true);
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|row| row.len()));
    Arc::new(ListArray::new(
        item.into(),
        offsets,
        Arc::new(StructArray::new(fields, arrays, None)),
        None,
    ))
}
