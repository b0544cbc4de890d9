//! The callbacks of `COPY ... TO` with `FORMAT lance_group`.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::duckdb_v2_context_handle as Context;

use super::client::Client;
use super::handle::{
    ErrorSlot, LogicalType, Owned, binding, call, get, give, own, running, text, type_parameter,
    view,
};
use super::reuse;
use super::value::{self, TypeId};
use crate::arrow_c::imported;
use crate::copy::{FORMAT, Target, Writer};
use crate::declare::{Host, Settings};
use crate::import::conform;

/// Makes the format known.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(extension: ffi::duckdb_v2_extension_handle, client: &Client) -> Result<()> {
    unsafe {
        let function = own!(duckdb_v2_copy_function_create(client.factory()?))?;
        call!(duckdb_v2_copy_function_set_name(function.raw(), &view(FORMAT)))?;
        call!(duckdb_v2_copy_to_set_bind_callback(function.raw(), Some(bind)))?;
        call!(duckdb_v2_copy_to_set_init_callback(function.raw(), Some(init)))?;
        call!(duckdb_v2_copy_to_set_batch_callback(function.raw(), Some(convert)))?;
        call!(duckdb_v2_copy_to_set_flush_callback(function.raw(), Some(flush)))?;
        call!(duckdb_v2_copy_to_set_finalize_callback(function.raw(), Some(finalize)))?;
        call!(duckdb_v2_extension_register_copy_function(extension, function.raw()))
    }
}

/// The state of a bound statement.
struct Bound {
    target: Target,
    names: Vec<String>,
    types: Vec<LogicalType>,
}

/// The state of one execution.
struct Running {
    /// The columns as DuckDB exports them, and as they are stored.
    exported: SchemaRef,
    stored: SchemaRef,
    writer: Mutex<Writer>,
}

impl Bound {
    fn raw_types(&self) -> Vec<ffi::duckdb_v2_logical_type_handle> {
        self.types.iter().map(Owned::raw).collect()
    }

    fn exporter(&self, client: &Client) -> Result<Owned<ffi::_duckdb_v2_arrow_exporter>> {
        let (types, count) = (self.raw_types(), self.types.len() as u64);
        let names: Vec<_> = self.names.iter().map(|name| view(name)).collect();
        // SAFETY: there are as many names as types, and DuckDB copies both.
        unsafe {
            own!(duckdb_v2_arrow_exporter_create(
                client.raw(),
                types.as_ptr(),
                names.as_ptr(),
                count,
                0
            ))
        }
    }
}

/// Refuses a type whose values would reach Arrow as DuckDB's own bytes, or without their offset.
fn check_storable(column: &str, logical_type: &LogicalType) -> Result<()> {
    use TypeId::*;
    let lacking = |name: &str| {
        let problem = format!("holds the type {name}, which Lance lacks");
        Err(Error::invalid(format!("column '{column}'"), problem, "cast it to VARCHAR or JSON"))
    };
    match value::type_id(logical_type)? {
        DUCKDB_V2_LOGICAL_TYPE_ID_BIT => lacking("BIT"),
        DUCKDB_V2_LOGICAL_TYPE_ID_BIGNUM => lacking("BIGNUM"),
        DUCKDB_V2_LOGICAL_TYPE_ID_TIME_TZ => lacking("TIME WITH TIME ZONE"),
        DUCKDB_V2_LOGICAL_TYPE_ID_VARIANT => lacking("VARIANT"),
        // SAFETY: the type is live. A parameter that is no type, such as a length, is passed over.
        _ => unsafe {
            for at in 0..get!(duckdb_v2_logical_type_get_param_count(logical_type.raw()))? {
                let (_, parameter) = type_parameter(logical_type, at)?;
                if let Ok(inner) = own!(duckdb_v2_value_get_type(parameter.raw())) {
                    check_storable(column, &inner)?;
                }
            }
            Ok(())
        },
    }
}

unsafe extern "C" fn bind(
    info: ffi::duckdb_v2_copy_to_bind_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live bind.
    unsafe {
        binding(slot, || {
            let mut options = Vec::new();
            for at in 0..get!(duckdb_v2_copy_to_bind_get_option_count(info))? {
                let name = text(get!(duckdb_v2_copy_to_bind_get_option_name(info, at))?);
                options.push((
                    name,
                    value::read(&own!(duckdb_v2_copy_to_bind_get_option_value(info, at))?)?,
                ));
            }
            let group = text(get!(duckdb_v2_copy_to_bind_get_file_path(info))?);
            let target = Target::new(group, options, Host::read(&Client::of(context))?)?;
            let (mut names, mut types) = (Vec::new(), Vec::new());
            for at in 0..get!(duckdb_v2_copy_to_bind_get_column_count(info))? {
                let name = text(get!(duckdb_v2_copy_to_bind_get_column_name(info, at))?);
                let logical_type = own!(duckdb_v2_copy_to_bind_get_column_type(info, at))?;
                check_storable(&name, &logical_type)?;
                names.push(name);
                types.push(logical_type);
            }
            call!(duckdb_v2_copy_to_bind_set_bind_data(
                info,
                &mut give(Bound { target, names, types })
            ))
        });
    }
}

unsafe extern "C" fn init(
    info: ffi::duckdb_v2_copy_to_init_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live init, whose bind data `bind` made.
    unsafe {
        running(slot, || {
            let bound = &*get!(duckdb_v2_copy_to_init_get_bind_data(info))?.cast::<Bound>();
            let client = Client::of(context);
            if client.get("arrow_lossless_conversion")? == Value::Bool(true) {
                let problem = "would store booleans and other types as DuckDB's own bytes";
                return Err(Error::invalid(
                    "the setting arrow_lossless_conversion",
                    problem,
                    "turn it off for COPY",
                ));
            }
            let (exporter, mut schema) = (bound.exporter(&client)?, FFI_ArrowSchema::empty());
            call!(duckdb_v2_arrow_exporter_get_schema(exporter.raw(), (&raw mut schema).cast()))?;
            let exported = Arc::new(Schema::try_from(&schema)?);
            let fields = exported.fields().iter().map(|field| {
                Ok(Field::new(
                    field.name(),
                    conform::storable(field.name(), field.data_type())?,
                    true,
                ))
            });
            let stored = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));

            let path = text(get!(duckdb_v2_copy_to_init_get_file_path(info))?);
            let writer = Mutex::new(bound.target.clone().open(
                &path,
                stored.clone(),
                Host::read(&client)?,
            )?);
            call!(duckdb_v2_copy_to_init_set_init_data(
                info,
                &mut give(Running { exported, stored, writer })
            ))
        });
    }
}

/// Turns some of the query's rows into batches, on any thread.
unsafe extern "C" fn convert(
    info: ffi::duckdb_v2_copy_to_batch_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the states are those made above, and the rows have the types that `bind` saw.
    unsafe {
        running(slot, || {
            let bound = &*get!(duckdb_v2_copy_to_batch_get_bind_data(info))?.cast::<Bound>();
            let state = &*get!(duckdb_v2_copy_to_batch_get_init_data(info))?.cast::<Running>();
            let (client, types) = (Client::of(context), bound.raw_types());
            let exporter = bound.exporter(&client)?;
            let input = own!(duckdb_v2_copy_to_batch_take_input(info))?;
            let shared =
                own!(duckdb_v2_column_data_collection_shared_scan_state_create(input.raw()))?;
            let worker =
                own!(duckdb_v2_column_data_collection_worker_scan_state_create(input.raw()))?;
            let chunk = own!(duckdb_v2_data_chunk_create(
                client.factory()?,
                types.as_ptr(),
                types.len() as u64
            ))?;

            let mut batches: Vec<RecordBatch> = Vec::new();
            while get!(duckdb_v2_column_data_collection_scan(
                input.raw(),
                shared.raw(),
                worker.raw(),
                chunk.raw()
            ))? {
                let (mut borrowed, mut rows) = (chunk.raw(), FFI_ArrowArray::empty());
                call!(duckdb_v2_arrow_exporter_append(
                    exporter.raw(),
                    &raw mut borrowed,
                    false,
                    true
                ))?;
                call!(duckdb_v2_arrow_exporter_next_array(exporter.raw(), (&raw mut rows).cast()))?;
                if let Some(rows) = imported(rows, &state.exported)? {
                    batches.push(conform::batch(rows.columns(), &state.stored)?);
                }
            }
            call!(duckdb_v2_copy_to_batch_set_batch_data(info, &mut give(batches)))
        });
    }
}

/// Writes what `convert` made. DuckDB calls this in the order of the rows.
unsafe extern "C" fn flush(
    info: ffi::duckdb_v2_copy_to_flush_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the states are those made above.
    unsafe {
        running(slot, || {
            let state = &*get!(duckdb_v2_copy_to_flush_get_init_data(info))?.cast::<Running>();
            let batches =
                &*get!(duckdb_v2_copy_to_flush_get_batch_data(info))?.cast::<Vec<RecordBatch>>();
            let mut writer = state.writer.lock().unwrap_or_else(PoisonError::into_inner);
            let interrupted = || Client::of(context).is_interrupted();
            batches.iter().try_for_each(|batch| writer.write(batch.clone(), &interrupted))
        });
    }
}

unsafe extern "C" fn finalize(
    info: ffi::duckdb_v2_copy_to_finalize_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the state is the one that `init` made.
    unsafe {
        running(slot, || {
            let state = &*get!(duckdb_v2_copy_to_finalize_get_init_data(info))?.cast::<Running>();
            let mut writer = state.writer.lock().unwrap_or_else(PoisonError::into_inner);
            let outcome = writer.finish(&|| Client::of(context).is_interrupted());
            reuse::note_write();
            outcome
        });
    }
}
