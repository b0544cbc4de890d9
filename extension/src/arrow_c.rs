//! Reads the memory in which DuckDB hands over rows: the Arrow C data interface, and its vectors.

use arrow::array::{RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use lance_group::Result;

/// `rows` as a batch, or none if the array is released, which marks the end of a stream.
///
/// # Safety
/// `rows` is released, or was exported with `schema`.
pub unsafe fn imported(rows: FFI_ArrowArray, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
    if rows.is_released() {
        return Ok(None);
    }
    let mut data =
        unsafe { from_ffi_and_data_type(rows, DataType::Struct(schema.fields().clone()))? };
    data.align_buffers();
    let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
    let (_, columns, _) = StructArray::from(data).into_parts();
    Ok(Some(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?))
}

/// The values at `rows` of a flat vector of 16-byte values, without those that are NULL.
///
/// # Safety
/// `values` has each of `rows`, and `validity` is null or has a bit for each.
pub unsafe fn halves(values: *const [u64; 2], validity: *const u64, rows: &[u64]) -> Vec<[u64; 2]> {
    let rows = rows.iter().map(|row| *row as usize);
    unsafe {
        rows.filter(|row| validity.is_null() || (*validity.add(row / 64) >> (row % 64)) & 1 == 1)
            .map(|row| values.add(row).read_unaligned())
            .collect()
    }
}
