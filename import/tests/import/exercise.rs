//! Takes any bytes through an import. The mutation test and the fuzzers share this.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use lance_group_import::text::Delimiter;
use lance_group_import::{Error, File, ImportOptions, Job, Result, Types};

fn job(contents: &[&[u8]], options: &ImportOptions) -> Job {
    let file = |content: &&[u8]| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(content).unwrap();
        File::new("/log", file.into_temp_path()).unwrap()
    };
    Job::new(contents.iter().map(file).collect(), options.clone())
}

fn collect(job: Job) -> Result<RecordBatch> {
    let rows = job.open()?;
    let schema = rows.schema.clone();
    Ok(concat_batches(&schema, &rows.collect::<Result<Vec<_>>>()?).unwrap())
}

/// The rows of files with these `contents`. They must not depend on where the chunks end.
pub fn table(contents: &[&[u8]], options: &ImportOptions) -> Result<RecordBatch> {
    let whole = collect(job(contents, options));
    let bytes: usize = contents.iter().map(|content| content.len()).sum();
    let pieces = collect(Job { threads: 3, chunk_bytes: 1 + bytes / 8, ..job(contents, options) });
    assert!(![&whole, &pieces].iter().any(|it| matches!(it, Err(Error::Panicked))));
    if let (Ok(whole), Ok(pieces)) = (&whole, &pieces) {
        assert_eq!(whole, pieces);
        whole.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    whole.and(pieces)
}

/// Whether `content` imports, with or without `recover`.
pub fn file(content: &[u8]) -> bool {
    let recover = content.len().is_multiple_of(2) && !content.starts_with(b"PAR1");
    table(&[content], &ImportOptions { recover, ..ImportOptions::default() }).is_ok()
}

/// The column that three `lines` give: a SQL type, a time format and a value. Only the last is needed.
pub fn column(lines: &str) -> Result<RecordBatch> {
    let mut lines = lines.splitn(3, '\n');
    let mut line = || lines.next().filter(|line| !line.is_empty()).map(str::to_string);
    let options = ImportOptions {
        types: Some(Types::ByPosition(vec![line()])),
        timestamp_format: line(),
        header: Some(false),
        delimiter: Some(Delimiter::Text(";".into())),
        ..ImportOptions::default()
    };
    let file = format!("\"{}\"\n", line().unwrap_or_default().replace('"', "\"\""));
    table(&[file.as_bytes()], &options)
}

/// Whether the value in `lines` imports; see [`column`].
pub fn value(lines: &[u8]) -> bool {
    column(&String::from_utf8_lossy(lines)).is_ok()
}
