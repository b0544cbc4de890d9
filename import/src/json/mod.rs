//! JSON and NDJSON. Each key of the records becomes a column.

mod parse;
mod records;

use std::sync::Arc;

pub use self::parse::{Json, Kind};
use self::records::Records;
use crate::chunks::{Chunk, Chunks};
use crate::plan::{self, Found};
use crate::values::profile::MarkRule;
use crate::values::shape::Shape;
use crate::values::{Place, quoted};
use crate::{Error, Job, Result, Rows, build};

/// How deep lists and objects may nest.
pub(crate) const MAX_DEPTH: usize = 32;

/// Reads the files once for their columns and types. The rows read them again.
pub(crate) fn open(job: Arc<Job>) -> Result<Rows> {
    let own_job = job.clone();
    let open = move |file: usize| Records::open(&own_job.files[file], &own_job.options);

    let (mut root, own_job) = (Shape::default(), job.clone());
    let observe = move |chunk: Chunk| {
        let mut shape = Shape::default();
        chunk.each(|place, text| shape.add(place, &record(place, text)?, &own_job.options))?;
        Ok((chunk.file, shape))
    };
    for observed in Chunks::first(&job, open.clone()).map_in_parallel(observe) {
        job.check_wanted()?;
        let (file, shape) = observed?;
        if !root.merge(shape) {
            return Err(Error::too_many_columns(&job.files[file]));
        }
    }
    if root.keys.is_empty() {
        let remedy = "check that it was written completely";
        return Err(Error::invalid(&job.files[0], "has no records with keys", remedy));
    }
    let names = plan::column_names(root.keys.iter().map(|(key, _)| key.as_str()));
    let found =
        names.iter().zip(&root.keys).map(|(name, (_, shape))| Found { name, unit: None, shape });
    let columns = plan::columns(&job, &found.collect::<Vec<_>>(), MarkRule::Given('.'), true)?;

    Ok(build::rows(job, columns, open, move |chunk, batch| {
        chunk.each(|place, text| {
            let Kind::Object(entries) = record(place, text)?.kind else { return Ok(()) };
            let mut values = vec![Json::NULL; root.keys.len()];
            for (at, (key, value)) in entries.iter().enumerate() {
                let changed =
                    || Error::invalid(place, "changed during the import", "import it again");
                values[root.position(key, at).ok_or_else(changed)?] = value;
            }
            batch.push_record(place, &values)
        })
    }))
}

/// The object that `text` must be.
fn record<'a>(place: &Place, text: &'a str) -> Result<Json<'a>> {
    Json::parse(text, MAX_DEPTH).map_err(|at| {
        let problem = format!("is not plain JSON of at most {MAX_DEPTH} levels");
        let near = quoted(&text[text.floor_char_boundary(at.saturating_sub(10))..]);
        Error::invalid(place, format!("{problem}, near {near}"), "correct it, or flatten it")
    })
}
