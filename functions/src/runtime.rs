//! Runs asynchronous work for the host's threads, and stops it when the query is interrupted.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use lance_group::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// Lance's planning futures nest deeply. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 32 << 20;

/// A shorter wait is never cut: the host notices an interrupt right after it, and only the host
/// can report one as the kind of error that clients expect.
const SHORT_WAIT: Duration = Duration::from_millis(250);

/// How often a longer wait asks whether the query was interrupted.
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);

/// Says whether the query that is waiting has been interrupted.
pub type Interrupted<'a> = &'a dyn Fn() -> bool;

/// The runtime of this process, started on first use.
///
/// A forked child inherits a runtime without its threads, so it starts another. None is ever
/// dropped, since that would wait for those threads.
pub fn runtime() -> Result<&'static Runtime> {
    static CURRENT: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if let Some((_, runtime)) = current.filter(|(owner, _)| *owner == process) {
        return Ok(runtime);
    }
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("lance-group").thread_stack_size(STACK_BYTES).enable_all();
    let runtime = Box::leak(Box::new(builder.build()?));
    *current = Some((process, runtime));
    Ok(runtime)
}

/// Runs `work` on the runtime's threads, whose stacks are large, and waits for it.
pub fn run<T: Send + 'static>(
    work: BoxFuture<'static, Result<T>>,
    interrupted: Interrupted,
) -> Result<T> {
    join(runtime()?.spawn(work), interrupted)
}

/// Waits for a task of the runtime. If the query is interrupted, the task is stopped.
pub fn join<T>(mut task: JoinHandle<Result<T>>, interrupted: Interrupted) -> Result<T> {
    let runtime = runtime()?;
    let outcome = wait(runtime, &mut task, interrupted).or_else(|_| {
        // Work that ends before the abort reaches it, such as a commit, is reported as done.
        task.abort();
        wait(runtime, &mut task, &|| false)
    })?;
    outcome.map_err(|error| error.try_into_panic().map_or_else(|_| cancelled(), panic_error))?
}

/// Drives `work` on the calling thread. If the query is interrupted, `work` is dropped.
pub fn wait<F: Future>(runtime: &Runtime, work: F, interrupted: Interrupted) -> Result<F::Output> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let _inside = runtime.enter();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut work = pin!(work);
    let mut ask_at = Instant::now() + SHORT_WAIT;
    loop {
        if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        if Instant::now() >= ask_at {
            if interrupted() {
                return Err(cancelled());
            }
            ask_at = Instant::now() + INTERRUPT_INTERVAL;
        }
        thread::park_timeout(INTERRUPT_INTERVAL);
    }
}

/// Calls `work`, and turns a panic into an error.
pub fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(panic)))
}

/// Prepares the library for a host: panics become errors, and events are collected for its log.
pub fn prepare() {
    silence_panics();
    crate::log::collect();
}

/// Keeps panics off the host's stderr; they reach the user as errors. The hook belongs to this
/// library's copy of `std`, so other Rust code in the process keeps its own.
fn silence_panics() {
    if std::env::var_os("LANCE_GROUP_PRINT_PANICS").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

fn cancelled() -> Error {
    Error::Context { context: "Interrupted".to_string(), cause: Box::new(Error::Cancelled) }
}

/// The error for a caught panic, with its text.
pub fn panic_error(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    Error::Internal(text.unwrap_or("a panic without a message").to_string())
}
