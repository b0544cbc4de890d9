//! Arrow arrays as DuckDB vectors, without copying their data.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray};
use arrow::datatypes::{FieldRef, Fields, Schema};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::Result;
use libduckdb_sys::v2 as ffi;

use super::client::Client;
use super::handle::{LogicalType, Owned, call, get, own};

/// Converts the arrays of one column, on one thread.
pub struct Importer {
    fields: Fields,
    importer: Owned<ffi::_duckdb_v2_arrow_importer>,
}

impl Importer {
    /// # Safety
    /// The result is used only in callbacks of the connection of `client`.
    pub unsafe fn new(client: &Client, field: &FieldRef) -> Result<Self> {
        let fields = Fields::from([Arc::clone(field)]);
        let mut schema = FFI_ArrowSchema::try_from(Schema::new(fields.clone()))?;
        // Both crates' structs have the layout of the Arrow C data interface.
        let importer = unsafe {
            own!(duckdb_v2_arrow_importer_create(client.raw(), (&raw mut schema).cast(), 0))?
        };
        Ok(Self { fields, importer })
    }

    /// The column's type in DuckDB.
    pub fn logical_type(&self) -> Result<LogicalType> {
        let mut name = ffi::duckdb_v2_str::default();
        // SAFETY: the schema has one field, whose type is copied while the schema lives.
        unsafe {
            let schema = own!(duckdb_v2_arrow_importer_get_schema(self.importer.raw()))?;
            let borrowed = get!(duckdb_v2_schema_get_field(schema.raw(), 0, &raw mut name))?;
            own!(duckdb_v2_logical_type_copy(borrowed))
        }
    }

    /// Makes `target` refer to the rows of `array`, which then lives as long as DuckDB needs it.
    ///
    /// # Safety
    /// `target` is a live vector.
    pub unsafe fn fill(
        &mut self,
        target: ffi::duckdb_v2_vector_handle,
        array: ArrayRef,
    ) -> Result<()> {
        // This also checks the array's type, which DuckDB takes on trust.
        let rows = StructArray::try_new(self.fields.clone(), vec![array], None)?;
        let mut rows = FFI_ArrowArray::new(&rows.into_data());
        let importer = self.importer.raw();
        unsafe {
            // DuckDB takes the array over by clearing its `release`.
            call!(duckdb_v2_arrow_importer_append(importer, (&raw mut rows).cast(), true, true))?;
            let chunk = own!(duckdb_v2_arrow_importer_next_chunk(importer))?;
            // Asking once more makes the importer let go of the array.
            own!(duckdb_v2_arrow_importer_next_chunk(importer))?;
            call!(duckdb_v2_vector_reference(
                target,
                get!(duckdb_v2_data_chunk_get_vector(chunk.raw(), 0))?
            ))
        }
    }
}
