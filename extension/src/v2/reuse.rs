//! Decides whether what a bind opened can serve an execution.
//!
//! DuckDB keeps the bind of a prepared statement for good, and this API neither turns that off nor
//! tells such an execution from the one that follows a bind at once. Opening everything again
//! would double the requests of every query, so a bind is used if nothing can have overtaken it.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use lance_group::Result;
use lance_group::options::Value;
use lance_group_functions::{Host, Settings};

use super::client::Client;
use crate::settings::{self, Files};

/// Long enough for DuckDB to plan a query. It bounds how long another program's commit is missed.
const FRESH_FOR: Duration = Duration::from_millis(10);

static WRITES: AtomicU64 = AtomicU64::new(0);

/// Notes that this process may have changed a group.
pub fn note_write() {
    WRITES.fetch_add(1, Ordering::SeqCst);
}

/// All in this process that a bind depends on, apart from its arguments.
#[derive(PartialEq)]
pub struct Circumstances {
    settings: Vec<Value>,
    writes: u64,
}

impl Circumstances {
    /// The present ones, and the host that they make.
    pub fn read(client: &Client) -> Result<(Self, Host)> {
        let writes = WRITES.load(Ordering::SeqCst);
        let recorder = Recorder { client, answers: RefCell::default() };
        let host = settings::host(&recorder)?;
        Ok((Self { settings: recorder.answers.into_inner(), writes }, host))
    }
}

/// When and how a call was bound.
pub struct Stamp {
    circumstances: Circumstances,
    at: Instant,
    used: AtomicBool,
}

impl Stamp {
    /// For a bind that began in `circumstances` and has just ended.
    pub fn new(circumstances: Circumstances) -> Self {
        Self { circumstances, at: Instant::now(), used: AtomicBool::new(false) }
    }

    /// Whether the bind serves an execution that begins `now`. It serves at most the first.
    pub fn claim(&self, now: &Circumstances) -> bool {
        !self.used.swap(true, Ordering::Relaxed)
            && self.at.elapsed() < FRESH_FOR
            && self.circumstances == *now
    }

    /// Whether an execution has begun.
    pub fn is_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }
}

struct Recorder<'a> {
    client: &'a Client,
    answers: RefCell<Vec<Value>>,
}

impl Settings for Recorder<'_> {
    fn get(&self, name: &str) -> Result<Value> {
        self.client.get(name).inspect(|value| self.answers.borrow_mut().push(value.clone()))
    }
}

impl Files for Recorder<'_> {
    fn may_open(&self, path: &str) -> bool {
        let may_open = self.client.may_open(path);
        self.answers.borrow_mut().push(may_open.into());
        may_open
    }
}
