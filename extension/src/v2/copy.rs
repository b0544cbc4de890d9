//! The callbacks of `COPY ... TO` with `FORMAT lance_group`.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use lance_group::Result;
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::duckdb_v2_context_handle as Context;

use super::client::Client;
use super::export::Columns;
use super::handle::{ErrorSlot, binding, call, get, give, own, running, text, view};
use super::{connection, reuse, value};
use crate::copy::{FORMAT, Options, Target, Writer};
use crate::exported::Shape;
use crate::settings;
use crate::statement::{Connection, Connections};

/// Makes the format known.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(
    extension: ffi::duckdb_v2_extension_handle,
    client: &Client,
    connections: &Arc<Connections>,
) -> Result<()> {
    unsafe {
        let function = own!(duckdb_v2_copy_function_create(client.factory()?))?;
        call!(duckdb_v2_copy_function_set_name(function.raw(), &view(FORMAT)))?;
        call!(duckdb_v2_copy_function_set_user_data(
            function.raw(),
            &mut give(connections.clone())
        ))?;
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
    connection: Arc<Connection>,
    target: Target,
    columns: Columns,
}

/// The state of one execution.
type Running = Mutex<Writer>;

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
            let options = Options::new(options)?;
            let columns = (0..get!(duckdb_v2_copy_to_bind_get_column_count(info))?).map(|at| {
                let name = text(get!(duckdb_v2_copy_to_bind_get_column_name(info, at))?);
                Ok((name, own!(duckdb_v2_copy_to_bind_get_column_type(info, at))?))
            });
            let shape = if options.has("unnest") { Shape::Struct } else { Shape::Columns };
            let columns = Columns::new(columns.collect::<Result<_>>()?, shape)?;

            let client = Client::of(context);
            let all = get!(duckdb_v2_copy_to_bind_get_user_data(info))?.cast::<Arc<Connections>>();
            let connection = connection::binding(&client, &*all)?;
            let path = text(get!(duckdb_v2_copy_to_bind_get_file_path(info))?);
            let host = connection.lend(settings::host(&client)?);
            let target = Target::new(path, options, host, &|| client.is_interrupted())?;
            let mut bound = give(Bound { connection, target, columns });
            call!(duckdb_v2_copy_to_bind_set_bind_data(info, &raw mut bound))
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
            let schema = bound.columns.exporter(&client)?.schema();
            let file = text(get!(duckdb_v2_copy_to_init_get_file_path(info))?);
            let host = bound.connection.lend(settings::host(&client)?);
            let interrupted = || client.is_interrupted();
            let writer = bound.target.clone().open(&file, schema, host, &interrupted)?;
            call!(duckdb_v2_copy_to_init_set_init_data(info, &mut give(Running::new(writer))))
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
            let client = Client::of(context);
            let (chunk, exporter) =
                (bound.columns.chunk(&client)?, bound.columns.exporter(&client)?);
            let input = own!(duckdb_v2_copy_to_batch_take_input(info))?;
            let shared =
                own!(duckdb_v2_column_data_collection_shared_scan_state_create(input.raw()))?;
            let worker =
                own!(duckdb_v2_column_data_collection_worker_scan_state_create(input.raw()))?;

            let mut batches: Vec<RecordBatch> = Vec::new();
            while get!(duckdb_v2_column_data_collection_scan(
                input.raw(),
                shared.raw(),
                worker.raw(),
                chunk.raw()
            ))? {
                batches.extend(exporter.convert(&chunk)?);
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
            let mut writer = state.lock().unwrap_or_else(PoisonError::into_inner);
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
            let mut writer = state.lock().unwrap_or_else(PoisonError::into_inner);
            let client = Client::of(context);
            let outcome = writer.finish(&|| client.is_interrupted());
            reuse::note_write();
            outcome
        });
    }
}
