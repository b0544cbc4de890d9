//! Lets the writers of a group take turns, so that they do not make each other start over.
//!
//! This only saves work. A writer that has waited too long goes ahead without a turn, and the
//! group's compare-and-swap still decides between them.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard, oneshot};

use crate::base::location::Location;
use crate::base::options::Value;
use crate::catalog::manifest::Table;
use crate::{Context, Result};

/// The storage option that says how long a writer waits for another that makes no progress.
const OPTION: &str = "lance_group_patience";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
/// The clock that gives files their times moves in smaller steps than this.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// The queue of each group in each process. A forked child must not wait in its parent's.
type Queues = HashMap<(u32, Location), Weak<Queue<()>>>;
static QUEUES: LazyLock<Mutex<Queues>> = LazyLock::new(Mutex::default);

pub(super) fn patience(context: &Context) -> Result<Duration> {
    let Some(text) = context.storage_options.get(OPTION) else { return Ok(DEFAULT_PATIENCE) };
    let nanos = lance_temporal::parse_duration(text).ok().and_then(|it| u64::try_from(it).ok());
    let rejected = || Value::from(text.as_str()).rejected(OPTION, "expected a time such as '10s'");
    nanos.map(Duration::from_nanos).ok_or_else(rejected)
}

/// A writer's turn, which ends when it is dropped or the process dies.
#[derive(Default)]
pub(super) struct Turn {
    folder: Option<FolderLock>,
    _in_process: Option<OwnedMutexGuard<()>>,
}

impl Turn {
    /// Waits for as long as the group keeps getting new versions, and `patience` longer.
    pub async fn take(table: &Table, patience: Duration) -> Result<Self> {
        if patience.is_zero() {
            return Ok(Self::default());
        }
        let (mut wait, mut seen) = (Self::wait(table.folder.clone()).boxed(), table.version());
        loop {
            if let Ok(turn) = tokio::time::timeout(patience, &mut wait).await {
                return Ok(turn);
            }
            let version = table.open(None).await?.map_or(0, |latest| latest.version());
            if std::mem::replace(&mut seen, version) == version {
                tracing::warn!("another writer of '{}' is stalled; going ahead", table.folder);
                return Ok(Self::default());
            }
        }
    }

    /// Whether the writers in other processes wait for this turn too.
    pub fn is_exclusive(&self) -> bool {
        self.folder.is_some()
    }

    async fn wait(folder: Location) -> Self {
        let in_process = queue(&folder).lock_owned().await;
        let folder = match folder {
            Location::Local(path) => FolderLock::take(&path).await,
            Location::Remote(_) => None,
        };
        Self { folder, _in_process: Some(in_process) }
    }
}

/// Says that a write is running, by a shared lock on the folder of the group's versions.
pub(super) struct Presence {
    _lock: FolderLock,
}

/// Whether a group is being written.
pub(super) enum Writers {
    NoneAt(DateTime<Utc>),
    Running,
    /// Its store has no locks.
    Unknown,
}

impl Presence {
    pub async fn announce(table: &Table) -> Option<Self> {
        let folder = versions_folder(table)?;
        // Only `Writers::of` is ever in the way, and for a moment.
        for _ in 0..100 {
            match folder.0.try_lock_shared() {
                Ok(()) => return Some(Self { _lock: folder }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(CLOCK_STEP).await,
                Err(TryLockError::Error(_)) => break,
            }
        }
        None
    }
}

impl Writers {
    pub async fn of(table: &Table) -> Self {
        let Some(folder) = versions_folder(table) else { return Self::Unknown };
        match folder.0.try_lock() {
            Ok(()) => {
                let now = Utc::now();
                // The files of a write that starts after the lock must have a later time.
                tokio::time::sleep(CLOCK_STEP).await;
                Self::NoneAt(now)
            }
            Err(TryLockError::WouldBlock) => Self::Running,
            Err(TryLockError::Error(_)) => Self::Unknown,
        }
    }
}

fn versions_folder(table: &Table) -> Option<FolderLock> {
    let Location::Local(path) = table.location().join("_versions") else { return None };
    File::open(path).ok().map(FolderLock)
}

fn queue(folder: &Location) -> Arc<Queue<()>> {
    let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    queues.retain(|_, queue| queue.strong_count() > 0);
    let known = queues.entry((std::process::id(), folder.clone())).or_default();
    let queue = known.upgrade().unwrap_or_default();
    *known = Arc::downgrade(&queue);
    queue
}

/// The system's advisory lock on a folder.
struct FolderLock(File);

impl FolderLock {
    /// `None` if the folder does not exist yet, or its file system has no locks.
    async fn take(path: &std::path::Path) -> Option<Self> {
        let folder = Self(File::open(path).ok()?);
        match folder.0.try_lock() {
            Ok(()) => Some(folder),
            Err(TryLockError::Error(_)) => None,
            Err(TryLockError::WouldBlock) => {
                // The wait cannot be cancelled, so it must not hold up one of the runtime's threads.
                let (sender, receiver) = oneshot::channel();
                let wait = move || _ = sender.send(folder.0.lock().is_ok().then_some(folder));
                std::thread::Builder::new().spawn(wait).ok()?;
                receiver.await.ok()?
            }
        }
    }
}

impl Drop for FolderLock {
    /// Closing the file would not release the lock while a forked child has it open too.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
