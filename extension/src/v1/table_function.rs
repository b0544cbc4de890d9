//! The callbacks of a table function, the same for every declared function.

use std::sync::Arc;

use duckdb::vtab::{BindInfo, InitInfo};
use lance_group::options::Value;
use lance_group::{Error, Result, ResultExt};
use lance_group_functions::{Call, Function, ROWS};
use libduckdb_sys as ffi;

use super::client::Client;
use super::handle::{LogicalType, Owned, c_string, give, simple_type};
use super::vectors::Converter;
use super::{Connection, export, is_duckdb_1, value};
use crate::chunks::Chunks;
use crate::columns::{self, Column};
use crate::runtime::contain;
use crate::settings;
use crate::statement::{self, Connections, Request, Started};

/// A function, and the connections of the database that it is registered in.
type Registered = (&'static Function, Arc<Connections>);

/// Makes `function` callable in the database of `connection`.
pub fn register(
    connection: &Connection,
    function: &'static Function,
    connections: &Arc<Connections>,
) -> Result<()> {
    let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
    // SAFETY: DuckDB copies names and types.
    let state = unsafe {
        let owner =
            Owned::new(ffi::duckdb_create_table_function(), ffi::duckdb_destroy_table_function);
        let raw = owner.raw();
        ffi::duckdb_table_function_set_name(raw, c_string(function.name).as_ptr());
        for _ in function.positional {
            ffi::duckdb_table_function_add_parameter(raw, any.raw());
        }
        for name in function.named_parameters() {
            ffi::duckdb_table_function_add_named_parameter(raw, c_string(name).as_ptr(), any.raw());
        }
        let (registered, release) = give::<Registered>((function, connections.clone()));
        ffi::duckdb_table_function_set_extra_info(raw, registered, release);
        ffi::duckdb_table_function_supports_projection_pushdown(raw, true);
        ffi::duckdb_table_function_set_bind(raw, Some(bind));
        ffi::duckdb_table_function_set_init(raw, Some(init));
        ffi::duckdb_table_function_set_local_init(raw, Some(init_thread));
        ffi::duckdb_table_function_set_function(raw, Some(produce));
        ffi::duckdb_register_table_function(connection.raw(), raw)
    };
    if state != ffi::DuckDBSuccess {
        return Err(Error::Internal(format!("DuckDB refused to register {}", function.name)));
    }
    Ok(())
}

/// The state of a bound call.
struct Bound {
    client: Client,
    bound: statement::Bound,
    outputs: Vec<Arc<Output>>,
}

/// One column of the result.
struct Output {
    column: Column,
    converter: Converter,
}

impl Output {
    fn new(column: Column) -> Result<(Self, LogicalType)> {
        let converter = Converter::new(column.field())?;
        let logical_type = converter.logical_type()?;
        Ok((Self { column, converter }, logical_type))
    }
}

/// The state of one execution.
struct Running {
    started: Started,
    /// For each column of the scan's batches, its place in DuckDB's chunk and how it gets there.
    outputs: Vec<(u64, Arc<Output>)>,
    chunk_rows: usize,
}

/// Runs the body of a callback, and reports its error or panic through `set_error`.
pub(super) unsafe fn report<Info: Copy>(
    info: Info,
    set_error: unsafe fn(Info, *const std::ffi::c_char),
    body: impl FnOnce() -> Result<()>,
) {
    if let Err(error) = contain(body) {
        unsafe { set_error(info, c_string(&error.to_string()).as_ptr()) }
    }
}

unsafe fn call(
    info: ffi::duckdb_bind_info,
    function: &'static Function,
    client: &Client,
) -> Result<Call> {
    let (mut arguments, mut rows) = (Vec::new(), None);
    let names = function.positional.iter().copied().chain(function.named_parameters());
    for (at, name) in names.enumerate() {
        let reading = || format!("cannot read '{name}'");
        unsafe {
            let raw = if at < function.positional.len() {
                ffi::duckdb_bind_get_parameter(info, at as u64)
            } else {
                ffi::duckdb_bind_get_named_parameter(info, c_string(name).as_ptr())
            };
            let Some(given) = value::Given::new(raw) else {
                arguments.push((name, Value::Null));
                continue;
            };
            if name == ROWS
                && let Some(found) = export::rows(&given).context(reading)?
            {
                rows = Some(found);
            } else {
                arguments.push((name, given.read().context(reading)?));
            }
        }
    }
    Ok(Call::new(function, arguments, settings::host(client)?).with_rows(rows))
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    // SAFETY: DuckDB passes a live bind, of a function that `register` made.
    unsafe {
        report(info, ffi::duckdb_bind_set_error, || {
            let bind = BindInfo::from(info);
            let (function, all) = &*bind.get_extra_info::<Registered>();
            let client = Client::of(info, ffi::duckdb_table_function_get_client_context);
            let call = call(info, function, &client)?;
            let bound =
                statement::Bound::new(call, client.binding(all), &|| client.is_interrupted())?;

            let mut outputs = Vec::new();
            for column in columns::of(&bound.table.schema()) {
                let (output, logical_type) = Output::new(column.clone())
                    .or_else(|error| Output::new(column.refused(&error)))?;
                let name = c_string(output.column.field().name());
                ffi::duckdb_bind_add_result_column(info, name.as_ptr(), logical_type.raw());
                outputs.push(Arc::new(output));
            }
            bind.set_cardinality(bound.table.row_estimate(), false);
            let (state, release) = give(Bound { client, bound, outputs });
            bind.set_bind_data(state, release);
            Ok(())
        });
    }
}

unsafe extern "C" fn init(info: ffi::duckdb_init_info) {
    // SAFETY: DuckDB passes a live init, whose bind data `bind` made.
    unsafe {
        report(info, ffi::duckdb_init_set_error, || {
            let init = InitInfo::from(info);
            let Bound { client, bound, outputs: all } = &*init.get_bind_data::<Bound>();
            let (mut projection, mut outputs) = (Vec::new(), Vec::new());
            for (place, index) in (0..).zip(init.get_column_indices()) {
                let index = index as usize;
                // An index past the columns is DuckDB's placeholder for "only count the rows".
                if let Some(output) = all.get(index) {
                    output.column.check_shown()?;
                    projection.push(index);
                    outputs.push((place, Arc::clone(output)));
                }
            }
            // DuckDB 2 binds anew for each execution of a prepared statement. DuckDB 1 does not.
            let is_fresh = !is_duckdb_1();
            let host = if is_fresh { bound.call.host.clone() } else { settings::host(client)? };
            let (threads, may_linger) = (host.resources.threads, is_duckdb_1());
            let request =
                Request { host, is_fresh, may_linger, projection, conditions: Vec::new() };
            let started = bound.start(request, &|| client.is_interrupted())?;

            let threads = started.scan.max_readers().clamp(1, threads);
            init.set_max_threads(threads as u64);
            let chunk_rows = ffi::duckdb_vector_size() as usize;
            let (state, release) = give(Running { started, outputs, chunk_rows });
            init.set_init_data(state, release);
            Ok(())
        });
    }
}

unsafe extern "C" fn init_thread(info: ffi::duckdb_init_info) {
    let (state, release) = give(Chunks::default());
    // SAFETY: DuckDB passes a live init.
    unsafe { ffi::duckdb_init_set_init_data(info, state, release) }
}

unsafe extern "C" fn produce(info: ffi::duckdb_function_info, chunk: ffi::duckdb_data_chunk) {
    // SAFETY: the three states are those made above, and only this thread uses its chunks.
    // The chunk's vectors have the types that `bind` declared.
    unsafe {
        report(info, ffi::duckdb_function_set_error, || {
            let bound = &*ffi::duckdb_function_get_bind_data(info).cast::<Bound>();
            let running = &*ffi::duckdb_function_get_init_data(info).cast::<Running>();
            let chunks = &mut *ffi::duckdb_function_get_local_init_data(info).cast::<Chunks>();
            let next = chunks
                .next(&running.started.scan, running.chunk_rows, &|| bound.client.is_interrupted());
            // A chunk that is left empty tells DuckDB that this thread is done.
            let Some(rows) = next? else { return Ok(()) };
            for (array, (place, output)) in rows.columns().iter().zip(&running.outputs) {
                let target = ffi::duckdb_data_chunk_get_vector(chunk, *place);
                let shown = output.column.adapt(array);
                shown
                    .and_then(|array| output.converter.fill(target, array))
                    .context(|| format!("cannot show column '{}'", output.column.field().name()))?;
            }
            ffi::duckdb_data_chunk_set_size(chunk, rows.num_rows() as u64);
            Ok(())
        });
    }
}
