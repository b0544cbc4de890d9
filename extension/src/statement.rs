//! Keeps the calls of one statement together: they read one version of a group, and write once.
//!
//! DuckDB's optimizer may bind a call twice and run both, and neither C API names the statement
//! that a call belongs to. But a connection runs one statement at a time, DuckDB binds all calls
//! before it starts any, and it keeps the state of each until the statement ends. So a
//! [`Statement`] begins when the first call starts, and lives as long as the calls' states do.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arrow::array::RecordBatch;
use futures::FutureExt;
use lance_group::{Condition, Error, Result, Snapshots};
use lance_group_functions::runtime::{self, Interrupted};
use lance_group_functions::{Call, Host, Scan, Session, Table};

use crate::columns::{self, Column};

/// The connections of one database that have calls, or something in their sessions.
#[derive(Default)]
pub struct Connections(Mutex<HashMap<String, Arc<Connection>>>);

impl Connections {
    /// The connection that `id` names, which is binding a statement and so runs none.
    pub fn binding(&self, id: String, session: impl FnOnce() -> Session) -> Arc<Connection> {
        let mut known = locked(&self.0);
        known.retain(|_, it| Arc::strong_count(it) > 1 || !it.session.is_empty());
        let new = || Arc::new(Connection { session: session(), running: Mutex::default() });
        let connection = known.entry(id).or_insert_with(new);
        *locked(&connection.running) = Weak::new();
        connection.clone()
    }
}

/// One of DuckDB's connections.
pub struct Connection {
    session: Session,
    running: Mutex<Weak<Statement>>,
}

impl Connection {
    /// `host`, with the session of this connection.
    pub fn lend(&self, mut host: Host) -> Host {
        host.session = self.session.clone();
        host
    }

    fn statement(&self) -> Arc<Statement> {
        let mut running = locked(&self.running);
        let statement = running.upgrade().unwrap_or_default();
        *running = Arc::downgrade(&statement);
        statement
    }
}

/// One execution of a statement.
#[derive(Default)]
struct Statement {
    snapshots: Snapshots,
    actions: Mutex<Vec<Action>>,
}

/// An action that has run.
struct Action {
    call: Call,
    /// The numbers of the bound calls that were given its outcome.
    callers: Vec<u64>,
    outcome: Result<RecordBatch, String>,
}

/// A call that DuckDB has bound. A prepared statement starts it once for each execution.
pub struct Bound {
    pub call: Call,
    pub table: Table,
    connection: Arc<Connection>,
    number: u64,
}

/// What one execution asks of a [`Bound`] call.
pub struct Request {
    /// The connection's settings now.
    pub host: Host,
    /// Whether the bind is so recent that it has missed no commit.
    pub is_fresh: bool,
    /// Whether the statement that seems to be running may be the call's previous execution.
    /// DuckDB 1 lets a worker thread drop the states of a statement just after its end.
    pub may_linger: bool,
    pub projection: Vec<usize>,
    pub conditions: Vec<Condition>,
}

/// A started call, which keeps its statement alive.
pub struct Started {
    pub scan: Scan,
    _statement: Arc<Statement>,
}

impl Bound {
    /// Binds `call` for `connection`.
    pub fn new(
        mut call: Call,
        connection: Arc<Connection>,
        interrupted: Interrupted,
    ) -> Result<Self> {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        call.host = connection.lend(call.host);
        let table = runtime::run(call.clone().bind().boxed(), interrupted)?;
        Ok(Self { call, table, connection, number: CALLS.fetch_add(1, Ordering::Relaxed) })
    }

    /// Begins an execution, at the versions that the rest of the statement reads.
    pub fn start(&self, request: Request, interrupted: Interrupted) -> Result<Started> {
        let Request { host, is_fresh, may_linger, projection, conditions } = request;
        let (statement, resources) = (self.connection.statement(), host.resources);
        let table = if is_fresh && statement.snapshots.adopt(&self.call.host.snapshots) {
            self.table.clone()
        } else {
            self.bind_again(host, &statement, interrupted)?
        };
        let table = match table {
            Table::Action(_, run) => {
                let run = || runtime::run(run(), interrupted);
                Table::Rows(self.run_once(&statement, may_linger, run)?)
            }
            rows => rows,
        };
        let start =
            async move { table.narrowed(&conditions).await?.start(projection, resources).await };
        Ok(Started { scan: runtime::run(start.boxed(), interrupted)?, _statement: statement })
    }

    fn bind_again(
        &self,
        host: Host,
        statement: &Statement,
        interrupted: Interrupted,
    ) -> Result<Table> {
        let mut call = self.call.clone();
        call.host = self.connection.lend(host);
        call.host.snapshots = statement.snapshots.clone();
        let table = runtime::run(call.bind().boxed(), interrupted)?;
        let shown = |table: &Table| {
            let columns = columns::of(&table.schema());
            columns.iter().map(Column::field).cloned().collect::<Vec<_>>()
        };
        if shown(&table) != shown(&self.table) {
            let problem = "have changed since the statement was prepared";
            return Err(Error::invalid("the result's columns", problem, "prepare it again"));
        }
        Ok(table)
    }

    /// Calls `run`, unless a call like this one has run in `statement`.
    fn run_once(
        &self,
        statement: &Statement,
        may_linger: bool,
        run: impl FnOnce() -> Result<RecordBatch>,
    ) -> Result<RecordBatch> {
        let mut actions = locked(&statement.actions);
        let is_earlier = |action: &Action| may_linger && action.callers.contains(&self.number);
        let done = actions.iter_mut().find(|it| it.call.is_like(&self.call) && !is_earlier(it));
        if let Some(action) = done {
            action.callers.push(self.number);
            return action.outcome.clone().map_err(|text| std::io::Error::other(text).into());
        }
        let outcome = run();
        actions.push(Action {
            call: self.call.clone(),
            callers: vec![self.number],
            outcome: outcome.as_ref().cloned().map_err(Error::to_string),
        });
        outcome
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
