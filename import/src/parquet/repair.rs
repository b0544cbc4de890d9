//! DuckDB writes a NULL of a type such as `FLOAT[3]` as a missing list that goes on for three items.
//! The format does not allow that, and other readers refuse it. This leaves those items out.

use std::fs::File;

use parquet::basic::Repetition;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

/// How many rows are copied at a time.
const ROWS: usize = 1024;

/// A temporary file whose only row group is a valid copy of the one at position `at` in `file`.
pub fn repaired(file: File, at: usize) -> Result<File> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr().root_schema_ptr();
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer =
        SerializedFileWriter::new(tempfile::tempfile()?, schema.clone(), properties.into())?;
    let (source, mut group) = (reader.get_row_group(at)?, writer.next_row_group()?);
    let leaves = schema.get_fields().iter().flat_map(|field| item_levels(field, 0, &[0]));
    for (leaf, levels) in leaves.enumerate() {
        let missing = || ParquetError::General("a column is missing".into());
        let mut column = group.next_column()?.ok_or_else(missing)?;
        match source.get_column_reader(leaf)? {
            ColumnReader::BoolColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::Int32ColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::Int64ColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::Int96ColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::FloatColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::DoubleColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::ByteArrayColumnReader(it) => copy(it, column.typed(), &levels),
            ColumnReader::FixedLenByteArrayColumnReader(it) => copy(it, column.typed(), &levels),
        }?;
        column.close()?;
    }
    group.close()?;
    writer.into_inner()
}

/// For each leaf under `node` and each repetition level, the definition level from which on the
/// list at that level has items. `defined` and `above` are those of the node's parent.
fn item_levels(node: &Type, defined: i16, above: &[i16]) -> Vec<Vec<i16>> {
    let (repetition, mut levels) = (node.get_basic_info().repetition(), above.to_vec());
    let defined = defined + i16::from(repetition != Repetition::REQUIRED);
    levels.extend((repetition == Repetition::REPEATED).then_some(defined));
    if node.is_primitive() {
        return vec![levels];
    }
    node.get_fields().iter().flat_map(|field| item_levels(field, defined, &levels)).collect()
}

fn copy<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    writer: &mut ColumnWriterImpl<T>,
    item_levels: &[i16],
) -> Result<()> {
    loop {
        let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (.., levels) =
            reader.read_records(ROWS, Some(&mut defined), Some(&mut repeated), &mut values)?;
        if levels == 0 {
            return Ok(());
        }
        if !repeated.is_empty() {
            let is_valid =
                |(defined, repeated): &(i16, i16)| *defined >= item_levels[*repeated as usize];
            (defined, repeated) = defined.into_iter().zip(repeated).filter(is_valid).unzip();
        }
        let [defined, repeated] =
            [&defined[..], &repeated].map(|it| (!it.is_empty()).then_some(it));
        writer.write_batch(&values, defined, repeated)?;
    }
}
