//! `COPY ... TO 'group' (FORMAT lance_group, MEMBER 'name')`: a query's rows as a member.
//!
//! The write runs on the runtime's threads and pulls rows, while DuckDB pushes them, so a short
//! queue lies between the two. Rows that end without [`Writer::finish`] commit nothing.

use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{Commit, Error, Result, WriteMode};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::declare::{Call, Function, Host, WRITE};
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
    named: &[&["member", "mode"], WRITE],
    bind: |_| std::future::ready(Err(Error::Internal("COPY is no table".into()))).boxed(),
};

/// Where a statement writes.
#[derive(Clone)]
pub struct Target {
    call: Call,
    member: String,
    mode: WriteMode,
}

impl Target {
    /// Checks the options, without touching any file.
    pub fn new(group: String, options: Vec<(String, Value)>, host: Host) -> Result<Self> {
        let mut arguments = vec![("group", Value::Text(group))];
        for (given, value) in options {
            let known = || STATEMENT.named_parameters();
            let name = known().find(|name| name.eq_ignore_ascii_case(&given));
            let unknown =
                || Error::not_found("option", given.to_lowercase(), "FORMAT lance_group", known());
            arguments.push((name.ok_or_else(unknown)?, value));
        }
        let call = Call::new(&STATEMENT, arguments, host);
        drop(call.edit()?);
        let unnamed = || {
            Error::invalid("COPY", "needs the name of a member", "add MEMBER 'name' to its options")
        };
        let member = call.optional("member", Value::text)?.ok_or_else(unnamed)?;
        Ok(Self { member, mode: call.optional("mode", Value::parse)?.unwrap_or_default(), call })
    }

    /// Begins to write rows of `schema`. `path` is the file that DuckDB would have written.
    pub fn open(mut self, path: &str, schema: SchemaRef, host: Host) -> Result<Writer> {
        let last_part =
            |path: &str| path.trim_end_matches('/').rsplit('/').next().map(str::to_string);
        if last_part(path) != last_part(&self.call.text("group")?) {
            return Err(Error::invalid(
                "COPY with FORMAT lance_group",
                "writes one member into a group's folder, and no separate files",
                "name a folder, and leave out PARTITION_BY, PER_THREAD_OUTPUT and USE_TMP_FILE",
            ));
        }
        self.call.host = host;
        let (sender, mut receiver) = mpsc::channel(QUEUED_BATCHES);
        let batches = std::iter::from_fn(move || match receiver.blocking_recv() {
            Some(Some(batch)) => Some(Ok(batch)),
            Some(None) => None,
            None => Some(Err(ArrowError::ExternalError(Error::Cancelled.into()))),
        });
        let rows = RecordBatchIterator::new(batches.fuse(), schema);
        let edit = self.call.edit()?.create_if_missing().write_member(self.member, rows, self.mode);
        let write = runtime::runtime()?.spawn(edit.commit().boxed());
        Ok(Writer { sender: Some(sender), write: Some(write) })
    }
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
