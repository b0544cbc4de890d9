//! Waits for work without the GIL, minds Ctrl-C meanwhile, and turns errors into exceptions.

use std::cell::OnceCell;

use futures::FutureExt;
use lance_group::{Error, Result};
use lance_group_functions::log::{self, Level};
use lance_group_functions::runtime::{contain, run};
use pyo3::prelude::*;

/// Runs `work` on the runtime's threads. During a long wait, `tick` is called now and then.
pub fn finish<T: Send + 'static>(
    py: Python<'_>,
    tick: Option<Py<PyAny>>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    patiently(py, tick, |interrupted| run(work.boxed(), interrupted))
}

/// Calls `wait` without the GIL. Its argument says whether a signal handler or `tick` has raised
/// an exception, which then is the result.
pub fn patiently<T: Send>(
    py: Python<'_>,
    tick: Option<Py<PyAny>>,
    wait: impl FnOnce(&dyn Fn() -> bool) -> Result<T> + Send,
) -> PyResult<T> {
    let (outcome, raised) = py.detach(|| {
        let raised = OnceCell::new();
        let attend = |py: Python<'_>| {
            py.check_signals()?;
            show_log(py)?;
            tick.as_ref().map_or(Ok(()), |tick| tick.call0(py).map(drop))
        };
        let interrupted = || match Python::try_attach(attend) {
            Some(Err(exception)) => raised.set(exception).is_ok(),
            _ => false,
        };
        (contain(|| wait(&interrupted)), raised.into_inner())
    });
    show_log(py)?;
    raised.map_or_else(|| outcome.map_err(exception), Err)
}

/// Passes the lines that are waiting to the logger `lance_group`.
pub fn show_log(py: Python<'_>) -> PyResult<()> {
    for line in log::take() {
        let method = match line.level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        let logger = py.import("logging")?.call_method1("getLogger", ("lance_group",))?;
        logger.call_method1(method, ("%s", line.text))?;
    }
    Ok(())
}

/// The exception of `lance_group.errors` that stands for `error`.
pub fn exception(error: Error) -> PyErr {
    let class = match error.root() {
        _ if error.is_conflict() => "ConflictError",
        _ if error.is_broken_pin() => "BrokenPinError",
        Error::NotFound { .. } => "NotFoundError",
        Error::AlreadyExists { .. } => "AlreadyExistsError",
        Error::InvalidOption { .. } | Error::Invalid { .. } | Error::Temporal(_) => "InvalidError",
        Error::Limit { .. } => "LimitError",
        Error::Denied { .. } | Error::Io(_) | Error::Lance(_) => "StorageError",
        _ => "LanceGroupError",
    };
    Python::attach(|py| {
        let errors = py.import("lance_group.errors");
        let made = errors.and_then(|errors| errors.call_method1(class, (error.to_string(),)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}
