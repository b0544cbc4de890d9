//! Turns rows of text into Arrow batches with DuckDB's CSV reader, a few megabytes at a time.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use lance_group::{Error, Result, ResultExt};
use tempfile::TempDir;

use super::json::parse::{Json, Kind};
use super::plan::Column;
use super::values::shape::Reading;
use super::values::target::Misfit;
use super::values::{Place, is_missing, quoted};
use super::{Job, conform, files, sql};

/// How much tidied text is gathered before DuckDB reads it.
const CHUNK_BYTES: usize = 4 << 20;

/// Gathers rows as plain CSV: a row number, then one quoted field for each column.
pub struct Loader<'a> {
    job: &'a Job,
    columns: &'a [Column],
    schema: SchemaRef,
    folder: TempDir,
    chunk: String,
    /// Where each row of the chunk came from.
    places: Vec<Place>,
}

impl<'a> Loader<'a> {
    /// Announces the schema of `columns`, and starts on the rows.
    pub fn start(job: &'a Job, columns: &'a [Column]) -> Result<Self> {
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        let schema = Arc::new(Schema::new(fields));
        job.announce(&schema)?;
        let folder = tempfile::tempdir().context(|| "making a temporary folder")?;
        Ok(Self { job, columns, schema, folder, chunk: String::new(), places: Vec::new() })
    }

    /// Adds a row of a text file. `field` gives the text of a found column.
    pub fn push_row<'f>(&mut self, place: &Place, field: impl Fn(usize) -> &'f str) -> Result<()> {
        let options = &self.job.options;
        self.push(place, &field, |reading, source, out| match (reading, field(source)) {
            (_, text) if text.is_empty() || options.is_null(text) => Ok(false),
            (Reading::Scalar(target), text) => target.spell(text, out),
            (_, text) if is_missing(text) => Ok(false),
            (nested, text) => {
                let value = Json::parse(text).ok_or("which is not written as JSON")?;
                nested.spell(&value, options, out).map(|()| true)
            }
        })
    }

    /// Adds a JSON record, given as the value of each found column.
    pub fn push_record(&mut self, place: &Place, values: &[Option<&Json>]) -> Result<()> {
        let options = &self.job.options;
        let text = |source: usize| values[source].map_or("", Json::text);
        self.push(place, text, |reading, source, out| match (reading, values[source]) {
            (_, None | Some(Json { kind: Kind::Null, .. })) => Ok(false),
            (_, Some(value)) if options.is_null(value.text()) => Ok(false),
            (Reading::Scalar(target), Some(value)) => target.spell(value.text(), out),
            (nested, Some(value)) => nested.spell(value, options, out).map(|()| true),
        })
    }

    /// Sends the last rows.
    pub fn finish(mut self) -> Result<()> {
        self.flush()
    }

    fn push<'t>(
        &mut self,
        place: &Place,
        text: impl Fn(usize) -> &'t str,
        spell: impl Fn(&Reading, usize, &mut String) -> Result<bool, Misfit>,
    ) -> Result<()> {
        let _ = write!(self.chunk, "{}", self.places.len());
        for column in self.columns {
            self.chunk.push(',');
            let Some(source) = column.source else { continue };
            self.chunk.push('"');
            let start = self.chunk.len();
            let spelled = spell(&column.reading, source, &mut self.chunk);
            if !spelled.map_err(|reason| self.misfit(place, column, text(source), reason))? {
                self.chunk.pop();
                continue;
            }
            if self.chunk.as_bytes()[start..].contains(&b'"') {
                let value = self.chunk.split_off(start);
                self.chunk.push_str(&value.replace('"', "\"\""));
            }
            self.chunk.push('"');
        }
        self.chunk.push('\n');
        self.places.push(place.clone());
        if self.chunk.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let path = self.folder.path().join("rows.csv");
        std::fs::write(&path, &self.chunk).context(|| format!("writing '{}'", path.display()))?;
        let names = (0..self.columns.len()).map(|at| format!(", 'c{at}': 'VARCHAR'"));
        let rows = format!(
            "read_csv({}, auto_detect = false, header = false, delim = ',', quote = '\"', \
             escape = '\"', new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, \
             max_line_size = {size}, buffer_size = {size}, columns = {{'number': 'BIGINT'{}}})",
            sql::literal(&files::literal(&path.to_string_lossy())?),
            names.collect::<String>(),
            size = self.chunk.len() + 1024,
        );
        self.load(&rows).map_err(|error| match error {
            Error::Cancelled => error,
            _ => self.find_misfit(&rows).unwrap_or(error),
        })?;
        self.chunk.clear();
        self.places.clear();
        Ok(())
    }

    fn load(&self, rows: &str) -> Result<()> {
        let casts: Vec<_> = (0..self.columns.len()).map(|at| self.cast(at)).collect();
        let query = format!("SELECT {} FROM {rows}", casts.join(", "));
        for batch in self.job.connection.query(&query, &[])? {
            self.job.send(conform::batch(batch?.columns(), &self.schema)?)?;
        }
        Ok(())
    }

    fn cast(&self, at: usize) -> String {
        match &self.columns[at] {
            Column { format: Some(format), .. } => {
                format!("strptime(c{at}, {})", sql::literal(format))
            }
            Column { reading: Reading::Scalar(_), sql_type, .. } => format!("c{at}::{sql_type}"),
            Column { sql_type, .. } => format!("c{at}::JSON::{sql_type}"),
        }
    }

    /// The first value that DuckDB cannot cast, with its line in the user's file.
    fn find_misfit(&self, rows: &str) -> Option<Error> {
        let misfits = self.columns.iter().enumerate().filter_map(|(at, column)| {
            let query = format!(
                "SELECT number, c{at} FROM {rows} WHERE c{at} IS NOT NULL AND TRY({}) IS NULL LIMIT 1",
                self.cast(at)
            );
            let found = sql::first_batch(self.job, &query, &[]).ok()?;
            let row = *found.column(0).as_primitive::<Int64Type>().values().first()? as usize;
            let reason = match column.format {
                Some(_) => "which does not follow the given format",
                None => "which is out of range or of another type",
            };
            let value = found.column(1).as_string::<i32>().value(0);
            Some((row, self.misfit(self.places.get(row)?, column, value, reason)))
        });
        misfits.min_by_key(|(row, _)| *row).map(|(_, error)| error)
    }

    fn misfit(&self, place: &Place, column: &Column, value: &str, reason: Misfit) -> Error {
        let (name, sql_type) = (column.field.name(), &column.sql_type);
        let problem =
            format!("has {} in column '{name}' of type {sql_type}, {reason}", quoted(value));
        let remedy = match self.job.existing {
            Some(_) => {
                "appended rows keep the member's types, so correct the value, or import all files \
                 again with mode => 'overwrite'"
            }
            None => "correct the value, list it in 'null_text', or give another type in 'types'",
        };
        Error::invalid(place, problem, remedy)
    }
}
