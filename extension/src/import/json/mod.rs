//! JSON and NDJSON: DuckDB finds and validates the records, and each key becomes a column.

pub mod parse;

use std::sync::Arc;

use arrow::array::AsArray;
use lance_group::{Error, Result, ResultExt};

use self::parse::{Json, Kind, MAX_DEPTH};
use super::loader::Loader;
use super::plan::{self, Found};
use super::values::profile::MarkRule;
use super::values::shape::Shape;
use super::values::{Place, quoted};
use super::{Job, decode, files};

/// Reads `files` twice: once for their columns and types, and once for the rows.
pub fn read(job: &Job, files: &[Arc<str>]) -> Result<()> {
    let mut root = Shape::default();
    for file in files {
        each_record(job, file, |place, record| root.add(place, record, &job.options))?;
    }
    let keys = root.keys.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>();
    if keys.is_empty() {
        let remedy = "check that it was written completely";
        return Err(Error::invalid(
            format!("file '{}'", files[0]),
            "has no records with keys",
            remedy,
        ));
    }
    let names = plan::column_names(keys.iter().map(String::as_str));
    let positions = std::mem::take(&mut root.positions);
    let found = names.into_iter().zip(root.keys).map(|(name, (_, shape))| Found {
        name,
        unit: None,
        shape,
    });
    let columns = plan::columns(job, &found.collect::<Vec<_>>(), MarkRule::Given('.'), true)?;
    let mut loader = Loader::start(job, &columns)?;
    for file in files {
        each_record(job, file, |place, record| {
            let Kind::Object(entries) = &record.kind else { return Ok(()) };
            let mut values = vec![None; keys.len()];
            for (key, value) in entries {
                let changed =
                    || Error::invalid(place, "changed during the import", "import it again");
                values[*positions.get(key.as_ref()).ok_or_else(changed)?] = Some(value);
            }
            loader.push_record(place, &values)
        })?;
    }
    loader.finish()
}

/// Calls `visit` with each object of `file`, in order.
fn each_record(
    job: &Job,
    file: &Arc<str>,
    mut visit: impl FnMut(&Place, &Json) -> Result<()>,
) -> Result<()> {
    let reading = || format!("reading '{file}'");
    let mut decoded = decode::open(file, job.options.encoding).context(reading)?;
    // DuckDB reads only UTF-8 without a byte-order mark.
    let mut copy = None;
    let (path, compression) = if decoded.recoded {
        let copy = copy.insert(tempfile::NamedTempFile::new()?);
        std::io::copy(&mut decoded.reader, copy).context(reading)?;
        (files::literal(&copy.path().to_string_lossy())?, "uncompressed")
    } else {
        (files::literal(file)?, decoded.compression)
    };
    let sql = "SELECT json::VARCHAR FROM read_json_objects($1, compression = $2, format = 'auto', \
               hive_partitioning = false)";
    // The loader runs its own statements meanwhile, so this one needs another connection.
    let batches = job.database.connect()?.query(sql, &[path.into(), compression.into()]);
    let mut place = Place { file: file.clone(), unit: "record", number: 0 };
    for batch in batches.context(reading)? {
        job.check_wanted()?;
        for text in batch.context(reading)?.column(0).as_string::<i32>().iter().flatten() {
            place.number += 1;
            match Json::parse(text) {
                Some(record @ Json { kind: Kind::Object(_), .. }) => visit(&place, &record)?,
                Some(_) => {
                    let problem = format!("({}) is not an object", quoted(text));
                    return Err(Error::invalid(
                        place,
                        problem,
                        "write each row as {\"column\": value}",
                    ));
                }
                None => {
                    let problem = format!("is not plain JSON of at most {MAX_DEPTH} levels");
                    return Err(Error::invalid(place, problem, "remove comments, or flatten it"));
                }
            }
        }
    }
    Ok(())
}
