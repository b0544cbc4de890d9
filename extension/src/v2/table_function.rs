//! The callbacks of a table function, the same for every declared function.

use std::sync::Arc;

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Error, Result, ResultExt};
use libduckdb_sys::v2 as ffi;
use libduckdb_sys::v2::DUCKDB_V2_FUNCTION_PARAMETER_KIND::*;
use libduckdb_sys::v2::duckdb_v2_context_handle as Context;

use super::client::Client;
use super::handle::{ErrorSlot, binding, call, get, give, own, running, text, view};
use super::pushdown::Pushed;
use super::reuse::{self, Circumstances, Stamp};
use super::value::{self, TypeId};
use super::vectors::Importer;
use crate::columns::{self, Column};
use crate::declare::{Call, Chunks, Function, Scan, Table};
use crate::runtime;

/// Makes `function` callable.
///
/// # Safety
/// `extension` is being loaded.
pub unsafe fn register(
    extension: ffi::duckdb_v2_extension_handle,
    client: &Client,
    function: &'static Function,
) -> Result<()> {
    let any = client.simple_type(TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ANY)?;
    let varchar = client.simple_type(TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR)?;
    unsafe {
        let owner = own!(duckdb_v2_table_function_create(client.factory()?))?;
        let raw = owner.raw();
        call!(duckdb_v2_table_function_set_name(raw, &view(function.name)))?;
        let docs = get!(duckdb_v2_table_function_get_docs(raw))?;
        call!(duckdb_v2_function_docs_set_description(docs, &view(function.doc)))?;

        let signature = get!(duckdb_v2_table_function_get_signature(raw))?;
        let null = own!(duckdb_v2_value_create_null(client.factory()?, varchar.raw()))?;
        let add = |name: &str, default, kind| {
            call!(duckdb_v2_function_signature_add_parameter(
                signature,
                &view(name),
                any.raw(),
                default,
                kind
            ))
        };
        let has_defaults = crate::functions::has_defaults(function);
        let default = if has_defaults { null.raw() } else { std::ptr::null_mut() };
        for name in function.positional {
            add(name, default, DUCKDB_V2_FUNCTION_PARAMETER_KIND_POSITIONAL_ONLY)?;
        }
        for name in function.named_parameters() {
            add(name, null.raw(), DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY)?;
        }

        call!(duckdb_v2_table_function_set_user_data(raw, &mut give(function)))?;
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

/// The state of a bound call.
struct Bound {
    call: Call,
    table: Table,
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
    scan: Scan,
    /// The columns of the scan's batches, and of DuckDB's chunks.
    columns: Vec<Column>,
}

/// The state of one thread of an execution.
struct Thread {
    chunks: Chunks,
    importers: Vec<Importer>,
}

unsafe fn arguments(
    info: ffi::duckdb_v2_function_bind_info_handle,
    function: &Function,
) -> Result<Vec<(&'static str, Value)>> {
    let count = function.positional.len() + function.named_parameters().count();
    let argument = |at: u64| unsafe {
        let given = text(get!(duckdb_v2_function_bind_get_arg_name(info, at))?);
        let mut declared = function.positional.iter().copied().chain(function.named_parameters());
        let name = declared.find(|name| name.eq_ignore_ascii_case(&given));
        let name =
            name.ok_or_else(|| Error::Internal(format!("DuckDB passed the argument '{given}'")))?;
        let value = value::read(&own!(duckdb_v2_function_bind_get_arg_value(info, at))?);
        Ok((name, value.context(|| format!("cannot read '{name}'"))?))
    };
    (0..count as u64).map(argument).collect()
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
            let function = *get!(duckdb_v2_function_bind_get_user_data(info))?.cast::<&Function>();
            let (client, arguments) = (Client::of(context), arguments(info, function)?);
            let (circumstances, host) = Circumstances::read(&client)?;
            let call = Call::new(function, arguments.clone(), host);

            let table = runtime::run(call.clone().bind().boxed(), &|| client.is_interrupted())?;

            let mut columns = columns::of(&table.schema());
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
                table.row_estimate(),
                false
            ))?;
            let (pushed, stamp) =
                (Pushed::new(function.name, arguments), Stamp::new(circumstances));
            let mut bound = give(Bound { call, table, columns, pushed, stamp });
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
            let interrupted = || client.is_interrupted();
            let (circumstances, host) = Circumstances::read(&client)?;
            let resources = host.resources;
            let table = if bound.stamp.claim(&circumstances) {
                bound.table.clone()
            } else {
                bound.call.bind_again(host, &bound.table, &interrupted)?
            };
            let (writes, conditions) =
                (matches!(table, Table::Action(..)), bound.pushed.conditions().clone());
            let start = async move {
                table.narrowed(&conditions).await?.start(projection, resources).await
            };
            let scan = runtime::run(start.boxed(), &interrupted);
            if writes {
                reuse::note_write();
            }
            let scan = scan?;

            let threads = scan.max_readers().clamp(1, resources.threads) as u64;
            call!(duckdb_v2_table_function_init_global_set_max_threads(info, threads))?;
            let mut state = give(Running { scan, columns });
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
            let interrupted = || Client::of(context).is_interrupted();
            // A chunk that is left empty tells DuckDB that this thread is done.
            let Some(rows) = own.chunks.next(&shared.scan, most, &interrupted)? else {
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
            let done = shared.as_ref().map_or(0.0, |shared| shared.scan.progress());
            call!(duckdb_v2_table_function_progress_set_progress(info, done))
        });
    }
}
