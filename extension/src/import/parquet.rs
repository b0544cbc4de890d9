//! Parquet files, through DuckDB's reader.

use std::sync::Arc;

use arrow::array::{AsArray, new_null_array};
use arrow::datatypes::{Field, Schema};
use lance_group::options::Value;
use lance_group::{Error, Result, ResultExt};

use super::{Job, conform, files, plan, sql};

/// Reads `files` in order. Their columns unite by name, in types wide enough for all.
pub fn read(job: &Job, files: &[Arc<str>]) -> Result<()> {
    let paths = files.iter().map(|file| files::literal(file)).collect::<Result<Vec<_>>>()?;
    let reading = |file: &str| format!("reading '{file}'");
    for (file, path) in files.iter().zip(&paths) {
        job.check_wanted()?;
        check_decimals(job, path).context(|| reading(file))?;
    }
    let united = job.connection.query(&format!("{} LIMIT 0", select(job, &paths)?), &[])?.schema();
    let titles: Vec<_> = united.fields().iter().map(|field| field.name().as_str()).collect();
    let names = plan::column_names(titles.iter().copied());
    let (schema, sources) = match &job.existing {
        Some(member) => {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let sources = plan::match_member(member, &names, false)?;
            (member.clone(), sources.into_iter().flatten().map(|at| titles[at]).collect())
        }
        None => {
            let fields = names.iter().zip(united.fields()).map(|(name, field)| {
                Ok(Field::new(name, conform::storable(name, field.data_type())?, true))
            });
            (Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)), titles)
        }
    };
    job.announce(&schema)?;
    // Each file is read in its own types, because DuckDB rounds where it unites them.
    for (file, path) in files.iter().zip(&paths) {
        read_file(job, path, &schema, &sources).context(|| reading(file))?;
    }
    Ok(())
}

/// Sends the rows of one file. `sources` has the file's name for each column of `schema`.
fn read_file(job: &Job, path: &String, schema: &Arc<Schema>, sources: &[&str]) -> Result<()> {
    let batches = job.connection.query(&select(job, std::slice::from_ref(path))?, &[])?;
    let own = batches.schema();
    let find =
        |name: &&str| own.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
    let positions: Vec<_> = sources.iter().map(find).collect();
    for (field, position) in schema.fields().iter().zip(&positions) {
        if let Some(position) = position {
            conform::check_zones(
                field.name(),
                own.field(*position).data_type(),
                field.data_type(),
            )?;
        }
    }
    for batch in batches {
        let batch = batch?;
        let arrays =
            schema.fields().iter().zip(&positions).map(|(field, position)| match position {
                Some(position) => batch.column(*position).clone(),
                None => new_null_array(field.data_type(), batch.num_rows()),
            });
        job.send(conform::batch(&arrays.collect::<Vec<_>>(), schema)?)?;
    }
    Ok(())
}

/// The query for all columns of `paths`. A VARIANT, which Arrow would get as bytes, becomes JSON.
fn select(job: &Job, paths: &[String]) -> Result<String> {
    let paths: Vec<_> = paths.iter().map(|path| sql::literal(path)).collect();
    let rows = format!("read_parquet([{}], union_by_name = true)", paths.join(", "));
    let describe = format!("SELECT column_name, column_type FROM (DESCRIBE FROM {rows})");
    let mut columns = Vec::new();
    for batch in job.connection.query(&describe, &[])? {
        let batch = batch?;
        let texts = |at: usize| batch.column(at).as_string::<i32>().iter().flatten();
        for (name, sql_type) in texts(0).zip(texts(1)) {
            let name = sql::identifier(name);
            // Quoted parts are the names of fields.
            let has_variant = sql_type.split('"').step_by(2).any(|part| {
                part.split([',', '(']).any(|field| {
                    field
                        .rsplit(' ')
                        .next()
                        .is_some_and(|last| last.trim_end_matches([')', '[', ']']) == "VARIANT")
                })
            });
            columns.push(if has_variant { format!("{name}::JSON AS {name}") } else { name });
        }
    }
    Ok(format!("SELECT {} FROM {rows}", columns.join(", ")))
}

/// DuckDB reads a decimal of more than 38 digits as a double, without a word.
fn check_decimals(job: &Job, path: &str) -> Result<()> {
    let query = "SELECT name FROM parquet_schema($1) WHERE precision > 38";
    let wide = sql::first_batch(job, query, &[Value::from(path)])?;
    match wide.column(0).as_string::<i32>().iter().flatten().next() {
        Some(name) => Err(Error::invalid(
            format!("column '{name}'"),
            "is a decimal of more than 38 digits, which DuckDB would round",
            "save it with fewer digits or as text",
        )),
        None => Ok(()),
    }
}
