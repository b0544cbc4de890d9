//! The callbacks of a table function, the same for every declared function.

use std::sync::Arc;

use futures::FutureExt;
use lance_group::{Error, Resources, Result, ResultExt};
use libduckdb_sys as ffi;

use super::client::Client;
use super::handle::{LogicalType, Owned, c_string, give, simple_type};
use super::vectors::Converter;
use super::{Connection, is_duckdb_1, value};
use crate::columns::{self, Column};
use crate::declare::{Call, Chunks, Function, Host, Scan, Table};
use crate::runtime::{self, contain};

/// Makes `function` callable in the database of `connection`.
pub fn register(connection: &Connection, function: &'static Function) -> Result<()> {
    let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
    // SAFETY: DuckDB copies names and types, and the extra info is static.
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
        let declaration = std::ptr::from_ref(function).cast_mut().cast();
        ffi::duckdb_table_function_set_extra_info(raw, declaration, None);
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
    call: Call,
    table: Table,
    outputs: Vec<Arc<Output>>,
}

impl Bound {
    /// The table and resources for an execution that begins now.
    ///
    /// DuckDB 2 binds anew for each execution of a prepared statement, so what bind opened is the
    /// latest. DuckDB 1 keeps the first bind for good, and the call has to be bound again here.
    fn current(&self) -> Result<(Table, Resources)> {
        if !is_duckdb_1() {
            return Ok((self.table.clone(), self.call.host.resources));
        }
        let host = Host::read(&self.client)?;
        let resources = host.resources;
        Ok((self.call.bind_again(host, &self.table, &|| self.client.is_interrupted())?, resources))
    }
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
    scan: Scan,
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

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    // SAFETY: DuckDB passes a live bind, of a function that `register` made.
    unsafe {
        report(info, ffi::duckdb_bind_set_error, || {
            let function = &*ffi::duckdb_bind_get_extra_info(info).cast::<Function>();
            let client = Client::of(info);
            let positional = (0..).zip(function.positional);
            let positional =
                positional.map(|(at, name)| (*name, ffi::duckdb_bind_get_parameter(info, at)));
            let named = function.named_parameters().map(|name| {
                (name, ffi::duckdb_bind_get_named_parameter(info, c_string(name).as_ptr()))
            });
            let arguments = positional.chain(named).map(|(name, raw)| {
                Ok((name, value::take(raw).context(|| format!("cannot read '{name}'"))?))
            });
            let call = Call::new(function, arguments.collect::<Result<_>>()?, Host::read(&client)?);

            let table = runtime::run(call.clone().bind().boxed(), &|| client.is_interrupted())?;

            let mut outputs = Vec::new();
            for column in columns::of(&table.schema()) {
                let (output, logical_type) = Output::new(column.clone())
                    .or_else(|error| Output::new(column.refused(&error)))?;
                let name = c_string(output.column.field().name());
                ffi::duckdb_bind_add_result_column(info, name.as_ptr(), logical_type.raw());
                outputs.push(Arc::new(output));
            }
            ffi::duckdb_bind_set_cardinality(info, table.row_estimate(), false);
            let (state, release) = give(Bound { client, call, table, outputs });
            ffi::duckdb_bind_set_bind_data(info, state, release);
            Ok(())
        });
    }
}

unsafe extern "C" fn init(info: ffi::duckdb_init_info) {
    // SAFETY: DuckDB passes a live init, whose bind data `bind` made.
    unsafe {
        report(info, ffi::duckdb_init_set_error, || {
            let bound = &*ffi::duckdb_init_get_bind_data(info).cast::<Bound>();
            let (mut projection, mut outputs) = (Vec::new(), Vec::new());
            for place in 0..ffi::duckdb_init_get_column_count(info) {
                let index = ffi::duckdb_init_get_column_index(info, place) as usize;
                // An index past the columns is DuckDB's placeholder for "only count the rows".
                if let Some(output) = bound.outputs.get(index) {
                    output.column.check_shown()?;
                    projection.push(index);
                    outputs.push((place, Arc::clone(output)));
                }
            }
            let (table, resources) = bound.current()?;
            let threads = resources.threads;
            let start = table.start(projection, resources);
            let scan = runtime::run(start.boxed(), &|| bound.client.is_interrupted())?;

            ffi::duckdb_init_set_max_threads(info, scan.max_readers().clamp(1, threads) as u64);
            let chunk_rows = ffi::duckdb_vector_size() as usize;
            let (state, release) = give(Running { scan, outputs, chunk_rows });
            ffi::duckdb_init_set_init_data(info, state, release);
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
            let next =
                chunks.next(&running.scan, running.chunk_rows, &|| bound.client.is_interrupted());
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
