//! Parquet files, in the types that they declare.

mod annotations;
mod partitions;
mod repair;
mod unite;
mod variant;

use std::collections::HashMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_empty_array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;

use self::annotations::Annotations;
use self::partitions::Partitions;
use crate::{Error, File, Job, Result, Rows, conform, plan, stored_field};

/// About how much is decoded at a time.
const BATCH_BYTES: i64 = 8 << 20;
/// Not every writer records the decoded size, and one long text may be repeated in every row.
const MAX_BATCH_ROWS: i64 = 2048;

type Batches<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// The rows of the files, in order. Their columns unite by name, in types wide enough for all.
pub(crate) fn open(job: Arc<Job>) -> Result<Rows> {
    let partitions = Partitions::of(&job.files);
    let legacy_unit = legacy_unit(&job)?;
    let (mut united, mut positions) = (Vec::<Field>::new(), HashMap::new());
    for (at, file) in job.files.iter().enumerate() {
        job.check_wanted()?;
        for field in Source::open(file, legacy_unit, partitions.columns(at))?.fields {
            let field = stored_field(&field);
            let at = *positions.entry(field.name().to_lowercase()).or_insert(united.len());
            match united.get_mut(at) {
                Some(known) => {
                    let [unit, earlier] = [&field, &*known].map(|it| it.metadata().get(plan::UNIT));
                    plan::check_unit(file, field.name(), unit, earlier)?;
                    *known = unite::wider_field(known, &field);
                }
                None => united.push(field),
            }
        }
    }
    if united.is_empty() {
        return Err(Error::invalid(&job.files[0], "has no columns", "write it again"));
    }
    let names: Vec<_> = united.iter().map(|field| field.name().as_str()).collect();
    let (schema, sources): (SchemaRef, Vec<usize>) = match &job.existing {
        Some(member) => {
            let sources = plan::match_member(member, &names, false)?;
            (member.clone(), sources.into_iter().flatten().collect())
        }
        None => (Arc::new(Schema::new(united.clone())), (0..united.len()).collect()),
    };
    for (field, at) in schema.fields().iter().zip(&sources) {
        let [unit, earlier] = [&united[*at], field].map(|it| it.metadata().get(plan::UNIT));
        plan::check_unit("the input", field.name(), unit, earlier)?;
    }
    let inferred = sources.iter().map(|at| Some(united[*at].data_type().clone())).collect();
    let own_schema = schema.clone();
    let batches = (0..job.files.len()).flat_map(move |at| {
        let source = Source::open(&job.files[at], legacy_unit, partitions.columns(at));
        flattened(source.and_then(|source| source.batches(own_schema.clone())))
    });
    Ok(Rows { schema, inferred, batches: Box::new(batches) })
}

/// The unit for the 96-bit timestamps of older writers. They count nanoseconds, but may lie
/// further from 1970 than 64 bits of those reach, and only their values show that.
fn legacy_unit(job: &Job) -> Result<TimeUnit> {
    for file in &job.files {
        let source = Source::open(file, TimeUnit::Nanosecond, Vec::new())?;
        if !source.annotations.has_legacy_timestamps() {
            continue;
        }
        for batch in source.raw_batches() {
            job.check_wanted()?;
            if source.annotations.apply(batch?.columns()).iter().any(Result::is_err) {
                return Ok(TimeUnit::Microsecond);
            }
        }
    }
    Ok(TimeUnit::Nanosecond)
}

/// One file whose footer has been read.
struct Source {
    file: File,
    metadata: ArrowReaderMetadata,
    annotations: Annotations,
    /// The file's own columns, and then those of `constants`.
    fields: Vec<Field>,
    /// The value of each column that the file's folders name.
    constants: Vec<ArrayRef>,
}

impl Source {
    fn open(file: &File, legacy_unit: TimeUnit, folders: Vec<(String, ArrayRef)>) -> Result<Self> {
        let input = file.open()?.into_inner();
        let load = |options| ArrowReaderMetadata::load(&input, options);
        let mut metadata = guarded(file, || load(ArrowReaderOptions::new()))?;
        let (annotations, plain) =
            guarded(file, || Annotations::of(metadata.parquet_schema(), legacy_unit))?;
        if plain.root_schema() != metadata.parquet_schema().root_schema() {
            metadata = guarded(file, || {
                load(ArrowReaderOptions::new().with_parquet_schema(plain.into()))
            })?;
        }
        let own = metadata.schema().fields();
        let mut titles: Vec<_> = own.iter().map(|field| field.name().as_str()).collect();
        let samples = guarded(file, || {
            let empty: Vec<_> =
                own.iter().map(|field| new_empty_array(field.data_type())).collect();
            annotations.apply(&empty).into_iter().collect::<Result<Vec<_>, _>>()
        })?;
        let mut types: Vec<DataType> = samples.iter().map(|it| it.data_type().clone()).collect();
        let mut constants = Vec::new();
        // A folder's name only stands in for a column that the file does not have itself.
        for (name, value) in &folders {
            if !titles.iter().any(|title| title.eq_ignore_ascii_case(name)) {
                titles.push(name);
                types.push(value.data_type().clone());
                constants.push(value.clone());
            }
        }
        let named = plan::column_names(titles.into_iter()).into_iter().zip(types).enumerate();
        let fields = named.map(|(at, (name, data_type))| {
            let metadata = own.get(at).map(|field| field.metadata().clone());
            Field::new(name, data_type, true).with_metadata(metadata.unwrap_or_default())
        });
        let fields = fields.collect();
        Ok(Self { file: file.clone(), metadata, annotations, fields, constants })
    }

    /// The rows as the `parquet` crate reads them, one row group after another.
    fn raw_batches(&self) -> Batches<RecordBatch> {
        let (file, metadata) = (self.file.clone(), self.metadata.clone());
        Box::new(
            (0..metadata.metadata().num_row_groups())
                .flat_map(move |at| flattened(row_group(file.clone(), metadata.clone(), at))),
        )
    }

    /// The rows in `schema`. A column that the file lacks is NULL.
    fn batches(self, schema: SchemaRef) -> Result<Batches<RecordBatch>> {
        let names = self.fields.iter().map(|field| field.name().to_lowercase());
        let known: HashMap<_, _> = names.zip(0_usize..).collect();
        let mut positions = Vec::new();
        for field in schema.fields() {
            let position = known.get(&field.name().to_lowercase()).copied();
            if let Some(at) = position {
                let own = stored_field(&self.fields[at]);
                conform::check_zones(field.name(), own.data_type(), field.data_type())?;
            }
            positions.push(position);
        }
        Ok(Box::new(self.raw_batches().map(move |batch| {
            let batch = batch?;
            let mut columns = self.annotations.apply(batch.columns());
            let first = UInt32Array::from_value(0, batch.num_rows());
            let repeated = |value| take(value, &first, None).map_err(conform::reason);
            columns.extend(self.constants.iter().map(|value| repeated(value.as_ref())));
            let arrays = schema.fields().iter().zip(&positions).map(|(field, at)| match at {
                Some(at) => columns[*at].clone(),
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
            conform::batch(&self.file, arrays, &schema)
        })))
    }
}

fn row_group(file: File, metadata: ArrowReaderMetadata, at: usize) -> Result<Batches<RecordBatch>> {
    let group = metadata.metadata().row_group(at);
    let sizes = group.columns().iter().map(|column| {
        // Dictionaries and run lengths make the stored values smaller than the decoded ones.
        let decoded = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        column.uncompressed_size().max(decoded).max(column.num_values().saturating_mul(8))
    });
    let row_bytes = sizes.fold(0, i64::saturating_add) / group.num_rows().max(1);
    let rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize;
    let start = move |input, metadata, at, done| {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input, metadata);
        builder.with_row_groups(vec![at]).with_offset(done).with_batch_size(rows).build()
    };
    let input = file.open()?.into_inner();
    let mut reader = guarded(&file, || start(input, metadata.clone(), at, 0))?;
    let footer = metadata.metadata().file_metadata();
    let (mut may_repair, mut done) =
        (footer.created_by().is_some_and(|it| it.starts_with("DuckDB")), 0);
    let options = ArrowReaderOptions::new().with_parquet_schema(footer.schema_descr_ptr());
    let mut next = move || {
        let mut batch = guarded(&file, || reader.next().transpose());
        if batch.is_err() && std::mem::take(&mut may_repair) {
            tracing::info!(
                "row group {at} of {file} is not valid Parquet, so a corrected copy is read"
            );
            let input = file.open()?.into_inner();
            batch = guarded(&file, || {
                let copy = repair::repaired(input, at)?;
                let metadata = ArrowReaderMetadata::load(&copy, options.clone())?;
                reader = start(copy, metadata, 0, done)?;
                reader.next().transpose().map_err(ParquetError::from)
            });
        }
        batch.inspect(|batch| done += batch.as_ref().map_or(0, RecordBatch::num_rows))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// `batches`, or the error that there are none.
fn flattened<T: Send + 'static>(batches: Result<Batches<T>>) -> Batches<T> {
    batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// Runs a call into the `parquet` crate, which may panic on a damaged file.
fn guarded<T, E: Display>(file: &File, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "it is damaged".to_string(),
    };
    let problem = format!("cannot be read as Parquet ({cause})");
    Err(Error::invalid(file, problem, "check that it was written and copied completely"))
}
