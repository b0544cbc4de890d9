//! The import of files, without Lance.

mod exercise;
mod mutation;
mod parquet;
mod text;
mod values;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lance_group_import::ImportOptions;

/// The names and then each row of `table`, with `|` between the values.
fn shown(table: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let formatter = |column| ArrayFormatter::try_new(column, &options).unwrap();
    let columns: Vec<_> = table.columns().iter().map(|it| formatter(it.as_ref())).collect();
    let row = |row| columns.iter().map(|it| it.value(row).to_string()).collect::<Vec<_>>();
    let names = table.schema_ref().fields().iter().map(|it| it.name().clone()).collect();
    std::iter::once(names).chain((0..table.num_rows()).map(row)).map(|it| it.join("|")).collect()
}

fn rows(file: impl AsRef<[u8]>, options: &ImportOptions) -> Vec<String> {
    shown(&exercise::table(&[file.as_ref()], options).unwrap())
}

fn refusal(file: impl AsRef<[u8]>, options: &ImportOptions) -> String {
    exercise::table(&[file.as_ref()], options).unwrap_err().to_string()
}
