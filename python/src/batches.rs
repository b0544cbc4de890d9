//! One execution. Its batches are made on the runtime's threads, a few ahead of their consumer.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use futures::FutureExt;
use lance_group::{Error, Resources, Result};
use lance_group_functions::Table;
use lance_group_functions::runtime::{contain, panic_error, runtime, wait};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;

use crate::capsule::{self, Batch};
use crate::wait::{patiently, show_log};

const BATCHES_AHEAD: usize = 2;

/// It starts with the first batch that is asked for, and dropping it stops the work.
pub struct Run {
    pub schema: SchemaRef,
    request: Option<Request>,
    batches: Option<Receiver<RecordBatch>>,
    task: JoinSet<Result<()>>,
}

pub struct Request {
    pub table: Table,
    pub projection: Vec<usize>,
    pub resources: Resources,
}

impl Request {
    /// Reads on every thread, and passes the batches on in order.
    async fn produce(self, batches: Sender<RecordBatch>) -> Result<()> {
        let scan = self.table.start(self.projection, self.resources).await?;
        let (mut readers, mut lanes) = (JoinSet::new(), Vec::new());
        for _ in 0..scan.max_readers() {
            let (mut reader, (sender, lane)) = (scan.reader(), channel(BATCHES_AHEAD));
            lanes.push((None::<(u64, RecordBatch)>, lane));
            readers.spawn(async move {
                loop {
                    let next = AssertUnwindSafe(reader.next()).catch_unwind().await;
                    let next = next.unwrap_or_else(|panic| Err(panic_error(panic)));
                    let goes_on = matches!(next, Ok(Some(_)));
                    let placed = next.map(|next| next.map(|batch| (reader.position(), batch)));
                    if sender.send(placed).await.is_err() || !goes_on {
                        break;
                    }
                }
            });
        }
        loop {
            for (head, lane) in lanes.iter_mut().filter(|(head, _)| head.is_none()) {
                *head = lane.recv().await.ok_or(Error::Cancelled)??;
            }
            lanes.retain(|(head, _)| head.is_some());
            let heads = lanes.iter_mut().map(|(head, _)| head);
            let first = heads.min_by_key(|head| head.as_ref().map(|(position, _)| *position));
            let Some((_, batch)) = first.and_then(Option::take) else { return Ok(()) };
            batches.send(batch).await.map_err(|_| Error::Cancelled)?;
        }
    }
}

impl Run {
    pub fn new(request: Request) -> Result<Self> {
        let schema = request.table.schema().project(&request.projection)?.into();
        Ok(Self { schema, request: Some(request), batches: None, task: JoinSet::new() })
    }

    fn next(&mut self, interrupted: &dyn Fn() -> bool) -> Result<Option<RecordBatch>> {
        let runtime = runtime()?;
        if let Some(request) = self.request.take() {
            let (sender, receiver) = channel(1);
            self.task.spawn_on(request.produce(sender), runtime.handle());
            self.batches = Some(receiver);
        }
        let stopped = || Error::invalid("the stream", "has failed before", "read the rows anew");
        let batches = self.batches.as_mut().ok_or_else(stopped)?;
        let next = async {
            match batches.recv().await {
                Some(batch) => Ok(Some(batch)),
                // Only the task can tell the end of the rows from a failure.
                None => self.task.join_next().await.unwrap_or(Ok(Ok(())))?.map(|()| None),
            }
        };
        let outcome = wait(runtime, next, interrupted).flatten();
        if outcome.is_err() {
            self.batches = None;
            self.task.abort_all();
        }
        outcome
    }
}

/// A run as a Python iterator, which raises this package's exceptions.
#[pyclass(frozen, module = "lance_group._native")]
pub struct Batches {
    pub run: Mutex<Run>,
    pub tick: Option<Py<PyAny>>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let tick = self.tick.as_ref().map(|tick| tick.clone_ref(py));
        let run = || self.run.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(patiently(py, tick, |interrupted| run().next(interrupted))?.map(Batch))
    }
}

/// A run as a C stream. Other threads than the one that made it read it without touching Python.
pub struct Stream {
    run: Run,
    home: ThreadId,
}

impl Stream {
    pub fn new(run: Run) -> Self {
        Self { run, home: thread::current().id() }
    }
}

impl Iterator for Stream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_home = thread::current().id() == self.home;
        let signalled = |py: Python<'_>| {
            let Err(exception) = py.check_signals().and_then(|()| show_log(py)) else {
                return false;
            };
            // A C stream can only carry text, so the exception is raised again on the way back.
            if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
                capsule::repeat_interrupt();
            }
            true
        };
        let interrupted = || is_home && Python::try_attach(signalled) == Some(true);
        let next =
            || if interrupted() { Err(Error::Cancelled) } else { self.run.next(&interrupted) };
        // The C interface cannot hold a NUL, and Arrow aborts on one.
        let as_text = |error: Error| error.to_string().replace('\0', "\\0");
        contain(next).map_err(|error| ArrowError::ExternalError(as_text(error).into())).transpose()
    }
}

impl RecordBatchReader for Stream {
    fn schema(&self) -> SchemaRef {
        self.run.schema.clone()
    }
}
