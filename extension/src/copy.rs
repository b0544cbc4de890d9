//! `COPY ... TO 'group/member' (FORMAT lance_group)`: a query's rows as a member.
//!
//! The write runs on the runtime's threads and pulls rows, while DuckDB pushes them, so a short
//! queue lies between the two. Rows that end without [`Writer::finish`] commit nothing.

use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Commit, Error, LanceGroup, Result, WriteOptions};
use lance_group_functions::{Call, Function, Host, WRITE};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::runtime::{self, Interrupted};

/// The name after `FORMAT`.
pub const FORMAT: &str = "lance_group";

/// How many batches may wait for the write.
const QUEUED_BATCHES: usize = 8;

/// How long a statement that has failed waits for the write to remove its files.
const CLEANUP_TIME: Duration = Duration::from_secs(5);

/// The statement's options, declared as a function's parameters so that they are read alike.
static STATEMENT: Function = Function {
    name: "COPY",
    doc: "Writes a query's rows as a member of a group, and pins it.",
    positional: &["group"],
    named: &[&["member", "mode", "key", "unnest"], WRITE],
    bind: |_| std::future::ready(Err(Error::Internal("COPY is no table".into()))).boxed(),
};

/// The options of a statement, each of which exists.
#[derive(Clone)]
pub struct Options(Vec<(&'static str, Value)>);

impl Options {
    pub fn new(given: Vec<(String, Value)>) -> Result<Self> {
        let options = given.into_iter().map(|(given, value)| {
            let known = || STATEMENT.named_parameters();
            let name = known().find(|name| name.eq_ignore_ascii_case(&given));
            let unknown =
                || Error::not_found("option", given.to_lowercase(), "FORMAT lance_group", known());
            Ok((name.ok_or_else(unknown)?, value))
        });
        options.collect::<Result<_>>().map(Self)
    }

    /// Whether the option `name` is given, and not as false.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, value)| *given == name && *value != Value::Bool(false))
    }
}

/// Where a statement writes.
#[derive(Clone)]
pub struct Target {
    /// What follows `TO`.
    path: String,
    /// Whether that was a group's own folder when the statement was bound.
    was_group: bool,
    call: Call,
    member: String,
    options: WriteOptions,
}

impl Target {
    /// Checks `path` and the options, without writing any file.
    pub fn new(
        path: String,
        options: Options,
        host: Host,
        interrupted: Interrupted,
    ) -> Result<Self> {
        let was_group = is_group(&path, &host, interrupted)?;
        let named = options.0.iter().find(|(name, _)| *name == "member");
        let (group, member) = match named {
            Some((name, member)) => {
                if was_group {
                    tracing::warn!(
                        "COPY names the folder of a group, which DuckDB empties if OVERWRITE is \
                         given with PARTITION_BY; write TO 'group/member' in place of MEMBER"
                    );
                }
                (path.as_str(), member.text(name)?)
            }
            None => split(&path, was_group)?,
        };
        let arguments = [vec![("group", Value::from(group))], options.0].concat();
        let call = Call::new(&STATEMENT, arguments, host);
        drop(call.edit()?);
        let options = call.write_options()?;
        Ok(Self { path, was_group, call, member, options })
    }

    /// Begins to write rows of `schema`. `file` is the one that DuckDB would have written.
    pub fn open(
        mut self,
        file: &str,
        schema: SchemaRef,
        host: Host,
        interrupted: Interrupted,
    ) -> Result<Writer> {
        if last_part(file) != last_part(&self.path) {
            if self.was_group && !is_group(&self.path, &host, interrupted)? {
                return Err(Error::invalid(
                    format!("DuckDB has deleted every file of group '{}'", self.path),
                    "before it asked the extension, as OVERWRITE with separate files tells it to",
                    "restore the folder from a backup, and use COPY ... TO 'group/member'",
                ));
            }
            return Err(separate_files());
        }
        self.call.host = host;
        let (sender, mut receiver) = mpsc::channel(QUEUED_BATCHES);
        let batches = std::iter::from_fn(move || match receiver.blocking_recv() {
            Some(Some(batch)) => Some(Ok(batch)),
            Some(None) => None,
            None => Some(Err(ArrowError::ExternalError(Error::Cancelled.into()))),
        });
        let rows = RecordBatchIterator::new(batches.fuse(), schema);
        let edit = self.call.edit()?.create_if_missing().write_member_with(
            self.member,
            rows,
            self.options,
        );
        let write = runtime::runtime()?.spawn(async move { self.call.commit(edit).await }.boxed());
        Ok(Writer { sender: Some(sender), write: Some(write) })
    }
}

/// The error for options with which DuckDB names the files itself.
pub fn separate_files() -> Error {
    Error::invalid(
        "COPY with FORMAT lance_group",
        "writes one member, and no separate files",
        "leave out PARTITION_BY, PER_THREAD_OUTPUT, ROW_GROUPS_PER_FILE and USE_TMP_FILE. If \
         OVERWRITE was given too, DuckDB has deleted any files in the folder that follows TO",
    )
}

/// The name of the file or folder at `path`.
pub fn last_part(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// The group and the member that `path` names.
fn split(path: &str, is_group: bool) -> Result<(&str, String)> {
    let refuse = |problem: &str| {
        let remedy = "write TO 'group/member', as in TO 'runs/001/imu'";
        Err(Error::invalid("COPY", problem, remedy))
    };
    match path.rsplit_once('/') {
        _ if is_group => refuse(&format!("needs the name of a member after the group '{path}'")),
        // Such a path can be a member's own dataset, whose files OVERWRITE would delete.
        Some((_, member)) if member.contains('.') => {
            refuse(&format!("cannot take '{member}' for a member's name, as it has a dot"))
        }
        Some((group, member)) if !(member.is_empty() || group.ends_with(":/")) => {
            Ok((group, member.to_string()))
        }
        _ => refuse("needs the name of a member"),
    }
}

/// Whether a group opens at `path`. Any other problem with the place is left to the write.
fn is_group(path: &str, host: &Host, interrupted: Interrupted) -> Result<bool> {
    let (path, context) = (path.to_string(), host.context()?);
    let open = async move { Ok(LanceGroup::open_at(&path, At::Latest, &context).await.is_ok()) };
    runtime::run(open.boxed(), interrupted)
}

/// A write that is under way.
pub struct Writer {
    /// Takes batches, and then `None` for their end.
    sender: Option<mpsc::Sender<Option<RecordBatch>>>,
    write: Option<JoinHandle<Result<Commit>>>,
}

impl Writer {
    /// Adds rows. It waits while the write is behind.
    pub fn write(&mut self, batch: RecordBatch, interrupted: Interrupted) -> Result<()> {
        if self.send(Some(batch), interrupted)? {
            return Ok(());
        }
        self.outcome(interrupted)?;
        Err(Error::Internal("the write ended before its rows did".into()))
    }

    /// Ends the rows, and waits for the commit.
    pub fn finish(&mut self, interrupted: Interrupted) -> Result<()> {
        self.send(None, interrupted)?;
        self.outcome(interrupted)
    }

    /// Whether the write still takes rows.
    fn send(&self, message: Option<RecordBatch>, interrupted: Interrupted) -> Result<bool> {
        let sender = self.sender.as_ref().ok_or(Error::Cancelled)?;
        Ok(runtime::wait(runtime::runtime()?, sender.send(message), interrupted)?.is_ok())
    }

    fn outcome(&mut self, interrupted: Interrupted) -> Result<()> {
        self.sender = None;
        runtime::join(self.write.take().ok_or(Error::Cancelled)?, interrupted).map(drop)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let deadline = Instant::now() + CLEANUP_TIME;
        // The statement has an error of its own to show.
        drop(self.outcome(&|| Instant::now() > deadline));
    }
}
