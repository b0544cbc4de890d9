//! Reads the files that a caller names, under its access rules and with its credentials.

mod options;
mod text_columns;

use std::sync::Arc;

use arrow::array::{RecordBatchIterator, RecordBatchReader};
use arrow::error::ArrowError;
use lance_group::{Context, Error, Plan, Result, download, local_files};

use crate::{File, ImportOptions, Job};

/// The rows of the files that `patterns` name: in the order given, and each glob's by name.
///
/// With `member`, the scan of a member to append to, the rows come in exactly its schema. Pulling
/// them blocks, but needs no runtime.
pub async fn read(
    patterns: &[String],
    options: ImportOptions,
    member: Option<&Plan>,
    context: &Context,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let mut files = Vec::new();
    for pattern in patterns {
        if let Some(copies) = download(pattern, context).await? {
            for (url, copy) in copies {
                files.push(File::new(&url, copy)?);
            }
            continue;
        }
        for path in local_files(pattern, &context.access, false)? {
            context.access.check(&path)?;
            files.push(File::new(&path, path.clone())?);
        }
    }
    // If this future is dropped, so is `waiting`, and the first pass stops.
    let waiting = Arc::new(());
    let waiter = Arc::downgrade(&waiting);
    let job = Job {
        existing: member.map(Plan::schema),
        threads: context.resources.threads,
        is_wanted: Box::new(move || waiter.strong_count() > 0),
        ..Job::new(files, options)
    };
    let rows = tokio::task::spawn_blocking(move || job.open()).await??;
    if let Some(member) = member {
        text_columns::check(member, &rows.inferred, context).await?;
    }
    let schema = rows.schema.clone();
    let external = |error| ArrowError::ExternalError(Box::new(Error::from(error)));
    Ok(Box::new(RecordBatchIterator::new(rows.map(move |batch| batch.map_err(external)), schema)))
}

/// The rows of a CSV, JSON or Parquet file, or of a glob of them, read without options.
pub async fn read_path(path: &str, context: &Context) -> Result<Box<dyn RecordBatchReader + Send>> {
    read(&[path.to_string()], ImportOptions::default(), None, context).await
}
