//! Rows that DuckDB exports through the Arrow C data interface.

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
