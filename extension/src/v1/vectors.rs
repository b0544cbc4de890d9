//! Arrow arrays as DuckDB vectors, without copying their data.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StructArray, new_null_array};
use arrow::datatypes::{FieldRef, Fields, Schema};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::Result;
use libduckdb_sys as ffi;

use super::handle::{LogicalType, Owned, check};
use super::{Connection, workbench};

/// Converts the arrays of one column.
///
/// Columns go one by one so that each vector owns its own Arrow data, and an error has one cause.
pub struct Converter {
    connection: &'static Connection,
    fields: Fields,
    schema: Owned<ffi::_duckdb_arrow_converted_schema>,
}

impl Converter {
    /// A converter for arrays of `field`.
    pub fn new(field: &FieldRef) -> Result<Self> {
        let connection = &workbench()?.connection;
        let fields = Fields::from([Arc::clone(field)]);
        let mut exported = FFI_ArrowSchema::try_from(Schema::new(fields.clone()))?;
        let mut schema = Owned::empty(ffi::duckdb_destroy_arrow_converted_schema);
        // SAFETY: both crates' structs have the layout of the Arrow C data interface. DuckDB only
        // reads the exported schema.
        unsafe {
            let exported = (&raw mut exported).cast();
            check(ffi::duckdb_schema_from_arrow(connection.raw(), exported, schema.out()))?;
        }
        Ok(Self { connection, fields, schema })
    }

    /// The column's type in DuckDB. The API tells it only of a vector, so one NULL is converted.
    pub fn logical_type(&self) -> Result<LogicalType> {
        let chunk = self.convert(new_null_array(self.fields[0].data_type(), 1))?;
        // SAFETY: the chunk has one column, and the caller owns the type.
        unsafe {
            let vector = ffi::duckdb_data_chunk_get_vector(chunk.raw(), 0);
            Ok(Owned::new(
                ffi::duckdb_vector_get_column_type(vector),
                ffi::duckdb_destroy_logical_type,
            ))
        }
    }

    /// Makes `target` refer to the data of `array`, which then lives as long as DuckDB needs it.
    ///
    /// # Safety
    /// `target` is a live vector of [`Self::logical_type`].
    pub unsafe fn fill(&self, target: ffi::duckdb_vector, array: ArrayRef) -> Result<()> {
        let chunk = self.convert(array)?;
        unsafe {
            let source = ffi::duckdb_data_chunk_get_vector(chunk.raw(), 0);
            ffi::duckdb_vector_reference_vector(target, source);
        }
        Ok(())
    }

    fn convert(&self, array: ArrayRef) -> Result<Owned<ffi::_duckdb_data_chunk>> {
        // This also checks the array's type, which DuckDB takes on trust.
        let row = StructArray::try_new(self.fields.clone(), vec![array], None)?;
        let mut exported = FFI_ArrowArray::new(&row.into_data());
        let mut chunk = Owned::empty(ffi::duckdb_destroy_data_chunk);
        // SAFETY: the array has the converted schema. DuckDB takes it over by clearing its
        // `release`; if it does not, dropping `exported` releases it.
        unsafe {
            let (connection, exported) = (self.connection.raw(), (&raw mut exported).cast());
            check(ffi::duckdb_data_chunk_from_arrow(
                connection,
                exported,
                self.schema.raw(),
                chunk.out(),
            ))?;
        }
        Ok(chunk)
    }
}
