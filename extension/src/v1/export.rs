//! DuckDB's chunks, and its lists of structs, as Arrow batches.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::Result;
use lance_group_functions::ROWS;
use libduckdb_sys as ffi;

use super::handle::{LogicalType, Owned, c_string, check, owned_text};
use super::value::Given;
use super::workbench;
use crate::arrow_c::{halves, imported};
use crate::exported::{self, Export, Shape, lacking_type};

/// Converts chunks of one column, which holds the rows.
pub struct Exporter {
    export: Export,
    /// Those of our private connection, which no setting of the user's changes.
    options: Owned<ffi::_duckdb_arrow_options>,
}

impl Exporter {
    /// # Safety
    /// `column` is a live type.
    pub unsafe fn new(mut column: ffi::duckdb_logical_type, shape: Shape) -> Result<Self> {
        let (name, mut schema) = (c_string(ROWS), FFI_ArrowSchema::empty());
        let mut options = Owned::empty(ffi::duckdb_destroy_arrow_options);
        unsafe {
            check_storable(None, column)?;
            ffi::duckdb_connection_get_arrow_options(workbench()?.connection.raw(), options.out());
            let (mut name, out) = (name.as_ptr(), (&raw mut schema).cast());
            let (types, names) = (&raw mut column, &raw mut name);
            check(ffi::duckdb_to_arrow_schema(options.raw(), types, names, 1, out))?;
        }
        Ok(Self { export: Export::new(Schema::try_from(&schema)?, shape)?, options })
    }

    /// The columns of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.export.stored.clone()
    }

    /// # Safety
    /// `chunk` is live, and its one column has this exporter's type. That column is flat, or
    /// constant with one row.
    pub unsafe fn convert(&self, chunk: ffi::duckdb_data_chunk) -> Result<Option<RecordBatch>> {
        let mut array = FFI_ArrowArray::empty();
        unsafe {
            let vector = Vector(ffi::duckdb_data_chunk_get_vector(chunk, 0));
            self.export.check(&[vector], ffi::duckdb_data_chunk_get_size(chunk))?;
            let out = (&raw mut array).cast();
            check(ffi::duckdb_data_chunk_to_arrow(self.options.raw(), chunk, out))?;
            imported(array, &self.export.exported)?.map(|it| self.export.convert(&it)).transpose()
        }
    }
}

/// The rows in `value`, if it is a list of structs.
pub fn rows(value: &Given) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>> {
    let value = value.raw();
    // SAFETY: the value is live, and the chunk is made for its type.
    unsafe {
        // The type belongs to the value.
        let mut list = ffi::duckdb_get_value_type(value);
        let is = |logical_type, id| ffi::duckdb_get_type_id(logical_type) == id;
        if !is(list, ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST)
            || !is(
                owned(ffi::duckdb_list_type_child_type(list)).raw(),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT,
            )
        {
            return Ok(None);
        }
        let exporter = Exporter::new(list, Shape::List)?;
        let chunk = ffi::duckdb_create_data_chunk(&raw mut list, 1);
        let chunk = Owned::new(chunk, ffi::duckdb_destroy_data_chunk);
        let vector = ffi::duckdb_data_chunk_get_vector(chunk.raw(), 0);
        ffi::duckdb_vector_reference_value(vector, value);
        ffi::duckdb_data_chunk_set_size(chunk.raw(), 1);
        Ok(Some((exporter.schema(), Vec::from_iter(exporter.convert(chunk.raw())?))))
    }
}

/// # Safety
/// The caller owns `logical_type`.
pub unsafe fn owned(logical_type: ffi::duckdb_logical_type) -> LogicalType {
    unsafe { Owned::new(logical_type, ffi::duckdb_destroy_logical_type) }
}

unsafe fn check_storable(column: Option<&str>, of: ffi::duckdb_logical_type) -> Result<()> {
    let lacking = |name| Err(lacking_type(column.unwrap_or_default(), name));
    unsafe {
        let inner = |child| check_storable(column, owned(child).raw());
        match ffi::duckdb_get_type_id(of) {
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIT => lacking("BIT"),
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGNUM => lacking("BIGNUM"),
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIME_TZ => lacking("TIME WITH TIME ZONE"),
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARIANT => lacking("VARIANT"),
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST | ffi::DUCKDB_TYPE_DUCKDB_TYPE_MAP => {
                inner(ffi::duckdb_list_type_child_type(of))
            }
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_ARRAY => inner(ffi::duckdb_array_type_child_type(of)),
            ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT => (0..ffi::duckdb_struct_type_child_count(of))
                .try_for_each(|at| {
                    let name = owned_text(ffi::duckdb_struct_type_child_name(of, at));
                    let field = owned(ffi::duckdb_struct_type_child_type(of, at));
                    check_storable(column.or(Some(&name)), field.raw())
                }),
            _ => Ok(()),
        }
    }
}

/// A vector of the chunk that is being converted.
struct Vector(ffi::duckdb_vector);

impl Vector {
    fn type_id(&self) -> ffi::duckdb_type {
        // SAFETY: the vector is live, and the caller owns its type.
        unsafe { ffi::duckdb_get_type_id(owned(ffi::duckdb_vector_get_column_type(self.0)).raw()) }
    }
}

impl exported::Vector for Vector {
    fn is_uhugeint(&self) -> Result<bool> {
        Ok(self.type_id() == ffi::DUCKDB_TYPE_DUCKDB_TYPE_UHUGEINT)
    }

    fn child(&self, index: usize) -> Result<Self> {
        // SAFETY: the vector is live and nested, as its exported type says.
        Ok(Self(unsafe {
            match self.type_id() {
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST | ffi::DUCKDB_TYPE_DUCKDB_TYPE_MAP => {
                    ffi::duckdb_list_vector_get_child(self.0)
                }
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_ARRAY => ffi::duckdb_array_vector_get_child(self.0),
                _ => ffi::duckdb_struct_vector_get_child(self.0, index as u64),
            }
        }))
    }

    fn halves(&self, rows: &[u64]) -> Result<Vec<[u64; 2]>> {
        // SAFETY: the vector is live, and `rows` come from the chunk's size or from its parent.
        unsafe {
            let values = ffi::duckdb_vector_get_data(self.0);
            Ok(halves(values.cast(), ffi::duckdb_vector_get_validity(self.0), rows))
        }
    }
}
