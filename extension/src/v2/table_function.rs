//! The callbacks of a table function, the same for every declared function.

use std::sync::Arc;

use lance_group::{Error, Result, ResultExt};
use lance_group_functions::{Call, Function, Host, ROWS, Table, has_defaults};
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::DUCKDB_V2_FUNCTION_PARAMETER_KIND::*;
use libduckdb_sys::v2::duckdb_v2_context_handle as Context;

use super::client::Client;
use super::handle::{ErrorSlot, binding, call, get, give, own, running, text, view};
use super::pushdown::Pushed;
use super::reuse::{self, Circumstances, Stamp};
use super::value::{self, TypeId};
use super::vectors::Importer;
use super::{connection, export};
use crate::chunks::Chunks;
use crate::columns::{self, Column};
use crate::statement::{self, Connections, Request, Started};

/// A function, and the connections of the database that it is registered in.
type Registered = (&'static Function, Arc<Connections>);

/// Makes `function` callable.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(
    extension: ffi::duckdb_v2_extension_handle,
    client: &Client,
    function: &'static Function,
    connections: &Arc<Connections>,
) -> Result<()> {
    unsafe {
        let owner = own!(duckdb_v2_table_function_create(client.factory()?))?;
        let raw = owner.raw();
        call!(duckdb_v2_table_function_set_name(raw, &view(function.name)))?;
        let docs = get!(duckdb_v2_table_function_get_docs(raw))?;
        describe(function, client, docs, get!(duckdb_v2_table_function_get_signature(raw))?)?;
        let mut registered = give::<Registered>((function, connections.clone()));
        call!(duckdb_v2_table_function_set_user_data(raw, &raw mut registered))?;
        call!(duckdb_v2_table_function_set_projection_pushdown(raw, true))?;
        call!(duckdb_v2_table_function_set_bind_callback(raw, Some(bind)))?;
        call!(duckdb_v2_table_function_set_filter_pushdown_callback(raw, Some(push_down)))?;
        call!(duckdb_v2_table_function_set_init_global_callback(raw, Some(init)))?;
        call!(duckdb_v2_table_function_set_init_local_callback(raw, Some(init_thread)))?;
        call!(duckdb_v2_table_function_set_exec_callback(raw, Some(produce)))?;
        call!(duckdb_v2_table_function_set_partition_data_callback(raw, Some(place)))?;
        call!(duckdb_v2_table_function_set_progress_callback(raw, Some(progress)))?;
        call!(duckdb_v2_extension_register_table_function(extension, raw))
            .context(|| format!("registering {}", function.name))
    }
}

/// Gives DuckDB the description and the parameters of `function`.
///
/// # Safety
/// `docs` and `signature` are those of a function that is being made.
pub unsafe fn describe(
    function: &Function,
    client: &Client,
    docs: ffi::duckdb_v2_function_docs_handle,
    signature: ffi::duckdb_v2_function_signature_handle,
) -> Result<()> {
    let any = client.simple_type(TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ANY)?;
    let varchar = client.simple_type(TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR)?;
    unsafe {
        call!(duckdb_v2_function_docs_set_description(docs, &view(function.doc)))?;
        let null = own!(duckdb_v2_value_create_null(client.factory()?, varchar.raw()))?;
        let add = |name: &str, default, kind| {
            let (name, any) = (view(name), any.raw());
            call!(duckdb_v2_function_signature_add_parameter(signature, &name, any, default, kind))
        };
        let default = if has_defaults(function) { null.raw() } else { std::ptr::null_mut() };
        for name in function.positional {
            add(name, default, DUCKDB_V2_FUNCTION_PARAMETER_KIND_POSITIONAL_ONLY)?;
        }
        for name in function.named_parameters() {
            add(name, null.raw(), DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY)?;
        }
    }
    Ok(())
}

/// The state of a bound call.
struct Bound {
    bound: statement::Bound,
    columns: Vec<Column>,
    pushed: Arc<Pushed>,
    stamp: Stamp,
}

impl Drop for Bound {
    fn drop(&mut self) {
        if !self.stamp.is_used() {
            self.pushed.hand_over();
        }
    }
}

/// The state of one execution.
struct Running {
    started: Started,
    /// The columns of the scan's batches, and of DuckDB's chunks.
    columns: Vec<Column>,
}

/// The state of one thread of an execution.
struct Thread {
    chunks: Chunks,
    importers: Vec<Importer>,
}

/// The call of `function` that DuckDB is binding.
///
/// # Safety
/// `info` is that of a running bind of a function that [`describe`] has described.
pub unsafe fn call(
    info: ffi::duckdb_v2_function_bind_info_handle,
    function: &'static Function,
    client: &Client,
    host: Host,
) -> Result<Call> {
    let declared = || function.positional.iter().copied().chain(function.named_parameters());
    let (mut arguments, mut rows) = (Vec::new(), None);
    for at in 0..declared().count() as u64 {
        let given = unsafe { text(get!(duckdb_v2_function_bind_get_arg_name(info, at))?) };
        let name = declared().find(|name| name.eq_ignore_ascii_case(&given));
        let name =
            name.ok_or_else(|| Error::Internal(format!("DuckDB passed the argument '{given}'")))?;
        let given = unsafe { own!(duckdb_v2_function_bind_get_arg_value(info, at))? };
        let reading = || format!("cannot read '{name}'");
        if name == ROWS
            && let Some(found) = export::rows(&given, client).context(reading)?
        {
            rows = Some(found);
        } else {
            arguments.push((name, value::read(&given).context(reading)?));
        }
    }
    Ok(Call::new(function, arguments, host).with_rows(rows))
}

unsafe extern "C" fn bind(
    info: ffi::duckdb_v2_function_bind_info_handle,
    result: ffi::duckdb_v2_table_function_bind_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live bind, of a function that `register` made.
    unsafe {
        binding(slot, || {
            let (function, all) =
                &*get!(duckdb_v2_function_bind_get_user_data(info))?.cast::<Registered>();
            let client = Client::of(context);
            let (circumstances, host) = Circumstances::read(&client)?;
            let (call, connection) =
                (call(info, function, &client, host)?, connection::binding(&client, all)?);
            let bound = statement::Bound::new(call, connection, &|| client.is_interrupted())?;

            let mut columns = columns::of(&bound.table.schema());
            for column in &mut columns {
                let importer = Importer::new(&client, column.field()).or_else(|error| {
                    *column = column.clone().refused(&error);
                    Importer::new(&client, column.field())
                })?;
                let (name, logical_type) = (view(column.field().name()), importer.logical_type()?);
                call!(duckdb_v2_table_function_bind_add_result_column(
                    result,
                    &name,
                    logical_type.raw()
                ))?;
            }
            call!(duckdb_v2_table_function_bind_set_cardinality(
                result,
                bound.table.row_estimate(),
                false
            ))?;
            let (pushed, stamp) = (Pushed::new(bound.call.clone()), Stamp::new(circumstances));
            let mut bound = give(Bound { bound, columns, pushed, stamp });
            call!(duckdb_v2_function_bind_set_bind_data(info, &raw mut bound))
        });
    }
}

unsafe extern "C" fn push_down(
    info: ffi::duckdb_v2_table_function_filter_pushdown_info_handle,
    _: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live offer, whose bind data `bind` made.
    unsafe {
        binding(slot, || {
            let bound = &*get!(duckdb_v2_table_function_filter_pushdown_get_bind_data(info))?
                .cast::<Bound>();
            bound.pushed.add(info, &bound.columns)
        });
    }
}

unsafe extern "C" fn init(
    info: ffi::duckdb_v2_table_function_init_global_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live init, whose bind data `bind` made.
    unsafe {
        running(slot, || {
            let bound =
                &*get!(duckdb_v2_table_function_init_global_get_bind_data(info))?.cast::<Bound>();
            let (mut projection, mut columns) = (Vec::new(), Vec::new());
            for at in 0..get!(duckdb_v2_table_function_init_global_get_column_count(info))? {
                let index =
                    get!(duckdb_v2_table_function_init_global_get_column_index(info, at))? as usize;
                bound.columns[index].check_shown()?;
                projection.push(index);
                columns.push(bound.columns[index].clone());
            }

            let client = Client::of(context);
            let (circumstances, host) = Circumstances::read(&client)?;
            let (threads, is_fresh) = (host.resources.threads, bound.stamp.claim(&circumstances));
            let conditions = bound.pushed.conditions();
            let request = Request { host, is_fresh, may_linger: false, projection, conditions };
            let started = bound.bound.start(request, &|| client.is_interrupted());
            if matches!(bound.bound.table, Table::Action(..)) {
                reuse::note_write();
            }
            let started = started?;

            let threads = started.scan.max_readers().clamp(1, threads) as u64;
            call!(duckdb_v2_table_function_init_global_set_max_threads(info, threads))?;
            let mut state = give(Running { started, columns });
            call!(duckdb_v2_table_function_init_global_set_global_state(info, &raw mut state))
        });
    }
}

unsafe extern "C" fn init_thread(
    info: ffi::duckdb_v2_table_function_init_local_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: DuckDB passes a live init, whose global state `init` made.
    unsafe {
        running(slot, || {
            let shared = &*get!(duckdb_v2_table_function_init_local_get_global_state(info))?
                .cast::<Running>();
            let importers = shared
                .columns
                .iter()
                .map(|column| Importer::new(&Client::of(context), column.field()));
            let mut state = give(Thread {
                chunks: Chunks::default(),
                importers: importers.collect::<Result<_>>()?,
            });
            call!(duckdb_v2_table_function_init_local_set_local_state(info, &raw mut state))
        });
    }
}

unsafe extern "C" fn produce(
    info: ffi::duckdb_v2_table_function_exec_info_handle,
    context: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the states are those made above, and only this thread uses its own.
    unsafe {
        running(slot, || {
            let shared =
                &*get!(duckdb_v2_table_function_exec_get_global_state(info))?.cast::<Running>();
            let own =
                &mut *get!(duckdb_v2_table_function_exec_get_local_state(info))?.cast::<Thread>();
            let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
            let most = get!(duckdb_v2_data_chunk_get_capacity(chunk))? as usize;
            let client = Client::of(context);
            let interrupted = || client.is_interrupted();
            // A chunk that is left empty tells DuckDB that this thread is done.
            let Some(rows) = own.chunks.next(&shared.started.scan, most, &interrupted)? else {
                return Ok(());
            };
            for (at, (column, importer)) in
                shared.columns.iter().zip(&mut own.importers).enumerate()
            {
                let target = get!(duckdb_v2_data_chunk_get_vector(chunk, at as u64))?;
                let filled =
                    column.adapt(rows.column(at)).and_then(|array| importer.fill(target, array));
                filled.context(|| format!("cannot show column '{}'", column.field().name()))?;
            }
            Ok(())
        });
    }
}

/// Says where the thread's last chunk belongs, by which DuckDB keeps the order of a parallel scan.
unsafe extern "C" fn place(
    info: ffi::duckdb_v2_table_function_partition_data_info_handle,
    _: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the state is that of the calling thread.
    unsafe {
        running(slot, || {
            let own = &*get!(duckdb_v2_table_function_partition_data_get_local_state(info))?
                .cast::<Thread>();
            call!(duckdb_v2_table_function_partition_data_set_batch_index(
                info,
                own.chunks.position()
            ))
        });
    }
}

unsafe extern "C" fn progress(
    info: ffi::duckdb_v2_table_function_progress_info_handle,
    _: Context,
    slot: ErrorSlot,
) {
    // SAFETY: the state is null or the one that `init` made, which threads can share.
    unsafe {
        running(slot, || {
            let shared =
                get!(duckdb_v2_table_function_progress_get_global_state(info))?.cast::<Running>();
            let done = shared.as_ref().map_or(0.0, |shared| shared.started.scan.progress());
            call!(duckdb_v2_table_function_progress_set_progress(info, done))
        });
    }
}
