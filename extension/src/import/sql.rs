//! Pieces of the SQL that the private database runs. A user's text enters it only as a parameter
//! or through [`literal`] and [`identifier`].

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use lance_group::options::Value;
use lance_group::{Error, Result};

use super::{Job, conform, files};

/// `text` as a string constant.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `name` as a column's or a field's name.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The first rows of a statement, or none.
pub fn first_batch(job: &Job, sql: &str, parameters: &[Value]) -> Result<RecordBatch> {
    let mut batches = job.connection.query(sql, parameters)?;
    Ok(batches.next().transpose()?.unwrap_or_else(|| RecordBatch::new_empty(batches.schema())))
}

/// DuckDB's own spelling of the type that the user wrote as `text`, and the type it is stored as.
pub fn resolve_type(job: &Job, column: &str, text: &str) -> Result<(String, DataType)> {
    // The CSV reader takes types as strings, so `text` is never part of a statement's syntax.
    let empty = tempfile::NamedTempFile::new()?;
    let describe = format!(
        "SELECT column_type FROM (DESCRIBE FROM read_csv({}, auto_detect = false, \
         hive_partitioning = false, columns = {{'value': {}}}))",
        literal(&files::literal(&empty.path().to_string_lossy())?),
        literal(text),
    );
    let described = first_batch(job, &describe, &[]).map_err(|_| {
        let reason =
            format!("column '{column}' needs a DuckDB type such as BIGINT or DECIMAL(18,6)");
        Value::from(text).rejected("types", reason)
    })?;
    let name = described.column(0).as_string::<i32>().iter().flatten().next();
    let name = name.ok_or_else(|| Error::Internal("DESCRIBE gave no row".into()))?;
    if ["BIT", "BIGNUM", "VARIANT", "TIME WITH TIME ZONE"].contains(&name) {
        let reason = format!("Lance has no such type; read column '{column}' as VARCHAR");
        return Err(Value::from(text).rejected("types", reason));
    }
    let exported = first_batch(job, &format!("SELECT NULL::{name}"), &[])?;
    Ok((name.to_string(), conform::storable(column, exported.column(0).data_type())?))
}

/// The DuckDB type whose values [`conform`] turns into `data_type` unchanged.
pub fn type_name(data_type: &DataType) -> Option<String> {
    use DataType::*;
    Some(match data_type {
        Boolean => "BOOLEAN".into(),
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INTEGER".into(),
        Int64 => "BIGINT".into(),
        UInt8 => "UTINYINT".into(),
        UInt16 => "USMALLINT".into(),
        UInt32 => "UINTEGER".into(),
        UInt64 => "UBIGINT".into(),
        Float16 | Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Decimal128(precision, scale @ 0..) => format!("DECIMAL({precision},{scale})"),
        Null | Utf8 | LargeUtf8 | Utf8View => "VARCHAR".into(),
        Binary | LargeBinary => "BLOB".into(),
        Date32 | Date64 => "DATE".into(),
        // Zoned times are spelled in UTC, and get their zone back in Arrow.
        Timestamp(TimeUnit::Nanosecond, _) => "TIMESTAMP_NS".into(),
        Timestamp(..) => "TIMESTAMP".into(),
        Time64(TimeUnit::Nanosecond) => "TIME_NS".into(),
        Time32(_) | Time64(_) => "TIME".into(),
        Duration(_) => "INTERVAL".into(),
        Dictionary(_, values) => type_name(values)?,
        List(item) | LargeList(item) => format!("{}[]", type_name(item.data_type())?),
        FixedSizeList(item, length) => format!("{}[{length}]", type_name(item.data_type())?),
        Struct(fields) => {
            let fields = fields.iter().map(|field| {
                Some(format!("{} {}", identifier(field.name()), type_name(field.data_type())?))
            });
            format!("STRUCT({})", fields.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return None };
            let pair = pair.iter().map(|field| type_name(field.data_type()));
            format!("MAP({})", pair.collect::<Option<Vec<_>>>()?.join(", "))
        }
        _ => return None,
    })
}
