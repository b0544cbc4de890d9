//! Shares work between the calling thread and the runtime's.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};
use tokio::task::JoinSet;

use crate::Result;

/// Starts `task` on the runtime's threads. Dropping its result stops it.
pub(crate) fn spawned<T: Send + 'static>(task: BoxFuture<'static, T>) -> RemoteHandle<T> {
    let (work, result) = task.remote_handle();
    tokio::spawn(work);
    result
}

/// Runs tasks `0..count` on up to `workers` threads, of which the caller's is one. Each worker
/// folds its tasks into a state of its own, and all states are returned. Dropping the future stops
/// the workers after the task that they are at.
pub(crate) async fn fold_in_parallel<S: Send + 'static>(
    count: usize,
    workers: usize,
    start: impl Fn() -> S,
    task: impl Fn(S, usize) -> BoxFuture<'static, Result<S>> + Send + Sync + 'static,
) -> Result<Vec<S>> {
    let shared = Arc::new((AtomicUsize::new(0), task));
    let work = |mut state: S| {
        let shared = shared.clone();
        async move {
            let (next, task) = &*shared;
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                if index >= count {
                    return Ok(state);
                }
                state = task(state, index)
                    .await
                    .inspect_err(|_| next.store(count, Ordering::Relaxed))?;
                // Local reads never wait, so this is where a cancellation gets its chance.
                tokio::task::yield_now().await;
            }
        }
    };
    let mut others = JoinSet::new();
    for _ in 1..workers.min(count) {
        others.spawn(work(start()));
    }
    let own: Result<S> = work(start()).await;
    let mut states = vec![own?];
    while let Some(state) = others.join_next().await {
        states.push(state??);
    }
    Ok(states)
}
