//! The callbacks of `COPY ... TO` with `FORMAT lance_group`.
//!
//! This API tells neither the names of the columns nor, before the execution, the path. So the
//! rows come as one STRUCT, whose type has the names, and the path alone names the member.

use std::sync::{Arc, Mutex, PoisonError};

use lance_group::options::Value;
use lance_group::{Error, Result};
use libduckdb_sys as ffi;

use super::client::Client;
use super::export::{Exporter, owned};
use super::handle::{Owned, borrowed_text, c_string, give};
use super::table_function::report;
use super::{Connection, value};
use crate::copy::{FORMAT, Options, Target, Writer, last_part, separate_files};
use crate::exported::{Shape, not_one_struct};
use crate::settings;
use crate::statement::{self, Connections};

/// Makes the format known to the database of `connection`.
pub fn register(connection: &Connection, connections: &Arc<Connections>) -> Result<()> {
    // SAFETY: DuckDB copies the function on registering it.
    let state = unsafe {
        let owner =
            Owned::new(ffi::duckdb_create_copy_function(), ffi::duckdb_destroy_copy_function);
        let (raw, (shared, release)) = (owner.raw(), give(connections.clone()));
        ffi::duckdb_copy_function_set_name(raw, c_string(FORMAT).as_ptr());
        ffi::duckdb_copy_function_set_extra_info(raw, shared, release);
        ffi::duckdb_copy_function_set_bind(raw, Some(bind));
        ffi::duckdb_copy_function_set_global_init(raw, Some(init));
        ffi::duckdb_copy_function_set_sink(raw, Some(sink));
        ffi::duckdb_copy_function_set_finalize(raw, Some(finalize));
        ffi::duckdb_register_copy_function(connection.raw(), raw)
    };
    if state != ffi::DuckDBSuccess {
        return Err(Error::Internal(format!("DuckDB refused to register FORMAT {FORMAT}")));
    }
    Ok(())
}

/// The state of a bound statement.
struct Bound {
    client: Client,
    connection: Arc<statement::Connection>,
    options: Options,
    exporter: Exporter,
}

unsafe extern "C" fn bind(info: ffi::duckdb_copy_function_bind_info) {
    // SAFETY: DuckDB passes a live bind, of the function that `register` made.
    unsafe {
        report(info, ffi::duckdb_copy_function_bind_set_error, || {
            let options = match value::take(ffi::duckdb_copy_function_bind_get_options(info))? {
                Value::Map(options) => Options::new(options)?,
                _ => Options::new(Vec::new())?,
            };
            if options.has("member") {
                let remedy = "write TO 'group/member'";
                return Err(Error::invalid("the option MEMBER", "needs the v2 build", remedy));
            }
            if ffi::duckdb_copy_function_bind_get_column_count(info) != 1 {
                return Err(not_one_struct());
            }
            let column = owned(ffi::duckdb_copy_function_bind_get_column_type(info, 0));
            let exporter = Exporter::new(column.raw(), Shape::Struct)?;
            let all = ffi::duckdb_copy_function_bind_get_extra_info(info);
            let client = Client::of_copy(info);
            let connection = client.binding(&*all.cast::<Arc<Connections>>());
            let (state, release) = give(Bound { client, connection, options, exporter });
            ffi::duckdb_copy_function_bind_set_bind_data(info, state, release);
            Ok(())
        });
    }
}

unsafe extern "C" fn init(info: ffi::duckdb_copy_function_global_init_info) {
    // SAFETY: DuckDB passes a live init, whose bind data `bind` made.
    unsafe {
        report(info, ffi::duckdb_copy_function_global_init_set_error, || {
            let bound = &*ffi::duckdb_copy_function_global_init_get_bind_data(info).cast::<Bound>();
            let file = borrowed_text(ffi::duckdb_copy_function_global_init_get_file_path(info));
            // The names that DuckDB makes up show the options that it keeps from us.
            if last_part(&file).ends_with('.') {
                return Err(separate_files());
            }
            if last_part(&file).starts_with("tmp_") {
                let problem = "looks like one that DuckDB gives to a temporary file";
                let remedy = "choose a name that does not start with tmp_, without USE_TMP_FILE";
                return Err(Error::invalid(format!("the name '{file}'"), problem, remedy));
            }
            let host = bound.connection.lend(settings::host(&bound.client)?);
            let interrupted = || bound.client.is_interrupted();
            let target =
                Target::new(file.clone(), bound.options.clone(), host.clone(), &interrupted)?;
            let writer = target.open(&file, bound.exporter.schema(), host, &interrupted)?;
            let (state, release) = give(Mutex::new(writer));
            ffi::duckdb_copy_function_global_init_set_global_state(info, state, release);
            Ok(())
        });
    }
}

unsafe extern "C" fn sink(info: ffi::duckdb_copy_function_sink_info, rows: ffi::duckdb_data_chunk) {
    // SAFETY: the states are those made above, and DuckDB has flattened the rows.
    unsafe {
        report(info, ffi::duckdb_copy_function_sink_set_error, || {
            let bound = &*ffi::duckdb_copy_function_sink_get_bind_data(info).cast::<Bound>();
            let writer = ffi::duckdb_copy_function_sink_get_global_state(info);
            let Some(batch) = bound.exporter.convert(rows)? else { return Ok(()) };
            let writer = (*writer.cast::<Mutex<Writer>>()).lock();
            let mut writer = writer.unwrap_or_else(PoisonError::into_inner);
            writer.write(batch, &|| bound.client.is_interrupted())
        });
    }
}

unsafe extern "C" fn finalize(info: ffi::duckdb_copy_function_finalize_info) {
    // SAFETY: the states are those made above.
    unsafe {
        report(info, ffi::duckdb_copy_function_finalize_set_error, || {
            let bound = &*ffi::duckdb_copy_function_finalize_get_bind_data(info).cast::<Bound>();
            let writer = ffi::duckdb_copy_function_finalize_get_global_state(info);
            let writer = (*writer.cast::<Mutex<Writer>>()).lock();
            let mut writer = writer.unwrap_or_else(PoisonError::into_inner);
            writer.finish(&|| bound.client.is_interrupted())
        });
    }
}
