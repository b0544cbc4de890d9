//! DuckDB's chunks, and its lists of structs, as Arrow batches.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::options::Value;
use lance_group::{Error, Result};
use lance_group_functions::{ROWS, Settings};
use libduckdb_sys::v2 as ffi;

use super::client::Client;
use super::handle::{LogicalType, Owned, call, get, own, type_parameter, view};
use super::value::{self, Kind, TypeId};
use crate::arrow_c::{halves, imported};
use crate::exported::{self, Export, Shape, lacking_type};

pub type Chunk = Owned<ffi::_duckdb_v2_data_chunk>;

/// The columns of a result, each of a type that can be stored.
pub struct Columns {
    names: Vec<String>,
    types: Vec<LogicalType>,
    shape: Shape,
}

impl Columns {
    pub fn new(columns: Vec<(String, LogicalType)>, shape: Shape) -> Result<Self> {
        for (name, logical_type) in &columns {
            check_storable((shape == Shape::Columns).then_some(name), logical_type)?;
        }
        let (names, types) = columns.into_iter().unzip();
        Ok(Self { names, types, shape })
    }

    /// An empty chunk of these columns.
    pub fn chunk(&self, client: &Client) -> Result<Chunk> {
        let (types, count) = (self.raw_types(), self.types.len() as u64);
        // SAFETY: the types are live, and DuckDB copies them.
        unsafe { own!(duckdb_v2_data_chunk_create(client.factory()?, types.as_ptr(), count)) }
    }

    /// An exporter for one thread of the callback that `client` belongs to.
    pub fn exporter(&self, client: &Client) -> Result<Exporter> {
        if client.get("arrow_lossless_conversion")? == Value::Bool(true) {
            return Err(Error::invalid(
                "the setting arrow_lossless_conversion",
                "would store booleans and other types as DuckDB's own bytes",
                "turn it off for this statement",
            ));
        }
        let (types, count) = (self.raw_types(), self.types.len() as u64);
        let names: Vec<_> = self.names.iter().map(|name| view(name)).collect();
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: there are as many names as types, and DuckDB copies both.
        let exporter = unsafe {
            let (types, names) = (types.as_ptr(), names.as_ptr());
            let made = own!(duckdb_v2_arrow_exporter_create(client.raw(), types, names, count, 0))?;
            call!(duckdb_v2_arrow_exporter_get_schema(made.raw(), (&raw mut schema).cast()))?;
            made
        };
        Ok(Exporter { export: Export::new(Schema::try_from(&schema)?, self.shape)?, exporter })
    }

    fn raw_types(&self) -> Vec<ffi::duckdb_v2_logical_type_handle> {
        self.types.iter().map(Owned::raw).collect()
    }
}

/// Converts chunks of [`Columns`].
pub struct Exporter {
    export: Export,
    exporter: Owned<ffi::_duckdb_v2_arrow_exporter>,
}

impl Exporter {
    /// The columns of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.export.stored.clone()
    }

    /// # Safety
    /// `chunk` has this exporter's columns.
    pub unsafe fn convert(&self, chunk: &Chunk) -> Result<Option<RecordBatch>> {
        let (mut chunk, mut rows) = (chunk.raw(), FFI_ArrowArray::empty());
        let exporter = self.exporter.raw();
        unsafe {
            let vectors = (0..self.export.exported.fields().len() as u64)
                .map(|at| get!(duckdb_v2_data_chunk_get_vector(chunk, at)).map(Vector));
            let vectors = vectors.collect::<Result<Vec<_>>>()?;
            self.export.check(&vectors, get!(duckdb_v2_data_chunk_get_size(chunk))?)?;
            call!(duckdb_v2_arrow_exporter_append(exporter, &raw mut chunk, false, true))?;
            call!(duckdb_v2_arrow_exporter_next_array(exporter, (&raw mut rows).cast()))?;
            imported(rows, &self.export.exported)?.map(|it| self.export.convert(&it)).transpose()
        }
    }
}

/// The rows in `value`, if it is a list of structs.
pub fn rows(
    value: &value::Handle,
    client: &Client,
) -> Result<Option<(SchemaRef, Vec<RecordBatch>)>> {
    // SAFETY: the value is live, and the chunk is made for its type.
    unsafe {
        let list = own!(duckdb_v2_value_get_logical_type(value.raw()))?;
        let item = || own!(duckdb_v2_value_get_type(type_parameter(&list, 0)?.1.raw()));
        if Kind::of(&list)? != Kind::List || Kind::of(&item()?)? != Kind::Struct {
            return Ok(None);
        }
        let columns = Columns::new(vec![(ROWS.to_string(), list)], Shape::List)?;
        let (chunk, exporter) = (columns.chunk(client)?, columns.exporter(client)?);
        let vector = get!(duckdb_v2_data_chunk_get_vector(chunk.raw(), 0))?;
        call!(duckdb_v2_vector_make_constant(vector, value.raw(), 1))?;
        Ok(Some((exporter.schema(), Vec::from_iter(exporter.convert(&chunk)?))))
    }
}

fn check_storable(column: Option<&str>, logical_type: &LogicalType) -> Result<()> {
    use TypeId::*;
    let lacking = |name| Err(lacking_type(column.unwrap_or_default(), name));
    match value::type_id(logical_type)? {
        DUCKDB_V2_LOGICAL_TYPE_ID_BIT => lacking("BIT"),
        DUCKDB_V2_LOGICAL_TYPE_ID_BIGNUM => lacking("BIGNUM"),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIME_TZ => lacking("TIME WITH TIME ZONE"),
        DUCKDB_V2_LOGICAL_TYPE_ID_VARIANT => lacking("VARIANT"),
        // SAFETY: the type is live. A parameter that is no type, such as a length, is passed over.
        id => unsafe {
            for at in 0..get!(duckdb_v2_logical_type_get_param_count(logical_type.raw()))? {
                let (name, parameter) = type_parameter(logical_type, at)?;
                let field = (id == DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT).then_some(name.as_str());
                if let Ok(inner) = own!(duckdb_v2_value_get_type(parameter.raw())) {
                    check_storable(column.or(field), &inner)?;
                }
            }
            Ok(())
        },
    }
}

/// A vector of the chunk that is being converted. It is flattened when it is first read.
struct Vector(ffi::duckdb_v2_vector_handle);

impl exported::Vector for Vector {
    fn is_uhugeint(&self) -> Result<bool> {
        // SAFETY: the vector is live.
        let logical_type = unsafe { own!(duckdb_v2_vector_get_logical_type(self.0))? };
        Ok(value::type_id(&logical_type)? == TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_UHUGEINT)
    }

    fn child(&self, index: usize) -> Result<Self> {
        // SAFETY: the vector is live.
        unsafe {
            call!(duckdb_v2_vector_flatten(self.0))?;
            get!(duckdb_v2_vector_get_child(self.0, index as u64)).map(Self)
        }
    }

    fn halves(&self, rows: &[u64]) -> Result<Vec<[u64; 2]>> {
        // SAFETY: the vector is live, and `rows` come from the chunk's size or from its parent.
        unsafe {
            call!(duckdb_v2_vector_flatten(self.0))?;
            let flat = get!(duckdb_v2_vector_get_view(self.0))?;
            Ok(halves(flat.data.cast(), flat.validity, rows))
        }
    }
}
