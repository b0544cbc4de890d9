//! Arrow's PyCapsule interface, and all `unsafe` code of this crate.

use arrow::array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow::datatypes::Schema;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::wait::exception;

pub type Capsule<'py> = Bound<'py, PyCapsule>;

/// One batch, which pyarrow takes without a copy.
#[pyclass(frozen, module = "lance_group._native")]
pub struct Batch(pub RecordBatch);

#[pymethods]
impl Batch {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        // The interface lets a producer leave the conversion to the consumer.
        drop(requested_schema);
        let array = FFI_ArrowArray::new(&StructArray::from(self.0.clone()).into_data());
        Ok((
            of_schema(py, self.0.schema_ref())?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }
}

pub fn of_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(|error| exception(error.into()))?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

pub fn of_stream(
    py: Python<'_>,
    rows: impl RecordBatchReader + Send + 'static,
) -> PyResult<Capsule<'_>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(rows)), c"arrow_array_stream")
}

/// Takes over the stream of an object that has `__arrow_c_stream__`.
pub fn stream_of(source: &Bound<'_, PyAny>) -> PyResult<ArrowArrayStreamReader> {
    let capsule = source.call_method0("__arrow_c_stream__")?;
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of that name holds an `ArrowArrayStream`, which its consumer may move.
    let reader = unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) };
    reader.map_err(|error| exception(error.into()))
}

/// Makes Python raise `KeyboardInterrupt` when it next runs on the main thread.
pub fn repeat_interrupt() {
    // SAFETY: it may be called from any thread at any time.
    unsafe { pyo3::ffi::PyErr_SetInterrupt() }
}
